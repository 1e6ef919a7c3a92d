"""Forward-mode derivatives with respect to a network's inputs.

A jet carries a value and a chosen set of its derivatives, as channels of one shape, through arithmetic and through
PyTorch's common functions. It can also carry the operator sum_i curvature[i] d²/dx_i², which costs one channel where
the second derivatives would cost several. Tensors are [features, points] throughout.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from pinns.numerics import activations
from pinns.numerics.calculus import Derivative, Rules, Term, rules_for
from pinns.numerics.tape import Span, affine

Number = Tensor | float
NO_DERIVATIVES = Rules()


class NoRule(TypeError):
    """An operation that jets do not know."""


class Jet:
    __slots__ = ("channels", "rules")

    def __init__(self, value: Tensor, derivatives: Sequence[Tensor] = (), rules: Rules = NO_DERIVATIVES) -> None:
        self.channels, self.rules = [value, *derivatives], rules

    @staticmethod
    def variables(
        points: Tensor, curvature: Sequence[float] = (), derivatives: Iterable[Derivative] | None = None
    ) -> list[Jet]:
        """One jet [1, n] for each row of `points` [d, n]. By default each carries the first derivative by every row."""
        rows = range(len(points))
        wanted = [(row,) for row in rows] if derivatives is None else [tuple(sorted(each)) for each in derivatives]
        rules = rules_for(tuple(wanted), tuple(curvature))
        zero, one = torch.zeros_like(points[:1]), torch.ones_like(points[:1])
        jets = []
        for row in rows:
            seeds = [one if derivative == (row,) else zero for derivative in rules.derivatives]
            jets.append(Jet(points[row : row + 1], seeds + [zero] * rules.has_operator, rules))
        return jets

    @staticmethod
    def cat(jets: Sequence[Jet]) -> Jet:
        """Join along the features."""
        return _join(torch.cat, jets)

    @property
    def value(self) -> Tensor:
        return self.channels[0]

    @property
    def first(self) -> tuple[Tensor, ...]:
        return tuple(self.derivative(each) for each in self.rules.derivatives if len(each) == 1)

    @property
    def second(self) -> Tensor | None:
        """The operator that `curvature` defines."""
        return self.channels[-1] if self.rules.has_operator else None

    def derivative(self, by: Derivative) -> Tensor:
        return self.channels[1 + self.rules.derivatives.index(tuple(sorted(by)))] if by else self.value

    def like(self, channels: Sequence[Tensor]) -> Jet:
        """A jet of the same derivatives, with other channels."""
        return Jet(channels[0], channels[1:], self.rules)

    def constant(self, value: Tensor) -> Jet:
        """A jet of the same derivatives that does not vary with the inputs."""
        return Jet(value, [torch.zeros_like(value)] * (len(self.channels) - 1), self.rules)

    def linear(self, function: Callable[[Tensor], Tensor]) -> Jet:
        return self.like([function(channel) for channel in self.channels])

    def chain(self, outer: Iterable[Tensor]) -> Jet:
        """The jet of f(self), from f, f', f'' and so on at its value. Only those that are needed are drawn."""
        f = list(itertools.islice(outer, self.rules.order + 1))
        channels = [f[0]]
        for terms in self.rules.chain:
            factors = [[f[len(inner)], *(self.channels[k] for k in inner)] for _, inner in terms]
            channels.append(_sum_of_products(terms, factors))
        return self.like(channels)

    def map(self, function: Callable[[Tensor], Tensor]) -> Jet:
        """The jet of any function that acts on each entry alone."""
        return self.chain(activations.by_autograd(function, self.value, self.rules.order))

    def through(self, network: Callable[[Any], Any]) -> Jet:
        """The jet of any PyTorch network that maps [n, inputs] to [n, outputs], point by point."""
        try:
            return network(self.T).T
        except (TypeError, AttributeError):  # it uses something that jets do not know
            return self.linear(lambda channel: channel.T.contiguous())._by_forward_mode(network).T

    def _by_forward_mode(self, network: Callable[[Tensor], Tensor]) -> Jet:
        def along(function: Callable[[Tensor], Tensor], k: int) -> Callable[[Tensor], Tensor]:
            return lambda z: torch.func.jvp(function, (z,), (self.channels[k],))[1]

        with torch.enable_grad():  # without it, some activations have no second derivative in forward mode
            channels = [network(self.value)]
            for terms in self.rules.chain:
                parts = [weight * reduce(along, inner, network)(self.value) for weight, inner in terms]
                channels.append(reduce(operator.add, parts))
        return self.like(channels if torch.is_grad_enabled() else [channel.detach() for channel in channels])

    # Arithmetic.

    def __add__(self, other: Jet | Number) -> Jet:
        if isinstance(other, Jet):
            return self.like([p + q for p, q in zip(self.channels, other.channels, strict=True)])
        value = self.value + other
        return self.like([value, *(channel.expand_as(value) for channel in self.channels[1:])])

    def __mul__(self, other: Jet | Number) -> Jet:
        if not isinstance(other, Jet):
            return self.linear(lambda channel: channel * other)
        channels = [self.value * other.value]
        for terms in self.rules.product:
            factors = [[self.channels[left], other.channels[right]] for _, (left, right) in terms]
            channels.append(_sum_of_products(terms, factors))
        return self.like(channels)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Jet:
        return self * -1.0

    def __sub__(self, other: Jet | Number) -> Jet:
        return self + -other

    def __rsub__(self, other: Number) -> Jet:
        return -self + other

    def __truediv__(self, other: Jet | Number) -> Jet:
        return self * other**-1.0

    def __rtruediv__(self, other: Number) -> Jet:
        return self**-1 * other

    def __pow__(self, power: Jet | Number) -> Jet:
        if isinstance(power, Jet):
            return (self.map(torch.log) * power).exp()
        if isinstance(power, Tensor):
            return self.map(lambda z: z**power)
        return self.chain(activations.power(self.value, power))

    def __rpow__(self, base: Number) -> Jet:
        return self.map(lambda z: base**z)

    def exp(self) -> Jet:
        return self.chain(activations.exp(self.value))

    def sin(self) -> Jet:
        return self.chain(activations.sin(self.value))

    def cos(self) -> Jet:
        return self.chain(activations.cos(self.value))

    def tanh(self) -> Jet:
        return self.chain(activations.tanh(self.value))

    def softplus(self, sharpness: Number) -> Jet:
        """A corner max(z, 0), rounded over a width 1 / sharpness."""
        return self.chain(activations.softplus(self.value, sharpness))

    # What lets a jet stand in for a tensor, in a module that was not written for jets.

    @property
    def T(self) -> Jet:
        return self.linear(torch.t)

    def __getitem__(self, index: Any) -> Jet:
        return self.linear(lambda channel: channel[index])

    def __matmul__(self, matrix: Tensor) -> Jet:
        return _call(torch.matmul, self, matrix)

    def __bool__(self) -> bool:
        raise NoRule("a jet is neither true nor false")

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size", "dim", "ndim", "dtype", "device"):
            return getattr(self.value, name)
        if name in ENTRYWISE or name in LINEAR or name in ARITHMETIC:
            return partial(_call, getattr(Tensor, name), self)
        raise AttributeError(f"a jet has no {name}")

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Jet:
        return _call(function, *arguments, **named or {})


