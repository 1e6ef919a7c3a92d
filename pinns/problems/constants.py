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


class Constants(nn.Module):
    """Unknowns are trained weights, squashed into their bounds. Ranging constants are the last rows of the points."""

    def __init__(self, values: Mapping[str, float], unknown: Bounds | None, ranges: Bounds | None) -> None:
        super().__init__()
        self.fixed = {name: number(name, value) for name, value in values.items()}
        self.unknown = {name: interval(f"unknown.{name}", ends) for name, ends in (unknown or {}).items()}
        self.ranges = {name: interval(f"ranges.{name}", ends) for name, ends in (ranges or {}).items()}
        require(not (unknown and ranges), "`unknown` and `ranges` cannot be used together; fit the constants first")
        require(len(self.ranges) <= limits.RANGES, f"`ranges` takes at most {limits.RANGES} constants; fix the others")
        for name in (*self.unknown, *self.ranges):
            one_of("constant", name, self.fixed)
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
        """The middle of the box of bounds, then each of its corners."""
        bounds = {**self.unknown, **self.ranges}
        corners = [self.fixed]
        for name, ends in bounds.items():
            corners = [{**corner, name: end} for corner in corners[:32] for end in ends]
        return [{**self.fixed, **{name: sum(ends) / 2 for name, ends in bounds.items()}}, *corners[: len(bounds) * 32]]

    def to_check(self, draws: int) -> list[dict[str, float]]:
        """The values at which a fit is checked: its own; or each corner of the ranges, and random values inside."""
        if not self.ranges:
            return [self.values()]
        low, high = self.ends
        shares = torch.rand(len(low), draws, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        columns = [*itertools.product(*self.ranges.values()), *(low + (high - low) * shares).T.tolist()]
        return [self.fixed | dict(zip(self.ranges, column, strict=True)) for column in columns]
