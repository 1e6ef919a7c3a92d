"""Where the initial data jump, or are so steep that they act as a jump."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from pinns.problems.constants import Named

if TYPE_CHECKING:
    from pinns.problems.laws.problem import Problem

CELLS = 4096
REACH = 24  # the most cells on either side of a steep front
MOST = 12


def find_fronts(problem: Problem, settings: Sequence[Named]) -> list[tuple[float, float]]:
    """The position and half-width of each front: the user's breaks, the edges, and those found in the data."""
    (low, high), c = problem.support, problem.nominal
    cell, sharp = (high - low) / CELLS, 1e-12 * max(high - low, abs(low), abs(high))

    x = torch.linspace(low + sharp, high - sharp, CELLS + 1, dtype=torch.float64)

    def change(left: torch.Tensor, right: torch.Tensor, c: Named = c) -> torch.Tensor:
        return ((problem.data(right, c) - problem.data(left, c)) / problem.scale).abs().amax(0)

    def step(at: float, half: float, c: Named = c) -> float:
        return float(change(x.new_tensor([at - half]), x.new_tensor([at + half]), c))

    edges = [low] if problem.periodic else [low, high]
    fronts = [(at, sharp) for at in problem.initial.breaks]
    fronts += [(at, sharp) for at in edges if any(step(at, sharp, c) > 1e-4 for c in settings)]
    changes = change(x[:-1], x[1:])
    for at, _ in fronts:
        changes[(x[:-1] - sharp <= at) & (at <= x[1:] + sharp)] = 0
    found = 0
    for _ in range(4 * MOST):
        k = int(changes.argmax())
        if changes[k] < 1e-3 or found == MOST:
            break
        left, right = x[k : k + 1], x[k + 1 : k + 2]
        while right - left > sharp:  # close in on the larger half of the change
            middle = (left + right) / 2
            left, right = (left, middle) if change(left, middle) > change(middle, right) else (middle, right)
        at, half = float(right), sharp
        if step(at, half) < 1e-3:
            halves = [REACH * cell / 3**k for k in range(4, -1, -1)]  # the narrowest that holds nearly all of it
            half = next((h for h in halves if step(at, 3 * h) < 1.1 * step(at, h)), halves[-1])
            at = _centre(problem, at, half)
            beside = max(step(at - 2 * half, half), step(at + 2 * half, half))
            alone = all(abs(at - other) > 2 * half for other, _ in fronts)
            changes[max(k - REACH, 0) : k + REACH] = 0
            if not (alone and step(at, half) > max(0.03, 3 * beside)):
                continue
        changes[k] = 0
        fronts.append((at, half))
        found += 1
    return sorted(fronts)


def _centre(problem: Problem, near: float, half: float) -> float:
    x = torch.linspace(near - half, near + half, 2001, dtype=torch.float64)
    weight = (problem.data(x, problem.nominal) / problem.scale).diff().square().sum(0)
    return float((weight * (x[1:] + x[:-1]) / 2).sum() / weight.sum().clamp_min(1e-300))
