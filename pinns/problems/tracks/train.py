"""The equation of a ride: the forces on a train, and the events that change or end its motion.

The fit, the check and the report all use this one statement. It is plain arithmetic, so it runs on tensors for the
fit and on NumPy's quicker scalars for the check. Between two events the train is in one *mode*, in which its
acceleration is smooth. A mode is a few numbers that travel in `c`, beside the constants:

    direction    the sign of v; 0 if it is not tracked
    low, high    the ends of the section, or of the plain stretch, in which the train is
    section      the index of that section, or -1
    grip         FREE, FORCED or HELD
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import torch

from pinns.problems.tracks.sections import Section
from pinns.problems.tracks.track import Track

FINISHED, ROLLED_BACK, TURNED, STOPPED = "finished", "rolled back out of the start", "turned round", "stopped for good"
CROSSED, AT_SPEED, RELEASED, OVERPOWERED = "crossed an edge", "came to speed", "was let go", "overpowered a section"
FREE, FORCED, HELD = 0, 1, 2  # a section does nothing, gives its whole force, or gives what holds its speed
LEVEL = 1e-9  # a slope that does not move a car at rest
ROUNDING = 1e-9  # of a speed: this far past a mark, the train has not yet passed it

Values = Mapping[str, Any]
Mode = dict[str, float]
UNTRACKED: Mode = {"direction": 0, "low": -math.inf, "high": math.inf, "section": -1, "grip": FREE}


class Terrain(Protocol):
    """What a train feels of a track, at places s of any shape. Beyond an open end, that is as it is at the end."""

    closed: bool

    def length_at(self, c: Values) -> Any: ...

    def slope_at(self, s: Any, c: Values) -> Any: ...

    def bend_at(self, s: Any, c: Values) -> tuple[Any, Any]:
        """The tangent and the curvature, each [3, ...]."""

    def cars_at(self, s: Any, offsets: Sequence[float]) -> Any:
        """s + offsets, as [cars, ...]."""

    def scalar(self, value: float) -> Any:
        """One number, of the kind that the other methods take."""


@dataclass
class Motion:
    """The train at some moments. `s` is its middle, in metres along the track."""

    t: Any
    s: Any
    v: Any
    direction: Any  # the sign of v. Held fixed between turns, it keeps the forces smooth.
    train: "Train" = field(repr=False)
    c: Values = field(repr=False)

    @cached_property
    def slope(self) -> Any:
        """T_z, as the mean over the cars."""
        terrain, offsets = self.train.terrain, self.train.offsets
        if len(offsets) == 1:
            return terrain.slope_at(self.s, self.c)
        return terrain.slope_at(terrain.cars_at(self.s, offsets), self.c).mean(0)

    @cached_property
    def load(self) -> Any:
        """The size of the force across the track, normal and lateral, in g, as the mean over the cars."""
        terrain = self.train.terrain
        tangent, curvature = terrain.bend_at(terrain.cars_at(self.s, self.train.offsets), self.c)
        x, y, z = curvature * (self.v**2 / self.c["g"]) - tangent * tangent[2]
        return ((x**2 + y**2 + (z + 1) ** 2 + LEVEL**2) ** 0.5).mean(0)


Term = Callable[[Motion, Values], Any]  # a force per mass along the track, or a guard that turns negative at an event


def gravity(motion: Motion, c: Values) -> Any:
    return -c["g"] * motion.slope


def drag(motion: Motion, c: Values) -> Any:
    return -(c["drag_linear"] + motion.direction * c["drag_quadratic"] * motion.v) * motion.v / c["mass"]


def constant_friction(motion: Motion, c: Values) -> Any:
    return -motion.direction * c["friction"] * c["g"]


def load_friction(motion: Motion, c: Values) -> Any:
    return constant_friction(motion, c) * motion.load


FRICTIONS = {"constant": constant_friction, "load": load_friction}
BUILT_IN = (gravity, drag, *FRICTIONS.values())


class Onward(NamedTuple):
    """How a train goes on from its start or from an event."""

    s: float
    v: float
    mode: Mode
    outcome: str | None = None  # set if the ride is over


@dataclass(frozen=True)
class Train:
    terrain: Terrain
    forces: Mapping[str, Term]
    stops: Mapping[str, Term]  # further events, each of which ends the ride
    sections: Sequence[Section]
    offsets: Sequence[float]  # of the cars from the middle, front first
    speed: float  # a usual one

    # Within a mode.

    def motion(self, t: Any, s: Any, v: Any, c: Values) -> Motion:
        direction = c.get("direction") or (v.sign() if isinstance(v, torch.Tensor) else np.sign(v))
        return Motion(t, s, v, direction, self, c)

    def free(self, motion: Motion) -> Any:
        """dv/dt by the forces, without any section."""
        return sum(force(motion, motion.c) for force in self.forces.values())

    def governed(self, free: Any, c: Values) -> Any:
        """dv/dt, from what it would be without the section."""
        if c.get("grip", FREE) == FREE:
            return free
        if c["grip"] == HELD:
            return 0 * free
        section = self.sections[int(c["section"])]
        return free + section.push(c["direction"]) * section.strongest(c)

    def guards(self, motion: Motion) -> dict[str, Any]:
        """The events that can end this mode, each as a function that turns negative when it happens."""
        c, s, v = motion.c, motion.s, motion.v
        direction, margin = c.get("direction", 0), ROUNDING * self.speed
        guards = {name: stop(motion, c) for name, stop in self.stops.items()}
        if not self.terrain.closed:
            for way, name, room in ((1, FINISHED, self.terrain.length_at(c) - s), (-1, ROLLED_BACK, s)):
                if direction == way:
                    guards[name] = room
                elif not direction:  # one network may stray over an end by its own error, so it must also be moving out
                    guards[name] = torch.maximum(room, 1e-3 * self.speed - way * v)
        if not direction:
            return guards
        guards[TURNED] = direction * v + margin
        edge = c["high" if direction > 0 else "low"]
        if math.isfinite(edge):
            guards[CROSSED] = direction * (edge - s)
        if c["section"] >= 0:
            section = self.sections[int(c["section"])]
            if c["grip"] == HELD:
                effort = -section.push(direction) * self.free(motion)
                guards[RELEASED] = effort + LEVEL * c["g"]
                if section.force is not None:
                    guards[OVERPOWERED] = section.strongest(c) - effort + LEVEL * c["g"]
            else:
                side = 1 if c["grip"] == FORCED else -1
                guards[AT_SPEED] = side * section.shortfall(v, direction, c) + margin
        return guards

    # From one mode to the next. This takes plain numbers.

    def set_off(self, t: float, s: float, v: float, c: Values, event: str | None = None) -> Onward:
        """`c` holds the mode in which `event` happened. Without an event, this is the start of the ride."""
        if event in (FINISHED, ROLLED_BACK, *self.stops):
            return Onward(s, v, {name: c.get(name, value) for name, value in UNTRACKED.items()}, event)
        if event in (RELEASED, OVERPOWERED):
            return Onward(s, v, {name: c[name] for name in UNTRACKED} | {"grip": FREE if event == RELEASED else FORCED})
        if event == TURNED:
            v = 0.0
        elif event == CROSSED:
            s = c["high" if c["direction"] > 0 else "low"]
        elif event == AT_SPEED:
            v = c["direction"] * self.sections[int(c["section"])].speed(c)
        for direction in [math.copysign(1, v)] if v else [1.0, -1.0]:
            onward = self._going(direction, t, s, v, c)
            if onward is not None:
                return onward
        return Onward(s, 0.0, dict(UNTRACKED), STOPPED)

    def _going(self, direction: float, t: float, s: float, v: float, c: Values) -> Onward | None:
        """How the train goes on in this direction; None if it is at rest and cannot."""
        mode = {"direction": direction, "grip": FREE, **self.zone(s, direction, c)}
        scalar = self.terrain.scalar
        free = float(self.free(self.motion(scalar(t), scalar(s), scalar(v), {**c, **mode})))
        if mode["section"] >= 0:
            section = self.sections[int(mode["section"])]
            shortfall = section.shortfall(v, direction, c)
            if section.kind == "lift" and shortfall > 0:
                return self._going(1.0, t, s, section.speed(c), c)
            if section.kind == "brake" and v == section.speed(c) == 0:
                return Onward(s, 0.0, dict(UNTRACKED), STOPPED)
            effort = -section.push(direction) * free
            if shortfall > 0 or (shortfall == 0 and effort > section.strongest(c)):
                mode["grip"] = FORCED
            elif shortfall == 0 and effort >= 0:
                mode["grip"] = HELD
        if v == 0 and direction * self.governed(free, {**c, **mode}) <= (LEVEL + 1e-6 * c["friction"]) * c["g"]:
            return None
        if not self.terrain.closed and (s >= self.terrain.length_at(c) if direction > 0 else s <= 0):
            return Onward(s, v, mode, FINISHED if direction > 0 else ROLLED_BACK)
        return Onward(s, v, mode)

    def zone(self, s: float, direction: float, c: Values) -> Mode:
        """The section or the plain stretch through which a train goes on from s."""
        length = float(self.terrain.length_at(c))
        laps = [s // length + k for k in (-1, 0, 1)] if self.terrain.closed else [0]
        edges = [
            lap * length + end for lap in laps for each in self.sections for end in (each.start, min(each.end, length))
        ]
        nudge = 1e-12 * (abs(s) + length)  # a lap's end and the next one's start differ by rounding
        passed = bisect_right(edges, s + nudge) if direction > 0 else bisect_left(edges, s - nudge)
        low, high = [-math.inf, *edges, math.inf][passed : passed + 2]
        return {"low": low, "high": high, "section": passed // 2 % len(self.sections) if passed % 2 else -1}


class Spline:
    """A track as a `Terrain` for NumPy."""

    def __init__(self, track: Track) -> None:
        self.track, self.closed = track, track.closed

    def length_at(self, c: Values) -> float:
        return self.track.length

    def slope_at(self, s: Any, c: Values) -> Any:
        return self.track.slope(self.track.onto(s))

    def bend_at(self, s: Any, c: Values) -> tuple[Any, Any]:
        on = self.track.onto(s).T
        return self.track.tangent(on).T, self.track.curvature(on).T

    def cars_at(self, s: Any, offsets: Sequence[float]) -> Any:
        return np.add.outer(offsets, s)

    def scalar(self, value: float) -> Any:
        return np.float64(value)


def on_spline(train: Train, track: Track) -> Train:
    """The same train on this track, for NumPy. A user's own terms still get tensors."""

    def for_numpy(terms: Mapping[str, Term]) -> dict[str, Term]:
        return {name: term if term in BUILT_IN else partial(_with_tensors, term) for name, term in terms.items()}

    return replace(train, terrain=Spline(track), forces=for_numpy(train.forces), stops=for_numpy(train.stops))


