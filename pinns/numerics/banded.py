"""Linear least squares whose rows come in small blocks, each over a few neighbouring unknowns."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy.linalg.lapack import dpbtrf, dpbtrs

Blocks = Sequence[np.ndarray]  # one array for each kind of block; its first axis runs over the blocks of that kind
Solver = Callable[[Blocks], np.ndarray]

DAMPINGS = (1e-15, 1e-13, 1e-11, 1e-8)  # tried in turn: only as much as rounding calls for
_pairs = cache(np.triu_indices)


class Pattern:
    """Which unknowns each block sees. `columns` holds an array [blocks, unknowns seen] for each kind.

    `free` marks the unknowns that may change, and `nearly_linear` those of them in which the residuals are so.
    """

    def __init__(self, columns: Blocks, free: np.ndarray, nearly_linear: np.ndarray) -> None:
        self.columns, self.free, self.nearly_linear, self.size = columns, free, nearly_linear, len(free)
        self.band = max(int(np.ptp(each, axis=1).max()) for each in columns) + 1
        self.pairs: list[np.ndarray] = []
        self.places: list[np.ndarray] = []
        for each in columns:
            first, second = _pairs(each.shape[1])
            i, j = each[:, first], each[:, second]
            self.pairs.append(first * each.shape[1] + second)
            self.places.append((np.minimum(i, j) * self.band + np.abs(i - j)).ravel())


class NormalEquations:
    """JᵀJ in LAPACK's band storage. `jacobian` has an array [blocks, rows, unknowns seen] for each kind."""

    def __init__(self, pattern: Pattern, jacobian: Blocks) -> None:
        self.pattern, self.jacobian = pattern, jacobian
        gram = np.zeros(pattern.size * pattern.band)
        for blocks, pairs, places in zip(jacobian, pattern.pairs, pattern.places, strict=True):
            products = (blocks.transpose(0, 2, 1) @ blocks).reshape(len(blocks), -1)
            np.add.at(gram, places, products.take(pairs, axis=1).ravel())
        self.band = gram.reshape(pattern.size, pattern.band)

    def solver(self, free: np.ndarray) -> Solver | None:
        """From residuals [blocks, rows] to the change of the `free` unknowns that cancels them best.

        The others stay fixed for every later solver too. None if the matrix cannot be factorised.
        """
        band, fixed, offsets = self.band, np.flatnonzero(~free)[:, None], np.arange(self.pattern.band)
        band[fixed] = 0
        band[np.maximum(fixed - offsets, 0), np.minimum(offsets, fixed)] = 0
        diagonal = np.where(band[:, 0] == 0, 1, band[:, 0])
        if not np.isfinite(diagonal.sum()):
            return None
        for damping in DAMPINGS:
            band[:, 0] = diagonal * (1 + damping)
            factor, failed = dpbtrf(band.T, lower=1)
            if not failed:
                return lambda residuals: -dpbtrs(factor, self._gradient(residuals) * free, lower=1)[0]
        return None

    def _gradient(self, residuals: Blocks) -> np.ndarray:
        gradient = np.zeros(self.pattern.size)
        for blocks, rows, columns in zip(self.jacobian, residuals, self.pattern.columns, strict=True):
            gradient += np.bincount(columns.ravel(), (rows[:, None] @ blocks).ravel(), len(gradient))
        return gradient

    def change(self, step: np.ndarray) -> list[np.ndarray]:
        """J times `step`."""
        pairs = zip(self.jacobian, self.pattern.columns, strict=True)
        return [(blocks @ step[columns][:, :, None])[:, :, 0] for blocks, columns in pairs]
