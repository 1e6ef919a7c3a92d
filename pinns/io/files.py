"""Reading a user's text file, whatever its encoding, and writing our own safely."""

import os
from pathlib import Path

from charset_normalizer import from_path

from pinns import limits
from pinns.errors import FitError, InputError, require
from pinns.io.folders import CHECKPOINT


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


def write_whole(path: Path, data: bytes) -> None:
    """Write a file whole or not at all."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        if os.access(partial.parent, os.W_OK) and partial.is_file():
            partial.unlink()
        kept = " The last good checkpoint is untouched." if path.with_name(CHECKPOINT).exists() else ""
        raise FitError(f"cannot write {path}: {error.strerror}.{kept}") from None
