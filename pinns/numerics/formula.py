"""Arithmetic over named values.

The text is parsed into a syntax tree, and only numbers, known names, operators and the functions
below are turned into array operations. Nothing is ever executed, and all arithmetic is in float64,
so a power such as 9**9**9 overflows at once instead of filling the memory.

A formula gives a tensor for tensors, and a NumPy array for NumPy arrays.
"""

import ast
import keyword
import math
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pinns import limits
from pinns.errors import InputError, one_of, require
from pinns.numerics.arrays import Array
from pinns.numerics.scope import Scope

Values = Mapping[str, Array]
Term = Callable[[Any, Array], Array]  # of the values, and of an array that gives the device


class Operation(NamedTuple):
    arity: int
    on_tensors: Callable[..., Any]
    on_arrays: Callable[..., Any]


def _erf(x: np.ndarray) -> np.ndarray:
    from scipy.special import erf

    return erf(x)


def _comparison(compare: Callable[[Any, Any], Any]) -> Operation:
    return Operation(2, lambda a, b: compare(a, b).double(), lambda a, b: compare(a, b) * 1.0)


_UNARY = "sin cos tan sinh cosh tanh exp log log10 sqrt abs sign floor"
FUNCTIONS = {
    **{name: Operation(1, getattr(torch, name), getattr(np, name)) for name in _UNARY.split()},
    "asin": Operation(1, torch.asin, np.arcsin),
    "acos": Operation(1, torch.acos, np.arccos),
    "atan": Operation(1, torch.atan, np.arctan),
    "erf": Operation(1, torch.erf, _erf),
    "atan2": Operation(2, torch.atan2, np.arctan2),
    "min": Operation(2, torch.minimum, np.minimum),
    "max": Operation(2, torch.maximum, np.maximum),
    "where": Operation(3, lambda test, yes, no: torch.where(test != 0, yes, no), np.where),
}
NUMBERS = {"pi": math.pi, "e": math.e}
OPERATORS: dict[type, Operation] = {
    ast.Add: Operation(2, operator.add, operator.add),
    ast.Sub: Operation(2, operator.sub, operator.sub),
    ast.Mult: Operation(2, operator.mul, operator.mul),
    ast.Div: Operation(2, operator.truediv, np.divide),
    ast.Mod: Operation(2, operator.mod, np.mod),
    ast.Pow: Operation(2, operator.pow, np.power),
    ast.USub: Operation(1, operator.neg, operator.neg),
    ast.UAdd: Operation(1, operator.pos, operator.pos),
    ast.Lt: _comparison(operator.lt),
    ast.LtE: _comparison(operator.le),
    ast.Gt: _comparison(operator.gt),
    ast.GtE: _comparison(operator.ge),
}


def check_name(name: object, taken: Iterable[str] = ()) -> None:
    """Refuse a name for a variable or constant that a formula could not use."""
    usable = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
    require(usable, f"{name!r} cannot be a name: use letters, digits and _, and no reserved word such as lambda")
    require(name not in (*FUNCTIONS, *taken), f"the name {name!r} is already taken; choose another")


def parse(given: str | float, label: str) -> ast.expr:
    text = str(given)
    require(
        len(text) <= limits.FORMULA_LENGTH,
        f"{label} is longer than {limits.FORMULA_LENGTH:,} characters; give it as a table instead",
    )
    source = " ".join(text.replace("^", "**").replace("−", "-").split())
    require("#" not in source, f"{label}: '#' is not arithmetic")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = getattr(error, "msg", "too deeply nested")
        raise InputError(f"{label}: cannot read {text[:80]!r} ({reason}); write products as 2*x") from None


