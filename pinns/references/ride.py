"""A ride by SciPy's DOP853, from event to event."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pinns.problems.tracks.track import Track
from pinns.problems.tracks.train import Leg, Onward, Ride, Train, longest_step, on_spline

STEP_CELLS = 32  # of the track, which a step may cross; a feature that the cells resolve is wider than its stages' gaps
MOST_LEGS = 100_000


def classical_ride(
    train: Train, track: Track, s0: float, t_end: float, c: Mapping[str, float], rtol: float = 1e-12
) -> Ride:
    train, stride = on_spline(train, track), track.stride(STEP_CELLS)
    onward = train.set_off(0.0, s0, c["v0"], c)
    t, event = 0.0, None
    legs: list[Leg] = []
    solutions = []
    while not onward.outcome and t < t_end and len(legs) < MOST_LEGS:
        values = {**c, **onward.mode}
        found, ending = _leg(train, stride, (t, t_end), onward, values, rtol)
        legs.append(Leg(t, float(found.t[-1]), onward.mode, event))
        solutions.append(found.sol)
        t, event, (s, v) = legs[-1].end, ending, found.y[:, -1].tolist()
        if event is None:
            onward = Onward(s, v, onward.mode)
            break
        onward = train.set_off(t, s, v, values, event)

    def state(times: np.ndarray) -> np.ndarray:
        states = np.repeat([[onward.s], [onward.v]], len(times), axis=1).astype(float)
        index = np.searchsorted([leg.end for leg in legs], times)
        for k in np.unique(index[index < len(legs)]):
            states[:, index == k] = solutions[k](times[index == k])
        return states

    return Ride(state, legs, t, onward.outcome)


def _leg(
    train: Train, stride: Callable[[float], float], span: tuple[float, float], start: Onward, c: dict, rtol: float
) -> tuple[Any, str | None]:
    """SciPy's solution in one mode, and the event that ended it."""
    from scipy.integrate import DOP853, solve_ivp

    class Bounded(DOP853):
        """On level track the error estimate is zero, and steps would grow until they passed over a hill."""

        def step(self) -> str | None:
            self.max_step = longest_step(train, stride, self.y[0], self.y[1], abs(self.f[1]) + c["g"])
            return super().step()

    def rates(t: float, y: np.ndarray) -> list[float]:
        return [y[1], train.governed(train.free(train.motion(t, y[0], y[1], c)), c)]

    def guards(t: float, y: Any) -> dict[str, float]:
        return train.guards(train.motion(t, y[0], y[1], c))

    def event(name: str) -> Callable[[float, np.ndarray], float]:
        def guard(t: float, y: np.ndarray) -> float:
            return float(guards(t, y)[name]) if t > span[0] else 1.0  # a leg may start right on a mark

        guard.terminal = True  # type: ignore[attr-defined]
        return guard

    names = list(guards(span[0], start))
    events = [event(name) for name in names]
    found = solve_ivp(rates, span, [start.s, start.v], Bounded, None, True, events, rtol=rtol, atol=rtol / 10)
    return found, next((name for name, times in zip(names, found.t_events, strict=True) if len(times)), None)
