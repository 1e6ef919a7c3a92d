"""A track whose formulas hold constants that range or are unknown.

It is resampled at Chebyshev points of those constants, and interpolated between them at the same u. That is smooth,
and so differentiable, in the constants.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from torch import Tensor

from pinns.errors import require
from pinns.numerics.chebyshev import polynomials
from pinns.problems.constants import Bounds
from pinns.problems.functions import Keep
from pinns.problems.tracks.frame import unit
from pinns.problems.tracks.sources import FIT, Source, packed, unpacked
from pinns.problems.tracks.track import Track

ORDERS = (5, 7, 9, 13, 17, 25, 33)  # members along each constant
MOST_MEMBERS = 350
TOLERANCE = 1e-5  # of the last Chebyshev coefficient of the tangent
CELLS = 512  # of the guess


class Family:
    """`arc(u)` has s and ds/du, `shape(u)` the height, tangent and curvature, and `guess(s / length)` has u.

    Each gives [members, ...].
    """

    def __init__(self, bounds: Bounds, sizes: Sequence[int], tracks: list[Track]) -> None:
        self.bounds, self.sizes, self.tracks = bounds, sizes, tracks
        self.lengths = np.array([track.length for track in self.tracks])
        u = _merged([track.knots.u for track in self.tracks])
        s = np.stack([track.s_of(u) for track in self.tracks], 1)
        shapes = [
            np.c_[t.height(own), t.tangent(own), t.curvature(own)] for t, own in zip(self.tracks, s.T, strict=True)
        ]
        self.shape = CubicSpline(u, np.stack(shapes, 1))
        self.arc = CubicSpline(u, np.stack([s, CubicSpline(u, s)(u, 1)], 2))
        shares = np.linspace(0, 1, CELLS + 1)
        self.guess = CubicSpline(shares, np.stack([track.u_of(shares * track.length) for track in self.tracks], 1))

    def weights(self, c: Mapping[str, Any], like: Tensor) -> Tensor:
        """[..., members], by which values at the members are interpolated to the constants."""
        found = like.new_ones(1)
        for (name, (low, high)), size in zip(self.bounds.items(), self.sizes, strict=True):
            x = (2 * (c[name] + like.new_zeros(())) - low - high) / (high - low)
            own = polynomials(x, size - 1).movedim(0, -1) @ like.new_tensor(_to_coefficients(size))
            found = (found[..., None] * own[..., None, :]).flatten(-2)
        return found


def kept_family(source: Source, keep: Keep, c: Mapping[str, float], bounds: Bounds) -> Family:
    """The family for a fit. The checkpoint holds the number of its members and their knots."""

    def members(sizes: Sequence[int]) -> list[dict[str, float]]:
        grid = itertools.product(*(_nodes(ends, size) for ends, size in zip(bounds.values(), sizes, strict=True)))
        return [{**c, **dict(zip(bounds, member, strict=True))} for member in grid]

    def resampled() -> dict[str, Any]:
        sizes = [_size(source, c, name, ends) for name, ends in bounds.items()]
        require(
            np.prod(sizes) <= MOST_MEMBERS,
            f"the track changes too much over the bounds of {' and '.join(bounds)}; narrow them or fix one",
        )
        return {"sizes": sizes, "knots": [packed(source.resample(member, FIT)) for member in members(sizes)]}

    saved = keep("family", resampled)
    pairs = zip(members(saved["sizes"]), saved["knots"], strict=True)
    return Family(bounds, saved["sizes"], [source.track(member, unpacked(knots)) for member, knots in pairs])


def _nodes(ends: Sequence[float], size: int) -> list[float]:
    return np.interp(np.polynomial.chebyshev.chebpts2(size), (-1, 1), ends).tolist()


def _to_coefficients(size: int) -> np.ndarray:
    return np.linalg.inv(np.polynomial.chebyshev.chebvander(np.polynomial.chebyshev.chebpts2(size), size - 1))


def _size(source: Source, c: Mapping[str, float], name: str, ends: Sequence[float]) -> int:
    """The fewest members that hold the directions of the track's chords while this one constant varies."""
    u = np.linspace(0, 1, 8 * CELLS + 1)
    for size in ORDERS:
        chords = np.stack([unit(np.diff(source.curve({**c, name: value})(u), axis=0)) for value in _nodes(ends, size)])
        last = np.tensordot(_to_coefficients(size)[-2:], chords, 1)
        if np.abs(last).max((0, 2)).mean() < TOLERANCE:
            break
    return size


def _merged(grids: list[np.ndarray]) -> np.ndarray:
    """The finest of the grids at each place. They come of halving the same cells, so they share their knots."""
    return np.unique(np.concatenate(grids))
