"""A system solved for its highest derivatives along one coordinate, which is the form that classical solvers take."""

from collections.abc import Sequence

import numpy as np

from pinns.problems.equations.algebra import Symbol
from pinns.problems.equations.problem import Problem

State = dict[Symbol, np.ndarray]
INSIDE = 1e-10  # of a span: data that jump at its ends are taken this far within it
LENGTHS = 10  # between two stops lie at most this many of the times in which the data change


class Explicit:
    """The state is each variable's derivatives below its highest. The equations must be linear in the highest."""

    def __init__(self, problem: Problem, axis: int) -> None:
        self.problem, self.system, self.axis = problem, problem.system, axis
        orders = {name: self.system.order(name, axis) for name in problem.variables}
        self.lower = [Symbol(name, (axis,) * k) for name, order in orders.items() for k in range(order)]
        self.highest = [Symbol(name, (axis,) * order) for name, order in orders.items()]
        self._entries = [
            (row, column, self.system.notation.name(symbol))
            for row, equation in enumerate(self.system.equations)
            for column, symbol in enumerate(self.highest)
            if symbol in equation.symbols
        ]

    def completed(self, coordinates: Sequence[np.ndarray], state: State) -> State:
        """With the highest derivatives. All arrays have one shape."""
        size, zero = len(self.highest), np.zeros(coordinates[0].shape)
        scope = self.problem.scope(coordinates, state | dict.fromkeys(self.highest, zero))
        matrix, rest = np.zeros((*zero.shape, size, size)), np.zeros((*zero.shape, size))
        for row, column, name in self._entries:  # with i in its place, its coefficient is the imaginary part
            found = self.system.equations[row].residual(scope | {name: zero + 1j})
            matrix[..., row, column], rest[..., row] = found.imag, found.real
        highest = -rest / matrix[..., 0] if size == 1 else np.linalg.solve(matrix, -rest[..., None])[..., 0]
        return state | {symbol: highest[..., k] for k, symbol in enumerate(self.highest)}

    @np.errstate(all="ignore")
    def along(self, x: np.ndarray, y: np.ndarray) -> State:
        """The completed state of an ODE, from its lower derivatives y [lower, n]."""
        return self.completed([x], dict(zip(self.lower, y, strict=True)))

    def values(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The variables of an ODE."""
        state = self.along(x, y)
        return np.array([state[Symbol(name)] for name in self.problem.variables])

    def rates(self, state: State) -> np.ndarray:
        """Of the lower derivatives, from a completed state."""
        return np.array([state[Symbol(symbol.of, (*symbol.by, self.axis))] for symbol in self.lower])

    @np.errstate(all="ignore")
    def exists(self) -> bool:
        """Tried on a few arbitrary states."""
        symbols = {symbol for equation in self.system.equations for symbol in equation.symbols} - set(self.highest)
        own_parts = (Symbol(each.of, (self.axis,) * each.by.count(self.axis)) for each in symbols)
        if not self.lower or any(each not in self.lower for each in own_parts):
            return False
        generator = np.random.default_rng(0)
        coordinates = [generator.uniform(*ends, 8) for ends in self.system.box]
        state = {symbol: generator.uniform(0.1, 0.9, 8) for symbol in sorted({*symbols, *self.lower})}
        try:
            solved = self.completed(coordinates, state)
        except (TypeError, np.linalg.LinAlgError):
            return False
        doubled = solved | {each: 2 * solved[each] + k + 1 for k, each in enumerate(self.highest)}
        left, scale = (
            np.array([equation.residual(self.problem.scope(coordinates, each)) for equation in self.system.equations])
            for each in (solved, doubled)
        )
        return bool((np.abs(left) <= 1e-9 * np.abs(scale)).all(0).sum() >= np.isfinite(left).all(0).sum() > 0)


def stops_in_time(problem: Problem, end: float) -> list[float]:
    """Times between which a solver cannot step over anything in the data."""
    assert problem.time is not None
    features, stops = problem.features[problem.time], [problem.box[problem.time][0]]
    while stops[-1] < end:
        stops.append(min(features.reach(stops[-1], LENGTHS), end))
    return stops


def inside(t: float, span: tuple[float, float]) -> float:
    """A time just within a span, so that data which jump at its ends are taken on the right side."""
    margin = INSIDE * (span[1] - span[0])
    return min(max(t, span[0] + margin), span[1] - margin)
