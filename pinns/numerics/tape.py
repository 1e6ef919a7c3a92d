"""The Jacobian of residuals with respect to the weights.

Points are independent. So one backward pass for each row of residuals gives the cotangent of every layer at every
point, and a layer's share of the Jacobian is the outer product of that cotangent with the layer's input. Layers write
both on a tape. Weights that act in any other way need the general Jacobian, which is many times slower.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor


class Span(NamedTuple):
    """Some weights: those of a parameter from `start` on, counted as if it were flat."""

    parameter: Tensor
    start: int = 0

    def take(self, rows: int, columns: int) -> Tensor:
        flat = self.parameter.detach() if self.is_taped() else self.parameter
        return flat.reshape(-1)[self.start : self.start + rows * columns].view(rows, columns)

    def is_taped(self) -> bool:
        return self.parameter.requires_grad and _tape.get() is not None

    def record(self, outputs: list[Tensor], inputs: Sequence[Tensor] = ()) -> None:
        if self.is_taped():
            tape = _tape.get()
            assert tape is not None
            tape.append(Entry(self, [output.requires_grad_() for output in outputs], inputs))


class Entry(NamedTuple):
    """The weights, as a matrix, made `outputs` of `inputs`; without inputs they were added as they are."""

    weights: Span
    outputs: list[Tensor]
    inputs: Sequence[Tensor]


_tape: ContextVar[list[Entry] | None] = ContextVar("tape", default=None)


def affine(matrix: Span, bias: Span | None, outputs: int, channels: Sequence[Tensor]) -> list[Tensor]:
    """A linear layer on the channels [inputs, n] of a jet. The bias acts on the first, which is the value."""
    value, *derivatives = channels
    weights = matrix.take(outputs, len(value))
    value = weights @ value if bias is None else torch.addmm(bias.take(outputs, 1), weights, value)
    found = [value, *(weights @ derivative for derivative in derivatives)]
    matrix.record(found, channels)
    if bias is not None:
        bias.record(found[:1])
    return found


def per_point(weights: Span, size: int, points: int) -> Tensor:
    """Weights [size, 1 or points] that each of the points uses as they are."""
    values = weights.take(size, 1)
    if weights.is_taped():
        values = values.expand(-1, points)
        weights.record([values])
    return values


def jacobian_by_layers(function: Callable[[], Tensor], parameters: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The residuals function() [k, n], flattened, and their transposed Jacobian [weights, k * n]."""
    tape: list[Entry] = []
    token = _tape.set(tape)
    try:
        with torch.enable_grad():
            residuals = function()
            rows = [row.sum() for row in residuals]
    finally:
        _tape.reset(token)
    sizes = [parameter.numel() for parameter in parameters]
    matrix = residuals.new_zeros(sum(sizes), *residuals.shape)
    blocks = {id(parameter): block for parameter, block in zip(parameters, matrix.split(sizes), strict=True)}
    tape = [entry for entry in tape if id(entry.weights.parameter) in blocks]
    if tape and residuals.requires_grad and residuals.numel():
        _fill(rows, tape, blocks)
    return residuals.detach().flatten(), matrix.flatten(1)


def _fill(rows: list[Tensor], tape: list[Entry], blocks: dict[int, Tensor]) -> None:
    outputs = {id(output): output for entry in tape for output in entry.outputs}
    inputs = [[channel.detach() for channel in entry.inputs] for entry in tape]
    for k, row in enumerate(rows):
        found = torch.autograd.grad(row, list(outputs.values()), retain_graph=True, allow_unused=True)
        cotangents = dict(zip(outputs, found, strict=True))
        for entry, layer_inputs in zip(tape, inputs, strict=True):
            parameter, start = entry.weights
            width, fan_in = len(entry.outputs[0]), len(layer_inputs[0]) if layer_inputs else 1
            block = blocks[id(parameter)][start : start + width * fan_in, k]
            for channel, output in enumerate(entry.outputs):
                cotangent = cotangents[id(output)]
                if cotangent is None:
                    continue
                if layer_inputs:
                    block.view(width, fan_in, -1).addcmul_(cotangent[:, None], layer_inputs[channel])
                else:
                    block += cotangent


def general_jacobian(function: Callable[[], Tensor], parameters: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The same for any function, by one backward pass for each residual. Its cost is the square of the points."""
    with torch.enable_grad():
        residuals = function().flatten()
    blocks = [residuals.new_zeros(parameter.numel(), len(residuals)) for parameter in parameters]
    if residuals.requires_grad and len(residuals):
        identity = torch.eye(len(residuals), dtype=residuals.dtype, device=residuals.device)
        gradients = torch.autograd.grad(residuals, parameters, identity, is_grads_batched=True, allow_unused=True)
        for block, gradient in zip(blocks, gradients, strict=True):
            if gradient is not None:
                block.copy_(gradient.reshape(len(residuals), -1).T)
    return residuals.detach(), torch.cat(blocks)
