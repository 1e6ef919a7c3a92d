"""The least-squares problem of an estimate, as a Gaussian posterior round the current weights.

The readings have noise, the law has an error that is white in space and time, and each unknown function is smooth.
The sizes of all three are parameters of the stage. They are moved toward those under which the readings are most
likely, by MacKay's rule: a variance is a sum of squares over the degrees of freedom that it has.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pinns.ansatz.estimate.rows import Rows, spans
from pinns.ansatz.estimate.smoothness import Smoothness
from pinns.numerics.bordered import Bordered
from pinns.problems.laws.unknown import UnknownFunction
from pinns.problems.measurements import Measurements
from pinns.training.steppers.posterior import Descent

OUTLIER = 2.5  # standard deviations, beyond which a misfit costs only its logarithm
# The mesh's own error at a front, in shares of the third differences there: in a reading, and in the law. Without
# them, an unknown function is bent to put a smeared front right. Too much of the second lets noise be fitted.
BLUR, LAW_BLUR = 0.7, 0.15
PECLET = 2.0  # a viscosity that brings a cell's Peclet number below this resolves all fronts, so none is blurred
CAUTION = 1.0  # added to the information on each size, so that one of which little is known stays put
CONSTANT_SPREAD = 2.0  # of a constant's weight, which makes it about even between its bounds
RIDGE = 1e-13  # of the diagonal, against rounding
LEAST = 1e-4  # of its quantity's range: the smallest noise or drift. The mesh is no more accurate
PROBES = 16  # random vectors, from which the degrees of freedom are counted
LARGEST_CHANGE = 3.0  # of a standard deviation, from one stage to the next
SHARES = (1, 0.5, 0.25, 0.1, 0.03, 0.01)  # of a step, tried in turn
SMOOTHING_UPDATES = 40  # in one stage. They take the border alone, which is cheap


class Posterior:
    """It is taken at the field's weights and sizes.

    The sizes are noise.NAME, drift.QUANTITY and smoothing.LABEL.NUMBER. The drift is what the law's error adds to the
    mean over the domain, in the whole span of time.
    """

    def __init__(self, rows: Rows, data: Measurements) -> None:
        sizes, vector = rows.field.sizes, rows.field.vector()
        self.rows, self.sizes, self.vector, self.inner = rows, sizes, vector, rows.field.inner
        mesh, readings, quantities = rows.mesh, rows.readings, rows.balance.statement.quantities
        self.count = len(readings.value)
        self.groups = [f"drift.{name}" for name in quantities] + [f"noise.{name}" for name in data.columns]
        self.group = np.r_[np.arange(self.inner) % len(quantities), len(quantities) + readings.kind]
        even = np.array([sizes[name] for name in self.groups])[self.group]
        even[: self.inner] *= np.sqrt(mesh.cells / mesh.steps)
        shares = np.repeat([LAW_BLUR, BLUR], [self.inner, len(readings.kind)])
        is_resolved = rows.field.speed * mesh.dx < PECLET * rows.viscosity
        self.blur = 0 * shares if is_resolved else shares * rows.roughness(vector)
        self.deviation = np.hypot(even, self.blur)
        self.even_share = np.square(even / self.deviation)
        self.raw, jacobian = rows.linearise(vector)
        self.doubted = np.arange(len(self.raw)) >= self.inner
        if rows.viscosity:  # the law is loose, so the state can follow an event that is not in it
            self.doubted[self.inner :] = ~data.events(rows.field.speed)
        self.weight = 1 / (self.deviation * self._excess(self.raw))
        self.residuals, self.jacobian = self.weight * self.raw, sparse.diags_array(self.weight) @ jacobian
        self.gram = self.jacobian.T.tocsr() @ self.jacobian
        self.gram += sparse.diags_array(RIDGE * self.gram.diagonal())
        self.smoothness = [
            Smoothness(each, span)
            for each, span in zip(rows.unknowns, spans(rows.unknowns), strict=True)
            if isinstance(each, UnknownFunction)
        ]
        self.prior = self._prior(sizes)

    def _excess(self, raw: np.ndarray) -> np.ndarray:
        """By what factor each row is beyond OUTLIER; 1 if it is not, or if it is not in doubt."""
        return np.maximum(self.doubted * np.abs(raw / self.deviation) / OUTLIER, 1)

    def _prior(self, sizes: Mapping[str, float]) -> np.ndarray:
        """The precision of the unknowns' weights."""
        prior = np.eye(len(self.vector) - self.inner) / CONSTANT_SPREAD**2
        for each in self.smoothness:
            prior[each.span, each.span] = each.precision(sizes)
        return prior

    def covariance(self) -> np.ndarray:
        """Of the unknowns' weights. A zone may look calm only for want of readings, so none counts as calmer here."""
        sizes = dict(self.sizes)
        for each in self.smoothness:
            sizes |= each.liveliest(sizes)
        return np.linalg.inv(self.factor.corner + self._prior(sizes))

    def _factorise(self, gram: sparse.sparray) -> Bordered:
        levels, cells, variables = self.rows.field.shape
        return Bordered(gram, levels, cells * variables)

    @cached_property
    def factor(self) -> Bordered:
        return self._factorise(self.gram)

    def _solve(self, factor: Bordered, right: np.ndarray) -> np.ndarray:
        inner, outer = factor.forward(right)
        return factor.backward(inner, np.linalg.solve(factor.corner + self.prior, outer))

    def _pull(self, residuals: np.ndarray) -> np.ndarray:
        """Minus half the gradient of the cost [weights, 1]."""
        pull = -(self.jacobian.T @ residuals)
        pull[self.inner :] -= self.prior @ self.vector[self.inner :]
        return pull[:, None]

    @cached_property
    def step(self) -> np.ndarray:
        return self._solve(self.factor, self._pull(self.residuals))[:, 0]

    def cost(self, vector: np.ndarray, raw: np.ndarray) -> float:
        """Minus twice the logarithm of the posterior, for each reading."""
        excess, unknown = self._excess(raw), vector[self.inner :]
        squares = np.square(raw / (self.deviation * excess)) + 2 * OUTLIER**2 * np.log(excess)
        return float(squares.sum() + unknown @ self.prior @ unknown) / self.count

    def descend(self) -> Descent:
        before = self.cost(self.vector, self.raw)
        linear = self.jacobian @ self.step
        for share in SHARES:
            trial = self.vector + share * self.step
            raw = self.rows(trial)
            if not np.isfinite(raw).all():
                continue
            # Where the law weighs much, the step's error of second order counts, and the same factor takes it out.
            missed = self.weight * raw - self.residuals - share * linear
            mended = trial - self._solve(self.factor, (self.jacobian.T @ missed)[:, None])[:, 0]
            costs = np.nan_to_num([self.cost(trial, raw), self.cost(mended, self.rows(mended))], nan=np.inf)
            if costs.min() < before:
                return Descent((trial, mended)[costs.argmin()], float(costs.min()), float(before - costs.min()))
        return Descent(self.vector, before, 0.0)

    def surprise(self) -> float:
        """Minus twice the logarithm of the readings' likelihood, over all states and unknowns, by Laplace's method."""
        law, size = self.jacobian[: self.inner, : self.inner].tocoo(), np.prod(self.rows.field.shape[1:])
        law.data[law.row // size != law.col // size] = 0  # it is triangular by levels, so the rest does not count
        law.eliminate_zeros()
        before = 2 * np.log(np.abs(splu(law.tocsc()).U.diagonal())).sum() + np.linalg.slogdet(self.prior)[1]
        after = self.factor.log_determinant + np.linalg.slogdet(self.factor.corner + self.prior)[1]
        least = self.count * self.cost(self.vector, self.raw) - self.step @ self._pull(self.residuals)[:, 0]
        return float(least + after - before + 2 * np.log(self.deviation[self.inner :]).sum())

    def draws(
        self, count: int, factor: Bordered | None = None, kept: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Random rows [rows, count], and the departures [weights, count] that fit them, which sample the posterior."""
        generator = np.random.default_rng(0)
        rows = generator.standard_normal((len(self.raw), count))
        right = self.jacobian.T @ (rows.T * kept).T
        right[self.inner :] += np.linalg.cholesky(self.prior) @ generator.standard_normal((len(self.prior), count))
        return rows, self._solve(factor or self.factor, right)

    def likelier_sizes(self, ranges: Mapping[str, float]) -> tuple[dict[str, float], float]:
        """The next sizes, and about how much they gain in twice the logarithm of the likelihood, for each reading."""
        rows, departures = self.draws(PROBES)
        shares = self.even_share[:, None] * (self.group[:, None] == np.arange(len(self.groups)))
        freedom = np.square(rows - self.jacobian @ departures).mean(1) @ shares
        left = self.residuals + self.jacobian @ self.step
        squares, parts = np.square(left) @ shares + 1e-12, shares * left[:, None]
        # Noise and drift can stand in for each other, so they move together: Newton's step, by the average information.
        information = parts.T @ (parts - self.jacobian @ self._solve(self.factor, self.jacobian.T @ parts))
        slope = np.maximum(squares, freedom) * np.log(squares / freedom)
        step = np.linalg.solve(information + np.diag(CAUTION + np.abs(slope) / 4), slope)
        step = step.clip(-2 * np.log(LARGEST_CHANGE), 2 * np.log(LARGEST_CHANGE))
        now = np.array([self.sizes[name] for name in self.groups])
        step = np.maximum(step, 2 * np.log(self._least_sizes(ranges) / now))
        sizes = dict(zip(self.groups, (now * np.exp(step / 2)).tolist(), strict=True))
        return sizes | self._likelier_smoothing(), float(np.abs(squares - freedom) @ np.abs(step)) / (2 * self.count)

    def _least_sizes(self, ranges: Mapping[str, float]) -> np.ndarray:
        """Noise is at least the usual blur, or the spline would follow the noise and its blur would excuse that."""
        least = LEAST * np.array([ranges[name] for name in self.groups])
        for group in np.unique(self.group[self.inner :]):
            least[group] = max(least[group], np.median(self.blur[self.group == group]))
        return least

    def _likelier_smoothing(self) -> dict[str, float]:
        """Always from the first strengths: a zone that has once been made level would never come to life again."""
        corner = self.factor.corner
        sizes = {name: strength for each in self.smoothness for name, strength in each.first.items()}
        pull = (corner + self.prior) @ (self.vector + self.step)[self.inner :]
        for _ in range(SMOOTHING_UPDATES):
            covariance = np.linalg.inv(corner + self._prior(sizes))
            for each in self.smoothness:
                sizes |= each.likelier(sizes, covariance[each.span] @ pull, covariance[each.span, each.span])
        return sizes

    def left_out(self, folds: Sequence[np.ndarray], draws: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Each reading's misfit had its fold been left out, to first order; and with `draws`, the size to expect."""
        misfits, variances = self.raw.copy(), self.deviation**2
        for fold in folds:
            rows = self.inner + np.flatnonzero(fold)
            own, kept = self.jacobian[rows], np.ones(len(self.raw))
            kept[rows] = 0
            factor = self._factorise(self.gram - own.T @ own)
            misfits[rows] += own @ self._solve(factor, self._pull(kept * self.residuals))[:, 0] / self.weight[rows]
            if draws:
                variances[rows] += np.square(own @ self.draws(draws, factor, kept)[1]).mean(1) / self.weight[rows] ** 2
        # At a front the first order overshoots without limit, whereas a fit would stay among the values seen.
        _, _, kind, value = self.rows.readings
        low, high = np.array([[value[kind == k].min(), value[kind == k].max()] for k in range(kind.max() + 1)]).T
        return (value + misfits[self.inner :]).clip(low[kind], high[kind]) - value, np.sqrt(variances[self.inner :])
