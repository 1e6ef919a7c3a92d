"""The word `unknown` in place of a function, an initial value or an edge value, and what stands in for it."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pinns.errors import InputError, require
from pinns.numerics.arrays import Array
from pinns.numerics.scope import Scope
from pinns.problems.inverse import Inverse

_WORD = re.compile(r"\s*unknown\s*(?:\((.*)\))?\s*")


class Wanted(NamedTuple):
    """A function that the user asks for."""

    label: str  # as results call it: bed, initial.h or left.q
    axis: str
    guess: float | None


def is_unknown(setting: object) -> bool:
    return isinstance(setting, str) and bool(_WORD.fullmatch(setting))


def has_unknown(setting: object) -> bool:
    if isinstance(setting, Mapping):
        return any(has_unknown(part) for part in setting.values())
    if isinstance(setting, list | tuple):
        return any(has_unknown(part) for part in setting)
    return is_unknown(setting)


class Rewritten:
    """The settings with a function's name for each `unknown`. `wanted` holds those functions by name."""

    def __init__(self, settings: Mapping[str, Any], variables: Sequence[str]) -> None:
        self.wanted: dict[str, Wanted] = {}
        self.variables, self.functions = variables, dict(settings["functions"] or {})
        elsewhere = repr([settings["law"], settings["source"], settings["initial"], *self.functions.values()])
        for name, text in self.functions.items():
            if is_unknown(text):
                word = re.compile(rf"\b{re.escape(str(name))}\b")
                at_edges_only = word.search(repr(settings["boundary"])) and not word.search(elsewhere)
                self.wanted[name] = _wanted(text, name, "tx" if at_edges_only else "xt")
        self.initial = self._state(settings["initial"], "initial", "x")
        self.boundary = settings["boundary"]
        if is_unknown(self.boundary):
            self.boundary = {"left": self.boundary, "right": self.boundary}
        if isinstance(self.boundary, Mapping):
            self.boundary = {side: self._edge(given, side) for side, given in self.boundary.items()}
        self.functions |= dict.fromkeys(self.wanted, 0.0)

    def _edge(self, given: Any, side: str) -> Any:
        if isinstance(given, list | tuple) and len(given) == len(self.variables):
            given = dict(zip(self.variables, given, strict=True))
        return self._state(given, side, "t")

    def _state(self, given: Any, place: str, axis: str) -> Any:
        if is_unknown(given):
            given = dict.fromkeys(self.variables, given)
        if not isinstance(given, Mapping):
            return given
        return {variable: self._value(text, place, variable, axis) for variable, text in given.items()}

    def _value(self, text: Any, place: str, variable: str, axis: str) -> Any:
        if isinstance(text, list | tuple):
            advice = "name it in `functions`, as {ahead: unknown}, and give that name"
            require(not has_unknown(text), f"{place}.{variable}: for one unknown piece, {advice}")
        if not is_unknown(text):
            return text
        name = f"unknown_{len(self.wanted)}"
        self.wanted[name] = _wanted(text, f"{place}.{variable}", axis)
        return name


def _wanted(text: str, label: str, axes: str) -> Wanted:
    """From unknown, unknown(t), unknown(0.03) or unknown(x, 0.03). The first of `axes` is the default."""
    inside = text.partition("(")[2].rpartition(")")[0]
    parts = [part.strip() for part in inside.split(",") if part.strip()]
    axis = parts.pop(0) if parts and parts[0] in list(axes) else axes[0]
    if not parts:
        return Wanted(label, axis, None)
    with contextlib.suppress(ValueError):
        (guess,) = map(float, parts)
        if np.isfinite(guess):
            return Wanted(label, axis, guess)
    raise InputError(
        f"{label}: cannot read {text[:80]!r}. It is a function of {' or '.join(axes)}, and may have a number for its "
        f"first guess: write unknown, unknown({axes[-1]}) or unknown({axes[-1]}, 0.5)"
    )


@dataclass
class UnknownFunction:
    """`guess` + `size` times a cubic spline on `intervals` equal intervals. Whoever evaluates it sets `weights`."""

    label: str
    axis: str
    ends: tuple[float, float]
    intervals: int
    periodic: bool
    guess: float
    size: float = 1.0
    weights: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.uses = {self.axis}
        self.weights = np.zeros(self.intervals if self.periodic else self.intervals + 3)

    def position(self, at: Array) -> Array:
        """In intervals from the low end. Weight k acts around the position k - 1."""
        low, high = self.ends
        return (at - low) * (self.intervals / (high - low))

    def spline(self, at: Array, weights: Array) -> Array:
        """`weights` may have more axes before the last."""
        u = self.position(at)
        u = u % self.intervals if self.periodic else u.clip(0, self.intervals)
        first = (u.long() if isinstance(u, Tensor) else u.astype(int)).clip(0, self.intervals - 1)
        s = u - first
        r = 1 - s
        units = r * r * r, 4 - 3 * s * s * (1 + r), 4 - 3 * r * r * (1 + s), s * s * s
        return sum(unit * weights[..., (first + k) % len(self.weights)] for k, unit in enumerate(units)) / 6

    def __call__(self, scope: Scope) -> Array:
        at = scope[self.axis]
        weights = torch.as_tensor(self.weights, device=at.device) if isinstance(at, Tensor) else self.weights
        return self.guess + self.size * self.spline(at, weights)


class UnknownConstant:
    """To a law it is a function of nothing. Its one weight is the logit of its share of the way between its bounds."""

    def __init__(self, label: str, inverse: Inverse, given: Mapping[str, float]) -> None:
        self.label, self.inverse = label, inverse
        self.uses: set[str] = set()
        share = inverse.shares(inverse.first_guess(given))
        self.weights = np.log(share / (1 - share))

    @property
    def share(self) -> np.ndarray:
        return (1 + np.tanh(self.weights / 2)) / 2

    @property
    def value(self) -> float:
        return self.inverse.values(self.share)[self.label]

    @property
    def slope(self) -> float:
        """Of the value, by the weight."""
        return float((self.inverse.slopes(self.share) * self.share * (1 - self.share))[0])

    def __call__(self, scope: Scope) -> Array:
        return self.value + 0 * scope["x"]


Unknown = UnknownFunction | UnknownConstant
