"""The product rule and the chain rule for a chosen set of derivatives, as tables.

A derivative is named by the coordinates that it is taken by, in rising order: with coordinates (t, x), (0, 1, 1) is
d³/dt dx². Channel 0 of a jet is its value, and channel k + 1 is the k-th derivative of the set.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

Derivative = tuple[int, ...]
Term = tuple[float, tuple[int, ...]]  # a coefficient, and the channels that it multiplies


@dataclass(frozen=True)
class Rules:
    derivatives: tuple[Derivative, ...] = ()
    product: tuple[tuple[Term, ...], ...] = ()  # for each channel after the value, terms in (left, right)
    chain: tuple[
        tuple[Term, ...], ...
    ] = ()  # the same for f(z): a term of k channels of z goes with f's k-th derivative
    order: int = 0  # the highest derivative of f that the chain rule needs
    has_operator: bool = False  # whether a last channel holds a weighted sum of second derivatives


@cache
def rules_for(wanted: tuple[Derivative, ...], curvature: tuple[float, ...] = ()) -> Rules:
    """For the `wanted` derivatives, all lower ones that they need, and the operator sum_i curvature[i] d²/dx_i²."""
    needed = {part for derivative in wanted for part, _ in _splits(derivative) if part}
    derivatives = tuple(sorted(needed, key=lambda derivative: (len(derivative), derivative)))
    channel = {derivative: k for k, derivative in enumerate([(), *derivatives])}
    product, chain = [], []
    for derivative in derivatives:
        product.append(_gather((channel[left], channel[right]) for left, right in _splits(derivative)))
        groupings = _partitions(derivative)
        chain.append(_gather(tuple(sorted(channel[part] for part in parts)) for parts in groupings))
    if curvature:
        own = len(channel)
        squares = [(weight, (channel[(i,)],) * 2) for i, weight in enumerate(curvature) if weight]
        product.append(((1, (own, 0)), (1, (0, own)), *((2 * weight, pair) for weight, pair in squares)))
        chain.append(((1, (own,)), *squares))
    order = max((len(factors) for terms in chain for _, factors in terms), default=0)
    return Rules(derivatives, tuple(product), tuple(chain), order, bool(curvature))


def _gather(factors: Iterator[tuple[int, ...]]) -> tuple[Term, ...]:
    return tuple((times, term) for term, times in Counter(factors).items())


def _splits(derivative: Derivative) -> Iterator[tuple[Derivative, Derivative]]:
    """Leibniz's rule: each differentiation falls on the left factor or on the right one."""
    for on_left in itertools.product([True, False], repeat=len(derivative)):
        on_right = [not chosen for chosen in on_left]
        yield tuple(itertools.compress(derivative, on_left)), tuple(itertools.compress(derivative, on_right))


def _partitions(derivative: Derivative) -> Iterator[Sequence[Derivative]]:
    """Faà di Bruno's rule: every way to sort the differentiations into groups."""
    if not derivative:
        yield []
        return
    for joined, rest in _splits(derivative[1:]):
        for others in _partitions(rest):
            yield [(derivative[0], *joined), *others]
