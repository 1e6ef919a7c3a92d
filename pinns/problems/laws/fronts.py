"""Fronts: where the initial data jump, or are so steep that they act as a jump.

The data are scanned on an even grid. The cell with the largest change is bisected down to rounding: if the change
is still there, it is a jump. If not, it may be a steep ramp, which counts if it stands out from what lies beside it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Profile = Callable[[Tensor], Tensor]  # x [n] -> the data [variables, n], each variable scaled to a range of about 1

CELLS = 4096
MOST_FRONTS = 12  # each one is an input of the network
SMALLEST_JUMP = 1e-3  # a network absorbs a smaller one unaided
SMALLEST_EDGE_JUMP = 1e-4  # lower, since an edge keeps feeding its wave
SMALLEST_RAMP = 0.03
RAMP_CELLS = 24  # the most cells on either side of a ramp; a wider one is smooth data
RAMP_CONTRAST = 3  # a ramp changes this many times as much as the stretches beside it
RAMP_TAILS = 1.1  # a half-width holds a ramp if three times that width holds at most this much more


class Front(NamedTuple):
    place: float
    half_width: float


def find_fronts(
    profiles: Sequence[Profile], support: tuple[float, float], breaks: Sequence[float], periodic: bool
) -> list[Front]:
    """The user's breaks, the edges at which any of the `profiles` jumps, and what the first of them holds."""
    low, high = support
    rounding = 1e-12 * max(high - low, abs(low), abs(high))
    fronts = [Front(place, rounding) for place in breaks]
    for place in [low] if periodic else [low, high]:
        edge = Front(place, rounding)
        if any(_height(profile, edge) > SMALLEST_EDGE_JUMP for profile in profiles):
            fronts.append(edge)
    return sorted(fronts + _scan(profiles[0], support, rounding, fronts))


def _scan(profile: Profile, support: tuple[float, float], rounding: float, known: list[Front]) -> list[Front]:
    low, high = support
    x = torch.linspace(low + rounding, high - rounding, CELLS + 1, dtype=torch.float64)
    changes = _change(profile, x[:-1], x[1:])
    for front in known:
        changes[(x[:-1] - rounding <= front.place) & (front.place <= x[1:] + rounding)] = 0

    found: list[Front] = []
    for _ in range(4 * MOST_FRONTS):  # most candidates in wavy data come to nothing
        cell = int(changes.argmax())
        if changes[cell] < SMALLEST_JUMP or len(found) == MOST_FRONTS:
            break
        place = _bisect(profile, x[cell : cell + 1], x[cell + 1 : cell + 2], rounding)
        jump = Front(place, rounding)
        if _height(profile, jump) >= SMALLEST_JUMP:
            changes[cell] = 0
            found.append(jump)
            continue
        changes[max(cell - RAMP_CELLS, 0) : cell + RAMP_CELLS] = 0
        ramp = _ramp_near(profile, place, widest=RAMP_CELLS * ((high - low) / CELLS))
        if _stands_out(profile, ramp, known + found):
            found.append(ramp)
    return found


def _bisect(profile: Profile, left: Tensor, right: Tensor, rounding: float) -> float:
    """Close in on the half of the cell that holds the larger change."""
    while right - left > rounding:
        middle = (left + right) / 2
        if _change(profile, left, middle) > _change(profile, middle, right):
            right = middle
        else:
            left = middle
    return float(right)


def _ramp_near(profile: Profile, place: float, widest: float) -> Front:
    """The narrowest stretch that holds nearly all of the change here, centred where the slope is largest."""
    for half_width in [widest / 3**power for power in (4, 3, 2, 1, 0)]:
        inner = _height(profile, Front(place, half_width))
        with_tails = _height(profile, Front(place, 3 * half_width))
        if with_tails < RAMP_TAILS * inner:
            break
    x = torch.linspace(place - half_width, place + half_width, 2001, dtype=torch.float64)
    weight = profile(x).diff().square().sum(0)
    centre = (weight * (x[1:] + x[:-1]) / 2).sum() / weight.sum().clamp_min(1e-300)
    return Front(float(centre), half_width)


def _stands_out(profile: Profile, ramp: Front, others: Sequence[Front]) -> bool:
    width = 2 * ramp.half_width
    if any(abs(ramp.place - other.place) <= width for other in others):
        return False
    before = _height(profile, Front(ramp.place - width, ramp.half_width))
    after = _height(profile, Front(ramp.place + width, ramp.half_width))
    return _height(profile, ramp) > max(SMALLEST_RAMP, RAMP_CONTRAST * max(before, after))


def _height(profile: Profile, front: Front) -> float:
    left = torch.tensor([front.place - front.half_width], dtype=torch.float64)
    right = torch.tensor([front.place + front.half_width], dtype=torch.float64)
    return float(_change(profile, left, right))


def _change(profile: Profile, left: Tensor, right: Tensor) -> Tensor:
    return (profile(right) - profile(left)).abs().amax(0)
