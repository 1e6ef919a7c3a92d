"""A conservation law q_t + f(q)_x = 0. States are tensors [variables, n]."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import torch
from torch import Tensor

from pinns.errors import require
from pinns.io.configured import Configured
from pinns.numerics.formula import Formula, check_name
from pinns.problems.constants import Named


class Law(Configured):
    """Subclass this with `variables` and `flux`. Wave speeds follow from the flux."""

    variables: tuple[str, ...]
    constants: ClassVar[dict[str, float]] = {}  # names and default values
    positive: tuple[str, ...] = ()  # variables that are never negative

    def flux(self, q: Tensor, c: Named) -> Tensor:
        """f(q), from the conserved quantities q and the constants c."""
        raise NotImplementedError

    def conserved(self, values: Tensor, c: Named) -> Tensor:
        """q from `variables`, where the two differ."""
        return values

    def primitive(self, q: Tensor, c: Named) -> Tensor:
        """`variables` from q."""
        return q

    def check(self, c: Mapping[str, float]) -> None:
        """Raise an InputError for constants that make no sense."""


class FormulaLaw(Law):
    def __init__(self, fluxes: Mapping[str, str | float], constants: list[str]) -> None:
        require(0 < len(fluxes) <= 16, "law must give a flux for each of 1 to 16 variables, as {u: 'u**2 / 2'}")
        for name in fluxes:
            check_name(name, ["x", "t", *constants])
        self.variables = tuple(fluxes)
        self.formulas = [Formula(text, [*fluxes, *constants], f"law.{name}") for name, text in fluxes.items()]

    def flux(self, q: Tensor, c: Named) -> Tensor:
        values = {**c, **dict(zip(self.variables, q, strict=True))}
        return torch.stack([formula(values) for formula in self.formulas])


def flux_jacobian(flux: Callable[[Tensor], Tensor], q: Tensor) -> Tensor:
    """f'(q) as matrices [n, variables, variables]."""
    with torch.inference_mode(False), torch.enable_grad():
        q = q.detach().clone().requires_grad_()
        rows = [torch.autograd.grad(row.sum(), q, retain_graph=True)[0] for row in flux(q) + 0 * q]
    return torch.stack(rows).permute(2, 0, 1)


def wave_speeds(flux: Callable[[Tensor], Tensor], q: Tensor) -> Tensor:
    """The eigenvalues [n, variables] of f'(q), complex for a system. States where f' is not finite give 0."""
    matrices = flux_jacobian(flux, q).nan_to_num(0, 0, 0).cpu()
    return matrices[:, 0] if len(q) == 1 else torch.linalg.eigvals(matrices)
