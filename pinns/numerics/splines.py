"""B-splines along one axis, and their products over a box.

Each is zero in all but degree + 1 cells, and at an end only the outermost is not zero. A tensor of weights has one
dimension for each axis, after a first one for the variables.
"""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from pinns.numerics.calculus import Derivative
from pinns.numerics.devices import on_device_of

gauss_legendre = lru_cache(np.polynomial.legendre.leggauss)


class Axis:
    """At each of the `joints`, which are among the edges, only `smoothness` derivatives are continuous."""

    def __init__(
        self,
        edges: Sequence[float] | np.ndarray,
        degree: int,
        periodic: bool = False,
        joints: Sequence[float] = (),
        smoothness: int = 0,
    ) -> None:
        self.joints, self.smoothness = list(joints), smoothness
        self.edges, self.degree, self.periodic = np.array(edges, dtype=float), degree, periodic
        self.widths = np.diff(self.edges)
        self.low, self.high, self.cells = float(edges[0]), float(edges[-1]), len(self.widths)
        repeats = np.where(np.isin(self.edges[:-1], joints), degree - smoothness, 1)
        knots, firsts = np.repeat(self.edges[:-1], repeats), repeats.cumsum() - 1
        self.size = len(knots) if periodic else len(knots) + degree
        self._knots, self._edges, self._firsts = knots, torch.from_numpy(self.edges), torch.from_numpy(firsts)
        self._pieces = torch.from_numpy(self._polynomials(knots, firsts))

    def settings(self) -> dict[str, Any]:
        kind = {"degree": self.degree, "periodic": self.periodic, "joints": self.joints, "smoothness": self.smoothness}
        return {"edges": self.edges.tolist(), **kind}

    def changed(self, **settings: Any) -> "Axis":
        return Axis(**self.settings() | settings)

    def _polynomials(self, knots: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        """[cells, powers, splines that act there], in a cell's own coordinate from -1 to 1, by Cox and de Boor."""
        p = self.degree
        near = firsts[:, None] + np.arange(-p, p + 2)
        if self.periodic:
            knots = knots[near % len(knots)] + near // len(knots) * (self.high - self.low)
        else:
            knots = np.r_[knots, self.high][near.clip(0, len(knots))]
        knots = (2 * (knots - self.edges[:-1, None]) / self.widths[:, None] - 1)[:, None]
        pieces = np.zeros((self.cells, p + 1, 1))
        pieces[:, 0] = 1
        for k in range(1, p + 1):
            left, right = knots[..., p - k + 1 : p + 1], knots[..., p + 1 : p + k + 1]
            rising = (np.roll(pieces, 1, axis=1) - left * pieces) / (right - left)
            falling, none = pieces - rising, np.zeros((self.cells, p + 1, 1))
            pieces = np.concatenate([falling, none], 2) + np.concatenate([none, rising], 2)
        return pieces

    def cell_of(self, x: Tensor) -> Tensor:
        return torch.bucketize(x.detach().contiguous(), on_device_of(x, self._edges)[1:-1], right=True)

    def acting(self, cell: Tensor) -> Tensor:
        """The splines [n, degree + 1] that are not zero in each cell."""
        return (
            on_device_of(cell, self._firsts)[cell, None] + torch.arange(self.degree + 1, device=cell.device)
        ) % self.size

    def values(self, x: Tensor, cell: Tensor, order: int = 0) -> Tensor:
        """Of those splines and their derivatives: [n, order + 1, degree + 1]."""
        edges, p = on_device_of(x, self._edges), self.degree
        half = (edges[cell + 1] - edges[cell]) / 2
        own = (x - edges[cell]) / half - 1
        powers = torch.cat([torch.ones_like(own)[:, None], own[:, None].expand(-1, p)], 1).cumprod(1)
        rows = [powers]
        for _ in range(order):
            slopes = rows[-1][:, :-1] * torch.arange(1, p + 1, device=x.device) / half[:, None]
            rows.append(torch.nn.functional.pad(slopes, (1, 0)))
        return torch.stack(rows, 1) @ on_device_of(x, self._pieces)[cell]

    def power(self, order: int) -> np.ndarray:
        """The weights of (x - low)**order, by Marsden's identity: the mean product of so many of a spline's knots."""
        knots = np.r_[[self.low] * (self.degree - 1), self._knots, [self.high] * self.degree] - self.low
        sums = np.zeros((order + 1, self.size))
        sums[0] = 1
        for k in range(self.degree):
            sums[1:] += sums[:-1] * knots[k : k + self.size]
        return sums[order] / math.comb(self.degree, order)

    def smooth_width(self, x: Tensor) -> Tensor:
        """The width of the cells near x, without steps."""
        cell = self.cell_of(x)
        acting = self.acting(torch.arange(self.cells, device=x.device)).flatten()
        logs = x.new_tensor(np.log(self.widths)).repeat_interleave(self.degree + 1)
        means = torch.bincount(acting, logs) / torch.bincount(acting)
        return (self.values(x, cell)[:, 0] * means[self.acting(cell)]).sum(1).exp()

    def matrix(self, x: np.ndarray, order: int = 0) -> sparse.csr_array:
        """From weights to the values, or a derivative, at x."""
        at = torch.from_numpy(x)
        cell = self.cell_of(at)
        entries, columns = self.values(at, cell, order)[:, order].flatten(), self.acting(cell).flatten()
        starts = np.arange(len(x) + 1) * (self.degree + 1)
        return sparse.csr_array((entries.numpy(), columns.numpy(), starts), shape=(len(x), self.size))

    def quadrature(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Gauss's points, `count` in each cell, and their weights, which sum to one."""
        return self._in_cells(*gauss_legendre(count))

    def radau(self) -> tuple[np.ndarray, np.ndarray]:
        """The same with `degree` points in each cell, of which the last is all but on its high end."""
        from scipy.special import roots_jacobi

        nodes, weights = roots_jacobi(self.degree - 1, 1, 0)
        x, weights = self._in_cells(np.r_[nodes, 1 - 2e-10], np.r_[weights / (1 - nodes), 2 / self.degree**2])
        before_end = np.nextafter(self.edges[1:], -np.inf)  # the data may jump on the end itself
        return np.minimum(x, before_end.repeat(self.degree)), weights

    def _in_cells(self, nodes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A rule for [-1, 1], in each cell."""
        x = self.edges[:-1, None] + self.widths[:, None] * (nodes + 1) / 2
        return x.ravel(), (self.widths[:, None] * weights).ravel() / (2 * (self.high - self.low))

    @cached_property
    def exact_quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """The one that integrates any product of two of the splines."""
        return self.quadrature(self.degree + 1)

    @cached_property
    def sampling(self) -> sparse.csr_array:
        """The matrix for the points of that quadrature."""
        return self.matrix(self.exact_quadrature[0])


def along(matrix: sparse.sparray, values: np.ndarray, dimension: int) -> np.ndarray:
    moved = np.moveaxis(values, dimension, 0)
    found = matrix @ moved.reshape(len(moved), -1)
    return np.moveaxis(found.reshape(-1, *moved.shape[1:]), 0, dimension)


def least_squares(matrix: sparse.sparray, weights: np.ndarray, values: np.ndarray, dimension: int) -> np.ndarray:
    """The inverse of `along`, as far as there is one. With a quadrature's weights it keeps the integral."""
    moved = np.moveaxis(values, dimension, 0)
    tested = matrix.T.multiply(weights).tocsr()
    scale = sparse.diags_array(1 / tested.sum(1))  # so that narrow splines are solved for as precisely as wide ones
    found = splu((scale @ tested @ matrix).tocsc()).solve(scale @ (tested @ moved.reshape(len(moved), -1)))
    return np.moveaxis(found.reshape(-1, *moved.shape[1:]), 0, dimension)


def project(axes: Sequence[Axis], values: np.ndarray) -> np.ndarray:
    """The weights that come closest to values on the grid of the exact quadratures.

    Along a dimension of length one the values count as constant, and so are the weights.
    """
    for dimension, axis in enumerate(axes, 1):
        if values.shape[dimension] > 1:
            values = least_squares(axis.sampling, axis.exact_quadrature[1], values, dimension)
    return values


def acting(axes: Sequence[Axis], cells: Sequence[Tensor]) -> Tensor:
    """The flat indices [n, products] of the weights that act in the cells, which are given axis by axis."""
    found = torch.zeros_like(cells[0])[:, None]
    for axis, cell in zip(axes, cells, strict=True):
        found = (found[:, :, None] * axis.size + axis.acting(cell)[:, None]).flatten(1)
    return found


def products(axes: Sequence[Axis], points: Tensor, cells: Sequence[Tensor], wanted: Sequence[Derivative]) -> Tensor:
    """The wanted derivatives [n, wanted, products] of the splines that those weights multiply."""
    found = points.new_ones(1, 1, 1)
    for k, (axis, x, cell) in enumerate(zip(axes, points, cells, strict=True)):
        orders = [derivative.count(k) for derivative in wanted]
        found = (found[..., None] * axis.values(x, cell, max(orders))[:, orders, None]).flatten(2)
    return found


def narrow_numbering(axes: Sequence[Axis]) -> np.ndarray:
    """A number for each weight of one variable, such that weights that share a cell have numbers close together."""
    slowest_first = sorted(range(len(axes)), key=lambda k: -axes[k].size / (axes[k].degree * (1 + axes[k].periodic)))
    sizes = [axes[k].size for k in slowest_first]
    numbers = np.arange(math.prod(sizes)).reshape(sizes)
    if axes[slowest_first[0]].periodic:  # fold the ring flat: 0, 2, 4, ..., 5, 3, 1
        place = np.arange(sizes[0])
        numbers = numbers[np.minimum(2 * place, 2 * (sizes[0] - place) - 1)]
    return numbers.transpose(np.argsort(slowest_first))
