"""A network of one layer of local units, evenly spread over [0, 1]: quintic B-splines."""

from math import factorial

import numpy as np
import torch
from scipy.interpolate import BSpline
from torch import Tensor, nn

from pinns import limits
from pinns.errors import count
from pinns.numerics.tape import Span, affine

DEGREE = 5


class LocalUnits(nn.Module):
    """From x [n] to [outputs, n]. Each x meets six units, so a wide layer is as quick as a narrow one."""

    shapes: Tensor

    def __init__(self, outputs: int, cells: int, periodic: bool) -> None:
        super().__init__()
        self.outputs, self.cells = outputs, count("cells", cells, limits.WEIGHTS, least=DEGREE + 1)
        self.width = cells if periodic else cells + DEGREE
        self.weights = nn.Parameter(torch.zeros(outputs * self.width, dtype=torch.float64))
        unit = BSpline.basis_element(np.arange(DEGREE + 2))
        starts = np.arange(DEGREE, -1, -1) + 1e-15
        powers = [unit(starts, nu=order) / factorial(order) for order in range(DEGREE, -1, -1)]
        self.register_buffer("shapes", torch.tensor(np.array(powers))[..., None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        cell = (x.detach() * self.cells).long().clamp(0, self.cells - 1)
        within = x * self.cells - cell
        active, *lower = self.shapes
        for coefficients in lower:
            active = torch.addcmul(coefficients, active, within)
        units = (cell + torch.arange(DEGREE + 1, device=x.device)[:, None]) % self.width
        if not (self.weights.requires_grad and torch.is_grad_enabled()):
            return (self.weights.view(self.outputs, -1)[:, units] * active).sum(1)
        layer = x.new_zeros(self.width, len(x)).scatter(0, units, active)  # in full, for the Jacobian
        return affine(Span(self.weights), None, self.outputs, [layer])[0]
