"""A system with its constants: what is fitted, and what a reference solves."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from pinns.numerics.arrays import Array
from pinns.numerics.formula import Formula
from pinns.numerics.scope import Scope
from pinns.problems.equations.algebra import Symbol
from pinns.problems.equations.features import Features, find_features
from pinns.problems.equations.posing import pose
from pinns.problems.equations.system import Relation, System

Grid = Sequence[np.ndarray]  # the places along each coordinate, and then along each ranging constant


class Problem:
    def __init__(
        self, system: System, constants: Mapping[str, float], ranges: Mapping[str, tuple[float, float]] | None = None
    ) -> None:
        self.system, self.constants, self.ranges = system, dict(constants), dict(ranges or {})
        self.posing = pose(system)
        self.variables, self.time = system.variables, self.posing.time
        self.relations = [*system.equations, *self.posing.conditions]
        self.box = [*system.box, *self.ranges.values()]
        self.periodic = [*system.periodic, *[False] * len(self.ranges)]

    @cached_property
    def features(self) -> list[Features]:
        """Of the data that act all the time."""
        return find_features(self.system, [each for each in self.relations if not self.is_start(each)], self.constants)

    @cached_property
    def first_features(self) -> list[Features]:
        """Of those and of the start."""
        return find_features(self.system, self.relations, self.constants)

    @property
    def is_first_order(self) -> bool:
        """Whether each variable evolves by first derivatives alone, as in a conservation law."""
        highest = max(len(symbol.by) for equation in self.system.equations for symbol in equation.symbols)
        return highest == 1 and all(self.posing.orders.values())

    @cached_property
    def has_steps(self) -> bool:
        """Whether a window may hold several steps in time, so that a long table does not take one for each row.

        All variables share the splines, so they must be about equally smooth.
        """
        orders = self.posing.orders.values()
        return self.time is not None and self.features[self.time].is_rough and max(orders) - min(orders) <= 1

    @property
    def has_rough_start(self) -> bool:
        return any(first.is_rough and k != self.time for k, first in enumerate(self.first_features))

    def next_restart(self, start: float) -> float:
        """The next time at which a variable itself may jump, or else the end."""
        assert self.time is not None
        jumps, end = self.features[self.time].jumps, self.box[self.time][1]
        is_continuous = len(self.system.box) == 1 and len(set(self.posing.orders.values())) == 1
        return end if is_continuous else float(jumps[jumps > start].min(initial=end))

    def is_start(self, relation: Relation) -> bool:
        return self.time in relation.place

    def given_start(self, variable: str, order: int = 0) -> Formula | None:
        """The formula for a derivative by time at the start, if the conditions simply give one."""
        assert self.time is not None
        wanted = [Symbol(variable, (self.time,) * order)]
        starts = (each for each in self.relations if list(each.place) == [self.time] and each.symbols == wanted)
        return next((each.value for each in starts), None)

    def given_face(self, relation: Relation) -> tuple[int, int] | None:
        """The axis and its end, 0 or -1, if the relation simply gives a variable's value on a whole face."""
        if relation.value is None or relation.symbols[0].by or len(relation.place) != 1 or self.is_start(relation):
            return None
        ((axis, value),) = relation.place.items()
        if self.periodic[axis] or value not in self.box[axis]:
            return None
        return axis, -self.box[axis].index(value)

    def scope(self, places: Sequence[Array], state: Mapping[Symbol, Array]) -> Scope:
        """`places` has an array for each axis."""
        ranging = dict(zip(self.ranges, places[len(self.system.box) :], strict=True))
        return self.system.scope(places, self.constants | ranging, state)

    def on_grid(self, formula: Formula, grid: Grid, state: Mapping[Symbol, np.ndarray] | None = None) -> np.ndarray:
        with np.errstate(all="ignore"):
            return formula(self.scope(np.meshgrid(*grid, indexing="ij", copy=False), state or {}))


def restricted(grid: Grid, place: Mapping[int, float]) -> list[np.ndarray]:
    return [np.array([place[axis]]) if axis in place else x for axis, x in enumerate(grid)]
