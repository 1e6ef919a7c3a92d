"""Writing our own files safely."""

import contextlib
import os
import time
from pathlib import Path

from pinns.errors import FitError

RETRY_SECONDS = 0.1


class FileInUse(FitError):
    """On Windows a file cannot be replaced while a reader holds it."""


def write_whole(path: Path, data: bytes, patience: float = 5.0) -> None:
    """Write a file whole or not at all. Wait up to `patience` seconds for a reader to let go of it."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path, time.monotonic() + patience)
    except OSError as error:
        raise FitError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _replace(partial: Path, path: Path, deadline: float) -> None:
    while True:
        try:
            return os.replace(partial, path)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise FileInUse(f"cannot write {path}: another program holds it") from None
            time.sleep(RETRY_SECONDS)
