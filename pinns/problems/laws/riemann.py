"""Exact Riemann solvers for shallow water and the Euler equations, vacuum and dry beds included.

Both find the depth or pressure between the two outer waves. Each side is then sampled as a left side, the right one in
a mirror. A state is in the law's variables, with the velocity second, and each may be an array [n]; xi = x / t.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Values = Any  # a number, or an array [n]
NUDGE = 1e-8  # for a slope by differences
MOST_STEPS, CONVERGED = 100, 1e-7  # of Newton's method: after a step this small, only rounding is left


def shallow_water(left: ArrayLike, right: ArrayLike, xi: Values, g: Values) -> np.ndarray:
    def slowing(star: Values, state: np.ndarray) -> np.ndarray:
        h = state[0]
        in_fan = 2 * (np.sqrt(g * star) - np.sqrt(g * h))
        return np.where(star <= h, in_fan, (star - h) * np.sqrt(g * (star + h) / (2 * star * h)))

    def side(star: Values, state: np.ndarray, xi: Values) -> np.ndarray:
        (h, u), behind = state, state[1] - slowing(star, state)
        ahead = xi < u - np.sqrt(g * star * (star + h) / (2 * h))
        shock = np.where(ahead, state, [star, behind])
        xi = np.clip(xi, u - np.sqrt(g * h), behind - np.sqrt(g * star))
        wave = (u + 2 * np.sqrt(g * h) - xi) / 3
        return np.where(star > h, shock, [wave**2 / g, xi + wave])

    return _solve(left, right, xi, slowing, side, 0, 0.5)


def euler(left: ArrayLike, right: ArrayLike, xi: Values, gamma: Values) -> np.ndarray:
    ratio, power = (gamma - 1) / (gamma + 1), (gamma - 1) / (2 * gamma)

    def slowing(star: Values, state: np.ndarray) -> np.ndarray:
        rho, _, p = state
        in_fan = 2 * np.sqrt(gamma * p / rho) / (gamma - 1) * ((star / p) ** power - 1)
        return np.where(star <= p, in_fan, (star - p) * np.sqrt(2 / ((gamma + 1) * rho * (star + ratio * p))))

    def side(star: Values, state: np.ndarray, xi: Values) -> np.ndarray:
        (rho, u, p), behind = state, state[1] - slowing(star, state)
        sound = np.sqrt(gamma * p / rho)
        ahead = xi < u - sound * np.sqrt((gamma + 1) / (2 * gamma) * star / p + power)
        shock = np.where(ahead, state, [rho * (star + ratio * p) / (ratio * star + p), behind, star])
        xi = np.clip(xi, u - sound, behind - sound * (star / p) ** power)
        share = np.maximum(2 / (gamma + 1) + ratio * (u - xi) / sound, 0)
        fan = [rho * share ** (2 / (gamma - 1)), xi + sound * share, p * share ** (1 / power)]
        return np.where(star > p, shock, fan)

    return _solve(left, right, xi, slowing, side, 2, power)


@np.errstate(all="ignore")
def _solve(
    left: ArrayLike,
    right: ArrayLike,
    xi: Values,
    slowing: Callable[[Values, np.ndarray], np.ndarray],
    side: Callable[[Values, np.ndarray, Values], np.ndarray],
    level: int,
    power: Values,
) -> np.ndarray:
    """`level` is the row of the depth or pressure. In a fan the velocity is linear in this `power` of it."""
    left, right = (np.reshape(state, (np.shape(state)[0], -1)).astype(float) for state in (left, right))
    mirror = np.array([[1.0], [-1.0], [1.0]])[: len(left)]
    both = np.stack([left, mirror * right], 1)

    def mismatch(root: np.ndarray) -> np.ndarray:
        return slowing(root[..., None, :] ** (1 / power), both).sum(-2) - both[1].sum(0)

    # The mismatch is convex in the root, so Newton's method cannot go astray.
    root = both[level].min(0) ** power
    is_void = ~((root > 0) & (mismatch(0 * root) < 0))
    for _ in range(MOST_STEPS):
        here, beside = mismatch(np.array([root, root * (1 + NUDGE)]))
        step = np.where(is_void, 0, NUDGE * here / (here - beside))
        root = root * (1 + step)
        if not (np.abs(step) > CONVERGED).any():
            break
    star = np.where(is_void, 0, root ** (1 / power))
    middle = np.where(left[level] > 0, left[1] - slowing(star, left), right[1] + slowing(star, both[:, 1]))
    return np.where(xi < middle, side(star, left, xi), mirror * side(star, both[:, 1], -xi))
