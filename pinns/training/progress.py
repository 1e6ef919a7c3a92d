"""How far a fit has come. The engine alone writes it, and the checkpoint holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from torch import Tensor

from pinns.training.stage import Stage


class Best(NamedTuple):
    """The weights with the lowest validation loss of a stage so far."""

    loss: float
    weights: list[Tensor]
    damping: float


@dataclass
class Progress:
    seed: int
    damping: float
    status: Literal["new", "running", "done", "diverged"] = "new"
    stage: Stage = field(default_factory=Stage)
    history: list[dict[str, float]] = field(default_factory=list)  # of each good stage: its summary, loss and last step
    phase: int = 0
    phase_step: int = 0
    step: int = 0
    evaluations: int = 0  # of the gradient or the Jacobian
    retries: int = 0
    divergences: int = 0
    step_scale: float = 1.0  # halved by each divergence, and doubled by each good stage
    stage_weights: list[Tensor] = field(default_factory=list)  # at the start of the stage, to go back to
    phase_weights: list[Tensor] = field(default_factory=list)  # at the start of the phase; they place its fixed points
    best: Best | None = None
    trials: int = 0  # marches in search of unknown constants
    rough: bool = False  # whether this one need only be roughly right
    note: str = ""  # why the schedule ended early
    verdict: str = "interrupted"  # of the check; metrics.json repeats it
    message: str = ""  # what the verdict rests on

    def saved(self) -> dict[str, Any]:
        return vars(self) | {
            "stage": self.stage.saved(),
            "history": list(self.history),
            "best": self.best and tuple(self.best),
        }

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> Self:
        typed = {"stage": Stage.restored(saved["stage"]), "best": saved["best"] and Best(*saved["best"])}
        return cls(**{**saved, **typed, "history": list(saved["history"])})
