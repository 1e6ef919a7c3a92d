"""Measured values, to which unknown constants are fitted."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinns.errors import InputError, require
from pinns.io.tables import Columns, read_table
from pinns.numerics.formula import Formula, check_name
from pinns.problems import spikes
from pinns.problems.functions import Domain
from pinns.problems.laws.balance import Balance
from pinns.training.objective import Points

ALIASES = {"t": ["time", "split", "timestamp"], "v": ["speed", "velocity"], "distance": ["s", "dist"]}
FEW = 6  # fewer values than this show neither their range nor their noise
VALUES_AN_UNKNOWN = 5
WILD = 5.0  # standard deviations between a value and the fit
MOST_NOISE = 0.5  # of the values themselves


def read_measurements(
    path: str, domain: Domain, names: Sequence[str], columns: Columns, units: Mapping[str, str]
) -> dict[str, Any]:
    """The coordinates `at` [d, n], the `values` [names, n] with NaN for gaps, and the headings `left_out`.

    Columns are converted to their `units`. Any other quantity is in whatever unit its user chose.
    """
    table = read_table(path, columns)

    def aliases(name: str) -> list[str]:
        return [alias for alias in ALIASES.get(name, []) if alias not in (*domain, *names)]

    def read(name: str, column: int) -> np.ndarray:
        if name in units:
            return table.values(column, units[name], gaps=name not in domain)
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


class Observed:
    """Further quantities that can be measured, each a formula in what a solution gives."""

    def __init__(self, formulas: Mapping[str, str], known: Sequence[str]) -> None:
        for name in formulas:
            check_name(name, known)
        self.formulas = {name: Formula(text, known, f"observed.{name}") for name, text in formulas.items()}

    def __call__(self, scope: Mapping[str, Any]) -> list[Tensor]:
        return [formula(scope) for formula in self.formulas.values()]

    def of_law(self, balance: Balance, q: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        """A law's variables, and then these quantities, from the conserved ones: [names, n]."""
        scope = balance.scope(x, t)
        variables = balance.law.primitive(q, scope)
        return np.array([*variables, *self(scope | dict(zip(balance.law.variables, variables, strict=True)))])


