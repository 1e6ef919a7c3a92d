"""The scales of a window of an initial-value problem: fixed ones, or those of a rough forecast of the solution.

`states` [variables, n] are those at the window's start, for the middle and then the corners of the ranges.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pinns.numerics.forecast import Rates, forecast, stiff_filter

WINDOW_FORECAST, CLASSIC_FORECAST = 4, 256  # steps over a window, and over the whole span
LEAST_SPREAD = 1e-3  # of a variable's change in one pace; it scales an input that may not vary at all
# The scale of a variable's change in a window is what is foreseen, plus these shares of:
OF_SIZE = 1e-2  # its size, for a variable that is about to turn or has settled
OF_PEAK = 1e-12  # its largest size so far, lest a decay be followed for ever
OF_TERMS = 1e-7  # the terms of its rate, lest their rounding be taken for a solution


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


def fixed_scales(span: float, pace: float, rates: list[float], slope: list[float], states: Tensor) -> Scales:
    least = LEAST_SPREAD * pace * states.new_tensor(rates)
    spread = (states - states[:, :1]).abs().amax(1) + least
    return Scales(span, pace, rates, slope, spread.tolist())


def classic_scales(usual: Scales, rates: Rates, start: float, state: Tensor) -> Scales:
    """`usual`, with the largest rates of the whole span."""
    path = forecast(rates, start, state, usual.span, CLASSIC_FORECAST).path
    largest = path.diff().abs().amax(1) * CLASSIC_FORECAST / usual.span
    return replace(usual, rates=torch.where(largest > 0, largest, 1).tolist())


def following_scales(usual: Scales, last: Scales, flows: Sequence[Rates], start: float, states: Tensor) -> Scales:
    """`usual`, fitted to what the solution is about to do. `flows` are the rates for each of the `states`."""
    forecasts = [
        forecast(flow, start, state, usual.span, WINDOW_FORECAST) for flow, state in zip(flows, states.T, strict=False)
    ]
    middle, paths, span = forecasts[0], torch.stack([each.path for each in forecasts]), usual.span
    sizes, changes = paths.abs().amax((0, 2)), (paths - paths[..., :1]).abs().amax((0, 2))
    peaks = torch.maximum(states.new_tensor(last.peaks or [0.0] * len(states)), paths[..., 0].abs().amax(0))
    stiff, terms = stiff_filter(middle.jacobian, span), middle.jacobian.abs() @ sizes
    least = (OF_SIZE * sizes + OF_PEAK * peaks) / span + OF_TERMS * (terms if stiff is None else stiff.abs() @ terms)
    rates = changes / span + least
    rates = torch.where(rates > 0, rates, rates.new_tensor(last.rates))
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