class Formula:
    """`text` as a function of `names`. `label` says in messages where the text came from.

    `diff(expression, x)` may be taken of the names in `smooth`, along any of them that is a coordinate. Such a
    formula is called with a Scope.
    """

    def __init__(
        self, text: str | float, names: Iterable[str], label: str = "formula", smooth: Iterable[str] = ()
    ) -> None:
        self.text, self.names, self.label, self.smooth = str(text), list(names), label, list(smooth)
        self._tree = parse(text, label)
        self._on_tensors = self._compile(self._tree, tensors=True)
        self._on_arrays = self._compile(self._tree, tensors=False)
        self.uses = self._names_in(self._tree)

    def __call__(self, values: Values) -> Array:
        """The value, broadcast to the shape of the first of `names`."""
        like = values[self.names[0]]
        if isinstance(like, np.ndarray | np.generic):
            found = self._on_arrays(values, like)
            return found if np.shape(found) == like.shape else found + np.zeros(like.shape)
        like = torch.as_tensor(like, dtype=torch.float64)
        return torch.broadcast_tensors(self._on_tensors(values, like), like)[0]

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Formula, (self.text, self.names, self.label, self.smooth)

    def _names_in(self, node: ast.expr) -> set[str]:
        return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and each.id in self.names}

    def _compile(self, node: ast.expr, tensors: bool, depth: int = 0) -> Term:
        require(
            depth < limits.FORMULA_DEPTH,
            f"{self.label} chains more than {limits.FORMULA_DEPTH} operations; simplify it or give a table",
        )
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return self._fixed(float(value) if value < 1e308 else math.inf, tensors)
            case ast.Name(id=name) if name in self.names and tensors:
                return lambda values, like: _tensor(values[name], like)
            case ast.Name(id=name) if name in self.names:
                return lambda values, like: values[name]
            case ast.Name(id=name):
                one_of(f"name in {self.label}:", name, [*self.names, *NUMBERS])
                return self._fixed(NUMBERS[name], tensors)
            case ast.Call(ast.Name(id="diff"), arguments, []) if self.smooth:
                return self._derivative(arguments, tensors, depth)
        operation, arguments = self._operation(node)
        terms = [self._compile(argument, tensors, depth + 1) for argument in arguments]
        term = _applied(operation.on_tensors if tensors else operation.on_arrays, terms)
        if self._names_in(node):
            return term
        with np.errstate(all="ignore"):
            return self._fixed(float(term({}, torch.zeros((), dtype=torch.float64))), tensors)

    def _operation(self, node: ast.expr) -> tuple[Operation, list[ast.expr]]:
        match node:
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
                return OPERATORS[type(op)], [left, right]
            case ast.Compare(left, [_, _] as ops, [middle, right]):
                nested = any(isinstance(each, ast.Compare) for each in ast.walk(middle))
                require(not nested, f"{self.label}: nested a < b < c")
                return OPERATORS[ast.Mult], [
                    ast.Compare(left, ops[:1], [middle]),
                    ast.Compare(middle, ops[1:], [right]),
                ]
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)], [operand]
            case ast.Call(ast.Name(id=name), arguments, []):
                one_of(f"function in {self.label}:", name, FUNCTIONS)
                arity = FUNCTIONS[name].arity
                require(len(arguments) == arity, f"{self.label}: {name} takes {arity} argument(s)")
                return FUNCTIONS[name], arguments
        raise InputError(f"{self.label}: {self.text[:80]!r} is not plain arithmetic ({type(node).__name__})")

    def _derivative(self, arguments: list[ast.expr], tensors: bool, depth: int) -> Term:
        axis = ast.unparse(arguments[1]) if len(arguments) == 2 else ""
        require(axis in ("x", "t") and axis in self.smooth, f"{self.label}: write a derivative as diff(bed, x)")
        if others := self._names_in(arguments[0]) - set(self.smooth):
            raise InputError(
                f"{self.label}: diff is for functions, x, t and constants, but {min(others)} is part of the solution; "
                "put that term in the flux"
            )
        calls = [each.func for each in ast.walk(arguments[0]) if isinstance(each, ast.Call)]
        nested = any(isinstance(each, ast.Name) and each.id == "diff" for each in calls)
        require(not nested, f"{self.label}: diff cannot be nested; give the inner derivative as a function")
        inner = self._compile(arguments[0], tensors, depth + 1)

        def term(values: Scope, like: Array) -> Array:
            return values.diff(lambda shifted: inner(shifted, like), axis)

        return term

    def _fixed(self, value: float, tensors: bool) -> Term:
        require(math.isfinite(value), f"{self.label}: a number in {self.text[:80]!r} overflows or is undefined")
        if tensors:
            return lambda _, like: _tensor(value, like)
        return lambda _, like: value


def _applied(function: Callable[..., Array], terms: list[Term]) -> Term:
    if len(terms) == 2:  # by far the commonest, and twice as quick without the list
        left, right = terms
        return lambda values, like: function(left(values, like), right(values, like))
    return lambda values, like: function(*[term(values, like) for term in terms])


def _tensor(value: Tensor | float, like: Tensor) -> Tensor:
    return value.double() if isinstance(value, Tensor) else like.new_full((), value)
