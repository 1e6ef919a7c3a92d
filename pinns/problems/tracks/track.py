"""A track as a quintic spline in its own length.

Every track, from a formula or from points, is resampled by length. The car's motion then has no trouble
where |dr/du| vanishes, and T_z is exactly dz/ds, so that energy is conserved.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline, PPoly
from scipy.optimize import brentq

from pinns.problems.tracks.frame import natural_left, turned, unit
from pinns.problems.tracks.resampling import Curve, Knots, Splines, runs

REGULAR = 0.02  # the least |dr/du|, as a share of the length, with which u can serve as the car's place
WINDOW_CELLS = 512  # that a window of a fit may cross: a few for each of its points
CORNER = 1e-3  # radians
CORNER_MARGIN = 12  # cells on each side of a rounded corner, over which the spline's ringing dies down


class Track:
    """`position(s)` is in metres with z up. `u_of(s)` and `s_of(u)` convert to and from the user's parameter.

    With `by_length` that parameter is the share of the length, and not the one of `curve`.
    """

    def __init__(self, curve: Curve, knots: Knots, closed: bool, by_length: bool = False) -> None:
        splines = Splines(curve, knots, closed)
        self.knots, self.closed = knots, closed
        self.s, self.length, self.points = knots.s, float(knots.s[-1]), splines.points
        self.position, self.s_of, self.u_of = splines.position, splines.s_of, splines.u_of
        if by_length:
            self.s_of = PPoly([[self.length], [0.0]], [0, 1])
            self.u_of = PPoly([[1 / self.length], [0.0]], [0, self.length])
        self.regular = by_length or bool((np.diff(self.s) / np.diff(knots.u)).min() > REGULAR * self.length)
        self.tangent = self.position.derivative()
        self.curvature = self.tangent.derivative()
        self.slope = PPoly(self.tangent.c[..., 2], self.tangent.x)
        self.facts: dict[str, Any] = {"length": self.length, "up": "z", "banking": False}
        # The banking, if any, as functions of s: the vector to the left, or a roll in radians from the natural frame.
        self.left: Callable[[np.ndarray], np.ndarray] | None = None
        self.roll: Callable[[np.ndarray], np.ndarray] | None = None
        self._strides: dict[float, tuple[np.ndarray, np.ndarray]] = {}

    def onto(self, s: np.ndarray) -> np.ndarray:
        return s % self.length if self.closed else np.minimum(np.maximum(s, 0), self.length)

    def height(self, s: np.ndarray) -> np.ndarray:
        """Beyond an open end, the track goes on along its tangent."""
        on = self.onto(s)
        return self.position(on)[..., 2] + (0 if self.closed else (s - on) * self.slope(on))

    def crest(self) -> float:
        """s at the highest point."""
        k = int(self.points[:, 2].argmax())
        low, high = self.s[max(k - 1, 0)], self.s[min(k + 1, len(self.s) - 1)]
        return float(brentq(self.slope, low, high) if self.slope(low) > 0 > self.slope(high) else self.s[k])

    @cached_property
    def corners(self) -> list[tuple[float, float]]:
        """The stretches over which a corner was rounded. The curvature there means nothing."""
        found = []
        for start, end in runs(self.knots.rough):
            ends = self.s[[max(start - CORNER_MARGIN, 0), min(end + CORNER_MARGIN, len(self.s) - 1)]]
            tangents = self.tangent(self.s[start : end + 1])
            if np.ptp(tangents, axis=0).max() > CORNER:
                found.append((float(ends[0]), float(ends[1])))
        return found

    def inner_corners(self) -> list[tuple[float, float]]:
        return [(start, end) for start, end in self.corners if self.closed or (start > 0 and end < self.length)]

    def stride(self, cells: float) -> Callable[[float], float]:
        """A function of s: how far a step may go from there, either way, without crossing more than so many cells.

        Cells are short at narrow features, so a solver that keeps to this cannot step over one.
        """
        if cells not in self._strides:
            self._strides[cells] = self._envelope(cells)
        return partial(self._stride, *self._strides[cells])

    def _envelope(self, cells: float) -> tuple[np.ndarray, np.ndarray]:
        s, allowed = self.s[:-1], cells * np.diff(self.s)
        if self.closed:
            s, allowed = np.r_[s - self.length, s, s + self.length], np.tile(allowed, 3)
        behind = np.minimum.accumulate(allowed - s) + s
        ahead = np.minimum.accumulate((allowed + s)[::-1])[::-1] - s
        return s, np.minimum(behind, ahead)

    def _stride(self, s: np.ndarray, least: np.ndarray, place: float) -> float:
        place = place % self.length if self.closed else min(max(place, 0), self.length)
        k = min(max(int(s.searchsorted(place)), 1), len(s) - 1)
        return float(min(least[k - 1] + abs(place - s[k - 1]), least[k] + abs(s[k] - place)))

    def frame(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The car's unit vectors forward, left and up [n, 3]."""
        forward = unit(self.tangent(s))
        up = unit(np.cross(forward, (self.left or self._natural_left)(s)))
        left = np.cross(up, forward)
        if self.roll and not self.left:
            left = turned(left, forward, self.roll(s))
        return forward, left, np.cross(forward, left)

    @cached_property
    def _natural_left(self) -> CubicSpline:
        forward, curvature = unit(self.tangent(self.s)), self.curvature(self.s)
        return CubicSpline(self.s, natural_left(self.s, forward, curvature, loops=not self.facts.get("gps")))
