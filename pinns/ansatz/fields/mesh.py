"""Where the knots go. Each fit says how wide its cells should have been, and the next one gets such cells."""

import math
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

import numpy as np

from pinns import limits
from pinns.ansatz.fields.field import Field
from pinns.errors import require
from pinns.numerics.splines import Axis
from pinns.problems.equations.features import FEW_BREAKS, Features
from pinns.problems.equations.problem import Problem

DEGREES = {1: (9, 9), 2: (7, 9), 3: (5, 7), 4: (4, 4), 5: (3, 3), 6: (3, 3)}  # by axes: in space, and in time
FIRST_CELLS = {1: 12, 2: 10, 3: 6, 4: 3, 5: 2, 6: 2}
FINEST_AIM, COARSEST_AIM = 1e-11, 1e-3  # rounding sets the first; beyond the second the estimate cannot be trusted
EARLY = 1e-4  # of the span of time. So soon after a start or a jump, a layer may be too thin to matter
GRADING = 0.4  # a cell is at most about this much wider than its neighbour
FINEST = 1e-7  # of an axis
NARROWING, WIDENING = 1 / 4, 1.6  # the most that a cell changes from one fit to the next
MARGIN = 0.3  # of the aim: what a new mesh is made for, so that it still serves when the solution has moved on
POINTS_PER_WEIGHT = 1.4  # along each axis
LENGTHS = 4  # a step in time spans at most this many of the times in which the data change
WINDOW_ENTRIES = 2_000_000  # of a window with several steps: enough to hide the fixed cost of a fit
BETWEEN_JOINTS = 3  # cells at least, so that each stretch has more points than weights


class Mesh(IntEnum):
    """What a window's cells are, given those of the last fit."""

    SAME = 0  # and the last fit is no guide to the weights either
    ADAPTED = 1
    NARROWED = 2  # adapted, but nowhere wider
    HALVED = 3


