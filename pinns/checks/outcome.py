"""What a problem says about its own result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pinns.problems.constants import Constants

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS = 8  # of the constants, in a fit over ranges
Case = TypeVar("Case")


@dataclass
class Outcome:
    """The result of a check. `error` is held against the tolerance, and is None if nothing could judge it."""

    error: float | None
    measure: str = ""  # what the error is, and against what
    reference_error: float = 0.0
    errors: dict[str, float] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # more keys for metrics.json
    lines: list[str] = field(default_factory=list)  # more lines for the summary
    table: dict[str, np.ndarray] = field(default_factory=dict)
    draw: Callable[["Figure"], None] | None = None
    remedy: str = "Try a wider network, more points or more steps."
    warnings: list[str] = field(default_factory=list)  # they go into the summary and metrics.json
    objections: list[str] = field(default_factory=list)  # reasons why the fit is not `ok`, however small its error
    tables: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # more tables, by file name
    draw_measurements: Callable[["Figure"], None] | None = None


def worst_case(
    constants: Constants, judge: Callable[[dict[str, float]], Case], error: Callable[[Case], float]
) -> tuple[Case, dict[str, float], str]:
    """The case with the largest error, the constants at which it fell, and words for among how many."""
    cases = [(judge(c), c) for c in constants.to_check(DRAWS)]
    worst, c = max(cases, key=lambda case: np.nan_to_num(error(case[0]), nan=np.inf))
    return worst, c, f", the worst of the corners and {DRAWS} random values" if constants.ranges else ""
