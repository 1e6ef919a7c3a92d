"""Points that gather where a solution changes."""

from collections.abc import Callable

import torch
from torch import Tensor

from pinns.numerics.piecewise import in_chunks


def equidistribute(
    solution: Callable[[Tensor], Tensor],
    low: float,
    high: float,
    quantiles: Tensor,
    cells: int = 24,
    passes: int = 5,
) -> tuple[Tensor, Tensor]:
    """Place points on lines so that half go by length and half by the change of the solution.

    `solution` maps x [lines, k] to scaled values [variables, lines, k]; `quantiles` [lines, n] are in [0, 1].
    Returns x [lines, n], and the length that a unit of quantile stands for there. Differences of the
    solution, unlike its slope at random points, cannot miss a layer however thin it is.
    """
    even = torch.linspace(0, 1, cells + 1, dtype=quantiles.dtype, device=quantiles.device).repeat(len(quantiles), 1)
    x = low + (high - low) * even
    for wanted in [even] * (passes - 1) + [quantiles.contiguous()]:
        change = solution(x).diff().abs().sum(0).nan_to_num(0, 0, 0)
        mass = change / change.sum(1, keepdim=True).clamp_min(1e-3) + x.diff() / (high - low)
        mass[:, 1:-1] = mass[:, 1:-1] / 2 + (mass[:, 2:] + mass[:, :-2]) / 4
        below = torch.nn.functional.pad(mass.cumsum(1) / mass.sum(1, keepdim=True), (1, 0))
        cell = (torch.searchsorted(below, wanted) - 1).clamp(0, cells - 1)
        stretch = (x.diff() / below.diff().clamp_min(1e-300)).gather(1, cell)
        x = x.gather(1, cell) + (wanted - below.gather(1, cell)) * stretch
    return x, stretch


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
