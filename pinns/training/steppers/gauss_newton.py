"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna, 2012)."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from pinns import limits
from pinns.numerics.devices import on_device_of
from pinns.training.objective import Linearised, Objective
from pinns.training.steppers.base import Stepper, Steps, Tuning

LEAST_DAMPING, MOST_DAMPING = 1e-20, 1e2
PROBE = 0.1  # share of the step at which the residuals' curvature is measured
TRUST = 0.75  # the largest bend that is followed, as a share of the step
DAMPINGS = 8  # tried in one step
# A step that fails is shortened before it is damped: near a thin layer, more damping only turns it a worse way.
# The longest share that lowers the loss is taken.
SHARES = torch.tensor([1.0, 0.4, 0.15, 0.05, 0.01], dtype=torch.float64)
CHANGES = (1 / 3, 1, 1, 1, 2)  # of the damping, after each share


class GaussNewton(torch.optim.Optimizer):
    """Damps by damping * (1 / (1 + weight²) + marquardt * diag JᵀJ), or by damping alone if `marquardt` is 0.

    The first form lets large weights move by a share of their size, which sharp layers need.
    """

    def __init__(self, params: Iterable[Tensor], damping: float = 1e-2, marquardt: float = 0.0) -> None:
        super().__init__(params, {"damping": damping, "marquardt": marquardt, "lr": 1.0})  # monitors expect a rate

    @torch.no_grad()
    def step(self, closure: Callable[[], Objective]) -> Any:  # type: ignore[override]
        """Take one step on the objective that `closure` returns. The loss, which is returned, never rises."""
        objective, group = closure(), self.param_groups[0]
        model, start = Linearised(objective), parameters_to_vector(group["params"])
        metric = torch.ones_like(start)
        if group["marquardt"]:
            metric = 1 / (1 + start**2) + group["marquardt"] * model.gram.diagonal()
        before = torch.where(model.gradient.isfinite().all(), model.loss, math.nan)
        for _ in range(DAMPINGS):
            moves, choice = self._propose(model, start, group["damping"] * metric)
            objective.ranks.follow([moves, choice])
            while True:
                self._assign(start + moves.index_select(0, choice)[0])
                # Only here does the host wait for a GPU: at the end of the step, unless the move fails.
                loss, trial, chosen = torch.stack([before, objective.loss(), choice[0]]).tolist()
                if trial < loss and chosen < len(SHARES):
                    group["damping"] = max(group["damping"] * CHANGES[int(chosen)], LEAST_DAMPING)
                    return trial
                if chosen + 1 >= len(SHARES):
                    break
                choice += 1
            self._assign(start)
            if not math.isfinite(loss):
                return math.nan
            group["damping"] = min(group["damping"] * 10, MOST_DAMPING)
        return loss

    def _propose(self, model: Linearised, start: Tensor, ridge: Tensor) -> tuple[Tensor, Tensor]:
        """A move for each share, then one that stays put; and the index [1] of the first that is worth a trial."""
        damped = model.gram.clone()
        damped.diagonal().add_(ridge)
        factor, failed = torch.linalg.cholesky_ex(damped)
        solved, shares = failed == 0, on_device_of(start, SHARES)

        def solve(pull: Tensor) -> Tensor:  # two triangular solves: cholesky_solve is ten times slower
            half = torch.linalg.solve_triangular(factor, -pull[:, None], upper=False)
            return torch.where(solved, torch.linalg.solve_triangular(factor.mT, half, upper=True)[:, 0], 0)

        step = solve(model.gradient)
        self._assign(start + PROBE * step)
        moved = model.objective.vectors()
        self._assign(start)
        pull, along, square = model.curvature(moved, step, PROBE)
        bends = shares[:, None] * solve(pull)
        trusted = bends.norm(dim=1, keepdim=True) < TRUST * step.norm()
        moves = shares[:, None] * torch.where(trusted, step + bends, step)
        # The residuals are about r + J move + share² b, which tells of most failures before they are tried.
        linear = 2 * moves @ model.gradient + (moves @ factor).square().sum(1) - moves.square() @ ridge
        rises = linear + shares**2 * (2 * (along + moves @ pull) + shares**2 * square) > 0
        first = torch.where(solved, rises[:-1].cumprod(0).sum(0, keepdim=True), len(SHARES))
        return torch.nn.functional.pad(moves, (0, 0, 0, 1)), first

    def _assign(self, vector: Tensor) -> None:
        parameters = self.param_groups[0]["params"]
        for parameter, values in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
            parameter.copy_(values.view_as(parameter))


class GaussNewtonStepper(Stepper):
    """Gauss-Newton with Levenberg-Marquardt damping, on all weights."""

    name = "gauss_newton"
    defaults: ClassVar = {"steps": 100, "redraw": 3, "round": 6}
    uses_autograd = False
    most_weights = limits.GAUSS_NEWTON_WEIGHTS

    def configure(self, parameters: Sequence[Tensor], tuning: Tuning) -> torch.optim.Optimizer:
        return GaussNewton(parameters, tuning.damping / tuning.step_scale, tuning.marquardt)

    def run(self, optimizer: Any, schedulers: Sequence[Any], objective: Objective, steps: int, target: float) -> Steps:
        for step in range(1, steps + 1):  # noqa: B007
            loss = float(optimizer.step(closure=lambda: objective))
            if not loss > target:
                break
        return Steps(loss, step, step)
