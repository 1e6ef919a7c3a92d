"""Networks for the solution y(t) of an initial-value problem, in one window of time.

Points are [t, then ranging constants; n]. Over ranges the state at the window's start differs from point to point, so
it is an input of the network too.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from pinns.ansatz.network import Description, make_network
from pinns.ansatz.timeline import Window
from pinns.numerics.jets import Jet
from pinns.problems.constants import Constants


@dataclass(frozen=True)
class HandOver:
    """How the motion goes on from the end of a window."""

    state: list[float]  # over ranges, at their middle
    mode: dict[str, float] = field(default_factory=dict)  # numbers that the rates read until the next event
    event: str | None = None  # what has just happened
    outcome: str | None = None  # set if the motion is over


@dataclass(frozen=True)
class Scales:
    span: float  # the time that the network's input covers
    pace: float  # a time in which the solution changes notably
    rates: list[float]  # the usual size of each rate
    slope: list[float]  # the rates at the start
    spread: list[float]  # how far the start state varies over the ranges


class Trajectory(Window):
    kind: ClassVar[str]
    origin: Tensor
    rate_scale: Tensor
    slope: Tensor
    spread: Tensor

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
        self.net = make_network(network, 1 + ranges + size if ranges else 1, size)

    def forward(self, t: Jet, origin: Tensor, points: Tensor) -> Jet:
        """y [variables, n], from the state `origin` [variables, n or 1] at the start."""
        elapsed = t - self.start
        inputs = [elapsed * (2 / self.scales.span) - 1.0]
        if self.has_ranges:
            inputs.append(t.constant(torch.cat([self.features(points), (origin - self.origin) / self.spread])))
        return self.change(elapsed, self.net(*inputs) * self.rate_scale) + origin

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
