"""The picture of a ride."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pinns.problems.measurements import Measurements
from pinns.problems.tracks.track import Track

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORCES = ("normal", "lateral", "longitudinal")


def ride(
    track: Track, table: dict[str, np.ndarray], reference: np.ndarray, measured: Measurements | None, figure: Figure
) -> None:
    """The track coloured by speed, from the side and, unless it lies in a plane, from above; then v and g in time."""
    from matplotlib.collections import LineCollection

    figure.set_size_inches(11, 7)
    grid = figure.add_gridspec(2, 2, left=0.07, right=0.96, bottom=0.07, top=0.95, hspace=0.28, wspace=0.2)
    whole, ridden = track.points[:: 1 + len(track.points) // 4000], np.stack([table[axis] for axis in "xyz"], 1)
    extent = np.ptp(whole, axis=0)
    across = int(extent[1] > extent[0])
    flat = extent[1 - across] <= 1e-6 * track.length
    views = [(grid[0, :], across, 2)] if flat else [(grid[0, 0], across, 2), (grid[0, 1], across, 1 - across)]
    for place, *pair in views:
        axes, path = figure.add_subplot(place), ridden[:: 1 + len(ridden) // 600, pair]
        axes.plot(*whole[:, pair].T, color="0.75", linewidth=1, zorder=0)
        colours = LineCollection(list(np.stack([path[:-1], path[1:]], 1)), linewidth=3, capstyle="round")
        colours.set_array(table["speed"][:: 1 + len(ridden) // 600][1:])
        axes.add_collection(colours)
        axes.plot(*path[0], "ko")
        axes.set(xlabel=f"{'xyz'[pair[0]]} (m)", ylabel="height (m)" if pair[1] == 2 else f"{'xyz'[pair[1]]} (m)")
    figure.colorbar(colours, ax=axes, label="speed (m/s)", fraction=0.05, pad=0.02)
    speed, forces = figure.add_subplot(grid[1, 0]), figure.add_subplot(grid[1, 1])
    speed.plot(table["t"], table["v"], linewidth=2, label="fit")
    speed.plot(table["t"], reference, "k:", label="DOP853")
    if measured and measured.values[1].isfinite().any():
        speed.plot(measured.at[0], measured.values[1], "C1.", label="measured")
    speed.set(xlabel="t (s)", ylabel="v (m/s)")
    for name in FORCES:
        forces.plot(table["t"], table[f"g_{name}"], linewidth=1, label=name)
    forces.set(xlabel="t (s)", ylabel="felt acceleration (g)")
    for axes in (speed, forces):
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=3, frameon=False)
