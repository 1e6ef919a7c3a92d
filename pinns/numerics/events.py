"""Finding the first time at which any of some functions turns negative."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

CELLS = 256  # each pass narrows the time this many times
PRECISION = 1e-11  # of the span


def first_event(guards: Callable[[Tensor], Mapping[str, Tensor]], start: float, end: float) -> tuple[float, str | None]:
    """A time just past the first event after `start`, and its name. Without one, `end` and None."""
    low, high, event = start, end, None
    for _ in range(6):
        t = torch.linspace(low, high, CELLS + 1, dtype=torch.float64)
        negative = {name: guard[1:] < 0 for name, guard in guards(t).items()}
        passed = [(int(cells.nonzero()[0]), name) for name, cells in negative.items() if cells.any()]
        if not passed:
            break
        cell, event = min(passed)
        low, high = t[cell : cell + 2].tolist()
        if high - low < PRECISION * (end - start):
            break
    return high, event
