"""Grids on which given data are straight lines, to within a tolerance: jumps, kinks and narrow features included."""

from collections.abc import Callable

import numpy as np

Data = Callable[[np.ndarray], np.ndarray]  # places [n] -> values [rows, n]

MOST_PLACES = 400_000  # data that need more are noise at this tolerance, and are left as they are


def refine(data: Data, places: np.ndarray, tolerance: np.ndarray, finest: float) -> tuple[np.ndarray, np.ndarray]:
    """Halve each interval whose middle is off its chord by more than the row's `tolerance` [rows, 1].

    A jump ends up inside an interval narrower than `finest`. Returns the places and the values there.
    """
    values = data(places)
    unsettled = np.arange(len(places) - 1)
    while len(unsettled) and len(places) < MOST_PLACES:
        unsettled = unsettled[places[unsettled + 1] - places[unsettled] > finest]
        middles = (places[unsettled] + places[unsettled + 1]) / 2
        found = data(middles) if len(middles) else values[:, :0]
        chords = (values[:, unsettled] + values[:, unsettled + 1]) / 2
        bent = (np.abs(found - chords) > tolerance).any(0)
        cut = unsettled[bent]
        places = np.insert(places, cut + 1, middles[bent])
        values = np.insert(values, cut + 1, found[:, bent], axis=1)
        first_halves = cut + np.arange(len(cut))
        unsettled = np.stack([first_halves, first_halves + 1], 1).ravel()
    return places, values


def thin_out(places: np.ndarray, values: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """The indices of few places whose broken line passes within `tolerance` of all values (Douglas and Peucker)."""
    kept = np.zeros(len(places), bool)
    kept[[0, -1]] = True
    while True:
        corners = np.flatnonzero(kept)
        lines = np.array([np.interp(places, places[corners], row[corners]) for row in values])
        excess = (np.abs(values - lines) / tolerance).max(0)
        stretch = np.cumsum(kept) - 1
        off = excess > 1
        if not off.any():
            return corners
        # Cut each stretch that is off at its worst place, and at its middle so that the passes stay few.
        worst = np.maximum.reduceat(excess, corners)
        peaks = np.flatnonzero(off & (excess == worst[stretch]))
        kept[peaks[np.diff(stretch[peaks], prepend=-1) > 0]] = True
        long = (worst[:-1] > 1) & (np.diff(corners) > len(places) // 64)
        kept[((corners[:-1] + corners[1:]) // 2)[long]] = True


def integral(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The running integral [rows, n] of a broken line."""
    found = np.zeros(values.shape)
    np.cumsum((values[..., 1:] + values[..., :-1]) * (np.diff(places) / 2), axis=-1, out=found[..., 1:])
    return found


def means(places: np.ndarray, values: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The exact means [rows, cells] of a broken line between `faces`. It is level beyond its ends."""
    both = np.union1d(places, faces)
    level = values[:, :1]  # taken off, so that rounding leaves even data even
    running = integral(both, np.array([np.interp(both, places, row) for row in values - level]))
    return level + np.diff(running[:, np.searchsorted(both, faces)]) / np.diff(faces)
