"""A sum of squared residuals on fixed points: the one thing that every stepper consumes.

Points are taken in chunks, so memory does not grow with them. Each rank holds its own share of the
points, and every number that leaves this class is summed over the ranks.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import torch
from torch import Tensor

from pinns.numerics.tape import general_jacobian, jacobian_by_layers
from pinns.numerics.threads import share_out
from pinns.training.ranks import ALONE, Ranks
from pinns.training.replay import Player, Result, direct

CHUNK_ENTRIES = 2**22  # points x weights in one chunk
KEPT_ENTRIES = 2**25  # a Jacobian up to this size is kept for the length of a step
GPU_ROOM = 4  # times as many of both, where there is no cache to stay in
GRAM_BLOCK = 96
GENERAL_CHUNK = 48  # the general Jacobian costs the square of the chunk
TRIAL_POINTS = 8  # of each condition, on which the Jacobian by layers is held against autograd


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
    ranks: Ranks = ALONE
    by_layers: bool = True  # false for residuals that use autograd themselves, or weights outside of layers
    play: Player = direct

    def __post_init__(self) -> None:
        self.size = sum(parameter.numel() for parameter in self.parameters)
        self.room = 1 if self.parameters[0].is_cpu else GPU_ROOM
        if self.play is not direct:
            self.batch = {name: _padded(points) for name, points in self.batch.items()}

    def _chunks(self, general: bool = False) -> Iterator[tuple[str, Tensor, Tensor]]:
        size = GENERAL_CHUNK if general else max(1024, self.room * CHUNK_ENTRIES // self.size)
        for name, (at, weight) in self.batch.items():
            for chunk in zip(at.split(size, dim=1), weight.split(size), strict=True):
                yield name, *chunk

    def _each(self, work: Callable[[str, Tensor, Tensor], Result], general: bool = False) -> Iterator[Result]:
        """work(condition, at, weight), chunk by chunk."""
        for name, at, weight in self._chunks(general):
            yield self.play((work.__name__, name), partial(work, name), at, weight)

    def _weighted(self, name: str, at: Tensor, weight: Tensor) -> dict[str, Tensor]:
        root = weight.sqrt()
        return {term: torch.atleast_2d(rows) * root for term, rows in self.residuals(name, at.detach()).items()}

    def _values(self, name: str, at: Tensor, weight: Tensor) -> dict[str, Tensor]:
        with torch.set_grad_enabled(not self.by_layers):
            return {term: rows.detach() for term, rows in self._weighted(name, at, weight).items()}

    def _gradient(self, name: str, at: Tensor, weight: Tensor) -> Tensor:
        with torch.enable_grad():
            loss = _stacked(self._weighted(name, at, weight)).square().sum()
            loss = loss + 0 * self.parameters[0].sum() if not loss.requires_grad else loss
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return torch.cat([*(gradient.flatten() for gradient in gradients), loss.detach()[None]])

    def _jacobian(self, name: str, at: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        jacobian = jacobian_by_layers if self.by_layers else general_jacobian
        return jacobian(lambda: _stacked(self._weighted(name, at, weight)), self.parameters)

    def terms(self) -> dict[str, float]:
        """The loss, term by term."""
        sums: dict[str, Tensor] = {}
        for chunk in self._each(self._values):
            for term, rows in chunk.items():
                sums[term] = rows.square().sum() + sums.get(term, 0)
        return dict(zip(sums, self.ranks.total(torch.stack(list(sums.values()))).tolist(), strict=True))

    def backward(self) -> Tensor:
        """Set each parameter's gradient, and return the loss."""
        work = self.size * sum(len(points.weight) for points in self.batch.values())
        if self.by_layers and self.parameters[0].is_cpu and work > 2 * CHUNK_ENTRIES:
            parts = share_out(lambda chunk: self._gradient(*chunk), self._chunks())
        else:
            parts = list(self._each(self._gradient))
        packed = self.ranks.total(reduce(torch.add, parts))
        *gradients, loss = packed.split([*(parameter.numel() for parameter in self.parameters), 1])
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return loss[0]

    def jacobians(self) -> Iterator[tuple[Tensor, Tensor]]:
        """This rank's residuals [rows] and transposed Jacobian [weights, rows], chunk by chunk."""
        return self._each(self._jacobian, general=not self.by_layers)

    def vectors(self) -> list[Tensor]:
        """This rank's residuals, in the same chunks as `jacobians`."""
        return [_stacked(chunk).flatten() for chunk in self._each(self._values, general=not self.by_layers)]

    def layers_suffice(self) -> bool:
        """Whether the Jacobian by layers gives the gradient that autograd gives, on a few of the points."""
        few = {name: Points(at[:, :TRIAL_POINTS], weight[:TRIAL_POINTS]) for name, (at, weight) in self.batch.items()}
        trial = replace(self, batch=few, ranks=ALONE, by_layers=True, play=direct)
        for chunk in trial._chunks():
            expected = trial._gradient(*chunk)[:-1] / 2
            try:
                trial._values(*chunk)
                residuals, transposed = trial._jacobian(*chunk)
            except RuntimeError:  # autograd and torch.func refuse to work inside the tape, or without gradients
                return False
            rounding = 1e-9 * (transposed.abs() @ residuals.abs()).max()
            if ((transposed @ residuals - expected).abs() > rounding).any():
                return False
        return True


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
        self.objective, size = objective, objective.size
        packed = objective.parameters[0].new_zeros(size + 2, size)  # one tensor, so that the ranks sum once
        kept: list[tuple[Tensor, Tensor]] = []
        room = objective.room * KEPT_ENTRIES
        for residuals, transposed in objective.jacobians():
            _add_gram(packed[:size], transposed)
            packed[size] += transposed @ residuals
            packed[size + 1, 0] += residuals @ residuals
            room -= transposed.numel()
            if room >= 0:
                kept.append((residuals, transposed))
        self.kept = kept if room >= 0 else None
        packed = objective.ranks.total(packed)
        self.gram, self.gradient, self.loss = packed[:size], packed[size], packed[size + 1, 0]

    def curvature(self, moved: list[Tensor], step: Tensor, share: float) -> tuple[Tensor, Tensor, Tensor]:
        """Jᵀb, rᵀb and bᵀb, where `moved` = r + share J step + share² b. Call it at the unmoved weights."""
        packed = step.new_zeros(len(step) + 2)
        for after, (before, transposed) in zip(moved, self.kept or self.objective.jacobians(), strict=True):
            missed = (after - before - share * step @ transposed) / share**2
            packed += torch.cat([transposed @ missed, torch.stack([before, missed]) @ missed])
        packed = self.objective.ranks.total(packed)
        return packed[:-2], packed[-2], packed[-1]


def _add_gram(gram: Tensor, transposed: Tensor) -> None:
    """On the CPU, by blocks of rows that stop at the diagonal: the other half is the same."""
    block = GRAM_BLOCK if gram.is_cpu else len(gram)

    def add(start: int) -> None:
        end = start + block
        gram[start:end, :end].addmm_(transposed[start:end], transposed[:end].T)

    starts = range(0, len(gram), block)[::-1]  # the longest first
    if transposed.numel() > CHUNK_ENTRIES // 16:  # else waking a thread takes longer than the work
        share_out(add, starts)
    else:
        for start in starts:
            add(start)
