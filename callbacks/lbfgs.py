"""L-BFGS as the last phase of each stage."""

from typing import Any

from lightning.pytorch import Trainer
from pinns.callbacks.continuation import Decision

from pinns.training.phases import Phase


class LBFGSRefinement(Decision):
    """Ends each stage with L-BFGS: a strong Wolfe line search, on points that stay fixed for the phase.

    Args:
        steps: The most iterations.
        history: The curvature pairs to keep.
    """

    def __init__(self, steps: int = 1000, history: int = 100) -> None:
        self.phase = Phase.of({"optimizer": "lbfgs", "steps": steps, "history": history})

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        if self.phase is not model.phases[-1]:
            model.phases.append(self.phase)
