"""The integral of the source across each moving cell.

A cell is cut at its collocation points and wherever the source has a feature of its own along x, and each piece takes
its middle. So a narrow source is never missed, and the residual stays continuous as a knot passes a kink in a bed.
"""

from typing import Any

import numpy as np

from pinns.problems.laws.survey import Survey


class SourceIntegrals:
    """From each cell's left knot to its three points and to its right knot: [sourced, time, 4, cell].

    `x` and `q` are the knots [time, knot] and their values. With `slopes` it also gives the derivatives by q at the
    left and right knot [side, sourced, variables, ...], by the cell's place, and by its width.
    """

    def __init__(
        self, survey: Survey, x: np.ndarray, q: np.ndarray, times: np.ndarray, points: np.ndarray, slopes: bool = False
    ) -> None:
        balance, widths, m, n = survey.balance, x[:, 1:] - x[:, :-1], len(q), x.shape[1] - 1
        shares = np.concatenate([[0], points, [1]])
        faces = x[:, :-1, None] + widths[:, :, None] * shares  # [time, cell, 5]
        gradients = ((q[..., 1:] - q[..., :-1]) / widths).reshape(m, -1)
        lefts, left_q = x[:, :-1].ravel(), q[..., :-1].reshape(m, -1)

        def source(places: np.ndarray, cells: np.ndarray, half_width: np.ndarray | None, slopes: bool) -> Any:
            states = left_q.take(cells, 1) + gradients.take(cells, 1) * (places - lefts[cells])
            arguments = (states, places, times[cells // n], half_width)
            return balance.linearised(balance.source, *arguments) if slopes else (balance.source(*arguments), None)

        starts, ends, segments, firsts = _pieces(faces, _cuts(survey, x))
        middles, lengths, cells = (starts + ends) / 2, ends - starts, segments // 4
        values, by_q = source(middles, cells, lengths / 2, slopes)

        def running(values: np.ndarray) -> np.ndarray:
            sums = (
                np.add.reduceat(values * lengths, firsts, axis=-1) if len(firsts) < len(lengths) else values * lengths
            )
            return _RUNNING @ sums.reshape(*values.shape[:-1], 3, n, 4).swapaxes(-1, -2)

        self.values = running(values)
        if slopes:
            whole, right = running(by_q), running(by_q * ((middles - lefts[cells]) / widths.ravel()[cells]))
            self.by_knot = whole - right, right
            # Leibniz: the ends of the integral move, and q at a fixed x changes as the line slides under it.
            at_faces = source(faces.ravel(), np.repeat(np.arange(3 * n), 5), None, False)[0]
            at_faces = at_faces.reshape(-1, 3, n, 5).swapaxes(-1, -2)
            sliding = gradients.reshape(m, 3, 1, n)
            self.by_place = at_faces[:, :, 1:] - at_faces[:, :, :1] - (whole * sliding).sum(1)
            self.by_width = at_faces[:, :, 1:] * shares[1:, None] - (right * sliding).sum(1)


_RUNNING = np.tril(np.ones((4, 4)))


def _cuts(survey: Survey, x: np.ndarray) -> np.ndarray:
    outline, length = survey.source_outline, survey.balance.length
    if not survey.balance.periodic:
        return outline
    first_lap = np.floor((x.min() - outline[0]) / length)
    return np.concatenate([outline[:-1] + length * (first_lap + lap) for lap in range(3)])


def _pieces(faces: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The starts and ends of the pieces, the segment between two faces that each lies in, and each segment's first."""
    starts, ends = faces[..., :-1].ravel(), faces[..., 1:].ravel()
    first_cut = np.searchsorted(cuts, starts, "right")
    counts = 1 + np.maximum(np.searchsorted(cuts, ends, "left") - first_cut, 0)
    segments, firsts = np.repeat(np.arange(len(starts)), counts), np.cumsum(counts) - counts
    next_cut = np.arange(len(segments)) + (first_cut - firsts)[segments]
    piece_starts, piece_ends = cuts.take(next_cut - 1, mode="clip"), cuts.take(next_cut, mode="clip")
    piece_starts[firsts], piece_ends[firsts + counts - 1] = starts, ends
    return piece_starts, piece_ends, segments, firsts
