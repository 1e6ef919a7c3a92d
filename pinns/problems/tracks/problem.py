"""A ride as the user states it: a track, a train, its start and the sections."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinns import limits
from pinns.errors import count, number, one_of, require
from pinns.problems.constants import Constants
from pinns.problems.functions import Keep
from pinns.problems.tracks.family import Family, kept_family
from pinns.problems.tracks.reading import TrackOptions
from pinns.problems.tracks.sections import read_sections
from pinns.problems.tracks.sources import CHECK, kept_track, make_source
from pinns.problems.tracks.track import Track
from pinns.problems.tracks.train import FRICTIONS, Term, Terrain, Train, drag, gravity

LEAST_STEEPNESS = 0.1  # for the pace, which would have no end on level track


class RideProblem:
    """`track` and `s0` are those at the middle of the constants' bounds. If the track varies, there is a `family`."""

    def __init__(
        self,
        track: Mapping[str, float | str] | str,
        options: TrackOptions,
        u0: float | str,
        constants: Constants,
        keep: Keep,
        *,
        sections: Sequence[Mapping[str, Any]],
        cars: int,
        car_spacing: float | None,
        friction_model: str,
        heartline: float,
    ) -> None:
        settings = constants.extremes()
        for c in settings:
            for name in ("mass", "g"):
                number(name, c[name], above=0)
            for name in ("drag_linear", "drag_quadratic", "friction"):
                number(name, c[name], at_least=0)
        one_of("friction_model", friction_model, FRICTIONS)
        require(
            u0 == "crest" or (not isinstance(u0, str) and 0 <= u0 <= 1), f"u0 must be from 0 to 1, or crest, not {u0!r}"
        )
        self.u0, self.heartline = u0, number("heartline", heartline)
        self.forces: dict[str, Term] = {"gravity": gravity, "drag": drag, "friction": FRICTIONS[friction_model]}
        self.source = make_source(track, options, keep, settings[0])
        self.track = kept_track(self.source, keep, settings[0])
        self.s0 = self.start_on(self.track)
        bounds = {
            name: ends for name, ends in (constants.unknown | constants.ranges).items() if name in self.source.constants
        }
        self.family: Family | None = kept_family(self.source, keep, settings[0], bounds) if bounds else None
        self.tracks = self.family.tracks if self.family else [self.track]
        shortest = min(each.length for each in self.tracks)
        self.sections = read_sections(sections, shortest, settings, constants.fixed)
        self.offsets = _offsets(cars, car_spacing, shortest)
        self.speed, self.pace = self._scales(settings)
        self._own_tracks: dict[tuple[float, ...], Track] = {}

    def train(self, terrain: Terrain, forces: Mapping[str, Term], stops: Mapping[str, Term]) -> Train:
        return Train(terrain, forces, stops, self.sections, self.offsets, self.speed)

    def start_on(self, track: Track) -> float:
        if isinstance(self.u0, str):
            return track.crest()
        return float(self.u0) * track.length if self.u0 in (0, 1) else float(track.s_of(self.u0))  # exact at the ends

    def own_track(self, c: Mapping[str, float]) -> Track:
        """The track for a check, resampled anew and otherwise than for the fit."""
        key = tuple(c[name] for name in self.source.constants)
        if key not in self._own_tracks:
            self._own_tracks[key] = self.source.track(c, self.source.resample(c, CHECK))
        return self._own_tracks[key]

    def _scales(self, settings: Sequence[Mapping[str, float]]) -> tuple[float, float]:
        """The speed that the fall, the start or a section can give, and a time in which it changes notably."""
        track, middle = self.track, settings[0]
        slopes = track.slope(np.linspace(0, track.length, 4097))
        steepness = float(np.sqrt(np.mean(slopes**2))) + middle["friction"]
        drives = [section.speed(c) for section in self.sections if section.kind != "brake" for c in settings]
        given = max(*(abs(c["v0"]) for c in settings), *drives, 0)
        speed = max(float(np.hypot(given, np.sqrt(middle["g"] * np.ptp(track.points[:, 2])))), 1e-6)
        return speed, min(speed / (middle["g"] * max(steepness, LEAST_STEEPNESS)), track.length / speed) / 3


def _offsets(cars: int, spacing: float | None, length: float) -> list[float]:
    if count("cars", cars, limits.CARS) == 1:
        return [0.0]
    require(spacing is not None, f"a train of {cars} cars needs car_spacing, the metres from one car to the next")
    apart = number("car_spacing", spacing, above=0)
    require(
        (cars - 1) * apart < length, f"the train is {(cars - 1) * apart:g} m long, and the track only {length:.4g} m"
    )
    return [((cars - 1) / 2 - k) * apart for k in range(cars)]
