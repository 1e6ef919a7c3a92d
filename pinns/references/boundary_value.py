"""An ODE with conditions at several places, by SciPy's solve_bvp.

That solver needs smooth rates, and conditions on its two ends. So the domain is cut at each jump in the data and at
each inner condition, and the pieces are solved side by side on [0, 1]. Its tolerance is partly absolute, so it gets the
state in units of its size. A long table has too many jumps for that, and gets a pair of nodes astride each.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pinns.problems.equations.problem import Grid, Problem
from pinns.references.explicit import INSIDE, Explicit

OFF_AXIS = 1e-6  # of the span: how far the solver stays from an end at which the equations are singular
ASTRIDE = 1e-8  # of a piece: two nodes lie this far to either side of a jump within it
MOST_NODES, NODES_PER_BREAK = 20_000, 4
OUT_OF_NODES = 1  # the status with which solve_bvp then returns
NEAR = 1e-2  # a mean relative residual that shows that Newton's method has converged
ROUGH, GRADUALLY = 1e-3, np.geomspace(1e-3, 1, 12).tolist()
TOLERANCES = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)


def applies(problem: Problem) -> bool:
    if len(problem.box) != 1 or problem.periodic[0]:
        return False
    explicit, conditions = Explicit(problem, 0), problem.posing.conditions
    known = all(symbol in explicit.lower + explicit.highest for each in conditions for symbol in each.symbols)
    return known and len(conditions) == len(explicit.lower) and explicit.exists()


def solutions(problem: Problem, grid: Grid, tolerance: float) -> Iterator[np.ndarray]:
    pieces = Pieces(problem)
    solved = pieces.solve(*pieces.first_guess(), ROUGH) or _gradually(pieces)
    for tol in TOLERANCES:
        if not solved:
            return
        own = _halved(solved.x) if len(pieces.inner_jumps) else solved.x
        if not (solved := pieces.solve(own, pieces.state(solved.sol(own)), tol)):
            return
        piece = (np.searchsorted(pieces.cuts, grid[0]) - 1).clip(0, len(pieces.spans) - 1)
        on_grid = pieces.state(solved.sol((grid[0] - pieces.cuts[piece]) / pieces.spans[piece, 0]))
        yield pieces.explicit.values(grid[0], on_grid[:, piece, np.arange(len(piece))])


def _halved(own: np.ndarray) -> np.ndarray:
    middles = (own[1:] + own[:-1]) / 2
    return np.union1d(own, middles[np.diff(own) > 4 * ASTRIDE])


def _gradually(pieces: "Pieces") -> Any:
    """From a state of zero, with the conditions turned on step by step."""
    own, y = pieces.first_guess()
    y = np.zeros(y.shape)
    missed = pieces.misfits(y[..., 0], y[..., -1])
    for share in GRADUALLY:
        if not (solved := pieces.solve(own, y, ROUGH, (1 - share) * missed)):
            return None
        own, y = solved.x, pieces.state(solved.y)
    return solved


class Pieces:
    """The state y is [lower derivatives, pieces, n], and the solver's z is y in `units`, with its first two as one."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.explicit, self.conditions = problem, Explicit(problem, 0), problem.posing.conditions
        ends, features = np.array(problem.box[0]), problem.features[0]
        places = [each.place[0] for each in self.conditions]
        self.cuts = np.unique([*ends, *places, *([] if features.is_rough else features.breaks)])
        self.inner_jumps = features.jumps if features.is_rough else np.array([])
        trial = self.explicit.rates(self.explicit.along(ends, np.ones((len(self.explicit.lower), 2))))
        self.singular = ~np.isfinite(trial).all(0)
        self.cuts[[0, -1]] += OFF_AXIS * np.ptp(ends) * self.singular * [1, -1]
        self.spans = np.diff(self.cuts)[:, None]
        self.units = np.ones((len(self.explicit.lower), 1, 1))

    def places(self, own: np.ndarray) -> np.ndarray:
        return self.cuts[:-1, None] + self.spans * own.clip(INSIDE, 1 - INSIDE)

    def _own(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.cuts, np.arange(len(self.cuts))) % 1

    def state(self, z: np.ndarray) -> np.ndarray:
        return z.reshape(len(self.units), len(self.spans), -1) * self.units

    def rescaled(self, y: np.ndarray) -> np.ndarray:
        """Take the units from a state, and return its z."""
        sizes = np.abs(y).max((1, 2))
        per_span = np.array([self.spans.sum() ** -len(symbol.by) for symbol in self.explicit.lower])
        self.units[:, 0, 0] = np.where(sizes > 0, sizes, per_span * ((sizes / per_span).max() or 1))
        return (y / self.units).reshape(-1, y.shape[2])

    def solve(self, own: np.ndarray, y: np.ndarray, tol: float, allowed: np.ndarray | float = 0.0) -> Any:
        """SciPy's result, or None. `allowed` is what the misfits are to be."""
        from scipy.integrate import solve_bvp
        from scipy.optimize import approx_fprime

        z = self.rescaled(y)
        ends = np.r_[z[:, 0], z[:, -1]]
        slopes = approx_fprime(ends, lambda both: self.misfits(*np.split(both, 2)))
        sizes = np.abs(np.atleast_2d(slopes)).sum(1)

        def misfits(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
            return (self.misfits(starts, ends) - allowed) / np.where(sizes > 0, sizes, 1)

        # The solver would refine at a jump for ever. So it keeps our nodes, and its residual counts in the mean.
        keeps_nodes = len(self.inner_jumps) > 0
        most = len(own) if keeps_nodes else MOST_NODES + NODES_PER_BREAK * len(self.problem.features[0].breaks)
        with np.errstate(all="ignore"):
            solved = solve_bvp(self.rates, misfits, own, z, tol=tol, max_nodes=most)
        is_near = keeps_nodes and solved.status == OUT_OF_NODES and solved.rms_residuals @ np.diff(solved.x) < NEAR
        return solved if solved.success or is_near else None

    def rates(self, own: np.ndarray, z: np.ndarray) -> np.ndarray:
        y = self.state(z)
        rates = self.explicit.rates(self.explicit.along(self.places(own).ravel(), y.reshape(len(y), -1)))
        return (rates.reshape(y.shape) * self.spans / self.units).reshape(z.shape)

    def misfits(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        starts, ends = self.state(starts), self.state(ends)
        state = self.explicit.along(self.cuts, np.concatenate([starts, ends[:, -1:]], 1)[..., 0])
        scope = self.problem.scope([self.cuts], state)
        given = [each.residual(scope)[np.abs(self.cuts - each.place[0]).argmin()] for each in self.conditions]
        return np.r_[given, ((starts[:, 1:] - ends[:, :-1]) / self.units).ravel()]

    def first_guess(self) -> tuple[np.ndarray, np.ndarray]:
        """Nodes in [0, 1], and straight lines between the values that the conditions give."""
        features = self.problem.features[0]
        marks = self._own(np.r_[features.marks, np.setdiff1d(features.breaks, features.jumps)])
        astride = (self._own(self.inner_jumps) + np.array([[-ASTRIDE], [ASTRIDE]])).clip(0, 1)
        near_axis = [abs(end - np.geomspace(OFF_AXIS, 0.009, 40)) for end in np.flatnonzero(self.singular)]
        own = np.unique(np.concatenate([np.linspace(0, 1, 101), marks, *astride, *near_axis]).round(9))
        y = np.zeros((len(self.units), len(self.spans), len(own)))
        for row, symbol in enumerate(self.explicit.lower):
            given = {}
            for each in self.conditions:
                if each.value and each.symbols == [symbol]:
                    given[each.place[0]] = self.problem.on_grid(each.value, [np.array([each.place[0]])])[0]
            if given:
                y[row] = np.interp(self.places(own), *zip(*sorted(given.items()), strict=True))
            elif symbol.by:
                y[row] = np.gradient(y[row - 1] - y[row - 1, 0, 0], own, axis=1) / self.spans
        return own, y
