"""Classical solutions of a system of equations. Each yields ever finer ones, so that its error can be told."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pinns.problems.equations.problem import Grid, Problem
from pinns.references import boundary_value, lines
from pinns.references.explicit import Explicit, inside, stops_in_time
from pinns.references.radau import Radau
from pinns.references.stiff import choose_integrator

OF_START, OF_PEAK = 1e-2, 0.1  # of a variable's size, as far as it is known: below this, errors count as absolute


class Reference(NamedTuple):
    name: str
    applies: Callable[[Problem], bool]
    solutions: Callable[[Problem, Grid, float], Iterator[np.ndarray]]  # for a tolerance: [variables, then the grid]


def reference_for(problem: Problem) -> Reference | None:
    return next((reference for reference in REFERENCES if reference.applies(problem)), None)


def _is_initial_value(problem: Problem) -> bool:
    if len(problem.box) != 1 or problem.time is None:
        return False
    explicit = Explicit(problem, 0)
    return all(problem.given_start(each.of, len(each.by)) for each in explicit.lower) and explicit.exists()


def _is_rough_initial_value(problem: Problem) -> bool:
    return _is_initial_value(problem) and problem.features[0].is_rough


def _start(problem: Problem, explicit: Explicit) -> np.ndarray:
    formulas = [problem.given_start(each.of, len(each.by)) for each in explicit.lower]
    return np.array([problem.on_grid(formula, [np.array(problem.box[0][:1])])[0] for formula in formulas if formula])


def _initial_value(problem: Problem, grid: Grid, tolerance: float) -> Iterator[np.ndarray]:
    explicit, (times,) = Explicit(problem, 0), grid
    stops, start = stops_in_time(problem, times[-1]), _start(problem, explicit)

    def rates(span: tuple[float, float], t: float, y: np.ndarray) -> np.ndarray:
        at = inside(t, span) if t in span else t
        return explicit.rates(explicit.along(np.array([at]), y[:, None]))[:, 0]

    integrator = choose_integrator(partial(rates, (stops[0], stops[-1])), stops, start)
    for rtol in (1e-8, 1e-10, 1e-11, 1e-13):
        if rtol > max(tolerance / 100, 1e-11):
            continue
        y, found = start, np.empty((len(start), len(times)))
        for span in pairwise(stops):
            solved = integrator.solve(partial(rates, span), span, y, rtol)
            if not solved.success:
                return
            y, within = solved.y[:, -1], (span[0] <= times) & (times <= span[1])
            if within.any():
                found[:, within] = solved.sol(times[within])
        yield explicit.values(times, found)


def _rough_initial_value(problem: Problem, grid: Grid, tolerance: float) -> Iterator[np.ndarray]:
    explicit, (times,) = Explicit(problem, 0), grid
    stops, start = np.array(stops_in_time(problem, times[-1])), _start(problem, explicit)

    def rates(t: np.ndarray, y: np.ndarray) -> np.ndarray:
        return explicit.rates(explicit.along(t, y))

    def jacobian(t: float, y: np.ndarray) -> np.ndarray:
        nudges = lines.NUDGE * (np.abs(y) + sizes)
        found = rates(np.full(len(y) + 1, t), np.c_[y, y[:, None] + np.diag(nudges)])
        return np.nan_to_num((found[:, 1:] - found[:, :1]) / nudges)

    sizes = np.where(start != 0, np.abs(start), np.abs(start).max() or 1) * OF_START
    for rtol in np.maximum(min(tolerance, 1e-3) / np.array([1e1, 1e2, 1e4, 1e6]), 1e-13):
        try:
            found = Radau(rates, jacobian, rtol, sizes).solve(stops.tolist(), start, times)
        except RuntimeError:
            return
        yield explicit.values(times, found)
        peaks = np.abs(found).max(1)
        sizes = OF_PEAK * np.maximum(peaks, 1e-9 * (peaks.max() or 1))
        stops = np.union1d(stops, (stops[1:] + stops[:-1]) / 2)  # or else the next might take the very same steps


REFERENCES = [
    Reference("Radau's method", _is_rough_initial_value, _rough_initial_value),
    Reference("SciPy's solve_ivp", _is_initial_value, _initial_value),
    Reference("SciPy's solve_bvp", boundary_value.applies, boundary_value.solutions),
    Reference("the method of lines", lines.applies, lines.solutions),
]
