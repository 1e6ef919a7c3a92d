"""Where the data of a system do something narrow or sudden, so that neither a fit nor a reference steps over it."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pinns.numerics.landmarks import probes
from pinns.numerics.resolving import Data, thin_out
from pinns.problems.equations.system import Relation, System
from pinns.problems.functions import TableFunction

NOTABLE = 0.1  # of the range of some data: a smaller bend is left to the error estimate
POINT = 1e-11  # of a coordinate's span: probes this close have closed in on one place
JUMP = 1e-6  # of the range: a change across such a gap
RIM = 1e-4  # of the span. Data such as 1/r may be infinite at an end, which would hide all else
LINES = 5  # along each other coordinate
BEND = 1e-5  # of the range: a row of a table that lies this near to the line through its neighbours is no corner
BESIDE = 1e-3  # of the gap between two rows: where the slopes on either side of a row are taken
FEW_BREAKS = 24


@dataclass(frozen=True)
class Features:
    """Of the data along one coordinate."""

    marks: np.ndarray  # rising, from end to end. Between two of them the data are roughly straight
    lengths: np.ndarray  # for each gap between marks: the distance in which that slope would cross the data's range
    jumps: np.ndarray
    breaks: np.ndarray  # the jumps, and the corners of tables

    @staticmethod
    def none(low: float, high: float) -> "Features":
        return Features(np.array([low, high]), np.array([np.inf]), np.array([]), np.array([]))

    @property
    def is_rough(self) -> bool:
        """Whether the data break again and again, as measured ones do."""
        return len(self.breaks) > FEW_BREAKS

    def next_break(self, start: float) -> float:
        """Or else the far end."""
        k = self.breaks.searchsorted(start, "right")
        return float(self.breaks[k] if k < len(self.breaks) else self.marks[-1])

    def reach(self, start: float, lengths: float) -> float:
        """The far end of the longest interval that crosses no break and is at most so many times any length in it."""
        stop = self.next_break(start)
        ahead = slice(self.marks.searchsorted(start, "right") - 1, self.marks.searchsorted(stop))
        return float(np.maximum(self.marks[ahead], start + lengths * self.lengths[ahead]).min(initial=stop))

    def step(self, start: float, length: float, lengths: float) -> float:
        """The same for a step of about this length, which leaves no sliver before the next break."""
        stop, length = self.next_break(start), min(length, self.reach(start, lengths) - start)
        return stop if stop - start <= 1.1 * length else start + min(length, (stop - start) / 2)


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
                    rows.append(formula(system.scope(at, {**c, **_looked_up(system, at)}, {})))
            return torch.stack(rows)

        return data

    generic = [low + 0.382 * (high - low) for low, high in system.box]  # where no symmetry makes the data vanish
    places = [probes(along(axis, generic), *ends) for axis, ends in enumerate(system.box)]
    found = []
    for axis, x in enumerate(places):
        others = [[generic[k], *_centres(places[k])] if k != axis else [0.0] for k in range(len(places))]
        data = partial(_stacked, [along(axis, through) for through in itertools.product(*others)])
        found.append(_features(data, x, _table_rows(system, axis)))
    return found


def _looked_up(system: System, at: Sequence[Tensor]) -> dict[str, Tensor]:
    """The values of the tables, by NumPy. The probes would else close in on every row, whose place is known."""
    scope = system.scope([x.numpy() for x in at], {}, {})
    return {name: torch.from_numpy(scope[name]) for name in _tables(system)}


def _tables(system: System) -> dict[str, TableFunction]:
    return {name: each for name, each in system.functions.items() if isinstance(each, TableFunction)}


def _stacked(lines: Sequence[Callable[[Tensor], Tensor]], x: np.ndarray) -> np.ndarray:
    rows = torch.cat([line(torch.from_numpy(x)) for line in lines]).numpy()
    return np.nan_to_num(rows, nan=0, posinf=0, neginf=0)


def _centres(places: np.ndarray) -> list[float]:
    """A few of the places on which probes closed in. A spot in a plane shows only on a line through its centre."""
    span = places[-1] - places[0]
    tight = places[:-1][np.diff(places) < 1e-6 * span]
    distinct = tight[np.diff(tight, prepend=-np.inf) > RIM * span]
    return distinct[:: len(distinct) // LINES + 1].tolist()


def _table_rows(system: System, axis: int) -> np.ndarray:
    knots = [table.knots.numpy() for table in _tables(system).values() if table.axis == system.coordinates[axis]]
    places, (low, high) = np.unique(np.concatenate([[], *knots])), system.box[axis]
    margin = 100 * POINT * (high - low)
    places = places[(low + margin < places) & (places < high - margin)]
    return places[np.diff(places, prepend=-np.inf) > margin]


def _corners(data: Data, places: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """Those of the places at which data of range one bend or jump."""
    gaps = np.diff(np.r_[ends[0], places, ends[1]])
    side = BESIDE * np.minimum(gaps[1:], gaps[:-1])
    turns = np.abs(data(places - side) - 2 * data(places) + data(places + side)).max(0) / side
    return places[turns * np.maximum(gaps[1:], gaps[:-1]) / 2 > BEND]


def _features(data: Data, probed: np.ndarray, listed: np.ndarray) -> Features:
    """`listed` has the places of the rows of all tables."""
    low, high = probed[0], probed[-1]
    span = high - low
    x = np.unique(np.r_[probed, listed, np.nextafter(listed, -np.inf)])
    x = x[(x > low + RIM * span) & (x < high - RIM * span)]
    rows = data(x)
    ranges = np.ptp(rows, axis=1, keepdims=True)
    varies = ranges[:, 0] > 1e-12 * np.abs(rows).max(1)
    if not varies.any():
        return Features.none(low, high)
    rows = rows[varies] / ranges[varies]
    jumps = x[1:][(np.diff(x) < POINT * span) & (np.abs(np.diff(rows)).max(0) > JUMP)]
    breaks = np.union1d(jumps, _corners(lambda at: data(at)[varies] / ranges[varies], listed, (low, high)))
    breaks = breaks[np.diff(breaks, prepend=-np.inf) > 100 * POINT * span]
    jumps = breaks[np.unique(breaks.searchsorted(jumps, "right") - 1)]
    kept = thin_out(x, rows, np.array([[NOTABLE]]))
    marks, changes = np.r_[low, x[kept[1:-1]], high], np.abs(np.diff(rows[:, kept])).max(0)
    sloping = (changes > NOTABLE / 10) & (np.diff(marks) > 100 * POINT * span)  # and no jump, which no cell could hold
    return Features(marks, np.where(sloping, np.diff(marks) / (changes + 1e-300), np.inf), jumps, breaks)
