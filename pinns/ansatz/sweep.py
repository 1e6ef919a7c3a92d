"""Rides over ranges, with the distance from the start as the coordinate.

In time, a hill comes earlier for a fast train than for a slow one, and each train finishes at its own moment. In
distance, hills and sections stay in place, and a stall is where v²/2 crosses zero. The networks give the total energy
v²/2 + g z, so they have only the losses to learn, and time follows by quadrature.

Where a train comes to a section's speed, its energy has a kink that moves with the constants. So a window learns
two smooth flows from its start, one free and one under the section's whole force, and the train's own is put
together from them. Points are [distance, then ranging constants; n].
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from pinns.ansatz.geometry import Geometry
from pinns.ansatz.network import Description
from pinns.ansatz.profile import STILL, Profile
from pinns.ansatz.trajectory import Segment, Trajectory
from pinns.numerics.chebyshev import Chebyshev
from pinns.numerics.jets import Jet
from pinns.problems.constants import Constants
from pinns.problems.tracks.problem import RideProblem
from pinns.problems.tracks.sections import Section
from pinns.problems.tracks.train import Mode, Train, Values, gravity, load_friction

# By the number of ranges, for a few hundred weights in each flow.
DISTANCE_DEGREE, RANGE_DEGREES, LINEAR_DEGREES = 14, {1: 8, 2: 6, 3: 5}, {1: 6, 2: 4, 3: 4}
ENERGY_DEGREES, KINKED_DEGREES = {1: 14, 2: 10, 3: 8}, {1: 20, 2: 16, 3: 10}
LINEAR = ("mass", "friction", "drag_linear", "drag_quadratic")  # the forces are linear in these, or in 1 / mass
STALLED_WEIGHT = 0.01  # of a residual past a stall
FINER_IN_SECTIONS = 8  # times as many cells, for the kinks
KINK_ERROR = 3e-4  # of the energy at a section's speed, for each window in which the two flows are joined


def flows(sections: Sequence[Section]) -> list[str]:
    """The names of the networks' outputs. A lift needs no forced flow: it takes the train to its speed at once."""
    return ["free", "forced"] if any(section.force for section in sections) else ["free"]


def warps(constants: Constants) -> list[float]:
    """For each constant that ranges, how its input is bent. Drag is linear in 1 / mass."""
    return [(high - low) / (high + low) * (name == "mass") for name, (low, high) in constants.ranges.items()]


def network_for(problem: RideProblem, constants: Constants) -> Description:
    """Its inputs are the distance, the constants that range, and the energy at the window's start."""
    in_formulas = set(problem.source.constants).union(*(s.force.formula.uses for s in problem.sections if s.force))
    acting = [name for name in constants.ranges if name != "v0" or name in in_formulas]  # v0 acts through the energy
    ranges, linear = max(len(acting), 1), set(LINEAR) - in_formulas
    own = {name: (LINEAR_DEGREES if name in linear else RANGE_DEGREES)[ranges] for name in acting}
    has_kinks = load_friction in problem.forces.values()  # along the energy, where a car is weightless
    in_energy = (KINKED_DEGREES if has_kinks else ENERGY_DEGREES)[ranges]
    degrees = [DISTANCE_DEGREE, *(own.get(name, 1) for name in constants.ranges), in_energy]
    arguments = {"degrees": degrees, "warps": [*warps(constants), 0.0]}
    return {"class_path": f"{Chebyshev.__module__}.{Chebyshev.__name__}", "init_args": arguments}


class Course(NamedTuple):
    """What does not depend on the networks, at k distances of a window, from its start on."""

    distance: Tensor  # [k]
    potential: Tensor  # [k, members or 1]
    drift: Tensor  # the same shape; zero outside of the sections


