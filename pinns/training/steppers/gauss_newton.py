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
CORRECTION_GAIN = 0.8  # corrections go on while each leaves less than this share of the loss
DAMPINGS = 8  # tried in one step
# A step that fails is shortened before it is damped: near a thin layer, more damping only turns it a worse way.
# The longest share that lowers the loss is taken.
SHARES = torch.tensor([1.0, 0.4, 0.15, 0.05, 0.01], dtype=torch.float64)
CHANGES = (1 / 3, 1, 1, 1, 2)  # of the damping, after each share
CORRECTED_CHANGES = (1 / 8, *CHANGES[1:])  # corrected moves bear less damping


class DampedSystem:
    """The normal equations (JᵀJ + diag(ridge)) step = -Jᵀr, factorised once for many right-hand sides."""

    def __init__(self, model: Linearised, ridge: Tensor) -> None:
        damped = model.gram.clone()
        damped.diagonal().add_(ridge)
        self.factor, failed = torch.linalg.cholesky_ex(damped)
        self.model, self.ridge, self.solved = model, ridge, failed == 0
        self.step = self.solve(model.gradient)

    def solve(self, pull: Tensor) -> Tensor:
        """By two triangular solves: cholesky_solve is ten times slower."""
        half = torch.linalg.solve_triangular(self.factor, -pull[:, None], upper=False)
        return torch.where(self.solved, torch.linalg.solve_triangular(self.factor.mT, half, upper=True)[:, 0], 0)


class GaussNewton(torch.optim.Optimizer):
    """Damps by damping * (1 / (1 + weight²) + marquardt * diag JᵀJ), or by damping alone if `marquardt` is 0.

    The first form lets large weights move by a share of their size, which sharp layers need. Each of the
    `corrections` brings a move nearer to the residuals that it aimed at, for one evaluation and no new Jacobian.
    """

    def __init__(
        self, params: Iterable[Tensor], damping: float = 1e-2, marquardt: float = 0.0, corrections: int = 0
    ) -> None:
        super().__init__(params, {"damping": damping, "marquardt": marquardt, "lr": 1.0})  # monitors expect a rate
        self.corrections, self.changes = corrections, CORRECTED_CHANGES if corrections else CHANGES

    @torch.no_grad()
    def step(self, closure: Callable[[], Objective]) -> Any:  # type: ignore[override]
        """Take one step on the objective that `closure` returns. The loss, which is returned, never rises."""
        objective, group = closure(), self.param_groups[0]
        model, start = Linearised(objective), parameters_to_vector(group["params"])
        metric = torch.ones_like(start)
        if group["marquardt"]:
            metric = 1 / (1 + start**2) + group["marquardt"] * model.gram.diagonal()
        before = torch.where(model.gradient.isfinite().all(), model.loss, math.nan)
        shares = torch.nn.functional.pad(on_device_of(start, SHARES), (0, 1))
        for _ in range(DAMPINGS):
            system = DampedSystem(model, group["damping"] * metric)
            moves, choice = self._propose(system, start)
            objective.ranks.follow([moves, choice])
            while True:
                after = self._try(system, start, moves.index_select(0, choice)[0], shares.index_select(0, choice))
                # Only here does the host wait for a GPU: at the end of the step, unless the move fails.
                loss, trial, chosen = torch.stack([before, after, choice[0]]).tolist()
                if trial < loss and chosen < len(SHARES):
                    group["damping"] = max(group["damping"] * self.changes[int(chosen)], LEAST_DAMPING)
                    return trial
                if chosen + 1 >= len(SHARES):
                    break
                choice += 1
            self._assign(start)
            if not math.isfinite(loss):
                return math.nan
            group["damping"] = min(group["damping"] * 10, MOST_DAMPING)
        return loss

    def _propose(self, system: DampedSystem, start: Tensor) -> tuple[Tensor, Tensor]:
        """A move for each share, then one that stays put; and the index [1] of the first that is worth a trial."""
        model, step, shares = system.model, system.step, on_device_of(start, SHARES)
        pull, along, square = model.curvature(self._residuals_at(model, start, PROBE * step), step, PROBE)
        bends = shares[:, None] * system.solve(pull)
        trusted = bends.norm(dim=1, keepdim=True) < TRUST * step.norm()
        moves = shares[:, None] * torch.where(trusted, step + bends, step)
        # The residuals are about r + J move + share² b, which tells of most failures before they are tried.
        linear = 2 * moves @ model.gradient + (moves @ system.factor).square().sum(1) - moves.square() @ system.ridge
        rises = linear + shares**2 * (2 * (along + moves @ pull) + shares**2 * square) > 0
        first = torch.where(system.solved, rises[:-1].cumprod(0).sum(0, keepdim=True), len(SHARES))
        return torch.nn.functional.pad(moves, (0, 0, 0, 1)), first

    def _try(self, system: DampedSystem, start: Tensor, move: Tensor, share: Tensor) -> Tensor:
        """Go to the best of `move` and its corrections, and return the loss there."""
        model, ranks = system.model, system.model.objective.ranks
        kept, least, gaining = move, move.new_full((), math.inf), move.new_ones((), dtype=torch.bool)
        for left in reversed(range(self.corrections + 1)):
            moved = self._residuals_at(model, start, move)
            loss = ranks.total(torch.cat(moved).square().sum())
            better, gaining = gaining & (loss < least), gaining & (loss < CORRECTION_GAIN * least)
            kept, least = torch.where(better, move, kept), torch.where(better, loss, least)
            if not left or (move.is_cpu and not gaining):  # to ask a GPU would mean to wait for it
                break
            missed, _, _ = model.curvature(moved, move, 1.0)
            move = share * system.step + system.solve(missed)
            ranks.follow([move])
        self._assign(start + kept)
        return least

    def _residuals_at(self, model: Linearised, start: Tensor, move: Tensor) -> list[Tensor]:
        self._assign(start + move)
        moved = model.objective.vectors()
        self._assign(start)
        return moved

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
        return GaussNewton(parameters, tuning.damping / tuning.step_scale, tuning.marquardt, tuning.corrections)

    def run(self, optimizer: Any, schedulers: Sequence[Any], objective: Objective, steps: int, target: float) -> Steps:
        for step in range(1, steps + 1):  # noqa: B007
            loss = float(optimizer.step(closure=lambda: objective))
            if not loss > target:
                break
        return Steps(loss, step, step)
