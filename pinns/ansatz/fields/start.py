"""A new window, and the weights with which it begins. Those that a condition simply gives are pinned."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from pinns.ansatz.fields.field import Field, NetworkField, Scales, SplineField
from pinns.ansatz.fields.gauge import Gauge
from pinns.ansatz.network import Description
from pinns.errors import require
from pinns.numerics.formula import Formula
from pinns.numerics.splines import Axis, project
from pinns.problems.equations.algebra import Symbol
from pinns.problems.equations.problem import Grid, Problem, restricted
from pinns.problems.equations.system import Relation


def new_field(
    problem: Problem,
    interval: tuple[float, float],
    axes: Sequence[Axis],
    network: Description | None,
    before: Field | None = None,
    draft: Field | None = None,
    last: Field | None = None,
) -> Field:
    """`before` ends where this window starts. `last` is the last attempt at it, and `draft` that if it is a guide."""
    weights, free = (torch.from_numpy(each).flatten(1) for each in _first_weights(problem, axes, before, draft))
    blank = Scales.blank(len(weights))
    known = before.estimate.scales if before and before.estimate else blank
    guess = SplineField(interval, axes, blank, weights, free)
    gauge = Gauge(problem, guess, _in_loss(problem, is_first=before is None, pins=not network))
    peaks = known.peaks
    if before is None and last is not None:
        peaks = _foreseen_peaks(problem, draft) if draft else last.scales.peaks
    scales = gauge.scales(peaks, least=(blank if draft else known).sizes)  # a mere guess varies too little
    scales = replace(scales, peaks=peaks)
    if network:
        return NetworkField(interval, axes, scales, network)
    return SplineField(interval, axes, scales, weights, free)


def _foreseen_peaks(problem: Problem, draft: Field) -> list[float]:
    """For an ODE's first window, the sizes that its variables from zero reached in an earlier, longer fit of it.

    Far down a chain of reactions, a variable rises from zero as a high power of the time. Against its own size,
    it is as hard to follow in a short window as in a long one.
    """
    if problem.time is None or len(problem.system.box) > 1 or draft.estimate is None:
        return draft.scales.peaks
    start = draft.on_grid(restricted([axis.edges for axis in draft.axes], {problem.time: draft.start}))
    from_zero = ~start.reshape(len(start), -1).any(1)
    return np.where(from_zero, draft.estimate.scales.peaks, 0.0).tolist()


def empty_field(problem: Problem, network: Description | None) -> Field:
    """A window of no length, from which the first one goes on."""
    axes = [Axis(ends, 0, periodic) for ends, periodic in zip(problem.box, problem.periodic, strict=True)]
    start, scales = axes[problem.time or 0].low, Scales.blank(len(problem.variables))
    if network:
        return NetworkField((start, start), axes, scales, network)
    zeros = torch.zeros(len(problem.variables), 1, dtype=torch.float64)
    return SplineField((start, start), axes, scales, zeros, zeros > 0)


def _first_weights(
    problem: Problem, axes: Sequence[Axis], before: Field | None, draft: Field | None
) -> tuple[np.ndarray, np.ndarray]:
    """The weights [variables, then each axis], and which of them are free."""
    grid = [axis.exact_quadrature[0] for axis in axes]
    weights = np.zeros((len(problem.variables), *(axis.size for axis in axes)))
    free = np.ones(weights.shape, dtype=bool)
    for k, name in enumerate(problem.variables):
        if problem.time is None:
            weights[k] = project(axes, _blend(problem, name, grid)[None])[0]
            continue
        weights[k] = _taylor(problem, name, axes, before)
        if before is not None or _is_given(problem, name):
            np.moveaxis(free[k], problem.time, 0)[: problem.posing.orders[name]] = False
    if draft is not None:
        weights = np.where(free, project(axes, draft.on_grid(grid)), weights)
    for relation in problem.relations:
        if relation.value and (face := problem.given_face(relation)):
            axis, end = face
            values = _finite(problem, relation.value, restricted(grid, relation.place))
            outermost: tuple = (problem.variables.index(relation.symbols[0].of), *[slice(None)] * axis, end)
            weights[outermost] = project(axes, values[None])[0].take(0, axis)
            free[outermost] = False
    return weights, free


def _in_loss(problem: Problem, is_first: bool, pins: bool) -> list[int]:
    """The indices of the relations that a window must be trained to meet."""

    def is_trained(relation: Relation) -> bool:
        if not problem.is_start(relation):
            return not (pins and problem.given_face(relation))
        name = relation.symbols[0].of
        if relation.value is None or len(relation.place) > 1:
            return is_first
        if problem.posing.orders[name] == 0:  # the equations fix it at each time, so its start is only a first guess
            return False
        return is_first and not (pins and _is_given(problem, name))

    return [k for k, relation in enumerate(problem.relations) if is_trained(relation)]


def _is_given(problem: Problem, name: str) -> bool:
    return all(problem.given_start(name, order) for order in range(problem.posing.orders[name]))


def _taylor(problem: Problem, name: str, axes: Sequence[Axis], before: Field | None) -> np.ndarray:
    """The polynomial in time that has the start's value and derivatives."""
    assert problem.time is not None
    time = axes[problem.time]
    grid = restricted([axis.exact_quadrature[0] for axis in axes], {problem.time: time.low})
    weights = np.zeros([axis.size for axis in axes])
    for order in range(max(problem.posing.orders[name], 1)):
        if before is not None:
            values = before.on_grid(grid, (problem.time,) * order)[problem.variables.index(name)]
        elif formula := problem.given_start(name, order):
            values = _finite(problem, formula, grid)
        else:
            values = _blend(problem, name, grid) * (order == 0)
        term = time.power(order) / math.factorial(order)
        weights += project(axes, values[None])[0] * term.reshape(-1, *[1] * (len(axes) - problem.time - 1))
    return weights


def _blend(problem: Problem, name: str, grid: Grid) -> np.ndarray:
    """A guess that runs between the values that the conditions give. Without any it is zero."""
    mesh = np.meshgrid(*grid, indexing="ij", sparse=True)
    total, weight = np.zeros([len(x) for x in grid]), np.full([len(x) for x in grid], 1e-300)
    for relation in problem.relations:
        if relation.value and relation.symbols == [Symbol(name)]:
            gaps = [np.abs(mesh[axis] - value) / np.ptp(problem.box[axis]) for axis, value in relation.place.items()]
            nearness = 1 / (sum(gaps) + 1e-15)
            total += nearness * _finite(problem, relation.value, restricted(grid, relation.place))
            weight += nearness
    return total / weight


def _finite(problem: Problem, formula: Formula, grid: Grid) -> np.ndarray:
    values = problem.on_grid(formula, grid)
    require(np.isfinite(values).all(), f"{formula.label} is not a finite number everywhere")
    return values
