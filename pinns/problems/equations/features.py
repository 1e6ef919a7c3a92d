"""Where the data of a system do something narrow or sudden, so that neither a fit nor a reference steps over it."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pinns.numerics.landmarks import probes
from pinns.numerics.resolving import thin_out
from pinns.problems.equations.system import Relation, System
from pinns.problems.functions import TableFunction

NOTABLE = 0.1  # of the range of some data: a smaller bend is left to the error estimate
POINT = 1e-11  # of a coordinate's span: probes this close have closed in on one place
JUMP = 1e-6  # of the range: a change across such a gap
RIM = 1e-4  # of the span. Data such as 1/r may be infinite at an end, which would hide all else
LINES = 5  # along each other coordinate
MOST_BREAKS = 300


@dataclass(frozen=True)
class Features:
    """Of the data along one coordinate."""

    marks: np.ndarray  # rising, from end to end. Between two of them the data are roughly straight
    lengths: np.ndarray  # for each gap between marks: the distance in which that slope would cross the data's range
    breaks: np.ndarray  # jumps, and the corners of short tables

    @staticmethod
    def none(low: float, high: float) -> "Features":
        return Features(np.array([low, high]), np.array([np.inf]), np.array([]))

    def reach(self, start: float, lengths: float) -> float:
        """The far end of the longest interval that crosses no break and is at most so many times any length in it."""
        ahead = self.marks[1:] > start
        ends = np.maximum(self.marks[:-1], start + lengths * self.lengths)[ahead]
        return float(min([self.marks[-1], *ends, *self.breaks[self.breaks > start][:1]]))


def find_features(system: System, relations: Sequence[Relation], c: Mapping[str, float]) -> list[Features]:
    """One for each coordinate."""
    pieces = []
    for relation in relations:
        for text in system.notation.data_in(relation.residual.text, system.variables):
            pieces.append((system.formula(text, relation.label), relation.place))

    def along(axis: int, through: Sequence[float]) -> Callable[[Tensor], Tensor]:
        def data(x: Tensor) -> Tensor:
            rows = [torch.zeros_like(x)]
            for formula, place in pieces:
                at = [torch.full_like(x, place.get(k, value)) for k, value in enumerate(through)]
                if axis not in place:
                    at[axis] = x
                    rows.append(formula(system.scope(at, c, {})))
            return torch.stack(rows)

        return data

    generic = [low + 0.382 * (high - low) for low, high in system.box]  # where no symmetry makes the data vanish
    places = [probes(along(axis, generic), *ends) for axis, ends in enumerate(system.box)]
    found = []
    for axis, x in enumerate(places):
        others = [[generic[k], *_centres(places[k])] if k != axis else [0.0] for k in range(len(places))]
        corners = _table_corners(system, axis)
        x = np.union1d(x, corners)
        rows = torch.cat([along(axis, through)(torch.from_numpy(x)) for through in itertools.product(*others)])
        found.append(_features(x, rows.numpy(), corners))
    return found


def _centres(places: np.ndarray) -> list[float]:
    """A few of the places on which probes closed in. A spot in a plane shows only on a line through its centre."""
    span = places[-1] - places[0]
    tight = places[:-1][np.diff(places) < 1e-6 * span]
    distinct = tight[np.diff(tight, prepend=-np.inf) > RIM * span]
    return distinct[:: len(distinct) // LINES + 1].tolist()


def _table_corners(system: System, axis: int) -> np.ndarray:
    tables = [each for each in system.functions.values() if isinstance(each, TableFunction)]
    knots = [table.knots.numpy() for table in tables if table.axis == system.coordinates[axis]]
    corners, (low, high) = np.unique(np.concatenate([[], *knots])), system.box[axis]
    return corners[(low < corners) & (corners < high)]


def _features(x: np.ndarray, rows: np.ndarray, corners: np.ndarray) -> Features:
    low, high = x[0], x[-1]
    span = high - low
    inside = (x > low + RIM * span) & (x < high - RIM * span)
    x, rows = x[inside], np.nan_to_num(rows[:, inside], nan=0, posinf=0, neginf=0)
    ranges = np.ptp(rows, axis=1, keepdims=True)
    varies = ranges[:, 0] > 1e-12 * np.abs(rows).max(1)
    if not varies.any():
        return Features.none(low, high)
    rows = rows[varies] / ranges[varies]
    jumps = x[:-1][(np.diff(x) < POINT * span) & (np.abs(np.diff(rows)).max(0) > JUMP)]
    breaks = np.union1d(jumps, corners if len(corners) <= MOST_BREAKS else [])
    breaks = breaks[np.diff(breaks, prepend=-np.inf) > 100 * POINT * span]
    kept = thin_out(x, rows, np.array([[NOTABLE]]))
    marks, changes = np.r_[low, x[kept[1:-1]], high], np.abs(np.diff(rows[:, kept])).max(0)
    sloping = (changes > NOTABLE / 10) & (np.diff(marks) > 100 * POINT * span)  # and no jump, which no cell could hold
    return Features(marks, np.where(sloping, np.diff(marks) / (changes + 1e-300), np.inf), breaks)
