"""Radau's method of fifth order, for data with thousands of corners (Hairer and Wanner, Solving ODEs II, IV.8).

A step must end at each corner. SciPy's solvers start afresh there; this one keeps its Jacobian and its factors, and
evaluates all the stages of a step in one call.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pinns.references.explicit import INSIDE

Rates = Callable[[np.ndarray, np.ndarray], np.ndarray]  # times [n] and states [entries, n] -> [entries, n]
Jacobian = Callable[[float, np.ndarray], Any]

NODES = np.array([0, (4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])  # a step's start, then its three stages
POWERS = np.arange(1, 4)
TO_CUBIC = np.linalg.inv(NODES[1:, None] ** POWERS)  # from the changes at the stages to the coefficients of POWERS
BUTCHER = np.linalg.inv(POWERS * NODES[1:, None] ** (POWERS - 1) @ TO_CUBIC)
DEFECT = 0.275  # times the step and the residual at its start: the error of an embedded method of third order
ITERATIONS, CONVERGED = 7, 0.03  # of Newton's method; the second is a share of the allowed error
ALIKE = 0.05  # steps whose lengths differ by this share use one factor
SHORTEST = 1e-14  # of the span


class Radau:
    """Below its entry of `sizes`, a value's error counts as absolute."""

    def __init__(self, rates: Rates, jacobian: Jacobian, rtol: float, sizes: np.ndarray) -> None:
        self.rates, self.jacobian, self.rtol, self.sizes = rates, jacobian, rtol, sizes
        self.slopes: Any = None
        self.factors: dict[int, Any] = {}

    def solve(self, stops: Sequence[float], y: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The states [entries, times], from y at the first stop. No step crosses a stop."""
        found, longest = np.empty((len(y), len(times))), math.inf
        for t, stop in pairwise(stops):
            while t < stop:
                count = math.ceil((stop - t) / longest)
                end = stop if count <= 1 else t + (stop - t) / count
                changes, error = self._step(t, end - t, y)
                longest = (end - t) * min(max(0.9 / (error + 1e-10) ** 0.25, 0.2), 10)
                if error <= 1:
                    within = slice(times.searchsorted(t), times.searchsorted(end, "right"))
                    shares = (times[within] - t) / (end - t)
                    found[:, within] = y[:, None] + changes @ TO_CUBIC.T @ shares ** POWERS[:, None]
                    t, y = end, y + changes[:, -1]
                elif longest < SHORTEST * max(stops[-1] - stops[0], abs(t)):
                    raise RuntimeError("the steps are too short")
        return found

    def _step(self, t: float, length: float, y: np.ndarray) -> tuple[np.ndarray, float]:
        """The changes of y at the stages [entries, 3], and the error as a share of what is allowed."""
        if is_fresh := self.slopes is None:
            self.slopes, self.factors = sparse.csc_array(self.jacobian(t + INSIDE * length, y)), {}
        allowed = self.rtol * (np.abs(y) + self.sizes)[:, None]
        solve, changes, before = self._solver(length), np.zeros((len(y), len(NODES))), math.inf
        times = (t + length * NODES.clip(INSIDE, 1 - INSIDE)).clip(np.nextafter(t, np.inf), np.nextafter(t + length, t))
        for _ in range(ITERATIONS):
            rates = length * self.rates(times, y[:, None] + changes)
            move = solve(rates[:, 1:] @ BUTCHER.T - changes[:, 1:])
            changes[:, 1:] += move
            size = _size(move / allowed)
            if size <= CONVERGED:
                defect = rates[:, 0] - changes[:, 1:] @ TO_CUBIC[0]
                error = solve(DEFECT * defect[:, None] * NODES[1:])  # which damps what is stiff
                return changes[:, 1:], _size(error[:, -1:] / allowed)
            if not size < before:
                break
            before = size
        self.slopes = None
        return (changes[:, 1:], math.inf) if is_fresh else self._step(t, length, y)

    def _solver(self, length: float) -> Callable[[np.ndarray], np.ndarray]:
        """Of the stages' linearised equations."""
        if (key := round(math.log(length) / ALIKE)) not in self.factors:
            coupled = sparse.kron(self.slopes, length * BUTCHER, "csc")
            self.factors[key] = splu(sparse.eye_array(coupled.shape[0], format="csc") - coupled)
        return lambda right: self.factors[key].solve(right.ravel()).reshape(right.shape)


def _size(shares: np.ndarray) -> float:
    return math.sqrt(np.vdot(shares, shares) / shares.size)
