"""Measured values, to which unknown constants are fitted."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pinns.errors import InputError, require
from pinns.io.tables import read_table
from pinns.training.objective import Points

ALIASES = {"t": ["time", "split"], "v": ["speed", "velocity"], "distance": ["s"]}
SI_UNITS = ("", "s", "sec", "m", "m/s")


def read_measurements(path: str, domain: Mapping[str, tuple[float, float]], names: Sequence[str]) -> dict[str, Tensor]:
    """The coordinates [d, n], and the values [names, n] with NaN where nothing was measured."""
    table = read_table(path)
    columns = [table.column(name, *ALIASES.get(name, [])) for name in domain]
    found = {row: k for row, name in enumerate(names) if (k := table.find(name, *ALIASES.get(name, []))) is not None}
    require(found, f"{path} has none of the columns {', '.join(names)}; its header is {table.names}")
    if "distance" in names:  # a ride is in SI units, whereas a law is in whatever units its user chose
        for k in (*columns, *found.values()):
            require(table.units[k].lower() in SI_UNITS, f"{path}: convert {table.units[k]} to metres and seconds")
    numbers = table.numbers([*columns, *found.values()], optional=list(found.values()))
    at, values = numbers[: len(domain)], np.full((len(names), len(table.rows)), np.nan)
    values[list(found)] = numbers[len(domain) :]
    for (name, (low, high)), coordinate in zip(domain.items(), at, strict=True):
        for row in np.flatnonzero((coordinate < low) | (coordinate > high))[:1]:
            place = f"{path}, row {table.lines[row]}"
            raise InputError(f"{place}: {name} = {coordinate[row]:g} lies outside [{low:g}, {high:g}]")
    return {"at": torch.tensor(at), "values": torch.tensor(values)}


class Measurements:
    """Each measured quantity counts relative to its own root mean square."""

    def __init__(self, table: Mapping[str, Tensor], unknowns: int) -> None:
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
