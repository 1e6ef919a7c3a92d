"""The Jacobian of residuals with respect to the weights, by layers.

Points are independent. So one backward pass for each row of residuals gives the cotangent of every
layer at every point, and a layer's share of the Jacobian is the outer product of that cotangent with
the layer's input. Layers write both on a tape. Any other parameter takes a slower, general route.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pinns.numerics.jets import Jet


class Entry(NamedTuple):
    """The weights parameter[start:], as a matrix, gave `outputs`; without `inputs` they were added as they are."""

    parameter: Tensor
    start: int
    outputs: list[Tensor]
    inputs: list[Tensor] | None = None


_tape: ContextVar[list[Entry] | None] = ContextVar("tape", default=None)


class Layered(nn.Module):
    """A module whose one flat parameter, `weights`, acts only through `affine` and `per_point`."""

    weights: nn.Parameter


def affine(weights: Tensor, start: int, outputs: int, jet: Jet) -> Jet:
    """Apply the matrix [outputs, inputs] at weights[start:], and the bias that follows it."""
    tape = _tape.get() if weights.requires_grad else None
    flat, end = weights if tape is None else weights.detach(), start + outputs * len(jet.value)
    matrix, bias = flat[start:end].view(outputs, -1), flat[end : end + outputs, None]
    value, *derivatives = inputs = jet.channels
    channels = [torch.addmm(bias, matrix, value), *(matrix @ d for d in derivatives)]
    if tape is not None:
        tape.append(Entry(weights, start, [c.requires_grad_() for c in channels], inputs))
        tape.append(Entry(weights, end, channels[:1]))
    return jet.like(channels)


def per_point(weights: Tensor, start: int, values: Tensor, points: int) -> Tensor:
    """Mark `values` [k, 1], which are weights[start:], as used at each of the points."""
    tape = _tape.get() if weights.requires_grad else None
    if tape is None:
        return values
    copies = values.detach().expand(-1, points).requires_grad_()
    tape.append(Entry(weights, start, [copies]))
    return copies


def jacobian(function: Callable[[], Tensor], parameters: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The residuals function() [k, n], flattened, and their transposed Jacobian [weights, k * n]."""
    tape: list[Entry] = []
    token = _tape.set(tape)
    try:
        with torch.enable_grad():
            residuals = function()
            rows, flat = [row.sum() for row in residuals], residuals.flatten()
    finally:
        _tape.reset(token)
    sizes = [p.numel() for p in parameters]
    matrix = residuals.new_zeros(sum(sizes), *residuals.shape)
    if not residuals.requires_grad or not len(flat):
        return flat.detach(), matrix.flatten(1)
    blocks = {id(p): block for p, block in zip(parameters, matrix.split(sizes), strict=True)}
    tape = [entry for entry in tape if id(entry.parameter) in blocks]
    if tape:
        _fill_by_layers(rows, tape, blocks)
    taped = {id(entry.parameter) for entry in tape}
    if others := [p for p in parameters if id(p) not in taped]:
        identity = torch.eye(len(flat), dtype=flat.dtype, device=flat.device)
        gradients = torch.autograd.grad(flat, others, identity, is_grads_batched=True, allow_unused=True)
        for p, gradient in zip(others, gradients, strict=True):
            if gradient is not None:
                blocks[id(p)].flatten(1).copy_(gradient.reshape(len(flat), -1).T)
    return flat.detach(), matrix.flatten(1)


def _fill_by_layers(rows: list[Tensor], tape: list[Entry], blocks: dict[int, Tensor]) -> None:
    outputs = {id(z): z for entry in tape for z in entry.outputs}
    inputs = [[h.detach() for h in entry.inputs or []] for entry in tape]
    for k, row in enumerate(rows):
        found = torch.autograd.grad(row, list(outputs.values()), retain_graph=True, allow_unused=True)
        cotangents = dict(zip(outputs, found, strict=True))
        for entry, layer_inputs in zip(tape, inputs, strict=True):
            width, fan_in = len(entry.outputs[0]), len(layer_inputs[0]) if layer_inputs else 1
            block = blocks[id(entry.parameter)][entry.start : entry.start + width * fan_in, k]
            for c, z in enumerate(entry.outputs):
                if (g := cotangents[id(z)]) is None:
                    continue
                if layer_inputs:
                    block.view(width, fan_in, -1).addcmul_(g[:, None], layer_inputs[c])
                else:
                    block += g
