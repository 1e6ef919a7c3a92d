"""The part that marches a ride over ranges along the track, in place of windows in time."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor

from pinns.ansatz.geometry import Geometry
from pinns.ansatz.surrogate import Surrogate
from pinns.ansatz.sweep import Sweep, flows, network_for
from pinns.ansatz.swept import Swept
from pinns.ansatz.timeline import Timeline
from pinns.ansatz.trajectory import HandOver, Trajectory
from pinns.errors import require
from pinns.numerics.devices import on_device_of
from pinns.problems.constants import Constants
from pinns.problems.tracks.problem import RideProblem
from pinns.problems.tracks.track import WINDOW_CELLS
from pinns.problems.tracks.train import Train, Values
from pinns.references.ride import classical_ride

SHORT_RIDE = 12  # paces. For a longer one, windows in time crawl over ranges, as the trains drift apart.
RESIDUAL = 0.05  # of the tolerance
LEAST_LOSS = 0.01  # in g: the scale of the residuals on a track without losses
SAMPLES = 100
MARGIN = 0.02  # of the band of their energies, for the trains between them
WINDOWS_BETWEEN_LOOKS = 8  # at whether any train is still moving
ALL_ENDED = "every train is at its end"


class RideModel(Protocol):
    problem: RideProblem
    geometry: Geometry
    constants: Constants
    timeline: Timeline[Trajectory]
    t_end: float
    tolerance: float

    @property
    def equation(self) -> Train: ...

    def start_at(self, c: Values) -> Tensor | float: ...


def needs_sweep(train: Train, problem: RideProblem, constants: Constants, t_end: float) -> bool:
    """Windows in time suit only a short ride on which nothing happens, and trains that swing to and fro."""
    if problem.sections or problem.family:
        return True
    settings = constants.extremes()
    rides = [classical_ride(train, problem.track, problem.s0, t_end, c, rtol=1e-6) for c in settings]
    if any(ride.outcome or (ride.turns and c["friction"]) for ride, c in zip(rides, settings, strict=True)):
        return True
    is_forward = all(leg.mode["direction"] > 0 for ride in rides for leg in ride.legs)
    is_exact = not isinstance(train.terrain, Surrogate)
    return is_forward and is_exact and t_end > SHORT_RIDE * problem.pace


class ByDistance:
    """Its methods stand in for those of the model. `horizon`, `pace` and all spans are in metres."""

    phases: ClassVar[list[dict[str, Any]]] = [{"optimizer": "gauss_newton", "steps": 4, "redraw": 1, "round": 1}]

    def __init__(self, model: RideModel) -> None:
        self.model, problem, settings = model, model.problem, model.constants.extremes()
        require(min(c["v0"] for c in settings) >= 0, "over ranges a whole ride sets off forward: v0 cannot be negative")
        starts = [problem.start_on(track) for track in problem.tracks]
        require(
            not problem.sections or max(starts) - min(starts) <= 1e-9 * problem.track.length,
            "the start moves against the sections over these ranges; use u0: 0",
        )
        self.horizon = max(track.length - start for track, start in zip(problem.tracks, starts, strict=True))
        if problem.track.closed:
            self.horizon = 2 * problem.speed * model.t_end  # farther than any train gets
        require(self.horizon > 0, "the train starts at the end of the track")
        self.flows, self.network = flows(problem.sections), network_for(problem, model.constants)
        self.pace = problem.pace * problem.speed
        self.scales = [_usual_loss(settings[0], problem.speed)] * len(self.flows)
        trains = [[0.0, *(c[name] for name in model.constants.ranges)] for c in model.constants.to_check(SAMPLES)]
        self._samples = torch.tensor(trains, dtype=torch.float64).T
        self._handed_on: tuple[int, Tensor] | None = None  # a number of frozen windows, and the energies after them

    def _on(self, train: Train) -> Sweep:
        return Sweep(train, self.model.geometry, self.model.constants, self.model.start_at)

    @property
    def _sweep(self) -> Sweep:
        return self._on(self.model.equation)

    @property
    def rides(self) -> Swept:
        return Swept(self._sweep, self.model.timeline.windows, self.model.t_end)

    @property
    def samples(self) -> Tensor:
        """The corners and some random trains, from which the march takes its decisions."""
        return on_device_of(self.model.constants.weights, self._samples)

    def first_state(self, points: Tensor) -> Tensor:
        # It is asked for before a subclass can tell its forces, and needs none.
        return self._on(self.model.problem.train(self.model.geometry, {}, {})).first_state(points)

    def energies(self, distance: float) -> Tensor:
        """The total energy with which each of the `samples` goes on from here."""
        sweep, timeline = self._sweep, self.model.timeline
        passed, energy = self._handed_on or (0, sweep.first_state(self.samples)[0])
        for window in timeline.frozen[passed:]:
            energy = sweep.onward(window, window.end, energy, self.samples)
        self._handed_on = len(timeline.frozen), energy
        window = timeline.current
        return sweep.onward(window, distance, energy, self.samples) if distance > window.start else energy

    def _band(self, distance: float) -> tuple[Tensor, Tensor]:
        """The least and the most kinetic energy with which a train goes on from here."""
        least, most = (self.energies(distance) - self._potential(distance, self.samples)).aminmax()
        margin = MARGIN * (most - least)
        return (least - margin).clamp_min(0), most + margin

    def _potential(self, distance: float, points: Tensor) -> Tensor:
        return self._sweep.potential(torch.full_like(points[0], distance), self.model.constants(points))

    def states_at(self, distance: float) -> Tensor:
        """The middle, the least and the most [flows, 3] of the total energies that a window from here is trained on."""
        (slowest, fastest), potential = self._band(distance), self._potential(distance, self.samples)
        least, most = potential.min() + slowest, potential.max() + fastest
        return torch.stack([(least + most) / 2, least, most]).expand(len(self.flows), -1)

    def with_origin(self, points: Tensor, shares: Tensor) -> Tensor:
        """Training points: below the distance go the rows of an energy at the window's start.

        Its kinetic part lies at these shares of the trains' band, whatever a point's constants. Were it each train's
        own, the few trains that are still moving late in a ride would get too few points.
        """
        start = self.model.timeline.current.start
        origin = self._potential(start, points) + torch.lerp(*self._band(start), shares)
        return torch.cat([points[:1], origin.expand(len(self.flows), -1), points[1:]])

    def rates(self, distance: Tensor, y: Tensor, c: Values) -> Tensor:
        sweep = self._sweep
        return sweep.rates(distance, y - sweep.potential(distance, c), c)

    def residuals(self, points: Tensor) -> dict[str, Tensor]:
        return self._sweep.residuals(self.model.timeline.current, points)

    def launch(self, arrival: HandOver) -> HandOver:
        timeline = self.model.timeline
        end, looks = timeline.current.end, len(timeline.windows) % WINDOWS_BETWEEN_LOOKS == 0
        is_over = end >= self.horizon or (looks and self.rides.is_over(self.samples))
        return HandOver(arrival.state, self._sweep.mode_at(end), None, ALL_ENDED if is_over else None)

    def allowed_span(self, start: float, span: float) -> float:
        problem = self.model.problem
        stride = problem.track.stride(WINDOW_CELLS)
        span = min(span, *(stride(problem.s0 + start + offset) for offset in problem.offsets))
        span = min(span, self.pace / 32 + 3 * start)  # a train that sets off from rest is not smooth in distance
        return self._sweep.longest_span(start, span, self.samples, self.energies(start))

    def allowed_residual(self, span: float, asked: float | None) -> float:
        """What is hard across the ranges gets no easier in a shorter window, so shortening must come to an end."""
        paces = span / self.pace
        return (asked or RESIDUAL * self.model.tolerance) * max(1, 1 / (3 * paces), 1 / (8 * paces) ** 4)


def _usual_loss(c: Mapping[str, float], speed: float) -> float:
    drag = (c["drag_linear"] + c["drag_quadratic"] * speed) * speed / c["mass"]
    return max(c["friction"] * c["g"] + drag, LEAST_LOSS * c["g"])