class Mesher:
    """`accuracy` is the estimated error that a window may have. A `variant` has other degrees and other first cells."""

    def __init__(self, problem: Problem, accuracy: float, variant: bool = False) -> None:
        self.problem, self.accuracy, self.variant = problem, min(max(accuracy, FINEST_AIM), COARSEST_AIM), variant
        self.space = [k for k in range(len(problem.box)) if k != problem.time]
        self.derivatives = len({symbol.by for each in problem.system.equations for symbol in each.symbols})

    def aim(self, interval: tuple[float, float]) -> float:
        return self.accuracy * self.leeway(interval)

    def leeway(self, interval: tuple[float, float]) -> float:
        """Above 1 just after the start or a jump in the data, where a PDE has no window short enough to be smooth."""
        time = self.problem.time
        if time is None or len(self.problem.system.box) == 1:
            return 1.0
        (first, last), breaks = self.problem.box[time], self.problem.features[time].breaks
        elapsed = interval[1] - max([first, *breaks[breaks <= interval[0]]])
        return max(1, EARLY * (last - first) / elapsed)

    def axes(self, last: Field, interval: tuple[float, float], mesh: Mesh) -> list[Axis]:
        """For a window on this interval, after the fit `last`."""
        if last.start == last.end:
            return self.first(interval)
        if mesh == Mesh.SAME:
            return self._with_time(last.axes, interval)
        if mesh == Mesh.HALVED:
            return self._remeshed(last.axes, [axis.widths / 2 for axis in last.axes], interval)
        return self._remeshed(last.axes, self._widths(last, interval, mesh), interval)

    def first(self, interval: tuple[float, float]) -> list[Axis]:
        axes = []
        for k, (low, high) in enumerate(self.problem.box):
            is_range = k >= len(self.problem.system.box)
            cells = 1 if is_range else FIRST_CELLS[len(self.problem.box)] + self.variant
            axes.append(Axis(np.linspace(low, high, cells + 1), self._degree(k), self.problem.periodic[k]))
        axes = self._with_time(axes, interval)
        too_large = "the system is too large: use fewer ranges, variables or coordinates"
        require(self._entries(axes) <= limits.MATRIX_ENTRIES, too_large)
        for k in self.space[: len(self.space) - len(self.problem.ranges)]:
            axes[k] = self._jointed(axes, k)
        return self._remeshed(axes, [np.full(axis.cells, axis.widths.max()) for axis in axes], interval)

    def _widths(self, field: Field, interval: tuple[float, float], mesh: Mesh) -> list[np.ndarray]:
        """For each cell of a fitted field, the width at which the aim is in reach."""
        assert field.estimate is not None
        wanted, aim = [], min(self.aim(interval), COARSEST_AIM)
        for axis, errors in zip(field.axes, field.estimate.cells, strict=True):
            # Narrow cells may have larger errors, so that each cell adds the same to the integral.
            allowed = MARGIN * aim * np.sqrt(axis.widths.mean() / axis.widths)
            change = (allowed / (np.array(errors) + 1e-300)) ** (1 / axis.degree)
            wanted.append(axis.widths * change.clip(NARROWING, WIDENING if mesh == Mesh.ADAPTED else 1))
        return wanted

    def _jointed(self, axes: Sequence[Axis], k: int) -> Axis:
        """Where the data break, the highest derivatives may jump. A table with too many rows gets no such joints."""
        features = self.problem.features[k]
        jointed = axes[k].changed(joints=features.breaks.tolist(), smoothness=self._smoothness(k))
        if not features.is_rough:
            return jointed
        jointed = jointed.changed(edges=np.union1d(jointed.edges, features.breaks), degree=self._low_degree(k))
        has_room = self._entries([*axes[:k], jointed, *axes[k + 1 :]]) <= limits.MATRIX_ENTRIES / 2
        return jointed if has_room else axes[k]

    def _smoothness(self, k: int) -> int:
        order = max(self.problem.system.order(name, k) for name in self.problem.variables)
        return max(order - 1, 0)

    def _degree(self, k: int) -> int:
        is_stepped = k == self.problem.time and self.problem.has_steps and self.space  # an ODE's degree costs little
        return self._low_degree(k) if is_stepped else self._usual_degree(k)

    def _usual_degree(self, k: int) -> int:
        in_space, in_time = DEGREES[len(self.problem.box)]
        orders = [symbol.by.count(k) for relation in self.problem.relations for symbol in relation.symbols]
        return max((in_time if k == self.problem.time else in_space) - self.variant, max(orders) + 3)

    def _low_degree(self, k: int) -> int:
        """For the narrow cells between the rows of a table: one for each digit that is asked for."""
        digits = math.ceil(-math.log10(self.accuracy) - 1e-9)
        return min(digits + self._smoothness(k) - self.variant, self._usual_degree(k))

    def _with_time(self, axes: Sequence[Axis], interval: tuple[float, float]) -> list[Axis]:
        return [Axis(interval, axis.degree) if k == self.problem.time else axis for k, axis in enumerate(axes)]

    def steps(self, start: float, length: float, count: int) -> list[float]:
        """The edges of at most `count` steps in time, which miss nothing in the data."""
        assert self.problem.time is not None
        features, edges = self.problem.features[self.problem.time], [start]
        stop = self.problem.next_restart(start)
        while len(edges) <= count and edges[-1] < stop:
            edges.append(features.step(edges[-1], length, LENGTHS))
        return edges

    def most_steps(self, last: Field) -> int:
        """In a window with cells like those of this one."""
        if not self.problem.has_steps:
            return 1
        return math.ceil(WINDOW_ENTRIES / self._entries(self._with_time(last.axes, (last.start, last.end))))

    def stepped(self, axes: Sequence[Axis], length: float, count: int) -> list[Axis]:
        """With the one cell in time divided into steps."""
        if count == 1:
            return list(axes)
        k = self.problem.time
        assert k is not None
        edges = self.steps(axes[k].low, length, count)
        time = Axis(edges, axes[k].degree, joints=edges[1:-1], smoothness=self._smoothness(k))
        return [*axes[:k], time, *axes[k + 1 :]]

    def _remeshed(
        self, axes: Sequence[Axis], widths: Sequence[np.ndarray], interval: tuple[float, float]
    ) -> list[Axis]:
        """With cells of these widths, or as near to them as the limits allow."""
        is_first = self.problem.time is not None and interval[0] == self.problem.box[self.problem.time][0]
        features = self.problem.first_features if is_first else self.problem.features
        features = features + [Features.none(*ends) for ends in self.problem.ranges.values()]
        found, stretch = self._with_time(axes, interval), 1.0
        while True:
            for k in self.space:
                edges = _edges(axes[k], widths[k], features[k], stretch)
                found[k] = axes[k].changed(edges=edges)
            few_cells = max(axis.cells - len(axis.joints) for axis in found) <= limits.CELLS
            if (few_cells and self._entries(found) <= limits.MATRIX_ENTRIES) or stretch > 1 / FINEST:
                return found
            stretch *= 1.1

    def _entries(self, axes: Sequence[Axis]) -> float:
        """Of the larger matrix in a step: the splines at the points, or the band of the normal equations."""
        acting = math.prod(axis.degree + 1 for axis in axes)
        points = math.prod(axis.cells * points_per_cell(axis) for axis in axes)
        weights = len(self.problem.variables) * math.prod(axis.size for axis in axes)
        band = weights * min((axis.degree + 1) * (1 + axis.periodic) / axis.size for axis in axes)
        return max(points * acting * self.derivatives, weights * min(band, weights))


