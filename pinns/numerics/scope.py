"""The names that a law and its formulas can see at some points: constants, x, t, and functions of these."""

from collections.abc import Callable, Mapping
from typing import Any

from pinns.numerics.arrays import Array

Function = Callable[["Scope"], Array]


class Scope(dict[str, Any]):
    """A function is evaluated when its name is first looked up. `steps` holds the half-step of `diff` by x and t."""

    def __init__(
        self, values: Mapping[str, Array], functions: Mapping[str, Function], steps: Mapping[str, Array]
    ) -> None:
        super().__init__(values)
        self.functions, self.steps = functions, steps
        self.slope_weight: Array = 1.0  # 0 at points where the functions of x count as level
        self._evaluated: dict[str, Array] = {}

    def __missing__(self, name: str) -> Array:
        if name not in self._evaluated:
            self._evaluated[name] = self.functions[name](self)
        return self._evaluated[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.functions

    def __or__(self, changes: Any) -> "Scope":  # type: ignore[override]
        changed = Scope({**self, **changes}, self.functions, self.steps)
        changed.slope_weight = self.slope_weight
        return changed

    def diff(self, of: str | Function, axis: str = "x") -> Array:
        """The derivative of a function, as a central difference.

        A solver sets the step to half of its cell. The derivative is then the mean over that cell, which is right
        across a kink or a jump too.
        """
        function = self.functions[of] if isinstance(of, str) else of
        at, step = self[axis], self.steps[axis]
        slope = (function(self | {axis: at + step}) - function(self | {axis: at - step})) / (2 * step)
        return slope * self.slope_weight if axis == "x" else slope
