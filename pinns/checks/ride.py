"""The check of a ride, by DOP853 on a track that is resampled for it alone, and the report."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from pinns.checks import ride_forces as forces
from pinns.checks import ride_plots as plots
from pinns.checks.grid import relative_l2
from pinns.checks.outcome import Outcome, worst_case
from pinns.checks.ride_summary import summary
from pinns.problems.constants import Constants
from pinns.problems.measurements import Measurements
from pinns.problems.tracks.problem import RideProblem
from pinns.problems.tracks.track import Track
from pinns.problems.tracks.train import TURNED, Ride, Train, on_spline
from pinns.references.ride import classical_ride

TIMES = 2001  # at which the error is taken
ROWS_PER_SECOND, MOST_ROWS = 100, 100_001  # of the table, which must show short peaks of g


class FittedRide(Protocol):
    problem: RideProblem
    constants: Constants
    measurements: Measurements | None
    t_end: float

    @property
    def equation(self) -> Train: ...

    def ride(self, c: Mapping[str, float]) -> Ride:
        """The fit's own ride for these constants."""


class Truth(NamedTuple):
    track: Track
    s0: float
    ride: Ride


def true_ride(fit: FittedRide, c: Mapping[str, float], rtol: float = 1e-12) -> Truth:
    track = fit.problem.own_track(c)
    s0 = fit.problem.start_on(track)
    return Truth(track, s0, classical_ride(fit.equation, track, s0, fit.t_end, c, rtol))


def check_ride(fit: FittedRide, remedy: str) -> Outcome:
    (errors, truth), c, among = worst_case(fit.constants, partial(_compare, fit), lambda case: _error(case[0]))
    ride = fit.ride(c)
    if truth.ride.outcome != ride.outcome:
        remedy = f"DOP853 has the car {truth.ride.outcome or 'still moving'} at t = {truth.ride.end:.6g}. {remedy}"
    outcome = Outcome(_error(errors), f"relative L2 of v against DOP853{among}", errors=errors, remedy=remedy)
    add_report(outcome, fit, c, truth)
    return outcome


def _error(errors: dict[str, float]) -> float:
    return float(np.max([errors["l2_v"], errors["ride_time"]]))


def _compare(fit: FittedRide, c: dict[str, float]) -> tuple[dict[str, float], Truth]:
    ride, truth = fit.ride(c), true_ride(fit, c)
    ends = ride.end, truth.ride.end
    t = np.linspace(0, min(ends), TIMES)
    start = [[truth.s0], [0]]
    distance, v = relative_l2(ride.state(t) - start, truth.ride.state(t) - start).tolist()
    return {"l2_v": v, "l2_distance": distance, "ride_time": float(np.ptp(ends)) / (max(ends) or 1)}, truth


def add_report(
    outcome: Outcome, fit: FittedRide, c: Mapping[str, float], truth: Truth, spread: plots.Spread | None = None
) -> None:
    """The table, the facts, the summary and the picture of the fit's ride for these constants."""
    ride, track = fit.ride(c), truth.track
    train = on_spline(fit.equation, track)
    t = np.linspace(0, ride.end, int(np.clip(ROWS_PER_SECOND * ride.end + 1, TIMES, MOST_ROWS)))
    table = {"t": t, **{name: np.full_like(t, c[name]) for name in fit.constants.ranges}}
    table |= forces.ride_table(train, track, ride, t, truth.s0, c, fit.problem.heartline)
    events = [(time, TURNED) for time in ride.turns or _turns(table)]
    if ride.outcome:
        events.append((ride.end, ride.outcome))
    peaks = forces.peaks(table, train, track, forces.leg_of(ride, t))
    felt = np.array([[table[forces.column(axis, seat)] for axis in forces.AXES] for seat in forces.seats(train)])
    facts: dict[str, Any] = {
        "outcome": ride.outcome or "still moving",
        "events": [{"t": time, "event": event} for time, event in events],
        "ride_time": ride.end,
        "distance": float(table["distance"][-1]),
        "top_speed": float(table["speed"].max()),
        "peak_g": float(np.linalg.norm(felt, axis=1).max()),
        "g_range": {axis: [peaks[axis][end]["value"] for end in ("min", "max")] for axis in forces.AXES},
        "peaks": peaks,
        "g_held": forces.held(table, train),
        "crests": forces.crests(table, track),
        "sections": forces.passages(train, ride),
        "energy_balance": forces.energy_balance(train, track, ride, t, c),
        "track": track.facts | {"corners": [(start + end) / 2 for start, end in track.inner_corners()]},
    }
    outcome.facts, outcome.table = facts | outcome.facts, table
    outcome.lines = summary(facts, len(train.offsets) > 1) + outcome.lines
    reference = np.where(t <= truth.ride.end, truth.ride.state(t)[1], np.nan)
    outcome.draw = partial(plots.ride, track, train, table, reference, fit.measurements, spread)


def _turns(table: forces.Table) -> list[float]:
    """Those of one network, which turns without a new window."""
    moving = table["speed"] > 1e-3 * table["speed"].max()
    return table["t"][moving][1:][np.diff(np.sign(table["v"][moving])) != 0].tolist()
