"""A functional-link network: one trained layer on products of Chebyshev polynomials of the inputs."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor, nn

from pinns.errors import count
from pinns.numerics.jets import Jet
from pinns.numerics.tape import Span, affine


class Chebyshev(nn.Module):
    """On jets [inputs, n] in [-1, 1], of which only the first may have derivatives, and only first ones.

    A product is kept if its degrees, each as a share of its entry in `degrees`, sum to at most one. Further inputs
    are passed over. `warps` bend the inputs after the first, as `warped` does. It is linear in its weights, so
    Gauss-Newton fits it in a step or two.
    """

    orders: Tensor  # for each weight, the degree in the first input
    partners: Tensor  # and which of the `products` it multiplies
    products: Tensor  # [other inputs, k]: the degrees in each product of the other inputs
    inputs: Tensor  # [other inputs, 1]: their numbers
    warps: Tensor

    def __init__(self, inputs: int, outputs: int, degrees: Sequence[int], warps: Sequence[float]) -> None:
        super().__init__()
        self.outputs, self.degrees = outputs, [count("degree", each, 32) for each in degrees]
        count("the number of degrees", len(degrees), min(inputs, 6))
        products = itertools.product(*(range(degree + 1) for degree in degrees))
        kept = [each for each in products if sum(k / degree for k, degree in zip(each, degrees, strict=True)) < 1.001]
        orders = torch.tensor(kept).T
        distinct, partners = orders[1:].unique(dim=1, return_inverse=True)
        buffers = {"orders": orders[0], "partners": partners, "products": distinct}
        buffers["inputs"] = torch.arange(len(warps))[:, None]
        buffers["warps"] = torch.tensor(warps, dtype=torch.float64)[:, None]
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer.contiguous(), persistent=False)
        self.weights = nn.Parameter(torch.zeros(outputs * len(kept), dtype=torch.float64))

    def forward(self, first: Jet, others: Jet) -> Jet:
        x, degree, factors = first.value[0], self.degrees[0], self._factors(others.value)
        channels = [polynomials(x, degree)]
        if first.first:
            slopes = polynomials(x, degree, order=1)
            channels += [slopes * change for change in first.first]
        weights = Span(self.weights)
        if weights.is_taped():  # only the Jacobian needs every product by itself
            factors = factors[self.partners]
            return first.like(affine(weights, None, self.outputs, [factors * each[self.orders] for each in channels]))
        coefficients = self._table() @ factors
        return first.like([(coefficients * each).sum(1) for each in channels])

    def on_grid(self, first: Tensor, others: Tensor) -> Tensor:
        """The values [outputs, k, m] for each of `first` [k] with each of `others` [inputs, m]."""
        return polynomials(first, self.degrees[0]).T @ (self._table() @ self._factors(others))

    def _factors(self, others: Tensor) -> Tensor:
        """[products, n]."""
        each = polynomials(warped(others[: len(self.warps)], self.warps), max(self.degrees[1:]))
        return each[self.products, self.inputs].prod(0)

    def _table(self) -> Tensor:
        """The weights as [outputs, degrees in the first input, products]."""
        table = self.weights.new_zeros(self.outputs, self.degrees[0] + 1, self.products.shape[1])
        table[:, self.orders, self.partners] = self.weights.view(self.outputs, -1)
        return table


def polynomials(x: Tensor, degree: int, order: int = 0) -> Tensor:
    """T_0 to T_degree at x, or a derivative of them, as [degree + 1, ...].

    By powers of x, in a few operations. That costs five digits at degree 16, where the coefficients are small.
    """
    powers = torch.cat([torch.ones_like(x)[None], x.expand(degree, *x.shape)]).cumprod(0)
    return torch.tensordot(x.new_tensor(_by_powers(degree, order)), powers, 1)


@cache
def _by_powers(degree: int, order: int) -> np.ndarray:
    found = np.zeros((degree + 1, degree + 1))
    for k, row in enumerate(found):
        coefficients = chebyshev.cheb2poly(chebyshev.chebder(np.eye(k + 1)[k], order))
        row[: len(coefficients)] = coefficients
    return found


def warped(x: Tensor, warp: Tensor | float) -> Tensor:
    """[-1, 1] onto itself, linearly in 1 / (1 + warp x). The opposite warp undoes it."""
    return (x + warp) / (1 + warp * x)
