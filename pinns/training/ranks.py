"""The processes that share one fit. Each holds its own part of the points, and the first one's word counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor, distributed

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over all ranks, in place."""
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def stack(self, rows: Tensor) -> Tensor:
        """The rows of all ranks, one below the other. Each must have as many."""
        every = rows.new_zeros(self.size, *rows.shape)
        every[self.rank] = rows
        return self.total(every).flatten(0, 1)

    @torch.no_grad()
    def follow(self, tensors: Sequence[Tensor]) -> None:
        """Take the first rank's values, in place. Unlike processors round differently, and would drift apart."""
        if self.size == 1:
            return
        packed = torch.cat([tensor.flatten().double() for tensor in tensors])
        distributed.broadcast(packed, 0)
        for tensor, values in zip(tensors, packed.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(values.view_as(tensor))

    def agree(self, value: Value) -> Value:
        """The first rank's value of anything that can be pickled."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, 0)
        return box[0]


ALONE = Ranks()


def is_first_rank() -> bool:
    """As far as can be told outside of a Trainer: by the launcher's variables, or by the last fit."""
    return getattr(rank_zero_only, "rank", 0) == 0
