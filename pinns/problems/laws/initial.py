"""Initial data, from pieces or from a table, in the law's own variables."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from pinns import limits
from pinns.errors import InputError, number, one_of, require
from pinns.io.tables import read_table
from pinns.numerics.devices import on_device_of
from pinns.numerics.formula import Formula
from pinns.problems.constants import Named

Value = float | str


class Initial(Protocol):
    breaks: list[float]  # where the user says that the data change piece
    knots: Tensor  # between these the data are smooth

    def __call__(self, x: Tensor, c: Named) -> Tensor:
        """Values [variables, n] at x [n]; at a jump, those on its right."""


class Pieces:
    def __init__(
        self,
        initial: Mapping[str, Value | Sequence[Value]],
        breaks: Sequence[float],
        x_range: tuple[float, float],
        variables: Sequence[str],
        constants: Sequence[str],
    ) -> None:
        require(len(breaks) < limits.PIECES, f"more than {limits.PIECES} pieces; give `initial` as a table")
        self.breaks = [number("breaks", at) for at in breaks]
        for at in self.breaks:
            require(x_range[0] < at < x_range[1], f"breaks: {at:g} is not inside x_range {list(x_range)}")
        require(all(a < b for a, b in pairwise(self.breaks)), f"breaks must rise, but are {self.breaks}")
        for name in initial:
            one_of("variable in initial:", name, variables)
        self.formulas = []
        for name in variables:
            require(name in initial, f"initial has no {name}; this law needs {', '.join(variables)}")
            given = initial[name]
            values = [given] * (len(breaks) + 1) if isinstance(given, str | int | float) else list(given)
            require(
                len(values) == len(breaks) + 1,
                f"initial.{name} has {len(values)} pieces, but {len(breaks)} breaks make {len(breaks) + 1}",
            )
            self.formulas.append([Formula(value, ["x", *constants], f"initial.{name}") for value in values])
        self.knots = torch.tensor(self.breaks, dtype=torch.float64)

    def __call__(self, x: Tensor, c: Named) -> Tensor:
        rows, values = [], {**c, "x": x}
        for first, *others in self.formulas:
            row = first(values)
            for at, formula in zip(self.breaks, others, strict=True):
                row = torch.where(x >= at, formula(values), row)
            rows.append(row)
        return torch.stack(rows)


class Tabulated:
    """Straight lines between the columns of `table` [x, then variables; n]. A repeated x is a jump."""

    def __init__(self, table: Tensor) -> None:
        self.knots, self.values = table[0].contiguous(), table[1:]
        self.breaks: list[float] = []

    def __call__(self, x: Tensor, c: Named) -> Tensor:
        knots, values = on_device_of(x, self.knots), on_device_of(x, self.values)
        right = torch.searchsorted(knots, x.detach().contiguous(), right=True).clamp(1, len(knots) - 1)
        share = (x - knots[right - 1]) / (knots[right] - knots[right - 1]).clamp_min(1e-300)
        return torch.lerp(values[:, right - 1], values[:, right], share.clamp(0, 1))


def read_initial(path: str, variables: Sequence[str], x_range: tuple[float, float]) -> Tensor:
    table = read_table(path)
    bare = not table.names and len(table.rows[0]) == 1 + len(variables)
    numbers = table.numbers(range(1 + len(variables)) if bare else [table.column(n) for n in ("x", *variables)])
    order = slice(None, None, -1 if numbers[0, 0] > numbers[0, -1] else 1)
    numbers, lines = numbers[:, order], table.lines[order]
    x = numbers[0]
    require(x[0] < x[-1], f"{path} needs at least two different values of x")
    for row in np.flatnonzero(np.diff(x) < 0)[:1]:
        raise InputError(f"{path}, row {lines[row + 1]}: x turns back to {x[row + 1]:g}; sort the rows by x")
    cell = min(np.diff(x).max(), 0.05 * (x[-1] - x[0]))  # cell centres stop short of the edges
    require(
        x[0] - cell <= x_range[0] and x_range[1] <= x[-1] + cell,
        f"{path} covers x from {x[0]:g} to {x[-1]:g}, which is less than x_range {list(x_range)}",
    )
    return torch.tensor(numbers.copy())
