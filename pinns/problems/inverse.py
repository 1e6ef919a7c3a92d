"""The inverse problem: which constants are unknown, within what bounds, and what was measured."""

from collections.abc import Mapping

import numpy as np

from pinns.problems.measurements import Measurements

DEEPEST_FALL = -0.7  # of a value, in a straight step; the rest of the step is taken in its logarithm
DECADE = 10  # bounds that lie farther apart than this factor are searched on a logarithmic scale


class Inverse:
    """A constant's share says where it lies between its bounds, from 0 to 1."""

    def __init__(self, bounds: Mapping[str, tuple[float, float]], measurements: Measurements) -> None:
        self.bounds, self.measurements = dict(bounds), measurements
        self.low, self.high = np.array(list(bounds.values())).T
        self.logarithmic = (self.low * self.high > 0) & (
            np.maximum(abs(self.low), abs(self.high)) >= DECADE * np.minimum(abs(self.low), abs(self.high))
        )

    def shares(self, values: Mapping[str, float]) -> np.ndarray:
        low, high = self._stretched(self.low), self._stretched(self.high)
        return (self._stretched(np.array([values[name] for name in self.bounds])) - low) / (high - low)

    def values(self, shares: np.ndarray) -> dict[str, float]:
        low, high = self._stretched(self.low), self._stretched(self.high)
        found = low + shares * (high - low)
        found[self.logarithmic] = np.exp(found[self.logarithmic]) * np.sign(self.low[self.logarithmic])
        return dict(zip(self.bounds, found.clip(self.low, self.high).tolist(), strict=True))

    def slopes(self, shares: np.ndarray) -> np.ndarray:
        """Of each value by its share."""
        spans = self._stretched(self.high) - self._stretched(self.low)
        return spans * np.where(self.logarithmic, list(self.values(shares).values()), 1)

    def moved(self, shares: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The shares after a step that is straight in the values, though it is given in shares at its start.

        Constants whose effects add, as friction and drag do, leave a narrow valley that a logarithm would bend.
        """
        if len(shares) == 1:  # it has no valley
            return (shares + step).clip(0, 1)
        spans = self._stretched(self.high) - self._stretched(self.low)
        growth = step * spans
        straight = np.log1p(growth.clip(DEEPEST_FALL)) + (growth - DEEPEST_FALL).clip(None, 0)
        return (shares + np.where(self.logarithmic, straight / spans, step)).clip(0, 1)

    def step_between(self, shares: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The straight step from `shares` to `other`."""
        change = np.subtract(list(self.values(other).values()), list(self.values(shares).values()))
        return change / self.slopes(shares)

    def first_guess(self, given: Mapping[str, float]) -> dict[str, float]:
        """The given value of a constant if it lies inside its bounds, and else their middle."""
        guess = self.values(np.full(len(self.bounds), 0.5))
        for name, (low, high) in self.bounds.items():
            if name in given and low < given[name] < high:
                guess[name] = given[name]
        return guess

    def _stretched(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.abs(values), out=values.astype(float), where=self.logarithmic)
