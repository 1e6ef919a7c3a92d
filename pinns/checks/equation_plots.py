"""Pictures of a solution in one, two or three coordinates: a row of panels for each variable."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 8
SLICES = (0.0, 0.5, 1.0)  # along time; along a coordinate in space, whose ends are often zero, they move inward
PROFILES = (0.0, 0.25, 0.5, 0.75, 1.0)


class View(NamedTuple):
    coordinates: list[str]
    variables: list[str]
    time: int | None
    edges: list[np.ndarray]  # of the cells along each coordinate; values are at their middles
    ranging: dict[str, float]

    def middles(self, axis: int) -> np.ndarray:
        return (self.edges[axis][1:] + self.edges[axis][:-1]) / 2

    def cut(self, axis: int, share: float) -> tuple[int, str]:
        """The cell that lies this far along an axis, and words for it."""
        low, high = self.edges[axis][[0, -1]]
        share = share if axis == self.time else 0.2 + 0.6 * share
        k = int(np.abs(self.middles(axis) - low - share * (high - low)).argmin())
        return k, f"{self.coordinates[axis]} = {self.middles(axis)[k]:.4g}"


def draw(view: View, found: np.ndarray, reference: np.ndarray | None, figure: Figure) -> None:
    panels = {1: _curves, 2: _maps, 3: _slices}[len(view.coordinates)]
    names, columns = view.variables[:MOST_ROWS], len(view.coordinates) + (reference is not None)
    figure.set_size_inches(max(4.4 * columns, 8), 3.2 * len(names) + 0.3)
    figure.set_layout_engine("constrained")
    for k, row in enumerate(figure.subplots(len(names), columns, squeeze=False)):
        panels(view, row, names[k], found[k], None if reference is None else reference[k])
    notes = [f"{name} = {value:.4g}" for name, value in view.ranging.items()]
    if len(names) < len(view.variables):
        notes.append(f"the first {len(names)} of {len(view.variables)} variables")
    if notes:
        figure.suptitle(", ".join(notes))


def _curves(view: View, row: Any, name: str, found: np.ndarray, reference: np.ndarray | None) -> None:
    x = view.middles(0)
    row[0].plot(x, found, label="fit")
    row[0].set(xlabel=view.coordinates[0], ylabel=name)
    if reference is not None:
        row[0].plot(x, reference, "k:", label="reference")
        row[0].legend()
        row[1].plot(x, found - reference)
        row[1].set(xlabel=view.coordinates[0], ylabel=f"error of {name}")


def _maps(view: View, row: Any, name: str, found: np.ndarray, reference: np.ndarray | None) -> None:
    _map(view, row[0], (0, 1), found, name)
    axis = 1 if view.time is None else view.time
    for share in PROFILES:
        k, label = view.cut(axis, share)
        row[1].plot(view.middles(1 - axis), found.take(k, axis), label=label)
        if reference is not None:
            row[1].plot(view.middles(1 - axis), reference.take(k, axis), "k:", linewidth=1)
    row[1].set(xlabel=view.coordinates[1 - axis], ylabel=name)
    row[1].legend(fontsize="small")
    if reference is not None:
        row[1].set_title("dotted: the reference", fontsize="medium")
        _map(view, row[2], (0, 1), found - reference, f"error of {name}", is_error=True)


def _slices(view: View, row: Any, name: str, found: np.ndarray, reference: np.ndarray | None) -> None:
    axis = 2 if view.time is None else view.time
    across, up = (k for k in range(3) if k != axis)
    for axes, share in zip(row, SLICES, strict=False):
        k, label = view.cut(axis, share)
        _map(view, axes, (across, up), found.take(k, axis), f"{name} at {label}")
    if reference is not None:
        _map(view, row[3], (across, up), (found - reference).take(k, axis), f"error at {label}", is_error=True)


def _map(view: View, axes: Any, plane: tuple[int, int], values: np.ndarray, title: str, is_error: bool = False) -> None:
    across, up = plane
    most = np.abs(np.nan_to_num(values)).max() or 1
    colours = {"cmap": "RdBu_r", "vmin": -most, "vmax": most} if is_error else {}
    axes.figure.colorbar(axes.pcolormesh(view.edges[across], view.edges[up], values.T, **colours))
    axes.set(xlabel=view.coordinates[across], ylabel=view.coordinates[up])
    axes.set_title(title, fontsize="medium")
