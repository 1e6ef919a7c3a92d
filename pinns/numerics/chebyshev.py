"""A functional-link network: one trained layer on products of Chebyshev polynomials of the inputs."""

import itertools
from collections.abc import Sequence

import torch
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

    def __init__(self, inputs: int, outputs: int, degrees: Sequence[int], warps: Sequence[float]) -> None:
        super().__init__()
        self.outputs, self.degrees, self.warps = outputs, [count("degree", each, 32) for each in degrees], list(warps)
        count("the number of degrees", len(degrees), min(inputs, 6))
        products = itertools.product(*(range(degree + 1) for degree in degrees))
        kept = [each for each in products if sum(k / degree for k, degree in zip(each, degrees, strict=True)) < 1.001]
        orders = torch.tensor(kept).T
        distinct, partners = orders[1:].unique(dim=1, return_inverse=True)
        for name, buffer in {"orders": orders[0], "partners": partners, "products": distinct}.items():
            self.register_buffer(name, buffer.contiguous(), persistent=False)
        self.weights = nn.Parameter(torch.zeros(outputs * len(kept), dtype=torch.float64))

    def forward(self, first: Jet, others: Jet) -> Jet:
        factors = first.value.new_ones(())
        for x, warp, degree, orders in zip(others.value, self.warps, self.degrees[1:], self.products, strict=False):
            factors = factors * polynomials(warped(x, warp), degree)[orders]
        x, degree = first.value[0], self.degrees[0]
        channels = [polynomials(x, degree)]
        if first.first:  # the derivative of T_k is k U_(k-1)
            k = torch.arange(degree + 1, device=x.device)
            slopes = k[:, None] * polynomials(x, degree, start=2)[(k - 1).clamp_min(0)]
            channels += [slopes * change for change in first.first]
        weights = Span(self.weights)
        if weights.is_taped():  # only the Jacobian needs every product by itself
            factors = factors[self.partners]
            return first.like(affine(weights, None, self.outputs, [factors * each[self.orders] for each in channels]))
        table = x.new_zeros(self.outputs, degree + 1, len(factors))
        table[:, self.orders, self.partners] = self.weights.view(self.outputs, -1)
        coefficients = (table.flatten(0, 1) @ factors).unflatten(0, (self.outputs, -1))
        return first.like([(coefficients * each).sum(1) for each in channels])


def polynomials(x: Tensor, degree: int, start: int = 1) -> Tensor:
    """T_0 to T_degree at x, as [degree + 1, ...]. With a `start` of 2 they are those of the second kind."""
    found = [torch.ones_like(x), start * x]
    for _ in range(degree - 1):
        found.append(2 * x * found[-1] - found[-2])
    return torch.stack(found)


def warped(x: Tensor, warp: float) -> Tensor:
    """[-1, 1] onto itself, linearly in 1 / (1 + warp x). The opposite warp undoes it."""
    return (x + warp) / (1 + warp * x)
