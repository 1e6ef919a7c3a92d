"""The smoothest curve that stays within a given distance of some points: a penalised quintic spline."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.ndimage import uniform_filter1d
from scipy.optimize import brentq
from scipy.sparse.linalg import splu

DEGREE = 5
MOST_CELLS = 32_768
LEAST_DISTANCE = 1e-6  # of the length: closer than that, a curve only follows the rounding of the file
PENALTIES = (-9.0, 6.0)  # log10
WOBBLE = 0.3  # radians: a heading whose turns usually change by less is steady


def line_up(points: np.ndarray, distance: float | None, closed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `points` [n, 3] in their order along the curve, and the share of its length at each.

    Where the noise is near the spacing, chords zigzag and overstate the length. So steps count only along a heading
    that is averaged until it is steady, unless the curve is to keep so close to the points that zigzags are track.
    """

    def average(rows: np.ndarray, width: int) -> np.ndarray:
        once = partial(uniform_filter1d, size=width, axis=0, mode="wrap" if closed else "reflect")
        return once(once(rows))

    def scatter(width: int) -> float:
        return _usual(points - average(points, width))

    steps = np.diff(points, axis=0)
    heading, width = _unit(steps), 1
    exact = distance is not None and distance < 0.1 * _usual(steps)
    while not exact and 20 * width <= len(points) and _usual(np.diff(heading[::width], 2, axis=0)) > WOBBLE:
        width = 2 * width + 1
        # Noise lies as far from a wide average as from a narrow one. A path that really winds lies farther.
        if scatter(2 * width + 1) > 1.4 * scatter(width):
            break
        heading = _unit(average(steps, width))
    along = np.r_[0, (steps * heading).sum(1).cumsum()]
    shares, rows = np.unique((along / along[-1]).clip(0, 1), return_index=True)
    return rows, shares


def _usual(vectors: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(vectors, axis=1)))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)


def smooth(points: np.ndarray, along: np.ndarray, distance: float | None, closed: bool) -> BSpline:
    """The curve over [0, 1] near `points` [n, 3] at the shares `along`, with about this root mean square `distance`.

    Without a `distance`, it is the points' own noise. A closed curve's last point repeats its first.
    """
    length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    distance = max(noise(points, along) if distance is None else distance, LEAST_DISTANCE * length)
    at, filled, weight = _fill_gaps(points, along)
    # The fewest cells that do keep the linear system well conditioned.
    cells, most = 32, min(MOST_CELLS, max(256, 4 * len(at)))
    while 2 * cells < most and _fitter(at, filled, weight, cells, closed)(PENALTIES[0])[1] > distance:
        cells *= 2
    fit = _fitter(at, filled, weight, 2 * cells, closed)
    if not fit(PENALTIES[0])[1] < distance:  # points lie closer together than the cells
        distance = 1.1 * fit(PENALTIES[0])[1]
    if fit(PENALTIES[1])[1] <= distance:
        return fit(PENALTIES[1])[0]
    return fit(brentq(lambda penalty: fit(penalty)[1] - distance, *PENALTIES, xtol=0.02))[0]


def noise(points: np.ndarray, along: np.ndarray) -> float:
    """High differences cancel a smooth curve, but not noise, which shows alike in those of every order."""
    if len(points) < 20:
        return 0.0

    def level(order: int) -> float:
        rows = np.arange(0, len(points) - order, 1 + len(points) // 5000)[:, None] + np.arange(order + 1)
        at = along[rows] / np.ptp(along[rows], axis=1, keepdims=True)
        weights = 1 / (at[:, :, None] - at[:, None] + np.eye(order + 1)).prod(2)
        misfit = np.einsum("nk,nkd->nd", weights / np.linalg.norm(weights, axis=1, keepdims=True), points[rows])
        squares = np.square(misfit).sum(1)
        return float(np.sqrt(squares[squares <= 25 * np.median(squares)].mean()))  # without corners and outliers

    low, high = level(4), level(8)
    return 1.1 * min(low, high) if high > 0.6 * low else high * (high / max(low, 1e-300)) ** 2


def _fill_gaps(points: np.ndarray, along: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A long gap is taken as straight, lightly, so that the curve does not swing out in it."""
    gaps = np.diff(along)
    usual = max(3 * np.median(gaps), 1 / MOST_CELLS)
    extra = [np.linspace(along[k], along[k + 1], int(gaps[k] / usual) + 2)[1:-1] for k in np.flatnonzero(gaps > usual)]
    at = np.concatenate([along, *extra])
    filled = np.stack([np.interp(at, along, axis) for axis in points.T], 1)
    return at, filled, np.where(np.arange(len(at)) < len(along), 1, 0.01)


def _fitter(
    at: np.ndarray, points: np.ndarray, weight: np.ndarray, cells: int, closed: bool
) -> Callable[[float], tuple[BSpline, float]]:
    """log10 of the penalty -> (the curve, its root mean square distance from the points)."""
    knots, size = np.arange(-DEGREE, cells + DEGREE + 1) / cells, cells + DEGREE
    index = np.arange(size)
    wrap = sparse.csr_array((np.ones(size), (index, index % cells if closed else index)))
    design, centre = BSpline.design_matrix(at, knots, DEGREE) @ wrap, points.mean(0)
    bend = (second := wrap[2:] - 2 * wrap[1:-1] + wrap[:-2]).T @ second
    twist = (third := second[1:] - second[:-1]).T @ third
    roughness = (twist + (1 / cells**2) * bend) * (len(at) / cells)
    normal, pull = design.T @ (design * weight[:, None]), design.T @ ((points - centre) * weight[:, None])

    def fit(penalty: float) -> tuple[BSpline, float]:
        values = splu((normal + 10**penalty * roughness).tocsc()).solve(pull)
        squares = np.square(design @ values + centre - points).sum(1)
        return BSpline(knots, wrap @ values + centre, DEGREE), float(np.sqrt(squares[weight == 1].mean()))

    return fit
