"""Our network. All its weights lie in one flat float64 vector."""

import torch
from torch import Tensor, nn

from pinns import limits
from pinns.errors import count, require
from pinns.numerics.jets import Jet
from pinns.numerics.tape import Span, affine, per_point


class MLP(nn.Module):
    """A tanh network on jets [inputs, n] -> [outputs, n].

    With `corners`, half of each layer are softplus units that learn the logarithm of their sharpness, and
    every layer feeds the output. A shock is a corner of its potential, so one such unit can hold it, and
    halving its width is a short straight move of one weight. `gain` scales the first layer at the start.
    """

    def __init__(
        self, inputs: int, outputs: int, width: int = 16, depth: int = 3, corners: bool = False, gain: float = 1.5
    ) -> None:
        super().__init__()
        self.inputs, self.outputs, self.gain = inputs, outputs, gain
        self.width, self.depth = count("width", width, 4096, least=2), count("depth", depth, 64)
        require(width * width * depth <= limits.WEIGHTS, f"over {limits.WEIGHTS:,} weights: lower width or depth")
        self.corners = width // 2 if corners else 0
        self.features = inputs + self.depth * self.width if corners else self.width  # that the output layer reads
        self.output_weights = outputs * (self.features + 1)
        self.weights = nn.Parameter(self._draw())

    def _draw(self) -> Tensor:
        """Layer by layer: the matrix, the bias and the sharpness of any corners."""

        def normal(size: int, deviation: float) -> Tensor:
            return deviation * torch.randn(size, dtype=torch.float64)

        parts = []
        for layer in range(self.depth):
            fan_in, gain, bias = (self.width, 1.0, 0.2) if layer else (self.inputs, self.gain, self.gain / 3)
            parts += [normal(self.width * fan_in, gain / fan_in**0.5), normal(self.width, bias)]
            parts.append(1 + normal(self.corners, 0.3))
        if self.inputs == 1:  # units whose steps are evenly spread make a good basis from the start
            parts[0] = self.gain + parts[0] / 10
            parts[1] = parts[0] * torch.linspace(-1.2, 1.2, self.width, dtype=torch.float64)
        parts += [normal(self.outputs * self.features, 0.1 / self.features**0.5), normal(self.outputs, 0)]
        return torch.cat(parts)

    def forward(self, *inputs: Jet) -> Jet:
        layers, start = [Jet.cat(inputs) if len(inputs) > 1 else inputs[0]], 0
        for _ in range(self.depth):
            z = self._affine(layers[-1], start, self.width)
            start += self.width * (len(layers[-1].value) + 1)
            layers.append(self._mixed(z, start) if self.corners else z.tanh())
            start += self.corners
        return self._affine(Jet.cat(layers) if self.corners else layers[-1], start, self.outputs)

    def _affine(self, jet: Jet, start: int, outputs: int) -> Jet:
        matrix, bias = Span(self.weights, start), Span(self.weights, start + outputs * len(jet.value))
        return jet.like(affine(matrix, bias, outputs, jet.channels))

    def _mixed(self, z: Jet, start: int) -> Jet:
        halves = [channel.split([self.corners, self.width - self.corners]) for channel in z.channels]
        sharp, smooth = (z.like(channels) for channels in zip(*halves, strict=True))
        exponent = per_point(Span(self.weights, start), self.corners, z.value.shape[1])
        return Jet.cat([sharp.softplus(exponent.exp()), smooth.tanh()])
