"""One window of the moving form: its weights, their residuals, and the Jacobian by hand.

psi is stored in its B-spline basis, so that each weight acts on three cells. A cell has a coefficient C, with
C_right - C_left = q_knot (the distance between the two cells' middles) at each knot. One more cell, of no width, lies
beyond each end. The weights are the changes of the knots and coefficients since the window's start, quadratic in
time, and chi at each knot and collocation time for the quantities that have a source.

Arrays over the collocation points are [variables, time, point in the cell, cell].
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinns.ansatz.moving.layout import GAUSS, RATE, SHARES, VALUE, columns_of, in_time, lay_out
from pinns.ansatz.moving.mesh import Mesh, between_middles
from pinns.ansatz.moving.resolution import Resolution
from pinns.ansatz.moving.sources import SourceIntegrals
from pinns.numerics import resolving
from pinns.problems.laws.survey import Survey
from pinns.training.steppers.banded import Descent

CLOSED = 0.98  # no cell may lose more of its width in one window
NONLINEAR = 0.05  # a flux that bends so much across a cell gets the whole viscosity of a shock; Burgers' has 0.25
NEGATIVE = 20  # films: how far a window may take a depth below zero, or below where it was
NARROW = 0.25  # of the narrowest width: a cell that is narrower may only lose half of it
TIP, SHALLOW = 50, 30  # water less than SHALLOW films deep gets up to TIP times the viscosity of a shock
EDGE = 0.3  # the weight of the flux through an edge
SEAM = 10  # the flux through a periodic seam weighs this much more, so that no mass is lost there
SOURCE = 0.03  # the length over which a misfit of chi_x = source weighs as much as one of the flux
MOST_BOOST = 10  # a weak wave's residual is weighed by its own size, but at most this much more

E = GAUSS[:, None]
LEFT_AREA, RIGHT_AREA = (1 - E) ** 2 / 2, E**2 / 2  # psi = C + width (RIGHT_AREA q_right - LEFT_AREA q_left)
CHECKS = in_time(np.linspace(0.25, 1, 4))


@dataclass
class Line:
    """The broken line at the collocation times: [variables, time, knot or cell], or without the first axis."""

    x: np.ndarray
    x_rate: np.ndarray
    widths: np.ndarray
    widths_rate: np.ndarray
    gaps: np.ndarray  # between the middles of the cells on either side of a knot
    gaps_rate: np.ndarray
    q: np.ndarray
    q_rate: np.ndarray
    c_rate: np.ndarray  # of the coefficients, with those beyond the ends
    chi: np.ndarray  # [sourced, time, knot]


class Result(NamedTuple):
    """What became of a window."""

    middle: Mesh
    end: Mesh
    error: float  # as a share of what is allowed
    fault: str  # why it cannot be used, whatever its error
    roughness: np.ndarray  # [cells]: the residual's L1 size, as a share of a kink that needs a knot
    worst_place: float
    loss: float
    steps: int
    source_time: float  # the shortest in which the source changes a state


class MovingWindow:
    """The weights are flat; `layout` says how they are numbered."""

    descent: Descent

    def __init__(self, survey: Survey, resolution: Resolution, mesh: Mesh, start: float, span: float) -> None:
        self.survey, self.balance, self.resolution = survey, survey.balance, resolution
        self.mesh, self.start, self.span = mesh, start, span
        self.m, self.sourced, self.n = self.balance.size, self.balance.sourced, len(mesh.x) - 1
        self.times, self.widths = start + span * GAUSS, mesh.widths
        self.point_times = np.repeat(self.times, 3 * self.n)
        self.gaps = between_middles(self.widths)
        self.room = np.clip(
            self.widths - NARROW * resolution.thin, 0.5 * self.widths, CLOSED * self.widths
        )  # to shrink
        self.rises = mesh.q * self.gaps
        self.viscosity = resolution.viscosity(span, self._nonlinearity())
        self._weigh_rows()
        self.negligible_loss = resolution.negligible_loss
        self.index, self.pattern = lay_out(self.m, len(self.sourced), self.n, self.balance.periodic)
        self.gains: list[np.ndarray] = []

    def _nonlinearity(self) -> np.ndarray:
        """From 0 in a contact, along which the flux is linear, to 1 where waves can steepen."""
        mesh, scale = self.mesh, self.resolution.scale
        left, right, x = mesh.q[:, :-1], mesh.q[:, 1:], mesh.x[:-1]
        rise = np.abs((right - left) / scale).max(0)
        states = np.concatenate([left, (left + right) / 2, right], 1)
        flux = self.balance.flux(states, np.concatenate([x, x, x]), self.start).reshape(self.m, 3, -1)
        bend = np.abs((flux[:, 0] - 2 * flux[:, 1] + flux[:, 2]) / scale).max(0) / self.resolution.speed
        found = np.minimum(bend / NONLINEAR / (rise**2 + 1e-12), 1)
        padded = np.concatenate([found[:1], found, found[-1:]])
        found = np.maximum(found, (padded[2:] + padded[:-2]) / 2)
        if self.balance.dry is not None and self.sourced:  # friction makes the tip of a front as steep as a shock
            depth = np.minimum(left, right)[self.balance.dry]
            found += TIP * np.clip(1 - depth / (SHALLOW * self.balance.film), 0, 1)
        return found

    def _weigh_rows(self) -> None:
        """The loss is the mean square over the window, in the problem's own sizes."""
        resolution, mesh, by_time = self.resolution, self.mesh, np.sqrt(SHARES)[:, None]
        per_flux, size = 1 / (resolution.scale * resolution.speed), self.widths / resolution.length
        self.boost = self._boost(per_flux)
        self.misfit_weight = (per_flux * self.boost * np.sqrt(size))[:, None, None] * by_time[:, None] * by_time
        self.source_weight = per_flux[self.sourced, None] * by_time * (SOURCE / np.sqrt(size))
        self.strain_weight, self.rigid_weight = resolution.strain * by_time * np.sqrt(size), resolution.rigid * by_time
        self.edge_weight = EDGE * per_flux * by_time.T
        self.source_time = np.inf
        if self.sourced:  # a stiff source magnifies each error of q, and would outweigh all else
            middles = (mesh.q[:, 1:] + mesh.q[:, :-1]) / 2, mesh.x[:-1] + self.widths / 2
            slopes = self.balance.linearised(self.balance.source, *middles, self.times[1], self.widths / 2)[1]
            stiffness = np.abs(slopes[range(len(self.sourced)), self.sourced])[:, None] * resolution.crossing
            self.source_weight /= 1 + SOURCE * stiffness
            self.misfit_weight[self.sourced] /= 1 + size * stiffness[:, None]
            self.source_time = float(resolution.crossing / stiffness.max())

    def _boost(self, per_flux: np.ndarray) -> np.ndarray:
        """[variables, cells]. Without it, the priors would shape a weak shock that runs beside a strong one."""
        mesh = self.mesh
        if self.m == 1:
            return np.ones((1, self.n))
        speeds = np.abs(self.balance.speeds(mesh.q, mesh.x, self.start)).max(0)
        fluxes = np.abs(self.balance.flux(mesh.q, mesh.x, self.start)) + speeds * np.abs(mesh.q)
        for _ in range(2):  # the largest within a few cells
            fluxes = np.concatenate([fluxes[:, [0, 0]], fluxes, fluxes[:, [-1, -1]]], 1)
            fluxes = np.maximum(np.maximum(fluxes[:, :-4], fluxes[:, 4:]), fluxes[:, 2:-2])
        return np.clip(1 / (np.maximum(fluxes[:, 1:], fluxes[:, :-1]) * per_flux), 1, MOST_BOOST)

    def _split(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The knots' moves [2, knots], the coefficients' changes [variables, 2, cells + 2], and chi."""
        blocks, m = weights[self.index.T], self.m
        chi = blocks[2 + 2 * m :, 1:-1].reshape(-1, 3, self.n + 1)
        return blocks[:2, 1:-1], blocks[2 : 2 + 2 * m, :-1].reshape(m, 2, -1), chi

    def _line(self, weights: np.ndarray) -> Line:
        moves, changes, chi = self._split(weights)
        both = np.concatenate([VALUE, RATE / self.span])
        moved, changed = both @ moves, both @ changes
        stretch, rise = moved[:, 1:] - moved[:, :-1], changed[..., 1:] - changed[..., :-1]
        parting = between_middles(stretch)
        gaps = self.gaps + parting[:3]
        q = (self.rises[:, None] + rise[:, :3]) / gaps
        q_rate = (rise[:, 3:] - q * parting[3:]) / gaps
        widths = self.widths + stretch[:3]
        return Line(
            self.mesh.x + moved[:3], moved[3:], widths, stretch[3:], gaps, parting[3:], q, q_rate, changed[:, 3:], chi
        )

    def residuals(self, weights: np.ndarray) -> list[np.ndarray] | None:
        moves = self._split(weights)[0]
        if not (CHECKS @ (moves[:, 1:] - moves[:, :-1]) > -self.room).all():
            return None
        line = self._line(weights)
        q, x = self._points(line)
        flux = self.balance.flux(q.reshape(self.m, -1), x.ravel(), self.point_times).reshape(q.shape)
        sources = SourceIntegrals(self.survey, line.x, line.q, self.times, GAUSS) if self.sourced else None
        crossing = [
            edge.flux(line.q[..., -edge.side], self.times, gain)
            for edge, gain in zip(self.survey.edges, self.gains, strict=True)
        ]
        return [self._cell_rows(line, flux, sources), self._edge_rows(line, crossing)]

    def linearise(self, weights: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        balance, line, m = self.balance, self._line(weights), self.m
        q, x = self._points(line)
        flux, slopes = balance.linearised(balance.flux, q.reshape(m, -1), x.ravel(), self.point_times)
        along_x: np.ndarray | float = 0.0
        if not balance.uniform:
            nudge = 1e-8 * balance.length
            along_x = ((balance.flux(q.reshape(m, -1), x.ravel() + nudge, self.point_times) - flux) / nudge).reshape(
                q.shape
            )
        sources = SourceIntegrals(self.survey, line.x, line.q, self.times, GAUSS, slopes=True) if self.sourced else None
        if not self.gains:
            self.gains = [edge.gain(line.q[..., -edge.side], self.times) for edge in self.survey.edges]
        crossing = [
            balance.linearised(
                lambda q, t, edge=edge, gain=gain: edge.flux(q, t, np.tile(gain, m + 1)),
                line.q[..., -edge.side],
                self.times,
            )
            for edge, gain in zip(self.survey.edges, self.gains, strict=True)
        ]
        residuals = [
            self._cell_rows(line, flux.reshape(q.shape), sources),
            self._edge_rows(line, [value for value, _ in crossing]),
        ]
        jacobian = [
            self._cell_jacobian(line, q, slopes.reshape(m, *q.shape), along_x, sources),
            self._edge_jacobian(line, [slope for _, slope in crossing]),
        ]
        return residuals, jacobian

    def _points(self, line: Line) -> tuple[np.ndarray, np.ndarray]:
        left, right = line.q[:, :, None, :-1], line.q[:, :, None, 1:]
        return left + (right - left) * E, line.x[:, None, :-1] + line.widths[:, None] * E

    def _carried(self, line: Line) -> tuple[np.ndarray, np.ndarray]:
        """What the knots' motion takes from psi_t, for a unit of q at a cell's left and right knot."""
        drift, stretch = line.x_rate[:, None, :-1], line.widths_rate[:, None]
        return (1 - E) * drift + (0.5 - RIGHT_AREA) * stretch, E * drift + RIGHT_AREA * stretch

    def _cell_rows(self, line: Line, flux: np.ndarray, sources: SourceIntegrals | None) -> np.ndarray:
        """[cell, row]. At each time: the relaxation at the points, the prior on the width, and chi_x = source."""
        m, q, q_rate, widths = self.m, line.q[:, :, None], line.q_rate[:, :, None], line.widths[:, None]
        (by_left, by_right), diffusion = self._carried(line), self.viscosity / widths
        misfit = flux + line.c_rate[:, :, None, 1:-1]
        misfit += (widths * RIGHT_AREA) * q_rate[..., 1:] - (widths * LEFT_AREA) * q_rate[..., :-1]
        misfit -= (by_left - diffusion) * q[..., :-1] + (by_right + diffusion) * q[..., 1:]
        rows = np.empty((3, 3 * m + 1 + len(self.sourced), self.n))
        if sources:
            misfit[self.sourced] -= line.chi[:, :, None, :-1] + sources.values[:, :, :3]
            excess = line.chi[..., 1:] - line.chi[..., :-1] - sources.values[:, :, 3]
            rows[:, 3 * m + 1 :] = (excess * self.source_weight).swapaxes(0, 1)
        rows[:, : 3 * m] = (misfit * self.misfit_weight).swapaxes(0, 1).reshape(3, 3 * m, -1)
        ratio = line.widths / self.widths
        rows[:, 3 * m] = np.log(ratio) * self.strain_weight + (1 - 1 / ratio) * self.rigid_weight
        return np.ascontiguousarray(rows.reshape(-1, self.n).T)

    def _cell_jacobian(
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
        diffusion, (by_left, by_right) = self.viscosity / widths, self._carried(line)
        knot_q, knot_rate = line.q[:, :, None], line.q_rate[:, :, None]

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

        sides = [
            (slice(0, -1), 1 - E, diffusion - by_left, -LEFT_AREA),
            (slice(1, None), E, -diffusion - by_right, RIGHT_AREA),
        ]
        for side, (knots, share, direct, area) in enumerate(sides):
            gaps, at_knot, rise = (
                line.gaps[:, None, knots],
                knot_q[..., knots],
                slice(col.rise + side * m, col.rise + side * m + m),
            )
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

        misfit *= self.misfit_weight
        excess *= self.source_weight[:, :, None]
        found[:, col.width, 3 * m] = (self.strain_weight + self.rigid_weight * self.widths / line.widths) / line.widths
        by_weight = found.reshape(3, col.size, -1).transpose(0, 2, 1) @ (col.by_value + col.by_rate / self.span)
        return by_weight.reshape(-1, n, by_weight.shape[-1]).transpose(1, 0, 2)

    def _edge_flows(self, line: Line) -> np.ndarray:
        """v [side, variables, time]; at a periodic seam that moves, as seen from the seam."""
        flows = -line.c_rate[:, :, [0, -1]]
        flows[self.sourced] += line.chi[:, :, [0, -1]]
        return flows.transpose(2, 0, 1)

    def _edge_rows(self, line: Line, crossing: list[np.ndarray]) -> np.ndarray:
        flows = self._edge_flows(line)
        if self.balance.periodic:
            step = (line.q[..., 0] - line.q[..., -1]) * self.resolution.speed
            return (np.array([SEAM * (flows[0] - flows[1]), step]) * self.edge_weight).reshape(1, -1)
        return ((flows - crossing) * self.edge_weight).reshape(2, -1)

    def _edge_jacobian(self, line: Line, slopes: list[np.ndarray]) -> np.ndarray:
        m, s, same = self.m, len(self.sourced), np.eye(self.m)[:, None, :, None]
        by_flow, by_state = np.zeros((2, 2, m, 3, 4 * m + 2 + 3 * s))  # [side, variable, time, weight]
        by_flow[..., : 2 * m] = (same * RATE[:, None] / -self.span).reshape(m, 3, -1)
        by_flow[:, self.sourced, :, 4 * m + 2 :] = np.eye(3 * s).reshape(s, 3, 3 * s)
        for side, sign in enumerate((1, -1)):
            change = sign * VALUE / line.gaps[:, -side, None]
            by_state[side, ..., 2 * m : 4 * m] = (same * change[:, None]).reshape(m, 3, -1)
            by_state[side, ..., 4 * m : 4 * m + 2] = line.q[:, :, -side, None] * change / -2
        by_state[..., : 2 * m] = -by_state[..., 2 * m : 4 * m]
        if self.balance.periodic:
            rows = np.array([SEAM * by_flow, self.resolution.speed * by_state]) * self.edge_weight[..., None]
            return np.concatenate([rows[:, 0], -rows[:, 1]], -1).reshape(1, 6 * m, -1)
        rows = by_flow - np.einsum("sijt,sjtw->sitw", slopes, by_state)
        return (rows * self.edge_weight[..., None]).reshape(2, 3 * m, -1)

    def guess(self) -> np.ndarray:
        """The knots go on as they went, and carry their values."""
        mesh, balance, m, widths = self.mesh, self.balance, self.m, self.widths
        moved = mesh.drift(self.span, balance.periodic)
        blocks, flow = np.zeros(self.index.shape), balance.flux(mesh.q, mesh.x, self.start)
        if self.sourced:
            x, q = mesh.x + GAUSS[:, None] * moved, np.repeat(mesh.q[:, None], 3, 1)
            chi = SourceIntegrals(self.survey, x, q, self.times, GAUSS).values[:, :, 3].cumsum(-1)
            blocks[2:-1, 2 + 2 * m :] = chi.reshape(-1, self.n).T
            flow[self.sourced, 1:] -= chi[:, 1]
        at_knots = resolving.integral(moved, mesh.q)
        level = (mesh.q * moved - self.span * flow - at_knots)[:, :-1] @ widths / widths.sum()
        at_knots[:, :-1] += mesh.q[:, :-1] * np.diff(moved) / 2
        blocks[:-1, 2 : 2 + 2 * m : 2] = level
        blocks[1:-1, 2 : 2 + 2 * m : 2] += at_knots.T
        blocks[1:-1, 0] = moved
        weights = np.empty(blocks.size)
        weights[self.index] = blocks
        return weights

    def state(self, weights: np.ndarray, share: float) -> Mesh:
        """The line after this share of the window."""
        (moves, changes, _), basis = self._split(weights), in_time(np.array(share))
        moved = basis @ moves
        q = (self.rises + np.diff(basis @ changes)) / (self.gaps + between_middles(np.diff(moved)))
        return Mesh(self.mesh.x + moved, q, moves[0] / self.span)

    @np.errstate(all="ignore")
    def result(self) -> Result:
        descent, resolution, start = self.descent, self.resolution, self.mesh
        middle, end = self.state(descent.weights, 0.5), self.state(descent.weights, 1.0)
        # The quadratic term in time, as the area between the middle line and the mean of the first and the last.
        bend, swerve = middle.q - (start.q + end.q) / 2, middle.x - (start.x + end.x) / 2
        areas = (bend[:, 1:] + bend[:, :-1]) * middle.widths - np.diff(middle.q) * (swerve[1:] + swerve[:-1])
        in_time = np.abs(areas / resolution.scale).sum(1).max() / 2 / resolution.bend
        misfits = descent.residuals[0].reshape(self.n, 3, -1)[:, :, : 3 * self.m].reshape(self.n, 3, self.m, 3)
        squares = (np.square(misfits).sum((1, 3)) / self.boost.T**2).sum(1)
        local = np.sqrt(squares * self.widths * resolution.length)
        error = np.maximum(in_time, local.sum() * (self.span / resolution.crossing) ** 0.5 / resolution.misfit)
        place = float(start.x[np.nan_to_num(squares, nan=np.inf).argmax()])
        fault, roughness = self._fault(end), local / resolution.kink
        return Result(middle, end, float(error), fault, roughness, place, descent.loss, descent.steps, self.source_time)

    def _fault(self, end: Mesh) -> str:
        descent, dry = self.descent, self.balance.dry
        if not np.isfinite(descent.loss):
            return "the flux or the source is not a number there"
        if dry is not None and end.q[dry].min() < min(self.mesh.q[dry].min(), 0) - NEGATIVE * self.balance.film:
            return f"{self.balance.law.variables[dry]} turns negative"
        if not descent.converged:
            return "the residual stays large"
        return ""
