"""Gauss-Newton for the splines of a system of equations. A banded factor is used for as long as it serves."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pinns.errors import require
from pinns.training.local import LocalObjective, LocalProblem
from pinns.training.objective import Objective
from pinns.training.steppers.base import Stepper, Steps, Tuning

LEAST_DAMPING, MOST_DAMPING = 1e-26, 1.0  # as shares of the diagonal
RAISE, LOWER = 1e4, 1e-2  # of the damping, after a move that failed and after one that did not
WORST_CONDITION = 1e13  # of JᵀJ, for Cholesky's factor
SHARES = (1, 0.5, 0.2, 0.05, 0.01)  # of a move, tried in turn
FAR = 0.1  # a move this long, in sizes of the variables, may leave the range of the linearisation
REUSES = 8  # of a factor
CONTRACTION = 0.3  # a factor serves while each move is at most this share of the one before
FLAT = 0.02  # the minimum is found once an undamped move promises less than this share of the loss
ROUNDING = 1e-6  # a smooth error hardly shows in the loss, so a move that removes it may even raise it by this share

Solver = Callable[[Tensor], Tensor]  # from a gradient to its move


class SplineGaussNewton(torch.optim.Optimizer):
    """`settled` is set once no weight would move by more than `precision`, or no move lowers the loss."""

    def __init__(self, params: Iterable[Tensor], damping: float = LEAST_DAMPING) -> None:
        super().__init__(params, {"damping": damping, "precision": 0.0, "settled": False, "lr": 1.0})

    @torch.no_grad()
    def step(self, closure: Callable[[], LocalProblem]) -> Any:  # type: ignore[override]
        problem, group = closure(), self.param_groups[0]
        (change,) = group["params"]
        before, gradient = problem.slope(change)
        if not math.isfinite(before):
            return math.nan
        band = problem.band(change).numpy(force=True)
        while group["damping"] <= MOST_DAMPING:
            solve = _solver(problem, change, band, group["damping"])
            move = solve(gradient)
            if found := self._far_search(problem, solve, move) or self._search(problem, move, before):
                break
            group["damping"] *= RAISE
        else:
            group.update(damping=LEAST_DAMPING, settled=True)
            return before
        is_flat = -float((gradient * move).sum()) <= FLAT * before
        loss, gradient, share = found
        length = float(move.abs().max())
        if share == 1:
            loss, length = self._reuse(problem, solve, gradient, loss, length)
        undamped = group["damping"] <= LEAST_DAMPING * RAISE
        group["settled"] = undamped and (is_flat or length <= group["precision"])
        if share == 1:
            group["damping"] = max(group["damping"] * LOWER, LEAST_DAMPING)
        return loss

    def _far_search(self, problem: LocalProblem, solve: Solver, move: Tensor) -> tuple[float, Tensor, float] | None:
        """For a long move: take the longest share after which the next move would be shorter (Deuflhard's test).

        Far from the solution the loss is a poor guide, since it depends on how the residuals are weighted.
        """
        (change,) = self.param_groups[0]["params"]
        if move.abs().max() < FAR:
            return None
        for share in SHARES:
            loss, gradient = problem.slope(change + share * move, jacobian_at=change)
            if math.isfinite(loss) and solve(gradient).norm() <= (1 - share / 2) * move.norm():
                change += share * move
                return *problem.slope(change), share
        return None

    def _search(self, problem: LocalProblem, move: Tensor, loss: float) -> tuple[float, Tensor, float] | None:
        """Take the longest share of the move that lowers the loss. Returns the loss, its gradient and that share."""
        group = self.param_groups[0]
        (change,), length = group["params"], float(move.abs().max())
        for share in SHARES:
            trial, slope = problem.slope(change + share * move)
            if trial <= loss * (1 + ROUNDING) or length <= group["precision"]:
                change += share * move
                return trial, slope, share
        return None

    def _reuse(
        self, problem: LocalProblem, solve: Solver, gradient: Tensor, loss: float, length: float
    ) -> tuple[float, float]:
        """More moves with the same factor: the loss after them, and the length of the last."""
        group = self.param_groups[0]
        (change,) = group["params"]
        for _ in range(REUSES):
            move = solve(gradient)
            previous, length = length, float(move.abs().max())
            if length <= group["precision"]:
                change += move
                break
            if length > CONTRACTION * previous:
                break
            trial, gradient = problem.slope(change + move)
            if not trial <= loss * (1 + ROUNDING):
                break
            change += move
            loss = trial
        return loss, length


def _solver(problem: LocalProblem, change: Tensor, band: np.ndarray, damping: float) -> Solver:
    from scipy.linalg.lapack import dpbtrf, dpbtrs

    diagonal = band[:, 0]
    ridge, damped = np.where(diagonal > 0, damping * diagonal, 1), band.copy()
    damped[:, 0] += ridge
    factor, failed = dpbtrf(damped.T, lower=1, overwrite_ab=1)
    # One step of inverse iteration tells the condition number. High derivatives on many cells make it too large.
    roots = np.sqrt(diagonal)
    is_poor = failed or not np.abs(roots * dpbtrs(factor, roots, lower=1)[0]).max() < WORST_CONDITION
    if problem.ranks.agree(bool(is_poor)):
        factor = problem.triangle(change, change.new_tensor(ridge)).numpy(force=True).T

    def solve(gradient: Tensor) -> Tensor:
        pull = gradient.new_empty(gradient.numel()).index_put_((problem.numbers,), -gradient)
        move = torch.from_numpy(dpbtrs(factor, pull.numpy(force=True), lower=1)[0]).to(pull.device)[problem.numbers]
        problem.ranks.follow([move])
        return move

    return solve


class SplineStepper(Stepper):
    """It stops by itself. A stage's target is the square of the error that may remain in a weight."""

    name = "spline_gauss_newton"
    defaults: ClassVar = {"steps": 60, "redraw": 0, "round": 60}
    uses_autograd = False

    def configure(self, parameters: Sequence[Tensor], tuning: Tuning) -> torch.optim.Optimizer:
        return SplineGaussNewton(parameters, tuning.damping)

    def run(self, optimizer: Any, schedulers: Sequence[Any], objective: Objective, steps: int, target: float) -> Steps:
        require(isinstance(objective, LocalObjective), f"{self.name} is for the splines of EquationPINN")
        assert isinstance(objective, LocalObjective)
        problem = objective.local()
        optimizer.param_groups[0].update(precision=math.sqrt(target), settled=False)
        for step in range(1, steps + 1):  # noqa: B007
            loss = float(optimizer.step(closure=lambda: problem))
            if optimizer.param_groups[0]["settled"] or math.isnan(loss):
                break
        return Steps(loss, step, step)
