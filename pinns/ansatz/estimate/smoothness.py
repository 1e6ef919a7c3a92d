"""The prior on an unknown function: penalties on its departure from its mean, and on its first three differences.

These four make a stationary Gaussian process, whose size, length and smoothness follow from their strengths. Further
penalties each act in one zone, so that a function can be calm in one place and lively in another.
"""

from collections.abc import Mapping

import numpy as np

from pinns.problems.laws.unknown import UnknownFunction

ZONES = 11
LOCAL = 2  # the order of the differences that are penalised zone by zone
WIDEST = 10.0  # times its size: how far a function may lie from its first guess
FIRST = (1.0, 0.1, 1e-2, 1e-4)  # strengths for a function as large as its size, with about three waves in the domain


def first_strengths(function: UnknownFunction) -> dict[str, float]:
    strengths = [*FIRST, *[FIRST[LOCAL]] * ZONES]
    return {f"smoothing.{function.label}.{k}": strength for k, strength in enumerate(strengths)}


def liveliest(function: UnknownFunction, sizes: Mapping[str, float]) -> dict[str, float]:
    """The strength of the weakest zone, for all zones."""
    zones = list(first_strengths(function))[len(FIRST) :]
    return dict.fromkeys(zones, min(sizes[zone] for zone in zones))


def penalties(function: UnknownFunction) -> np.ndarray:
    """Matrices [penalties, weights, weights]. Each gives a mean square, of the departure or of a derivative."""
    count = len(function.weights)
    orders = [np.eye(count) - 1 / count]
    for _ in FIRST[1:]:
        rows = orders[-1]
        differences = np.roll(rows, 1, 0) - rows if function.periodic else np.diff(rows, axis=0)
        orders.append(differences * function.intervals / (2 * np.pi))
    local = orders[LOCAL]
    zones = np.maximum(1 - np.abs(np.linspace(0, ZONES - 1, len(local)) - np.arange(ZONES)[:, None]), 0)
    return np.array([*(rows.T @ rows for rows in orders), *(local.T * zone @ local for zone in zones)]) / count


def precision(function: UnknownFunction, strengths: np.ndarray) -> np.ndarray:
    count = len(function.weights)
    return np.tensordot(strengths, penalties(function), 1) + np.eye(count) / (count * WIDEST**2)