def _sum_of_products(terms: Sequence[Term], factors: Sequence[Sequence[Tensor]]) -> Tensor:
    total = None
    for (weight, _), (*others, last) in zip(terms, factors, strict=True):
        product = reduce(operator.mul, others)
        if total is not None:
            total = torch.addcmul(total, product, last, value=weight)
        else:
            total = product * last if weight == 1 else weight * product * last
    assert total is not None
    return total


ENTRYWISE = {
    *("abs", "acos", "asin", "atan", "cosh", "erf", "expm1", "floor", "log", "log10", "log1p", "reciprocal", "rsqrt"),
    *("sigmoid", "sign", "sinh", "sqrt", "square", "tan"),
    *("celu", "elu", "gelu", "hardswish", "leaky_relu", "mish", "relu", "selu", "silu", "softplus", "softsign"),
}
LINEAR = {"contiguous", "double", "flatten", "matmul", "mean", "reshape", "squeeze", "sum", "unsqueeze"}
ARITHMETIC: dict[str, tuple[Callable[..., Jet], Callable[..., Jet]]] = {  # with the jet first, and with it second
    "add": (Jet.__add__, Jet.__radd__),
    "sub": (Jet.__sub__, Jet.__rsub__),
    "mul": (Jet.__mul__, Jet.__rmul__),
    "div": (Jet.__truediv__, Jet.__rtruediv__),
    "pow": (Jet.__pow__, Jet.__rpow__),
}


def _call(function: Callable[..., Tensor], first: Any, *others: Any, **named: Any) -> Jet:
    """A PyTorch function of jets."""
    name = function.__name__.strip("_")
    if name in ("cat", "concat", "hstack", "stack"):
        return _join(lambda parts: function(parts, *others, **named), first)
    if name in ARITHMETIC and len(others) == 1 and not named:
        forward, reflected = ARITHMETIC[name]
        return forward(first, others[0]) if isinstance(first, Jet) else reflected(others[0], first)
    if not isinstance(first, Jet) or any(isinstance(other, Jet) for other in (*others, *named.values())):
        raise NoRule(f"{name} of several jets")
    if name == "linear":
        return _dense(first, *others, **named)
    if name in ("exp", "sin", "cos", "tanh"):
        return getattr(first, name)()
    if name in ENTRYWISE:
        return first.map(lambda z: function(z, *others, **named))
    if name in LINEAR:
        return first.linear(lambda channel: function(channel, *others, **named))
    raise NoRule(f"{name} of a jet")


def _join(join: Callable[[tuple[Tensor, ...]], Tensor], parts: Sequence[Jet | Tensor]) -> Jet:
    model = next(part for part in parts if isinstance(part, Jet))
    jets = [part if isinstance(part, Jet) else model.constant(part) for part in parts]
    return model.like([join(same) for same in zip(*(jet.channels for jet in jets), strict=True)])


def _dense(rows: Jet, weight: Tensor, bias: Tensor | None = None) -> Jet:
    """What nn.Linear does to [n, inputs]."""
    if rows.ndim != 2:
        raise NoRule("linear of a jet that is not [points, features]")
    columns = rows.T
    return columns.like(affine(Span(weight), None if bias is None else Span(bias), len(weight), columns.channels)).T
