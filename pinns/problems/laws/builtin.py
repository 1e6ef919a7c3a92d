"""The laws that go by name."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from pinns.errors import number, one_of, require
from pinns.io.configured import build
from pinns.numerics.arrays import Array, stack
from pinns.numerics.scope import Scope
from pinns.problems.laws.law import FormulaLaw, Law, Names


class Burgers(Law):
    """f = u² / 2."""

    variables = ("u",)
    takes_arrays = True

    def flux(self, q: Array, c: Names) -> Array:
        return q * q / 2


class Traffic(Law):
    """f = vmax rho (1 - rho / rho_max)."""

    variables = ("rho",)
    takes_arrays = True
    constants: ClassVar = {"vmax": 1.0, "rho_max": 1.0}

    def flux(self, q: Array, c: Names) -> Array:
        return c["vmax"] * q * (1 - q / c["rho_max"])

    def check(self, c: Mapping[str, float]) -> None:
        number("rho_max", c["rho_max"], above=0)


class BuckleyLeverett(Law):
    """f = u² / (u² + mobility_ratio (1 - u)²)."""

    variables = ("u",)
    takes_arrays = True
    constants: ClassVar = {"mobility_ratio": 0.5}

    def flux(self, q: Array, c: Names) -> Array:
        return q * q / (q * q + c["mobility_ratio"] * (1 - q) ** 2)

    def check(self, c: Mapping[str, float]) -> None:
        number("mobility_ratio", c["mobility_ratio"], above=0)


class ShallowWater(Law):
    """It conserves the depth h and the discharge q = hu, with f = (q, qu + g h² / 2), over a `bed` with friction."""

    variables, quantities, positive = ("h", "u"), ("h", "q"), ("h",)
    constants: ClassVar = {"g": 9.81, "manning": 0.0}
    functions = ("bed",)
    takes_arrays = True

    def flux(self, q: Array, c: Names) -> Array:
        depth, discharge = q
        return stack([discharge, discharge * discharge / depth + c["g"] / 2 * depth * depth])

    def source(self, q: Array, c: Names) -> dict[str, Array]:
        (depth, discharge), roughness = q, c["manning"]
        slopes = []
        if isinstance(c, Scope) and "bed" in c.functions:
            slopes.append(c.diff("bed"))
        if not isinstance(roughness, float) or roughness > 0:
            slopes.append(roughness**2 * discharge * abs(discharge) / depth ** (10 / 3))
        return {"q": -c["g"] * depth * sum(slopes)} if slopes else {}

    def speeds(self, q: Array, c: Names) -> tuple[Array, Array]:
        """The slowest and the fastest."""
        u, celerity = q[1] / q[0], (c["g"] * q[0]) ** 0.5
        return u - celerity, u + celerity

    def conserved(self, values: Array, c: Names) -> Array:
        return stack([values[0], values[0] * values[1]])

    def primitive(self, q: Array, c: Names) -> Array:
        return stack([q[0], q[1] / q[0]])

    def check(self, c: Mapping[str, float]) -> None:
        number("g", c["g"], above=0)
        number("manning", c["manning"], at_least=0)


class Euler(Law):
    """An ideal gas in a duct of `area` A. It conserves A (rho, rho u, E), with E = p / (gamma - 1) + rho u² / 2."""

    variables, quantities, positive = ("rho", "u", "p"), ("mass", "momentum", "energy"), ("rho", "p")
    constants: ClassVar = {"gamma": 1.4}
    functions = ("area",)
    takes_arrays = True

    def flux(self, q: Array, c: Names) -> Array:
        _, momentum, energy = q
        u, force = self._velocity_and_force(q, c)
        return stack([momentum, momentum * u + force, u * (energy + force)])

    def source(self, q: Array, c: Names) -> dict[str, Array]:
        if not (isinstance(c, Scope) and "area" in c.functions):
            return {}
        return {"momentum": self._velocity_and_force(q, c)[1] / c["area"] * c.diff("area")}

    def speeds(self, q: Array, c: Names) -> tuple[Array, Array]:
        """The slowest and the fastest."""
        u, force = self._velocity_and_force(q, c)
        sound = abs(c["gamma"] * force / q[0]) ** 0.5
        return u - sound, u + sound

    def conserved(self, values: Array, c: Names) -> Array:
        rho, u, p = values
        q = stack([rho, rho * u, p / (c["gamma"] - 1) + rho * u * u / 2])
        return q * c["area"] if "area" in c else q

    def primitive(self, q: Array, c: Names) -> Array:
        if "area" in c:
            q = q / c["area"]
        return stack([q[0], *self._velocity_and_force(q, c)])

    def without_tension(self, q: np.ndarray) -> np.ndarray:
        """With enough energy for a pressure of at least 0, below which the gas has no wave speeds."""
        return np.array([q[0], q[1], np.maximum(q[2], q[1] * q[1] / (2 * q[0]))])

    def _velocity_and_force(self, q: Array, c: Names) -> tuple[Array, Array]:
        """The force on a cross-section is p A."""
        mass, momentum, energy = q
        u = momentum / mass
        return u, (c["gamma"] - 1) * (energy - momentum * u / 2)

    def check(self, c: Mapping[str, float]) -> None:
        number("gamma", c["gamma"], above=1)


LAWS: dict[str, type[Law]] = {
    "burgers": Burgers,
    "traffic": Traffic,
    "buckley_leverett": BuckleyLeverett,
    "shallow_water": ShallowWater,
    "euler": Euler,
}


def make_law(law: Any, constants: list[str]) -> Law:
    """A law from its name, its flux formulas, a class_path or an instance."""
    if isinstance(law, Mapping):
        law = build(law, Law) if "class_path" in law else FormulaLaw(law, constants)
    if not isinstance(law, Law):
        one_of("law", law, LAWS)
        law = LAWS[law]()
    require(getattr(law, "variables", None), f"{type(law).__name__} must name its `variables`")
    return law
