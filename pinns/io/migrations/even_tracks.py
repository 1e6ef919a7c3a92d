"""Format 1 did not store how a track was resampled. This is how it was, on even cells."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from pinns.problems.tracks.resampling import DEGREE, Curve, Knots, cell_lengths, monotone
from pinns.problems.tracks.track import Track

MARK = "even"  # stands in a checkpoint in place of the knots
FORMULA_CELLS = (512, 4096, 32_768)
SURROGATE = (16, 3, False)


def upgrade_files(files: dict[str, Any]) -> None:
    """Add what a ride keeps today. Other models do not look for it."""
    files |= {"knots": MARK, "surrogate": SURROGATE, "sweeps": False}
    if "banking" in files.get("track", {}):
        files["track"]["left"] = files["track"].pop("banking")
    if "geometry" in files:
        old = files["geometry"]
        files["geometry"] = {"size": (old["width"], old["depth"], False), "weights": old["weights"]}


def rebuild(curve: Curve, on_knots: Callable[[Knots], Track], spline: BSpline | None) -> Track:
    """`spline` is that of a track from a file."""
    if spline is not None:
        return on_knots(_knots(curve, max(2 * (len(spline.c) - DEGREE), 1024)))
    probes = np.r_[0, np.random.default_rng(0).random(999), 1]
    for cells in FORMULA_CELLS:
        track = on_knots(_knots(curve, cells))
        if np.abs(track.position(track.s_of(probes)) - curve(probes)).max() < 1e-11 * track.length:
            break
    if not track.regular:
        track.u_of = monotone(track.s, track.knots.u, ~track.knots.rough)
    return track


def _knots(curve: Curve, cells: int) -> Knots:
    u = np.linspace(0, 1, cells + 1)
    s = np.r_[0, cell_lengths(curve, u).cumsum()]
    kept = np.r_[True, np.diff(s) > 1e-9 * s[-1]]
    kept[np.flatnonzero(kept)[-1]], kept[-1] = False, True
    return Knots(u[kept], s[kept], np.zeros(kept.sum() - 1, dtype=bool))
