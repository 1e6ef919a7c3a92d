"""One window of the moving form: its weights, a first guess of them, and what became of it.

psi is stored in its B-spline basis, so that each weight acts on three cells. A cell has a coefficient C, with
C_right - C_left = q_knot (the distance between the two cells' middles) at each knot. One more cell, of no width, lies
beyond each end. The weights are the changes of the knots and coefficients since the window's start, quadratic in
time, and chi at each knot and collocation time for the quantities that have a source.
"""

from typing import NamedTuple

import numpy as np

from pinns.ansatz.moving.cell_rows import CellRows, collocation_points
from pinns.ansatz.moving.edge_rows import EdgeRows
from pinns.ansatz.moving.layout import GAUSS, RATE, VALUE, Line, in_time, lay_out
from pinns.ansatz.moving.mesh import Mesh, between_middles
from pinns.ansatz.moving.resolution import Resolution
from pinns.ansatz.moving.sources import SourceIntegrals
from pinns.ansatz.moving.weighting import Weighting
from pinns.numerics import resolving
from pinns.problems.laws.survey import Survey
from pinns.training.steppers.banded import Descent

CLOSED = 0.98  # no cell may lose more of its width in one window
NEGATIVE = 20  # films: how far a window may take a depth below zero, or below where it was
NARROW = 0.25  # of the narrowest width: a cell that is narrower may only lose half of it

CHECKS = in_time(np.linspace(0.25, 1, 4))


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
        self.rises = mesh.q * self.gaps
        self.room_to_shrink = np.clip(self.widths - NARROW * resolution.thin, self.widths / 2, CLOSED * self.widths)
        self.negligible_loss = resolution.negligible_loss
        self.index, self.pattern = lay_out(self.m, len(self.sourced), self.n, self.balance.periodic)
        self.weighting = Weighting(self.balance, resolution, mesh, start, span)
        self.cells = CellRows(self.weighting, span)
        self.edges = EdgeRows(survey.edges, self.weighting, self.times, span)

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
        """Of the cells and of the edges. None if a cell all but closes."""
        moves = self._split(weights)[0]
        if not (CHECKS @ (moves[:, 1:] - moves[:, :-1]) > -self.room_to_shrink).all():
            return None
        line = self._line(weights)
        q, x = collocation_points(line)
        flux = self.balance.flux(q.reshape(self.m, -1), x.ravel(), self.point_times).reshape(q.shape)
        sources = SourceIntegrals(self.survey, line.x, line.q, self.times, GAUSS) if self.sourced else None
        return [self.cells.values(line, flux, sources), self.edges.values(line)]

    def linearise(self, weights: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        balance, line = self.balance, self._line(weights)
        q, x = collocation_points(line)
        states, places = q.reshape(self.m, -1), x.ravel()
        flux, slopes = balance.linearised(balance.flux, states, places, self.point_times)
        along_x: np.ndarray | float = 0.0
        if not balance.uniform:
            nudge = 1e-8 * balance.length
            along_x = (balance.flux(states, places + nudge, self.point_times) - flux).reshape(q.shape) / nudge
        sources = SourceIntegrals(self.survey, line.x, line.q, self.times, GAUSS, slopes=True) if self.sourced else None
        in_cells = self.cells.values(line, flux.reshape(q.shape), sources)
        by_cells = self.cells.jacobian(line, q, slopes.reshape(self.m, *q.shape), along_x, sources)
        at_edges, by_edges = self.edges.linearise(line)
        return [in_cells, at_edges], [by_cells, by_edges]

    def guess(self) -> np.ndarray:
        """The knots go on as they went, and carry their values."""
        mesh, balance, m, widths = self.mesh, self.balance, self.m, self.widths
        moved = mesh.drift(self.span, balance.periodic, self.room_to_shrink)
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
        squares = (np.square(misfits).sum((1, 3)) / self.weighting.boost.T**2).sum(1)
        local = np.sqrt(squares * self.widths * resolution.length)
        error = np.maximum(in_time, local.sum() * (self.span / resolution.crossing) ** 0.5 / resolution.misfit)
        place = float(start.x[np.nan_to_num(squares, nan=np.inf).argmax()])
        fault, roughness = self._fault(end), local / resolution.kink
        return Result(
            middle, end, float(error), fault, roughness, place, descent.loss, descent.steps, self.weighting.source_time
        )

    def _fault(self, end: Mesh) -> str:
        descent, dry = self.descent, self.balance.dry
        if not np.isfinite(descent.loss):
            return "the flux or the source is not a number there"
        if dry is not None and end.q[dry].min() < min(self.mesh.q[dry].min(), 0) - NEGATIVE * self.balance.film:
            return f"{self.balance.law.variables[dry]} turns negative"
        if not descent.converged:
            return "the residual stays large"
        return ""