def points_per_cell(axis: Axis) -> int:
    if _is_dense(axis):
        return math.ceil(POINTS_PER_WEIGHT * (axis.degree - axis.smoothness))
    return max(math.ceil(POINTS_PER_WEIGHT * axis.size / axis.cells), 5 if axis.joints else 3)


def _is_dense(axis: Axis) -> bool:
    """Whether there may be just one cell between two joints."""
    return len(axis.joints) > FEW_BREAKS


def _edges(axis: Axis, widths: np.ndarray, features: Features, stretch: float) -> np.ndarray:
    """Of cells that are `stretch` times as wide as `widths` has it for each old cell, and as the data allow."""
    span, x = axis.high - axis.low, np.unique(np.r_[axis.edges, features.marks, axis.joints])
    old, gap = (np.searchsorted(edges, x[:-1], side="right") - 1 for edges in (axis.edges, features.marks))
    wanted = np.minimum(widths[old], features.lengths[gap]).clip(FINEST * span, span)
    at_nodes = stretch * _graded(x, np.minimum(np.r_[wanted[0], wanted], np.r_[wanted, wanted[-1]]), axis.periodic)
    # The width is linear between nodes, so the cells there form a geometric series.
    growth = np.log(at_nodes[1:] / at_nodes[:-1]) + 1e-12
    counts = np.diff(x) / at_nodes[:-1] * growth / np.expm1(growth)
    before = np.r_[0, counts.cumsum()]
    least = 1 if _is_dense(axis) else BETWEEN_JOINTS if axis.joints else axis.degree + 1 if axis.periodic else 1
    ends, stretches = np.r_[axis.low, axis.joints, axis.high], []
    for first, last in pairwise(before[np.searchsorted(x, ends)]):
        stretches.append(np.linspace(first, last, max(math.ceil(last - first - 1e-6), least) + 1)[1:-1])
    inner = np.concatenate(stretches)
    k = np.searchsorted(before, inner) - 1
    share = np.expm1(growth[k] * (inner - before[k]) / counts[k]) / np.expm1(growth[k])
    return np.union1d(ends, x[k] + np.diff(x)[k] * share)


def _graded(x: np.ndarray, widths: np.ndarray, periodic: bool) -> np.ndarray:
    """The largest widths below these that change no faster than GRADING."""
    if periodic:
        laps = np.concatenate([x + lap * (x[-1] - x[0]) for lap in (-1, 0, 1)])
        return _graded(laps, np.tile(widths, 3), periodic=False)[len(x) : 2 * len(x)]
    slope = GRADING * (x - x[0])
    from_left = np.minimum.accumulate(widths - slope) + slope
    from_right = np.minimum.accumulate((widths + slope)[::-1])[::-1] - slope
    return np.minimum(from_left, from_right)
