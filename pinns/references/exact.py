"""Exact entropy solutions, for the problems that have one in reach."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from pinns.problems.constants import Named
from pinns.problems.laws.builtin import Euler, ShallowWater
from pinns.problems.laws.law import wave_speeds
from pinns.problems.laws.probing import linspace
from pinns.problems.laws.problem import Problem
from pinns.references import riemann

Exact = Callable[[float, Tensor], Tensor]
SAMPLES = 40_001


def exact_solution(problem: Problem, c: Named) -> Exact | None:
    """(t, x [n]) -> conserved quantities [variables, n], or None if finite volumes must serve."""
    x = torch.cat([linspace(*problem.x_range, SAMPLES), problem.initial.knots]).sort().values
    q = problem.data(x, c)
    if problem.still:
        return lambda t, x: problem.data(x, c)
    if any(edge.kind in ("wall", "inflow") for edge in problem.edges):
        return None
    one_jump = not problem.periodic and len(problem.fronts) == 1 and int((q.diff() != 0).any(0).sum()) <= 1
    if len(q) == 1:
        speeds = wave_speeds(partial(problem.flux, c=c), linspace(float(q.min()), float(q.max()), 2001)[None])[:, 0]
        convex, concave = ((sign * speeds.diff()).min() >= -1e-12 * problem.speed for sign in (1, -1))
        if convex or concave or one_jump:
            lowest = bool(convex or (not concave and q[0, 0] > q[0, -1]))
            return _characteristics(problem, c, lowest, float(speeds.min()), float(speeds.max()))
    solver = {ShallowWater: riemann.shallow_water, Euler: riemann.euler}.get(type(problem.law))
    left, right = problem.initial(x[[0, -1]], c).T.tolist()
    if solver is None or not one_jump or (len(q) == 3 and 0 in (*left[::2], *right[::2])):
        return None
    (constant,) = (float(c[name]) for name in problem.law.constants)

    def solve(t: float, x: Tensor) -> Tensor:
        xi = (x.numpy() - problem.fronts[0][0]) / t
        return problem.law.conserved(torch.from_numpy(solver(left, right, xi, constant)), c)

    return solve


def _characteristics(problem: Problem, c: Named, lowest: bool, slowest: float, fastest: float) -> Exact:
    """The Hopf-Lax formula: of the characteristics that reach x, the one with the lowest (or highest) potential.

    It holds for a convex (or concave) flux with any data, and for any flux with one jump.
    """
    (low, high), length = problem.x_range, problem.length
    first, last = low - max(fastest, 0) * problem.span - length / 9, high - min(slowest, 0) * problem.span + length / 9
    laps = range(int((first - low) // length), int((last - low) // length) + 1) if problem.periodic else [0]
    fronts = [(at + lap * length, 2 * half) for at, half in problem.fronts if half < 1e-6 * length for lap in laps]
    knots = [problem.initial.knots + lap * length for lap in laps]
    sides = torch.tensor([[at - half, at + half] for at, half in fronts], dtype=torch.float64).flatten()
    feet = torch.cat([linspace(first, last, SAMPLES * min(len(laps), 25)), *knots, sides]).unique()
    u = problem.data(feet, c)[0]
    # Fill in the states between neighbours, so that a jump sends out its whole fan.
    change = u.diff().abs() / problem.scale[0]
    steps = (change * min(SAMPLES / 4, 1e6 / max(float(change.sum()), 1))).ceil().clamp_min(1)
    ends = torch.nn.functional.pad(steps.cumsum(0), (1, 0))
    y, values = (np.interp(np.arange(int(ends[-1]) + 1), ends.numpy(), row.numpy()) for row in (feet, u))
    states = torch.from_numpy(values)[None]
    speeds = wave_speeds(partial(problem.flux, c=c), states)[:, 0].numpy()
    gain = values * speeds - problem.flux(states, c)[0].numpy()
    start = np.r_[0, np.cumsum(np.diff(y) * (values[1:] + values[:-1]) / 2)]

    def solve(t: float, x: Tensor) -> Tensor:
        order = np.argsort(x.numpy())
        wanted, arrived, potential = x.numpy()[order], y + t * speeds, (start + t * gain) * (1 if lowest else -1)
        best, found = np.full(len(x), np.inf), np.zeros(len(x))
        turns = np.flatnonzero(np.diff(np.diff(arrived) >= 0)) + 1
        for a, b in pairwise([0, *turns, len(y) - 1]):
            run, reached = slice(a, b + 1), slice(*np.searchsorted(wanted, arrived[[a, b]]))
            if reached.start < reached.stop:
                offer = np.interp(wanted[reached], arrived[run], potential[run])
                state = np.interp(wanted[reached], arrived[run], values[run])
                found[reached] = np.where(offer < best[reached], state, found[reached])
                best[reached] = np.minimum(offer, best[reached])
        return torch.from_numpy(found[np.argsort(order)])[None]

    return solve
