"""L-BFGS with a strong Wolfe line search, on fixed points.

Its line search branches on rounded numbers, so with several ranks only the first one runs it. The others evaluate
their share of the loss wherever it asks.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from pinns import limits
from pinns.errors import count
from pinns.training.objective import Objective
from pinns.training.steppers.base import Stepper, Steps, Tuning

EVALUATIONS_A_STEP = 25  # the most, on average; it is PyTorch's limit for one line search
SCALED_LOSS = 1e4  # PyTorch drops curvature pairs below a fixed size, so each phase's loss is scaled to start here


class LBFGS(Stepper):
    """L-BFGS with a strong Wolfe line search, on points that stay fixed.

    Args:
        history: The curvature pairs to keep.
    """

    name = "lbfgs"
    defaults: ClassVar = {"steps": 1000, "redraw": 0, "round": 100}
    needs_fixed_points = True

    def __init__(self, history: int = 100) -> None:
        self.history = count("phases: history", history, limits.STEPS)

    def configure(self, parameters: Sequence[Tensor], tuning: Tuning) -> torch.optim.Optimizer:
        return torch.optim.LBFGS(
            parameters,
            lr=tuning.step_scale,
            history_size=self.history,
            tolerance_grad=0,
            tolerance_change=0,
            line_search_fn="strong_wolfe",
        )

    def run(self, optimizer: Any, schedulers: Sequence[Any], objective: Objective, steps: int, target: float) -> Steps:
        group = optimizer.param_groups[0]
        group.update(max_iter=steps, max_eval=EVALUATIONS_A_STEP * steps)
        losses: list[float] = []

        def lead() -> Tensor:
            _go_on(objective, True)
            losses.append(float(objective.backward()))
            scale = group.setdefault("scale", max(losses[0], 1e-30) / SCALED_LOSS)
            for parameter in group["params"]:
                parameter.grad /= scale
            if not math.isfinite(losses[-1]):
                raise FloatingPointError  # the line search cannot cope with it
            return group["params"][0].new_tensor(losses[-1] / scale)

        def serve() -> Tensor:
            while _go_on(objective, False):
                losses.append(float(objective.backward()))
            for parameter in group["params"]:
                parameter.grad.zero_()  # so that this rank's optimiser sees nothing to do
            return group["params"][0].new_zeros(())

        leading = objective.ranks.rank == 0
        with contextlib.suppress(FloatingPointError):
            optimizer.step(closure=lead if leading else serve)
        if leading:
            _go_on(objective, False)
        return Steps(min(losses) if math.isfinite(losses[-1]) else math.nan, steps, len(losses))


def _go_on(objective: Objective, wanted: bool) -> bool:
    """Hand the first rank's weights to all, with whether it wants them evaluated."""
    flag = objective.parameters[0].new_full((1,), wanted)
    objective.ranks.follow([flag, *objective.parameters])
    return bool(flag)
