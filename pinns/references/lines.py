"""The method of lines for an evolution in one space dimension: finite differences of high order, and Radau's method."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from pinns.problems.equations.algebra import Symbol
from pinns.problems.equations.problem import Grid, Problem, restricted
from pinns.problems.equations.system import Relation
from pinns.references.explicit import Explicit, State, inside, stops_in_time
from pinns.references.radau import Radau

STENCIL = 9  # nodes, for derivatives up to the second
NODES = [64 * 2**k for k in range(8)]
CROWDED = 24  # the nodes crowd toward an end as Chebyshev's do, over about a third of this many: that keeps them stable
RELAXATION = 1e14  # per span of time: how fast an outer node takes the value that its condition asks for
OF_VALUES, OF_RATES = 0.1, 10  # of their sizes: below these, errors count as absolute. Only the values are judged
NUDGE = 1e-7  # of a value, for the Jacobian
WORK = 3e7  # nodes times evaluations, on one grid; an evaluation counts as at least 1000 nodes
WORK_PER_BREAK = 3e4  # more, for each corner of a table in time


class TooMuchWork(Exception):
    pass


def applies(problem: Problem) -> bool:
    if len(problem.box) != 2 or problem.time is None:
        return False
    explicit, space = Explicit(problem, problem.time), 1 - problem.time
    starts = all(problem.given_start(each.of, len(each.by)) for each in explicit.lower)
    edges = [each for each in problem.posing.conditions if not problem.is_start(each)]
    at_ends = all(each.place[space] in problem.box[space] for each in edges)
    # An outer node follows its condition, and only its value is right: not its derivatives by time.
    symbols = [symbol for relation in problem.system.equations for symbol in relation.symbols if space in symbol.by]
    symbols += [symbol for relation in edges for symbol in relation.symbols]
    values_only = all(problem.time not in each.by and Symbol(each.of) in explicit.lower for each in symbols)
    return starts and at_ends and (values_only or not edges) and explicit.exists()


def solutions(problem: Problem, grid: Grid, tolerance: float) -> Iterator[np.ndarray]:
    """On ever finer nodes, from the first that see all of the data."""
    assert problem.time is not None
    features = problem.first_features[1 - problem.time]
    for k, nodes in enumerate(NODES):
        if nodes * features.lengths.min() < 2 * np.ptp(features.marks):
            continue
        try:
            with np.errstate(all="ignore"):
                found = Lines(problem, nodes).solve(grid, rtol=max(min(tolerance, 1e-3) / 20 / 1.4**k, 1e-11))
        except TooMuchWork:
            return
        except (RuntimeError, ValueError):  # a solution that is not resolved may blow up
            continue
        yield found


class Lines:
    def __init__(self, problem: Problem, cells: int) -> None:
        assert problem.time is not None
        self.problem, self.time, self.space = problem, problem.time, 1 - problem.time
        self.explicit, self.periodic = Explicit(problem, self.time), problem.periodic[self.space]
        self.x, self.work = self._nodes(cells), 0
        self.features = problem.features[self.time]
        self.most_work = WORK + WORK_PER_BREAK * len(self.features.breaks)
        self.edges = [each for each in problem.posing.conditions if not problem.is_start(each)]
        used = {symbol for each in (*problem.system.equations, *self.edges) for symbol in each.symbols}
        self.symbols = [symbol for symbol in used if self.space in symbol.by]
        orders = {symbol.by.count(self.space) for symbol in self.symbols}
        self.stencil = STENCIL + 2 * ((max(orders, default=1) - 1) // 2)
        self.slopes = {order: self._differences(self.x, order) for order in orders}
        self.makers = {symbol: self._maker(symbol) for symbol in (*self.explicit.lower, *self.symbols)}
        self.held, self.relaxation = self._held_nodes(), RELAXATION / np.ptp(problem.box[self.time])
        self.pull = np.zeros((len(self.held), len(self.held)))

    def _nodes(self, cells: int) -> np.ndarray:
        low, high = self.problem.box[self.space]
        if self.periodic:
            return np.linspace(low, high, cells, endpoint=False)
        stretch = math.cos(CROWDED / cells)  # Kosloff and Tal-Ezer's map
        own = np.arcsin(-stretch * np.cos(np.linspace(0, math.pi, cells + 1))) / math.asin(stretch)
        return low + (high - low) * (own + 1) / 2

    def _differences(self, at: np.ndarray, order: int) -> sparse.csr_array:
        """From values at the nodes to a derivative at some places, through the polynomial on the nearest nodes."""
        size, (low, high) = len(self.x), self.problem.box[self.space]
        first = np.searchsorted(self.x, at) - self.stencil // 2
        near = (first if self.periodic else first.clip(0, size - self.stencil))[:, None] + np.arange(self.stencil)
        offsets = self.x[near % size] + near // size * (high - low) - at[:, None]
        unit = np.abs(offsets).max(1, keepdims=True)
        powers = (offsets / unit)[:, None] ** np.arange(self.stencil)[:, None]
        weights = np.linalg.inv(powers)[..., order] * math.factorial(order) / unit**order
        starts = np.arange(len(at) + 1) * self.stencil
        return sparse.csr_array((weights.ravel(), (near % size).ravel(), starts), shape=(len(at), size))

    def _maker(self, symbol: Symbol) -> sparse.csr_array:
        """From the whole state to a symbol's values at the nodes."""
        row = self.explicit.lower.index(Symbol(symbol.of, (self.time,) * symbol.by.count(self.time)))
        size, order = len(self.x), symbol.by.count(self.space)
        own = sparse.eye_array(size, size * len(self.explicit.lower), k=row * size, format="csr")
        return self.slopes[order] @ own if order else own

    def _end(self, edge: Relation) -> int:
        return 0 if edge.place[self.space] == self.problem.box[self.space][0] else len(self.x) - 1

    def _held_nodes(self) -> list[int]:
        """For each condition on an edge, the entry of the state that it takes over from the equations."""
        held: list[int] = []
        for edge in sorted(self.edges, key=lambda each: len(each.symbols)):
            rows = [self.explicit.lower.index(Symbol(symbol.of)) for symbol in edge.symbols]
            nodes = [abs(self._end(edge) - depth) for depth in range(self.stencil)]
            entries = (row * len(self.x) + node for node in nodes for row in rows)
            held.append(next(entry for entry in entries if entry not in held))
        return held

    def _state(self, t: float | np.ndarray, y: np.ndarray) -> tuple[list[np.ndarray], State]:
        """At one time, or at several: y [entries, times]."""
        state = dict(zip(self.explicit.lower, y.reshape(-1, len(self.x), *y.shape[1:]), strict=True))
        for symbol in self.symbols:
            values = state[Symbol(symbol.of, (self.time,) * symbol.by.count(self.time))]
            state[symbol] = self.slopes[symbol.by.count(self.space)] @ (values - values[0])
        x, times = np.add.outer(self.x, 0 * t), np.add.outer(0 * self.x, t)
        return [x, times] if self.time else [times, x], state

    def _misfits(self, coordinates: list[np.ndarray], state: State) -> np.ndarray:
        found = []
        for edge in self.edges:
            end = self._end(edge)
            at_end = {symbol: state[symbol][end] for symbol in edge.symbols}
            found.append(edge.residual(self.problem.scope([x[end] for x in coordinates], at_end)))
        return np.array(found)

    def _free_rates(self, coordinates: list[np.ndarray], state: State) -> np.ndarray:
        rates = self.explicit.rates(self.explicit.completed(coordinates, state))
        rates[:, [0, -1]] = np.nan_to_num(rates[:, [0, -1]], nan=0, posinf=0, neginf=0)  # as 1/r on an axis
        return rates.reshape(-1, *rates.shape[2:])

    def _rates(self, t: float | np.ndarray, y: np.ndarray) -> np.ndarray:
        self.work += max(len(y), 1000)
        if self.work > self.most_work:
            raise TooMuchWork
        coordinates, state = self._state(t, y)
        rates = self._free_rates(coordinates, state)
        if self.held:
            rates[self.held] = self.relaxation * self.pull @ self._misfits(coordinates, state)
        return rates

    def _by_state(self, function: Callable[..., np.ndarray], nodes: np.ndarray, t: float, y: np.ndarray) -> Any:
        """The Jacobian of a function whose every entry sees the state and its derivatives at just one of the nodes."""
        coordinates, state = self._state(t, y)
        middle, total = function(coordinates, state), sparse.csr_array((len(nodes), len(y)))
        for symbol, values in state.items():
            nudge = NUDGE * (np.abs(values) + (np.abs(values).mean() or 1))
            slopes = (function(coordinates, state | {symbol: values + nudge}) - middle) / nudge[nodes]
            total += sparse.diags_array(np.nan_to_num(slopes)) @ self.makers[symbol][nodes]
        return total

    def _edge_jacobian(self, t: float, y: np.ndarray) -> Any:
        return self._by_state(self._misfits, np.array([self._end(edge) for edge in self.edges], dtype=int), t, y)

    def _jacobian(self, t: float, y: np.ndarray) -> Any:
        entries = np.arange(len(y))
        free = self._by_state(self._free_rates, entries % len(self.x), t, y)
        if not self.held:
            return free
        placed = sparse.eye_array(len(y), format="csc")[:, self.held] @ sparse.csr_array(self.relaxation * self.pull)
        return sparse.diags_array(1.0 - np.isin(entries, self.held)) @ free + placed @ self._edge_jacobian(t, y)

    def _start(self, symbol: Symbol) -> np.ndarray:
        formula, start = self.problem.given_start(symbol.of, len(symbol.by)), self.problem.box[self.time][0]

        def at(x: np.ndarray) -> np.ndarray:
            assert formula is not None
            return self.problem.on_grid(formula, restricted([x, x], {self.time: start})).flatten()

        values = at(self.x)
        beside = np.searchsorted((self.x[1:] + self.x[:-1]) / 2, self.problem.first_features[self.space].breaks)
        for k in np.unique(beside.clip(1, len(self.x) - 2)):  # a node beside a break gets its cell's mean
            values[k] = at(np.linspace(self.x[k - 1 : k + 1].mean(), self.x[k : k + 2].mean(), 4096)).mean()
        return values

    def _hold(self, t: float, y: np.ndarray) -> None:
        """Find how the held entries must move to meet the conditions, and move them, by Newton's method."""
        for _ in range(3 if self.held else 0):
            self.pull = -np.linalg.inv(self._edge_jacobian(t, y)[:, self.held].toarray())
            y[self.held] += self.pull @ self._misfits(*self._state(t, y))

    def solve(self, grid: Grid, rtol: float) -> np.ndarray:
        """[variables, then each coordinate]."""
        times, start = grid[self.time], np.array([self._start(each) for each in self.explicit.lower])
        sizes = np.abs(start).max(1)
        if not sizes.all():  # the size of a row that starts at zero shows only in a rough pass
            rough = self._path(start, times, 1e-2, np.full(len(sizes), sizes.max() or 1))
            sizes = np.abs(rough).reshape(len(sizes), -1).max(1)
        sizes = np.maximum(sizes, 1e-9 * (sizes.max() or 1))
        shares = [OF_RATES if symbol.by else OF_VALUES for symbol in self.explicit.lower]
        path = self._path(start, times, rtol, sizes * shares)
        found = np.stack([self._values(t, y) for t, y in zip(times, path.T, strict=True)], -1)
        values = np.array([self._differences(grid[self.space], 0) @ variable for variable in found])
        return values if self.time else values.transpose(0, 2, 1)

    def _path(self, start: np.ndarray, times: np.ndarray, rtol: float, sizes: np.ndarray) -> np.ndarray:
        """The state [entries, times]. Below the size of its row, an entry's error counts as absolute."""
        y, sizes, parts = start.flatten(), np.repeat(sizes, len(self.x)), []
        stops = restarts = np.array(stops_in_time(self.problem, times[-1]))
        solve: Callable[..., np.ndarray] = partial(self._by_scipy, rtol, sizes)
        if self.features.is_rough:
            solve = Radau(self._rates, self._jacobian, rtol, sizes).solve
            restarts = np.r_[stops[0], np.intersect1d(stops[:-1], self.features.jumps), stops[-1]]
        for span in pairwise(restarts):
            self._hold(inside(span[0], span), y)
            wanted = times[(times > span[0]) & (times <= span[1])]
            found = solve(stops[(span[0] <= stops) & (stops <= span[1])].tolist(), y, np.union1d(wanted, span[1]))
            y = found[:, -1].copy()
            parts.append(found[:, : len(wanted)])
        return np.concatenate(parts, 1)

    def _by_scipy(self, rtol: float, sizes: np.ndarray, span: Any, y: np.ndarray, times: np.ndarray) -> np.ndarray:
        from scipy.integrate import solve_ivp

        def within(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda t, y: function(inside(t, span), y)

        rates, jacobian = within(self._rates), within(self._jacobian)
        solved = solve_ivp(rates, span, y, "Radau", times, rtol=rtol, atol=rtol * sizes, jac=jacobian)
        if not solved.success:
            raise RuntimeError(solved.message)
        return solved.y

    def _values(self, t: float, y: np.ndarray) -> np.ndarray:
        state = self.explicit.completed(*self._state(t, y))
        return np.array([state[Symbol(name)] for name in self.problem.variables])
