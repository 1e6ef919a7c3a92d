"""The smoothest curve that stays within a given distance of some points: a penalised quintic spline."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d, uniform_filter1d
from scipy.sparse.linalg import splu

from pinns.problems.tracks.frame import unit
from pinns.problems.tracks.resampling import DEGREE

MOST_CELLS = 32_768
LEAST_DISTANCE = 1e-6  # of the length: closer than that, a curve only follows the rounding of the file
PENALTIES = (-9.0, 8.0)  # log10
NOISE_SPAN = 31  # points over which the noise is judged locally; a shorter burst may be a real feature
NOISE_STEP = 16  # the ratio between the noise of two stretches from which each is smoothed for itself
EASING = 11  # points over which the smoothing changes between two stretches
GAP_WEIGHT = 0.01  # of the points that are put on the chord of a gap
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
    heading, width = unit(steps), 1
    exact = distance is not None and distance < 0.1 * _usual(steps)
    while not exact and 20 * width <= len(points) and _usual(np.diff(heading[::width], 2, axis=0)) > WOBBLE:
        width = 2 * width + 1
        # Noise lies as far from a wide average as from a narrow one. A path that really winds lies farther.
        if scatter(2 * width + 1) > 1.4 * scatter(width):
            break
        heading = unit(average(steps, width))
    along = np.r_[0, (steps * heading).sum(1).cumsum()]
    shares, rows = np.unique((along / along[-1]).clip(0, 1), return_index=True)
    return rows, shares


def _usual(vectors: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(vectors, axis=1)))


def smooth(points: np.ndarray, along: np.ndarray, distance: float | None, closed: bool) -> BSpline:
    """The curve over [0, 1] near `points` [n, 3] at the shares `along`, with about this root mean square `distance`.

    Without a `distance`, it is the points' own noise, which may differ from stretch to stretch.
    A closed curve's last point repeats its first.
    """
    least = LEAST_DISTANCE * _length(points)
    if distance is None:
        groups, distances = noise_levels(points, along, least)
    else:
        groups, distances = np.zeros(len(points), dtype=int), np.array([max(distance, least)])
    gaps = np.diff(along)
    spacing = np.full_like(gaps, max(3 * np.median(gaps), 1 / MOST_CELLS))
    for _ in range(3):
        curve = _closest_to(distances, _Guides(points, along, groups, spacing), closed)
        astray = _strays(curve, points, along, distances[groups[1:]])
        if not astray.any():
            break
        spacing[astray] = np.maximum(np.minimum(spacing, gaps)[astray] / 8, 1 / MOST_CELLS)
    return curve


def wave_distance(points: np.ndarray, along: np.ndarray, wavelength: float, closed: bool) -> float:
    """The root mean square distance of the points from a curve that holds no shorter waves than this."""
    waves = _length(points) / wavelength
    cells = int(np.clip(12 * waves, 32, MOST_CELLS))
    guides = _Guides(points, along, np.zeros(len(points), dtype=int), 3 * np.median(np.diff(along)))
    penalty = 6 * np.log10(cells / (2 * np.pi * waves))  # third differences damp a wave by half at this penalty
    return float(_Fitter(guides, cells, closed)(np.clip([penalty], *PENALTIES))[1][0])


def noise_levels(points: np.ndarray, along: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """A group for each point, by the noise round it, and the noise of each group.

    High differences cancel a smooth curve, but not noise, which shows alike in those of every order.
    """
    if len(points) < 20:
        return np.zeros(len(points), dtype=int), np.array([least])
    fourth, eighth = (_differences(points, along, order) for order in (4, 8))
    local = np.log(median_filter(eighth, min(NOISE_SPAN, len(points)), mode="reflect").clip(least))
    steps = np.round((local - np.median(local)) / np.log(NOISE_STEP))
    steps = median_filter(steps, NOISE_SPAN, mode="nearest")
    steps = maximum_filter1d(steps, 2 * EASING + 1)  # no noisy point may fall to the exact stretch beside it
    groups = np.unique(steps, return_inverse=True)[1]
    levels = []
    for group in range(groups.max() + 1):
        low, high = (_robust_rms(each[groups == group]) for each in (fourth, eighth))
        levels.append(1.1 * min(low, high) if high > 0.6 * low else high * (high / max(low, 1e-300)) ** 2)
    return groups, np.maximum(levels, least)


def usual_noise(points: np.ndarray, along: np.ndarray) -> float:
    groups, levels = noise_levels(points, along, LEAST_DISTANCE * _length(points))
    return float(np.median(levels[groups]))


def _length(points: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())


def _differences(points: np.ndarray, along: np.ndarray, order: int) -> np.ndarray:
    """The size of the divided difference round each point, scaled so that it equals that of white noise."""
    every = 1 + len(points) // 20_000
    rows = np.arange(0, len(points) - order, every)[:, None] + np.arange(order + 1)
    at = along[rows] / np.ptp(along[rows], axis=1, keepdims=True)
    weights = 1 / (at[:, :, None] - at[:, None] + np.eye(order + 1)).prod(2)
    sizes = np.linalg.norm(np.einsum("nk,nkd->nd", unit(weights), points[rows]), axis=1)
    if every > 1:
        return sizes[(np.arange(len(points)) // every).clip(max=len(sizes) - 1)]
    return np.pad(sizes, order // 2, mode="symmetric")


def _robust_rms(sizes: np.ndarray) -> float:
    """Without corners and outliers."""
    return float(np.sqrt(np.mean(sizes[sizes <= 5 * np.median(sizes)] ** 2)))


class _Guides:
    """The points, and light ones on the chord of each gap over `spacing`, so that the curve does not swing out."""

    def __init__(self, points: np.ndarray, along: np.ndarray, groups: np.ndarray, spacing: np.ndarray | float) -> None:
        extra = (np.diff(along) / spacing).astype(int)
        between = [np.linspace(along[k], along[k + 1], extra[k] + 2)[1:-1] for k in np.flatnonzero(extra)]
        self.along, self.groups = along, groups
        self.at = np.concatenate([along, *between])
        self.points = np.stack([np.interp(self.at, along, axis) for axis in points.T], 1)
        self.weight = np.where(np.arange(len(self.at)) < len(along), 1, GAP_WEIGHT)


class _Fitter:
    def __init__(self, guides: _Guides, cells: int, closed: bool) -> None:
        self.guides, self.centre, self.density = guides, guides.points.mean(0), len(guides.at) / cells
        self.knots = np.arange(-DEGREE, cells + DEGREE + 1) / cells
        index = np.arange(cells + DEGREE)
        self.wrap = sparse.csr_array((np.ones(len(index)), (index, index % cells if closed else index)))
        self.design = BSpline.design_matrix(guides.at, self.knots, DEGREE) @ self.wrap
        weighted = self.design * guides.weight[:, None]
        self.normal, self.pull = self.design.T @ weighted, weighted.T @ (guides.points - self.centre)
        second = self.wrap[2:] - 2 * self.wrap[1:-1] + self.wrap[:-2]
        self.roughness = sparse.vstack([second[1:] - second[:-1], second / cells]).tocsr()
        self.places = np.r_[np.linspace(0, 1, cells + 2), np.linspace(0, 1, cells + 3)]  # of its rows

    def __call__(self, penalties: np.ndarray) -> tuple[BSpline, np.ndarray]:
        """The curve for log10 of each group's penalty, and its root mean square distance from each group."""
        groups = self.guides.groups
        eased = uniform_filter1d(minimum_filter1d(penalties[groups], EASING), EASING)
        local = self.density * 10 ** np.interp(self.places, self.guides.along, eased)
        penalised = (self.roughness * local[:, None]).T
        solve = splu((self.normal + penalised @ self.roughness).tocsc()).solve
        values = solve(self.pull)
        values += solve(self.pull - self.normal @ values - penalised @ (self.roughness @ values))  # against rounding
        squares = np.square(self.design @ values + self.centre - self.guides.points).sum(1)[: len(groups)]
        curve = BSpline(self.knots, self.wrap @ values + self.centre, DEGREE)
        return curve, np.sqrt(np.bincount(groups, squares) / np.bincount(groups))


