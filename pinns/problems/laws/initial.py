"""Initial data, from pieces or from a table, in the law's own variables."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Protocol

import torch
from torch import Tensor

from pinns import limits
from pinns.errors import number, one_of, require
from pinns.io.tables import Columns, read_table
from pinns.numerics.arrays import Array, stack, where
from pinns.numerics.formula import Formula
from pinns.problems.functions import Polyline, read_polyline, require_cover
from pinns.problems.laws.law import Names

Value = float | str


class Initial(Protocol):
    breaks: list[float]  # where the user says that the data change piece
    knots: Tensor  # between these the data are smooth

    def __call__(self, x: Array, c: Names) -> Array:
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
        self.formulas, names = [], ["x", *constants]
        for name in variables:
            require(name in initial, f"initial has no {name}; this law needs {', '.join(variables)}")
            given = initial[name]
            values = [given] * (len(breaks) + 1) if isinstance(given, str | int | float) else list(given)
            require(
                len(values) == len(breaks) + 1,
                f"initial.{name} has {len(values)} pieces, but {len(breaks)} breaks make {len(breaks) + 1}",
            )
            self.formulas.append([Formula(value, names, f"initial.{name}", names) for value in values])
        self.knots = torch.tensor(self.breaks, dtype=torch.float64)

    def __call__(self, x: Array, c: Names) -> Array:
        rows, values = [], c | {"x": x}
        for first, *others in self.formulas:
            row = first(values)
            for at, formula in zip(self.breaks, others, strict=True):
                row = where(x >= at, formula(values), row)
            rows.append(row)
        return stack(rows)


class Tabulated(Polyline):
    def __init__(self, table: Tensor) -> None:
        super().__init__(table)
        self.breaks: list[float] = []

    def __call__(self, x: Array, c: Names) -> Array:
        return self.at(x)


def read_initial(
    path: str, variables: Sequence[str], x_range: tuple[float, float], columns: Columns | None
) -> dict[str, Any]:
    kept = read_polyline(read_table(path, columns), "x", variables)
    require_cover(path, "x", kept["numbers"][0].numpy(), x_range)
    return kept
