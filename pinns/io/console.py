"""Printing that never ends a fit."""

import os
from typing import TextIO


def say(text: str, stream: TextIO | None) -> None:
    """Print a line. The stream may be closed, as by a pipe into `head`, or may lack a character such as ε."""
    if stream is None or stream.closed:
        return
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python would fail on the same text at exit
