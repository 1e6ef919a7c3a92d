"""Arithmetic over named values.

The text is parsed into a syntax tree, and only numbers, known names, operators and the functions
below are turned into tensor operations. Nothing is ever executed, and all arithmetic is in float64,
so a power such as 9**9**9 overflows at once instead of filling the memory.
"""

import ast
import keyword
import math
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from pinns import limits
from pinns.errors import InputError, one_of, require

Values = Mapping[str, Tensor | float]
Term = Callable[[Values, Tensor], Tensor]  # the tensor gives the device

_UNARY = "sin cos tan asin acos atan sinh cosh tanh exp log log10 sqrt abs sign erf floor"
FUNCTIONS: dict[str, tuple[int, Callable[..., Tensor]]] = {
    **{name: (1, getattr(torch, name)) for name in _UNARY.split()},
    "atan2": (2, torch.atan2),
    "min": (2, torch.minimum),
    "max": (2, torch.maximum),
    "where": (3, lambda test, yes, no: torch.where(test != 0, yes, no)),
}
NUMBERS = {"pi": math.pi, "e": math.e}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def check_name(name: object, taken: Iterable[str] = ()) -> None:
    """Refuse a name for a variable or constant that a formula could not use."""
    usable = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
    require(usable, f"{name!r} cannot be a name: use letters, digits and _, and no reserved word such as lambda")
    require(name not in (*FUNCTIONS, *taken), f"the name {name!r} is already taken; choose another")


class Formula:
    """`text` as a function of `names`. `label` says in messages where the text came from."""

    def __init__(self, text: str | float, names: Iterable[str], label: str = "formula") -> None:
        self.text, self.names, self.label = str(text), list(names), label
        require(
            len(self.text) <= limits.FORMULA_LENGTH,
            f"{label} is longer than {limits.FORMULA_LENGTH:,} characters; give it as a table instead",
        )
        source = " ".join(self.text.replace("^", "**").replace("−", "-").split())
        require("#" not in source, f"{label}: '#' is not arithmetic")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source, mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            reason = getattr(error, "msg", "too deeply nested")
            raise InputError(f"{label}: cannot read {self.text[:80]!r} ({reason}); write products as 2*x") from None
        self._term = self._compile(tree.body, 0)

    def __call__(self, values: Values) -> Tensor:
        """The value, broadcast to the shape of the first of `names`."""
        like = torch.as_tensor(values[self.names[0]], dtype=torch.float64)
        return torch.broadcast_tensors(self._term(values, like), like)[0]

    def __reduce__(self) -> tuple[type, tuple[str, list[str], str]]:
        return Formula, (self.text, self.names, self.label)

    def _compile(self, node: ast.expr, depth: int) -> Term:
        require(
            depth < limits.FORMULA_DEPTH,
            f"{self.label} chains more than {limits.FORMULA_DEPTH} operations; simplify it or give a table",
        )
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return self._fixed(float(value) if value < 1e308 else math.inf)
            case ast.Name(id=name) if name in self.names:
                return lambda values, like: _tensor(values[name], like)
            case ast.Name(id=name):
                one_of(f"name in {self.label}:", name, [*self.names, *NUMBERS])
                return self._fixed(NUMBERS[name])
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
                function, arguments = OPERATORS[type(op)], [left, right]
            case ast.Compare(left, [_, _] as ops, [middle, right]):
                sides = ast.Compare(left, ops[:1], [middle]), ast.Compare(middle, ops[1:], [right])
                require(
                    not any(isinstance(n, ast.Compare) for n in ast.walk(middle)), f"{self.label}: nested a < b < c"
                )
                function, arguments = operator.mul, list(sides)
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                function, arguments = OPERATORS[type(sign)], [operand]
            case ast.Call(ast.Name(id=name), arguments, []):
                one_of(f"function in {self.label}:", name, FUNCTIONS)
                arity, function = FUNCTIONS[name]
                require(len(arguments) == arity, f"{self.label}: {name} takes {arity} argument(s)")
            case _:
                raise InputError(f"{self.label}: {self.text[:80]!r} is not plain arithmetic ({type(node).__name__})")
        terms = [self._compile(argument, depth + 1) for argument in arguments]

        def term(values: Values, like: Tensor) -> Tensor:
            return function(*[operand(values, like) for operand in terms]).double()

        if any(isinstance(n, ast.Name) and n.id in self.names for n in ast.walk(node)):
            return term
        return self._fixed(float(term({}, torch.zeros((), dtype=torch.float64))))

    def _fixed(self, value: float) -> Term:
        require(math.isfinite(value), f"{self.label}: a number in {self.text[:80]!r} overflows or is undefined")
        return lambda _, like: _tensor(value, like)


def _tensor(value: Tensor | float, like: Tensor) -> Tensor:
    return value.double() if isinstance(value, Tensor) else like.new_full((), value)
