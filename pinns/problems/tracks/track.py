"""A track as a quintic spline in its own length.

Every track, from a formula or from points, is resampled by length. The car's motion then has no trouble
where |dr/du| vanishes, and T_z is exactly dz/ds, so that energy is conserved.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from scipy.interpolate import BSpline, PPoly, make_interp_spline
from scipy.optimize import brentq

from pinns.errors import InputError, one_of, require
from pinns.numerics.formula import Formula
from pinns.problems.tracks.reading import TURNS, TrackOptions, read_track
from pinns.problems.tracks.smoothing import DEGREE, line_up, smooth

FORMULA_CELLS = (512, 4096, 32_768)


def pieces(spline: BSpline, ends: tuple[float, float]) -> PPoly:
    """The same spline as polynomials, which are quicker to evaluate."""
    knots = np.unique(np.clip(spline.t, *ends))
    orders = range(spline.k, -1, -1)
    return PPoly(np.array([spline(knots[:-1], nu=n) / np.prod(np.arange(1, n + 1)) for n in orders]), knots)


class Track:
    """`position(s)` is in metres with z up. `u_of(s)` and `s_of(u)` convert to and from the user's parameter."""

    def __init__(self, curve: Callable[[np.ndarray], np.ndarray], cells: int, closed: bool, by_length: bool) -> None:
        fine = curve(np.linspace(0, 1, 4 * cells + 1))
        fine[-1] = fine[0] if closed else fine[-1]
        coarse, middle, chords = (
            np.linalg.norm(np.diff(fine[::step], axis=0), axis=1).reshape(cells, -1).sum(1) for step in (4, 2, 1)
        )
        s = np.r_[0, np.cumsum(np.maximum((64 * chords - 20 * middle + coarse) / 45, chords))]  # Richardson
        self.length, self.closed = float(s[-1]), closed
        require(self.length > 0, "the track has no length: it needs at least two distinct points")
        kept = np.r_[True, np.diff(s) > 1e-9 * self.length]
        kept[np.flatnonzero(kept)[-1]], kept[-1] = False, True
        self.s, self.points, ends = s[kept], fine[::4][kept], (0, self.length)
        require(len(self.s) > DEGREE, "the track jumps: its formulas must be continuous in u")
        u = self.s / self.length if by_length else np.linspace(0, 1, cells + 1)[kept]
        self.position = pieces(
            make_interp_spline(self.s, self.points, DEGREE, bc_type="periodic" if closed else None), ends
        )
        self.tangent = self.position.derivative()
        self.slope = PPoly(self.tangent.c[..., 2], self.tangent.x)
        self.s_of = pieces(make_interp_spline(u, self.s, DEGREE), (0, 1))
        self.regular = bool((np.diff(self.s) / np.diff(u)).min() > 0.02 * self.length)
        self.u_of = pieces(make_interp_spline(self.s, u, DEGREE if self.regular else 1), ends)
        self.facts: dict[str, Any] = {"length": self.length, "up": "z"}
        self.banking: np.ndarray | None = None  # rows of s and the unit vector to the left

    def onto(self, s: np.ndarray) -> np.ndarray:
        return s % self.length if self.closed else np.clip(s, 0, self.length)

    def crest(self) -> float:
        """s at the highest point."""
        k = int(self.points[:, 2].argmax())
        low, high = self.s[max(k - 1, 0)], self.s[min(k + 1, len(self.s) - 1)]
        return float(brentq(self.slope, low, high) if self.slope(low) > 0 > self.slope(high) else self.s[k])

    def frame(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The unit vectors forward, left and up [n, 3]. Without banking, left stays level, also through a loop."""
        rows = self.banking
        if rows is None:
            level = np.cross([0, 0, 1], self.tangent(self.s))
            known = np.linalg.norm(level, axis=1) > 1e-3
            level = level[known] if known.any() else np.array([[0.0, 1.0, 0.0]])
            flips = np.r_[1, np.where((level[1:] * level[:-1]).sum(1) < 0, -1, 1).cumprod()]
            rows = np.c_[self.s[known] if known.any() else 0, level * flips[:, None]]
        forward = self.tangent(s)
        left = np.stack([np.interp(s, rows[:, 0], axis) for axis in rows[:, 1:].T], 1)
        up = np.cross(forward, left)
        up /= np.linalg.norm(up, axis=1, keepdims=True).clip(1e-300)
        return forward, np.cross(up, forward), up


def make_track(given: Mapping[str, str | float] | str, options: TrackOptions, keep: Callable[..., Any]) -> Track:
    """From formulas or a file. What is read goes through `keep`, so that a checkpoint can hold it."""
    if isinstance(given, Mapping):
        return _from_formulas(given, options)
    saved = keep("track", lambda: _fit_file(given, options))
    spline = BSpline(saved["knots"].numpy(), saved["coefficients"].numpy(), DEGREE)
    track = Track(spline, max(2 * (len(spline.c) - DEGREE), 1024), options.closed, by_length=True)
    track.facts |= saved["facts"]
    if "banking" in saved:
        track.banking = saved["banking"].numpy() * [track.length, 1, 1, 1]
    return track


def _from_formulas(given: Mapping[str, str | float], options: TrackOptions) -> Track:
    for axis in given:
        one_of("key in track:", axis, "xyz")
    up = options.up or "z"
    require(up in given and len(given) > 1, f"track needs formulas in u for {up}, which is up, and one more axis")
    require(options.smoothing is None and options.gpx_track is None, "smoothing and gpx_track apply only to files")
    formulas = {axis: Formula(given.get(axis, 0), ["u"], f"track.{axis}") for axis in "xyz"}

    def curve(u: np.ndarray) -> np.ndarray:
        points = np.stack([formula({"u": torch.from_numpy(u)}).numpy() for formula in formulas.values()], 1)
        for k, axis in np.argwhere(~(np.abs(points) < 1e12))[:1]:
            raise InputError(f"track.{'xyz'[axis]} is {points[k, axis]:g} at u = {u[k]:g}")
        return points @ TURNS[up].T * options.metres

    probe = np.r_[0, np.random.default_rng(0).random(999), 1]
    points = curve(probe)
    gap, size = np.linalg.norm(points[-1] - points[0]), np.ptp(points, axis=0).max()
    require(not options.closed or gap <= 1e-6 * size, f"closed is true, but the track's ends are {gap:.3g} m apart")
    for cells in FORMULA_CELLS:
        track = Track(curve, cells, options.closed, by_length=False)
        if np.abs(track.position(track.s_of(probe)) - points).max() < 1e-11 * track.length:
            break
    steps = np.diff(track.s)
    jumps = (steps[1:-1] > 50 * np.maximum(steps[:-2], steps[2:])) & (steps[1:-1] > 1e-3 * track.length)
    require(not jumps.any(), "the track jumps: its formulas must be continuous in u")
    track.facts["up"] = up
    return track


def _fit_file(path: str, options: TrackOptions) -> dict[str, Any]:
    survey = read_track(path, options)
    require(np.abs(survey.points).max() < 1e12, f"{path} has coordinates beyond 1e12 m")
    rows = np.r_[np.arange(len(survey.points)), [0] * options.closed].astype(int)
    steps = np.linalg.norm(np.diff(survey.points[rows], axis=0), axis=1)
    moved = steps > 1e-9 * steps.sum()
    require(
        moved.sum() > 2 * options.closed,
        f"{path} needs at least {'three' if options.closed else 'two'} distinct points",
    )
    rows = rows[np.r_[True, moved]]
    order, along = line_up(survey.points[rows], options.smoothing, options.closed)
    rows = rows[order]
    points = survey.points[rows]
    spline = smooth(points, along, options.smoothing, options.closed)
    offset, heading = spline(along) - points, spline(along, nu=1)
    distance = np.linalg.norm(np.cross(offset, heading), axis=1) / np.linalg.norm(heading, axis=1).clip(1e-300)
    facts = {
        "up": survey.up,
        "points": len(survey.points),
        "banking": survey.left is not None,
        "left_out": survey.left_out,
    }
    facts |= {"distance_rms": float(np.sqrt(np.mean(distance**2))), "distance_max": float(distance.max())}
    saved = {"knots": torch.tensor(spline.t), "coefficients": torch.tensor(spline.c), "facts": facts}
    if survey.left is not None:
        saved["banking"] = torch.tensor(np.c_[along, survey.left[rows]][:: 1 + len(rows) // 50_000].copy())
    return saved
