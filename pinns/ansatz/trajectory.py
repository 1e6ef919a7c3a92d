"""Networks for the solution y(t) of an initial-value problem, in one window of time.

Points are [t, then ranging constants; n]. Over ranges the state at the window's start differs from point to point, so
it is an input of the network too.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from pinns.ansatz.network import Description, make_network, mlp
from pinns.ansatz.scaling import Scales
from pinns.ansatz.timeline import Window
from pinns.numerics.chebyshev import Chebyshev
from pinns.numerics.jets import Jet
from pinns.problems.constants import Constants


@dataclass(frozen=True)
class HandOver:
    """How the motion goes on from the end of a window."""

    state: list[float]  # over ranges, at their middle
    mode: dict[str, float] = field(default_factory=dict)  # numbers that the rates read until the next event
    event: str | None = None  # what has just happened
    outcome: str | None = None  # set if the motion is over


class Trajectory(Window):
    kind: ClassVar[str]
    origin: Tensor
    rate_scale: Tensor
    slope: Tensor
    spread: Tensor
    stiff: Tensor | None

    def __init__(
        self, interval: tuple[float, float], entry: HandOver, scales: Scales, network: Description, constants: Constants
    ) -> None:
        super().__init__()
        self.start, self.end = interval
        self.entry, self.scales, self.network = entry, scales, network
        self.exit = entry if self.end == self.start else None  # known once the window is solved
        self.features, ranges = constants.features, len(constants.ranges)
        self.has_ranges, size = bool(ranges), len(entry.state)
        columns = {"origin": entry.state, "rate_scale": scales.rates, "slope": scales.slope, "spread": scales.spread}
        for name, values in columns.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64)[:, None], persistent=False)
        stiff = None if scales.stiff is None else torch.tensor(scales.stiff, dtype=torch.float64)
        self.register_buffer("stiff", stiff, persistent=False)
        self.net = make_network(network, 1 + ranges + size if ranges else 1, size)

    def forward(self, t: Jet, origin: Tensor, points: Tensor) -> Jet:
        """y [variables, n], from the state `origin` [variables, n or 1] at the start."""
        elapsed = t - self.start
        inputs = [elapsed * (2 / self.scales.span) - 1.0]
        if self.has_ranges:
            inputs.append(t.constant(self._inputs(origin, points)))
        return self.change(elapsed, self.net(*inputs) * self.rate_scale) + origin

    def _inputs(self, origin: Tensor, points: Tensor) -> Tensor:
        return torch.cat([self.features(points), (origin - self.origin) / self.spread])

    def scaled(self, residuals: Tensor) -> Tensor:
        return (residuals if self.stiff is None else self.stiff @ residuals) / self.rate_scale

    def change(self, elapsed: Jet, rate: Jet) -> Jet:
        """y less its start, from the network's output, which has the size of a rate."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "interval": (self.start, self.end),
            "entry": vars(self.entry),
            "exit": self.exit and vars(self.exit),
            "scales": vars(self.scales),
            "network": self.network,
        }

    @staticmethod
    def restored(settings: dict[str, Any], constants: Constants) -> "Trajectory":
        entry, scales = HandOver(**settings["entry"]), Scales(**settings["scales"])
        window = KINDS[settings["kind"]](settings["interval"], entry, scales, settings["network"], constants)
        window.exit = settings["exit"] and HandOver(**settings["exit"])
        return window


class Segment(Trajectory):
    """y = y0 + (t - t0) (y0' + N): one of many short windows."""

    kind = "segment"

    def change(self, elapsed: Jet, rate: Jet) -> Jet:
        return elapsed * (rate + self.slope)

    def on_grid(self, times: Tensor, origin: Tensor, members: Tensor) -> Tensor:
        """y [variables, k, m] at `times` [k], for `members` [d, m] that start from `origin` [variables, m]."""
        if not isinstance(self.net, Chebyshev):
            k, m = len(times), members.shape[1]
            t = Jet(times.repeat_interleave(m)[None])
            return self(t, origin.repeat(1, k), members.repeat(1, k)).value.unflatten(1, (k, m))
        elapsed = times - self.start
        outputs = self.net.on_grid(elapsed * (2 / self.scales.span) - 1, self._inputs(origin, members))
        return origin[:, None] + elapsed[:, None] * (outputs * self.rate_scale[:, None] + self.slope[:, None])


class HardStart(Trajectory):
    """y = y0 + (1 - exp(-t)) N, with t in paces: the classic form, whose one window expands."""

    kind = "hard"

    def change(self, elapsed: Jet, rate: Jet) -> Jet:
        return (1.0 - (elapsed * (-1 / self.scales.pace)).exp()) * rate * self.scales.pace


class SoftStart(Trajectory):
    """y = y0 + N: the classic form, with the start left to a penalty."""

    kind = "soft"

    def change(self, elapsed: Jet, rate: Jet) -> Jet:
        return rate * self.scales.pace


KINDS: dict[str, type[Trajectory]] = {form.kind: form for form in (Segment, HardStart, SoftStart)}


def default_network(classic: bool, has_ranges: bool, width: int | None, depth: int | None) -> Description:
    if classic:
        usual_width, usual_depth = 32, 3
    elif has_ranges:
        usual_width, usual_depth = 20, 2
    else:
        usual_width, usual_depth = 48, 1
    width = usual_width if width is None else width
    depth = usual_depth if depth is None else depth
    if depth == 1:  # each unit's step is about as wide as the gap to the next
        return mlp(width=width, depth=1, gain=max(width / 10, 2))
    return mlp(width=width, depth=depth, gain=4 if classic else 2)
