"""The laws that go by name."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from pinns.errors import number, one_of, require
from pinns.io.configured import build
from pinns.problems.constants import Named
from pinns.problems.laws.law import FormulaLaw, Law


class Burgers(Law):
    """f = u² / 2."""

    variables = ("u",)

    def flux(self, q: Tensor, c: Named) -> Tensor:
        return q * q / 2


class Traffic(Law):
    """f = vmax rho (1 - rho / rho_max)."""

    variables = ("rho",)
    constants: ClassVar = {"vmax": 1.0, "rho_max": 1.0}

    def flux(self, q: Tensor, c: Named) -> Tensor:
        return c["vmax"] * q * (1 - q / c["rho_max"])

    def check(self, c: Mapping[str, float]) -> None:
        number("rho_max", c["rho_max"], above=0)


class BuckleyLeverett(Law):
    """f = u² / (u² + mobility_ratio (1 - u)²)."""

    variables = ("u",)
    constants: ClassVar = {"mobility_ratio": 0.5}

    def flux(self, q: Tensor, c: Named) -> Tensor:
        return q * q / (q * q + c["mobility_ratio"] * (1 - q) ** 2)

    def check(self, c: Mapping[str, float]) -> None:
        number("mobility_ratio", c["mobility_ratio"], above=0)


class ShallowWater(Law):
    """q = (h, hu) and f = (hu, hu² + g h² / 2)."""

    variables, positive = ("h", "u"), ("h",)
    constants: ClassVar = {"g": 9.81}

    def flux(self, q: Tensor, c: Named) -> Tensor:
        depth, discharge = q
        return torch.stack([discharge, discharge * discharge / depth + c["g"] / 2 * depth * depth])

    def conserved(self, values: Tensor, c: Named) -> Tensor:
        return torch.stack([values[0], values[0] * values[1]])

    def primitive(self, q: Tensor, c: Named) -> Tensor:
        return torch.stack([q[0], q[1] / q[0]])

    def check(self, c: Mapping[str, float]) -> None:
        number("g", c["g"], above=0)


class Euler(Law):
    """q = (rho, rho u, E) and f = (rho u, rho u² + p, u (E + p)), with E = p / (gamma - 1) + rho u² / 2."""

    variables, positive = ("rho", "u", "p"), ("rho", "p")
    constants: ClassVar = {"gamma": 1.4}

    def flux(self, q: Tensor, c: Named) -> Tensor:
        (_, momentum, energy), (_, u, p) = q, self.primitive(q, c)
        return torch.stack([momentum, momentum * u + p, u * (energy + p)])

    def conserved(self, values: Tensor, c: Named) -> Tensor:
        rho, u, p = values
        return torch.stack([rho, rho * u, p / (c["gamma"] - 1) + rho * u * u / 2])

    def primitive(self, q: Tensor, c: Named) -> Tensor:
        rho, momentum, energy = q
        u = momentum / rho
        return torch.stack([rho, u, (c["gamma"] - 1) * (energy - momentum * u / 2)])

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
