"""The standard errors of an estimate: those of its posterior, widened if sensors that are left out call for it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinns.ansatz.estimate.posterior import Posterior
from pinns.ansatz.estimate.problem import Estimation
from pinns.ansatz.estimate.rows import spans
from pinns.errors import one_of
from pinns.problems.laws.unknown import UnknownFunction

DRAWS = 128  # from the posterior. The standard error of the state is then right to 6%
FOLD_DRAWS = 24  # the same, at sensors that are left out, of which only a summary is wanted
UNRESOLVED = 0.25  # of a spline's fourth differences nearby: its own error, where the truth has a kink or a jump
CURVE_POINTS = 401
WITHIN_TWO = 0.9545  # the share of a Gaussian that lies within two standard deviations


class Curve(NamedTuple):
    """An estimated function."""

    at: np.ndarray
    value: np.ndarray
    standard_error: np.ndarray


class Bands:
    def __init__(self, estimation: Estimation, posterior: Posterior) -> None:
        self.estimation, self.posterior, self.field = estimation, posterior, posterior.rows.field
        self.misfits, expected = posterior.left_out(estimation.folds(), FOLD_DRAWS)
        deviations = posterior.deviation[self.field.inner :]
        self.noise = {name: float(np.median(deviations[own])) for name, own in estimation.data.columns.items()}
        self.sound = ~estimation.data.wild(posterior.raw[self.field.inner :])
        self.scores = (np.abs(self.misfits) / expected)[self.sound]
        self.widening = max(float(np.quantile(self.scores, WITHIN_TWO, method="lower")) / 2, 1.0)
        self.covariance = self.widening**2 * posterior.covariance()
        self.spans = {
            each.label: span for each, span in zip(estimation.unknowns, spans(estimation.unknowns), strict=True)
        }
        self.functions = {function.label: function for function in estimation.functions.values()}

    def curve(self, label: str, at: np.ndarray | None = None) -> Curve:
        function, span = self.function(label), self.spans[label]
        at = np.linspace(*function.ends, CURVE_POINTS) if at is None else at
        units = function.size * function.spline(at, np.eye(len(function.weights)))
        weights = self.posterior.vector[self.field.inner :][span]
        detail = np.convolve(np.square(function.size * np.diff(weights, 4)), np.full(5, 1 / 5))
        variance = (self.covariance[span, span] @ units * units).sum(0) + UNRESOLVED**2 * function.spline(at, detail)
        return Curve(at, function.guess + weights @ units, np.sqrt(variance))

    def function(self, label: str) -> UnknownFunction:
        one_of("unknown function", label, self.functions)
        return self.functions[label]

    def of_constants(self) -> np.ndarray:
        """Their covariance."""
        self.estimation.take(self.field)
        constants = self.estimation.constants
        own, slopes = [self.spans[name].start for name in constants], [each.slope for each in constants.values()]
        return self.covariance[np.ix_(own, own)] * np.outer(slopes, slopes)

    @cached_property
    def _departures(self) -> np.ndarray:
        return self.posterior.draws(DRAWS)[1].T.astype(np.float32, order="C")

    def of_state(self, t: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The standard error of each variable [variables, n], to first order."""
        rows, balance, share = self.posterior.rows, self.estimation.balance, 1e-4

        def variables(vector: np.ndarray) -> np.ndarray:
            q = self.field.mesh.evaluate(rows.take(vector), t, x)
            return balance.law.primitive(q, balance.scope(x, t))

        middle = variables(self.posterior.vector)
        squares = sum(np.square(variables(self.posterior.vector + share * each) - middle) for each in self._departures)
        self.estimation.take(self.field)
        return self.widening * np.sqrt(squares / DRAWS) / share
