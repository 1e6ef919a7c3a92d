"""Short events in a function of time. An adaptive solver steps over one that falls between its points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SAMPLES = 2**18
SHORT = 0.01  # of the span; a solver's first few steps find anything longer
FAINT = 1e-6  # of the function's range
WIDTHS = 10  # of a pulse: the points of a window this long cannot miss it
MOST = 1000  # more than these are an oscillation, which nothing steps over


class Pulse(NamedTuple):
    peak: float
    width: float  # at half its height


def find_pulses(function: Callable[[np.ndarray], np.ndarray], end: float) -> list[Pulse]:
    """The narrow peaks and dips of any row of function(t [n]) -> [rows, n], on [0, end], in the order of time."""
    t = np.linspace(0, end, SAMPLES)
    rows = np.hstack([np.nan_to_num(function(part)) for part in np.split(t, 16)])
    rows = rows[np.ptp(rows, axis=1) > 0]
    if not len(rows):
        return []
    from scipy.signal import find_peaks

    pulses = set()
    for row in rows:
        for values in (row, -row):
            reach = int(4 * SHORT * SAMPLES)
            peaks, found = find_peaks(values, prominence=FAINT * np.ptp(row), width=(None, SHORT * SAMPLES), wlen=reach)
            pulses |= {Pulse(float(t[k]), float(width * t[1])) for k, width in zip(peaks, found["widths"], strict=True)}
    return sorted(pulses) if len(pulses) <= MOST else []


def span_that_sees(pulses: list[Pulse], start: float, span: float) -> float:
    """A window that holds a pulse is at most WIDTHS times as long as it. A longer one ends before it."""
    for peak, width in pulses:
        if start - 2 * width < peak < start + span + 2 * width:
            span = min(span, max(WIDTHS * width, peak - start - WIDTHS / 2 * width))
    return span
