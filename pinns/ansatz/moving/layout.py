"""How a window's weights are numbered, and which of them each cell sees.

They come in blocks. Block b holds knot b - 1, the coefficients of the cell on that knot's right, and chi at the knot;
the first and the last block lie beyond the ends. A place or a coefficient has two weights, for its two shapes in time.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from pinns.numerics.banded import Pattern

_nodes, _weights = np.polynomial.legendre.leggauss(3)
GAUSS, SHARES = (_nodes + 1) / 2, _weights / 2  # the collocation points, in time and across a cell, and their weights


def in_time(shares: np.ndarray) -> np.ndarray:
    """The two shapes [times, 2] in which a weight changes through the window."""
    return np.stack([shares, shares * (shares - 1)], -1)


VALUE, RATE = in_time(GAUSS), np.stack([np.ones(3), 2 * GAUSS - 1], -1)


@dataclass
class Line:
    """The broken line at the collocation times: [variables, time, knot or cell], or without the first axis."""

    x: np.ndarray
    x_rate: np.ndarray
    widths: np.ndarray
    widths_rate: np.ndarray
    gaps: np.ndarray  # between the middles of the cells on either side of a knot
    gaps_rate: np.ndarray
    q: np.ndarray
    q_rate: np.ndarray
    c_rate: np.ndarray  # of the coefficients, with those beyond the ends
    chi: np.ndarray  # [sourced, time, knot]


@lru_cache(maxsize=16)  # the number of cells changes little from one window to the next
def lay_out(m: int, s: int, n: int, periodic: bool) -> tuple[np.ndarray, Pattern]:
    """For m quantities, s sources and n cells: the weights' numbers [blocks, fields], and who sees which."""
    place, coefficients, chi = slice(0, 2), slice(2, 2 + 2 * m), slice(2 + 2 * m, None)
    size, block = 2 + 2 * m + 3 * s, np.arange(n + 3)
    if periodic:  # numbered from both ends in turn, which keeps the matrix banded
        block = np.where(block < (n + 4) // 2, 2 * block, 2 * (n + 2 - block) + 1)
    index = block[:, None] * size + np.arange(size)
    free = np.ones(index.size, bool)
    free[index[[0, 1, -2], place]] = free[index[-1]] = False
    free[index[[0, 1], chi]] = False  # chi is 0 at the first knot
    nearly_linear = free.copy()
    nearly_linear[index[:, place]] = False

    def seen(field: slice, *offsets: int) -> list[np.ndarray]:
        return [index[offset : offset + n, field] for offset in offsets]

    cells = np.concatenate([*seen(place, 0, 1, 2, 3), *seen(coefficients, 0, 1, 2), *seen(chi, 1, 2)], 1)
    left = np.r_[index[0, coefficients], index[1, coefficients], index[2, place], index[1, chi]]
    right = np.r_[index[n + 1, coefficients], index[n, coefficients], index[n, place], index[n + 1, chi]]
    return index, Pattern([cells, np.array([left, right]).reshape(1 if periodic else 2, -1)], free, nearly_linear)


class Columns:
    """The quantities on which a cell's rows depend directly, and how each follows from the weights that it sees."""

    def __init__(self, m: int, s: int) -> None:
        knots, c = np.eye(4 + 3 * m)[:4], np.eye(4 + 3 * m)[4:].reshape(3, m, -1)
        geometry = [(knots[2] - knots[0]) / 2, (knots[3] - knots[1]) / 2, knots[2] - knots[1], knots[1]]
        values = np.array([*(c[1] - c[0]), *(c[2] - c[1]), *geometry])
        rates = np.array([*values, *c[1]])
        self.rise, self.gap, self.width, self.place = 0, 2 * m, 2 * m + 2, 2 * m + 3
        self.rise_rate, self.gap_rate, self.width_rate, self.place_rate = len(values) + np.array(
            [0, 2 * m, 2 * m + 2, 2 * m + 3]
        )
        self.c_rate, self.chi = 2 * len(values), len(values) + len(rates)
        self.size = self.chi + 2 * s
        self.by_value, self.by_rate = np.zeros((2, 3, self.size, 8 + 6 * m + 6 * s))
        for time in range(3):
            self.by_value[time, : len(values), : 8 + 6 * m] = np.kron(values, VALUE[time])
            self.by_value[time, self.chi :, 8 + 6 * m :] = np.kron(np.eye(2 * s), np.eye(3)[time])
            self.by_rate[time, len(values) : self.chi, : 8 + 6 * m] = np.kron(rates, RATE[time])


columns_of = cache(Columns)