def _closest_to(distances: np.ndarray, guides: _Guides, closed: bool) -> BSpline:
    """The curve with these distances from the groups. Each has its own penalty, and all are bisected together."""
    low, high = (np.full(len(distances), end) for end in PENALTIES)
    # The fewest cells that do keep the linear system well conditioned.
    cells, most = 32, min(MOST_CELLS, max(256, 4 * len(guides.at), 4 / np.diff(guides.along).min()))
    while 2 * cells < most and (_Fitter(guides, cells, closed)(low)[1] > distances).any():
        cells *= 2
    fit = _Fitter(guides, 2 * cells, closed)
    distances = np.maximum(distances, 1.1 * fit(low)[1])  # points may lie closer together than the cells
    while (high - low).max() > 0.02:
        middle = (low + high) / 2
        within = fit(middle)[1] <= distances
        low, high = np.where(within, middle, low), np.where(within, high, middle)
    return fit(low)[0]


def _strays(curve: BSpline, points: np.ndarray, along: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """For each gap, whether the curve leaves its chord by more than the turns at its ends and the noise explain."""
    steps = np.diff(points, axis=0)
    turns = np.arccos((unit(steps)[1:] * unit(steps)[:-1]).sum(1).clip(0, 1))
    turns = np.pad(turns, 1, mode="edge") if len(turns) else np.zeros(2)
    allowed = np.linalg.norm(steps, axis=1) * (0.05 + np.minimum(turns[1:], turns[:-1]) / 6)
    off = np.linalg.norm(curve(along) - points, axis=1)
    allowed += 3 * noise + np.maximum(off[1:], off[:-1])
    astray = np.zeros(len(steps), dtype=bool)
    for share in (0.25, 0.5, 0.75):
        inside = curve(along[:-1] + share * np.diff(along))
        astray |= np.linalg.norm(inside - points[:-1] - share * steps, axis=1) > allowed
    return astray
