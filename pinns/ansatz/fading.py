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
CUTS = (4.0, 16.0, 64.0)  # the lengths, in cells, that part the bands
FAINT = 1e-7  # a band with less than this share of the data's slope is left out


class FadingData(nn.Module):
    """From the potential [variables, CELLS + 1] at evenly spaced x."""

    rates: Tensor

    def __init__(self, x: np.ndarray, potential: np.ndarray, periodic: bool, speed: float) -> None:
        from scipy.interpolate import CubicSpline

        super().__init__()
        bands = _split_into_bands(potential, periodic)
        kept = np.abs(np.diff(bands)).max((1, 2)) > FAINT * np.abs(np.diff(potential)).max()
        kept[-1] = True
        spline = CubicSpline(x, bands[kept], axis=-1)
        self.orders = nn.ModuleList(Polynomials(spline.derivative(order)) for order in range(3))
        rates = np.array([*(speed / (2 * cut * (x[1] - x[0])) for cut in CUTS), 0.0])
        self.register_buffer("rates", torch.tensor(rates[kept]).view(-1, 1, 1), persistent=False)

    def forward(self, elapsed: Jet, x: Jet) -> Jet:
        bands = x.chain(order(x.value[0]) for order in self.orders)
        age = elapsed * self.rates
        return (bands * (-(age * age)).exp()).linear(lambda channel: channel.sum(0))


def _split_into_bands(potential: np.ndarray, periodic: bool) -> np.ndarray:
    """[bands, variables, places], from short waves to long. They add up to the potential."""
    places = potential.shape[1]
    trend = potential[:, :1] + (potential[:, -1:] - potential[:, :1]) * np.linspace(0, 1, places)
    wave = potential - trend
    if periodic:
        wave = wave[:, :-1]
    else:  # its odd mirror image makes it periodic, with no kink
        wave = np.hstack([wave[:, :-1], -wave[:, :0:-1]])
    wavenumber = 2 * np.pi * np.fft.rfftfreq(wave.shape[1])
    low_passes = [np.exp(-((wavenumber * cut) ** 6)) for cut in CUTS]
    band_passes = -np.diff([np.ones_like(wavenumber), *low_passes, np.zeros_like(wavenumber)], axis=0)
    bands = np.fft.irfft(band_passes[:, None] * np.fft.rfft(wave))
    bands = np.take(bands, range(places), axis=-1, mode="wrap")
    bands[-1] += trend
    return bands
