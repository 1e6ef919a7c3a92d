"""An initial-value problem by SciPy's DOP853, or by LSODA if it is stiff, up to its first event."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pinns.references.stiff import Rates, choose_integrator

Guards = Callable[[float, np.ndarray], dict[str, float]]


class Motion(NamedTuple):
    state: Callable[[np.ndarray], np.ndarray]  # t [n] -> y [variables, n]; after an event, y stays as it was
    end: float
    event: str | None


def classical_motion(rates: Rates, guards: Guards, start: np.ndarray, t_end: float, rtol: float = 1e-12) -> Motion:
    def event(name: str) -> Callable[[float, np.ndarray], float]:
        def guard(t: float, y: np.ndarray) -> float:
            return guards(t, y)[name] or np.finfo(float).tiny  # zero is not yet negative

        guard.terminal, guard.direction = True, -1  # type: ignore[attr-defined]
        return guard

    names = list(guards(0.0, start))
    events = [event(name) for name in names]
    found = choose_integrator(rates, (0, t_end), start, events=events).solve(
        rates, (0, t_end), start, rtol, events=events
    )
    end = float(found.t[-1])
    happened = next((name for name, times in zip(names, found.t_events, strict=True) if len(times)), None)

    def state(t: np.ndarray) -> np.ndarray:
        if not found.success:
            return np.full((len(start), len(t)), np.nan)
        return found.sol(np.minimum(t, end))

    return Motion(state, end, happened)
