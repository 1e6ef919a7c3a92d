"""The two networks for a system of equations. Points are [coordinates, then ranging constants; n].

Ours is one layer of local units, products of B-splines, so a window is close to a linear fit with a banded matrix.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pinns.ansatz.network import Description, make_network
from pinns.ansatz.timeline import Window
from pinns.numerics import splines
from pinns.numerics.calculus import Derivative
from pinns.numerics.jets import Jet
from pinns.numerics.piecewise import in_chunks
from pinns.numerics.splines import Axis
from pinns.problems.equations.problem import Grid

# A residual's weight goes with this power of the cells' width. At 0 the narrowest cells swamp the normal equations;
# at 1 a flux may leak through them unseen.
LOCALITY = 0.5


@dataclass(frozen=True)
class Scales:
    centres: list[float]  # of each variable
    sizes: list[float]  # how far each varies about its centre
    peaks: list[float]  # the largest size of each so far: before a window, or in its estimate with it
    couplings: dict[int, list[float]]  # for each relation in the loss: how much it changes with each of its symbols

    @staticmethod
    def blank(variables: int) -> "Scales":
        return Scales([0.0] * variables, [0.0] * variables, [0.0] * variables, {})


@dataclass(frozen=True)
class Estimate:
    """What a fitted window says of its own error, without any reference."""

    cells: list[list[float]]  # for each axis, the relative error that each of its cells causes
    totals: list[float]  # the same for each whole axis
    imbalance: float  # the mean share of their terms by which the relations fail
    scales: Scales  # as they turned out


class Field(Window):
    """The axes are those of the coordinates, then of the ranging constants. The cells of time are steps."""

    def __init__(self, interval: tuple[float, float], axes: Sequence[Axis], scales: Scales) -> None:
        super().__init__()
        self.start, self.end = interval
        self.axes, self.scales = list(axes), scales
        self.estimate: Estimate | None = None

    def forward(self, points: Tensor, wanted: Sequence[Derivative] = ((),)) -> Tensor:
        """The wanted derivatives [variables, wanted, n]."""
        raise NotImplementedError

    def lengths(self, points: Tensor) -> Tensor:
        """[axes, n]: about the shortest distance over which the field can change by its size."""
        raise NotImplementedError

    def on_grid(self, grid: Grid, derivative: Derivative = ()) -> np.ndarray:
        """[variables, then one dimension for each axis]."""
        mesh = np.stack(np.meshgrid(*grid, indexing="ij"))
        points = torch.from_numpy(mesh).flatten(1).to(next(self.parameters()).device)
        return in_chunks(lambda at: self(at, [derivative])[:, 0], points).numpy(force=True).reshape(-1, *mesh.shape[1:])

    def settings(self) -> dict[str, Any]:
        return {
            "interval": (self.start, self.end),
            "axes": [axis.settings() for axis in self.axes],
            "scales": vars(self.scales),
            "estimate": self.estimate and vars(self.estimate) | {"scales": vars(self.estimate.scales)},
        }

    @staticmethod
    def restored(settings: dict[str, Any]) -> "Field":
        shared = settings["interval"], [Axis(**each) for each in settings["axes"]], Scales(**settings["scales"])
        field: Field
        if "network" in settings:
            field = NetworkField(*shared, settings["network"])
        else:
            field = SplineField(*shared, settings["weights"]["first"].clone(), settings["weights"]["free"].clone())
        if estimate := settings["estimate"]:
            field.estimate = Estimate(**estimate | {"scales": Scales(**estimate["scales"])})
        return field


class SplineField(Field):
    """The weights [variables, products] are `first` plus a trained change, which acts only where they are `free`.

    The others hold the window's start and the values on faces, so those conditions are met by construction.
    """

    first: Tensor
    free: Tensor

    def __init__(
        self, interval: tuple[float, float], axes: Sequence[Axis], scales: Scales, first: Tensor, free: Tensor
    ) -> None:
        super().__init__(interval, axes, scales)
        self.register_buffer("first", first)
        self.register_buffer("free", free)
        self.change = nn.Parameter(torch.zeros_like(first))

    @property
    def reach(self) -> Tensor:
        """How far each weight moves with a unit of its change."""
        return self.free * self.first.new_tensor(self.scales.sizes)[:, None]

    @property
    def weights(self) -> Tensor:
        return self.first + self.reach * self.change

    def forward(self, points: Tensor, wanted: Sequence[Derivative] = ((),)) -> Tensor:
        cells = [axis.cell_of(x) for axis, x in zip(self.axes, points, strict=True)]
        acting = self.weights.T[splines.acting(self.axes, cells)]
        return (splines.products(self.axes, points, cells, wanted) @ acting).permute(2, 1, 0)

    def lengths(self, points: Tensor) -> Tensor:
        rows = []
        for axis, x in zip(self.axes, points, strict=True):
            mean = axis.widths.mean()
            rows.append(mean * (axis.smooth_width(x) / mean) ** LOCALITY * axis.cells / (math.pi * axis.size))
        return torch.stack(rows)

    def on_grid(self, grid: Grid, derivative: Derivative = ()) -> np.ndarray:
        values = self.weights.numpy(force=True).reshape(-1, *(axis.size for axis in self.axes))
        growths = [len(x) / axis.size for axis, x in zip(self.axes, grid, strict=True)]
        for k in np.argsort(growths):  # the cheapest order
            values = splines.along(self.axes[k].matrix(grid[k], derivative.count(k)), values, k + 1)
        return values


class NetworkField(Field):
    """A network of the user's. It sees each axis as [-1, 1], or as a cosine and a sine if it is periodic."""

    def __init__(
        self, interval: tuple[float, float], axes: Sequence[Axis], scales: Scales, network: Description
    ) -> None:
        super().__init__(interval, axes, scales)
        self.network = network
        self.net = make_network(network, sum(1 + axis.periodic for axis in axes), len(scales.sizes))

    def forward(self, points: Tensor, wanted: Sequence[Derivative] = ((),)) -> Tensor:
        inputs = []
        for axis, x in zip(self.axes, Jet.variables(points, derivatives=filter(None, wanted)), strict=True):
            own = (x - axis.low) * (2 / (axis.high - axis.low)) - 1.0
            inputs += [(own * math.pi).cos(), (own * math.pi).sin()] if axis.periodic else [own]
        centres, sizes = points.new_tensor([self.scales.centres, self.scales.sizes])[..., None]
        found = self.net(*inputs) * sizes + centres
        return torch.stack([found.derivative(each) for each in wanted], 1)

    def lengths(self, points: Tensor) -> Tensor:
        return points.new_tensor([(axis.high - axis.low) / 4 for axis in self.axes])[:, None]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"network": self.network}
