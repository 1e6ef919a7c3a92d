"""What a law does on the states that the user has given: where it is defined, and whether it is hyperbolic."""

import itertools
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pinns.errors import InputError, require
from pinns.problems.laws.balance import Balance

COMPLEX = 1e-2  # of the largest speed: a smaller imaginary part may come from the differences that give f'


class States(NamedTuple):
    q: np.ndarray  # [variables, n]
    x: np.ndarray
    t: np.ndarray

    def joined(self, other: "States") -> "States":
        return States(*(np.concatenate(pair, axis=-1) for pair in zip(self, other, strict=True)))

    def filled(self) -> "States":
        """A scalar law also takes all the states between its data."""
        if len(self.q) > 1:
            return self
        top, between = self.q[0].argmax(), np.linspace(self.q.min(), self.q.max(), 2001)
        return self.joined(States(between[None], self.x[top] + 0 * between, self.t[top] + 0 * between))


def require_sound(
    label: str, names: Sequence[str], values: np.ndarray, axis: str, places: np.ndarray, positive: Collection[str] = ()
) -> None:
    for name, row in zip(names, values, strict=True):
        bad = np.flatnonzero(~np.isfinite(row) | ((row < 0) & (name in positive)))
        if len(bad):
            fault = "is negative" if np.isfinite(row[bad[0]]) else "is not a finite number"
            raise InputError(f"{label}: {name} = {row[bad[0]]:g} at {axis} = {places[bad[0]]:g} {fault}")


def require_hyperbolic(balance: Balance, given: States) -> None:
    q, x, t = given.filled()
    q = balance.hold(q)
    matrices = balance.jacobians(q, x, t)
    bad = ~(np.isfinite(matrices).all((1, 2)) & np.isfinite(balance.flux(q, x, t)).all(0))
    fault = "has no finite flux or wave speed"
    if not bad.any():
        speeds = np.linalg.eigvals(matrices)
        bad = np.abs(speeds.imag).max(1) > COMPLEX * np.abs(speeds).max()
        fault = "has complex wave speeds (it is not hyperbolic)"
    if bad.any():
        raise InputError(f"law {fault} at the state {[float(f'{value:.4g}') for value in q[:, bad.argmax()]]}")


def set_bounds(balance: Balance, given: States, dry: float) -> None:
    """Find the sides on which the flux stops being a number: a depth at 0, or the root of a negative number."""
    q, x, t = given
    lower, upper = np.full((len(q), 1), -np.inf), np.full((len(q), 1), np.inf)
    vanishing = []
    is_sound = np.isfinite(balance.flux(q, x, t)).all(0)  # on a dry bed, any discharge would seem to fail

    def fails(k: int, start: float, end: float) -> bool:
        at, states = np.where(is_sound, q[k], -np.inf).argmax(), np.linspace(start, end, 65)
        tried = np.repeat(q[:, at, None], 66, 1)
        tried[k] = np.r_[states, np.clip(0, states.min(), states.max())]
        return not np.isfinite(balance.flux(tried, x[at], t[at])).all()

    for k, (name, row) in enumerate(zip(balance.law.variables, q, strict=True)):
        least, most = row.min(), row.max()
        require(most > 0 or name not in balance.law.positive, f"initial: {name} is zero everywhere")
        size = max(most - least, abs(most), abs(least)) or 1.0
        if fails(k, least, least - 1.5 * size):
            if len(q) > 1 and least >= 0 and not fails(k, dry * most, most):
                vanishing.append(k)
            else:
                lower[k] = _last_sound(partial(fails, k, least), least, -1.5 * size)
        if fails(k, most + 1e-9 * size, most + size):
            upper[k] = _last_sound(partial(fails, k, most), most, size)
    if vanishing:
        balance.dry, balance.film = vanishing[0], dry * q[vanishing[0]].max()
        lower[vanishing[1:], 0] = dry * q[vanishing[1:]].max(1)
    balance.lower = lower if np.isfinite(lower).any() else None
    balance.upper = upper if np.isfinite(upper).any() else None
    balance.sizes = _magnitudes(balance, given)


def _last_sound(fails: Callable[[float], bool], start: float, step: float) -> float:
    """The farthest value from `start`, within `step`, up to which nothing fails."""
    for _ in range(30):
        step /= 2
        if not fails(start + step):
            start += step
    return start


def _magnitudes(balance: Balance, given: States) -> np.ndarray:
    """Of each quantity [variables, 1]. A momentum that is 0 gets the root of its flux times the mass."""
    sizes = np.abs(given.q).max(1)
    if len(sizes) > 1:
        implied = np.nan_to_num(np.sqrt(np.abs(balance.flux(*given)).max(1) * sizes[0]), posinf=0)
        sizes = np.where(sizes < 1e-3 * implied, implied, sizes)
    return np.where(sizes > 0, sizes, 1.0)[:, None]


def find_parity(balance: Balance, q: np.ndarray) -> np.ndarray:
    """The signs S [variables, 1] that a mirror gives to the quantities: f(Sq) = -S f(q)."""
    q = q + 0.1 * balance.sizes * np.linspace(0.5, 1, balance.size)[:, None]
    flux = balance.flux(q, balance.x_range[0], 0.0)
    for signs in itertools.product([1.0, -1.0], repeat=balance.size):
        parity = np.array(signs)[:, None]
        if 1 in signs and np.allclose(balance.flux(parity * q, balance.x_range[0], 0.0), -parity * flux, atol=0):
            return parity
    raise InputError(
        "boundary: a wall needs a law with a velocity or momentum to reflect, and this one has none. "
        "Give the value at that edge instead, such as {right: 1} for a red light in traffic"
    )
