"""Reading a user's file, whatever its encoding."""

import os
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from pinns import limits
from pinns.errors import InputError, require

# A table has too few letters to tell more encodings apart. Latin-1 takes any byte, so a foreign title does no harm.
USUAL_ENCODINGS = ("utf_8", "utf_16", "cp1252", "latin_1")


def read_bytes(path: str | os.PathLike[str], most: int = limits.FILE_BYTES) -> bytes:
    file = Path(path).expanduser()
    try:
        require(file.is_file(), f"{path}: there is no such file")
        require(file.stat().st_size <= most, f"{path} is larger than the limit of {most // 2**20} MB; thin it out")
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(
    path: str | os.PathLike[str], most: int = limits.FILE_BYTES, encodings: Sequence[str] = USUAL_ENCODINGS
) -> str:
    """With no `encodings`, any is accepted, first of all the one that the file declares."""
    readings = from_bytes(read_bytes(path, most), cp_isolation=list(encodings), threshold=0.9)
    # Bytes are hardly ever valid UTF-8 by chance, however odd the text looks.
    text = min(readings, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    require(text is not None and "\0" not in str(text), f"{path} is not a text file")
    return str(text)
