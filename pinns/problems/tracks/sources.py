"""Tracks from what the user gave: formulas or a file."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from scipy.interpolate import BSpline, CubicSpline, PchipInterpolator

from pinns.errors import InputError, one_of, require
from pinns.io import units
from pinns.io.migrations import even_tracks
from pinns.io.tables import Heading
from pinns.numerics.formula import Formula
from pinns.numerics.landmarks import probes
from pinns.problems.functions import Keep
from pinns.problems.tracks.reading import TURNS, TrackOptions
from pinns.problems.tracks.resampling import DEGREE, Curve, Knots, Resolution, resample
from pinns.problems.tracks.surveys import fit_survey
from pinns.problems.tracks.track import Track

Values = Mapping[str, float]

FIT = Resolution(cells=512, tolerance=1e-11, shortest=1e-6)
CHECK = Resolution(cells=701, tolerance=1e-11, shortest=3e-7)  # shares no inner knot with the fit's
FILE_TOLERANCE = 1e-9  # far below what a file's points tell
MOST_ROLL = 4.5 * np.pi  # more than two whole rolls is likelier to be meant in degrees


class Source(Protocol):
    constants: list[str]  # those on which the track depends

    def curve(self, c: Values) -> Curve: ...

    def resample(self, c: Values, resolution: Resolution) -> Knots: ...

    def track(self, c: Values, knots: Knots) -> Track: ...


def make_source(given: Mapping[str, str | float] | str, options: TrackOptions, keep: Keep, c: Values) -> Source:
    if isinstance(given, Mapping):
        return Formulas(given, options, c)
    return Surveyed(keep("track", lambda: fit_survey(given, options)), options.closed)


def kept_track(source: Source, keep: Keep, c: Values) -> Track:
    """The track for a fit. Its knots go into the checkpoint, so that a change to `resample` changes no old run."""
    saved = keep("knots", lambda: packed(source.resample(c, FIT)))
    if saved == even_tracks.MARK:
        spline = source.spline if isinstance(source, Surveyed) else None
        return even_tracks.rebuild(source.curve(c), partial(source.track, c), spline)
    return source.track(c, unpacked(saved))


def packed(knots: Knots) -> list[torch.Tensor]:
    return [torch.tensor(part) for part in knots]


def unpacked(saved: list[torch.Tensor]) -> Knots:
    # Copies, since a view would dangle once ddp_spawn moves the saved tensors to shared memory.
    return Knots(*(part.numpy(force=True).copy() for part in saved))


class Formulas:
    def __init__(self, given: Mapping[str, str | float], options: TrackOptions, c: Values) -> None:
        self.options, self.up = options, options.up or "z"
        self.roll: Formula | None = None
        for key, text in given.items():
            heading = Heading.of(str(key))
            if unit := (heading.unit or "rad" if heading.name == "roll" else heading.unit_after("roll")):
                self.roll, self.roll_has_unit = Formula(text, ["u", *c], "track.roll"), key != "roll"
                self.radians = units.convert(1.0, unit, "rad", "track.roll")
            else:
                one_of("key in track:", key, [*"xyz", "roll"])
        axes = [axis for axis in "xyz" if axis in given]
        require(
            self.up in axes and len(axes) > 1,
            f"track needs formulas in u for {self.up}, which is up, and one more axis",
        )
        require(options.smoothing is None and options.gpx_track is None, "smoothing and gpx_track apply only to files")
        self.axes = [Formula(given.get(axis, 0), ["u", *c], f"track.{axis}") for axis in "xyz"]
        words = {word for text in given.values() for word in re.findall(r"[^\W\d]\w*", str(text))}
        self.constants = [name for name in c if name in words]

    def curve(self, c: Values) -> Curve:
        def curve(u: np.ndarray) -> np.ndarray:
            points = torch.stack([axis({**c, "u": torch.from_numpy(u)}) for axis in self.axes], 1).numpy()
            wrong = np.argwhere(~(np.abs(points) < 1e12))
            if len(wrong):
                k, axis = wrong[0]
                raise InputError(f"track.{'xyz'[axis]} is {points[k, axis]:g} at u = {u[k]:g}")
            return points @ TURNS[self.up].T * self.options.metres

        return curve

    def resample(self, c: Values, resolution: Resolution) -> Knots:
        curve = self.curve(c)
        points = curve(np.linspace(0, 1, 1001))
        gap, size = np.linalg.norm(points[-1] - points[0]), np.ptp(points, axis=0).max()
        closed = self.options.closed
        require(not closed or gap <= 1e-6 * size, f"closed is true, but the track's ends are {gap:.3g} m apart")
        landmarks = probes(lambda u: [axis({**c, "u": u}) for axis in self.axes], 0, 1)
        return resample(curve, closed, resolution, landmarks)

    def track(self, c: Values, knots: Knots) -> Track:
        track = Track(self.curve(c), knots, self.options.closed)
        track.facts["up"] = self.up
        if self.roll is not None:
            roll = self.radians * self.roll({**c, "u": torch.from_numpy(knots.u)}).numpy()
            require(
                np.isfinite(roll).all(), f"track.roll is not a number at u = {knots.u[np.isfinite(roll).argmin()]:g}"
            )
            require(
                self.roll_has_unit or np.abs(roll).max() < MOST_ROLL,
                f"track.roll reaches {np.abs(roll).max():.3g} radians; if it is in degrees, name it roll_deg",
            )
            track.roll, track.facts["banking"] = PchipInterpolator(knots.s, roll), True
        return track


class Surveyed:
    """The spline that was fitted to a file."""

    def __init__(self, saved: Mapping[str, Any], closed: bool) -> None:
        self.saved, self.closed, self.constants = saved, closed, list[str]()
        self.spline = BSpline(saved["knots"].numpy().copy(), saved["coefficients"].numpy().copy(), DEGREE)

    def curve(self, c: Values) -> Curve:
        return self.spline

    def resample(self, c: Values, resolution: Resolution) -> Knots:
        cells = max(len(self.spline.c) - DEGREE, FIT.cells) * 2 * resolution.cells // FIT.cells
        return resample(self.spline, self.closed, Resolution(cells, FILE_TOLERANCE, resolution.shortest), np.zeros(0))

    def track(self, c: Values, knots: Knots) -> Track:
        track = Track(self.spline, knots, self.closed, by_length=True)
        track.facts |= self.saved["facts"] | {"banking": "left" in self.saved or "roll" in self.saved}
        if "left" in self.saved:
            rows = self.saved["left"].numpy()
            track.left = CubicSpline(np.interp(rows[:, 0], knots.u, knots.s), rows[:, 1:])
        elif "roll" in self.saved:
            along, roll = self.saved["roll"].numpy().T
            is_wrapped = np.ptp(roll) < 2 * np.pi  # such as from -180° to 180°
            track.roll = PchipInterpolator(np.interp(along, knots.u, knots.s), np.unwrap(roll) if is_wrapped else roll)
        return track
