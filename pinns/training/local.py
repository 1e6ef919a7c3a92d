"""Least squares for one layer of local units. A point sees only the weights of its cell, so JᵀJ is banded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pinns.numerics.band_qr import Rows, as_rows, triangle
from pinns.training.objective import Objective
from pinns.training.ranks import Ranks

BLOCK_ENTRIES = 2**19  # of the cells' own matrices, at a time: they stay in the cache


class Patch(NamedTuple):
    """The points of one condition, cell by cell."""

    columns: Tensor  # [cells, units]: the units that act in each cell
    basis: Tensor  # [cells, points, derivatives, units]
    residuals: Callable[[Tensor], Tensor]  # [cells, points, derivatives, variables] -> [cells, points, rows]
    slopes: Callable[[Tensor], Tensor]  # theirs by that state: [cells, points, rows x variables, derivatives]


@dataclass
class LocalProblem:
    """The weights [variables, units] are first + reach * change, and `numbers` is their order in the band."""

    patches: Sequence[Patch]
    first: Tensor
    reach: Tensor
    numbers: Tensor
    bandwidth: int
    ranks: Ranks

    def _state(self, patch: Patch, change: Tensor) -> Tensor:
        acting = (self.first + self.reach * change).T[patch.columns]
        return (patch.basis.flatten(1, 2) @ acting).unflatten(1, patch.basis.shape[1:3]).requires_grad_()

    def slope(self, change: Tensor, jacobian_at: Tensor | None = None) -> tuple[float, Tensor]:
        """The loss rᵀr, and Jᵀr in the shape of the weights. J may be that of other weights."""
        packed = change.new_zeros(change.numel() + 1)
        gradient = packed[1:].view(change.T.shape)
        for patch in self.patches:
            state = self._state(patch, change if jacobian_at is None else jacobian_at)
            with torch.enable_grad():
                linearised = patch.residuals(state)
            residuals = linearised.detach() if jacobian_at is None else patch.residuals(self._state(patch, change))
            pull = torch.autograd.grad(linearised, state, residuals)[0].nan_to_num(0, 0, 0)
            by_cell = patch.basis.flatten(1, 2).mT @ pull.flatten(1, 2)
            gradient.index_add_(0, patch.columns.flatten(), by_cell.flatten(0, 1))
            packed[0] += residuals.square().sum()
        self.ranks.total(packed)
        return float(packed[0]), gradient.T * self.reach

    def band(self, change: Tensor) -> Tensor:
        """JᵀJ [weights, bandwidth + 1]: each row has an entry of the diagonal, and then those below it."""
        size, width = change.numel(), self.bandwidth
        flat = change.new_zeros(size * (width + 1) + 1)  # the last entry takes what lies above the diagonal
        for jacobian, numbers in self._jacobians(change):
            column, row = numbers[:, :, None], numbers[:, None]
            places = torch.where(row >= column, column * width + row, len(flat) - 1)
            flat.scatter_add_(0, places.flatten(), (jacobian.mT @ jacobian).flatten())
        return self.ranks.total(flat)[:-1].view(size, width + 1)

    def triangle(self, change: Tensor, ridge: Tensor) -> Tensor:
        """The factor of JᵀJ + diag(ridge) in the same form, from J itself: slower, but with twice the digits."""
        parts, size = [as_rows(ridge[:, None].sqrt())], change.numel()
        if self.ranks.size == 1:
            return triangle([*parts, *self._jacobians(change)], size, self.bandwidth)
        own = triangle([as_rows(0 * ridge[:, None]), *self._jacobians(change)], size, self.bandwidth)
        return triangle([*parts, *map(as_rows, self.ranks.stack(own).split(size))], size, self.bandwidth)

    def _jacobians(self, change: Tensor) -> Iterator[Rows]:
        for patch in self.patches:
            slopes = patch.slopes(self._state(patch, change))
            cells = max(BLOCK_ENTRIES // (len(change) * patch.columns.shape[1]) ** 2, 1)
            for columns, basis, slope in zip(*(each.split(cells) for each in (*patch[:2], slopes)), strict=True):
                reach, numbers = (each[:, columns].movedim(0, 1).flatten(1) for each in (self.reach, self.numbers))
                yield Rows((slope @ basis).view(len(columns), -1, reach.shape[1]) * reach[:, None], numbers)


@dataclass(kw_only=True)
class LocalObjective(Objective):
    """It serves any stepper. The banded one asks for `local`."""

    local: Callable[[], LocalProblem]


def by_cell(cell: Tensor) -> tuple[Tensor, Tensor]:
    """The indices [cells, most] of the points in each cell that has any, and which of them are more than padding."""
    order = cell.argsort(stable=True)
    counts = cell[order].unique_consecutive(return_counts=True)[1]
    slots = torch.arange(int(counts.max()), device=cell.device)
    real = slots < counts[:, None]
    return order[(counts.cumsum(0) - counts)[:, None] + slots * real], real
