"""What a train feels of a track, in PyTorch: the track's own spline, a family of them, or a network.

The ride's state holds the *place* of the train: its distance along the track as a share of `length`, or u for a
surrogate. Beyond an open end a track goes on along its tangent, and a closed one wraps round.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import PPoly, make_lsq_spline
from torch import Tensor, nn

from pinns.errors import require
from pinns.numerics.devices import on_device_of
from pinns.numerics.jets import Jet
from pinns.numerics.networks import MLP
from pinns.numerics.piecewise import Polynomials
from pinns.problems.tracks.family import Family
from pinns.problems.tracks.track import Track
from pinns.problems.tracks.train import Values

DEEP_GAIN, WIDE_GAIN = 3.0, 0.15  # how steep the first layer's steps are; in a wide layer, for each unit
FEW_HILLS = 64  # cells: a small deep network holds any track that so few hold
SURROGATE_CELLS = (96, 128, 192, 256, 384, 512, 768, 1024)
SURROGATE_MARGIN = 0.1


class Geometry(nn.Module):
    """The track's own spline, as a `Terrain`."""

    def __init__(self, track: Track) -> None:
        super().__init__()
        self.track, self.length, self.closed = track, track.length, track.closed
        self.slope, self.u_of, self.s_of = (Polynomials(p) for p in (track.slope, track.u_of, track.s_of))
        self.tangent, self.curvature = Polynomials(track.tangent), Polynomials(track.curvature)
        self.height = Polynomials(PPoly(track.position.c[..., 2], track.position.x))

    # Places.

    def onto(self, place: Tensor) -> Tensor:
        return place % 1 if self.closed else place.clamp(0, 1)

    def forward(self, place: Tensor) -> tuple[Tensor | float, Tensor]:
        """|dr/d place| and T_z."""
        return self.length, self.slope(self.onto(place) * self.length)

    def place(self, s: Tensor) -> Tensor:
        return s / self.length

    def distance(self, place: Tensor) -> Tensor:
        """Metres along the track, which go on counting over laps."""
        return place * self.length

    def parameter(self, place: Tensor, c: Values) -> Tensor:
        """The user's u."""
        return self.u_of(self.onto(place) * self.length).clamp(0, 1)

    # The terrain, in metres.

    def length_at(self, c: Values) -> Tensor | float:
        return self.length

    def wrapped(self, s: Tensor, c: Values) -> Tensor:
        length = self.length_at(c)
        return s % length if self.closed else s.clamp_min(0).clamp_max(length)

    def slope_at(self, s: Tensor, c: Values) -> Tensor:
        return self.slope(self.wrapped(s, c))

    def bend_at(self, s: Tensor, c: Values) -> tuple[Tensor, Tensor]:
        on = self.wrapped(s, c)
        return self.tangent(on), self.curvature(on)

    def height_at(self, s: Tensor, c: Values) -> Tensor:
        on = self.wrapped(s, c)
        return self.height(on) + (0 if self.closed else (s - on) * self.slope(on))

    def cars_at(self, s: Tensor, offsets: Sequence[float]) -> Tensor:
        return torch.stack([s + offset for offset in offsets])

    def scalar(self, value: float) -> Tensor:
        return self.slope.knots.new_tensor([value])


class FamilyGeometry(Geometry):
    """A track that depends on constants. `length` is that at the middle of their bounds, and only a scale."""

    def __init__(self, track: Track, family: Family) -> None:
        super().__init__(track)
        self.family = family
        self.guess, self.arc, self.shape = (Polynomials(p) for p in (family.guess, family.arc, family.shape))
        self.lengths = torch.tensor(family.lengths)
        self._last: tuple[Tensor, Tensor] | None = None

    def blend(self, values: Tensor, c: Values, like: Tensor) -> Tensor:
        """Interpolate `values` [members, ...] to the constants, which broadcast against the last dimensions."""
        weights = self.family.weights(c, like)
        return (values.movedim(0, -1) * weights).sum(-1)

    def length_at(self, c: Values) -> Tensor:
        return self.blend(on_device_of(self.arc.knots, self.lengths), c, self.arc.knots)

    def _u(self, on: Tensor, c: Values) -> Tensor:
        """By Newton's method, from a guess that is close."""
        u = self.blend(self.guess(on / self.length_at(c)), c, on).clamp(0, 1)
        for _ in range(2):
            s, stretch = self.blend(self.arc(u), c, on)
            u = (u - (s - on) / stretch.clamp_min(1e-3 * self.length)).clamp(0, 1)
        return u

    def _shape(self, s: Tensor, c: Values) -> Tensor:
        """The height, the tangent and the curvature [7, ...]. The forces ask for the same places again and again."""
        asked = torch.stack([s, *(c[name] + torch.zeros_like(s) for name in self.family.bounds)])
        is_plain = not (asked.requires_grad or torch.compiler.is_exporting())
        if is_plain and self._last and self._last[0].device == s.device and torch.equal(self._last[0], asked):
            return self._last[1]
        found = self.blend(self.shape(self._u(self.wrapped(s, c), c)), c, s)
        self._last = (asked, found) if is_plain else None
        return found

    def parameter(self, place: Tensor, c: Values) -> Tensor:
        return self._u(self.wrapped(self.distance(place), c), c)

    def slope_at(self, s: Tensor, c: Values) -> Tensor:
        return self._shape(s, c)[3]

    def bend_at(self, s: Tensor, c: Values) -> tuple[Tensor, Tensor]:
        shape = self._shape(s, c)
        return shape[1:4], shape[4:]

    def height_at(self, s: Tensor, c: Values) -> Tensor:
        shape = self._shape(s, c)
        return shape[0] + (0 if self.closed else (s - self.wrapped(s, c)) * shape[3])


class Size(NamedTuple):
    """Of a surrogate. A `wide` one is one layer of evenly spread steps, which is nearly a linear fit."""

    width: int
    depth: int
    wide: bool


SMALL = Size(16, 3, wide=False)


def size_for(track: Track, tolerance: float) -> Size:
    """From the number of even cells on which a spline would hold the track well within the tolerance."""
    if _spline_error(track, FEW_HILLS) < 1e-4:
        return SMALL
    enough = (cells for cells in SURROGATE_CELLS if _spline_error(track, cells) < SURROGATE_MARGIN * tolerance)
    cells = next(enough, SURROGATE_CELLS[-1])
    return Size(round(1.2 * cells), 1, wide=True)  # a sixth of the steps lie beyond the ends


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
        self.size, self.is_periodic = size, self.closed and not size.wide
        gain = size.width * WIDE_GAIN if size.wide else DEEP_GAIN
        self.net = MLP(2 if self.is_periodic else 1, 2, size.width, size.depth, gain=gain)

    def forward(self, place: Tensor) -> tuple[Tensor, Tensor]:
        u = self.onto(place)[None]
        inputs = (
            torch.cat([torch.sin(2 * torch.pi * u), torch.cos(2 * torch.pi * u)]) if self.is_periodic else 2 * u - 1
        )
        logarithm, slope = self.net(Jet(inputs)).value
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
