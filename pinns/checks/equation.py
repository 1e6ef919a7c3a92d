"""The check for a system of equations: against `exact`, or a classical solver, or else only against a second fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Protocol

import numpy as np
from torch import Tensor

from pinns.ansatz.fields.field import Field
from pinns.ansatz.timeline import Timeline
from pinns.checks.equation_plots import View, draw
from pinns.checks.grid import Fit, evaluate, grid
from pinns.checks.outcome import Outcome, worst_case
from pinns.numerics.formula import Formula
from pinns.problems.equations.problem import Problem
from pinns.references.equations import reference_for

CELLS = {1: 1500, 2: 120, 3: 24}  # even ones along each coordinate; as many again follow the fit's own cells
COMPARISONS = 8192
CONFIRMED = 0.2  # of the tolerance: two classical solutions this close end the search for a finer one
UNBALANCED = 0.03  # equations that fail by this share of their terms are not solved at all
NOTHING = 1e-14  # of the largest variable: one that is smaller is rounding, and is judged against the largest
REMEDY = (
    "Errors that grow, as in chaos, need a lower tolerance or a shorter span. If the solution jumps, use "
    "pinns.ShockPINN; if it blows up or is not unique, no solver can pass."
)


class EquationFit(Fit, Protocol):
    problem: Problem
    exact: dict[str, Formula]
    timeline: Timeline[Field]
    second_fit: Tensor | None


class Cells:
    """The midpoint rule on cells that are no wider than an even grid's, nor much wider than the fit's own."""

    def __init__(self, model: EquationFit) -> None:
        self.edges, most = [], CELLS[len(model.domain)]
        for k, (low, high) in enumerate(model.solved().values()):
            own = np.unique(np.concatenate([window.axes[k].edges for window in model.timeline.windows]))
            finer = np.interp(np.linspace(0, len(own) - 1, most + 1), np.arange(len(own)), own).clip(low, high)
            edges = np.union1d(np.linspace(low, high, most + 1), finer)
            self.edges.append(edges[np.diff(edges, prepend=-np.inf) > 1e-12 * (np.abs(edges) + 1e-9 * (high - low))])
        self.grid = [(edges[1:] + edges[:-1]) / 2 for edges in self.edges]
        self.weights = reduce(np.multiply.outer, [np.diff(edges) / np.ptp(edges) for edges in self.edges])

    def points(self, ranging: list[float]) -> np.ndarray:
        mesh = np.meshgrid(*self.grid, *([value] for value in ranging), indexing="ij")
        return np.stack(mesh).reshape(len(mesh), -1)

    def distances(self, found: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return _distances(found, reference, self.weights)


def _distances(found: np.ndarray, reference: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The relative L2 distance of each variable."""
    gaps, sizes = (
        np.sqrt((each**2 * weights).reshape(len(found), -1).sum(1)) for each in (found - reference, reference)
    )
    largest = np.nan_to_num(sizes).max()
    return gaps / np.where(sizes > NOTHING * largest, sizes, largest or 1)


def comparison_points(problem: Problem) -> np.ndarray:
    """Where a second fit is kept."""
    low, high = np.transpose(problem.box)[..., None]
    return low + (high - low) * np.random.default_rng(0).random((len(low), COMPARISONS))


def distance_from_second_fit(model: EquationFit) -> float | None:
    if model.second_fit is None or model.solved() != model.domain:
        return None
    found = evaluate(model, comparison_points(model.problem))
    return float(_distances(model.second_fit.numpy(force=True), found, np.array(1 / COMPARISONS)).max())


@dataclass
class Case:
    """The fit and its reference at one value of the constants."""

    constants: dict[str, float]
    found: np.ndarray
    reference: np.ndarray | None = None  # a variable that `exact` lacks is as it was found
    errors: Mapping[str, float] | None = None
    reference_error: float = 0.0
    source: str = "no classical solver applies, and there is no `exact`"  # or what the reference is

    @property
    def error(self) -> float:
        return float(np.max(list(self.errors.values()))) if self.errors else 0.0


def check_equations(model: EquationFit) -> Outcome:
    if model.timeline.windows[0].end == model.timeline.windows[0].start:
        return Outcome(None, remedy=REMEDY)
    cells = Cells(model)
    case, constants, among = worst_case(model.constants, partial(_case, model, cells), _severity)
    ranging = {name: constants[name] for name in model.constants.ranges}
    points = grid(model, constants)
    view = View(list(model.domain), model.variables, model.problem.time, cells.edges, ranging)
    outcome = Outcome(
        None,
        case.source,
        table=dict(zip([*model.domain, *ranging, *model.variables], [*points, *evaluate(model, points)], strict=True)),
        draw=partial(draw, view, case.found, case.reference),
        remedy=REMEDY,
    )
    if case.errors:
        outcome.error, outcome.reference_error = case.error, case.reference_error
        outcome.measure = f"relative L2 against {case.source}{among}"
        outcome.errors = {f"l2_{name}": error for name, error in case.errors.items()}
    _add_own_evidence(model, outcome)
    return outcome


