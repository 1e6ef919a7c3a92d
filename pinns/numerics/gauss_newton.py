"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna, 2012)."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from pinns.numerics.objective import Linearised, Objective

LEAST_DAMPING, MOST_DAMPING = 1e-20, 1e2
PROBE = 0.1  # share of the step at which the residuals' curvature is measured
SHARES, SHARE_RATIO = 25, 0.8  # of the step, among which the best is sought
LONG, SHORT = 0.7, 0.03  # shares beyond which the next step is damped less, or more
# A step that fails is shortened before it is damped: near a thin layer, more damping only turns it a worse way.
TRIALS, RETREAT, DAMPINGS = 4, 0.3, 8


class Path(NamedTuple):
    """A parabola through the weights, and the share of it that promises the lowest loss; 0 if there is no path."""

    step: Tensor
    bend: Tensor
    best: Tensor

    def at(self, share: Tensor) -> Tensor:
        trusted = share * self.bend.norm() < 0.75 * self.step.norm()
        return share * torch.where(trusted, self.step + share * self.bend, self.step)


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
        for _ in range(DAMPINGS):
            path = self._path(model, start, group["damping"] * metric)
            share = path.best
            for _ in range(TRIALS):
                self._assign(start + path.at(share))
                # Only here does the host wait for a GPU: at the end of the step, unless the step fails.
                loss, trial, taken = torch.stack([before, objective.loss(), share]).tolist()
                if not (taken and math.isfinite(loss)):
                    break
                if trial < loss:
                    change = 1 / 3 if taken > LONG else 2 if taken < SHORT else 1
                    group["damping"] = max(group["damping"] * change, LEAST_DAMPING)
                    return trial
                share = share * RETREAT
            self._assign(start)
            if not math.isfinite(loss):
                return math.nan
            group["damping"] = min(group["damping"] * 10, MOST_DAMPING)
        return loss

    def _path(self, model: Linearised, start: Tensor, ridge: Tensor) -> Path:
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
        pull, along, square = model.curvature(moved, step, PROBE)
        path = Path(step, solve(pull), step.new_zeros(()))
        # The residuals are about r + J move + share² b, so the loss along the path is known without trying it.
        shares = SHARE_RATIO ** torch.arange(SHARES, dtype=step.dtype, device=step.device)
        moves, squares = path.at(shares[:, None]), shares**2
        linear = 2 * moves @ model.gradient + (moves @ factor).square().sum(1) - moves.square() @ ridge
        change = linear + squares * (2 * (along + moves @ pull) + squares * square)
        best = shares.gather(0, change.nan_to_num(math.inf).argmin(0, keepdim=True))[0]
        return path._replace(best=best * solved)

    def _assign(self, vector: Tensor) -> None:
        parameters = self.param_groups[0]["params"]
        for parameter, values in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
            parameter.copy_(values.view_as(parameter))
