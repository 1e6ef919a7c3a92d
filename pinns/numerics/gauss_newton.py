"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna, 2012)."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from pinns.numerics.objective import Linearised, Objective

LEAST_DAMPING, MOST_DAMPING = 1e-20, 1e2
PROBE = 0.1  # share of the step at which the residuals' curvature is measured
TRIALS = 8
# A step that fails is shortened before it is damped: near a thin layer, more damping only turns it a worse way.
SHARES = {1.0: 1 / 3, 0.4: 1, 0.15: 1, 0.05: 1, 0.01: 2}  # of the step, each with the factor for the next damping


class GaussNewton(torch.optim.Optimizer):
    """Damps by damping * (1 / (1 + weight²) + marquardt * diag JᵀJ), or by damping alone if `marquardt` is 0.

    The first form lets large weights move by a share of their size, which sharp layers need.
    """

    def __init__(self, params: Iterable[Tensor], damping: float = 1e-2, marquardt: float = 0.0) -> None:
        super().__init__(params, {"damping": damping, "marquardt": marquardt})

    @torch.no_grad()
    def step(self, closure: Callable[[], Objective]) -> Any:  # type: ignore[override]
        """Take one step on the objective that `closure` returns. The loss, which is returned, never rises."""
        objective, group = closure(), self.param_groups[0]
        model, start = Linearised(objective), parameters_to_vector(group["params"])
        metric = torch.ones_like(start)
        if group["marquardt"]:
            metric = 1 / (1 + start**2) + group["marquardt"] * model.gram.diagonal()
        before = torch.where(model.gradient.isfinite().all(), model.loss, math.nan)
        for _ in range(TRIALS):
            step, bend, solved = self._directions(model, start, group["damping"] * metric)
            for share, change in SHARES.items():
                bent = torch.where(share * bend.norm() < 1.5 * step.norm(), step + share / 2 * bend, step)
                self._assign(start + share * bent)
                # Only here does the host wait for a GPU: at the end of the step, unless the step fails.
                loss, trial, usable = torch.stack([before, objective.loss(), solved]).tolist()
                if not (usable and math.isfinite(loss)):
                    break
                if trial < loss:
                    group["damping"] = max(group["damping"] * change, LEAST_DAMPING)
                    return trial
            self._assign(start)
            if not math.isfinite(loss):
                return math.nan
            group["damping"] = min(group["damping"] * 10, MOST_DAMPING)
        return loss

    def _directions(self, model: Linearised, start: Tensor, ridge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The step, its geodesic bend, and whether the matrix had a factor; if not, both are zero."""
        damped = model.gram.clone()
        damped.diagonal().add_(ridge)
        factor, failed = torch.linalg.cholesky_ex(damped)
        solved = failed == 0

        def solve(pull: Tensor) -> Tensor:  # two triangular solves: cholesky_solve is ten times slower
            half = torch.linalg.solve_triangular(factor, -pull[:, None], upper=False)
            return torch.where(solved, torch.linalg.solve_triangular(factor.mT, half, upper=True)[:, 0], 0)

        step = solve(model.gradient)
        self._assign(start + PROBE * step)
        moved = model.objective.vectors()
        self._assign(start)
        return step, solve(2 / PROBE**2 * model.pull_back(moved, PROBE * step)), solved

    def _assign(self, vector: Tensor) -> None:
        parameters = self.param_groups[0]["params"]
        for parameter, values in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
            parameter.copy_(values.view_as(parameter))
