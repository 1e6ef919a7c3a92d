"""SciPy's solver for an initial-value problem, chosen and scaled by a rough first pass."""

import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

Rates = Callable[[float, np.ndarray], np.ndarray]

ROUGH = 1e-6
STIFF_STEP = 20  # times the fastest decay time. No explicit solver could take such a step
LOOKS = 20  # at the rates' Jacobian


class Integrator(NamedTuple):
    method: str
    sizes: np.ndarray  # of the variables: below them, errors count as absolute

    def solve(self, rates: Rates, span: tuple[float, float], start: np.ndarray, rtol: float, **options: Any) -> Any:
        from scipy.integrate import solve_ivp

        return solve_ivp(rates, span, start, self.method, None, True, rtol=rtol, atol=rtol * self.sizes, **options)


def choose_integrator(rates: Rates, stops: Sequence[float], start: np.ndarray, **options: Any) -> Integrator:
    """LSODA if the problem is stiff anywhere, and else DOP853. No step of the first pass crosses one of the `stops`."""
    from scipy.integrate import solve_ivp

    peaks, stiff, atol = np.abs(start), False, ROUGH**2 * (np.abs(start).max() or 1)
    for span in pairwise(stops):
        with warnings.catch_warnings(action="ignore"):
            rough = solve_ivp(rates, span, start, "LSODA", rtol=ROUGH, atol=atol, **options)
        peaks, start = np.fmax(peaks, np.abs(rough.y).max(1)), rough.y[:, -1]
        stiff = stiff or (rough.njev > 0 and _took_stiff_step(rates, rough.t, rough.y, peaks))
        if rough.status:
            break
    return Integrator("LSODA" if stiff else "DOP853", np.maximum(1e-3 * peaks, 1e-12 * (peaks.max() or 1)))


def _took_stiff_step(rates: Rates, t: np.ndarray, y: np.ndarray, peaks: np.ndarray) -> bool:
    from scipy.optimize import approx_fprime

    for k in range(0, len(t) - 1, len(t) // LOOKS + 1):
        nudges = 1e-7 * (np.abs(y[:, k]) + 1e-3 * peaks) + 1e-100
        jacobian = np.atleast_2d(approx_fprime(y[:, k], lambda state, k=k: rates(t[k], state), nudges))
        decay = -np.linalg.eigvals(np.nan_to_num(jacobian)).real.min()
        if decay * (t[k + 1] - t[k]) > STIFF_STEP:
            return True
    return False
