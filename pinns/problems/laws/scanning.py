"""Looks along x or t at what the user has given, closely enough to miss no jump, kink or narrow feature."""

import itertools
from collections.abc import Callable

import numpy as np
import torch

from pinns.numerics import landmarks, resolving
from pinns.problems.laws.balance import Balance

JUMP = 1e-4  # of its range: a smaller step in the data is not treated as a jump
UNREMARKABLE = np.array([0.013, 0.37, 0.99])  # shares of an axis at which no symmetry is likely to hide a change
MOST_FEATURES = 12  # that are each probed along the other axis


class Axis:
    """`seeds` are the places of a first look along x or t; they close in on each narrow feature of a formula."""

    def __init__(self, balance: Balance, name: str) -> None:
        self.balance, self.name = balance, name
        self.low, self.high = balance.x_range if name == "x" else (0.0, balance.t_end)
        self.finest = max(1e-13 * (self.high - self.low), 8 * np.spacing(max(abs(self.low), abs(self.high))))
        self.seeds = np.zeros(0)
        rows = np.array(balance.statement.rows_of_tables(name))
        self.add(landmarks.probes(self._evaluate_all, self.low, self.high))
        self.add(np.r_[rows - self.finest / 2, rows + self.finest / 2])

    def add(self, places: np.ndarray) -> None:
        self.seeds = np.union1d(self.seeds, np.clip(places, self.low, np.nextafter(self.high, self.low)))

    def few(self) -> np.ndarray:
        """Places at which to probe along the other axis, one of them inside each feature."""
        size = self.high - self.low
        marked = self.seeds[1:][np.diff(self.seeds) < 1e-10 * size]
        marked = marked[np.diff(marked, prepend=-np.inf) > 1e-8 * size]
        marked = np.r_[marked, (marked[1:] + marked[:-1]) / 2]
        return np.r_[self.low + size * UNREMARKABLE, marked[:: 1 + len(marked) // MOST_FEATURES]]

    def resolve(self, data: resolving.Data, share: float) -> tuple[np.ndarray, np.ndarray]:
        """A broken line that follows each row of `data` to this share of its range."""
        return resolving.refine(data, self.seeds, share * ranges(data(self.seeds)), self.finest)

    def jumps(self, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Where such a line jumps, short of the ends."""
        steps = (np.abs(np.diff(values)) > JUMP * ranges(values)).any(0)
        found, margin = places[1:][steps & (np.diff(places) <= 2 * self.finest)], 1e3 * self.finest
        found = found[(found > self.low + margin) & (found < self.high - margin)]
        return found[np.diff(found, append=np.inf) > margin]

    def probe(self, function: Callable[..., np.ndarray], states: np.ndarray, others: np.ndarray) -> resolving.Data:
        """function(q, x, t) as rows along this axis, at each of these states and places on the other axis."""

        def rows(line: np.ndarray) -> np.ndarray:
            found = []
            for state, other in itertools.product(states.T, others):
                places = (line, other) if self.name == "x" else (other + 0 * line, line)
                found.append(function(np.repeat(state[:, None], len(line), 1), *places))
            return np.nan_to_num(np.concatenate(found), nan=0, posinf=0, neginf=0)

        return rows

    def changes(self, data: resolving.Data) -> bool:
        """Whether a probe of the flux or the source changes along this axis."""
        return self.balance.statement.may_depend_on(self.name) and bool(np.ptp(data(self.seeds), axis=1).any())

    def _evaluate_all(self, at: torch.Tensor) -> None:
        statement = self.balance.statement
        other = torch.full_like(at, statement.t_end / 2 if self.name == "x" else sum(statement.x_range) / 2)
        x, t = (at, other) if self.name == "x" else (other, at)
        constants = {name: float(value) for name, value in self.balance.constants.items()}
        c = statement.scope(constants, x, t, step=statement.length / 100)  # a fine `diff` has the ripples of rounding
        for function in statement.functions.values():
            function(c)
        q = statement.law.conserved(statement.initial(x, c), c)
        q = q[:, len(at) // 2, None].expand_as(q)
        statement.law.flux(q, c)
        statement.source(q, c)
        for edge in statement.edges if self.name == "t" else ():
            for formula in edge.formulas.values():
                formula(statement.named(q, c))


def ranges(values: np.ndarray) -> np.ndarray:
    """Of each row, as [rows, 1]. Changes at the level of rounding do not count."""
    return np.maximum(np.ptp(values, axis=1), 1e-6 * np.abs(values).max(1) + 1e-300)[:, None]


def sample(values: np.ndarray, size: int = 64) -> np.ndarray:
    """The indices of the extremes of each row, and of some other columns."""
    spaced = np.linspace(0, values.shape[1] - 1, size).astype(int)
    return np.unique(np.r_[spaced, values.argmin(1), values.argmax(1)])
