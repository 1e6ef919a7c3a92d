"""The measurements over the fit, and what is left of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from pinns.problems.measurements import Measurements
from pinns.problems.spikes import series

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CURVES = 24
CURVE_POINTS = 600

Predict = Callable[[np.ndarray], np.ndarray]  # points [coordinates, n] -> all that may be measured [names, n]


def measurements(
    data: Measurements, predict: Predict, domain: Mapping[str, tuple[float, float]], figure: Figure
) -> None:
    """A row for each column: a curve for each sensor, or for each time if those are fewer; then the residuals."""
    figure.set_size_inches(11, 3.4 * len(data.rows))
    figure.set_layout_engine("constrained")
    coordinates = list(domain)
    for row, (curves, residuals) in zip(data.rows, figure.subplots(len(data.rows), 2, squeeze=False), strict=True):
        present, name = data.present[row].numpy(), data.names[row]
        at, values = data.at.numpy()[:, present], data.values[row].numpy()[present]
        fitted = predict(at)[row]
        along, sensor = series(at)
        if sensor.max() < MOST_CURVES:
            for number in range(sensor.max() + 1):
                own, colour = sensor == number, f"C{number % 10}"
                line = np.repeat(at[:, own][:, :1], CURVE_POINTS, axis=1)
                line[along] = np.linspace(*domain[coordinates[along]], CURVE_POINTS)
                place = ", ".join(f"{each} = {line[k, 0]:.4g}" for k, each in enumerate(coordinates) if k != along)
                curves.plot(line[along], predict(line)[row], color=colour, linewidth=1, label=place or "fit")
                curves.plot(at[along, own], values[own], ".", color=colour, markersize=4)
                residuals.plot(at[along, own], (values - fitted)[own], ".", color=colour, markersize=4)
            curves.set(xlabel=coordinates[along], ylabel=name)
            curves.legend(fontsize=7, ncols=1 + sensor.max() // 6)
        else:
            _against_each_other(curves, fitted, values, name)
            residuals.plot(at[along], values - fitted, ".", markersize=4)
        residuals.axhline(0, color="k", linewidth=0.5)
        residuals.set(xlabel=coordinates[along], ylabel=f"{name}: measured less fitted")


def _against_each_other(axes: Axes, fitted: np.ndarray, values: np.ndarray, name: str) -> None:
    axes.plot(fitted, values, ".", markersize=4)
    axes.axline((values[0], values[0]), slope=1, color="k", linewidth=0.5)
    axes.set(xlabel=f"{name}, fitted", ylabel=f"{name}, measured")