@dataclass(frozen=True)
class Sweep:
    train: Train
    geometry: Geometry
    constants: Constants
    start_at: Callable[[Values], Tensor | float]  # metres along the track

    # The equation.

    def potential(self, distance: Tensor, c: Values) -> Tensor:
        cars = self.geometry.cars_at(distance + self.start_at(c), self.train.offsets)
        return c["g"] * self.geometry.height_at(cars, c).mean(0)

    def first_state(self, points: Tensor) -> Tensor:
        c = self.constants(points)
        potential = self.potential(torch.zeros_like(points[0]), c)
        energy = self._entering(self.mode_at(0.0), c["v0"] ** 2 / 2 + potential, potential, c)
        return energy.expand(len(flows(self.train.sections)), -1)

    def residuals(self, window: Trajectory, points: Tensor) -> dict[str, Tensor]:
        """Below the distance, `points` has the rows of the energy at the window's start."""
        (distance,) = Jet.variables(points[:1])
        origin, c = points[1 : 1 + len(window.origin)], {**self.constants(points), **window.entry.mode}
        y, potential = window(distance, origin, points), self.potential(points[0], c)
        misfit = (y.first[0] - self.rates(points[0], y.value - potential, c)) / window.rate_scale
        moving = origin + (points[0] - window.start) * window.slope > potential  # a guess that no step changes
        return dict(zip(flows(self.train.sections), torch.where(moving, misfit, STALLED_WEIGHT * misfit), strict=True))

    def rates(self, distance: Tensor, kinetic: Tensor, c: Values) -> Tensor:
        """The change of each flow's total energy by distance, which is the force per mass but for gravity."""
        others = [term for term in self.train.forces.values() if term is not gravity]
        has_gravity = len(others) < len(self.train.forces)

        def force(kinetic: Tensor) -> Tensor:
            v = (2 * kinetic.clamp_min(STILL)).sqrt()
            motion = self.train.motion(0 * distance, distance + self.start_at(c), v, c)
            return sum((term(motion, c) for term in others), 0 * v if has_gravity else c["g"] * motion.slope)

        rates = [force(row.abs()) for row in kinetic]
        if (kinetic < 0).any():  # past a stall the flow means nothing, but it must go on smoothly: by reflection
            at_rest = force(0 * distance)
            rates = [torch.where(row < 0, 2 * at_rest - rate, rate) for row, rate in zip(kinetic, rates, strict=True)]
        section = self.section(c)
        if section and section.force:
            rates[1] = rates[1] + section.push(1) * section.strongest(c)
        return torch.stack(rates)

    def mode_at(self, distance: float) -> Mode:
        """That of the window that starts here, with `high` as the distance at which its section or stretch ends."""
        c = self.constants.values()
        start = float(self.start_at(c))
        zone = self.train.zone(start + distance, 1, c)
        return {"direction": 1.0, "section": zone["section"], "high": zone["high"] - start}

    def section(self, mode: Values) -> Section | None:
        return self.train.sections[int(mode["section"])] if mode.get("section", -1) >= 0 else None

    # Sections.

    def _entering(self, mode: Values, energy: Tensor, potential: Tensor, c: Values) -> Tensor:
        """The energy with which the train goes on into a window.

        One that has stalled goes on from rest. That means nothing, but keeps it among the energies that are learnt.
        """
        section = self.section(mode)
        least = section.speed(c) ** 2 / 2 if section and section.kind == "lift" else 0
        return torch.maximum(energy, potential + least)

    def _drift(self, section: Section, distance: Tensor, c: Values) -> Tensor:
        """The free acceleration at the section's speed, in the sense of its push."""
        motion = self.train.motion(0 * distance, distance + self.start_at(c), section.speed(c) + 0 * distance, c)
        return section.push(1) * self.train.free(motion)

    def _course(self, mode: Mode, distance: Tensor, members: Tensor) -> Course:
        section, potential = self.section(mode), self.potential(distance[:, None], self.constants(members))
        if section is None:
            return Course(distance, potential, potential.new_zeros(len(distance), 1))
        c = {**self.constants(members.repeat(1, len(distance))), **mode}  # a user's forces take plain rows of points
        drift = self._drift(section, distance.repeat_interleave(members.shape[1]), c)
        return Course(distance, potential, drift.view(len(distance), -1))

    def _joined(self, window: Trajectory, course: Course, origin: Tensor, members: Tensor, c: Values) -> Tensor:
        """The trains' own total energy [k, m] along a window, which they entered with `origin` [m]."""
        y = cast(Segment, window).on_grid(course.distance, origin.expand(len(window.origin), -1), members)
        section = self.section(window.entry.mode)
        if section is None:
            return y[0]
        level, push = section.speed(c) ** 2 / 2 + course.potential, section.push(1)
        # A train that was held is let go where the drift, taken as linear, turns positive. It has gained this since.
        drift, before, way = course.drift, course.drift[0], course.distance[:, None] - window.start
        gained = drift.clamp_min(0) ** 2 / (drift - before).clamp_min(STILL) * way / 2 * (before < 0)
        if section.force is None:
            return torch.maximum(y[0], level + gained)
        # Each as its excess over the section's speed, so that the section acts while it is negative.
        free, forced = push * (y - level)
        entered = push * (origin - level[0])
        # Once at that speed, the train changes at the rate that it has there, and not at that of the flow.
        force = section.strongest(c)
        carried_on = drift.clamp_min(0) / (drift.clamp_min(0) + force)
        overpowered = (drift + force).clamp_max(0) / (drift + force).clamp_max(0).sub(force)
        acting = torch.where(forced <= 0, forced, forced * carried_on)
        idle = torch.where(free >= 0, free, free * overpowered)
        idle = torch.where(gained > 0, torch.maximum(idle, gained), idle)
        return level + push * torch.where(entered < 0, acting, idle)

    @torch.no_grad()
    def longest_span(self, start: float, span: float, members: Tensor, origin: Tensor) -> float:
        """A window must end with its section, and be short where joining the flows is only approximate.

        Where a train may pass through the section's speed, the drift is taken as constant, and where one may be
        let go, as linear.
        """
        mode = self.mode_at(start)
        section, span = self.section(mode), min(span, mode["high"] - start)
        if section is None:
            return span
        shares = torch.linspace(0, 1, 17, dtype=torch.float64, device=members.device)
        c = {**self.constants(members.repeat_interleave(len(shares), 1)), **mode}
        kinetic = section.speed(c) ** 2 / 2 + 0 * shares.repeat(len(origin))
        entered = origin.repeat_interleave(len(shares)) - self.potential(start + 0 * kinetic, c) - kinetic
        excess = (section.push(1) * entered).view(len(origin), -1)[:, :1]
        while kinetic.max() > 0 and span > 1e-6 * self.geometry.length:
            drift = self._drift(section, start + span * shares.repeat(len(origin)), c)
            drift, forced = (each.view(len(origin), -1) for each in (drift, drift + section.strongest(c)))
            near = (excess + span * drift.amin(1, True).clamp_max(0)).min() <= 0
            near &= (excess + span * forced.amax(1, True).clamp_min(1e-300)).max() >= -1e-9
            lets_go = drift.min() < 0 < drift.max()
            passes = (drift.max() > 0 and excess.min() < -1e-9) or forced.min() < 0
            change = float((drift.amax(1) - drift.amin(1)).max())
            bend = float((drift - torch.lerp(drift[:, :1], drift[:, -1:], shares)).abs().max())
            error = span * (change / 2 if passes else bend + change / 50)  # the last for the drag, as the speed changes
            if not near or not (lets_go or passes) or error <= KINK_ERROR * kinetic.max():
                break
            span *= 0.7
        return span

    # The solution.

    def onward(self, window: Trajectory, distance: float, origin: Tensor, members: Tensor) -> Tensor:
        """The total energy [m] with which trains go on from a distance in a window that they entered with `origin`."""
        c = self.constants(members)
        course = self._course(window.entry.mode, members.new_tensor([window.start, distance]), members)
        energy = self._joined(window, course, origin, members, c)[-1]
        return self._entering(self.mode_at(distance), energy, course.potential[-1], c)

    def profile(self, windows: Sequence[Trajectory], members: Tensor, cell: float) -> Profile:
        """For `members` [1 + ranges, m], whose first row does not matter, on cells of about this length."""
        c, ends, energies = self.constants(members), [], []
        origin = c["v0"] ** 2 / 2 + self.potential(torch.zeros_like(members[0]), c)
        solved = [window for window in windows if window.end > window.start]
        for mode, group in groupby(solved, lambda window: window.entry.mode):
            stretch = list(group)
            nodes = [_nodes(window, cell / (FINER_IN_SECTIONS if self.section(mode) else 1)) for window in stretch]
            whole = self._course(mode, members.new_tensor(np.concatenate(nodes)), members)
            courses = map(Course, *(each.split([len(x) for x in nodes]) for each in whole))
            for window, course in zip(stretch, courses, strict=True):
                total = self._joined(window, course, self._entering(mode, origin, course.potential[0], c), members, c)
                origin = total[-1]
                energies.append((total - course.potential).unfold(0, 3, 2))
            ends += [x[2::2] for x in nodes]
        finish = math.inf if self.geometry.closed else self.geometry.length_at(c) - self.start_at(c)
        energy = torch.cat(energies).transpose(0, 1)
        return Profile(members.new_tensor(np.concatenate(ends)), energy, finish + torch.zeros_like(origin))


def _nodes(window: Trajectory, cell: float) -> np.ndarray:
    """The ends and the middles of cells of about this length."""
    cells = max(math.ceil((window.end - window.start) / cell), 2)
    return np.linspace(window.start, window.end, 2 * cells + 1)
