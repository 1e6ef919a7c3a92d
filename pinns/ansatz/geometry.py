"""What a train feels of a track, in PyTorch: the track's own spline, or a family of them.

The ride's state holds the *place* of the train: its distance along the track as a share of `length`, or u for a
surrogate. Beyond an open end a track goes on along its tangent, and a closed one wraps round.
"""

from collections.abc import Sequence

import torch
from scipy.interpolate import PPoly
from torch import Tensor, nn

from pinns.numerics.devices import on_device_of
from pinns.numerics.piecewise import Polynomials
from pinns.problems.tracks.family import Family
from pinns.problems.tracks.track import Track
from pinns.problems.tracks.train import Values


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
        asked = torch.stack(torch.broadcast_tensors(s, *(c[name] + torch.zeros_like(s) for name in self.family.bounds)))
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
