"""What a problem says about its own result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
