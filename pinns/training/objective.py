"""A sum of squared residuals on fixed points: the one thing that every optimiser consumes.

Points are taken in chunks, so memory does not grow with them. Each rank holds its own share of the
points, and every number that leaves this class is summed over the ranks.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import torch
from torch import Tensor

from pinns.numerics.jacobian import jacobian
from pinns.training.replay import Player, Result, direct

CHUNK_ENTRIES = 2**22  # points x weights in one chunk
KEPT_ENTRIES = 2**25  # a Jacobian up to this size is kept for the length of a step
GPU_ROOM = 4  # times as many of both, where there is no cache to stay in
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
    play: Player = direct

    def __post_init__(self) -> None:
        self.size, self.room = sum(p.numel() for p in self.parameters), 1 if self.parameters[0].is_cpu else GPU_ROOM
        if self.play is not direct:
            self.batch = {name: _padded(points) for name, points in self.batch.items()}

    def _each(self, work: Callable[[str, Tensor, Tensor], Result], general: bool = False) -> Iterator[Result]:
        """work(condition, at, weight), chunk by chunk."""
        size = GENERAL_CHUNK if general else max(1024, self.room * CHUNK_ENTRIES // self.size)
        for name, (at, weight) in self.batch.items():
            for chunk in zip(at.split(size, dim=1), weight.split(size), strict=True):
                yield self.play((work.__name__, name), partial(work, name), *chunk)

    def _weighted(self, name: str, at: Tensor, weight: Tensor) -> dict[str, Tensor]:
        root = weight.sqrt()
        return {term: torch.atleast_2d(rows) * root for term, rows in self.residuals(name, at).items()}

    def _gradient(self, name: str, at: Tensor, weight: Tensor) -> Tensor:
        with torch.enable_grad():
            loss = _stacked(self._weighted(name, at, weight)).square().sum()
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return torch.cat([*(g.flatten() for g in gradients), loss.detach()[None]])

    def _jacobian(self, name: str, at: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        return jacobian(lambda: _stacked(self._weighted(name, at, weight)), self.parameters)

    @torch.no_grad()
    def terms(self) -> dict[str, float]:
        """The loss, term by term."""
        sums: dict[str, Tensor] = {}
        for chunk in self._each(self._weighted):
            for term, rows in chunk.items():
                sums[term] = rows.square().sum() + sums.get(term, 0)
        return dict(zip(sums, self.total(torch.stack(list(sums.values()))).tolist(), strict=True))

    @torch.no_grad()
    def loss(self) -> Tensor:
        """The loss, left on the device."""
        return self.total(torch.stack([_stacked(chunk).square().sum() for chunk in self._each(self._weighted)]).sum())

    def backward(self) -> Tensor:
        """Set each parameter's gradient, and return the loss."""
        packed = self.total(reduce(torch.add, self._each(self._gradient)))
        *gradients, loss = packed.split([*(p.numel() for p in self.parameters), 1])
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return loss[0]

    def jacobians(self) -> Iterator[tuple[Tensor, Tensor]]:
        """This rank's residuals [rows] and transposed Jacobian [weights, rows], chunk by chunk."""
        return self._each(self._jacobian, general=not self.layered)

    @torch.no_grad()
    def vectors(self) -> list[Tensor]:
        """This rank's residuals, in the same chunks as `jacobians`."""
        return [_stacked(chunk).flatten() for chunk in self._each(self._weighted, general=not self.layered)]


def _stacked(terms: dict[str, Tensor]) -> Tensor:
    return torch.cat(list(terms.values()))


def _padded(points: Points) -> Points:
    """With copies of no weight up to one of a few sizes, since each size is recorded anew."""
    size = len(points.weight)
    extra = -size % 2 ** max(size.bit_length() - 2, 0)
    at = torch.cat([points.at, points.at[:, :extra]], 1)
    return Points(at, torch.nn.functional.pad(points.weight, (0, extra)))


class Linearised:
    """An objective to first order: `gram` = JᵀJ (its lower triangle), `gradient` = Jᵀr and `loss` = rᵀr."""

    def __init__(self, objective: Objective) -> None:
        self.objective, size, most = objective, objective.size, objective.room * KEPT_ENTRIES
        packed = objective.parameters[0].new_zeros(size + 2, size)
        self.kept: list[tuple[Tensor, Tensor]] | None = []
        entries = 0
        for residuals, transposed in objective.jacobians():
            _add_gram(packed[:size], transposed)
            packed[size] += transposed @ residuals
            packed[size + 1, 0] += residuals @ residuals
            entries += transposed.numel()
            self.kept = None if self.kept is None or entries > most else [*self.kept, (residuals, transposed)]
        packed = objective.total(packed)
        self.gram, self.gradient, self.loss = packed[:size], packed[size], packed[size + 1, 0]

    def curvature(self, moved: list[Tensor], step: Tensor, share: float) -> tuple[Tensor, Tensor, Tensor]:
        """Jᵀb, rᵀb and bᵀb, where `moved` = r + share J step + share² b. Call it at the unmoved weights."""
        packed = step.new_zeros(len(step) + 2)
        for after, (before, transposed) in zip(moved, self.kept or self.objective.jacobians(), strict=True):
            missed = (after - before - share * step @ transposed) / share**2
            packed += torch.cat([transposed @ missed, torch.stack([before, missed]) @ missed])
        packed = self.objective.total(packed)
        return packed[:-2], packed[-2], packed[-1]


def _add_gram(gram: Tensor, transposed: Tensor) -> None:
    """On the CPU, by blocks of rows that stop at the diagonal: the other half is the same."""
    block = GRAM_BLOCK if gram.is_cpu else len(gram)
    for start in range(0, len(gram), block):
        end = start + block
        gram[start:end, :end].addmm_(transposed[start:end], transposed[:end].T)
