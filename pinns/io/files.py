"""Writing our own files safely."""

import os
from pathlib import Path

from pinns.errors import FitError
from pinns.io.folders import CHECKPOINT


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
