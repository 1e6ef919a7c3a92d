"""WENO5 finite volumes with the Lax-Friedrichs flux and third-order Runge-Kutta, for any flux and edges."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from pinns.problems.constants import Named
from pinns.problems.laws.probing import linspace
from pinns.problems.laws.problem import Problem

COURANT = 0.7


@torch.inference_mode()
def finite_volume(problem: Problem, c: Named, times: Sequence[float], cells: int) -> Tensor:
    """Cell means [times, variables, cells] of the conserved quantities on x_range."""
    (low, high), dx = problem.x_range, problem.length / cells
    # An open edge is moved out until nothing can return from it in time.
    wide, reach = problem.extent(problem.speed), problem.speed * problem.span / 2
    before, after = (math.ceil(min(gap, reach) / dx - 1e-9) for gap in (low - wide[0], wide[1] - high))
    total = before + cells + after
    gauss = (torch.arange(8 * total)[:, None] + 0.5 + linspace(-1, 1, 2) / 12**0.5).flatten() / 8
    x = low + dx * (gauss - before)
    q = problem.data(x, c).view(-1, total, 16).mean(2)
    t, steps, found, speed = problem.t_range[0], 0, [], problem.speed

    def rate(q: Tensor, t: float) -> Tensor:
        scaled = _pad(problem, q, t, c) / problem.scale
        left, right = _reconstruct(torch.stack([scaled, scaled.flip(1)])[..., :-1]) * problem.scale
        right = right.flip(1)
        both = problem.flux(torch.cat([left, right], 1), c).unflatten(1, (2, -1)).sum(1)
        return (both - speed * (right - left)).diff() / (-2 * dx)

    for end in times:
        while t < end:
            if len(q) > 1 and steps % 16 == 0:
                speed = min(max(problem.speed, 1.05 * problem.fastest(q[:, :: 1 + total // 800], c)), 4 * problem.speed)
            dt = min(COURANT * dx / speed / (1 if steps > 16 else 2), end - t)
            first = q + dt * rate(q, t)
            second = 0.75 * q + 0.25 * (first + dt * rate(first, t + dt))
            q = (q + 2 * (second + dt * rate(second, t + dt / 2))) / 3
            t, steps = end if dt == end - t else t + dt, steps + 1
        found.append(q[:, before : before + cells])
    return torch.stack(found)


def _pad(problem: Problem, q: Tensor, t: float, c: Named) -> Tensor:
    """Three ghost cells at each end."""
    if problem.periodic:
        return torch.cat([q[:, -3:], q, q[:, :3]], 1)
    left, right = (
        last.expand(-1, 3) if edge.kind == "open" else problem.outside(edge, near.flip(1), q.new_full((3,), t), c)
        for edge, near, last in zip(problem.edges, (q[:, :3], q[:, -3:]), (q[:, :1], q[:, -1:]), strict=True)
    )
    return torch.cat([left, q, right], 1)


def _reconstruct(values: Tensor) -> Tensor:
    """The value at the right face of each cell that has two neighbours on either side."""
    slopes = values.diff()
    a, b, c, d = (slopes[..., k : slopes.shape[-1] - 3 + k] for k in range(4))
    bends = 13 / 3 * slopes.diff().square() + 1e-8
    sides = (3 * b - a, b + c, 3 * c - d)
    rough = [torch.addcmul(bends[..., k : bends.shape[-1] - 2 + k], side, side) for k, side in enumerate(sides)]
    left, middle, right = (share / r.square() for share, r in zip((1, 6, 3), rough, strict=True))
    change = left * (5 * b - 2 * a) + middle * (b + 2 * c) + right * (4 * c - d)
    return values[..., 2:-2] + change / (6 * (left + middle + right))
