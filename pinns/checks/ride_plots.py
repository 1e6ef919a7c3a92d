"""The picture of a ride: height, speed and g-forces against distance, beside a plan view and the check."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pinns.checks.ride_forces import AXES, Table, column, seats
from pinns.problems.measurements import Measurements
from pinns.problems.tracks.track import Track
from pinns.problems.tracks.train import Train

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SECTION_COLOURS = {"lift": "C2", "launch": "C1", "brake": "C3"}
SEAT_COLOURS = {"front": "C4", "middle": "C0", "back": "C8"}
MOST_POINTS = 4000  # of a line
MOST_LAPS = 20  # in which sections are marked


class Spread(NamedTuple):
    """Rides over ranges."""

    corners: list[tuple[np.ndarray, np.ndarray]]  # s and v for each corner
    axes: dict[str, np.ndarray]  # a grid of the constants
    stalls: np.ndarray  # on that grid, where the train stalls; NaN if it does not


def ride(
    track: Track,
    train: Train,
    table: Table,
    reference: np.ndarray,
    measured: Measurements | None,
    spread: Spread | None,
    figure: "Figure",
) -> None:
    figure.set_size_inches(13, 8.5)
    margins = {"bottom": 0.06, "top": 0.95}
    stack = figure.add_gridspec(5, 1, left=0.06, right=0.58, hspace=0.12, **margins)
    profiles = list(np.ravel(stack.subplots(sharex=True, squeeze=False)))
    side = figure.add_gridspec(2, 1, left=0.66, right=0.95, hspace=0.22, height_ratios=[3, 2], **margins)
    every = slice(None, None, 1 + len(table["t"]) // MOST_POINTS)
    table = {name: values[every] for name, values in table.items()}
    _profiles(profiles, train, table)
    for s, v in spread.corners if spread else []:
        profiles[1].plot(s, v, color="0.6", linewidth=0.7, zorder=1)
    _mark_sections(profiles, track, train)
    plan(figure.add_subplot(side[0]), track, table)
    if spread is not None and np.isfinite(spread.stalls).any():
        _stalls(figure.add_subplot(side[1]), spread)
    else:
        _check(figure.add_subplot(side[1]), table, reference[every], measured)


def _profiles(panels: list["Axes"], train: Train, table: Table) -> None:
    height, speed, *forces = panels
    height.plot(table["s"], table["z"], "k", linewidth=1.2)
    height.set_ylabel("height (m)")
    speed.plot(table["s"], table["speed"], linewidth=1.5)
    speed.set_ylabel("speed (m/s)")
    for axes, axis in zip(forces, AXES, strict=True):
        for seat in seats(train):
            axes.plot(table["s"], table[column(axis, seat)], SEAT_COLOURS[seat], linewidth=1, label=seat)
        low, high = axes.get_ylim()
        axes.set(ylabel=f"{axis} (g)", ylim=(min(low, -0.1), max(high, 0.1)))
    if len(seats(train)) > 1:
        forces[0].legend(ncols=3, fontsize="small", loc="best", frameon=False)
    forces[-1].set_xlabel("distance along the track (m)")
    for axes in panels:
        axes.grid(linewidth=0.3)


def _mark_sections(panels: list["Axes"], track: Track, train: Train) -> None:
    low, high = panels[0].get_xlim()
    laps = np.arange(low // track.length, high // track.length + 1)[:MOST_LAPS] if track.closed else [0]
    marks = {}
    for section in train.sections:
        for start in np.multiply(laps, track.length):
            for axes in panels:
                ends = start + section.start, start + section.end
                marks[section.kind] = axes.axvspan(*ends, color=SECTION_COLOURS[section.kind], alpha=0.15, linewidth=0)
    panels[0].set_xlim(low, high)
    if marks:
        panels[0].legend(marks.values(), marks, loc="lower center", bbox_to_anchor=(0.5, 0.97), ncols=3, frameon=False)


def plan(axes: "Axes", track: Track, table: Table) -> None:
    """From above, with equal axes. A track in one vertical plane is drawn from the side."""
    from matplotlib.collections import LineCollection

    whole = track.position(np.linspace(0, track.length, MOST_POINTS))
    extent = np.ptp(whole, axis=0)
    is_flat = extent[:2].min() <= 1e-6 * track.length
    pair = [int(extent[1] > extent[0]), 2] if is_flat else [0, 1]
    every = slice(None, None, 1 + len(table["t"]) // 1000)
    path = np.stack([table["xyz"[k]][every] for k in pair], 1)
    axes.plot(*whole[:, pair].T, color="0.75", linewidth=1, zorder=0)
    colours = LineCollection(list(np.stack([path[:-1], path[1:]], 1)), linewidth=3, capstyle="round")
    colours.set_array(table["speed"][every][1:])
    axes.add_collection(colours)
    axes.plot(*path[0], "ko")
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel=f"{'xyz'[pair[0]]} (m)", ylabel="height (m)" if is_flat else "y (m)")
    axes.set_title("from the side" if is_flat else "from above", fontsize="medium")
    axes.figure.colorbar(colours, ax=axes, label="speed (m/s)", fraction=0.05, pad=0.02)


def _check(axes: "Axes", table: Table, reference: np.ndarray, measured: Measurements | None) -> None:
    axes.plot(table["t"], table["v"], linewidth=2, label="fit")
    axes.plot(table["t"], reference, "k:", label="DOP853")
    if measured and measured.values[1].isfinite().any():
        axes.plot(measured.at[0], measured.values[1], "C1.", label="measured")
    axes.set(xlabel="t (s)", ylabel="v (m/s)")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=3, frameon=False)


def _stalls(axes: "Axes", spread: Spread) -> None:
    names, values = list(spread.axes), list(spread.axes.values())
    label = "stalls at (m)"
    if len(names) == 1:
        axes.plot(values[0], spread.stalls, ".")
        axes.set(xlabel=names[0], ylabel=label, xlim=values[0][[0, -1]])
        return
    earliest = np.fmin.reduce(spread.stalls.reshape(len(values[0]), len(values[1]), -1), axis=2)
    axes.figure.colorbar(axes.pcolormesh(values[0], values[1], earliest.T), label=label, fraction=0.05, pad=0.02)
    axes.set(xlabel=names[0], ylabel=names[1])
    axes.set_title("the earliest stall" + "".join(f" for any {name}" for name in names[2:]), fontsize="medium")
