"""The rides that a sweep's windows hold: by distance, by time, and where they stall."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pinns.ansatz.arrival import SLACK
from pinns.ansatz.profile import Profile
from pinns.ansatz.sweep import Sweep
from pinns.ansatz.trajectory import Trajectory
from pinns.problems.tracks.train import FINISHED, FORCED, FREE, HELD, STOPPED, UNTRACKED, Leg, Ride

STALLED = "stalled"
CELLS_PER_PACE = 64  # for the solution; a survey of many members takes a quarter of them
MEMBERS_AT_ONCE = 128


@dataclass(frozen=True)
class Swept:
    """Members are points [1 + ranges, m] whose first row does not matter."""

    sweep: Sweep
    windows: Sequence[Trajectory]
    t_end: float

    def _profile(self, members: Tensor, coarser: float = 1) -> Profile:
        return self.sweep.profile(self.windows, members, coarser * self.windows[0].scales.pace / CELLS_PER_PACE)

    def _member(self, c: Mapping[str, float]) -> Tensor:
        return self.sweep.constants.points(c, torch.zeros(1, dtype=torch.float64))

    def is_over(self, samples: Tensor) -> bool:
        """Whether each of these trains has stalled or had its time."""
        profile = self._profile(samples, coarser=8)
        return bool((profile.stalls | (profile.last_time() > 1.05 * self.t_end)).all())

    def _in_groups(
        self, ask: Callable[[Tensor, Tensor, Tensor], Tensor], at: Tensor, members: Tensor, index: Tensor
    ) -> Tensor:
        """ask(at, members, index) [2, n], for so few members at a time that their profiles fit in memory."""
        if torch.compiler.is_exporting() or members.shape[1] <= MEMBERS_AT_ONCE:
            return ask(at, members, index)
        found = at.new_empty(2, len(at))
        for first in range(0, members.shape[1], MEMBERS_AT_ONCE):
            own = (first <= index) & (index < first + MEMBERS_AT_ONCE)
            found[:, own] = ask(at[own], members[:, first : first + MEMBERS_AT_ONCE], index[own] - first)
        return found

    def by_distance(self, distance: Tensor, members: Tensor, index: Tensor) -> Tensor:
        """t and v [2, n]; NaN where the train does not get to."""

        def ask(distance: Tensor, members: Tensor, index: Tensor) -> Tensor:
            profile = self._profile(members)
            reached = (distance >= 0) & (distance <= profile.reach[index] * (1 + SLACK))
            return torch.where(reached, torch.stack(profile.at(index, torch.where(reached, distance, 0))), torch.nan)

        return self._in_groups(ask, distance, members, index)

    def by_time(self, points: Tensor) -> Tensor:
        """The place and v [2, n]; NaN once the train has finished or stalled. In a brake it stays at rest."""

        def ask(t: Tensor, members: Tensor, index: Tensor) -> Tensor:
            profile = self._profile(members)
            start = self.sweep.start_at(self.sweep.constants(members)) + torch.zeros_like(members[0])
            last = profile.last_time()[index]
            distance = profile.distance(index, torch.minimum(t, last))
            v = torch.where(t <= last * (1 + SLACK), profile.at(index, distance)[1], 0)
            known = (t <= last * (1 + SLACK)) | self._braked(profile, members)[index]
            return torch.where(known, torch.stack([self.sweep.geometry.place(start[index] + distance), v]), torch.nan)

        if points.requires_grad or torch.compiler.is_exporting():
            return self._in_groups(ask, points[0], points, torch.arange(points.shape[1], device=points.device))
        members, index = torch.cat([0 * points[:1], points[1:]]).unique(dim=1, return_inverse=True)
        return self._in_groups(ask, points[0], members, index)

    def _braked(self, profile: Profile, members: Tensor) -> Tensor:
        """For each member, whether it comes to rest in a brake that is meant to stop it."""
        c, found = self.sweep.constants(members), torch.zeros_like(profile.stalls)
        s = self.sweep.geometry.wrapped(self.sweep.start_at(c) + profile.reach, c)
        for section in self.sweep.train.sections:
            found = found | ((section.start <= s) & (s <= section.end) & (section.speed(c) == 0))
        return found & profile.stalls

    @torch.no_grad()
    def stalls(self, constants: np.ndarray) -> np.ndarray:
        """For constants [ranges, m], the metres along the track at which the train stalls before t_end, or NaN."""
        found = []
        rows = self.windows[0].origin.new_tensor(np.r_[constants[:1], constants])
        for members in rows.split(MEMBERS_AT_ONCE, dim=1):
            profile = self._profile(members, coarser=4)
            stalls = profile.stalls & ~self._braked(profile, members) & (profile.last_time() <= self.t_end)
            found.append(
                torch.where(stalls, profile.reach + self.sweep.start_at(self.sweep.constants(members)), torch.nan)
            )
        return torch.cat(found).numpy(force=True)

    @torch.no_grad()
    def ride(self, c: Mapping[str, float]) -> Ride:
        member = self._member(c)
        profile, start = self._profile(member), float(self.sweep.start_at(c))
        last = float(profile.last_time())
        end, outcome = min(last, self.t_end), None
        if last <= self.t_end and profile.stalls:
            outcome = STOPPED if self._braked(profile, member) else STALLED
        elif last <= self.t_end and profile.reach >= profile.finish * (1 - SLACK):
            outcome = FINISHED

        def state(t: np.ndarray) -> np.ndarray:
            index = torch.zeros(len(t), dtype=torch.long, device=member.device)
            distance = profile.distance(index, member.new_tensor(t.clip(0, end)))
            return torch.stack([start + distance, profile.at(index, distance)[1]]).numpy(force=True)

        return Ride(state, self._legs(profile, c, end), end, outcome)

    def _legs(self, profile: Profile, c: Mapping[str, float], end: float) -> list[Leg]:
        """Those of a profile's one member up to the time `end`, as its speeds tell them."""
        train, start = self.sweep.train, float(self.sweep.start_at(c))
        speeds = (2 * profile.energy[0, :, 1].clamp_min(0)).sqrt()
        legs: list[Leg] = []
        zone = train.zone(start, 1, c)
        for distance, t, v in zip(
            profile.starts.tolist(), profile.departures[0].tolist(), speeds.tolist(), strict=True
        ):
            if t >= end:
                break
            if start + distance >= zone["high"] - SLACK:
                zone = train.zone(start + distance, 1, c)
            mode = UNTRACKED | {"direction": 1.0, "section": zone["section"]}
            if section := self.sweep.section(mode):
                shortfall = section.shortfall(v, 1, c) / train.speed
                acts = shortfall > 0 and section.force is not None
                mode["grip"] = HELD if abs(shortfall) < 1e-9 else FORCED if acts else FREE
            if legs and mode != legs[-1].mode:
                legs[-1] = legs[-1]._replace(end=t)
            if not legs or mode != legs[-1].mode:
                legs.append(Leg(t, end, mode, None))
        return legs
