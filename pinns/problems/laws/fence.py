"""The states on which a law is defined. A network strays from them while it learns, and is held back here."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pinns.numerics.devices import on_device_of
from pinns.problems.constants import Named
from pinns.problems.laws.law import Law


@dataclass(frozen=True)
class Fence:
    bounds: tuple[Tensor, Tensor] | None  # lower and upper [variables, 1]; None if the flux is finite everywhere
    floors: list[float]  # the least value that is returned of each variable that must be positive
    mass_first: bool  # whether the first variable is positive and is itself conserved, as a depth or a density is

    def hold(self, q: Tensor) -> Tensor:
        if self.bounds is None:
            return q
        lower, upper = self.bounds
        return q.clamp(on_device_of(q, lower), on_device_of(q, upper))

    def primitive(self, law: Law, q: Tensor, c: Named) -> Tensor:
        """The law's variables. Those that must be positive are kept so."""
        rows = list(law.primitive(self.hold(q), c))
        if self.mass_first:  # a dry bed is not lifted to the fence
            rows[0] = q[0]
        for k, name in enumerate(law.variables):
            if name in law.positive:
                rows[k] = rows[k].clamp_min(self.floors[k])
        return torch.stack(rows)