def _severity(case: Case) -> float:
    """Over ranges, one value without a reference leaves the whole unchecked."""
    return case.error if case.errors else 1e-300


def _case(model: EquationFit, cells: Cells, constants: dict[str, float]) -> Case:
    problem = Problem(model.problem.system, constants)
    points = cells.points([constants[name] for name in model.constants.ranges])
    case = Case(constants, evaluate(model, points).reshape(-1, *cells.weights.shape))
    if model.solved() != model.domain:
        return case
    if model.exact:
        reference = case.found.copy()
        for name, formula in model.exact.items():
            reference[model.variables.index(name)] = problem.on_grid(formula, cells.grid)
        names = list(model.exact)
        source = "`exact`" if len(names) == len(model.variables) else f"`exact`, which has only {', '.join(names)}"
        return _compared(problem, cells, replace(case, source=source), reference, names)
    if (own := model.reference(points[: len(model.domain)], constants)) is not None:
        reference = np.reshape(own, case.found.shape)
        return _compared(problem, cells, replace(case, source="the reference"), reference, model.variables)
    return _against_solver(problem, cells, case, model.tolerance)


def _against_solver(problem: Problem, cells: Cells, case: Case, tolerance: float) -> Case:
    solver = reference_for(problem)
    if solver is None:
        return case
    finest, change = None, np.inf
    for values in solver.solutions(problem, cells.grid, tolerance):
        change = np.inf if finest is None else float(cells.distances(finest, values).max())
        finest = values
        if change <= CONFIRMED * tolerance:
            break
    if finest is None or not np.isfinite(change):
        return replace(case, source=f"{solver.name} found no solution")
    # Each level at least halves the error, so the last change bounds what is left.
    judged = _compared(
        problem, cells, replace(case, source=solver.name, reference_error=change), finest, problem.variables
    )
    if abs(judged.error - tolerance) < change or (change > tolerance and judged.error < 3 * change):
        unsure = f"{solver.name} is itself only within {change:.1e} (the fit lies {judged.error:.1e} from it)"
        return replace(judged, errors=None, source=unsure)
    return judged


def _compared(problem: Problem, cells: Cells, case: Case, reference: np.ndarray, names: list[str]) -> Case:
    reference = reference.copy()
    space = tuple(k for k in range(len(cells.grid)) if k != problem.time)
    for name in problem.posing.floating:  # only its differences mean anything
        k = problem.variables.index(name)
        gap = ((case.found[k] - reference[k]) * cells.weights).sum(space, keepdims=True)
        reference[k] += gap / cells.weights.sum(space, keepdims=True)
    errors = dict(zip(problem.variables, cells.distances(case.found, reference).tolist(), strict=True))
    return replace(case, reference=reference, errors={name: errors[name] for name in names})


def _add_own_evidence(model: EquationFit, outcome: Outcome) -> None:
    """What can be said without a reference. It decides the verdict only if it shows that the fit is wrong."""
    windows = [window for window in model.timeline.windows if window.estimate and window.end > window.start]
    imbalances = [window.estimate.imbalance for window in windows if window.estimate]
    residual = float(np.average(imbalances, weights=[window.end - window.start for window in windows]))
    weights = max(sum(each.numel() for each in window.parameters()) for window in windows)
    outcome.facts |= {"residual": residual, "windows": len(windows), "weights": weights}
    outcome.lines.append(f"{len(windows)} window(s) of up to {weights:,} weights")
    outcome.lines.append(f"on fresh points the residual is {residual:.1e} of the size of the terms")
    for name in model.problem.posing.floating:
        outcome.warnings.append(f"no condition fixes the level of {name}, so it is set to 0 at the domain's low corner")
    if outcome.error is None and residual > UNBALANCED:
        outcome.objections.append(f"the residual is {residual:.1e} of the terms; there may be no solution")
    if (distance := distance_from_second_fit(model)) is not None:
        outcome.facts["second_fit"] = distance
        outcome.lines.append(f"a second, independent fit lies {distance:.1e} from this one (relative L2)")
        if outcome.error is None and not distance <= 2 * model.tolerance:  # then at least one of the two misses it
            outcome.objections.append(
                f"two independent fits differ by {distance:.1e}, which is beyond the tolerance {model.tolerance:g}"
            )
