"""Classical solutions of a system of equations. Each yields ever finer ones, so that its error can be told."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pinns.problems.equations.problem import Grid, Problem
from pinns.references import boundary_value, lines
from pinns.references.explicit import Explicit, inside, stops_in_time
from pinns.references.stiff import choose_integrator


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


def _initial_value(problem: Problem, grid: Grid, tolerance: float) -> Iterator[np.ndarray]:
    explicit, (times,) = Explicit(problem, 0), grid
    stops = stops_in_time(problem, times[-1])
    formulas = [problem.given_start(each.of, len(each.by)) for each in explicit.lower]
    start = np.array([problem.on_grid(formula, [np.array(stops[:1])])[0] for formula in formulas if formula])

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


REFERENCES = [
    Reference("SciPy's solve_ivp", _is_initial_value, _initial_value),
    Reference("SciPy's solve_bvp", boundary_value.applies, boundary_value.solutions),
    Reference("the method of lines", lines.applies, lines.solutions),
]
