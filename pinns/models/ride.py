"""The LightningModule for a train on a track.

The state is its place and its speed, in windows of time. Over ranges it is usually solved `ByDistance` instead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from pinns.ansatz.arrival import first_arrival
from pinns.ansatz.geometry import FamilyGeometry
from pinns.ansatz.surrogate import Surrogate
from pinns.ansatz.trajectory import HandOver, Trajectory
from pinns.checks.outcome import Outcome
from pinns.checks.ride import check_ride
from pinns.checks.ride_ranges import check_ranges
from pinns.errors import InputError, one_of, require
from pinns.models import surrogate
from pinns.models.by_distance import ByDistance, needs_sweep
from pinns.models.geometry import choose_geometry
from pinns.models.ode import ODEPINN
from pinns.numerics.devices import on_device_of
from pinns.numerics.formula import check_name
from pinns.numerics.piecewise import in_chunks
from pinns.problems.constants import Constants, Named
from pinns.problems.tracks.problem import RideProblem
from pinns.problems.tracks.reading import TrackOptions
from pinns.problems.tracks.track import WINDOW_CELLS
from pinns.problems.tracks.train import (
    FINISHED,
    FREE,
    ROLLED_BACK,
    STOPPED,
    TURNED,
    UNTRACKED,
    Leg,
    Motion,
    Ride,
    Term,
    Train,
    Values,
    longest_step,
)
from pinns.references.ride import classical_ride
from pinns.training.phases import Phase, PhaseSettings
from pinns.training.stage import Stage

COLUMNS = ("x", "y", "z", "lat", "lon", "roll", "distance", "t", "v")  # of a track, or of measurements


class TrackPINN(ODEPINN):
    """A car on a track: du/dt |dr/du| = v and dv/dt = -g T_z - (k1 v + k2 v |v|) / m - friction g sign(v).

    Args:
        track: Formulas in u for x, z and perhaps y and roll; or a table, a NoLimits 2 export or a GPX file.
        mass: In kg.
        drag_linear: k1, in N s/m.
        drag_quadratic: k2, in N s²/m².
        friction: Rolling resistance, as a share of g. It can hold a stopped car.
        g: Gravity, in m/s².
        u0: Where the car starts, from 0 to 1, or crest. On a track from a file, u is the share of its length.
        v0: Its speed there, in m/s.
        t_end: The last time, in s. The ride ends earlier if the car leaves the track or stops for good.
        closed: Whether the end joins the start.
        up: The axis that points up. By default z, and y in a NoLimits 2 export.
        unit: The unit of the track's lengths: m, cm, mm, km, ft, in or mi.
        smoothing: How far the curve may lie from a file's points, in metres (root mean square).
        gpx_track: The number or name of the track, in a GPX file with several.
        geometry: exact; surrogate, to fit one first; or the checkpoint of a TrackSurrogate.
        surrogate_phases: The optimisers with which `geometry: surrogate` is fitted.
        unknown: Constants to fit to the measurements, each with its [low, high].
        measurements: A table of t with v or distance.
        ranges: Constants to solve for all at once, each with its [low, high].
        form: windows, or classic for one network over an expanding interval.
        initial_condition: hard, or soft for a penalty (classic form only).
        w_u0: The weight of the penalty on u(0).
        w_v0: The weight of the penalty on v(0).
        width: Units in each hidden layer. By default it follows from the problem.
        depth: Hidden layers. By default it follows from the problem.
        phases: The optimisers of each stage, in order.
        tolerance: The largest relative L2 error of v with which a fit ends `ok`.
        network: A module of your own in place of ours, as {class_path, init_args}.
        columns: The heading in a table of each name that is headed otherwise, such as {z: elev}.
        sections: Lifts, launches and brakes: {kind, start, end, speed}, and a force in g for all but a lift.
        cars: The number of cars in the train.
        car_spacing: The metres from one car to the next.
        friction_model: constant; or load, for friction times the size of the wheels' load.
        constants: Further named numbers, for the track's formulas and the sections.
        heartline: How far above the track the g-forces are taken, in metres.
        observed: Further columns of the measurements, each a formula in t, distance, v and the constants.
    """

    units: ClassVar = {"t": "s", "distance": "m", "v": "m/s"}
    sweep: ByDistance | None = None  # it takes the place of the windows in time
    starts: Tensor | None = None  # the start on each track of a family

    def __init__(
        self,
        track: dict[str, float | str] | str,
        mass: float = 500.0,
        drag_linear: float = 3.0,
        drag_quadratic: float = 4.0,
        friction: float = 0.0,
        g: float = 9.81,
        u0: float | str = 0.0,
        v0: float = 0.25,
        t_end: float = 7.0,
        closed: bool = False,
        up: str | None = None,
        unit: str | None = None,
        smoothing: float | None = None,
        gpx_track: int | str | None = None,
        geometry: str = "exact",
        surrogate_phases: PhaseSettings | None = None,
        unknown: dict[str, list[float]] | None = None,
        measurements: str | None = None,
        ranges: dict[str, list[float]] | None = None,
        form: str = "windows",
        initial_condition: str = "hard",
        w_u0: float = 1.0,
        w_v0: float = 1.0,
        width: int | None = None,
        depth: int | None = None,
        phases: PhaseSettings | None = None,
        tolerance: float = 1e-3,
        network: dict | None = None,
        columns: dict[str, str] | None = None,
        sections: list[dict[str, float | str]] | None = None,
        cars: int = 1,
        car_spacing: float | None = None,
        friction_model: str = "constant",
        constants: dict[str, float] | None = None,
        heartline: float = 0.0,
        observed: dict[str, str] | None = None,
    ) -> None:
        own = {"mass": mass, "drag_linear": drag_linear, "drag_quadratic": drag_quadratic}
        own |= {"friction": friction, "g": g, "v0": v0}
        for name in constants or {}:
            check_name(name, [*own, *UNTRACKED, "u", "t", "distance"])
        own |= constants or {}
        for name in columns or {}:
            one_of("key in columns:", name, [*COLUMNS, *(observed or {})])
        super().__init__(
            {"u": 0.0, "v": "v0"},
            t_end,
            constants=own,
            unknown=unknown,
            measurements=measurements,
            ranges=ranges,
            form=form,
            initial_condition=initial_condition,
            start_weights=[w_u0, w_v0],
            width=width,
            depth=depth,
            phases=phases,
            tolerance=tolerance,
            network=network,
            columns=columns,
            observed=observed,
        )
        self.problem = RideProblem(
            track,
            TrackOptions(closed, up, unit, smoothing, gpx_track, columns),
            u0,
            Constants(own, unknown, ranges),
            self.keep,
            sections=sections or [],
            cars=cars,
            car_spacing=car_spacing,
            friction_model=friction_model,
            heartline=heartline,
        )
        require(self.marches or not sections, "sections need form: windows")
        self.track, self.s0 = self.problem.track, self.problem.s0
        self.geometry = choose_geometry(geometry, self.problem, self.tolerance, self.keep)
        self.fits_surrogate = geometry == "surrogate"
        if self.fits_surrogate:
            usual = surrogate.usual_phases(self.surrogate.size)
            self.surrogate_phases = tuple(Phase.of(each) for each in surrogate_phases or usual)
        if self.problem.family is not None:
            starts = [self.problem.start_on(each) for each in self.problem.tracks]
            self.starts = torch.tensor(starts, dtype=torch.float64)
        self.start["u"] = float(self.geometry.place(self.geometry.scalar(self.s0)))
        decide = partial(needs_sweep, self._train(self.problem.forces, {}), self.problem, self.constants, self.t_end)
        if ranges and self.marches and self.keep("sweeps", decide):
            self._go_by_distance(phases)
        else:
            speed, pace = self.problem.speed, self.problem.pace
            self.set_scales([speed / self.track.length, speed / (3 * pace)], pace)

    def _go_by_distance(self, phases: PhaseSettings | None) -> None:
        require(not isinstance(self.geometry, Surrogate), "over ranges a whole ride needs geometry: exact")
        self.sweep = sweep = ByDistance(self)
        self.start, self.horizon = dict.fromkeys(sweep.flows, 0.0), sweep.horizon
        if not self.network and (self.width, self.depth) == (None, None):
            self.network, self.first_damping = sweep.network, 1e-13
            self.phases = tuple(Phase.of(each) for each in phases or sweep.phases)
        self.set_scales(sweep.scales, sweep.pace)

    @property
    def surrogate(self) -> Surrogate:
        assert isinstance(self.geometry, Surrogate)
        return self.geometry

    # The equation. A subclass may add to `forces` and `stops`, or write its own `rates` and `guards`.

    def forces(self) -> dict[str, Term]:
        """By name, each force per mass along the track, as a function of a `Motion` and the constants."""
        return dict(self.problem.forces)

    def stops(self) -> dict[str, Term]:
        """By name, further events that end the ride, each as a function that turns negative when it happens."""
        return {}

    def rates(self, t: Tensor, y: Tensor, c: Named) -> Tensor:
        """Those of the place and of v, by `forces`. The sections act on top of them."""
        train = self._train(self.forces(), {})
        if self.problem.family is not None:
            return torch.stack([y[1] / self.geometry.length, train.free(self._motion(train, t, y, c))])
        (stretch, slope), motion = self.geometry(y[0]), self._motion(train, t, y, c)
        if len(train.offsets) == 1:
            motion.slope = slope  # it is at hand
        return torch.stack([y[1] / stretch, train.free(motion)])

    @property
    def equation(self) -> Train:
        """The whole equation, with what a subclass adds in any way."""
        forces, stops = self.forces(), self.stops()
        if type(self).rates is not TrackPINN.rates:
            forces = forces | {"own rates": self._own_force}
        any_state = self.window.origin.new_zeros(2, 1)
        stops = stops | {name: partial(self._own_guard, name) for name in self.guards(any_state)}
        return self._train(forces, stops)

    def _train(self, forces: Mapping[str, Term], stops: Mapping[str, Term]) -> Train:
        return self.problem.train(self.geometry, forces, stops)

    def _motion(self, train: Train, t: Tensor, y: Tensor, c: Named) -> Motion:
        return train.motion(t, self.geometry.distance(y[0]), y[1], {**UNTRACKED, **c})

    def _state_of(self, motion: Motion) -> Tensor:
        return torch.stack([self.geometry.place(motion.s.to(self.device)), motion.v.to(self.device)])

    def _own_force(self, motion: Motion, c: Values) -> Tensor:
        arguments = motion.t.to(self.device), self._state_of(motion), dict(c)
        return self.rates(*arguments)[1] - TrackPINN.rates(self, *arguments)[1]

    def _own_guard(self, name: str, motion: Motion, c: Values) -> Tensor:
        return self.guards(self._state_of(motion))[name]

    # What the engine solves.

    def start_at(self, c: Values) -> Tensor | float:
        """The start, in metres along the track."""
        if not isinstance(self.geometry, FamilyGeometry) or self.starts is None or self.problem.u0 == 0:
            return self.s0
        like = self.geometry.scalar(0)
        return self.geometry.blend(on_device_of(like, self.starts), c, like)

    def first_state(self, points: Tensor) -> Tensor:
        if self.sweep:
            return self.sweep.first_state(points)
        place, v = super().first_state(points)
        if self.starts is not None:
            place = place + (self.start_at(self.constants(points)) - self.s0) / self.geometry.length
        return torch.stack([place, v])

    def states_at(self, t: float) -> Tensor:
        return self.sweep.states_at(t) if self.sweep else super().states_at(t)

    def mode_rates(self, t: Tensor, y: Tensor, c: Named) -> Tensor:
        if self.sweep:
            return self.sweep.rates(t, y, c)
        rates = self.rates(t, y, c)
        if c.get("grip", FREE) == FREE:
            return rates
        return torch.stack([rates[0], self._train({}, {}).governed(rates[1], c)])

    def events(self, t: Tensor, y: Tensor, c: Named) -> dict[str, Tensor]:
        train = self.equation
        return train.guards(self._motion(train, t, y, c))

    def launch(self, arrival: HandOver) -> HandOver:
        if self.sweep:
            return self.sweep.launch(arrival)
        if self.constants.ranges or not self.marches:
            return self._launch_untracked(arrival)
        if arrival.mode and not arrival.event:
            return arrival
        s, v, mode, outcome = self._set_off(arrival)
        return HandOver([float(self.geometry.place(self.geometry.scalar(s))), v], mode, arrival.event, outcome)

    def _launch_untracked(self, arrival: HandOver) -> HandOver:
        """For a network that takes the direction from the sign of v."""
        if arrival.event or self.constants.ranges or self.constants.unknown:
            return super().launch(arrival)
        return replace(arrival, outcome=self._set_off(arrival)[3])

    def _set_off(self, arrival: HandOver) -> tuple[float, float, dict[str, float], str | None]:
        place, v = arrival.state
        c = {**self.constants.values(), **UNTRACKED, **arrival.mode}
        s = float(self.geometry.distance(self.geometry.scalar(place)) if self.window.end else self.start_at(c))
        return self.equation.set_off(self.window.end, s, v, c, arrival.event)

    @torch.no_grad()
    def allowed_span(self, start: float, span: float) -> float:
        if self.sweep:
            return self.sweep.allowed_span(start, span)
        stride, train, onward = self.track.stride(WINDOW_CELLS), self._train({}, {}), self.window.exit
        assert onward is not None
        place, v = onward.state
        s = float(self.geometry.distance(self.geometry.scalar(place)))
        return min(span, longest_step(train, stride, s, v, self.constants.fixed["g"]))

    def allowed_residual(self, span: float, asked: float | None) -> float:
        return self.sweep.allowed_residual(span, asked) if self.sweep else super().allowed_residual(span, asked)

    # The surrogate, in stage zero.

    def trainable(self) -> list[Tensor]:
        """The surrogate in stage zero; after that it is frozen, and the rest trains."""
        in_stage_zero = self.stage.trains == "surrogate"
        self.geometry.requires_grad_(in_stage_zero)
        return list(self.geometry.parameters()) if in_stage_zero else super().trainable()

    def prepare(self, stage: Stage) -> Stage:
        if stage.trains != "surrogate":
            return super().prepare(stage)
        self.progress.damping = surrogate.first_damping(self.surrogate.size)
        return replace(stage, phases=self.surrogate_phases)

    def close_stage(self) -> None:
        if self.stage.trains == "surrogate":
            self.start_fit()  # now on the slope that the car will feel
        else:
            super().close_stage()

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]:
        if condition == "track":
            return self.surrogate.misfit(points[0], surrogate.LAMBDA_DRDU, surrogate.LAMBDA_TZ)
        return self.sweep.residuals(points) if self.sweep else super().residuals(condition, points)

    # The solution.

    def travel(self, points: Tensor) -> Tensor:
        """The place and v [2, n] at points [t, then ranging constants; n]."""
        return self.sweep.rides.by_time(points) if self.sweep else self.state(points)

    def forward(self, points: Tensor) -> Tensor:
        place, v = self.travel(points)
        return torch.stack([self.geometry.parameter(place, self.constants(points)), v])

    def observable(self) -> list[str]:
        return ["distance", "v"]

    def observe(self, points: Tensor) -> Tensor:
        place, v = self.travel(points)
        start = self.s0 if self.starts is None else self.start_at(self.constants(points))
        return torch.stack([self.geometry.distance(place) - start, v])

    def by_distance(self, distance: Tensor, members: Tensor, index: Tensor) -> Tensor:
        """t and v [2, n] on first reaching `distance` [n], for the columns `index` [n] of the points `members`."""
        if self.sweep:
            return self.sweep.rides.by_distance(distance, members, index)
        found = first_arrival(self.observe, [window.end for window in self.timeline.windows], distance, members, index)
        missed = distance[found[0].isnan()]
        if len(missed) and not self.constants.ranges:
            raise InputError(
                f"the ride does not reach {float(missed[0]):.10g} m from its start in the time that was solved"
            )
        return found

    def solved(self) -> dict[str, tuple[float, float]]:
        return self.domain if self.outcome == STOPPED or self.sweep else super().solved()

    def is_complete(self) -> bool:
        return bool(self.outcome) if self.sweep else super().is_complete()

    def may_change(self) -> dict[str, int]:
        changes = super().may_change() | {"heartline": 0}
        return {name: way for name, way in changes.items() if not (self.sweep and name == "t_end")}

    # The check.

    def ride(self, c: Mapping[str, float]) -> Ride:
        if self.sweep:
            return self.sweep.rides.ride(c)

        def state(t: np.ndarray) -> np.ndarray:
            place, v = in_chunks(self.state, self.constants.points(c, torch.from_numpy(t)))
            return torch.stack([self.geometry.distance(place), v]).numpy(force=True)

        return Ride(state, _legs(self.timeline.windows), self.window.end, self.outcome)

    def check(self) -> Outcome:
        if not (self.outcome or self.window.end):
            return Outcome(None)
        remedy = "Try more smoothing, or a smaller `residual` in pinns.callbacks.Windows."
        if isinstance(self.geometry, Surrogate):
            remedy = "Try geometry: exact, or a larger surrogate."
        elif not self.marches:
            remedy = "One network has its limits: try a larger width or a smaller t_end."
        return check_ranges(self, self.sweep.rides.stalls) if self.sweep else check_ride(self, remedy)

    def first_classical_event(self, c: dict[str, float]) -> tuple[float, str | None]:
        ride = classical_ride(self.equation, self.problem.own_track(c), self.s0, self.t_end, c, rtol=1e-6)
        if self.sweep:  # it holds those of the track, but no others
            return ride.end, ride.outcome if ride.outcome not in (FINISHED, ROLLED_BACK, STOPPED) else None
        if ride.turns and c["friction"] and not ride.outcome:
            return ride.turns[0], TURNED
        return ride.end, ride.outcome


def _legs(windows: Sequence[Trajectory]) -> list[Leg]:
    """The stretches from one event to the next."""
    legs: list[Leg] = []
    for window in windows:
        if legs and not window.entry.event:
            legs[-1] = legs[-1]._replace(end=window.end)
        elif window.end > window.start:
            legs.append(Leg(window.start, window.end, UNTRACKED | window.entry.mode, window.entry.event))
    return legs
