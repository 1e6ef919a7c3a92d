"""Functions of one number. Each yields f(z), f'(z), f''(z) and so on, for as long as it is asked."""

import itertools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

SOFTPLUS_LINEAR = 36  # beyond this, log(1 + exp(z)) is z in float64


def exp(z: Tensor) -> Iterator[Tensor]:
    return itertools.repeat(z.exp())


def sin(z: Tensor) -> Iterator[Tensor]:
    yield (sine := z.sin())
    yield (cosine := z.cos())
    yield from itertools.cycle(each * sign for sign in (-1, 1) for each in (sine, cosine))


def cos(z: Tensor) -> Iterator[Tensor]:
    return itertools.islice(sin(z), 1, None)


def power(z: Tensor, exponent: float) -> Iterator[Tensor]:
    factor = 1.0
    while factor:
        yield factor * z**exponent
        factor, exponent = factor * exponent, exponent - 1
    yield from itertools.repeat(torch.zeros_like(z))


def tanh(z: Tensor) -> Iterator[Tensor]:
    yield (value := 2 * torch.sigmoid(2 * z) - 1)  # several times faster than torch.tanh in float64
    yield from _tanh_slopes(value)


def softplus(z: Tensor, sharpness: Tensor | float) -> Iterator[Tensor]:
    """A corner max(z, 0), rounded over a width 1 / sharpness."""
    z = z * sharpness
    yield torch.nn.functional.softplus(z, threshold=SOFTPLUS_LINEAR) / sharpness
    yield (slope := torch.sigmoid(z))
    yield sharpness * slope * (1 - slope)
    higher = itertools.islice(_tanh_slopes(2 * slope - 1), 1, None)  # sigmoid(z) = (1 + tanh(z / 2)) / 2
    for order, derivative in enumerate(higher, 2):
        yield derivative * (sharpness / 2) ** order / 2


def _tanh_slopes(value: Tensor) -> Iterator[Tensor]:
    """From y' = 1 - y², by Leibniz's rule."""
    found = [value, 1 - value * value]
    yield found[1]
    for order in itertools.count(1):
        total, binomial = -2 * value * found[order], 1
        for k in range(1, order // 2 + 1):
            binomial = binomial * (order - k + 1) // k
            total = torch.addcmul(total, found[k], found[order - k], value=-binomial * (1 if 2 * k == order else 2))
        found.append(total)
        yield total


def by_autograd(function: Callable[[Tensor], Tensor], z: Tensor, order: int) -> list[Tensor]:
    """For any function that acts on each entry alone, up to the given order."""
    if not order:
        return [function(z.clone())]  # it may work in place
    recording = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.enable_grad():
        z = z if recording and z.requires_grad else z.detach().clone().requires_grad_()
        found = [function(z.clone())]
        for _ in range(order):
            total = found[-1].sum() + 0 * z.sum()  # a derivative may be constant
            found.append(torch.autograd.grad(total, z, create_graph=True)[0])
    return found if recording else [each.detach() for each in found]
