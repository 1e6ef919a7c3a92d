"""A curve r(u) as splines in its own length, on cells that are as fine as each place needs."""

from collections.abc import Callable
from itertools import pairwise
from math import factorial
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline, PPoly, make_interp_spline
from scipy.ndimage import binary_dilation

from pinns import limits
from pinns.errors import InputError, require

Curve = Callable[[np.ndarray], np.ndarray]  # u [n] -> points [n, 3]

DEGREE = 5
STRAIGHT = 0.02  # a cell whose points lie within this share of its length from an even, straight run
GRADING = 2.5  # the most by which a cell is longer than its neighbour
QUARTERS = np.array([0.25, 0.5, 0.75])


class Resolution(NamedTuple):
    cells: int  # at the start, even in u
    tolerance: float  # the distance of the splines from the curve, as a share of its length
    shortest: float  # the share of its length over which a corner is rounded


class Knots(NamedTuple):
    u: np.ndarray
    s: np.ndarray
    rough: np.ndarray  # for each cell, whether it is too close to a corner for u and s to be smooth in each other


class Splines:
    """`position(s)`, and `s_of(u)` and `u_of(s)`, through the knots."""

    def __init__(self, curve: Curve, knots: Knots, closed: bool) -> None:
        self.points = curve(knots.u)
        if closed:
            self.points[-1] = self.points[0]
        self.position = pieces(make_interp_spline(knots.s, self.points, DEGREE, bc_type="periodic" if closed else None))
        self.s_of = monotone(knots.u, knots.s, knots.rough)
        self.u_of = monotone(knots.s, knots.u, knots.rough)


def pieces(spline: BSpline, breaks: np.ndarray | None = None) -> PPoly:
    """The same spline as polynomials, which are quicker to evaluate."""
    if breaks is None:
        breaks = np.unique(spline.t[spline.k : len(spline.t) - spline.k])
    return PPoly(np.array([spline(breaks[:-1], nu=n) / factorial(n) for n in range(spline.k, -1, -1)]), breaks)


def monotone(x: np.ndarray, y: np.ndarray, rough: np.ndarray) -> PPoly:
    """A quintic spline over each run of smooth cells, and straight lines over the rough ones, where it would ring."""
    coefficients = np.zeros((DEGREE + 1, len(rough)))
    coefficients[-2:] = np.diff(y) / np.diff(x), y[:-1]
    for start, end in runs(~rough):
        if end - start >= DEGREE:
            run = slice(start, end + 1)
            coefficients[:, start:end] = pieces(make_interp_spline(x[run], y[run], DEGREE), x[run]).c
    return PPoly(coefficients, x)


def runs(marked: np.ndarray) -> list[tuple[int, int]]:
    """The start and the end of each run of true values."""
    edges = np.flatnonzero(np.diff(np.r_[False, marked, False])).tolist()
    return list(pairwise(edges))[::2]


def cell_lengths(curve: Curve, u: np.ndarray) -> np.ndarray:
    """By Richardson's extrapolation from one, two and four chords."""
    fine = curve(np.r_[(u[:-1, None] + np.diff(u)[:, None] * np.r_[0, QUARTERS]).ravel(), u[-1]])
    one, two, four = (
        np.linalg.norm(np.diff(fine[::step], axis=0), axis=1).reshape(len(u) - 1, -1).sum(1) for step in (4, 2, 1)
    )
    return np.maximum((64 * four - 20 * two + one) / 45, four)


def resample(curve: Curve, closed: bool, resolution: Resolution, probes: np.ndarray) -> Knots:
    """Halve cells until the splines hold the curve, within each cell and at the `probes`."""
    u = np.linspace(0, 1, resolution.cells + 1)
    while len(u) <= limits.TRACK_CELLS:
        lengths = cell_lengths(curve, u)
        require(lengths.sum() > 0, "the track has no length: it needs at least two distinct points")
        shortest = resolution.shortest * lengths.sum()
        middles = (u[1:] + u[:-1]) / 2
        divisible = (u[:-1] < middles) & (middles < u[1:]) & (np.diff(u) > 1e-40)
        tests = np.r_[probes, (u[:-1, None] + np.diff(u)[:, None] * QUARTERS).ravel()]
        cells = np.digitize(tests, u[1:-1])
        truth = curve(tests)

        # First the polygon must be near the curve. A spline through a poorer one could swing anywhere.
        ends = curve(u)
        polygon = np.stack([np.interp(tests, u, axis) for axis in ends.T], 1)
        astray = _largest(np.linalg.norm(polygon - truth, axis=1), cells, len(lengths))
        jumps = ~divisible & (lengths > 2 * shortest)
        if jumps.any():
            k = jumps.argmax()
            size = np.linalg.norm(ends[k + 1] - ends[k])
            raise InputError(f"the track jumps by {size:.3g} m at u = {u[k]:.6g}: its formulas must be continuous")
        split = (astray > STRAIGHT * lengths) & (np.maximum(lengths, astray) > shortest)
        split |= lengths > np.maximum(GRADING * _shorter_neighbour(lengths, closed), shortest)
        if not (split & divisible).any():
            knots = _thinned(u, lengths, shortest)
            splines = Splines(curve, knots, closed)
            s = splines.s_of(tests)
            errors = np.linalg.norm(splines.position(s) - truth, axis=1) + np.abs(splines.u_of(s) - tests) * knots.s[-1]
            allowed = resolution.tolerance * knots.s[-1] + 1e-14 * np.abs(ends).max()
            split = (_largest(errors, cells, len(lengths)) > allowed) & (lengths > shortest) & divisible
            if not split.any():
                return knots
            split = binary_dilation(split, iterations=3) & (lengths > shortest)
        u = np.union1d(u, middles[split])
    raise InputError(f"the track has more detail than {limits.TRACK_CELLS:,} cells can hold; smooth or shorten it")


def _largest(values: np.ndarray, cells: np.ndarray, size: int) -> np.ndarray:
    found = np.zeros(size)
    np.maximum.at(found, cells, values)
    return found


def _shorter_neighbour(lengths: np.ndarray, closed: bool) -> np.ndarray:
    padded = np.pad(lengths, 1, mode="wrap" if closed else "edge")
    return np.minimum(padded[2:], padded[:-2])


def _thinned(u: np.ndarray, lengths: np.ndarray, shortest: float) -> Knots:
    """The knots, without those that crowd together where the curve stands still."""
    s = np.r_[0, lengths.cumsum()]
    kept, last = np.ones(len(s), dtype=bool), 0.0
    for k in np.flatnonzero(lengths < shortest / 3) + 1:
        last = s[k - 1] if kept[k - 1] else last
        kept[k] = s[k] - last >= shortest / 3
    if not kept[-1]:
        kept[np.flatnonzero(kept)[-1]], kept[-1] = False, True
    merged = np.diff(np.flatnonzero(kept)) > 1
    return Knots(u[kept], s[kept], merged | (np.diff(s[kept]) <= shortest))