class Measurements:
    """`at` [coordinates, n] and `values` [names, n], with gaps. Flat arrays list the values row by row."""

    def __init__(self, table: Mapping[str, Any], names: Sequence[str], unknowns: int) -> None:
        self.at, self.values, self.names = table["at"], table["values"], list(names)
        self.left_out: list[str] = table.get("left_out", [])
        self.present = self.values.isfinite()
        self.rows = self.present.any(1).nonzero()[:, 0].tolist()
        self.count = int(self.present.sum())
        require(self.count >= unknowns, f"{self.count} measured values cannot fix {unknowns} unknowns")

        self.row_of, point_of = self.present.numpy().nonzero()
        self.measured, self.places = self.values[self.present].numpy(), self.at.numpy()[:, point_of]
        self.times, self.last = self.places[0], float(self.places[0].max())
        self.columns = {self.names[row]: self.row_of == row for row in self.rows}
        self.spikes, self.sizes = np.empty((2, self.count))
        for own in self.columns.values():
            self.spikes[own] = spikes.heights(self.places[:, own], self.measured[own])
            self.sizes[own] = _size(self.measured[own & (self.spikes == 0)])
        weights = torch.zeros_like(self.values).masked_scatter(self.present, torch.from_numpy(1 / self.sizes))
        self.weights = weights[self.rows]

    def pick(self, values: np.ndarray) -> np.ndarray:
        """From all names at the place of each measured value [names, count], the one that was measured."""
        return values[self.row_of, np.arange(self.count)]

    def events(self, speed: float) -> np.ndarray:
        """A mask of the spikes that two sensors of a law agree on."""
        found = np.empty(self.count, bool)
        for own in self.columns.values():
            found[own] = spikes.confirmed(self.places[:, own], self.measured[own], self.spikes[own], speed)
        return found

    def wild(self, misfit: np.ndarray) -> np.ndarray:
        """A mask of the spikes that the fit does not have."""
        noise = self.noise(misfit, 1, used=self.spikes == 0)
        return (self.spikes != 0) & (np.abs(misfit) > np.maximum(WILD * noise, np.abs(self.spikes) / 2))

    def warnings(self, wild: np.ndarray) -> list[str]:
        """Of what did not count."""
        found = [f"the measurements' column {name!r} was left out; `observed` can name it" for name in self.left_out]
        if wild.any():
            first = int(wild.argmax())
            place = ", ".join(f"{each:g}" for each in self.places[:, first])
            example = f"{self.names[self.row_of[first]]}({place}) = {self.measured[first]:g}"
            found.append(f"{wild.sum()} lone wild value(s) were set aside, such as {example}")
        return found

    def noise(self, misfit: np.ndarray, unknowns: int, used: np.ndarray | bool = True) -> np.ndarray:
        """Of each value: the misfit of its column. A short column could be fitted exactly, so it takes that of all."""
        relative = np.where(used, misfit / self.sizes, np.nan)
        noise = np.full(self.count, np.sqrt(np.nanmean(relative**2)))
        for own in self.columns.values():
            if (own & used).sum() >= VALUES_AN_UNKNOWN * unknowns:
                noise[own] = np.sqrt(np.nanmean(relative[own] ** 2))
        return noise * self.sizes

    def unexplained(self, misfit: np.ndarray, far: float) -> list[str]:
        """The columns whose misfit is relatively larger than `far`, and is not noise."""
        found = []
        for name, own in self.columns.items():
            distance = _rms(misfit[own])
            is_far = distance > far * self.sizes[own][0]
            is_noise = (
                own.sum() >= FEW
                and not self._likeness(misfit, own)
                and distance < MOST_NOISE * _rms(self.measured[own & (self.spikes == 0)])
            )
            if is_far and not is_noise:
                found.append(name)
        return found

    def dependence(self, misfit: np.ndarray) -> float:
        """How many neighbouring values err together, and so count as one."""
        likeness = max(self._likeness(misfit, own) for own in self.columns.values())
        return min((1 + likeness) / max(1 - likeness, 1e-9), max(self.count / 2, 1))

    def _likeness(self, misfit: np.ndarray, own: np.ndarray) -> float:
        """The correlation of a column's misfit with that at the nearest other point; 0 if chance could give it."""
        from scipy.spatial import KDTree

        places, values = self.places[:, own], misfit[own]
        if len(values) < FEW or not values.any():
            return 0.0
        scaled = (places / np.ptp(places, axis=1, keepdims=True).clip(1e-300)).T
        pairs = KDTree(scaled).query(scaled, 2)[1]
        likeness = 1 - np.square(values[pairs[:, 0]] - values[pairs[:, 1]]).mean() / (2 * np.square(values).mean())
        by_chance = min(4 / np.sqrt(len(values)), 0.8)
        return float(likeness) if likeness > by_chance else 0.0

    def points(self, weight: float, until: float = torch.inf) -> Points:
        """The measurements up to a time. Below the coordinates come the values, then their weights."""
        at = torch.cat([self.at, self.values[self.rows].nan_to_num(), self.weights])[:, self.at[0] <= until]
        return Points(at, torch.full_like(at[0], weight / self.count))

    def misfit(self, observe: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
        at, values, weights = points.split([len(self.at), len(self.rows), len(self.rows)])
        found = observe(at)
        return (torch.stack([found[row] for row in self.rows]) - values) * weights


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _size(values: np.ndarray) -> float:
    """Their root mean square, or their range if that is less: an offset must not hide a misfit."""
    spread = np.ptp(values) if len(values) >= FEW else 0
    return min(_rms(values), spread or np.inf) or 1.0
