"""A network from u to |dr/du| and T_z, which can stand in for a track's spline."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import make_lsq_spline
from torch import Tensor

from pinns.ansatz.geometry import Geometry
from pinns.errors import require
from pinns.numerics.jets import Jet
from pinns.numerics.local_units import LocalUnits
from pinns.numerics.networks import MLP
from pinns.numerics.piecewise import Polynomials
from pinns.problems.tracks.track import Track
from pinns.problems.tracks.train import Values

FEW_HILLS = 64  # cells: a small deep network holds any track that so few hold
CELLS = (96, 128, 192, 256, 384, 512, 640, 768, 1024, 1280, 1536, 2048)
MARGIN = 0.5  # of the tolerance


class Size(NamedTuple):
    """Of a surrogate. A `wide` one is one layer of local units, which is a linear fit."""

    width: int
    depth: int
    wide: bool


SMALL = Size(16, 3, wide=False)


def size_for(track: Track, tolerance: float) -> Size:
    """From the number of even cells on which a spline would hold the track well within the tolerance."""
    if _spline_error(track, FEW_HILLS) < 1e-4:
        return SMALL
    enough = (cells for cells in CELLS if _spline_error(track, cells) < MARGIN * tolerance)
    return Size(next(enough, CELLS[-1]), 1, wide=True)


def _spline_error(track: Track, cells: int) -> float:
    u = np.linspace(0, 1, 8 * cells)
    truth = np.c_[track.s_of(u, nu=1), track.slope(track.s_of(u))]
    spline = make_lsq_spline(u, truth, np.pad(np.linspace(0, 1, cells + 1), 5, mode="edge"), 5)
    return float((np.linalg.norm(spline(u) - truth, axis=0) / np.linalg.norm(truth, axis=0).clip(1e-6)).max())


class Surrogate(Geometry):
    """A network in place of the spline. Its place is u, and its |dr/du| is positive by construction."""

    def __init__(self, track: Track, size: Size) -> None:
        super().__init__(track)
        require(track.regular, "a surrogate needs |dr/du| well above zero everywhere; use geometry: exact")
        self.stretch = Polynomials(track.s_of.derivative())
        self.size = size
        self.net: MLP | LocalUnits
        if size.wide:
            self.net = LocalUnits(2, size.width, self.closed)
        else:
            self.net = MLP(2 if self.closed else 1, 2, size.width, size.depth, gain=3.0)

    def forward(self, place: Tensor) -> tuple[Tensor, Tensor]:
        u = self.onto(place)
        if self.size.wide:
            logarithm, slope = self.net(u)
        else:
            inputs = [torch.sin(2 * torch.pi * u), torch.cos(2 * torch.pi * u)] if self.closed else [2 * u - 1]
            logarithm, slope = self.net(Jet(torch.stack(inputs))).value
        return self.length * logarithm.exp(), slope

    def truth(self, u: Tensor) -> tuple[Tensor, Tensor]:
        return self.stretch(u), self.slope(self.s_of(u))

    def misfit(self, u: Tensor, lambda_drdu: float, lambda_tz: float) -> dict[str, Tensor]:
        (stretch, slope), (true_stretch, true_slope) = self(u), self.truth(u)
        return {
            "drdu": lambda_drdu**0.5 * (stretch - true_stretch) / self.length,
            "tz": lambda_tz**0.5 * (slope - true_slope),
        }

    def place(self, s: Tensor) -> Tensor:
        on = self.wrapped(s, {})
        return self.u_of(on) + (s - on) / self.length

    def distance(self, place: Tensor) -> Tensor:
        u = self.onto(place)
        return self.s_of(u) + (place - u) * self.length

    def parameter(self, place: Tensor, c: Values) -> Tensor:
        return self.onto(place)

    def slope_at(self, s: Tensor, c: Values) -> Tensor:
        return self(self.u_of(self.wrapped(s, c)).flatten())[1].view(s.shape)
