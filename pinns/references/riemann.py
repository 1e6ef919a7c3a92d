"""Exact Riemann solvers for shallow water and the Euler equations, vacuum and dry beds included.

Both find the depth or pressure between the two outer waves. Each side is then sampled as a left side,
the right one in a mirror. States are in the law's variables, with the velocity second; xi = x / t.
"""

from collections.abc import Callable, Sequence

import numpy as np

State = Sequence[float]


def shallow_water(left: State, right: State, xi: np.ndarray, g: float) -> np.ndarray:
    def slowing(star: float, state: State) -> float:
        h = state[0]
        if star <= h:
            return float(2 * (np.sqrt(g * star) - np.sqrt(g * h)))
        return float((star - h) * np.sqrt(g * (star + h) / (2 * star * h)))

    def side(star: float, state: State, xi: np.ndarray) -> np.ndarray:
        (h, u), behind = state, state[1] - slowing(star, state)
        if star > h:
            ahead = xi < u - np.sqrt(g * star * (star + h) / (2 * h))
            return np.array([np.where(ahead, h, star), np.where(ahead, u, behind)])
        xi = np.clip(xi, u - np.sqrt(g * h), behind - np.sqrt(g * star))
        wave = (u + 2 * np.sqrt(g * h) - xi) / 3
        return np.array([wave**2 / g, xi + wave])

    return _solve(left, right, xi, slowing, side, 0)


def euler(left: State, right: State, xi: np.ndarray, gamma: float) -> np.ndarray:
    ratio, power = (gamma - 1) / (gamma + 1), (gamma - 1) / (2 * gamma)

    def slowing(star: float, state: State) -> float:
        rho, _, p = state
        if star <= p:
            return float(2 * np.sqrt(gamma * p / rho) / (gamma - 1) * ((star / p) ** power - 1))
        return float((star - p) * np.sqrt(2 / ((gamma + 1) * rho * (star + ratio * p))))

    def side(star: float, state: State, xi: np.ndarray) -> np.ndarray:
        (rho, u, p), behind = state, state[1] - slowing(star, state)
        sound = np.sqrt(gamma * p / rho)
        if star > p:
            ahead = xi < u - sound * np.sqrt((gamma + 1) / (2 * gamma) * star / p + power)
            shocked = [rho * (star + ratio * p) / (ratio * star + p), behind, star]
            return np.where(ahead, np.array(state)[:, None], np.array(shocked)[:, None])
        xi = np.clip(xi, u - sound, behind - sound * (star / p) ** power)
        share = np.maximum(2 / (gamma + 1) + ratio * (u - xi) / sound, 0)
        return np.array([rho * share ** (2 / (gamma - 1)), xi + sound * share, p * share ** (1 / power)])

    return _solve(left, right, xi, slowing, side, 2)


def _solve(
    left: State,
    right: State,
    xi: np.ndarray,
    slowing: Callable[[float, State], float],
    side: Callable[[float, State, np.ndarray], np.ndarray],
    level: int,
) -> np.ndarray:
    from scipy.optimize import brentq

    mirror = np.array([1.0, -1.0, 1.0][: len(left)])
    mirrored = (mirror * right).tolist()

    def mismatch(star: float) -> float:
        return slowing(star, left) + slowing(star, mirrored) + right[1] - left[1]

    star = 0.0
    if min(left[level], right[level]) > 0 and mismatch(0) < 0:
        upper = max(left[level], right[level])
        while mismatch(upper) < 0:
            upper *= 4
        star = brentq(mismatch, 0, upper, xtol=1e-300, rtol=1e-15)
    middle = left[1] - slowing(star, left) if left[level] > 0 else right[1] + slowing(star, mirrored)
    return np.where(xi < middle, side(star, left, xi), mirror[:, None] * side(star, mirrored, -xi))
