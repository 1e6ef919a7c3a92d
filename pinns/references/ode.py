"""An initial-value problem by SciPy's DOP853, or by LSODA if it is stiff, up to its first event."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pinns.numerics.pulses import Pulse
from pinns.references.stiff import Rates, choose_integrator

Guards = Callable[[float, np.ndarray], dict[str, float]]


class Motion(NamedTuple):
    state: Callable[[np.ndarray], np.ndarray]  # t [n] -> y [variables, n]; after an event, y stays as it was
    end: float
    event: str | None


def classical_motion(
    rates: Callable[[Tensor, Tensor], Tensor],
    guards: Callable[[Tensor, Tensor], dict[str, Tensor]],
    start: Tensor,
    pulses: Sequence[Pulse],
    t_end: float,
    rtol: float,
) -> Motion:
    """`rates` and `guards` take t [n] and y [variables, n]. No step passes over one of the `pulses`."""

    def tensors(t: float, y: np.ndarray) -> tuple[Tensor, Tensor]:
        return start.new_tensor([t]), start.new_tensor(y)[:, None]

    near_pulses = {pulse.peak + side * pulse.width for pulse in pulses for side in (-2, 0, 2)}
    return _integrate(
        lambda t, y: rates(*tensors(t, y))[:, 0].numpy(force=True),
        lambda t, y: {name: float(guard) for name, guard in guards(*tensors(t, y)).items()},
        start.numpy(force=True),
        [0.0, *sorted(t for t in near_pulses if 0 < t < t_end), t_end],
        rtol,
    )


def _integrate(rates: Rates, guards: Guards, start: np.ndarray, stops: Sequence[float], rtol: float) -> Motion:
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
