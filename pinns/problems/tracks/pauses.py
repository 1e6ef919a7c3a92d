"""Pauses in a survey: while the surveyor stands, the points jitter and drift, and would be taken for track."""

import math
from typing import NamedTuple

import numpy as np

from pinns.problems.tracks.frame import unit
from pinns.problems.tracks.resampling import runs

KINK = math.cos(math.radians(45))  # a sharper turn from one step to the next is no curve
REVERSAL = math.cos(math.radians(120))
CROWDED = 2  # times as many points as usually lie that close together
WANDERING = 2  # a path this many times as long as the way that it makes goes nowhere


class Moving(NamedTuple):
    points: np.ndarray  # with each pause replaced by its centre
    rows: np.ndarray  # of the survey, one for each point
    pauses: int
    scatter: float  # the root mean square distance of the longest pause's points from its centre


def without_pauses(points: np.ndarray, accuracy: float) -> Moving:
    """`accuracy` is a distance within which points cannot be told apart, or zero if none is known."""
    radius = max(_usual_step(points) / 2, accuracy)
    starts = _clusters(points, radius)
    bounds = np.r_[starts, len(points)]
    sizes = np.diff(bounds)
    paused = sizes >= CROWDED * np.median(sizes)
    if not accuracy:  # crowded points may then be a tight curve that was surveyed with care
        paused &= (np.add.reduceat(_kinks(points), starts) >= 2) & _go_nowhere(points, bounds, radius)
    centres = np.add.reduceat(points, starts) / sizes[:, None]
    leads = ~np.repeat(paused, sizes)  # whether a point is the first of those that become one
    leads[starts] = True
    bridged = np.zeros(len(points), dtype=bool)
    pauses = _drifts(paused)
    for start, end in pauses:
        path = np.linalg.norm(np.diff(centres[start:end], axis=0), axis=1).sum()
        if path >= WANDERING * np.linalg.norm(centres[end - 1] - centres[start]):
            leads[bounds[start] + 1 : bounds[end]] = False
            # Amid exact points even the centre of a pause would make a kink.
            bridged[bounds[start]] = not accuracy and start > 0 and end < len(starts)
    rows = np.flatnonzero(leads)
    if not pauses or len(rows) < 2:
        return Moving(points, np.arange(len(points)), 0, 0.0)
    merged = np.add.reduceat(points, rows) / np.diff(np.r_[rows, len(points)])[:, None]
    longest = max((points[bounds[start] : bounds[end]] for start, end in pauses), key=len)
    kept = ~bridged[rows]
    return Moving(merged[kept], rows[kept], len(pauses), float(np.sqrt(longest.var(0).sum())))


def _go_nowhere(points: np.ndarray, bounds: np.ndarray, radius: float) -> np.ndarray:
    """For each cluster, whether its path wanders, or is too short to tell."""
    path = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    first, last = bounds[:-1], bounds[1:] - 1
    headway = np.linalg.norm(points[last] - points[first], axis=1)
    return (path[last] - path[first] > WANDERING * headway) | (headway < radius / 4)


def _drifts(paused: np.ndarray) -> list[tuple[int, int]]:
    """The runs of paused clusters. A stray cluster between two of them belongs to the pause."""
    joined = paused.copy()
    joined[1:-1] |= paused[2:] & paused[:-2]
    return runs(joined)


def _usual_step(points: np.ndarray) -> float:
    """The median of the steps that make headway. However long a pause is, it has at most one of those."""
    starts = _clusters(points, float(np.ptp(points, axis=0).max()) / 30)[1:]
    return float(np.median(np.linalg.norm(points[starts] - points[starts - 1], axis=1)))


def _clusters(points: np.ndarray, radius: float) -> np.ndarray:
    """The first row of each run of points that stay within `radius` of their own centre."""
    rows = points.tolist()
    starts, centre = [0], rows[0]
    for k, row in enumerate(rows):
        if math.dist(row, centre) > radius:
            starts.append(k)
            centre = row
        else:
            size = k - starts[-1] + 1
            centre = [mean + (own - mean) / size for mean, own in zip(centre, row, strict=True)]
    return np.array(starts)


def _kinks(points: np.ndarray) -> np.ndarray:
    """For each point: 1 if the path kinks there, and 2 if it doubles back. A bump in a profile does neither."""
    steps = np.diff(points, axis=0)
    in_space, in_plan = ((each[1:] * each[:-1]).sum(1) for each in (unit(steps), unit(steps[:, :2])))
    kinks = (in_space < KINK) & (in_plan < KINK) & (in_plan != 0)
    return np.r_[0, np.where((in_space < REVERSAL) & (in_plan <= 0), 2, kinks), 0]
