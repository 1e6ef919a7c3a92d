"""An initial-value problem by SciPy's DOP853, or by LSODA if it is stiff, up to its first event."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pinns.references.stiff import Rates, choose_integrator

Guards = Callable[[float, np.ndarray], dict[str, float]]


class Motion(NamedTuple):
    state: Callable[[np.ndarray], np.ndarray]  # t [n] -> y [variables, n]; after an event, y stays as it was
    end: float
    event: str | None


def classical_motion(
    rates: Rates, guards: Guards, start: np.ndarray, stops: Sequence[float], rtol: float = 1e-12
) -> Motion:
    """From the first of `stops` to the last. No step crosses one."""

    def event(name: str) -> Callable[[float, np.ndarray], float]:
        def guard(t: float, y: np.ndarray) -> float:
            return guards(t, y)[name] or np.finfo(float).tiny  # zero is not yet negative

        guard.terminal, guard.direction = True, -1  # type: ignore[attr-defined]
        return guard

    names = list(guards(0.0, start))
    events = [event(name) for name in names]
    integrator, legs = choose_integrator(rates, stops, start, events=events), []
    for span in pairwise(stops):
        found = integrator.solve(rates, span, start, rtol, events=events)
        legs.append(found.sol)
        start = found.y[:, -1]
        if found.status:
            break
    end = float(found.t[-1])
    happened = next((name for name, times in zip(names, found.t_events, strict=True) if len(times)), None)

    def state(t: np.ndarray) -> np.ndarray:
        t, states = np.minimum(t, end), np.full((len(start), len(t)), np.nan)
        for leg in legs if found.success else []:
            if (inside := (leg.t_min <= t) & (t <= leg.t_max)).any():
                states[:, inside] = leg(t[inside])
        return states

    return Motion(state, end, happened)
