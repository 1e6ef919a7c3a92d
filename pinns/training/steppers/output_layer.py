"""Newton's method on the output layer alone, with the hidden units as a fixed basis.

The network is then linear in what is trained, so a window takes three or four steps, and one that is too long shows at
once. It holds less than a network whose units move, but is many times quicker.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from pinns.errors import require
from pinns.training.objective import Objective
from pinns.training.steppers.base import Stepper, Steps, Tuning

RIDGE = 1e-10  # of the Jacobian's size: neighbouring units are nearly alike, and must not cancel each other wildly
TRUSTED = 0.01
STAGNANT = 0.3  # a step that promises to leave more than this share of the loss is not worth taking


class OutputLayer(torch.optim.Optimizer):
    """Trains the last `size` weights of the last parameter."""

    def __init__(self, params: Iterable[Tensor], size: int) -> None:
        super().__init__(params, {"lr": 1.0})
        self.size = size

    @torch.no_grad()
    def step(self, closure: Callable[[], Objective]) -> Any:  # type: ignore[override]
        """The loss before the step, and the loss that the step promises."""
        objective, size = closure(), self.size
        # QR of [J r], since JᵀJ would square a condition number that is already near the limit.
        rows = torch.cat(
            [torch.cat([jacobian[-size:], residuals[None]]).T for residuals, jacobian in objective.jacobians()]
        )
        if objective.ranks.size > 1:
            rows = objective.ranks.stack(torch.linalg.qr(_padded(rows), mode="r").R)
        ridge = torch.eye(size, size + 1, dtype=rows.dtype, device=rows.device) * (RIDGE * rows[:, :size].norm())
        triangle = torch.linalg.qr(_padded(torch.cat([rows, ridge])), mode="r").R
        move = torch.linalg.solve_triangular(triangle[:size, :size], triangle[:size, size:], upper=True)[:, 0]
        objective.ranks.follow([move])
        objective.parameters[-1].view(-1)[-size:] -= move.nan_to_num()
        return float(rows[:, size].square().sum()), float(triangle[size, size] ** 2)


def _padded(rows: Tensor) -> Tensor:
    """With at least as many rows as columns."""
    return torch.nn.functional.pad(rows, (0, 0, 0, max(rows.shape[1] - len(rows), 0)))


class OutputLayerStepper(Stepper):
    """Newton's method on the last layer of a `pinns.MLP` alone."""

    name = "output_layer"
    defaults: ClassVar = {"steps": 12, "redraw": 12, "round": 12}
    uses_autograd = False

    def configure(self, parameters: Sequence[Tensor], tuning: Tuning) -> torch.optim.Optimizer:
        require(tuning.output_weights, "phases: output_layer needs a pinns.MLP as the network")
        return OutputLayer(parameters, tuning.output_weights)

    def run(self, optimizer: Any, schedulers: Sequence[Any], objective: Objective, steps: int, target: float) -> Steps:
        for step in range(1, steps + 1):
            loss, promised = optimizer.step(closure=lambda: objective)
            if promised < target and loss < TRUSTED * math.sqrt(target):  # Newton's step squares what is left
                return Steps(promised, step, step)
            if not promised < STAGNANT * loss:
                break
        return Steps(loss, steps, step)  # as if it had taken them all, so that the phase ends
