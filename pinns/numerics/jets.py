"""Forward-mode derivatives with respect to a network's inputs.

A jet carries a value, its first derivatives, and at most one second-order operator,
sum_i curvature[i] * d2/dx_i2. One operator is all that most equations need, and it costs
one channel where a Hessian would cost many. Tensors are [features, points] throughout.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Number = Tensor | float


@dataclass(frozen=True)
class Jet:
    value: Tensor
    first: tuple[Tensor, ...] = ()
    second: Tensor | None = None
    curvature: tuple[float, ...] = ()

    @staticmethod
    def variables(points: Tensor, curvature: Sequence[float] = ()) -> list[Jet]:
        """One jet [1, n] for each row of `points` [d, n], differentiated by every row."""
        zero, one = torch.zeros_like(points[:1]), torch.ones_like(points[:1])
        second, rows = zero if curvature else None, range(len(points))
        return [
            Jet(points[i : i + 1], tuple(one if i == j else zero for j in rows), second, tuple(curvature)) for i in rows
        ]

    @staticmethod
    def cat(jets: Sequence[Jet]) -> Jet:
        """Join along the features."""
        return jets[0].like([torch.cat(parts) for parts in zip(*(j.channels for j in jets), strict=True)])

    @property
    def channels(self) -> list[Tensor]:
        return [self.value, *self.first, *([] if self.second is None else [self.second])]

    def like(self, channels: Sequence[Tensor]) -> Jet:
        """A jet of the same order, with other channels."""
        end = 1 + len(self.first)
        second = None if self.second is None else channels[end]
        return Jet(channels[0], tuple(channels[1:end]), second, self.curvature)

    def constant(self, value: Tensor) -> Jet:
        """A jet of the same order that does not vary with the inputs."""
        return self.like([value, *[torch.zeros_like(value)] * (len(self.channels) - 1)])

    def linear(self, function: Callable[[Tensor], Tensor]) -> Jet:
        return self.like([function(channel) for channel in self.channels])

    def chain(self, value: Tensor, slope: Tensor, bend: Callable[[], Tensor]) -> Jet:
        """The jet of f(self), from f, f' and f''. The last is computed only if it is needed."""
        second = None if self.second is None else torch.addcmul(slope * self.second, bend(), self._cross(self))
        return Jet(value, tuple(slope * d for d in self.first), second, self.curvature)

    def _cross(self, other: Jet) -> Tensor:
        (weight, p, q), *rest = (row for row in zip(self.curvature, self.first, other.first, strict=True) if row[0])
        total = p * q if weight == 1 else weight * p * q
        for weight, p, q in rest:
            total = torch.addcmul(total, p, q, value=weight)
        return total

    def __getitem__(self, features: slice) -> Jet:
        return self.linear(lambda channel: channel[features])

    def __add__(self, other: Jet | Number) -> Jet:
        if isinstance(other, Jet):
            return self.like([p + q for p, q in zip(self.channels, other.channels, strict=True)])
        value = self.value + other
        return self.like([value, *(channel.expand_as(value) for channel in self.channels[1:])])

    def __mul__(self, other: Jet | Number) -> Jet:
        if not isinstance(other, Jet):
            return self.linear(lambda channel: channel * other)
        pairs = zip(self.channels[1:], other.channels[1:], strict=True)
        channels = [self.value * other.value, *(torch.addcmul(p * other.value, self.value, q) for p, q in pairs)]
        if self.second is not None:
            channels[-1] = channels[-1] + 2 * self._cross(other)
        return self.like(channels)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Jet:
        return self * -1.0

    def __sub__(self, other: Jet | Number) -> Jet:
        return self + -other

    def __rsub__(self, other: Number) -> Jet:
        return -self + other

    def __truediv__(self, other: Jet | Number) -> Jet:
        return self * other**-1

    def __rtruediv__(self, other: Number) -> Jet:
        return self**-1 * other

    def __pow__(self, power: float) -> Jet:
        z = self.value
        return self.chain(z**power, power * z ** (power - 1), lambda: power * (power - 1) * z ** (power - 2))

    def exp(self) -> Jet:
        value = self.value.exp()
        return self.chain(value, value, lambda: value)

    def sin(self) -> Jet:
        value = self.value.sin()
        return self.chain(value, self.value.cos(), lambda: -value)

    def cos(self) -> Jet:
        value = self.value.cos()
        return self.chain(value, -self.value.sin(), lambda: -value)

    def tanh(self) -> Jet:
        value = 2 * torch.sigmoid(2 * self.value) - 1  # several times faster than torch.tanh in float64
        slope = 1 - value * value
        return self.chain(value, slope, lambda: -2 * value * slope)

    def softplus(self, sharpness: Number) -> Jet:
        """A corner max(z, 0), rounded over a width 1 / sharpness."""
        z = self.value * sharpness
        slope = torch.sigmoid(z)
        value = torch.nn.functional.softplus(z, threshold=36) / sharpness
        return self.chain(value, slope, lambda: sharpness * slope * (1 - slope))

    def through(self, network: Callable[[Tensor], Tensor]) -> Jet:
        """The jet of any PyTorch network that maps [n, inputs] to [n, outputs], point by point."""

        def along(direction: Tensor) -> Callable[[Tensor], Tensor]:
            return lambda z: torch.func.jvp(network, (z,), (direction.T.contiguous(),))[1]

        z = self.value.T.contiguous()
        channels = [network(z), *(along(channel)(z) for channel in self.channels[1:])]
        for weight, d in zip(self.curvature, self.first, strict=False):
            if weight:
                channels[-1] = channels[-1] + weight * torch.func.jvp(along(d), (z,), (d.T.contiguous(),))[1]
        return self.like([channel.T for channel in channels])
