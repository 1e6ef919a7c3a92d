"""The conserved quantities as a spline: quadratic in x, and linear between levels of time."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pinns.ansatz.timeline import Window
from pinns.numerics.arrays import Array


@dataclass(frozen=True)
class Mesh:
    """Weights are [variables, steps + 1, cells]: one unit for each cell at each level of time."""

    x_range: tuple[float, float]
    t_end: float
    periodic: bool
    cells: int
    steps: int

    @property
    def dx(self) -> float:
        return (self.x_range[1] - self.x_range[0]) / self.cells

    @property
    def dt(self) -> float:
        return self.t_end / self.steps

    @property
    def faces(self) -> np.ndarray:
        return np.linspace(*self.x_range, self.cells + 1)

    @property
    def centres(self) -> np.ndarray:
        return self.faces[:-1] + self.dx / 2

    @property
    def levels(self) -> np.ndarray:
        return np.linspace(0, self.t_end, self.steps + 1)

    def padded(self, weights: Array) -> Array:
        """With two more units beyond each edge: those of the other edge, or on a straight line."""
        join: Any = torch.cat if isinstance(weights, Tensor) else np.concatenate
        if self.periodic:
            return join([weights[..., -2:], weights, weights[..., :2]], -1)
        first, last = weights[..., :1], weights[..., -1:]
        left, right = first - weights[..., 1:2], last - weights[..., -2:-1]
        return join([first + 2 * left, first + left, weights, last + right, last + 2 * right], -1)

    def locate(self, t: Array, x: Array) -> tuple[Array, Array]:
        """The step and the cell in which each point lies."""
        return _floor(t / self.dt, self.steps), _floor((x - self.x_range[0]) / self.dx, self.cells)

    def evaluate(self, weights: Array, t: Array, x: Array) -> Array:
        """[variables, n]."""
        step, cell = self.locate(t, x)
        later, s, padded = t / self.dt - step, (x - self.x_range[0]) / self.dx - cell, self.padded(weights)
        units = (1 - s) ** 2 / 2, 0.5 + s * (1 - s), s**2 / 2
        before, after = (
            sum(unit * padded[..., level, cell + k] for k, unit in enumerate(units, 1)) for level in (step, step + 1)
        )
        return before + later * (after - before)


def _floor(position: Array, count: int) -> Array:
    return (position.long() if isinstance(position, Tensor) else position.astype(int)).clip(0, count - 1)


class Field(Window):
    """The one window of an estimate. `weights` holds those of the spline, level by level, then those of the unknowns.

    `speed` is that of the fastest wave, and `scale` the range of each conserved quantity. `sizes` are those of the
    noise, the drift and the smoothing, as a Posterior takes them.
    """

    def __init__(
        self, mesh: Mesh, speed: float, scale: list[float], unknown_weights: int, sizes: dict[str, float]
    ) -> None:
        super().__init__()
        self.sizes = sizes
        self.mesh, self.speed, self.scale, self.unknown_weights = mesh, speed, scale, unknown_weights
        self.start, self.end = 0.0, mesh.t_end
        self.shape = mesh.steps + 1, mesh.cells, len(scale)
        self.inner = int(np.prod(self.shape))
        self.weights = nn.Parameter(torch.zeros(self.inner + unknown_weights, dtype=torch.float64))

    def settings(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("speed", "scale", "unknown_weights", "sizes")}
        return {"mesh": asdict(self.mesh), **plain}

    @classmethod
    def restored(cls, settings: Mapping[str, Any]) -> "Field":
        return cls(**{**settings, "mesh": Mesh(**settings["mesh"])})

    def vector(self) -> np.ndarray:
        return self.weights.detach().cpu().numpy().copy()

    @torch.no_grad()
    def assign(self, vector: np.ndarray) -> None:
        self.weights.copy_(torch.from_numpy(vector))

    def spline(self, vector: Array) -> Array:
        """The spline's weights [variables, levels, cells] in a vector like `weights`."""
        return vector[: self.inner].reshape(self.shape).swapaxes(0, 2).swapaxes(1, 2)

    def flattened(self, spline: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        return np.r_[spline.transpose(1, 2, 0).ravel(), unknown]

    def forward(self, points: Tensor) -> Tensor:
        return self.mesh.evaluate(self.spline(self.weights), points[0], points[1])

    def take_over(self, other: "Field") -> None:
        """Start from the estimate on another mesh."""
        t, x = np.meshgrid(self.mesh.levels, self.mesh.centres, indexing="ij")
        vector = other.vector()
        self.assign(self.flattened(other.mesh.evaluate(other.spline(vector), t, x), vector[other.inner :]))
