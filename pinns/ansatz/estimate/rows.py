"""The residuals of an estimate, in their own units, and their sparse Jacobian.

The law is integrated over each cell and step, so there are as many of its rows as the spline has weights. It can
then hold exactly, and how far it does is left to the measurements to say.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pinns.ansatz.estimate.field import Field
from pinns.problems.laws.survey import Survey
from pinns.problems.laws.unknown import Unknown, UnknownFunction

Observe = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # q, x, t -> the quantity of each reading

REACH = 5  # cells on which a row depends. Weights this far apart are nudged together
FUNCTION_REACH = 10  # the same for the weights of an unknown function
NUDGE = 1e-7
FRONT_VISCOSITY = 0.6  # in cells times the fastest speed, where the spline bends by its whole range in one cell
RIPPLE_DAMPING = 1 / 24  # of the third difference, as in an upwind scheme of third order
GENTLE_BEND = 0.1  # of the range. Gentler bends get all but no viscosity, which would shift a bed that causes them
ROUGHEST = 0.5  # of the range. No front is rougher, and without a limit roughness could feed on itself
QUARTERS = np.array([-3, -1, 1, 3]) / 8  # where in a cell the initial data are read


class Readings(NamedTuple):
    """Each measured value [n], with its place and the index of its quantity."""

    t: np.ndarray
    x: np.ndarray
    kind: np.ndarray
    value: np.ndarray


class Rows:
    """Functions of a vector like `field.weights`. The rows of the law come first, in the order of the weights.

    Those of the first level hold the initial data, and each later one the change that the law leaves unexplained.
    The misfits of the readings follow.
    """

    def __init__(
        self,
        survey: Survey,
        unknowns: Sequence[Unknown],
        readings: Readings,
        observe: Observe,
        field: Field,
        viscosity: float,
    ) -> None:
        self.survey, self.balance, self.unknowns = survey, survey.balance, unknowns
        self.readings, self.observe, self.field, self.viscosity = readings, observe, field, viscosity
        self.mesh, self.scale = field.mesh, np.array(field.scale)
        self.times = self.mesh.levels[1:] - self.mesh.dt / 2
        self.gains: list[np.ndarray] = []

    @np.errstate(all="ignore")
    def __call__(self, vector: np.ndarray) -> np.ndarray:
        mesh, weights = self.mesh, self.take(vector)
        padded = mesh.padded(weights)
        means = (padded[..., 1:-3] + 4 * weights + padded[..., 3:-1]) / 6
        x = (mesh.centres + mesh.dx * QUARTERS[:, None]).ravel()
        initial = self.balance.initial(x).reshape(len(weights), len(QUARTERS), -1).mean(1)
        rates = self._rates((padded[:, 1:] + padded[:, :-1]) / 2, padded[:, 1:])
        expected = np.concatenate([initial[:, None], means[:, :-1] + mesh.dt * rates], 1)
        readings = self.readings
        return self.field.flattened(means - expected, self.predict(weights, readings.t, readings.x) - readings.value)

    def take(self, vector: np.ndarray) -> np.ndarray:
        """Hand the unknowns their weights, and return those of the spline."""
        for unknown, span in zip(self.unknowns, spans(self.unknowns), strict=True):
            unknown.weights = vector[self.field.inner :][span]
        return np.ascontiguousarray(self.field.spline(vector))

    def predict(self, weights: np.ndarray, t: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Each reading's quantity, at a place for each."""
        return self.observe(self.balance.hold(self.mesh.evaluate(weights, t, x)), x, t)

    def roughness(self, vector: np.ndarray) -> np.ndarray:
        """For each row, the third differences around it from cell to cell. They show what the mesh cannot resolve."""
        (t, x, *_), mesh, weights = self.readings, self.mesh, self.take(vector)
        on_faces = np.square(np.diff(mesh.padded(weights), 3))
        in_cells = (on_faces[..., 1:] + on_faces[..., :-1]) / 2
        in_cells[:, 1:] = (in_cells[:, 1:] + in_cells[:, :-1]) / 2
        in_cells = np.minimum(in_cells, np.square(ROUGHEST * self.scale[:, None, None]))
        middle = x.clip(*mesh.faces[[3, -4]])
        near = np.array([self.predict(weights, t, middle + k * mesh.dx) for k in range(-3, 4)])
        return np.sqrt(self.field.flattened(in_cells, np.square(np.diff(near, 3, axis=0)).mean(0)))

    @np.errstate(all="ignore")
    def fix_gains(self, vector: np.ndarray) -> None:
        """Decide which waves enter at the edges. That may change abruptly, so it holds for a whole step."""
        padded = self.mesh.padded(self.take(vector))
        on_faces = _on_faces((padded[:, 1:] + padded[:, :-1]) / 2)
        self.gains = [edge.gain(on_faces[..., -edge.side], self.times) for edge in self.survey.edges]

    def _rates(self, padded: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Of the cell means [variables, steps, cells], from the weights in the middle of each step and at its end."""
        mesh, balance, q = self.mesh, self.balance, _on_faces(padded)
        flux = self._everywhere(balance.flux, q, mesh.faces) - self._diffusion(padded)
        # In the middle of a step, a large viscosity would let the finest ripples flip sign rather than fade.
        flux -= self.viscosity / mesh.dx * np.diff(later[..., 1:-1])
        for edge, gain in zip(self.survey.edges, self.gains, strict=True):
            if balance.statement.edges[edge.side].kind == "open":
                in_last_cell = padded[..., 2:-2][..., -edge.side]
                flux[..., -edge.side] = balance.flux(in_last_cell, edge.x, self.times)
            else:
                flux[..., -edge.side] = edge.flux(q[..., -edge.side], self.times, gain)
        rates = -np.diff(flux) / mesh.dx
        if balance.sourced:  # with the mean of the faces, a lake at rest stays so
            middle = (q[..., 1:] + q[..., :-1]) / 2
            rates[balance.sourced] += self._everywhere(balance.source, middle, mesh.centres, mesh.dx / 2)
        return rates

    def _everywhere(
        self, function: Callable[..., np.ndarray], q: np.ndarray, x: np.ndarray, *more: float
    ) -> np.ndarray:
        found = function(q.reshape(len(q), -1), np.tile(x, len(self.times)), np.repeat(self.times, len(x)), *more)
        return found.reshape(-1, *q.shape[1:])

    def _diffusion(self, padded: np.ndarray) -> np.ndarray:
        """The mesh's own viscous flux, which spreads a front over some cells and damps ripples."""
        speed, rises = self.field.speed, np.diff(padded)
        bends = np.diff(rises)
        squares = np.square(bends / self.scale[:, None, None]).sum(0)
        front = FRONT_VISCOSITY * (np.sqrt(squares[:, 1:] + squares[:, :-1] + GENTLE_BEND**2) - GENTLE_BEND)
        share = front / (1 + front)
        for side, edge in enumerate(self.balance.statement.edges):
            if edge.kind == "open":  # upwind, or what enters there would be read off the inside
                share[:, (1, -2)[side]] = 0.5
        return speed * (share * rises[..., 1:-1] - RIPPLE_DAMPING * np.diff(bends))

    def linearise(self, vector: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """The rows and their Jacobian, by differences. Weights that share no row are nudged together."""
        self.fix_gains(vector)
        rows, slopes, columns = self(vector), [], []
        for nudged, size, seen in self._groups():
            moved = vector.copy()
            moved[nudged] += size
            slopes.append((self(moved) - rows) / size)
            columns.append(seen)
        self.take(vector)
        entries, indices = np.stack(slopes, 1).ravel(), np.stack(columns, 1, dtype=np.int32).ravel()
        starts = np.arange(len(rows) + 1, dtype=np.int32) * len(slopes)
        jacobian = sparse.csr_array((entries, indices, starts), (len(rows), len(vector)))
        jacobian.eliminate_zeros()
        return rows, jacobian

    def _groups(self) -> Iterator[tuple[np.ndarray, float, np.ndarray]]:
        """Some weights, their nudge, and for each row the one of them that it can depend on."""
        mesh, field, readings = self.mesh, self.field, self.readings
        level, cell, _ = np.indices(field.shape).reshape(3, -1)
        places = {"t": np.r_[np.r_[0, self.times][level], readings.t], "x": np.r_[mesh.centres[cell], readings.x]}
        step, cell = mesh.locate(places["t"], places["x"])
        index = np.arange(field.inner).reshape(field.shape)
        for parity, first in np.ndindex(2, REACH):
            seen = index[step + (parity - step) % 2, _nearest(cell, first, REACH) % mesh.cells, 0]
            for k, scale in enumerate(self.scale):
                yield index[parity::2, first::REACH, k].ravel(), NUDGE * scale, seen + k
        for unknown, span in zip(self.unknowns, spans(self.unknowns), strict=True):
            own = field.inner + np.arange(span.start, span.stop)
            if isinstance(unknown, UnknownFunction):
                middle = np.rint(unknown.position(places[unknown.axis])).astype(int) + 1
                for first in range(FUNCTION_REACH):
                    yield own[first::FUNCTION_REACH], NUDGE, own[_nearest(middle, first, FUNCTION_REACH) % len(own)]
            else:
                yield own, NUDGE, np.full(len(step), own[0])


def spans(unknowns: Sequence[Unknown]) -> list[slice]:
    """Where the weights of each lie among those of them all."""
    ends = np.cumsum([len(unknown.weights) for unknown in unknowns]).tolist()
    return [slice(end - len(unknown.weights), end) for unknown, end in zip(unknowns, ends, strict=True)]


def _on_faces(padded: np.ndarray) -> np.ndarray:
    return (padded[..., 1:-2] + padded[..., 2:-1]) / 2


def _nearest(index: np.ndarray, first: int, stride: int) -> np.ndarray:
    """The nearest of first, first + stride, and so on."""
    return index + (first - index + stride // 2) % stride - stride // 2
