"""What can be learnt of a law by trying its flux on the given states q [variables, n]."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pinns.errors import InputError, require
from pinns.problems.laws.law import flux_jacobian, wave_speeds

Flux = Callable[[Tensor], Tensor]


def linspace(low: float, high: float, size: int) -> Tensor:
    return torch.linspace(low, high, size, dtype=torch.float64)


def find_fence(flux: Flux, q: Tensor) -> tuple[Tensor, Tensor] | None:
    """Lower and upper bounds [variables, 1], on the sides where the flux stops being a number, if any."""

    def fails(k: int, low: float, high: float) -> bool:
        states = q[:, q[k].argmax(), None].repeat(1, 66)
        states[k] = torch.cat([linspace(low, high, 65), linspace(0, 0, 1).clamp(low, high)])
        return not flux(states).isfinite().all()

    lower, upper = torch.full_like(q[:, :1], -math.inf), torch.full_like(q[:, :1], math.inf)
    for k, row in enumerate(q):
        least, most = float(row.min()), float(row.max())
        size = max(most - least, abs(most), abs(least))
        if fails(k, least - 1.5 * size, least):
            above_zero = least >= 0 and len(q) > 1 and not fails(k, 1e-3 * most, most)
            lower[k] = min(1e-3 * most, least / 10 or math.inf) if above_zero else least
        if fails(k, most + 1e-9 * size, most + size):
            upper[k] = most
    return (lower, upper) if lower.isfinite().any() or upper.isfinite().any() else None


def has_contact(flux: Flux, q: Tensor, scale: Tensor, speed: float) -> bool:
    """Whether some wave's speed does not change across it. Such a wave spreads as the root of epsilon."""
    q = q.mean(1, keepdim=True)
    speeds, waves = (part.real for part in torch.linalg.eig(flux_jacobian(flux, q)[0].nan_to_num(0, 0, 0)))
    nudged = wave_speeds(flux, q + 1e-3 * waves / (waves / scale).norm(dim=0))
    return bool((nudged - speeds[:, None]).abs().amin() < 1e-9 * speed)


class Sizes(NamedTuple):
    speed: float  # the largest wave speed to expect
    given_speeds: Tensor  # [n, variables]
    scale: Tensor  # [variables, 1], the size of changes


def find_sizes(flux: Flux, given: Tensor, least_speed: float) -> Sizes:
    """It also refuses a law that is not hyperbolic on the given states. A scalar law is tried on all between them."""
    q = linspace(float(given.min()), float(given.max()), 2001)[None] if len(given) == 1 else given
    require(flux(q).shape == q.shape, f"law: flux must return {len(q)} rows of values, one for each variable")
    matrices, speeds = flux_jacobian(flux, q), wave_speeds(flux, q) + 0j
    faults = {
        "has no finite flux or wave speed": ~(matrices.isfinite().all((1, 2)) & flux(q).isfinite().all(0)),
        "has complex wave speeds (it is not hyperbolic)": speeds.imag.abs().amax(1) > 1e-4 * speeds.abs().max(),
    }
    for fault, bad in faults.items():
        if bad.any():
            raise InputError(f"law {fault} at the state {[float(f'{v:.4g}') for v in q[:, bad][:, 0]]}")
    speed = max(float(speeds.abs().max()), least_speed)
    if len(q) > 1:  # waves make new states: take the mean state between each pair of extremes, twice
        q = q[:, torch.cat([q.argmin(1), q.argmax(1)])].unique(dim=1)
        for _ in range(2):
            pairs = torch.cartesian_prod(*[torch.arange(q.shape[1])] * 2)
            left, right = q[:, pairs[:: 1 + len(pairs) // 200].T].unbind(1)
            q = torch.cat([q, (left + right) / 2 - (flux(right) - flux(left)) / (2 * speed)], 1)
            speed = max(speed, min(float(wave_speeds(flux, q).abs().max()), 1.5 * speed))
    spread, size = (q.amax(1) - q.amin(1))[:, None], q.abs().amax(1, keepdim=True)
    scale = torch.where(spread > 1e-9 * size, spread, 0)
    if len(q) > 1:  # a variable that starts even is still moved by the others
        scale = torch.maximum(scale, matrices.abs().mean(0) @ spread / speed / 10)
    return Sizes(speed, speeds.real, torch.where(scale > 0, scale, torch.where(size > 0, size, 1)))
