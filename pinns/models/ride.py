"""The LightningModule for a car on a track."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinns.ansatz.geometry import Geometry, Surrogate
from pinns.ansatz.trajectory import HandOver
from pinns.checks.outcome import Outcome
from pinns.checks.ride import check_ride
from pinns.errors import InputError, number, require
from pinns.models import surrogate
from pinns.models.engine import Engine
from pinns.models.ode import ODEPINN
from pinns.models.surrogate import TrackSurrogate
from pinns.problems.constants import Named
from pinns.problems.tracks import car
from pinns.problems.tracks.track import Track, TrackOptions, make_track
from pinns.training.phases import Phase, PhaseSettings
from pinns.training.stage import Stage


class TrackPINN(ODEPINN):
    """A car on a track: du/dt |dr/du| = v and dv/dt = -g T_z - (k1 v + k2 v |v|) / m - friction g sign(v).

    Args:
        track: Formulas in u for x, z and perhaps y; or a table, a NoLimits 2 export or a GPX file.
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
    """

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
    ) -> None:
        constants = {"mass": mass, "drag_linear": drag_linear, "drag_quadratic": drag_quadratic}
        constants |= {"friction": friction, "g": g, "v0": v0}
        super().__init__(
            {"u": 0.0, "v": "v0"},
            t_end,
            constants=constants,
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
        )
        settings = self.constants.extremes()
        for c in settings:
            for name in ("mass", "g"):
                number(name, c[name], above=0)
            for name in ("drag_linear", "drag_quadratic", "friction"):
                number(name, c[name], at_least=0)
        self.track = make_track(track, TrackOptions(closed, up, unit, smoothing, gpx_track, columns), self.keep)
        self.fits_surrogate = geometry == "surrogate"
        self.surrogate_phases = tuple(Phase.of(each) for each in surrogate_phases or TrackSurrogate.default_phases)
        self.geometry = self._geometry(geometry)
        self.s0 = _starting_place(self.track, u0)
        self.start["u"] = self.geometry.place(self.s0)
        # Scales: the steepness that is usual on this track, and the speed that its fall or the start can give.
        gravity, height = settings[0]["g"], float(np.ptp(self.track.points[:, 2]))
        steepness = float(np.sqrt(np.mean(self.track.slope(self.track.s) ** 2))) + settings[0]["friction"]
        speed = max(np.hypot(max(abs(c["v0"]) for c in settings), np.sqrt(gravity * height)), 1e-6)
        pace = float(min(speed / (gravity * max(steepness, 0.1)), self.track.length / speed) / 3)
        self.set_scales([speed / self.track.length, speed / (3 * pace)], pace)

    def _geometry(self, choice: str) -> Geometry:
        if choice == "exact":
            return Geometry(self.track)
        if choice == "surrogate":
            return Surrogate(self.track, surrogate.WIDTH, surrogate.DEPTH).requires_grad_(False)
        saved = self.keep("geometry", lambda: _read_surrogate(choice, self.track))
        geometry = Surrogate(self.track, saved["width"], saved["depth"]).requires_grad_(False)
        geometry.net.weights.copy_(saved["weights"])
        return geometry

    def trainable(self) -> list[Tensor]:
        """The surrogate in stage zero; after that it is frozen, and the rest trains."""
        in_stage_zero = self.stage.trains == "surrogate"
        self.geometry.requires_grad_(in_stage_zero)
        return list(self.geometry.parameters()) if in_stage_zero else super().trainable()

    def prepare(self, stage: Stage) -> Stage:
        if stage.trains != "surrogate":
            return super().prepare(stage)
        self.progress.damping = Engine.first_damping
        return replace(stage, phases=self.surrogate_phases)

    def close_stage(self) -> None:
        if self.stage.trains == "surrogate":
            self.start_fit()  # now on the slope that the car will feel
        else:
            super().close_stage()

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]:
        if isinstance(self.geometry, Surrogate) and condition == "track":
            return self.geometry.misfit(points[0], surrogate.LAMBDA_DRDU, surrogate.LAMBDA_TZ)
        return super().residuals(condition, points)

    def rates(self, t: Tensor, y: Tensor, c: Named) -> Tensor:
        place, v = y
        stretch, slope = self.geometry(place)
        return torch.stack([v / stretch, car.acceleration(slope, v, c.get("direction") or v.sign(), c)])

    def events(self, y: Tensor, c: Named) -> dict[str, Tensor]:
        (place, v), direction = y, c.get("direction", 0)
        speed = self.scales[0] * self.track.length
        guards = {car.TURNED: direction * v + 1e-9 * speed} if direction else {}  # rounding at rest is no turn
        if not self.track.closed:
            # One network may stray over an end by its own error, so there the car must also be moving out.
            ways = [direction] if direction else [1, -1]
            for way, name, room in ((1, car.FINISHED, 1 - place), (-1, car.ROLLED_BACK, place)):
                if way in ways:
                    guards[name] = room if direction else torch.maximum(room, 1e-3 * speed - way * v)
        return guards | self.guards(y)

    def launch(self, arrival: HandOver) -> HandOver:
        if arrival.event not in (None, car.TURNED):
            return super().launch(arrival)
        if self.constants.ranges or self.constants.unknown:
            return arrival
        place, v = arrival.state
        if arrival.event == car.TURNED:
            v = 0.0
        slope = float(self.geometry(torch.tensor([place], dtype=torch.float64, device=self.device))[1])
        direction, outcome = car.set_off(place, slope, v, self.constants.fixed["friction"], self.track.closed)
        return HandOver([place, v], {"direction": direction} if self.marches else {}, arrival.event, outcome)

    def forward(self, points: Tensor) -> Tensor:
        place, v = self.state(points)
        return torch.stack([self.geometry.parameter(place), v])

    def observable(self) -> list[str]:
        return ["distance", "v"]

    def observe(self, points: Tensor) -> Tensor:
        place, v = self.state(points)
        return torch.stack([self.geometry.distance(place) - self.s0, v])

    def solved(self) -> dict[str, tuple[float, float]]:
        return self.domain if self.outcome == car.STOPPED else super().solved()

    def check(self) -> Outcome:
        return check_ride(self)

    def first_classical_event(self, c: dict[str, float]) -> tuple[float, str | None]:
        ride = car.classical_ride(self.track, self.s0, self.t_end, c, rtol=1e-6)
        if ride.turns and c["friction"] and not ride.outcome:
            return ride.turns[0], car.TURNED
        return ride.end, ride.outcome


def _starting_place(track: Track, u0: float | str) -> float:
    if u0 == "crest":
        return track.crest()
    require(not isinstance(u0, str) and 0 <= u0 <= 1, f"u0 must be from 0 to 1, or crest, not {u0!r}")
    return float(u0) * track.length if u0 in (0, 1) else float(track.s_of(u0))  # the spline's ends are not exact


def _read_surrogate(path: str, track: Track) -> dict[str, Any]:
    try:
        fitted = TrackSurrogate.load_from_checkpoint(path)
    except InputError as error:
        raise InputError(f"geometry must be exact, surrogate or the checkpoint of a TrackSurrogate: {error}") from None
    require(fitted.progress.status == "done", f"the surrogate in {path} has not finished its fit; resume it first")
    own, other = (each.position(each.s_of(np.linspace(0, 1, 997))) for each in (track, fitted.track))
    same = fitted.track.closed == track.closed and np.abs(own - other).max() <= 1e-6 * track.length
    require(same, f"the surrogate in {path} was made for another track; fit one for this track")
    net = fitted.geometry.net
    return {"width": net.width, "depth": net.depth, "weights": net.weights.detach()}
