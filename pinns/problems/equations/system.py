"""Equations and their conditions on a box, read from text. The fit, the check and the references all share them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from pinns import limits
from pinns.errors import duration, interval, number, one_of, require
from pinns.numerics.arrays import Array
from pinns.numerics.formula import Formula, check_name
from pinns.numerics.scope import Scope
from pinns.problems.equations.algebra import Notation, Symbol
from pinns.problems.functions import Keep, TableFunction, is_table, make_functions

EQUALS = re.compile(r"(?<![<>!=])==?(?!=)")
PRIMES = re.compile(r"(?<=\w)'+")
SNAP = 1e-5  # of a coordinate's span: a condition this close to an end, as 6.28319 is to 2*pi, stands on that end
FARTHEST = 1e-6  # the least span of a coordinate, as a share of its values: the rest of the digits are for the cells


@dataclass(frozen=True)
class Relation:
    """An equation, or a condition, which holds where some coordinates have the values in `place`."""

    label: str
    residual: Formula  # the left side less the right
    symbols: list[Symbol]  # the variables and their derivatives that it uses
    place: dict[int, float] = field(default_factory=dict)
    value: Formula | None = None  # set if it simply gives the value of its one symbol

    def order(self, variable: str, axis: int) -> int:
        """Of the highest derivative along one coordinate; -1 if the variable is absent."""
        return max((symbol.by.count(axis) for symbol in self.symbols if symbol.of == variable), default=-1)


class System:
    """`fixed` has the constants whose values never change, and `varying` names those that are unknown or range."""

    def __init__(
        self,
        domain: Mapping[str, tuple[float, float]],
        variables: Sequence[str],
        equations: Sequence[str],
        conditions: Mapping[str, Sequence[str] | str],
        periodic: Sequence[str],
        fixed: Mapping[str, float],
        varying: Sequence[str],
        functions: Mapping[str, str | float],
        keep: Keep,
        columns: Mapping[str, str],
    ) -> None:
        self.coordinates, self.variables, self.constants = list(domain), list(variables), [*fixed, *varying]
        _check_names(self.coordinates, variables, self.constants)
        require(not isinstance(equations, str), "equations must be a list, such as ['u_t = u_xx']")
        require(
            len(equations) == len(variables),
            f"there are {len(equations)} equations for the {len(variables)} variables {', '.join(variables)}; "
            "give one equation for each",
        )
        self.domain, self._fixed = dict(domain), dict(fixed)
        self.box = list(self.domain.values())
        for name in periodic:
            one_of("coordinate in periodic:", name, self.coordinates)
        self.periodic = [name in periodic for name in self.coordinates]
        self.notation = Notation(self.coordinates, [*variables, *functions], self.constants)
        self._define(functions, keep, columns)
        self.equations = [self._relation(text, f"equation {k + 1}", {}) for k, text in enumerate(equations)]
        self.conditions: list[Relation] = []
        for where, texts in conditions.items():
            for text in [texts] if isinstance(texts, str) else texts:
                self.conditions.append(self._relation(text, f"the condition {text!r} at {where}", self._place(where)))

    def order(self, variable: str, axis: int) -> int:
        """Of the highest derivative along one coordinate in any equation."""
        return max(equation.order(variable, axis) for equation in self.equations)

    def scope(self, coordinates: Sequence[Array], c: Mapping[str, Array], state: Mapping[Symbol, Array]) -> Scope:
        """What a formula is called with. The arrays are all tensors, or all NumPy's."""
        values = {**c, **dict(zip(self.coordinates, coordinates, strict=False))}
        values |= {self.notation.name(symbol): value for symbol, value in state.items()}
        return Scope(values, self.functions, {})

    def formula(self, text: str | float, label: str, of_solution: bool = False) -> Formula:
        """A formula in the coordinates, the constants and the functions; `of_solution` adds the variables."""
        text = self.notation.expand(text, label)
        names = [*self.coordinates, *self.constants]
        for symbol in self.notation.symbols(text):
            if symbol.of in self.variables:
                require(of_solution, f"{label} cannot use {symbol.of}, which is part of the solution")
            else:
                self._define_derivative(symbol)
            names.append(self.notation.name(symbol))
        others = [name for name in self.notation.fields if of_solution or name not in self.variables]
        return Formula(text, dict.fromkeys([*names, *others]), label)

    def symbols(self, formula: Formula) -> list[Symbol]:
        return [symbol for symbol in self.notation.symbols(formula.text) if symbol.of in self.variables]

    # Reading.

    def _place(self, where: str) -> dict[int, float]:
        place = {}
        for part in re.split(r",(?![^(]*\))|\band\b", str(where)):
            sides = [side.strip() for side in EQUALS.split(part)]
            require(len(sides) == 2, f"conditions: {where!r} is no place; write it as 'x = 0' or 'x = 0, y = 1'")
            one_of(f"coordinate in the place {where!r}:", sides[0], self.coordinates)
            axis, value = self.coordinates.index(sides[0]), read_number(f"the place {where!r}", sides[1], self._fixed)
            require(axis not in place, f"conditions: {where!r} names {sides[0]} twice; give each place its own entry")
            low, high = self.box[axis]
            value = next((end for end in (low, high) if abs(value - end) <= SNAP * (high - low)), value)
            require(low <= value <= high, f"conditions: {where} lies outside the domain, [{low:g}, {high:g}]")
            place[axis] = value
        return place

    def _relation(self, text: str, label: str, place: dict[int, float]) -> Relation:
        require(isinstance(text, str), f"{label} must be text such as 'u_t = u_xx', not {text!r}")
        if len(self.coordinates) == 1:
            text = PRIMES.sub(lambda primes: f"_{self.coordinates[0]}" * len(primes[0]), text)
        sides = EQUALS.split(text)
        require(len(sides) == 2, f"{label} needs exactly one '=', as in u_t = u_xx, but is {text[:80]!r}")
        left, right = (self.formula(side, label, of_solution=True) for side in sides)
        residual = self.formula(f"({left.text}) - ({right.text})", label, of_solution=True)
        symbols = self.symbols(residual)
        require(symbols, f"{label} has none of the variables {', '.join(self.variables)} in it")
        value = None
        for side, other in ((left, right), (right, left)):
            if side.text == self.notation.name(symbols[0]) and not self.symbols(other):
                value = other
        return Relation(label, residual, symbols, place, value)

    def _define(self, functions: Mapping[str, str | float], keep: Keep, columns: Mapping[str, str]) -> None:
        texts = {}
        for name, text in functions.items():
            texts[name] = text if is_table(text) else self.notation.expand(text, f"functions.{name}")
        self.functions: dict[str, Any] = make_functions(
            texts, self.constants, [*self.variables, *self.constants], self.domain, keep, columns
        )

    def _define_derivative(self, symbol: Symbol) -> None:
        name = self.notation.name(symbol)
        if name in self.functions:
            return
        lower, axis = Symbol(symbol.of, symbol.by[:-1]), symbol.by[-1]
        self._define_derivative(lower)
        function, label = self.functions[self.notation.name(lower)], f"functions.{symbol.of}"
        if isinstance(function, Formula):
            self.functions[name] = self.formula(self.notation.differentiate(function.text, axis, label), label)
        elif function.axis != self.coordinates[axis]:
            self.functions[name] = self.formula(0, label)
        else:
            self.functions[name] = _slopes(function, name)


