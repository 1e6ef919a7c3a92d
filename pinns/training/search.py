"""The search for unknown constants, by whole marches.

A frozen window is wrong as soon as a constant moves. So each trial marches with the constants fixed, and an outer
Gauss-Newton loop moves them. Its Jacobian comes from trials too, so it holds across events and shocks, and owes
nothing to a network's freedom. Most trials are rough, and the first ones may stop early in time.

The search is a generator: it yields a Trial, and is sent the values that the march gives at the measurements. It
works in shares of the bounds, from 0 to 1, and with residuals in units of their noise, so a cost is a chi-square.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from pinns.problems.inverse import Inverse

ROUGH, FINE = 1e-4, 1e-7  # the relative error of a march, below which a residual says nothing
FIRST_PROBE, WIDEST_PROBE, NARROWEST_PROBE = 0.02, 0.1, 1e-7  # steps of a difference
PROBE_EFFECT = 0.01  # the relative change of the values at which a probe aims: far above ROUGH, and still linear
LEAST_EFFECT = 20 * ROUGH  # of a probe for the error bars
LEAP = 10  # times the mean effect of a probe: a value that changes by more has been passed by a jump
REACH = 0.3  # the longest step
SIGNIFICANT, SETTLED = 4.0, 0.1  # gains of the cost: two standard errors, and a third of one
LOST = 0.3  # a guess is lost from the time at which its relative misfit passes this
RIDGE = 1e-4  # against steps in a direction that only the Jacobian's own error favours
DESCENT_STEPS, EARLY_STEPS, FINAL_STEPS = 30, 4, 5
SCAN, RESTARTS = 8, 2  # if the measurements are not explained: points of a scan for each unknown, and those pursued


class Trial(NamedTuple):
    values: dict[str, float]
    until: float  # the time that the march must reach
    rough: bool


class Estimate(NamedTuple):
    jacobian: np.ndarray  # [measured values, unknowns], by the constants themselves
    bracket: float | None = None  # of a lone unknown that only moves jumps: how far it can go before the misfit leaps
    wild: np.ndarray | bool = False  # a mask of the values that were set aside
    shortfall: np.ndarray | float = 0.0  # of each constant: how far it lies from the best value, if that is known


@dataclass(frozen=True)
class Point:
    shares: np.ndarray
    misfit: np.ndarray  # of each measured value; NaN where the march failed before it, 0 where it does not count
    until: float
    rough: bool
    jacobian: np.ndarray | None = (
        None  # by the constants themselves, here or near; it changes less than that by the shares
    )


Result = TypeVar("Result")
Steps = Generator[Trial, np.ndarray, Result]


class Search:
    def __init__(self, inverse: Inverse, start: dict[str, float]) -> None:
        self.inverse, self.data = inverse, inverse.measurements
        self.start = inverse.shares(start)
        self.probes = np.full(len(self.start), FIRST_PROBE)
        self.fewest = 2 * len(self.start) + 2  # measurements that are worth a fit
        self.wild = np.zeros(self.data.count, bool)

    def run(self) -> Steps[Estimate]:
        """Its last trial is the answer: fine, and over the whole span."""
        best = yield from self._find(self.start)
        self.wild = self.data.wild(self._filled(best))
        if self.wild.any():
            best = yield from self._find(best.shares)
        best = yield from self._settle(best)
        jacobian, bracket = best.jacobian, None
        assert jacobian is not None
        if len(self.start) == 1 and not jacobian.any():
            bracket = yield from self._bracket(best)
        best = yield from self._polish(best, jacobian)
        return Estimate(jacobian, bracket and bracket * float(self._slopes(best)[0]), self.wild)

    def by(self, predict: Callable[[dict[str, float]], np.ndarray]) -> tuple[dict[str, float], Estimate]:
        """The whole search at once, with a function in place of the march."""
        steps = self.run()
        trial = next(steps)
        try:
            while True:
                trial = steps.send(predict(trial.values))
        except StopIteration as stop:
            return trial.values, stop.value

    # From a guess to a minimum.

    def _find(self, shares: np.ndarray) -> Steps[Point]:
        best = yield from self._from(shares)
        return best if self._explains(best) else (yield from self._from_elsewhere(best))

    def _from(self, shares: np.ndarray) -> Steps[Point]:
        """A guess that goes astray is first fitted to the early measurements, and then to twice as many each time."""
        point = yield from self._at(shares, self.data.last)
        times = np.sort(self.data.times)
        used = max(self._followed(point), self.fewest)
        while used < 0.75 * len(times) and times[used - 1] < self.data.last:
            early = self._cut(point, times[used - 1])
            if point.until < times[used - 1]:
                early = yield from self._at(point.shares, times[used - 1])
            point = yield from self._descend(early, EARLY_STEPS, SIGNIFICANT / 2)
            used *= 2
        if point.until < self.data.last:
            point = yield from self._at(point.shares, self.data.last)
        return (yield from self._descend(point, DESCENT_STEPS, SIGNIFICANT / 4))

    def _followed(self, point: Point) -> int:
        """How many of the measurements, in the order of time, the march follows before it is lost."""
        relative = np.nan_to_num(point.misfit / self.data.sizes, nan=1)[np.argsort(self.data.times, kind="stable")]
        running = np.sqrt(np.cumsum(relative**2) / np.arange(1, len(relative) + 1))
        lost = np.flatnonzero(running > LOST)
        return int(lost[0]) + 1 if len(lost) else len(relative)

    def _from_elsewhere(self, best: Point) -> Steps[Point]:
        from scipy.stats import qmc

        early, scan = self._first_change(), []
        for shares in qmc.Halton(len(self.start), scramble=False).random(SCAN * len(self.start) + 1)[1:]:
            scan.append((yield from self._at(shares, early)))
        for point in sorted(scan, key=self._distance)[:RESTARTS]:
            best = min(best, (yield from self._from(point.shares)), key=self._distance)
            if self._explains(best):
                break
        return best

    def _first_change(self) -> float:
        """The earliest time by which there are enough measurements, and they have clearly moved."""
        data = self.data
        first = np.empty(data.count)
        for own in data.columns.values():
            first[own] = data.measured[own][data.times[own].argmin()]
        moved = data.times[np.abs(data.measured - first) > LOST * data.sizes]
        return max(moved.min(initial=data.last), np.sort(data.times)[: self.fewest][-1])

    def _descend(self, point: Point, steps: int, enough: float, jacobian: np.ndarray | None = None) -> Steps[Point]:
        """Gauss-Newton in a trust region. Broyden's update stands in for a new Jacobian for as long as it serves."""
        if jacobian is None:
            jacobian = yield from self._forward_differences(point)
        fresh, reach = True, REACH
        for _ in range(steps):
            step, gain = self._step(point, jacobian, reach)
            if gain < enough:
                break
            trial = yield from self._after(point, step)
            achieved = self._gain(point, trial)
            if achieved > 0:
                change = self.inverse.step_between(point.shares, trial.shares) * self._slopes(point)
                surprise = np.nan_to_num(trial.misfit - point.misfit) - jacobian @ change
                scaled = change / (self.probes * self._slopes(point)) ** 2
                jacobian = jacobian + np.outer(surprise, scaled) / (change @ scaled)
                point, reach = trial, min(2 * reach, REACH)
            if achieved > gain / 4:
                fresh = False
            elif fresh and achieved <= 0:
                reach = np.abs(step).max() / 4
            else:
                jacobian, fresh = (yield from self._forward_differences(point)), True
        return replace(point, jacobian=jacobian)

    def _settle(self, point: Point) -> Steps[Point]:
        """With the Jacobian for the error bars, which may show that the minimum lies farther on."""
        for _ in range(3):
            jacobian, probes = yield from self._central_differences(point)
            point = replace(point, jacobian=jacobian)
            step, gain = self._step(point, jacobian, REACH)
            lowest = max(probes, key=lambda probe: self._gain(point, probe))
            is_slight = self._effect(point, jacobian * self._slopes(point) @ step) < LEAST_EFFECT
            is_near = (gain < 2 * SIGNIFICANT or is_slight) and np.abs(step).max() < REACH / 2
            if is_near and self._gain(point, lowest) < gain + SIGNIFICANT:
                break
            start = lowest if self._gain(point, lowest) > 0 else point
            moved = yield from self._descend(start, DESCENT_STEPS, SETTLED, jacobian)
            if np.array_equal(moved.shares, point.shares):
                break
            point = replace(moved, jacobian=jacobian)
        return point

    def _polish(self, point: Point, jacobian: np.ndarray) -> Steps[Point]:
        """Fine marches over the whole span, with the Jacobian at hand."""
        step, gain = self._step(point, jacobian, REACH)
        fine = yield from self._at(self.inverse.moved(point.shares, step * (gain > SETTLED)), math.inf, rough=False)
        for _ in range(FINAL_STEPS):
            if self._gain(point, fine) < -SIGNIFICANT and not np.array_equal(point.shares, fine.shares):
                return (yield from self._at(point.shares, math.inf, rough=False))  # a jump lay in the way
            point = fine
            step, gain = self._step(point, jacobian, REACH)
            if gain < SETTLED:
                break
            fine = yield from self._at(self.inverse.moved(point.shares, step), math.inf, rough=False)
        return fine

    def _step(self, point: Point, jacobian: np.ndarray, reach: float) -> tuple[np.ndarray, float]:
        """The Gauss-Newton step within the bounds and `reach`, and the gain that it promises."""
        from scipy.optimize import lsq_linear

        weights = self._weights(point)
        matrix, residuals = jacobian * self._slopes(point) * weights[:, None], np.nan_to_num(point.misfit) * weights
        # The first term keeps a constant where it is, unless the measurements speak against that.
        ridge = np.diag(1 / REACH + RIDGE * np.linalg.norm(matrix, axis=0))
        bounds = np.maximum(-point.shares, -reach), np.minimum(1 - point.shares, reach)
        step = lsq_linear(np.vstack([matrix, ridge]), np.r_[-residuals, 0 * point.shares], bounds, "bvls").x
        return step, float(residuals @ residuals - np.square(residuals + matrix @ step).sum())

    # Jacobians.

    def _forward_differences(self, point: Point) -> Steps[np.ndarray]:
        columns = []
        for k in range(len(point.shares)):
            for _ in range(3):
                side = 1 if point.shares[k] + self.probes[k] <= 1 else -1
                _, slope = yield from self._probe(point, k, side)
                if self._adapt_probe(point, k, slope):
                    break
            columns.append(slope)
        return np.stack(columns, 1) / self._slopes(point)

    def _central_differences(self, point: Point) -> Steps[tuple[np.ndarray, list[Point]]]:
        """Along the axes of the error ellipse, so that a combination that is barely seen gets a probe of its own."""
        jacobian, probes = point.jacobian, []
        assert jacobian is not None
        for _ in range(3):
            axes = self._axes(point, jacobian)
            moves, changes = [], []
            for axis in axes:
                before = yield from self._after(point, -axis)
                after = yield from self._after(point, axis)
                probes += [before, after]
                inside = [side for side in (before, after) if side.shares.min() > 0 and side.shares.max() < 1]
                if len(inside) == 1:  # a bound has bent the other probe off its axis
                    moves.append(self.inverse.step_between(point.shares, inside[0].shares))
                    changes.append(np.nan_to_num(inside[0].misfit - point.misfit))
                    continue
                back, on = (self.inverse.step_between(point.shares, side.shares) for side in (before, after))
                moves.append(on - back)
                changes.append(self._smooth_change(before, point, after))
            jacobian = np.linalg.lstsq(np.array(moves), np.array(changes))[0].T / self._slopes(point)
            if len(axes) == 1 and self._effect(point, changes[0]) < ROUGH:
                jacobian = 0 * jacobian
            ratios = np.linalg.norm(self._axes(point, jacobian), axis=1) / np.linalg.norm(axes, axis=1)
            if (np.abs(np.log(ratios)) < np.log(5)).all():  # the probes were of about the right size
                break
        return jacobian, probes

    def _axes(self, point: Point, jacobian: np.ndarray) -> np.ndarray:
        """Rows that are two standard errors long, or longer if a march's own error would drown that."""
        by_shares = jacobian * self._slopes(point)
        _, strengths, directions = np.linalg.svd(by_shares * self._weights(point)[:, None], full_matrices=False)
        effects = np.array([self._effect(point, by_shares @ direction) for direction in directions])
        lengths = np.maximum(2 / strengths.clip(1e-300), LEAST_EFFECT / effects.clip(1e-300))
        return directions * lengths.clip(NARROWEST_PROBE, WIDEST_PROBE)[:, None]

    def _smooth_change(self, before: Point, point: Point, after: Point) -> np.ndarray:
        """A shock that passes a measurement makes it leap on one side. As a slope, that would shrink the error bar."""
        left, right = np.nan_to_num(point.misfit - before.misfit), np.nan_to_num(after.misfit - point.misfit)
        smaller = np.where(np.abs(left) < np.abs(right), left, right)
        leaps = np.abs(left - right) > LEAP * max(self._effect(point, smaller), LEAST_EFFECT) * self.data.sizes
        return np.where(leaps, 2 * smaller, left + right)

    def _bracket(self, point: Point) -> Steps[float | None]:
        """The narrowest probe that makes the cost leap on both sides."""
        found, self.probes[0] = None, WIDEST_PROBE
        while self.probes[0] > NARROWEST_PROBE:
            for side in (-1, 1):
                probe, _ = yield from self._probe(point, 0, side)
                if self._gain(point, probe) > -SIGNIFICANT:
                    return found
            found, self.probes[0] = float(self.probes[0]), self.probes[0] / 2
        return found

    def _probe(self, point: Point, k: int, side: int) -> Steps[tuple[Point, np.ndarray]]:
        """The point with one constant moved, and the slope of the misfit toward it."""
        step = side * self.probes[k]
        probe = yield from self._after(point, step * np.eye(len(point.shares))[k])
        return probe, np.nan_to_num(probe.misfit - point.misfit) / step

    def _adapt_probe(self, point: Point, k: int, slope: np.ndarray) -> bool:
        """Size the next probe of a constant by the effect of the last. True if that was near enough."""
        last = self.probes[k]
        effect = max(self._effect(point, slope * last), 1e-3 * PROBE_EFFECT)
        self.probes[k] = np.clip(last * PROBE_EFFECT / effect, NARROWEST_PROBE, WIDEST_PROBE)
        return 1 / 10 < self.probes[k] / last < 4

    def _slopes(self, point: Point) -> np.ndarray:
        return self.inverse.slopes(point.shares)

    def _effect(self, point: Point, change: np.ndarray) -> float:
        return float(np.abs(change / self.data.sizes)[self.data.times <= point.until].mean())

    # Trials, and how good they are.

    def _at(self, shares: np.ndarray, until: float, rough: bool = True) -> Steps[Point]:
        shares = shares.clip(0, 1)
        predicted = yield Trial(self.inverse.values(shares), float(until), rough)
        return self._cut(Point(shares, predicted - self.data.measured, until, rough), until)

    def _after(self, point: Point, step: np.ndarray) -> Steps[Point]:
        return self._at(self.inverse.moved(point.shares, step), point.until)

    def _cut(self, point: Point, until: float) -> Point:
        counts = (self.data.times <= until) & ~self.wild
        return Point(point.shares, np.where(counts, point.misfit, 0), until, point.rough)

    def _filled(self, point: Point) -> np.ndarray:
        """A value that was never reached counts as wholly wrong."""
        return np.where(np.isfinite(point.misfit), point.misfit, 2 * self.data.sizes)

    def _weights(self, point: Point) -> np.ndarray:
        used = self.data.times <= point.until
        noise = self.data.noise(self._filled(point), len(point.shares), used)
        return used / np.maximum(noise, (ROUGH if point.rough else FINE) * self.data.sizes)

    def _gain(self, point: Point, other: Point) -> float:
        weights = self._weights(point)
        return float(np.square(weights * self._filled(point)).sum() - np.square(weights * self._filled(other)).sum())

    def _distance(self, point: Point) -> float:
        return float(np.linalg.norm(self._filled(point) / self.data.sizes))

    def _explains(self, point: Point) -> bool:
        return not self.data.unexplained(self._filled(point), far=0.02)
