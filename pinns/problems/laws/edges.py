"""What lies beyond each end of the domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pinns.errors import one_of, require
from pinns.numerics.formula import Formula
from pinns.problems.constants import Named

KINDS = ("open", "periodic", "wall")


@dataclass
class Edge:
    """open: the data go on as they are at the edge. wall: as their mirror image. inflow: as `formulas` in t."""

    kind: str
    formulas: list[Formula] = field(default_factory=list)

    def values(self, t: Tensor, c: Named) -> Tensor:
        return torch.stack([formula({**c, "t": t}) for formula in self.formulas])


def make_edges(boundary: Any, variables: Sequence[str], constants: Sequence[str]) -> tuple[Edge, Edge]:
    if not isinstance(boundary, Mapping):
        one_of("boundary", boundary, KINDS)
        return Edge(boundary), Edge(boundary)
    for side in boundary:
        one_of("key in boundary:", side, ["left", "right"])
    left, right = (_edge(boundary.get(side, "open"), side, variables, constants) for side in ("left", "right"))
    require((left.kind == "periodic") == (right.kind == "periodic"), "boundary: both edges or neither are periodic")
    return left, right


def _edge(given: Any, side: str, variables: Sequence[str], constants: Sequence[str]) -> Edge:
    if isinstance(given, str) and given.isalpha() and given not in ("t", "pi", "e", *constants):
        one_of(f"boundary.{side}", given, KINDS)
        return Edge(given)
    if not isinstance(given, Mapping):
        values = given if isinstance(given, list | tuple) else [given]
        given = dict(zip(variables, values, strict=True)) if len(values) == len(variables) else {}
    require(
        set(given) == set(variables), f"boundary.{side}: an inflow gives a value for each of {', '.join(variables)}"
    )
    return Edge("inflow", [Formula(given[name], ["t", *constants], f"boundary.{side}.{name}") for name in variables])
