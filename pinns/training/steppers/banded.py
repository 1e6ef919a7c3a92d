"""Gauss-Newton for a network of local units. Its normal equations are banded, so a step's cost is linear in them."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from pinns import limits
from pinns.numerics.banded import Blocks, NormalEquations, Pattern, Solver
from pinns.training.steppers.base import Stepper, Steps, Tuning

MOST_STEPS = 6  # a window that needs more is better cut short
SHARES = (0.5, 0.2, 0.05, 0)  # of a step, tried in turn if the whole of it fails
PROBE = 0.02  # of a step: where the residuals' curvature along it is measured
SOLVED = 0.3  # of a negligible loss: a step that promises less is the last
FLAT = 0.3  # the minimum is near once a step promises to remove less than this share of the loss
FORESEEN = 0.1  # or once a whole step ends this close to the loss that it promised


class LeastSquares(Protocol):
    pattern: Pattern
    negligible_loss: float
    descent: "Descent"  # where the stepper leaves its result

    def guess(self) -> np.ndarray: ...

    def residuals(self, weights: np.ndarray) -> Blocks | None:
        """None for weights that make no sense."""

    def linearise(self, weights: np.ndarray) -> tuple[Blocks, Blocks]:
        """The residuals and their Jacobian."""


class Descent(NamedTuple):
    weights: np.ndarray
    residuals: Blocks
    loss: float
    steps: int
    converged: bool


class BandedGaussNewton(torch.optim.Optimizer):
    """One `step` solves one batch, which brings its own weights."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        super().__init__(parameters, {})

    def step(self, closure: Any = None, *, problem: LeastSquares) -> None:  # type: ignore[override]
        if closure is not None:
            closure()
        with np.errstate(all="ignore"):
            problem.descent = descend(problem, problem.guess())


class BandedStepper(Stepper):
    name = "banded_gauss_newton"
    defaults: ClassVar = {"steps": limits.STEPS, "redraw": 1, "round": 32}  # a round is so many windows
    uses_autograd = False

    def configure(self, parameters: Sequence[Tensor], tuning: Tuning) -> BandedGaussNewton:
        return BandedGaussNewton(parameters)

    def run(self, optimizer: Any, schedulers: Sequence[Any], objective: Any, steps: int, target: float) -> Steps:
        optimizer.step(problem=objective)
        return Steps(objective.descent.loss, objective.descent.steps, objective.descent.steps)


def descend(problem: LeastSquares, weights: np.ndarray) -> Descent:
    negligible = problem.negligible_loss
    for steps in range(1, MOST_STEPS + 1):
        residuals, jacobian = problem.linearise(weights)
        loss, equations = _square(residuals), NormalEquations(problem.pattern, jacobian)
        solve = equations.solver(problem.pattern.free)
        if solve is None or not np.isfinite(loss):
            return Descent(weights, residuals, loss, steps, False)
        step = solve(residuals)
        change = equations.change(step)
        promised = _square(change)
        bend = _acceleration(problem, solve, weights + PROBE * step, residuals, change)
        for share, trial in _trials(equations, residuals, step, bend):  # noqa: B007
            found = problem.residuals(weights + trial)
            if found is not None and (lower := _square(found)) < loss:
                break
        else:
            return Descent(weights, residuals, loss, steps, promised < FLAT * loss + negligible)
        weights, residuals = weights + trial, found
        flat = promised < FLAT * loss and lower > (1 - 4 / 3 * FLAT) * loss
        foreseen = share == 1 and abs(loss - promised - lower) < FORESEEN * (lower + negligible)
        if promised < SOLVED * negligible or flat or foreseen:
            return Descent(weights, residuals, lower, steps, True)
    return Descent(weights, residuals, lower, steps, promised < lower / 2 + negligible)


def _trials(
    equations: NormalEquations, residuals: Blocks, step: np.ndarray, bend: np.ndarray | float
) -> Iterator[tuple[float, np.ndarray]]:
    """Ever smaller shares of the step. Only the knots are held back, and the other weights make up for them."""
    yield 1, step + bend
    solve = equations.solver(equations.pattern.nearly_linear)
    if solve is not None:
        with_fixed_knots = solve(residuals)
        for share in SHARES:
            yield share, share * step + (1 - share) * with_fixed_knots + share**2 * bend
        yield 0, with_fixed_knots / 4


def _acceleration(
    problem: LeastSquares, solve: Solver, probe: np.ndarray, residuals: Blocks, change: Blocks
) -> np.ndarray | float:
    """The geodesic term, which lets a step follow a curved valley: moving a knot bends the residuals strongly."""
    probed = problem.residuals(probe)
    if probed is None:
        return 0.0
    curvature = [
        ((new - old) / PROBE - slope) / PROBE for new, old, slope in zip(probed, residuals, change, strict=True)
    ]
    return solve(curvature)


def _square(blocks: Blocks) -> float:
    return float(sum(np.vdot(rows, rows) for rows in blocks))
