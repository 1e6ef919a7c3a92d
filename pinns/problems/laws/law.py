"""A balance law q_t + f(q, x, t)_x = s(q, x, t). States are [variables, n]."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from pinns.errors import InputError, require
from pinns.io.configured import Configured
from pinns.numerics.arrays import Array, stack
from pinns.numerics.formula import Formula, check_name

Names = dict[str, Any]  # the constants, and in a Scope also x, t and the functions


class Law(Configured):
    """Subclass this with `variables` and `flux`. Wave speeds follow from the flux.

    Each method gets torch tensors, and `c` with the constants, x, t and the config's functions.
    """

    variables: tuple[str, ...]
    quantities: tuple[str, ...] = ()  # names of the conserved quantities, where they are not the variables
    constants: ClassVar[dict[str, float]] = {}  # names and default values
    functions: tuple[str, ...] = ()  # names of the functions that it looks for in `c`
    positive: tuple[str, ...] = ()  # variables that are never negative
    takes_arrays = False  # whether the methods work on NumPy arrays too, which is quicker; it is not inherited

    def flux(self, q: Array, c: Names) -> Array:
        """f, from the conserved quantities q."""
        raise NotImplementedError

    def source(self, q: Array, c: Names) -> dict[str, Array]:
        """s [n] for each conserved quantity that has one, by name."""
        return {}

    def conserved(self, values: Array, c: Names) -> Array:
        """q from `variables`, where the two differ."""
        return values

    def primitive(self, q: Array, c: Names) -> Array:
        """`variables` from q."""
        return q

    def check(self, c: Mapping[str, float]) -> None:
        """Raise an InputError for constants that make no sense."""

    def __init_subclass__(cls) -> None:
        cls.takes_arrays = vars(cls).get("takes_arrays", False)


class FormulaLaw(Law):
    takes_arrays = True

    def __init__(self, fluxes: Mapping[str, str | float], constants: Sequence[str]) -> None:
        """`constants` are all the other names that a flux may use, functions included."""
        require(0 < len(fluxes) <= 16, "law must give a flux for each of 1 to 16 variables, as {u: 'u**2 / 2'}")
        given = ["x", "t", *constants]
        for name in fluxes:
            check_name(name, given)
        self.variables = tuple(fluxes)
        self.formulas = [Formula(text, [*fluxes, *given], f"law.{name}", given) for name, text in fluxes.items()]

    def flux(self, q: Array, c: Names) -> Array:
        values = c | dict(zip(self.variables, q, strict=True))
        return stack([formula(values) for formula in self.formulas])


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


def by_quantity(source: object) -> dict[str, Array]:
    """What a law's `source` returned."""
    if not isinstance(source, dict):
        raise InputError("law: source must return a dict by conserved quantity, such as {'u': -q[0]}")
    return dict(source)
