"""Functions that are given piece by piece."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class Polynomials(nn.Module):
    """A SciPy `PPoly` in PyTorch, where it runs on any device and can be differentiated."""

    knots: Tensor
    coefficients: Tensor

    def __init__(self, pieces: Any) -> None:
        super().__init__()
        self.register_buffer("knots", torch.tensor(pieces.x[:-1].copy()), persistent=False)
        self.register_buffer("coefficients", torch.tensor(pieces.c).movedim(1, -1).contiguous(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """Values [..., n] at x [n]. The outer pieces go on beyond the ends."""
        piece = (torch.searchsorted(self.knots, x.detach().contiguous(), right=True) - 1).clamp_min(0)
        offset = x - self.knots[piece]
        value, *lower = self.coefficients[..., piece]
        for coefficient in lower:
            value = torch.addcmul(coefficient, value, offset)
        return value


@torch.no_grad()
def in_chunks(function: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    """function(points) [rows, n], a piece at a time that fits a CPU's cache, or fills a GPU."""
    size = 2**13 if points.is_cpu else 2**17
    return torch.cat([function(chunk) for chunk in points.split(size, dim=1)], 1)
