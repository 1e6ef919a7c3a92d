"""A problem's named constants: fixed, unknown within bounds, or ranging over an interval."""

import itertools
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from pinns import limits
from pinns.errors import interval, number, one_of, require
from pinns.numerics.devices import on_device_of
from pinns.numerics.tape import Span, per_point

Bounds = Mapping[str, Sequence[float]]
Named = dict[str, Tensor | float]
MOST_CORNERS = 64


class Constants(nn.Module):
    """Ranging constants are the last rows of the points.

    Unknowns are trained weights, squashed into their bounds. If they are `searched` for instead, each march has them
    fixed, and only their bounds are kept here.
    """

    def __init__(
        self, values: Mapping[str, float], unknown: Bounds | None, ranges: Bounds | None, searched: bool = False
    ) -> None:
        super().__init__()
        self.bounds = {name: interval(f"unknown.{name}", ends) for name, ends in (unknown or {}).items()}
        self.unknown = {} if searched else self.bounds
        self.fixed = {name: number(name, value) for name, value in values.items()}
        self.ranges = {name: interval(f"ranges.{name}", ends) for name, ends in (ranges or {}).items()}
        require(not (unknown and ranges), "`unknown` and `ranges` cannot be used together; fit the constants first")
        require(len(self.ranges) <= limits.RANGES, f"`ranges` takes at most {limits.RANGES} constants; fix the others")
        require(len(self.bounds) <= limits.UNKNOWNS, f"`unknown` takes at most {limits.UNKNOWNS} constants")
        for name in self.ranges:
            one_of("constant", name, self.fixed)
        for name, (low, _) in self.bounds.items():
            self.fixed.setdefault(name, low)
        self.weights = nn.Parameter(torch.zeros(len(self.unknown), dtype=torch.float64), bool(self.unknown))
        self.ends = torch.tensor(list(self.ranges.values()), dtype=torch.float64).view(-1, 2, 1).transpose(0, 1)

    def forward(self, points: Tensor) -> Named:
        """The value of each constant at `points` [d, n]: a number, or a tensor [n] or [1]."""
        found: Named = {**self.fixed, **dict(zip(self.ranges, self.rows(points), strict=True))}
        if self.unknown:
            shares = per_point(Span(self.weights), len(self.unknown), points.shape[1]).sigmoid()
            for (name, (low, high)), share in zip(self.unknown.items(), shares, strict=True):
                found[name] = low + (high - low) * share
        return found

    def points(self, c: Mapping[str, float], *coordinates: Tensor) -> Tensor:
        """Points on the model's device, with the ranging constants at their values in `c`."""
        rows = [torch.full_like(coordinates[0], c[name]) for name in self.ranges]
        return torch.stack([*coordinates, *rows]).to(self.weights.device)

    def rows(self, points: Tensor) -> Tensor:
        return points[len(points) - len(self.ranges) :]

    def features(self, points: Tensor) -> Tensor:
        """The ranging constants mapped to [-1, 1], as inputs for a network."""
        low, high = on_device_of(points, self.ends)
        return 2 * (self.rows(points) - low) / (high - low) - 1

    def spread(self, shares: Tensor) -> Tensor:
        """Values [ranges, n] from uniform numbers, denser toward the ends, where a network fits worst."""
        low, high = on_device_of(shares, self.ends)
        return low + (high - low) * (shares + (1 - torch.cos(torch.pi * shares)) / 2) / 2

    def values(self) -> dict[str, float]:
        """One number for each constant: unknowns as fitted so far, ranges at their middle."""
        with torch.no_grad():
            middle = self.spread(self.weights.new_full((len(self.ranges), 1), 0.5))
            return {name: float(value) for name, value in self(middle).items()}

    def extremes(self) -> list[dict[str, float]]:
        """The middle of the box that one fit spans, then each of its corners."""
        return self._box({**self.unknown, **self.ranges})

    def possible(self) -> list[dict[str, float]]:
        """The same for all values that the constants may take, in any march."""
        return self._box({**self.bounds, **self.ranges})

    def _box(self, bounds: Mapping[str, tuple[float, float]]) -> list[dict[str, float]]:
        middle = self.fixed | {name: (low + high) / 2 for name, (low, high) in bounds.items()}
        corners = itertools.islice(itertools.product(*bounds.values()), MOST_CORNERS if bounds else 0)
        return [middle, *(self.fixed | dict(zip(bounds, corner, strict=True)) for corner in corners)]

    def to_check(self, draws: int) -> list[dict[str, float]]:
        """The values at which a fit is checked: its own; or each corner of the ranges, and random values inside."""
        if not self.ranges:
            return [self.values()]
        low, high = self.ends
        shares = torch.rand(len(low), draws, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        columns = [*itertools.product(*self.ranges.values()), *(low + (high - low) * shares).T.tolist()]
        return [self.fixed | dict(zip(self.ranges, column, strict=True)) for column in columns]