def read_number(label: str, given: float | str, fixed: Mapping[str, float]) -> float:
    """A number, or a formula such as 2*pi*L in the constants that neither range nor are unknown."""
    if not isinstance(given, str):
        return number(label, given)
    with np.errstate(all="ignore"):  # a formula takes its shape from its first name
        return number(label, float(Formula(given, ["pi", *fixed], label)({"pi": np.array(np.pi), **fixed})))


def read_constants(given: Mapping[str, float | str], varying: Sequence[str]) -> dict[str, float]:
    """Those that stay fixed. Each may be a formula in the ones before it."""
    fixed: dict[str, float] = {}
    for name, value in given.items():
        if name not in varying:
            fixed[name] = read_number(f"constants.{name}", value, fixed)
    return fixed


def read_domain(given: Mapping[str, Sequence[Any]], fixed: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    most = limits.COORDINATES
    require(1 <= len(given) <= most, f"domain needs from 1 to {most} coordinates, such as {{t: [0, 1]}}")
    domain = {}
    for name, ends in given.items():
        label = f"domain.{name}"
        require(isinstance(ends, list | tuple | np.ndarray), f"{label} must be [low, high], not {ends!r}")
        low, high = domain[name] = interval(label, [read_number(label, end, fixed) for end in ends])
        duration(f"the span of {label}", high - low)
        require(high - low > FARTHEST * abs(low), f"{label} is too short for its distance from zero; shift it")
    return domain


def _slopes(table: TableFunction, name: str) -> TableFunction:
    """The derivative of straight lines: a table that is level between its jumps."""
    gaps = table.knots.diff()
    require(gaps.min() > 0, f"{name} does not exist: a table is joined by straight lines, and this one would jump")
    places = table.knots.repeat_interleave(2)[1:-1]
    return TableFunction(table.axis, torch.stack([places, (table.values[0].diff() / gaps).repeat_interleave(2)]))


def _check_names(coordinates: list[str], variables: Sequence[str], constants: list[str]) -> None:
    listed = not isinstance(variables, str) and 1 <= len(variables) <= limits.VARIABLES
    require(listed, f"variables must list from 1 to {limits.VARIABLES} names, such as [u]")
    names = [*coordinates, *variables, *constants]
    for k, name in enumerate(names):
        check_name(name, ["diff", *names[:k]])
