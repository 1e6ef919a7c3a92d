"""Points that gather where a solution changes."""

from collections.abc import Callable

import torch
from torch import Tensor

from pinns.numerics.piecewise import in_chunks

LEAST_CHANGE = 1e-3  # of the scale; less along a whole line is noise, and draws fewer points


def equidistribute(
    solution: Callable[[Tensor], Tensor],
    low: float,
    high: float,
    quantiles: Tensor,
    cells: int = 24,
    passes: int = 6,
) -> tuple[Tensor, Tensor]:
    """Place points on lines: a third by length, a third by the change of the solution, and a third round its layers.

    `solution` maps x [lines, k] to scaled values [variables, lines, k]; `quantiles` [lines, n] are in [0, 1].
    Returns x [lines, n], and the length that a unit of quantile stands for there. Differences of the
    solution, unlike its slope at random points, cannot miss a layer however thin it is.
    """
    even = torch.linspace(0, 1, cells + 1, dtype=quantiles.dtype, device=quantiles.device).repeat(len(quantiles), 1)
    x = low + (high - low) * even
    values = solution(x)
    for _ in range(passes - 1):  # by the square, a thin layer draws most of the new nodes, and so is soon resolved
        added, _ = _invert(x, _mass(x, values).square(), (even[:, 1:] + even[:, :-1]) / 2)
        x, order = torch.cat([x, added], 1).sort()
        values = torch.cat([values, solution(added)], 2).take_along_dim(order[None], 2)
    # The cells now narrow step by step towards each layer. An equal share for each covers the layer's tails.
    return _invert(x, _mass(x, values) + 1 / (cells * passes), quantiles.contiguous())


def _mass(x: Tensor, values: Tensor) -> Tensor:
    """Each cell's share of the change plus its share of the length."""
    change = values.diff().abs().sum(0).nan_to_num(0, 0, 0)
    return change / change.sum(1, keepdim=True).clamp_min(LEAST_CHANGE) + x.diff() / (x[:, -1:] - x[:, :1])


def _invert(x: Tensor, mass: Tensor, quantiles: Tensor) -> tuple[Tensor, Tensor]:
    """Where the cells' masses add up to the quantiles, and the length for a unit of quantile there."""
    below = torch.nn.functional.pad(mass.cumsum(1) / mass.sum(1, keepdim=True), (1, 0))
    cell = (torch.searchsorted(below, quantiles) - 1).clamp(0, mass.shape[1] - 1)
    stretch = (x.diff() / below.diff().clamp_min(1e-300)).gather(1, cell)
    return x.gather(1, cell) + (quantiles - below.gather(1, cell)) * stretch, stretch


def gather(
    solution: Callable[[Tensor], Tensor], lines: Tensor, row: int, ends: tuple[float, float], quantiles: Tensor
) -> tuple[Tensor, Tensor]:
    """Equidistribute the coordinate `row` through each of the points `lines` [d, lines]: ([d, n], lengths [n])."""

    def points(x: Tensor) -> Tensor:
        at = lines.repeat_interleave(x.shape[1], dim=1)
        at[row] = x.flatten()
        return at

    x, stretch = equidistribute(lambda x: in_chunks(solution, points(x)).unflatten(1, x.shape), *ends, quantiles)
    return points(x), stretch.flatten()
