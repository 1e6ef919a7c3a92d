"""When a ride that was solved in time first reaches a distance."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from pinns.numerics.piecewise import in_chunks

SAMPLES = 32  # in each window
BISECTIONS = 45
SLACK = 1e-6  # of the farthest distance: the finish itself is reached, whatever the rounding


def first_arrival(
    observe: Callable[[Tensor], Tensor], ends: Sequence[float], distance: Tensor, members: Tensor, index: Tensor
) -> Tensor:
    """t and v [2, n], or NaN. observe([t, then constants; n]) gives distance and v, in windows with these `ends`."""
    count = max(SAMPLES * len(ends), 256)
    times = distance.new_tensor(np.interp(np.linspace(0, len(ends), count + 1), range(len(ends) + 1), [0, *ends]))
    side = torch.where(distance < 0, -1.0, 1.0).to(distance)

    def at(t: Tensor) -> Tensor:
        return torch.cat([t[None], members[1:, index]])

    with torch.no_grad():
        grid = torch.cat([times.repeat(members.shape[1])[None], members[1:].repeat_interleave(len(times), 1)])
        sampled = in_chunks(observe, grid)[0].view(-1, len(times))
        farthest = torch.cat([sampled, -sampled]).cummax(1).values
        row, wanted = index + len(sampled) * (distance < 0), distance.abs()
        reached = wanted <= farthest[row, -1] * (1 + SLACK) + 1e-12
        wanted = torch.minimum(wanted, farthest[row, -1])
        after = last_below(farthest, row, wanted)
        low, high = times[after], times[(after + 1).clamp_max(count)]
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            short = side * in_chunks(observe, at(middle))[0] < wanted
            low, high = torch.where(short, middle, low), torch.where(short, high, middle)
        high = torch.where(wanted > 0, high, 0)
    # A Newton step of no length, which carries the derivatives.
    found, v = observe(at(high))
    miss = distance - found
    t = high + (miss - miss.detach()) / torch.where(v == 0, torch.inf, v).detach()
    return torch.where(reached, torch.stack([t, observe(at(t))[1]]), torch.nan)


def last_below(rising: Tensor, row: Tensor, values: Tensor) -> Tensor:
    """For each value, the last column of its own row of `rising` that lies below it; else 0. By bisection."""
    found, beyond = torch.zeros_like(row), torch.full_like(row, rising.shape[1])
    for _ in range(rising.shape[1].bit_length()):
        middle = (found + beyond) // 2
        below = rising[row, middle] < values
        found, beyond = torch.where(below, middle, found), torch.where(below, beyond, middle)
    return found
