"""Measured values, to which unknown constants are fitted."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinns.errors import InputError, require
from pinns.io.tables import Columns, read_table
from pinns.training.objective import Points

ALIASES = {"t": ["time", "split", "timestamp"], "v": ["speed", "velocity"], "distance": ["s", "dist"]}
RIDE_UNITS = {"t": "s", "distance": "m", "v": "m/s"}


def read_measurements(
    path: str, domain: Mapping[str, tuple[float, float]], names: Sequence[str], columns: Columns | None = None
) -> dict[str, Any]:
    """The coordinates `at` [d, n], the `values` [names, n] with NaN for gaps, and the headings `left_out`."""
    table = read_table(path, columns)
    is_ride = "distance" in names  # a ride is in SI units, whereas a law is in whatever units its user chose

    def aliases(name: str) -> list[str]:
        return [alias for alias in ALIASES.get(name, []) if alias not in (*domain, *names)]

    def read(name: str, column: int) -> np.ndarray:
        if is_ride and name in RIDE_UNITS:
            return table.values(column, RIDE_UNITS[name], gaps=name not in domain)
        return table.quantity(name, column, gaps=name not in domain)

    at = np.stack([read(name, table.column(name, *aliases(name))) for name in domain])
    found = {name: table.find(name, *aliases(name)) for name in names}
    table.refuse_lookalikes()
    values = np.full((len(names), len(table.rows)), np.nan)
    for row, (name, column) in enumerate(found.items()):
        if column is not None:
            values[row] = read(name, column)
    require(
        np.isfinite(values).any(),
        f"{path} has values for none of the columns {', '.join(names)}; its header is {table.names}. "
        f"Name one as in columns: {{{names[-1]}: HEADING}}",
    )
    for (name, (low, high)), coordinate in zip(domain.items(), at, strict=True):
        slack = 1e-12 * (high - low)  # for the rounding in a change of units
        outside = np.flatnonzero((coordinate < low - slack) | (coordinate > high + slack))
        if len(outside):
            place = f"{path}, row {table.lines[outside[0]]}"
            raise InputError(f"{place}: {name} = {coordinate[outside[0]]:g} lies outside [{low:g}, {high:g}]")
        coordinate.clip(low, high, out=coordinate)
    return {"at": torch.tensor(at), "values": torch.tensor(values), "left_out": table.left_out()}


class Measurements:
    """Each measured quantity counts relative to its own root mean square."""

    def __init__(self, table: Mapping[str, Any], unknowns: int) -> None:
        self.left_out: list[str] = table.get("left_out", [])
        self.at, self.values = table["at"], table["values"]
        self.last = float(self.at[0].max())
        self.rows = self.values.isfinite().any(1).nonzero()[:, 0].tolist()
        self.count = int(self.values.isfinite().sum())
        require(self.count >= unknowns, f"{self.count} measured values cannot fix {unknowns} unknowns")
        size = self.values[self.rows].square().nanmean(1, keepdim=True).sqrt()
        self.weights = self.values[self.rows].isfinite() / torch.where(size > 0, size, 1)

    def points(self, weight: float, until: float = torch.inf) -> Points:
        """The measurements up to a time. Below the coordinates come the values, then their weights."""
        at = torch.cat([self.at, self.values[self.rows].nan_to_num(), self.weights])[:, self.at[0] <= until]
        return Points(at, torch.full_like(at[0], weight / self.count))

    def misfit(self, observe: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
        at, values, weights = points.split([len(self.at), len(self.rows), len(self.rows)])
        found = observe(at)
        return (torch.stack([found[row] for row in self.rows]) - values) * weights
