"""What the car feels of a track: |dr/dp| and T_z at its place p in [0, 1].

Beyond the ends a track goes on along its end tangents, and a closed one wraps round.
"""

import torch
from torch import Tensor, nn

from pinns.errors import require
from pinns.numerics.jets import Jet
from pinns.numerics.networks import MLP
from pinns.numerics.piecewise import Polynomials
from pinns.problems.tracks.track import Track


class Geometry(nn.Module):
    """The track's own spline. Its place is the share of the length."""

    def __init__(self, track: Track) -> None:
        super().__init__()
        self.track, self.length = track, track.length
        self.slope, self.u_of, self.s_of = (Polynomials(p) for p in (track.slope, track.u_of, track.s_of))

    def onto(self, place: Tensor) -> Tensor:
        return place % 1 if self.track.closed else place.clamp(0, 1)

    def forward(self, place: Tensor) -> tuple[Tensor | float, Tensor]:
        return self.length, self.slope(self.onto(place) * self.length)

    def place(self, s: float) -> float:
        return s / self.length

    def parameter(self, place: Tensor) -> Tensor:
        """The user's u."""
        return self.u_of(self.onto(place) * self.length).clamp(0, 1)

    def distance(self, place: Tensor) -> Tensor:
        """Metres along the track, which go on counting over laps."""
        return place * self.length


class Surrogate(Geometry):
    """A network in place of the spline. Its place is u, and its |dr/du| is positive by construction."""

    def __init__(self, track: Track, width: int, depth: int) -> None:
        super().__init__(track)
        require(track.regular, "a surrogate needs |dr/du| well above zero everywhere; use geometry: exact")
        self.stretch = Polynomials(track.s_of.derivative())
        self.net = MLP(2 if track.closed else 1, 2, width, depth, gain=3.0)

    def forward(self, place: Tensor) -> tuple[Tensor, Tensor]:
        u = self.onto(place)[None]
        inputs = (
            torch.cat([torch.sin(2 * torch.pi * u), torch.cos(2 * torch.pi * u)]) if self.track.closed else 2 * u - 1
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

    def place(self, s: float) -> float:
        return float(self.track.u_of(s))

    def parameter(self, place: Tensor) -> Tensor:
        return self.onto(place)

    def distance(self, place: Tensor) -> Tensor:
        u = self.onto(place)
        return self.s_of(u) + (place - u) * self.length
