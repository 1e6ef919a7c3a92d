"""What kind of problem a system poses, and whether its conditions can fix its solution."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from pinns.errors import InputError, require
from pinns.problems.equations.algebra import Symbol
from pinns.problems.equations.system import Relation, System

TIME_NAMES = ("t", "time")
ABSENT = -1000  # the order of a variable that an equation lacks


@dataclass(frozen=True)
class Posing:
    time: int | None  # the coordinate along which the solution evolves from its start, if there is one
    orders: dict[str, int]  # of each variable in time: that many of its derivatives are handed from window to window
    conditions: list[Relation]  # the system's, and one for each floating variable
    floating: list[str]  # variables of which only differences are fixed, as a pressure often is


def pose(system: System) -> Posing:
    for variable in system.variables:
        require(system.order(variable, 0) >= 0, f"the variable {variable} is in no equation")
    time = _time(system)
    orders = {name: 0 if time is None else system.order(name, time) for name in system.variables}
    for axis in range(len(system.coordinates)):
        if axis == time:
            _check_start(system, axis, orders)
        else:
            _check_ends(system, axis)
    conditions, floating = list(system.conditions), _floating(system, time)
    corner = {axis: ends[0] for axis, ends in enumerate(system.box) if axis != time}
    for name in floating:
        conditions.append(Relation(f"the level of {name}", system.formula(name, name, True), [Symbol(name)], corner))
    return Posing(time, orders, conditions, floating)


def _time(system: System) -> int | None:
    """A coordinate with derivatives, and with conditions only at its low end."""
    found = []
    for axis, name in enumerate(system.coordinates):
        places = {condition.place[axis] for condition in system.conditions if axis in condition.place}
        evolves = any(system.order(variable, axis) > 0 for variable in system.variables)
        if evolves and not system.periodic[axis] and places <= {system.box[axis][0]}:
            if name in TIME_NAMES:
                return axis
            if places:
                found.append(axis)
    return found[0] if found else None


def _faces(system: System, axis: int) -> list[Relation]:
    return [condition for condition in system.conditions if list(condition.place) == [axis]]


def _check_start(system: System, time: int, orders: dict[str, int]) -> None:
    where = f"{system.coordinates[time]} = {system.box[time][0]:g}"
    for variable, order in orders.items():
        starts = [condition for condition in _faces(system, time) if condition.order(variable, time) >= 0]
        given = [condition.symbols[0] for condition in starts if condition.value]
        for symbol in given:
            require(given.count(symbol) == 1, f"conditions: {system.notation.name(symbol)} is given twice at {where}")
        wanted = [Symbol(variable, (time,) * k) for k in range(order)]
        missing = [system.notation.name(symbol) for symbol in wanted if symbol not in given]
        require(len(starts) >= order, f"a condition is missing: give {' and '.join(missing)} at {where}")
        if order and not missing:
            extra = [system.notation.name(symbol) for symbol in given if symbol not in wanted]
            require(not extra, f"a condition too many: the equations fix {' and '.join(extra)} at {where}")


def _check_ends(system: System, axis: int) -> None:
    name, faces, needed = system.coordinates[axis], _faces(system, axis), _order(system, axis)
    if system.periodic[axis]:
        if faces and len(system.coordinates) > 1:
            raise InputError(f"{name} is periodic, so it has no ends; drop {faces[0].label}")
        return
    if len(faces) < needed:
        bare = [end for end in system.box[axis] if all(face.place[axis] != end for face in faces)]
        hint = "".join(f" There is none at {name} = {end:g}." for end in bare)
        variables = ", ".join(variable for variable in system.variables if system.order(variable, axis) > 0)
        raise InputError(
            f"a condition is missing: the derivatives of {variables} by {name} need {needed} at fixed {name}, "
            f"and {len(faces)} are given.{hint} If {name} wraps round, list it in `periodic`"
        )


def _order(system: System, axis: int) -> int:
    """Jacobi's bound: give each equation a variable of its own, so that their orders have the largest sum."""
    orders = np.array([[equation.order(name, axis) for name in system.variables] for equation in system.equations])
    orders = np.where(orders < 0, ABSENT, orders)
    total = int(orders[linear_sum_assignment(orders, maximize=True)].sum())
    require(total >= 0, "the equations do not fix every variable: some of them share too few variables")
    return total


def _floating(system: System, time: int | None) -> list[str]:
    """Variables that occur only in derivatives by space."""
    symbols = [symbol for relation in (*system.equations, *system.conditions) for symbol in relation.symbols]
    fixed = {symbol.of for symbol in symbols if set(symbol.by) <= {time}}
    return [name for name in system.variables if name not in fixed]
