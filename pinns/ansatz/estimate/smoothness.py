"""The prior on an unknown function: penalties on its departure from its mean, and on its first five differences.

These six make a stationary Gaussian process, whose size, length and smoothness follow from their strengths. Further
penalties each act on the slope in one zone, so that a function can be level in one place and lively in another.
"""

from collections.abc import Mapping

import numpy as np

from pinns.problems.laws.unknown import UnknownFunction

ORDERS, ZONES = 6, 11
LOCAL = 1  # the order of the differences that are penalised zone by zone
WIDEST = 10.0  # times its size: how far a function may lie from its first guess
FIRST_WAVES = 4.5  # in the domain. The first strengths suit a function as large as its size, with up to so many
STRENGTHS = (1e-8, 1e11)  # of a penalty: from no effect, to where rounding would swamp the others
INERTIA = 0.05  # degrees of freedom that vote for a penalty as it is, in case the readings say nothing


def first_strengths(function: UnknownFunction) -> dict[str, float]:
    orders = [*range(ORDERS), *[LOCAL] * ZONES]
    strengths = np.power(function.intervals / (np.pi * FIRST_WAVES), 2 * np.array(orders)).clip(*STRENGTHS)
    return {f"smoothing.{function.label}.{k}": strength for k, strength in enumerate(strengths.tolist())}


class Smoothness:
    """Of a function whose weights are `span` of all the unknowns'. The methods find its strengths in `sizes`."""

    def __init__(self, function: UnknownFunction, span: slice) -> None:
        self.span, self.first, self.penalties = span, first_strengths(function), _penalties(function)
        self.names = list(self.first)

    def precision(self, sizes: Mapping[str, float]) -> np.ndarray:
        count = self.penalties.shape[1]
        penalty = np.tensordot([sizes[name] for name in self.names], self.penalties, 1)
        return penalty + np.eye(count) / (count * WIDEST**2)

    def liveliest(self, sizes: Mapping[str, float]) -> dict[str, float]:
        """The strength of the weakest zone, for all zones."""
        zones = self.names[ORDERS:]
        return dict.fromkeys(zones, min(sizes[zone] for zone in zones))

    def likelier(self, sizes: Mapping[str, float], mean: np.ndarray, covariance: np.ndarray) -> dict[str, float]:
        """From the posterior of the weights, by MacKay's rule for penalties that overlap (Fellner and Schall)."""
        strengths = np.array([sizes[name] for name in self.names])
        freedom = strengths * np.tensordot(self.penalties, np.linalg.inv(self.precision(sizes)) - covariance)
        squares = strengths * (self.penalties @ mean @ mean)
        ratios = ((freedom + INERTIA) / (squares + INERTIA)).clip(0.5, 2)
        return dict(zip(self.names, (strengths * ratios).clip(*STRENGTHS).tolist(), strict=True))


def _penalties(function: UnknownFunction) -> np.ndarray:
    """Matrices [penalties, weights, weights]. Each gives a mean square, which is at most that of the weights."""
    count = len(function.weights)
    orders = [np.eye(count) - 1 / count]
    for _ in range(1, ORDERS):
        rows = orders[-1]
        orders.append((np.roll(rows, 1, 0) - rows if function.periodic else np.diff(rows, axis=0)) / 2)
    local = orders[LOCAL]
    zones = np.maximum(1 - np.abs(np.linspace(0, ZONES - 1, len(local)) - np.arange(ZONES)[:, None]), 0)
    return np.array([*(rows.T @ rows for rows in orders), *(local.T * zone @ local for zone in zones)]) / count
