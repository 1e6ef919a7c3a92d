"""The picture of an estimate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from pinns.ansatz.estimate.bands import Bands

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_MARKS = 2000  # of the places and times at which something was measured


def estimate(bands: Bands, maps: Mapping[str, np.ndarray], figure: Figure) -> None:
    """A row for each unknown function, then one for each variable. `maps` are [value and standard error, t, x]."""
    layout = [[label, label] for label in bands.functions] + [[f"{name} ", f"{name} error"] for name in maps]
    figure.set_size_inches(11, 2.6 * len(layout) + 0.4)
    figure.set_layout_engine("constrained")
    panels = figure.subplot_mosaic(layout)  # type: ignore[arg-type]
    for label in bands.functions:
        _function(panels[label], bands, label)
    mesh, readings = bands.field.mesh, bands.estimation.readings
    extent, stride = (0, mesh.t_end, *mesh.x_range), 1 + len(readings.t) // MOST_MARKS
    for name, (value, error) in maps.items():
        left, right = panels[f"{name} "], panels[f"{name} error"]
        for axes, image, colours in ((left, value, "viridis"), (right, error, "magma_r")):
            top = np.nanquantile(image, 1 if axes is left else 0.98)  # or a front's error would hide all others
            figure.colorbar(axes.imshow(image.T, colours, origin="lower", extent=extent, aspect="auto", vmax=top))
            axes.set(xlabel="t", ylabel="x")
        left.set_title(name, fontsize=10)
        right.set_title(f"standard error of {name}; dots are measurements", fontsize=10)
        right.plot(readings.t[::stride], readings.x[::stride], ".", color="C0", markersize=1.5)


def _function(axes: Axes, bands: Bands, label: str) -> None:
    (at, value, error), axis = bands.curve(label), bands.functions[label].axis
    axes.plot(at, value, label="estimate")
    axes.fill_between(at, value - 2 * error, value + 2 * error, alpha=0.25, linewidth=0, label="two standard errors")
    places = np.unique(getattr(bands.estimation.readings, axis))[:MOST_MARKS]
    axes.plot(places, 0 * places + 0.02, "k|", transform=axes.get_xaxis_transform(), label="measurements")
    axes.set(xlabel=axis, ylabel=label, xlim=(at[0], at[-1]))
    axes.legend(fontsize=8)
