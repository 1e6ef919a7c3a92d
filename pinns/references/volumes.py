"""Finite volumes for any balance law: MUSCL-Hancock with the HLL flux, second order where the solution is smooth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinns.numerics import resolving
from pinns.problems.laws.edge_flux import Characteristic, Godunov
from pinns.problems.laws.survey import Survey

GAUGES = 5  # evenly spaced places, from edge to edge, at which the flow is recorded
COURANT = 0.9
STRETCH = 4  # one length beyond an open edge, a cell is this many times wider again
REFRESH = 16  # steps between two looks at the stiffness of the source
STIFF = 0.5  # a source that changes a state by this share in one step is solved implicitly
DAMP = 100  # films: in shallower water the velocity is damped
DRIFT = 0.01  # of a quantity's scale: an edge's gain is renewed once its state has moved this far


class Record(NamedTuple):
    """The conserved quantities at each of the times that were asked for."""

    means: np.ndarray  # [times, variables, cells]
    passed: np.ndarray  # [times, variables, gauges]: how much has gone by since t = 0
    spread: np.ndarray | float = 0.0  # [variables]: the range of each, between those times too


@np.errstate(all="ignore")
def finite_volumes(survey: Survey, times: Sequence[float], cells: int) -> Record:
    """`cells` is a multiple of four."""
    solver, found = _Solver(survey, cells), []
    least, most = survey.q.min(1), survey.q.max(1)
    # No step passes a corner of the data in time, so none can step over a short event.
    stops = np.union1d(times, survey.time_outline[survey.time_outline < max(times)])
    for stop, wanted in zip(stops, np.isin(stops, times), strict=True):
        while solver.t < stop:
            solver.step(stop)
            inside = solver.q[:, solver.domain]
            least, most = np.minimum(least, inside.min(1)), np.maximum(most, inside.max(1))
        if wanted:
            first, last = solver.domain.start, solver.domain.stop
            gauges = np.linspace(first, last, GAUGES).astype(int)
            found.append((solver.q[:, first:last], solver.passed[:, gauges]))
    means, passed = (np.array(each) for each in zip(*found, strict=True))
    return Record(means, passed, most - least)


class _Solver:
    def __init__(self, survey: Survey, cells: int) -> None:
        self.survey, self.balance = survey, survey.balance
        (low, high), width = self.balance.x_range, self.balance.length / cells
        self.reaches = [survey.reach(side) for side in (0, 1)]
        before, after = (_beyond(reach, width, self.balance.length) for reach in self.reaches)
        self.faces = np.r_[low - before[::-1], np.linspace(low, high, cells + 1), high + after]
        self.domain, self.widths = slice(len(before), len(before) + cells), np.diff(self.faces)
        self.both_faces = np.r_[self.faces[:-1], self.faces[1:]]
        self.centres, self.narrowest = self.faces[:-1] + self.widths / 2, width
        self.q = resolving.means(survey.x, survey.q, self.faces)
        self.t, self.steps, self.stiff = 0.0, 0, False
        self.passed = np.zeros((len(self.q), len(self.faces)))
        self.kinds = [edge.kind for edge in self.balance.statement.edges]
        self.fed = bool({"inflow", "conditions"} & set(self.kinds)) or bool(self.balance.sourced)
        self.speed, self.convex = survey.speed, survey.convex
        self.gains: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        # The source is summed over pieces of cells, cut where it has a feature of its own.
        cuts = np.union1d(self.faces, survey.source_outline)
        self.pieces, self.piece_widths = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts)
        self.owners, self.firsts = np.searchsorted(self.faces, self.pieces) - 1, np.searchsorted(cuts, self.faces[:-1])

    def step(self, stop: float) -> None:
        balance, q, n = self.balance, self.q, len(self.widths)
        # Waves that a jump has just made may be faster than any in the data.
        courant = COURANT * min(1, 0.3 + 0.1 * self.steps)
        speed = max(self.speed, self.survey.speed if self.fed else 0.01 * self.survey.speed)
        speed = max(speed, 0.25 * balance.length / balance.t_end)  # a source needs its steps where no wave moves
        dt = (stop - self.t) / math.ceil((stop - self.t) * speed / (courant * self.narrowest))
        middle = self.t + dt / 2

        half_rise = self._slopes(q) / 2
        sides = np.concatenate([q - half_rise, q + half_rise], 1)
        flux = balance.flux(sides, self.both_faces, self.t)
        change = (flux[:, :n] - flux[:, n:]) * (dt / 2 / self.widths)
        if balance.sourced:
            if self._wetness().min() < 1:  # friction is stiff in a cell as soon as water reaches it
                self.stiff = True
            elif self.steps % REFRESH == 0:
                self.stiff = np.abs(self._source_slopes(q, middle)[1]).max() * dt > STIFF
            change = (
                self._relaxed(q, change, middle, dt / 2) if self.stiff else change + dt / 2 * self._source(q, middle)
            )
        sides[:, :n] += change
        sides[:, n:] += change
        self._keep_positive(sides, q)

        flux = self._face_fluxes(sides[:, :n], sides[:, n:], middle)
        carried = (flux[:, :-1] - flux[:, 1:]) * (dt / self.widths)
        self.q = q + carried
        if self.stiff:
            self.q = q + self._relaxed(q, carried, middle, dt)
        elif balance.sourced:
            self.q += dt * self._source(q + change, middle)
        self._calm_films()
        self.passed += dt * flux
        self.t, self.steps = stop if dt == stop - self.t else self.t + dt, self.steps + 1

    def _wetness(self) -> np.ndarray:
        """Below 1 in cells that are all but dry."""
        dry = self.balance.dry
        return np.ones(1) if dry is None else np.clip(self.q[dry] / (DAMP * self.balance.film), 0, 1)

    def _calm_films(self) -> None:
        """The velocity in a cell that is all but dry is the ratio of two errors, so it is damped."""
        if (wetness := self._wetness()).min() < 1:
            self.q[np.arange(len(self.q)) != self.balance.dry] *= wetness

    def _slopes(self, q: np.ndarray) -> np.ndarray:
        """The monotonised central limiter; but minmod on a flux that is not convex, where that holds wrong shocks."""
        rises = np.empty((len(q), q.shape[1] + 1))
        np.subtract(q[:, 1:], q[:, :-1], out=rises[:, 1:-1])
        if self.balance.periodic:
            rises[:, 0] = rises[:, -1] = q[:, 0] - q[:, -1]
        else:
            rises[:, 0], rises[:, -1] = rises[:, 2], rises[:, -3]
        left, right, steepest = rises[:, :-1], rises[:, 1:], 2 if self.convex else 1
        least, most = steepest * np.minimum(left, right), steepest * np.maximum(left, right)
        return np.minimum(np.maximum((left + right) / 2, np.minimum(most, 0)), np.maximum(least, 0))

    def _keep_positive(self, sides: np.ndarray, q: np.ndarray) -> None:
        """A cell falls back to first order if a depth, density or pressure at its faces would not be positive."""
        law, dry = self.balance.law, self.balance.dry
        rows = [k for k, name in enumerate(law.variables) if name in law.positive or k == dry]
        if rows:
            values = law.primitive(sides, self.balance.scope(self.balance.x_range[0], self.t))[rows]
            if not values.min() > 0:
                bad = np.flatnonzero(~(values > 0).reshape(-1, q.shape[1]).all(0))
                sides[:, bad] = sides[:, bad + q.shape[1]] = q[:, bad]

    def _face_fluxes(self, at_left: np.ndarray, at_right: np.ndarray, t: float) -> np.ndarray:
        balance, count, now = self.balance, len(self.faces), np.array([t])
        ends = at_left[:, :1], at_right[:, -1:]
        ghosts = ends[::-1] if balance.periodic else [self._ghost(side, ends[side], now) for side in (0, 1)]
        states, x = np.concatenate([ghosts[0], at_right, at_left, ghosts[1]], 1), np.concatenate([self.faces] * 2)
        flux, (slowest, fastest) = balance.flux(states, x, t), balance.speeds(states, x, t)
        left, right = states[:, :count], states[:, count:]
        down = np.minimum(np.minimum(slowest[:count], slowest[count:]), 0)
        up = np.maximum(np.maximum(fastest[:count], fastest[count:]), 1e-12 * self.survey.speed)
        if not self.convex:  # the extreme speeds may lie between the two states
            for share in (0.25, 0.5, 0.75):
                between = balance.speeds(left + share * (right - left), self.faces, t)[0]
                down, up = np.minimum(down, between), np.maximum(up, between)
        self.speed = max(up.max(), -down.min())
        if not self.speed < 1e3 * self.survey.speed:
            raise FloatingPointError(f"the finite volumes broke down at t = {t:g}")
        found = (up * flux[:, :count] - down * flux[:, count:] + (up * down) * (right - left)) / (up - down)
        for side, edge in enumerate(self.survey.edges):
            if isinstance(edge, Characteristic) and self.kinds[side] in ("inflow", "conditions"):
                found[:, -side] = edge.flux(ends[side], now, self._gain(edge, ends[side], now))[:, 0]
        return found

    def _ghost(self, side: int, inside: np.ndarray, now: np.ndarray) -> np.ndarray:
        edge = self.survey.edges[side]
        if self.kinds[side] == "wall":
            return self.survey.parity * inside
        if isinstance(edge, Godunov) and not self.reaches[side]:
            return edge.outside(now)
        return inside

    def _gain(self, edge: Characteristic, inside: np.ndarray, now: np.ndarray) -> np.ndarray:
        """It is renewed as the state moves, and at once where the data have jumped."""
        state, gain = self.gains.get(edge.side, (np.inf, None))
        jumps = np.searchsorted(self.survey.jumps_in_time, [now[0] - 2 * self.narrowest / self.survey.speed, now[0]])
        watched = np.c_[5 * inside, 5 * edge.misfit(inside, now)] if edge.gain_matters else inside
        moved = (np.abs(watched - state) > DRIFT * self.survey.scale).any()
        if gain is None or moved or jumps[0] < jumps[1] or self.steps % (4 * REFRESH) == 0:
            gain = edge.gain(inside, now)
            self.gains[edge.side] = watched.copy(), gain
        return gain

    def _cell_means(self, values: np.ndarray) -> np.ndarray:
        if len(self.pieces) == len(self.widths):
            return values
        return np.add.reduceat(values * self.piece_widths, self.firsts, axis=-1) / self.widths

    def _source(self, q: np.ndarray, t: float) -> np.ndarray:
        found = np.zeros(q.shape)
        values = self.balance.source(q.take(self.owners, 1), self.pieces, t, self.piece_widths / 2)
        found[self.balance.sourced] = self._cell_means(values)
        return found

    def _source_slopes(self, q: np.ndarray, t: float) -> tuple[np.ndarray, np.ndarray]:
        """The source [sourced, cells], and its derivative by the sourced quantities, in their own scales."""
        balance, rows = self.balance, self.balance.sourced
        values, slopes = balance.linearised(
            balance.source, q.take(self.owners, 1), self.pieces, t, self.piece_widths / 2
        )
        scale = self.survey.scale[rows]
        return self._cell_means(values), self._cell_means(slopes[:, rows]) * scale / scale[:, None]

    def _relaxed(self, q: np.ndarray, carried: np.ndarray, t: float, dt: float) -> np.ndarray:
        """The whole change over dt, with the source at the new state: backward Euler, by Newton's method."""
        rows, change = self.balance.sourced, carried.copy()
        scale = self.survey.scale[rows]
        change[rows] = 0
        for _ in range(8):
            source, slopes = self._source_slopes(q + change, t)
            misfit = (carried[rows] + dt * source - change[rows]) / scale
            matrices = np.eye(len(rows)) - dt * slopes.transpose(2, 0, 1)
            if len(rows) == 1:
                correction = misfit / matrices[:, 0, 0]
            else:
                correction = np.linalg.solve(matrices, misfit.T[:, :, None])[:, :, 0].T
            change[rows] += scale * correction
            if np.abs(correction).max() < 1e-3:  # what is then left is of the order of its square
                break
        return change


def _beyond(reach: float, width: float, length: float) -> np.ndarray:
    """The distances of the faces beyond an open edge."""
    growth = 1 + STRETCH * width / length
    cells = math.ceil(math.log1p(STRETCH * reach / length) / math.log(growth))
    return width * np.cumsum(growth ** np.arange(cells))
