"""Reading a user's file, whatever its encoding."""

import os
from pathlib import Path

from charset_normalizer import from_path

from pinns import limits
from pinns.errors import InputError, require


def read_text(path: str | os.PathLike[str], most: int = limits.FILE_BYTES) -> str:
    file = Path(path).expanduser()
    try:
        require(file.is_file(), f"{path}: there is no such file")
        require(file.stat().st_size <= most, f"{path} is larger than the limit of {most // 2**20} MB; thin it out")
        text = from_path(file, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=0.9).best()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    require(text is not None and "\0" not in str(text), f"{path} is not a text file")
    return str(text)
