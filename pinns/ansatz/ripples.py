"""The part of the initial potential that has no jump, as a function that grows smoother with time.

Fine detail soon moves away, and a network would spend itself cancelling it where it was. So the data are
split into bands of wavelength, and each fades once waves have crossed it. Only the longest band stays.
"""

import numpy as np
import torch
from torch import Tensor, nn

from pinns.numerics.jets import Jet
from pinns.numerics.piecewise import Polynomials

CELLS = 4096
CUTS = (4.0, 16.0, 64.0)  # in cells


class Ripples(nn.Module):
    """From the potential [variables, CELLS + 1] at evenly spaced x."""

    rates: Tensor

    def __init__(self, x: np.ndarray, potential: np.ndarray, periodic: bool, speed: float) -> None:
        from scipy.interpolate import CubicSpline

        super().__init__()
        trend = potential[:, :1] + (potential[:, -1:] - potential[:, :1]) * np.linspace(0, 1, len(x))
        wave = potential - trend
        wave = wave[:, :-1] if periodic else np.hstack([wave[:, :-1], -wave[:, :0:-1]])
        number = 2 * np.pi * np.fft.rfftfreq(wave.shape[1])
        passed = [np.ones_like(number), *(np.exp(-((number * cut) ** 6)) for cut in CUTS), np.zeros_like(number)]
        bands = np.fft.irfft(-np.diff(passed, axis=0)[:, None] * np.fft.rfft(wave))
        bands = np.take(bands, range(len(x)), axis=-1, mode="wrap")
        bands[-1] += trend
        kept = np.abs(np.diff(bands)).max((1, 2)) > 1e-7 * np.abs(np.diff(potential)).max()
        kept[-1] = True
        spline = CubicSpline(x, bands[kept], axis=-1)
        self.orders = nn.ModuleList(Polynomials(spline.derivative(order)) for order in range(3))
        rates = np.array([*(speed / (2 * cut * (x[1] - x[0])) for cut in CUTS), 0.0])
        self.register_buffer("rates", torch.tensor(rates[kept]).view(-1, 1, 1), persistent=False)

    def forward(self, elapsed: Jet, x: Jet) -> Jet:
        potential, slope, bend = self.orders
        at = x.value[0]
        bands = x.chain(potential(at), slope(at), lambda: bend(at))
        age = elapsed * self.rates
        return (bands * (-(age * age)).exp()).linear(lambda channel: channel.sum(0))
