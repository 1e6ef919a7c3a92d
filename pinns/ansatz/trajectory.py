"""Networks for the solution y(t) of an initial-value problem, in one window of time.

Points are [t, then ranging constants; n]. Over ranges the state at the window's start differs from point to point, so
it is an input of the network too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from pinns.ansatz.network import Description, make_network
from pinns.ansatz.timeline import Window
from pinns.numerics.forecast import Forecast, stiff_filter
from pinns.numerics.jets import Jet
from pinns.problems.constants import Constants

LEAST_SPREAD = 1e-3  # of a variable's change in one pace; it scales an input that may not vary at all
# The scale of a variable's change in a window is what is foreseen, plus these shares of:
OF_SIZE = 1e-2  # its size, for a variable that is about to turn or has settled
OF_PEAK = 1e-12  # its largest size so far, lest a decay be followed for ever
OF_TERMS = 1e-7  # the terms of its rate, lest their rounding be taken for a solution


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
    slope: list[float]  # the first guess of the rates
    spread: list[float]  # how far the start state varies over the ranges
    # Only where the scales follow the solution:
    peaks: list[float] | None = None  # the largest size of each variable before this window
    foreseen: list[float] | None = None  # the change of each variable on which its scale rests, or 0
    stiff: list[list[float]] | None = None  # a matrix by which the residuals are multiplied


def following_scales(usual: Scales, forecasts: Sequence[Forecast], peaks: Tensor) -> Scales:
    """`usual`, fitted to what the solution is about to do. The first forecast is for the middle of the ranges."""
    middle, paths, span = forecasts[0], torch.stack([each.path for each in forecasts]), usual.span
    sizes, changes = paths.abs().amax((0, 2)), (paths - paths[..., :1]).abs().amax((0, 2))
    peaks = torch.maximum(peaks, paths[..., 0].abs().amax(0))
    stiff, terms = stiff_filter(middle.jacobian, span), middle.jacobian.abs() @ sizes
    least = (OF_SIZE * sizes + OF_PEAK * peaks) / span + OF_TERMS * (terms if stiff is None else stiff.abs() @ terms)
    rates = changes / span + least
    rates = torch.where(rates > 0, rates, rates.new_tensor(usual.rates))
    spread = (paths[..., 0] - paths[0, :, 0]).abs().amax(0) + LEAST_SPREAD * span * rates
    return replace(
        usual,
        rates=rates.tolist(),
        slope=((middle.path[:, -1] - middle.path[:, 0]) / span).tolist(),
        spread=spread.tolist(),
        peaks=peaks.tolist(),
        foreseen=(changes * (changes > least * span)).tolist(),
        stiff=None if stiff is None else stiff.tolist(),
    )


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
            inputs.append(t.constant(torch.cat([self.features(points), (origin - self.origin) / self.spread])))
        return self.change(elapsed, self.net(*inputs) * self.rate_scale) + origin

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
