"""Exact entropy solutions, for the problems that have one in reach."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from pinns.numerics import resolving
from pinns.problems.laws import riemann
from pinns.problems.laws.builtin import Euler, ShallowWater
from pinns.problems.laws.survey import Survey

Exact = Callable[[float, np.ndarray], np.ndarray]  # (t, x [n]) -> conserved quantities [variables, n]

FAN = 10_000  # characteristics for a change over the whole range of the data
MOST_FEET = 2_000_000
MOST_LAPS = 100
STRAIGHT = 1e-7  # of the largest speed: differences of the flux cannot show a smaller turn of the speed


@np.errstate(all="ignore")
def exact_solution(survey: Survey) -> Exact | None:
    """None if finite volumes must serve."""
    balance, statement = survey.balance, survey.statement
    if survey.is_still:
        return lambda t, x: survey.q[:, :1] + 0 * x
    plain = balance.uniform and not balance.sourced and not survey.signals.any()
    if not plain or any(edge.kind not in ("open", "periodic") for edge in statement.edges):
        return None
    changes = np.flatnonzero(np.diff(survey.q).any(0))
    jumps = survey.along_x.jumps(survey.x, survey.q)
    one_jump = (
        not balance.periodic
        and len(jumps) == 1
        and np.ptp(survey.x[np.r_[changes, changes + 1]]) < 1e-9 * balance.length
    )
    if balance.size == 1:
        return _scalar(survey, one_jump)
    return _riemann(survey, jumps[0]) if one_jump else None


def _riemann(survey: Survey, place: float) -> Exact | None:
    balance, c = survey.balance, survey.balance.scope(survey.x[[0, -1]], 0.0)
    left, right = survey.statement.initial(c["x"], c).T
    if survey.statement.functions.keys() & {*balance.law.constants, *balance.law.functions}:
        return None
    if type(balance.law) is ShallowWater:
        solver = partial(riemann.shallow_water, left, right, g=c["g"])
    elif type(balance.law) is Euler and left[::2].all() and right[::2].all():
        solver = partial(riemann.euler, left, right, gamma=c["gamma"])
    else:
        return None
    return lambda t, x: balance.law.conserved(solver((x - place) / t), c)


def _scalar(survey: Survey, one_jump: bool) -> Exact | None:
    balance, u = survey.balance, survey.q[0]
    speeds = _speeds(survey, np.linspace(u.min(), u.max(), 201))
    convex, concave = ((sign * np.diff(speeds)).min() >= -STRAIGHT * survey.speed for sign in (1, -1))
    too_long = balance.periodic and survey.speed * balance.t_end > MOST_LAPS * balance.length
    if too_long or not (convex or concave or one_jump):
        return None
    lowest = bool(convex or (not concave and u[0] > u[-1]))
    margin = balance.length / 9
    first = balance.x_range[0] - max(speeds.max(), 0) * balance.t_end - margin
    last = balance.x_range[1] - min(speeds.min(), 0) * balance.t_end + margin
    if not balance.periodic:
        return _characteristics(survey, np.r_[first, survey.x, last], np.r_[u[0], u, u[-1]], lowest)
    laps = np.arange((first - survey.x[0]) // balance.length, (last - survey.x[0]) // balance.length + 1)
    return _characteristics(survey, (survey.x + balance.length * laps[:, None]).ravel(), np.tile(u, len(laps)), lowest)


def _speeds(survey: Survey, u: np.ndarray) -> np.ndarray:
    balance, step = survey.balance, 1e-5 * survey.scale[0, 0]
    above, below = (balance.hold((u + sign * step)[None]) for sign in (1, -1))
    return ((balance.flux(above, survey.x[0], 0.0) - balance.flux(below, survey.x[0], 0.0)) / (above - below))[0]


def _characteristics(survey: Survey, feet: np.ndarray, u: np.ndarray, lowest: bool) -> Exact:
    """The Hopf-Lax formula: of the characteristics that reach x, the one with the lowest (or highest) potential.

    It holds for a convex (or concave) flux with any data, and for any flux with one jump.
    """
    # Fill in the states between neighbours, so that a jump sends out its whole fan.
    change = np.abs(np.diff(u)) / survey.scale[0, 0]
    steps = np.maximum(np.ceil(change * min(FAN, MOST_FEET / max(change.sum(), 1))), 1)
    ends = np.r_[0, steps.cumsum()]
    y, values = (np.interp(np.arange(ends[-1] + 1), ends, row) for row in (feet, u))
    speeds = _speeds(survey, values)
    if np.ptp(speeds) < STRAIGHT * survey.speed:  # a linear flux, whose rounding must not fold the jumps
        return lambda t, x: np.interp(x - t * speeds.mean(), feet, u)[None]
    gain = values * speeds - survey.balance.flux(values[None], survey.x[0], 0.0)[0]
    start = resolving.integral(y, values)

    def solve(t: float, x: np.ndarray) -> np.ndarray:
        order = np.argsort(x)
        wanted, arrived, potential = x[order], y + t * speeds, (start + t * gain) * (1 if lowest else -1)
        best, found = np.full(len(x), np.inf), np.zeros(len(x))
        turns = np.flatnonzero(np.diff(np.diff(arrived) >= 0)) + 1
        for a, b in pairwise([0, *turns, len(y) - 1]):
            run, reached = slice(a, b + 1), slice(*np.searchsorted(wanted, arrived[[a, b]]))
            if reached.start < reached.stop:
                offer = np.interp(wanted[reached], arrived[run], potential[run])
                state = np.interp(wanted[reached], arrived[run], values[run])
                found[reached] = np.where(offer < best[reached], state, found[reached])
                best[reached] = np.minimum(offer, best[reached])
        return found[np.argsort(order)][None]

    return solve
