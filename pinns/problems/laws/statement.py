"""A problem as the user states it: the law with its source and functions, the data, the edges and the domain."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pinns.errors import duration, interval, one_of, require
from pinns.io.tables import Columns
from pinns.numerics.arrays import Array, where
from pinns.numerics.formula import Formula, check_name
from pinns.numerics.scope import Scope
from pinns.problems.functions import Functions, Keep, TableFunction, make_functions
from pinns.problems.laws.builtin import make_law
from pinns.problems.laws.edges import Edge, make_edges
from pinns.problems.laws.initial import Initial, Pieces, Tabulated, Value, read_initial
from pinns.problems.laws.law import FormulaLaw, Law, Names, by_quantity

DIFF_STEP = 1e-6  # of the domain: rounding and truncation then both stay near 1e-10


@dataclass(frozen=True)
class Statement:
    law: Law
    sources: dict[str, Formula]  # by conserved quantity; they add to the law's own
    functions: Functions
    initial: Initial
    edges: tuple[Edge, Edge]
    x_range: tuple[float, float]
    t_end: float

    @property
    def quantities(self) -> tuple[str, ...]:
        return self.law.quantities or self.law.variables

    @property
    def length(self) -> float:
        return self.x_range[1] - self.x_range[0]

    @property
    def periodic(self) -> bool:
        return self.edges[0].kind == "periodic"

    def inside(self, x: Array) -> Array:
        """Where the law is taken for a tensor x: beyond an open edge it goes on as it is there."""
        low, high = self.x_range
        if self.periodic:
            return where((x < low) | (x > high), low + (x - low) % self.length, x)
        return x.clamp(low, high)

    def scope(self, c: Names, x: Array, t: Array, step: Array = None) -> Scope:
        """`c` with x, t and the functions. `step` is half the width over which `diff` is a mean."""
        values = {name: value for name, value in c.items() if name not in self.functions}
        steps = {"x": DIFF_STEP * self.length if step is None else step, "t": DIFF_STEP * self.t_end}
        return Scope(values | {"x": x, "t": t}, self.functions, steps)

    def named(self, q: Array, c: Names) -> Names:
        """`c` with the variables and the conserved quantities. A constant keeps its name."""
        quantities = {name: row for name, row in zip(self.quantities, q, strict=True) if name not in c}
        return c | (quantities | dict(zip(self.law.variables, self.law.primitive(q, c), strict=True)))

    def source(self, q: Array, c: Names) -> dict[str, Array]:
        """By conserved quantity; those left out have none."""
        found = by_quantity(self.law.source(q, c))
        if self.sources:
            values = self.named(q, c)
            for name, formula in self.sources.items():
                found[name] = found.get(name, 0) + formula(values)
        return found

    def formulas(self) -> Iterator[Formula]:
        yield from self.sources.values()
        yield from (each for each in self.functions.values() if isinstance(each, Formula))
        for edge in self.edges:
            yield from edge.formulas.values()
        if isinstance(self.law, FormulaLaw):
            yield from self.law.formulas
        if isinstance(self.initial, Pieces):
            for pieces in self.initial.formulas:
                yield from pieces

    def may_depend_on(self, axis: str) -> bool:
        """Whether x or t can reach the flux or the source."""
        law = self.law
        if not law.takes_arrays:
            return True
        formulas = [*self.sources.values(), *(law.formulas if isinstance(law, FormulaLaw) else [])]
        names = {*law.functions, *law.constants, *(name for formula in formulas for name in formula.uses)}
        return axis in self.functions.axes(names)

    def rows_of_tables(self, axis: str) -> list[float]:
        tables = [each for each in self.functions.values() if isinstance(each, TableFunction) and each.axis == axis]
        rows = [place for table in tables for place in table.knots.tolist()]
        return rows + self.initial.knots.tolist() if axis == "x" else rows


def make_statement(
    law: Any,
    initial: Mapping[str, Value | Sequence[Value]] | str,
    x_range: Sequence[float],
    t_end: float,
    breaks: Sequence[float] | None = None,
    boundary: Any = "open",
    source: Mapping[str, Value] | None = None,
    functions: Mapping[str, Value] | None = None,
    constants: Sequence[str] = (),
    keep: Keep = lambda key, read: read(),
    columns: Columns | None = None,
) -> Statement:
    """From the settings of a ShockPINN. `constants` are the names of those that the user gave."""
    ends, t_end = interval("x_range", x_range), duration("t_end", t_end)
    require(math.isfinite(ends[1] - ends[0]), "x_range is too long to compute with")
    functions = dict(functions or {})
    physics = make_law(law, [*constants, *functions])
    variables, quantities = physics.variables, physics.quantities or physics.variables
    for name in constants:
        check_name(name, ["x", "t", *variables])
    numbers = [name for name in dict.fromkeys([*constants, *physics.constants]) if name not in functions]
    made = make_functions(
        functions, numbers, [*variables, *constants], {"x": ends, "t": (0, t_end)}, keep, columns or {}
    )
    names = [*numbers, *made]

    sources = {}
    for name, text in (source or {}).items():
        one_of("conserved quantity in source:", name, quantities)
        known = ["x", "t", *names]
        sources[name] = Formula(text, [*variables, *quantities, *known], f"source.{name}", known)

    data: Initial
    if isinstance(initial, Mapping):
        data = Pieces(initial, list(() if breaks is None else breaks), ends, variables, names)
    else:
        require(breaks is None or not len(breaks), "breaks do not go with a table; repeat an x in it to make a jump")
        data = Tabulated(keep("initial", lambda: read_initial(initial, variables, ends, columns))["numbers"])
    statement = Statement(physics, sources, made, data, make_edges(boundary, variables, names, quantities), ends, t_end)
    _refuse_unused(statement, constants)
    return statement


def _refuse_unused(statement: Statement, constants: Sequence[str]) -> None:
    """A misspelt `manning` or `bed` would be left out in silence."""
    law, used = statement.law, {name for formula in statement.formulas() for name in formula.uses}
    if isinstance(law, FormulaLaw):
        return
    for name in constants:
        if name not in used:
            one_of("constant", name, law.constants)
    for name in statement.functions:
        if name not in used and law.takes_arrays:  # a user's class may look for any name
            one_of("function, which no formula uses:", name, [*law.functions, *law.constants])
