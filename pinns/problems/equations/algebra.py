"""Derivatives in formulas: names such as u_tx, and diff(expression, x), which the chain rule turns into such names."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pinns import limits
from pinns.errors import InputError, one_of, require
from pinns.numerics.calculus import Derivative
from pinns.numerics.formula import FUNCTIONS, parse

ZERO = "0"
SLOPES = {
    "sin": "cos({0})",
    "cos": "-sin({0})",
    "tan": "1/cos({0})**2",
    "sinh": "cosh({0})",
    "cosh": "sinh({0})",
    "tanh": "1 - tanh({0})**2",
    "asin": "(1 - ({0})**2)**-0.5",
    "acos": "-(1 - ({0})**2)**-0.5",
    "atan": "1/(1 + ({0})**2)",
    "exp": "exp({0})",
    "log": "1/({0})",
    "log10": "1/(log(10)*({0}))",
    "sqrt": "0.5/sqrt({0})",
    "abs": "sign({0})",
    "erf": "2/sqrt(pi)*exp(-({0})**2)",
}


class Symbol(NamedTuple):
    """A variable or a function, differentiated by some coordinates."""

    of: str
    by: Derivative = ()


class Notation:
    """`fields` are the names that vary with the coordinates. `plain` ones, such as a constant u_max, are left alone."""

    def __init__(self, coordinates: Sequence[str], fields: Sequence[str], plain: Sequence[str]) -> None:
        self.coordinates, self.fields, self.plain = list(coordinates), list(fields), list(plain)

    def name(self, symbol: Symbol) -> str:
        letters = [self.coordinates[axis] for axis in symbol.by]
        if not letters:
            return symbol.of
        joint = "" if all(len(each) == 1 for each in self.coordinates) else "_"
        return f"{symbol.of}_{joint.join(letters)}"

    def symbol(self, name: str, label: str = "") -> Symbol | None:
        """What a name stands for; None if it is neither a field nor a derivative of one."""
        if name in self.fields:
            return Symbol(name)
        owners = [field for field in self.fields if name.startswith(f"{field}_")]
        if name in self.plain or name in self.coordinates or not owners:
            return None
        owner = max(owners, key=len)
        rest, by = name[len(owner) + 1 :].strip("_"), list[int]()
        while rest or not by:
            matches = [each for each in self.coordinates if rest.startswith(each)]
            cause = f"{rest!r} is no coordinate (those are {', '.join(self.coordinates)}), and {name} is no constant"
            require(matches, f"{label}: {name} reads as a derivative of {owner}, but {cause}")
            coordinate = max(matches, key=len)
            by.append(self.coordinates.index(coordinate))
            rest = rest[len(coordinate) :].lstrip("_")
        require(len(by) <= limits.ORDER, f"{label}: {name} is a derivative of an order above {limits.ORDER}")
        return Symbol(owner, tuple(sorted(by)))

    def symbols(self, text: str) -> list[Symbol]:
        """Those in a text that `expand` returned."""
        found = (self.symbol(name) for name in _names(parse(text, "formula")))
        return sorted({symbol for symbol in found if symbol})

    def expand(self, text: str | float, label: str) -> str:
        """The formula without diff, and with one spelling for each derivative."""
        try:
            return ast.unparse(self._expanded(parse(text, label), label))
        except RecursionError:
            raise InputError(f"{label} chains too many operations; simplify it") from None

    def differentiate(self, text: str, axis: int, label: str) -> str:
        """Of a text that `expand` returned."""
        return self.expand(self._slope(parse(text, label), axis, label), label)

    def _expanded(self, node: ast.expr, label: str) -> ast.expr:
        match node:
            case ast.Name(id=name) if symbol := self.symbol(name, label):
                return ast.Name(self.name(symbol))
            case ast.Call(ast.Name(id="diff"), arguments, keywords):
                require(len(arguments) > 1 and not keywords, f"{label}: write a derivative as diff(k*u_x, x)")
                text = ast.unparse(self._expanded(arguments[0], label))
                for coordinate in map(ast.unparse, arguments[1:]):
                    one_of(f"coordinate of diff in {label}:", coordinate, self.coordinates)
                    text = self.differentiate(text, self.coordinates.index(coordinate), label)
                return parse(text, label)
        for field, child in ast.iter_fields(node):
            if isinstance(child, ast.expr) and field != "func":
                setattr(node, field, self._expanded(child, label))
            elif field in ("args", "comparators"):
                setattr(node, field, [self._expanded(each, label) for each in child])
        return node

    def _slope(self, node: ast.expr, axis: int, label: str) -> str:
        def slope(part: ast.expr) -> str:
            return self._slope(part, axis, label)

        text = ast.unparse
        match node:
            case ast.Name(id=name) if symbol := self.symbol(name, label):
                return self.name(Symbol(symbol.of, tuple(sorted([*symbol.by, axis]))))
            case ast.Name(id=name) if name == self.coordinates[axis]:
                return "1"
            case _ if not any(name == self.coordinates[axis] or self.symbol(name) for name in _names(node)):
                return ZERO
            case ast.UnaryOp(sign, operand):
                return _product("-1" if isinstance(sign, ast.USub) else "1", slope(operand))
            case ast.BinOp(a, ast.Add() | ast.Sub() as op, b):
                return _sum(slope(a), _product("-1" if isinstance(op, ast.Sub) else "1", slope(b)))
            case ast.BinOp(a, ast.Mult(), b):
                return _sum(_product(slope(a), text(b)), _product(text(a), slope(b)))
            case ast.BinOp(a, ast.Div(), b):
                return _sum(_product(slope(a), f"1/({text(b)})"), _product(f"-({text(node)})/({text(b)})", slope(b)))
            case ast.BinOp(a, ast.Pow(), b):
                power = f"({text(b)})*({text(a)})**(({text(b)}) - 1)"
                return _sum(_product(power, slope(a)), _product(f"({text(node)})*log({text(a)})", slope(b)))
            case ast.Call(ast.Name(id=name), [a]) if name in SLOPES:
                return _product(SLOPES[name].format(text(a)), slope(a))
            case ast.Call(ast.Name(id="min" | "max" as name), [a, b]):
                return f"where(({text(a)}) {'<' if name == 'min' else '>'} ({text(b)}), {slope(a)}, {slope(b)})"
            case ast.Call(ast.Name(id="atan2"), [a, b]):
                return slope(parse(f"atan(({text(a)})/({text(b)}))", label))
            case ast.Call(ast.Name(id=name)):
                one_of(f"function in {label}:", name, FUNCTIONS)
        raise InputError(
            f"{label}: {text(node)[:60]} may jump, so it has no derivative. Smooth it with tanh, or make the flux a "
            "variable of its own, as in q = k*u_x and u_t = q_x"
        )

    def data_in(self, text: str, variables: Sequence[str]) -> list[str]:
        """The largest parts of a formula that do not depend on the solution: sources, coefficients and edge values."""

        def parts(node: ast.AST) -> Iterator[str]:
            symbols = [self.symbol(name) for name in _names(node)]
            if any(symbol and symbol.of in variables for symbol in symbols):
                for child in ast.iter_child_nodes(node):
                    yield from parts(child)
            elif any(symbols) or _names(node) & set(self.coordinates):
                yield ast.unparse(node)

        return list(parts(parse(text, "formula")))


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _sum(a: str, b: str) -> str:
    return " + ".join(f"({term})" for term in (a, b) if term != ZERO) or ZERO


def _product(a: str, b: str) -> str:
    if ZERO in (a, b):
        return ZERO
    return "*".join(f"({factor})" for factor in (a, b) if factor != "1") or "1"
