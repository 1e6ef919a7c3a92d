"""What a problem says about its own result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pinns.problems.constants import Constants

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS = 8  # of the constants, in a fit over ranges
Verdict = TypeVar("Verdict")


@dataclass
class Outcome:
    """The result of a check. `error` is held against the tolerance, and is None if nothing could judge it."""

    error: float | None
    measure: str = ""  # what the error is, and against what
    doubt: float = 0.0  # the reference's own error
    errors: dict[str, float] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # more keys for metrics.json
    lines: list[str] = field(default_factory=list)  # more lines for the summary
    table: dict[str, np.ndarray] = field(default_factory=dict)
    draw: Callable[["Figure"], None] | None = None
    remedy: str = "Try a wider network, more points or more steps."


def worst_case(
    constants: Constants, judge: Callable[[dict[str, float]], Verdict], error: Callable[[Verdict], float]
) -> tuple[Verdict, dict[str, float], str]:
    """The verdict with the largest error, the constants at which it fell, and words for among how many."""
    cases = [(judge(c), c) for c in constants.unseen(DRAWS)]
    verdict, c = max(cases, key=lambda case: np.nan_to_num(error(case[0]), nan=np.inf))
    return verdict, c, f", the worst of {DRAWS} unseen values" if constants.ranges else ""
