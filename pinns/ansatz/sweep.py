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

import torch
from torch import Tensor

from pinns.ansatz.geometry import Geometry
from pinns.ansatz.network import Description
from pinns.ansatz.profile import STILL, Profile
from pinns.ansatz.trajectory import Trajectory
from pinns.numerics.chebyshev import Chebyshev
from pinns.numerics.jets import Jet
from pinns.problems.constants import Constants
from pinns.problems.tracks.sections import Section
from pinns.problems.tracks.train import Mode, Train, Values, gravity

DISTANCE_DEGREE, RANGE_DEGREES = 14, {1: 8, 2: 6, 3: 5}  # a few hundred weights for each flow
STALLED_WEIGHT = 0.01  # of a residual past a stall
REMEMBERED = 8  # sets of trains
FINER_IN_SECTIONS = 8  # times as many cells, for the kinks
KINK_ERROR = 3e-4  # of the energy at a section's speed, for each window in which the two flows are joined


def flows(sections: Sequence[Section]) -> list[str]:
    """The names of the networks' outputs. A lift needs no forced flow: it takes the train to its speed at once."""
    return ["free", "forced"] if any(section.force for section in sections) else ["free"]


def warps(constants: Constants) -> list[float]:
    """For each constant that ranges, how its input is bent. Drag is linear in 1 / mass."""
    return [(high - low) / (high + low) * (name == "mass") for name, (low, high) in constants.ranges.items()]


def network_for(constants: Constants) -> Description:
    """Its inputs are the distance, the constants that range, and the energy at the window's start."""
    ranges = len(constants.ranges)
    degrees = [DISTANCE_DEGREE, *[RANGE_DEGREES[ranges]] * (ranges + 1)]
    arguments = {"degrees": degrees, "warps": [*warps(constants), 0.0]}
    return {"class_path": f"{Chebyshev.__module__}.{Chebyshev.__name__}", "init_args": arguments}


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
        energy = self._entering(self.mode_at(0.0), 0.0, self._initial(points), self.constants(points))
        return energy.expand(len(flows(self.train.sections)), -1)

    def _initial(self, points: Tensor) -> Tensor:
        c = self.constants(points)
        return c["v0"] ** 2 / 2 + self.potential(torch.zeros_like(points[0]), c)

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

    def _entering(self, mode: Values, distance: float, energy: Tensor, c: Values) -> Tensor:
        """The energy with which the train goes on from here."""
        section = self.section(mode)
        if section is None or section.kind != "lift":
            return energy
        return torch.maximum(energy, section.speed(c) ** 2 / 2 + self.potential(torch.full_like(energy, distance), c))

    def _drift(self, section: Section, distance: Tensor, c: Values) -> Tensor:
        """The free acceleration at the section's speed, in the sense of its push."""
        motion = self.train.motion(0 * distance, distance + self.start_at(c), section.speed(c) + 0 * distance, c)
        return section.push(1) * self.train.free(motion)

    def _joined(self, window: Trajectory, origin: Tensor, points: Tensor) -> Tensor:
        """The train's own total energy [n] within a window, which it entered with `origin` [n]."""
        distance, outputs = points[0], len(window.origin)
        y = window(Jet(points[:1]), origin.expand(outputs, -1), points).value
        section = self.section(window.entry.mode)
        if section is None:
            return y[0]
        c = {**self.constants(points), **window.entry.mode}
        kinetic, push = section.speed(c) ** 2 / 2, section.push(1)
        level = kinetic + self.potential(distance, c)
        drift, start = self._drift(section, distance, c), torch.full_like(distance, window.start)
        # A train that was held is let go where the drift, taken as linear, turns positive. It has gained this since.
        before = self._drift(section, start, c)
        gained = drift.clamp_min(0) ** 2 / (drift - before).clamp_min(STILL) * (distance - start) / 2 * (before < 0)
        if section.force is None:
            return torch.maximum(y[0], level + gained)
        # Each as its excess over the section's speed, so that the section acts while it is negative.
        free, forced = push * (y - level)
        entered = push * (origin - kinetic - self.potential(start, c))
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

    def state(
        self, windows: Sequence[Trajectory], points: Tensor, handed_on: dict[bytes, tuple[int, Tensor]]
    ) -> Tensor:
        """The total energy [flows, n] with which the trains go on from points in the last window.

        `handed_on` remembers, for each set of trains, how many frozen windows it has passed and its energy then.
        """
        key, c = points[1:].numpy(force=True).tobytes(), self.constants(points)
        passed, energy = handed_on.pop(key) if key in handed_on else (0, self.first_state(points)[0])
        for window in windows[passed:]:
            handed_on[key] = passed, energy
            inside = torch.cat([points[:1].clamp(window.start, window.end), points[1:]])
            energy = self._joined(window, energy, inside)
            onward = self._entering(self.mode_at(window.end), window.end, energy, c)
            energy = torch.where(points[0] >= window.end, onward, energy)
            passed += 1
        if len(handed_on) > REMEMBERED:
            del handed_on[next(iter(handed_on))]
        return energy.expand(len(windows[0].origin), -1)

    def profile(self, windows: Sequence[Trajectory], members: Tensor, cell: float) -> Profile:
        """For `members` [1 + ranges, m], whose first row does not matter, on cells of about this length."""
        c, size = self.constants(members), members.shape[1]
        origin, ends, energies = self._initial(members), [], []
        for window in (window for window in windows if window.end > window.start):
            origin = self._entering(window.entry.mode, window.start, origin, c)
            finer = FINER_IN_SECTIONS if self.section(window.entry.mode) else 1
            cells = max(math.ceil(finer * (window.end - window.start) / cell), 2)
            nodes = torch.linspace(window.start, window.end, 2 * cells + 1, dtype=torch.float64, device=members.device)
            points = torch.cat([nodes.repeat(size)[None], members[1:].repeat_interleave(len(nodes), 1)])
            total = self._joined(window, origin.repeat_interleave(len(nodes)), points)
            kinetic = (total - self.potential(points[0], self.constants(points))).view(size, -1)
            origin = total.view(size, -1)[:, -1]
            ends.append(nodes[2::2])
            energies.append(kinetic.unfold(1, 3, 2))
        finish = math.inf if self.geometry.closed else self.geometry.length_at(c) - self.start_at(c)
        return Profile(torch.cat(ends), torch.cat(energies, 1), finish + torch.zeros_like(origin))
