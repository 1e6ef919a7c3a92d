"""Time and speed against distance, from the kinetic energy at the ends and the middle of short cells."""

import torch
from torch import Tensor

from pinns.ansatz.arrival import last_below

STILL = 1e-18  # J/kg; it keeps square roots differentiable
NEWTON_STEPS = 3


class Profile:
    """For some members of a range: `energy` [members, cells, 3] is v²/2 in the cells that end at `ends` [cells].

    `finish` [members] is the distance at which each leaves the track. `reach` is how far each gets, and `stalls`
    whether it comes to rest there. Each query names its member by `index`.
    """

    def __init__(self, ends: Tensor, energy: Tensor, finish: Tensor) -> None:
        self.ends, self.energy, self.finish = ends, energy, finish
        self.starts = torch.cat([ends.new_zeros(1), ends[:-1]])
        self.widths = ends - self.starts
        durations = _duration(self.widths, *energy.unbind(-1))
        self.departures = torch.nn.functional.pad(durations[:, :-1].cumsum(1), (1, 0))
        rest = self._rest()
        self.stalls = rest < finish
        self.reach = torch.minimum(torch.minimum(rest, finish), ends[-1])

    @torch.no_grad()
    def _rest(self) -> Tensor:
        """Where the energy first falls to zero; infinite if it never does."""
        before, after = self.energy[..., :2], self.energy[..., 1:]
        share = (before / (before - after).clamp_min(STILL)).clamp(0, 1)
        places = self.starts[:, None] + self.widths[:, None] * (share + share.new_tensor([0, 1])) / 2
        return torch.where(after <= 0, places, torch.inf).amin((1, 2))

    def at(self, index: Tensor, distance: Tensor) -> tuple[Tensor, Tensor]:
        """t and v. They mean nothing beyond the member's reach."""
        cell = torch.searchsorted(self.ends, distance.detach().contiguous()).clamp_max(len(self.ends) - 1)
        first, middle, last = self.energy[index, cell].unbind(-1)
        way = distance - self.starts[cell]

        def energy(share: Tensor) -> Tensor:
            return first + share * (4 * middle - 3 * first - last + 2 * share * (first - 2 * middle + last))

        share = way / self.widths[cell]
        elapsed = _duration(way, first, energy(share / 2), energy(share))
        return self.departures[index, cell] + elapsed, _speed(energy(share))

    def last_time(self) -> Tensor:
        return self.at(torch.arange(len(self.reach), device=self.reach.device), self.reach)[0]

    def distance(self, index: Tensor, t: Tensor) -> Tensor:
        """By Newton's method, from a constant acceleration in the cell. It means nothing after the last time."""
        with torch.no_grad():
            cell = last_below(self.departures, index, t)
            first, _, last = self.energy[index, cell].unbind(-1)
            elapsed, width = t - self.departures[index, cell], self.widths[cell]
            found = self.starts[cell] + elapsed * (_speed(first) + elapsed * (last - first) / width / 2)
        for _ in range(NEWTON_STEPS):  # the last step alone carries the derivatives, which it has exactly
            found = torch.minimum(found.detach().clamp_min(0), self.reach[index].detach())
            time, v = self.at(index, found)
            found = found + (t - time) * v.detach()
        return found


def _speed(energy: Tensor) -> Tensor:
    return (2 * energy.clamp_min(STILL)).sqrt()


def _duration(way: Tensor, first: Tensor, middle: Tensor, last: Tensor) -> Tensor:
    """Extrapolated from one and two steps of constant acceleration, so it is right from rest and to rest too."""
    start, halfway, end = _speed(first), _speed(middle), _speed(last)
    return way * (4 / (start + halfway) + 4 / (halfway + end) - 2 / (start + end)) / 3
