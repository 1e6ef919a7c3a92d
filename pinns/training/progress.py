"""How far a fit has come. It is plain data: callbacks write it, and the checkpoint holds it."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor


@dataclass
class Progress:
    seed: int
    damping: float
    status: str = "new"  # then running, and at last done or diverged
    stage: dict[str, float] = field(default_factory=dict)  # what the current stage is: its epsilon, its interval
    history: list[dict[str, float]] = field(default_factory=list)  # the finished stages
    phase: int = 0
    phase_step: int = 0
    step: int = 0
    evaluations: int = 0  # of the gradient or the Jacobian
    retries: int = 0
    divergences: int = 0
    caution: float = 1.0
    target: float = 0.0  # a loss at which the stage is good enough
    anchor: list[Tensor] = field(default_factory=list)  # the weights at the start of the phase
    windows: list[dict[str, Any]] = field(default_factory=list)  # for problems that march in time
    verdict: str = "interrupted"  # the status in metrics.json
    note: str = ""  # why the schedule ended early
