"""A sum of squared residuals on fixed points: the one thing that every optimiser consumes.

Points are taken in chunks, so memory does not grow with them. Each rank holds its own share of the
points, and every number that leaves this class is summed over the ranks.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from pinns.numerics.jacobian import jacobian

CHUNK_ENTRIES = 2**22  # points x weights in one chunk
KEPT_ENTRIES = 2**25  # a Jacobian up to this size is kept for the length of a step
GRAM_BLOCK = 96
GENERAL_CHUNK = 48  # the general Jacobian costs the square of the chunk


class Points(NamedTuple):
    """Coordinates [d, n], and the weight [n] of each point's squared residual."""

    at: Tensor
    weight: Tensor


Batch = dict[str, Points]
Residuals = Callable[[str, Tensor], Mapping[str, Tensor]]


@dataclass
class Objective:
    residuals: Residuals
    batch: Batch
    parameters: Sequence[Tensor]
    total: Callable[[Tensor], Tensor] = lambda tensor: tensor
    layered: bool = True

    def _chunks(self, size: int | None = None) -> Iterator[Callable[[], dict[str, Tensor]]]:
        size = size or max(1024, CHUNK_ENTRIES // sum(p.numel() for p in self.parameters))
        for name, (at, weight) in self.batch.items():
            for start in range(0, max(len(weight), 1), size):
                yield partial(self._weighted, name, at[:, start : start + size], weight[start : start + size])

    def _weighted(self, name: str, at: Tensor, weight: Tensor) -> dict[str, Tensor]:
        root = weight.sqrt()
        return {term: torch.atleast_2d(rows) * root for term, rows in self.residuals(name, at).items()}

    def _stacked(self) -> Iterator[Callable[[], Tensor]]:
        for chunk in self._chunks(None if self.layered else GENERAL_CHUNK):
            yield partial(lambda terms: torch.cat(list(terms().values())), chunk)

    @torch.no_grad()
    def terms(self) -> dict[str, float]:
        """The loss, term by term."""
        sums: dict[str, Tensor] = {}
        for chunk in self._chunks():
            for term, rows in chunk().items():
                sums[term] = rows.square().sum() + sums.get(term, 0)
        return dict(zip(sums, self.total(torch.stack(list(sums.values()))).tolist(), strict=True))

    def backward(self) -> Tensor:
        """Set each parameter's gradient, and return the loss."""
        sizes = [p.numel() for p in self.parameters]
        packed = self.parameters[0].new_zeros(sum(sizes) + 1)
        for chunk in self._chunks():
            with torch.enable_grad():
                loss = torch.stack([rows.square().sum() for rows in chunk().values()]).sum()
            gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            packed += torch.cat([*(g.flatten() for g in gradients), loss.detach()[None]])
        *gradients, loss = self.total(packed).split([*sizes, 1])
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return loss[0]

    def jacobians(self) -> Iterator[tuple[Tensor, Tensor]]:
        """This rank's residuals [rows] and transposed Jacobian [weights, rows], chunk by chunk."""
        return (jacobian(chunk, self.parameters) for chunk in self._stacked())

    @torch.no_grad()
    def vectors(self) -> list[Tensor]:
        """This rank's residuals, in the same chunks as `jacobians`."""
        return [chunk().flatten() for chunk in self._stacked()]


class Linearised:
    """An objective to first order: `gram` = JᵀJ (its lower triangle), `gradient` = Jᵀr and `loss` = rᵀr."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        size = sum(p.numel() for p in objective.parameters)
        packed = objective.parameters[0].new_zeros(size + 2, size)
        self.kept: list[tuple[Tensor, Tensor]] | None = []
        entries = 0
        for residuals, transposed in objective.jacobians():
            _add_gram(packed[:size], transposed)
            packed[size] += transposed @ residuals
            packed[size + 1, 0] += residuals @ residuals
            entries += transposed.numel()
            self.kept = None if self.kept is None or entries > KEPT_ENTRIES else [*self.kept, (residuals, transposed)]
        packed = objective.total(packed)
        self.gram, self.gradient, self.loss = packed[:size], packed[size], float(packed[size + 1, 0])

    def pull_back(self, moved: list[Tensor], step: Tensor) -> Tensor:
        """Jᵀ(moved - r - J step): the pull of what the linear model missed. Call it at the unmoved weights."""
        pull = torch.zeros_like(step)
        for after, (before, transposed) in zip(moved, self.kept or self.objective.jacobians(), strict=True):
            pull += transposed @ (after - before - step @ transposed)
        return self.objective.total(pull)


def _add_gram(gram: Tensor, transposed: Tensor) -> None:
    """On the CPU, by blocks of rows that stop at the diagonal: the other half is the same."""
    block = GRAM_BLOCK if gram.is_cpu else len(gram)
    for start in range(0, len(gram), block):
        end = start + block
        gram[start:end, :end].addmm_(transposed[start:end], transposed[:end].T)
