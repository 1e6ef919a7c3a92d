"""Where to look at a formula so that no narrow feature is missed.

No even grid is fine enough for exp(-((x - 0.7)/1e-7)**2). But a narrow feature arises where some inner term, here
x - 0.7, passes through zero or has an extremum, and inner terms are broad. So the grid is refined toward those places.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CELLS = 2048
LEVELS = 22  # each divides a cell by four, down to the rounding of float64
MOST_VALUES = 2**23  # of all terms together: a formula that oscillates needs no help to be seen
ROUNDING = 1e-12
_SWITCHES = {"lt", "le", "gt", "ge", "minimum", "maximum"}  # these act where the difference of two terms is zero


class _Terms(TorchFunctionMode):
    """Collects every value of this shape that is worked out within it."""

    def __init__(self, shape: torch.Size) -> None:
        super().__init__()
        self.shape, self.found = shape, list[Tensor]()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        term = args[0] - args[1] if function.__name__.strip("_") in _SWITCHES else result
        is_new = not any(term is argument for argument in args)
        if is_new and isinstance(term, Tensor) and term.shape == self.shape and term.is_floating_point():
            self.found.append(term.detach())
        return result


def probes(function: Callable[[Tensor], object], low: float, high: float) -> np.ndarray:
    """Rising points of [low, high] that close in on each place where `function` may do something narrow."""
    x = np.linspace(low, high, CELLS + 1)
    for _ in range(LEVELS):
        at = torch.from_numpy(x)
        with _Terms(at.shape) as terms:
            function(at)
        marked = np.zeros(len(x) - 1, dtype=bool)
        for term in terms.found:
            marked |= _eventful(np.nan_to_num(term.numpy(), posinf=1e300, neginf=-1e300))
        if not marked.any() or (len(x) + 3 * marked.sum()) * len(terms.found) > MOST_VALUES:
            break
        x = np.union1d(x, x[:-1][marked, None] + np.diff(x)[marked, None] * [0.25, 0.5, 0.75])
    return x


def _eventful(term: np.ndarray) -> np.ndarray:
    """For each cell, whether the term has a zero in it or an extremum beside it."""
    size = np.maximum(np.abs(term[1:]), np.abs(term[:-1]))
    rise = np.diff(term)
    trend = np.sign(rise) * (np.abs(rise) > ROUNDING * size)
    turns = np.r_[False, trend[1:] * trend[:-1] < 0, False]
    level_top = np.r_[False, (trend[1:-1] == 0) & (trend[2:] * trend[:-2] < 0), False]
    return (np.sign(term[1:]) != np.sign(term[:-1])) | turns[1:] | turns[:-1] | level_top
