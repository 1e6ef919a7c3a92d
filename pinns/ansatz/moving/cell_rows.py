"""The residuals inside the cells, and their Jacobian by hand.

Arrays over the collocation points are [variables, time, point in the cell, cell].
"""

import numpy as np

from pinns.ansatz.moving.layout import GAUSS, Line, columns_of
from pinns.ansatz.moving.sources import SourceIntegrals
from pinns.ansatz.moving.weighting import Weighting

E = GAUSS[:, None]
LEFT_AREA, RIGHT_AREA = (1 - E) ** 2 / 2, E**2 / 2  # psi = C + width (RIGHT_AREA q_right - LEFT_AREA q_left)


def collocation_points(line: Line) -> tuple[np.ndarray, np.ndarray]:
    """q and x there."""
    left, right = line.q[:, :, None, :-1], line.q[:, :, None, 1:]
    return left + (right - left) * E, line.x[:, None, :-1] + line.widths[:, None] * E


class CellRows:
    def __init__(self, weights: Weighting, span: float) -> None:
        self.weights, self.span = weights, span
        self.m, self.sourced, self.n = weights.m, weights.sourced, len(weights.widths)

    def _carried(self, line: Line) -> tuple[np.ndarray, np.ndarray]:
        """What the knots' motion takes from psi_t, for a unit of q at a cell's left and right knot."""
        drift, stretch = line.x_rate[:, None, :-1], line.widths_rate[:, None]
        return (1 - E) * drift + (0.5 - RIGHT_AREA) * stretch, E * drift + RIGHT_AREA * stretch

    def values(self, line: Line, flux: np.ndarray, sources: SourceIntegrals | None) -> np.ndarray:
        """[cell, row]. At each time: the relaxation at the points, the prior on the width, and chi_x = source."""
        m, q, q_rate, widths = self.m, line.q[:, :, None], line.q_rate[:, :, None], line.widths[:, None]
        (by_left, by_right), diffusion = self._carried(line), self.weights.viscosity / widths
        misfit = flux + line.c_rate[:, :, None, 1:-1]
        misfit += (widths * RIGHT_AREA) * q_rate[..., 1:] - (widths * LEFT_AREA) * q_rate[..., :-1]
        misfit -= (by_left - diffusion) * q[..., :-1] + (by_right + diffusion) * q[..., 1:]
        rows = np.empty((3, 3 * m + 1 + len(self.sourced), self.n))
        if sources:
            misfit[self.sourced] -= line.chi[:, :, None, :-1] + sources.values[:, :, :3]
            excess = line.chi[..., 1:] - line.chi[..., :-1] - sources.values[:, :, 3]
            rows[:, 3 * m + 1 :] = (excess * self.weights.source).swapaxes(0, 1)
        rows[:, : 3 * m] = (misfit * self.weights.misfit).swapaxes(0, 1).reshape(3, 3 * m, -1)
        ratio = line.widths / self.weights.widths
        rows[:, 3 * m] = np.log(ratio) * self.weights.strain + (1 - 1 / ratio) * self.weights.rigid
        return np.ascontiguousarray(rows.reshape(-1, self.n).T)

    def jacobian(
        self,
        line: Line,
        q: np.ndarray,
        slopes: np.ndarray,
        along_x: np.ndarray | float,
        sources: SourceIntegrals | None,
    ) -> np.ndarray:
        """[cell, row, weight]: first by the quantities that `Columns` names, and then from those to the weights."""
        m, n, s, col = self.m, self.n, len(self.sourced), columns_of(self.m, len(self.sourced))
        found = np.zeros((3, col.size, 3 * m + 1 + s, n))
        misfit = found[:, :, : 3 * m].reshape(3, col.size, m, 3, n).transpose(1, 2, 0, 3, 4)  # [column, variable, ...]
        excess = found[:, :, 3 * m + 1 :].transpose(1, 2, 0, 3)[:, :, :, None]
        widths, own = line.widths[:, None], np.arange(m)
        diffusion, (by_left, by_right) = self.weights.viscosity / widths, self._carried(line)
        knot_q, knot_rate = line.q[:, :, None], line.q_rate[:, :, None]

        # With q and its rate held at the knots.
        misfit[col.width] = RIGHT_AREA * knot_rate[..., 1:] - LEFT_AREA * knot_rate[..., :-1] + E * along_x
        misfit[col.width] += diffusion / widths * (knot_q[..., 1:] - knot_q[..., :-1])
        misfit[col.place], misfit[col.place_rate] = along_x, -q
        misfit[col.width_rate] = (RIGHT_AREA - 0.5) * knot_q[..., :-1] - RIGHT_AREA * knot_q[..., 1:]
        misfit[col.c_rate + own, own] = 1
        if sources:
            for column, slope in ((col.place, sources.by_place), (col.width, sources.by_width)):
                misfit[column, self.sourced] -= slope[:, :, :3]
                excess[column] = -slope[:, :, 3:]
            misfit[col.chi + np.arange(s), self.sourced] = excess[col.chi + np.arange(s), np.arange(s)] = -1
            excess[col.chi + s + np.arange(s), np.arange(s)] = 1

        # Through q at each knot, which is its rise in C over its gap.
        sides = [
            (slice(0, -1), 1 - E, diffusion - by_left, -LEFT_AREA),
            (slice(1, None), E, -diffusion - by_right, RIGHT_AREA),
        ]
        for side, (knots, share, direct, area) in enumerate(sides):
            gaps, at_knot = line.gaps[:, None, knots], knot_q[..., knots]
            rise = slice(col.rise + side * m, col.rise + (side + 1) * m)
            by_rate = widths * area / gaps
            by_rise = slopes * (share / gaps)  # [row, by variable, ...]
            by_rise[own, own] += (direct - by_rate * line.gaps_rate[:, None, knots]) / gaps
            if sources:
                by_source = sources.by_knot[side] / gaps
                by_rise[self.sourced] -= by_source[..., :3, :]
                excess[rise] = -by_source[..., 3:, :].swapaxes(0, 1)
                excess[col.gap + side] = (by_source[..., 3:, :] * at_knot).sum(1)
            misfit[rise] = by_rise.swapaxes(0, 1)
            misfit[col.rise_rate + side * m + own, own] = by_rate
            misfit[col.gap + side] = -(by_rise * at_knot).sum(1) - by_rate * knot_rate[..., knots]
            misfit[col.gap_rate + side] = -by_rate * at_knot

        misfit *= self.weights.misfit
        excess *= self.weights.source[:, :, None]
        found[:, col.width, 3 * m] = (
            self.weights.strain + self.weights.rigid * self.weights.widths / line.widths
        ) / line.widths
        by_weight = found.reshape(3, col.size, -1).transpose(0, 2, 1) @ (col.by_value + col.by_rate / self.span)
        return by_weight.reshape(-1, n, by_weight.shape[-1]).transpose(1, 0, 2)
