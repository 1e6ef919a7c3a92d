"""Spikes in the series of a sensor. They are its faults, or else events that a neighbour or the fit shows too."""

import numpy as np

SPIKE = 5.0  # times the usual change from one value to the next
AROUND = 5  # values, whose median is what a spike stands out from
ALIKE = 2.0  # the largest ratio between two sensors' spikes of one event


def series(places: np.ndarray) -> tuple[int, np.ndarray]:
    """The coordinate along which points [coordinates, n] lie on the fewest lines, and the number of each one's line."""
    lines = []
    for along in range(len(places)):
        others = np.where(np.arange(len(places))[:, None] == along, 0, places)
        lines.append(np.unique(others, axis=1, return_inverse=True)[1].ravel())
    along = int(np.argmin([each.max() for each in lines]))
    return along, lines[along]


def heights(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of each spike in the values of one quantity, and 0 for the others."""
    from scipy.ndimage import median_filter

    along, line = series(places)
    order, found = np.lexsort((places[along], line)), np.zeros(len(values))
    sensor = np.where(np.bincount(line)[line] > AROUND, line, -1)[order]  # scattered points make one series
    for each in np.unique(sensor):
        if len(own := order[sensor == each]) > AROUND:
            excess = values[own] - median_filter(values[own], AROUND, mode="mirror")
            found[own] = excess * (np.abs(excess) > SPIKE * np.median(np.abs(np.diff(values[own]))))
    return found


def confirmed(places: np.ndarray, values: np.ndarray, heights: np.ndarray, speed: float) -> np.ndarray:
    """The buddy check: a mask of the spikes that the next sensor shows too, within the time that a wave takes to it."""
    spikes, found = np.flatnonzero(heights), np.zeros(len(values), bool)
    sensor = np.unique(places[1], return_inverse=True)[1][spikes]
    (t, x), value, height = places[:, spikes], values[spikes], heights[spikes]
    for k, spike in enumerate(spikes):
        near = (np.abs(sensor - sensor[k]) == 1) & (speed * np.abs(t - t[k]) <= np.abs(x - x[k]))
        alike = (height / height[k] > 1 / ALIKE) & (height / height[k] < ALIKE)
        found[spike] = (near & alike & (value != value[k])).any()  # the very same value is a code, such as -999
    return found
