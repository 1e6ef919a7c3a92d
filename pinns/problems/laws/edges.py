"""What the user says of each end of the domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pinns.errors import one_of, require
from pinns.numerics.arrays import Array, stack
from pinns.numerics.formula import Formula
from pinns.problems.laws.law import Names

KINDS = ("open", "periodic", "wall")


@dataclass
class Edge:
    """One of five kinds.

    open: the data go on as they are at the edge. periodic. wall: the data go on as their mirror image.
    inflow: a whole state lies beyond it, `formulas` in t for each variable.
    conditions: `formulas` give some of the variables or conserved quantities, and may use the others.
    """

    kind: str
    formulas: dict[str, Formula] = field(default_factory=dict)

    def values(self, t: Array, c: Names) -> Array:
        values = c | {"t": t}
        return stack([formula(values) for formula in self.formulas.values()])


def make_edges(
    boundary: Any, variables: Sequence[str], constants: Sequence[str], quantities: Sequence[str]
) -> tuple[Edge, Edge]:
    """`constants` are all the names that a formula may use besides the solution's, functions included."""
    if not isinstance(boundary, Mapping):
        one_of("boundary", boundary, KINDS)
        return Edge(boundary), Edge(boundary)
    for side in boundary:
        one_of("key in boundary:", side, ["left", "right"])
    left, right = (
        _edge(boundary.get(side, "open"), f"boundary.{side}", variables, constants, quantities)
        for side in ("left", "right")
    )
    require((left.kind == "periodic") == (right.kind == "periodic"), "boundary: both edges or neither are periodic")
    return left, right


def _edge(
    given: Any, label: str, variables: Sequence[str], constants: Sequence[str], quantities: Sequence[str]
) -> Edge:
    if isinstance(given, str) and given.isalpha() and given not in ("t", "pi", "e", *constants):
        one_of(label, given, KINDS)
        return Edge(given)
    if not isinstance(given, Mapping):
        values = given if isinstance(given, list | tuple) else [given]
        require(
            len(values) == len(variables),
            f"{label}: an inflow gives a value for each of {', '.join(variables)}; "
            f"to give fewer, name them, as {{{variables[0]}: 1}}",
        )
        given = dict(zip(variables, values, strict=True))
    solution = list(dict.fromkeys([*variables, *quantities]))
    for name in given:
        one_of(f"variable in {label}:", name, solution)
    require(given, f"{label} gives nothing; for an edge that lets waves leave, write open")
    require(
        len(given) <= len(variables),
        f"{label} gives {len(given)} conditions, too many for a law with {len(variables)} wave(s)",
    )
    known = ["t", "x", *constants]
    formulas = {}
    for name in [name for name in solution if name in given]:
        others = [other for other in solution if other != name and other not in constants]
        formulas[name] = Formula(given[name], [*known, *others], f"{label}.{name}", known)
    whole = list(formulas) == list(variables) and all(formula.uses <= set(known) for formula in formulas.values())
    return Edge("inflow" if whole else "conditions", formulas)
