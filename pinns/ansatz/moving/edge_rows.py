"""The residuals at the two ends: v is the flux that the edge lets through, or q and v match across a periodic seam."""

from functools import partial

import numpy as np

from pinns.ansatz.moving.layout import RATE, VALUE, Line
from pinns.ansatz.moving.weighting import Weighting
from pinns.problems.laws.edge_flux import EdgeFlux

SEAM = 10  # the flux through a periodic seam weighs this much more, so that no mass is lost there


class EdgeRows:
    """The edges' gains are taken at the first line that is linearised, and again only if the answer depends on them."""

    def __init__(self, edges: list[EdgeFlux], weights: Weighting, times: np.ndarray, span: float) -> None:
        self.edges, self.times, self.span, self.balance = edges, times, span, weights.balance
        self.m, self.sourced, self.periodic = weights.m, weights.sourced, weights.balance.periodic
        self.weight, self.speed = weights.edge, weights.resolution.speed
        self.gains: list[np.ndarray] = []

    def values(self, line: Line) -> np.ndarray:
        pairs = zip(self.edges, self.gains, strict=True)
        return self._rows(line, [edge.flux(line.q[..., -edge.side], self.times, gain) for edge, gain in pairs])

    def linearise(self, line: Line) -> tuple[np.ndarray, np.ndarray]:
        if not self.gains or any(edge.gain_matters for edge in self.edges):
            self.gains = [edge.gain(line.q[..., -edge.side], self.times) for edge in self.edges]
        fluxes, slopes = [], []
        for edge, gain in zip(self.edges, self.gains, strict=True):
            flux = partial(edge.flux, gain=np.tile(gain, self.m + 1))
            value, slope = self.balance.linearised(flux, line.q[..., -edge.side], self.times)
            fluxes.append(value)
            slopes.append(slope)
        return self._rows(line, fluxes), self._jacobian(line, slopes)

    def _flows(self, line: Line) -> np.ndarray:
        """v [side, variables, time]; at a periodic seam that moves, as seen from the seam."""
        flows = -line.c_rate[:, :, [0, -1]]
        flows[self.sourced] += line.chi[:, :, [0, -1]]
        return flows.transpose(2, 0, 1)

    def _rows(self, line: Line, crossing: list[np.ndarray]) -> np.ndarray:
        flows = self._flows(line)
        if self.periodic:
            step = (line.q[..., 0] - line.q[..., -1]) * self.speed
            return (np.array([SEAM * (flows[0] - flows[1]), step]) * self.weight).reshape(1, -1)
        return ((flows - crossing) * self.weight).reshape(2, -1)

    def _jacobian(self, line: Line, slopes: list[np.ndarray]) -> np.ndarray:
        m, s, same = self.m, len(self.sourced), np.eye(self.m)[:, None, :, None]
        by_flow, by_state = np.zeros((2, 2, m, 3, 4 * m + 2 + 3 * s))  # [side, variable, time, weight]
        by_flow[..., : 2 * m] = (same * RATE[:, None] / -self.span).reshape(m, 3, -1)
        by_flow[:, self.sourced, :, 4 * m + 2 :] = np.eye(3 * s).reshape(s, 3, 3 * s)
        for side, sign in enumerate((1, -1)):
            change = sign * VALUE / line.gaps[:, -side, None]
            by_state[side, ..., 2 * m : 4 * m] = (same * change[:, None]).reshape(m, 3, -1)
            by_state[side, ..., 4 * m : 4 * m + 2] = line.q[:, :, -side, None] * change / -2
        by_state[..., : 2 * m] = -by_state[..., 2 * m : 4 * m]
        if self.periodic:
            rows = np.array([SEAM * by_flow, self.speed * by_state]) * self.weight[..., None]
            return np.concatenate([rows[:, 0], -rows[:, 1]], -1).reshape(1, 6 * m, -1)
        rows = by_flow - np.einsum("sijt,sjtw->sitw", slopes, by_state)
        return (rows * self.weight[..., None]).reshape(2, 3 * m, -1)