class _AsTensors:
    def __init__(self, motion: Motion) -> None:
        self._motion = motion

    def __getattr__(self, name: str) -> torch.Tensor:
        value = np.broadcast_to(getattr(self._motion, name), np.shape(self._motion.v))
        return torch.tensor(np.atleast_1d(value), dtype=torch.float64)


def _with_tensors(term: Term, motion: Motion, c: Values) -> np.ndarray:
    value = torch.as_tensor(term(cast(Motion, _AsTensors(motion)), c), dtype=torch.float64)
    return np.broadcast_to(value.numpy(force=True), np.size(motion.v)).reshape(np.shape(motion.v))


class Leg(NamedTuple):
    """A span of time in one mode, and the event with which it began."""

    start: float
    end: float
    mode: Mode
    event: str | None


class Ride(NamedTuple):
    """A solved ride, by the fit or by the reference."""

    state: Callable[[np.ndarray], np.ndarray]  # t [n] -> s and v [2, n]; at an event, as they were just before it
    legs: list[Leg]
    end: float
    outcome: str | None

    @property
    def turns(self) -> list[float]:
        directions = [leg.mode["direction"] for leg in self.legs]
        return [
            leg.start for leg, before in zip(self.legs[1:], directions, strict=False) if leg.mode["direction"] != before
        ]


def longest_step(train: Train, stride: Callable[[float], float], s: float, v: float, acceleration: float) -> float:
    """The time in which no car goes farther than `stride` allows."""
    room = min(stride(s + offset) for offset in train.offsets)
    return 2 * room / (abs(v) + math.sqrt(v * v + 2 * acceleration * room))
