"""Named functions of the coordinates, such as a bed or a hydrograph: formulas, or tables joined by straight lines."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinns import limits
from pinns.errors import InputError, require
from pinns.io.cells import WORKBOOK
from pinns.io.tables import Columns, Table, read_table
from pinns.numerics.arrays import Array
from pinns.numerics.devices import on_device_of
from pinns.numerics.formula import Formula, check_name
from pinns.numerics.scope import Scope

Domain = Mapping[str, tuple[float, float]]
Keep = Callable[[str, Callable[[], Any]], Any]  # stores what a file held with the model, under a key

_FILE = re.compile(r".*\.[A-Za-z]{2,5}")  # no formula ends like this
ALIASES = {"t": ["time"]}  # other headings for a coordinate


class Polyline:
    """Straight lines between the columns of `table` [place, then values; n]. A repeated place is a jump."""

    def __init__(self, table: Tensor) -> None:
        self.knots, self.values = table[0].contiguous(), table[1:]

    def at(self, places: Array) -> Array:
        """Values [rows, n]; at a jump, those on its right."""
        if not isinstance(places, Tensor):
            return np.array([np.interp(places, self.knots.numpy(), row) for row in self.values.numpy()])
        knots, values = on_device_of(places, self.knots), on_device_of(places, self.values)
        right = torch.searchsorted(knots, places.detach().contiguous(), right=True).clamp(1, len(knots) - 1)
        share = (places - knots[right - 1]) / (knots[right] - knots[right - 1]).clamp_min(1e-300)
        return torch.lerp(values[:, right - 1], values[:, right], share.clamp(0, 1))


class TableFunction(Polyline):
    def __init__(self, axis: str, table: Tensor) -> None:
        super().__init__(table)
        self.axis, self.uses = axis, {axis}

    def __call__(self, values: Scope) -> Array:
        return self.at(values[self.axis])[0]


class Functions(dict[str, Formula | TableFunction]):
    def axes(self, names: set[str]) -> set[str]:
        """Those of x and t on which these names depend."""
        found = set(names)
        for name in reversed(self):  # a function uses only those before it
            if name in found:
                found |= self[name].uses
        return found & {"x", "t"}


def is_table(text: str | float) -> bool:
    return bool(_FILE.fullmatch(str(text)) or WORKBOOK.fullmatch(str(text)))


def make_functions(
    given: Mapping[str, str | float],
    constants: Sequence[str],
    taken: Sequence[str],
    domain: Domain,
    keep: Keep,
    columns: Columns,
) -> Functions:
    """A formula may use the coordinates, the constants and other functions, but no variable."""
    require(len(given) <= limits.FUNCTIONS, f"more than {limits.FUNCTIONS} functions")
    made: dict[str, Formula | TableFunction] = {}
    for name, text in given.items():
        check_name(name, [*domain, *taken])
        if is_table(text):
            made[name] = _from_table(name, str(text), domain, keep, columns)
        else:
            own = [*domain, *constants]  # diff of other functions here would double the work at each link
            made[name] = Formula(text, [*own, *given], f"functions.{name}", smooth=own)
    ordered = Functions()
    while len(ordered) < len(made):
        waiting = made.keys() - ordered.keys()
        ready = {name: made[name] for name in made if name in waiting and not made[name].uses & waiting}
        require(ready, f"functions: {', '.join(sorted(waiting))} are defined by each other, or by themselves")
        ordered |= ready
    return ordered


def _from_table(name: str, path: str, domain: Domain, keep: Keep, columns: Columns) -> TableFunction:
    kept = keep(f"functions.{name}", partial(_read_function, name, path, domain, columns))
    axis, numbers = kept["axis"], kept["numbers"]
    require_cover(path, axis, numbers[0].numpy(), domain[axis])
    return TableFunction(axis, numbers)


def _read_function(name: str, path: str, domain: Domain, columns: Columns) -> dict[str, Any]:
    table = read_table(path, columns)
    axes = [axis for axis in domain if table.has(axis)]
    axes = axes or [axis for axis in domain if table.has(axis, *ALIASES.get(axis, []))]
    require(
        len(axes) == 1,
        f"functions.{name}: {path} needs a column {name} and a column for one of {', '.join(domain)}; "
        f"its header is {table.names or 'missing'}. Name others by columns: {{x: HEADING, {name}: HEADING}}",
    )
    return read_polyline(table, axes[0], [name])


def read_polyline(table: Table, axis: str, names: Sequence[str]) -> dict[str, Any]:
    """What a model keeps of a table: its `numbers` [axis, then names; rows], with the axis rising."""
    numbers, lines = table.quantities([axis, *names], ALIASES), list(table.lines)
    if numbers[0, 0] > numbers[0, -1]:
        numbers, lines = numbers[:, ::-1], lines[::-1]
    places = numbers[0]
    require(places[0] < places[-1], f"{table.path} needs at least two different values of {axis}")
    turns = np.flatnonzero(np.diff(places) < 0) + 1
    if len(turns):
        where = f"{table.path}, row {lines[turns[0]]}"
        raise InputError(f"{where}: {axis} turns back to {places[turns[0]]:g}; sort the rows by {axis}")
    return {"axis": axis, "numbers": torch.tensor(numbers.copy()), "path": table.path, "left_out": table.left_out()}


def unused_columns(files: Mapping[str, Any]) -> list[str]:
    """A warning for each column that nothing reads, in the tables of functions and initial data that a model keeps."""
    tables = [kept for kept in files.values() if isinstance(kept, dict) and "axis" in kept]
    unused = {(kept["path"], heading): None for kept in tables for heading in kept["left_out"]}
    return [
        f"the column {heading!r} of {path} was left out"
        for path, heading in unused
        if all(heading in kept["left_out"] for kept in tables if kept["path"] == path)  # one file may serve several
    ]


def require_cover(path: str, axis: str, places: np.ndarray, ends: tuple[float, float]) -> None:
    cell = min(np.diff(places).max(), 0.05 * (places[-1] - places[0]))  # cell centres stop short of the edges
    require(
        places[0] - cell <= ends[0] and ends[1] <= places[-1] + cell,
        f"{path} covers {axis} from {places[0]:g} to {places[-1]:g}, but the problem spans {ends[0]:g} to {ends[1]:g}",
    )
