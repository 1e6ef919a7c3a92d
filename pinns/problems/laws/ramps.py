"""A jump along x in a bed, an area or a flux is the limit of a steep ramp. Each solver takes one that it resolves."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pinns.numerics.arrays import Array, where
from pinns.numerics.scope import Function, Scope


class Ramps:
    """Smooth steps of `half_width` round the rising `places`. Places that are closer share the room between them."""

    def __init__(self, places: np.ndarray, half_width: float) -> None:
        gaps = np.diff(places, prepend=-np.inf, append=np.inf)
        self.places, self.halves = places, np.minimum(half_width, 0.45 * np.minimum(gaps[1:], gaps[:-1]))

    def blend(self, function: Callable[[Array], Array], x: Array) -> Array:
        """function(x), but on a ramp a mean of its values at the ramp's two ends."""
        if not len(self.places):
            return function(x)
        place, half = self._nearest(x)
        share = (x - place) / half
        on_ramp = abs(share) < 1
        before, after = (function(where(on_ramp, place + end * half, x)) for end in (-1, 1))
        return before + (after - before) * (0.5 + share * (0.75 - 0.25 * share * share))

    def of(self, function: Function) -> Function:
        return partial(self._ramped, function)  # unlike a closure, it can be sent to another process

    def _ramped(self, function: Function, values: Scope) -> Array:
        return self.blend(lambda x: function(values | {"x": x}), values["x"])

    def _nearest(self, x: Array) -> tuple[Array, Array]:
        borders = (self.places[1:] + self.places[:-1]) / 2
        if isinstance(x, np.ndarray | np.generic):
            nearest = np.searchsorted(borders, x)
            return self.places[nearest], self.halves[nearest]
        nearest = (x[..., None] > x.new_tensor(borders)).sum(-1)
        return x.new_tensor(self.places)[nearest], x.new_tensor(self.halves)[nearest]
