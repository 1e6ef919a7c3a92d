"""The car's equation of motion, and its classical solution.

dv/dt = -g T_z - (k1 v + k2 v |v|) / m - friction g sign(v)
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinns.problems.tracks.track import Track

FINISHED, ROLLED_BACK, TURNED, STOPPED = "finished", "rolled back out of the start", "turned round", "stopped for good"
LEVEL = 1e-9  # a slope that does not move a car at rest
MOST_TURNS = 100_000


def acceleration(slope: Any, v: Any, direction: Any, c: Mapping[str, Any]) -> Any:
    """`direction` is the sign of v. Held fixed between turns, it keeps the equation smooth."""
    drag = (c["drag_linear"] + direction * c["drag_quadratic"] * v) * v / c["mass"]
    return -c["g"] * (slope + direction * c["friction"]) - drag


def set_off(share: float, slope: float, v: float, friction: float, closed: bool) -> tuple[int, str | None]:
    """The direction in which a car moves on, and the outcome if it does not."""
    if v == 0 and abs(slope) <= friction * (1 + 1e-6) + LEVEL:
        return 0, STOPPED
    direction = int(np.sign(v or -slope))
    if not closed and (share >= 1 if direction > 0 else share <= 0):
        return direction, FINISHED if direction > 0 else ROLLED_BACK
    return direction, None


@dataclass
class Ride:
    state: Callable[[np.ndarray], np.ndarray]  # t [n] -> distance along the track and v [2, n]
    end: float
    outcome: str | None
    turns: list[float]


def classical_ride(track: Track, s0: float, t_end: float, c: Mapping[str, float], rtol: float = 1e-12) -> Ride:
    """By DOP853, from turn to turn."""
    from scipy.integrate import solve_ivp

    def rates(_: float, y: np.ndarray) -> list[float]:
        s = y[0] % track.length if track.closed else min(max(y[0], 0), track.length)
        return [y[1], acceleration(track.slope(s), y[1], direction, c)]

    def turn(t: float, y: np.ndarray) -> float:
        return direction * y[1] if t > start else 1.0

    def leave(_: float, y: np.ndarray) -> float:
        return 1.0 if track.closed else track.length - y[0] if direction > 0 else y[0]

    turn.terminal = leave.terminal = True  # type: ignore[attr-defined]
    legs: list[Any] = []
    start, y, turns = 0.0, np.array([s0, c["v0"]]), []
    for _ in range(MOST_TURNS):
        slope = float(track.slope(track.onto(y[0])))
        direction, outcome = set_off(y[0] / track.length, slope, y[1], c["friction"], track.closed)
        if outcome:
            break
        turns += [start] * bool(legs)
        leg = solve_ivp(
            rates, (start, t_end), y, "DOP853", dense_output=True, events=[turn, leave], rtol=rtol, atol=rtol / 10
        )
        legs.append(leg.sol)
        start, y = float(leg.t[-1]), leg.y[:, -1].copy()
        if not len(leg.t_events[0]):
            outcome = (FINISHED if direction > 0 else ROLLED_BACK) if len(leg.t_events[1]) else None
            break
        y[1] = 0

    def state(t: np.ndarray) -> np.ndarray:
        found = np.repeat(y[:, None], len(t), axis=1)
        for leg in legs:
            if (inside := (leg.t_min <= t) & (t < leg.t_max)).any():
                found[:, inside] = leg(t[inside])
        return found

    return Ride(state, start, outcome, turns)
