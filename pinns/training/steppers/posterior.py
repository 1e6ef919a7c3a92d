"""Gauss-Newton for an estimate. Its Posterior proposes the steps, from normal equations that are block tridiagonal."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from pinns.training.steppers.base import Stepper, Steps, Tuning


class Descent(NamedTuple):
    """Better weights, their cost for each reading, and by how much that fell."""

    weights: np.ndarray
    cost: float
    gain: float


class Descends(Protocol):
    def descend(self) -> Descent: ...


class PosteriorDescent(torch.optim.Optimizer):
    def __init__(self, params: Iterable[Tensor]) -> None:
        super().__init__(params, {"lr": 1.0})  # monitors expect a rate

    @torch.no_grad()
    def step(self, closure: Callable[[], Descends]) -> Any:  # type: ignore[override]
        descent = closure().descend()
        self.param_groups[0]["params"][0].copy_(torch.from_numpy(descent.weights))
        return descent


class PosteriorStepper(Stepper):
    name = "gauss_newton"
    defaults: ClassVar = {"steps": 2, "redraw": 0, "round": 2}
    needs_fixed_points = True
    uses_autograd = False

    def configure(self, parameters: Sequence[Tensor], tuning: Tuning) -> torch.optim.Optimizer:
        return PosteriorDescent(parameters)

    def run(self, optimizer: Any, schedulers: Sequence[Any], objective: Any, steps: int, target: float) -> Steps:
        """The least cost is not known, so `target` is a gain below which no further step is worth its time."""
        for step in range(1, steps + 1):
            try:
                descent = optimizer.step(closure=lambda: objective)
            except np.linalg.LinAlgError:
                return Steps(math.nan, step, step)
            if not descent.gain > target:
                break
        return Steps(descent.cost, step, step)
