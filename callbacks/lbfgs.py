"""L-BFGS as the last phase of each stage."""

from dataclasses import replace

from pinns.callbacks.continuation import Decision
from pinns.models.pinn import PINN
from pinns.training.phases import Phase
from pinns.training.stage import Stage


class LBFGSRefinement(Decision):
    """Ends each stage with L-BFGS: a strong Wolfe line search, on points that stay fixed for the phase.

    Args:
        steps: The most iterations.
        history: The curvature pairs to keep.
    """

    def __init__(self, steps: int = 1000, history: int = 100) -> None:
        self.phase = Phase.of({"optimizer": "lbfgs", "steps": steps, "history": history})

    def revise(self, model: PINN, stage: Stage) -> Stage:
        if stage.trains != "solution" or self.phase in stage.phases:
            return stage
        return replace(stage, phases=(*(stage.phases or model.phases), self.phase))
