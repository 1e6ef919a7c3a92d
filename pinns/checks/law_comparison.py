"""How far a fitted law is from a classical solution, over the whole span of time.

Errors are relative L1, by each conserved quantity's own size. An exact solution is compared point by point. Finite
volumes smear each jump over a few cells, so they are compared in local means, and cell by cell only as far as they
have converged. Their own error is estimated from coarser runs. Where they are too coarse to settle the verdict, a
second fit at another resolution does, as long as the volumes do not contradict it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinns.numerics import resolving
from pinns.problems.laws.balance import Balance
from pinns.problems.laws.statement import Statement
from pinns.problems.laws.survey import Survey
from pinns.references.exact import Exact, exact_solution
from pinns.references.volumes import GAUGES, Record, finite_volumes

TIMES = (16, 128)  # the fewest and the most evenly spaced times; four for each crossing of the domain in between
EVENTS = 32  # more times, at the corners of the data in time
HATS = 50  # local means are weighted by hat functions, whose half-width is the length over this
FIRST_CELLS, MOST_CELLS = 1600, 6400
FIRST_WORK = 2000  # cells times crossings: a long run starts on fewer cells
PER_CORNER = 8  # cells for each corner of a bed; the coarsest run has a quarter of them
DRY = 1e-6
DOUBT = 3  # the volumes' error may be this many times its estimate while they are far from converged
COARSER, FINER = 1 / 3, 3  # the resolution of a second fit, against that of the first
BEYOND_FINER = 1.7  # the error of a fit, over its distance from the finer one

Line = Callable[[float], tuple[np.ndarray, np.ndarray]]  # t -> places and the conserved quantities there


class Sampled(NamedTuple):
    """A fit, as the check sees it."""

    line: Line
    flows: Callable[[np.ndarray, np.ndarray], np.ndarray]  # t, x [n] -> the flux [variables, n]
    again: Callable[[float], Line | None] | None = None  # fits it so many times finer; None if that fit fails


@dataclass
class Profile:
    """The conserved quantities [variables, n] of the fit and the reference, on cells at one time."""

    t: float
    x: np.ndarray
    dx: np.ndarray
    fit: np.ndarray
    reference: np.ndarray


@dataclass
class Comparison:
    errors: dict[str, float]  # of the profiles, the flows and the fit's own balance
    uncertainty: float
    against: str
    profiles: list[Profile]
    sizes: np.ndarray  # [variables], to which the errors are relative
    by_time: np.ndarray  # the error of each profile
    reference_flows: np.ndarray | None  # [times, variables, gauges], the means since the time before
    smearing: float = 0.0  # how large an error could hide in the reference's smeared jumps
    remark: str = ""

    @property
    def error(self) -> float:
        return float(np.max(list(self.errors.values())))


class Reference:
    """The classical solutions of one problem, with its constants fixed. It keeps what it has solved."""

    def __init__(self, statement: Statement, constants: dict[str, float]) -> None:
        self.statement, self.constants = statement, constants
        self.survey = Survey(Balance(statement, constants), DRY)
        self.gauges = np.linspace(*statement.x_range, GAUGES)
        self._records: dict[tuple[float, ...], Record] = {}

    @cached_property
    def exact(self) -> Exact | None:
        return exact_solution(self.survey)

    def crossings(self, until: float) -> float:
        return self.survey.speed * until / self.statement.length

    def times(self, until: float) -> np.ndarray:
        """Evenly spaced, with more at the start of a long run, and during and after each event in the data."""
        crossings, outline = self.crossings(until), self.survey.time_outline[1:-1]
        even = np.linspace(0, until, 8 * math.ceil(np.clip(4 * crossings, *TIMES) / 8) + 1)[1:]
        early = even[0] / 2.0 ** np.arange(1, math.log2(max(8 * crossings / len(even), 1)))
        events = outline[:: 1 + len(outline) // (EVENTS // 2)]
        more = np.r_[early, events, events + until / crossings / 2]
        times = np.union1d(even, more[(more > 1e-6 * until) & (more < until)])
        return times[np.diff(times, append=np.inf) > 1e-6 * until]

    def volumes(self, times: np.ndarray, cells: int) -> Record:
        if (key := (cells, *times)) not in self._records:
            survey = self.survey
            if len(survey.ramps):  # they narrow more slowly than the cells, and so come to be resolved
                survey = Survey(Balance(self.statement, self.constants), DRY, ramp=0.015 * (200 / cells) ** 0.75)
            self._records[key] = finite_volumes(survey, times.tolist(), cells)
        return self._records[key]

    def first_cells(self, until: float) -> int:
        cells = max(FIRST_WORK / self.crossings(until), PER_CORNER * len(self.survey.corners))
        return int(np.clip(200 * 2 ** round(math.log2(cells / 200)), 200, FIRST_CELLS))

    def profile(self, fit: Sampled, t: float, cells: int) -> Profile:
        if self.exact:
            return _pointwise(fit, self.exact, t, self.statement.x_range)
        faces = np.linspace(*self.statement.x_range, cells + 1)
        reference = self.volumes(np.array([t]), cells).means[0]
        return Profile(t, _middles(faces), np.diff(faces), resolving.means(*fit.line(t), faces), reference)

    def sizes(self, profiles: list[Profile], known_spread: np.ndarray | float = 0.0) -> np.ndarray:
        means = np.max([np.abs(p.reference) @ p.dx for p in profiles], 0) / self.statement.length
        spread = np.ptp(np.concatenate([self.survey.q, *(p.reference for p in profiles)], 1), axis=1)
        return self.survey.yardsticks(means, np.maximum(spread, known_spread))


@np.errstate(all="ignore")
def compare(fit: Sampled, reference: Reference, until: float, tolerance: float, cells: int | None) -> Comparison:
    """Finite volumes are refined until their own error cannot change the verdict."""
    times = reference.times(until)
    judge = _Judge(fit, reference, times, tolerance)
    if reference.exact:
        return judge.against_exact()
    cells = 16 * math.ceil(cells / 16) if cells else reference.first_cells(until)
    while True:
        found = judge.against_volumes(cells)
        if found.error - DOUBT * found.uncertainty > tolerance:
            return found
        # A second fit costs less than finer volumes, so with one to hand they need only not contradict the first.
        passes = found.error + (-1 if fit.again else 1) * found.uncertainty <= tolerance
        if passes or 2 * cells > MOST_CELLS:
            break
        cells *= 2
    if fit.again and max(found.error + found.uncertainty, found.smearing) > tolerance:
        return judge.against_second_fit(fit.again, found)
    return found


class _Judge:
    def __init__(self, fit: Sampled, reference: Reference, times: np.ndarray, tolerance: float) -> None:
        self.fit, self.reference, self.times, self.survey = fit, reference, times, reference.survey
        self.x_range, self.length = reference.statement.x_range, reference.statement.length
        self.lines = [fit.line(t) for t in times]
        self.tolerance, self.passed = tolerance, self._passed(tolerance)

    def _passed(self, tolerance: float) -> np.ndarray:
        """[times, variables, gauges], from the fit's flux at times that gather wherever it changes."""
        survey, until = self.survey, self.times[-1]
        seeds = np.unique(np.r_[np.linspace(0, until, 8 * len(self.times) + 1), self.times, survey.time_outline])
        small, brief = (
            tolerance / 20 * survey.scale * survey.speed,
            tolerance / 100 * min(until, self.length / survey.speed),
        )

        def flows(t: np.ndarray) -> np.ndarray:
            return self.fit.flows(np.tile(t, GAUGES), np.repeat(self.reference.gauges, len(t))).reshape(-1, len(t))

        t, values = resolving.refine(flows, seeds[seeds <= until], np.repeat(small, GAUGES, 0), brief)
        found = resolving.integral(t, values)[:, np.searchsorted(t, self.times)]
        return found.T.reshape(len(self.times), -1, GAUGES)

    def _flow_error(self, passed: np.ndarray, sizes: np.ndarray) -> float:
        """Of a difference in what has passed: in any one interval of time, and over all of them."""
        amounts = np.abs(np.diff(passed, axis=0, prepend=0)) / sizes[:, None]
        reaches = np.maximum(self.survey.speed * np.diff(self.times, prepend=0), self.length)
        whole = amounts.sum(0) / max(self.survey.speed * self.times[-1], self.length)
        return float(np.maximum((amounts / reaches[:, None, None]).max(), whole.max()))

    def _imbalance(self, sizes: np.ndarray) -> float:
        """What the fit gains of each quantity that has no source, besides what flows in through its edges."""
        survey, ends = self.survey, np.array(self.x_range)
        totals = np.array([resolving.means(*line, ends)[:, 0] for line in self.lines])
        gains = (totals - resolving.means(survey.x, survey.q, ends)[:, 0]) * self.length
        gains -= self.passed[:, :, 0] - self.passed[:, :, -1]
        gains[:, survey.balance.sourced] = 0
        return self._flow_error(gains[:, :, None], sizes)

    def against_exact(self) -> Comparison:
        profiles = [self.reference.profile(self.fit, t, 0) for t in self.times]
        sizes = self.reference.sizes(profiles)
        by_time = np.array([(np.abs(p.fit - p.reference) @ p.dx / sizes).max() for p in profiles]) / self.length
        errors = {"profiles": by_time.max(), "balance": self._imbalance(sizes)}
        return Comparison(errors, 0.0, "the exact solution", profiles, sizes, by_time, None)

    def against_volumes(self, cells: int) -> Comparison:
        faces = np.linspace(*self.x_range, cells + 1)
        fit = Record(np.array([resolving.means(*line, faces) for line in self.lines]), self.passed)
        runs = [self.reference.volumes(self.times, cells // share) for share in (1, 2, 4)]
        x, dx = _middles(faces), np.diff(faces)
        profiles = [Profile(t, x, dx, *pair) for t, *pair in zip(self.times, fit.means, runs[0].means, strict=True)]
        sizes = self.reference.sizes(profiles, runs[0].spread)

        def distance(a: Record, b: Record) -> tuple[np.ndarray, float]:
            return (np.abs(a.means - b.means).sum(2) / sizes).max(1), self._flow_error(a.passed - b.passed, sizes)

        def doubt(a: Record, b: Record) -> float:
            return float(np.max(np.r_[distance(a, b)]))

        # At jumps the error is of first order, and Richardson's extrapolation removes most of it.
        local, (fine, coarse, coarsest) = _in_hats(fit), map(_in_hats, runs)
        better, worse = _extrapolated(fine, coarse), _extrapolated(coarse, coarsest)
        candidates = [(fine, doubt(fine, coarse)), (better, doubt(better, worse) / 2)]
        best, uncertainty = min(candidates, key=lambda each: doubt(local, each[0]) + each[1])
        by_time, flows = distance(local, best)
        by_time = np.maximum(by_time, (_beyond_doubt(fit.means, runs[0].means, runs[1].means) / sizes).max(1))
        errors = {"profiles": by_time.max(), "flows": flows, "balance": self._imbalance(sizes)}
        mean_flows = np.diff(runs[0].passed, axis=0, prepend=0) / np.diff(self.times, prepend=0)[:, None, None]
        smearing = float((np.abs(fit.means - runs[0].means).mean(2) / sizes).max())
        against = f"finite volumes on {cells} cells"
        return Comparison(errors, uncertainty, against, profiles, sizes, by_time, mean_flows, smearing)

    def against_second_fit(self, again: Callable[[float], Line | None], volumes: Comparison) -> Comparison:
        """A coarser fit is quick, and lies farther from this one than the truth does. If too far, a finer one tells."""
        sizes, found = volumes.sizes, volumes
        remark = f"against {volumes.against}, too coarse to settle it: {volumes.error:.1e} +- {volumes.uncertainty:.1e}"
        for name, finer, factor in (("coarser", COARSER, 1), ("finer", FINER, BEYOND_FINER)):
            if (second := again(finer)) is None:
                continue
            gaps = [
                _area_between(line, second(t), self.x_range) for t, line in zip(self.times, self.lines, strict=True)
            ]
            by_time = factor * (np.array(gaps) / sizes).max(1) / self.length
            errors = {"profiles": by_time.max(), "balance": volumes.errors["balance"]}
            against = f"a second, {name} fit"
            found = replace(volumes, errors=errors, uncertainty=0.0, against=against, by_time=by_time, remark=remark)
            if found.error <= self.tolerance:
                break
        return found


def _middles(faces: np.ndarray) -> np.ndarray:
    return (faces[1:] + faces[:-1]) / 2


def _area_between(
    first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray], x_range: tuple[float, float]
) -> np.ndarray:
    x = np.unique(np.clip(np.r_[first[0], second[0]], *x_range))
    a, b = (np.array([np.interp(x, knots, row) for row in q]) for knots, q in (first, second))
    return resolving.integral(x, np.abs(a - b))[:, -1]


def _pointwise(fit: Sampled, exact: Exact, t: float, x_range: tuple[float, float]) -> Profile:
    """The cells gather at the layers of both solutions, so no layer is too thin."""
    knots, q = fit.line(t)
    faces = np.unique(np.clip(np.r_[knots, np.linspace(*x_range, 1001)], *x_range))
    faces = np.interp(np.arange(3 * len(faces) - 2) / 3, np.arange(len(faces)), faces)
    values = exact(t, faces)
    areas = (np.abs(np.diff(values)) / np.maximum(np.ptp(values, axis=1), 1e-300)[:, None]).max(0) * np.diff(faces)
    steep = np.argsort(areas)[-32:]
    faces = np.union1d(faces, np.linspace(faces[steep], faces[steep + 1], 65))
    x = _middles(faces)
    return Profile(t, x, np.diff(faces), np.array([np.interp(x, knots, row) for row in q]), exact(t, x))


def _in_hats(record: Record) -> Record:
    """With the integrals against each hat function, over the length, in place of the cells' means."""
    cells = record.means.shape[2]
    faces = np.clip(np.linspace(0, HATS, cells + 1)[:, None] - np.arange(HATS + 1), -1, 1)
    return Record(record.means @ np.diff(faces - faces * np.abs(faces) / 2, axis=0) / HATS, record.passed)


def _extrapolated(fine: Record, coarse: Record) -> Record:
    return Record(2 * fine.means - coarse.means, 2 * fine.passed - coarse.passed)


def _beyond_doubt(fit: np.ndarray, fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """The mean error [times, variables] that remains in the cells after allowing for the reference's own nearby."""
    fit, fine = ((means[..., ::2] + means[..., 1::2]) / 2 for means in (fit, fine))
    change = np.pad(np.abs(fine - coarse), ((0, 0), (0, 0), (1, 1)))
    allowed = 2 * np.maximum(np.maximum(change[..., 2:], change[..., :-2]), change[..., 1:-1])
    return np.maximum(np.abs(fit - fine) - allowed, 0).mean(2)
