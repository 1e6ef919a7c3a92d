"""The check and the report of a ride over ranges, by distance."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from pinns.ansatz.swept import STALLED
from pinns.checks.grid import relative_l2
from pinns.checks.outcome import Outcome, worst_case
from pinns.checks.ride import TIMES, FittedRide, add_report, true_ride
from pinns.checks.ride_plots import Spread
from pinns.problems.tracks.train import Ride

GRID_SIZES = {1: 201, 2: 25, 3: 7}  # values of each constant on the map of stalls
REMEDY = "Trains that barely clear a hill are the hardest. Try narrower ranges, or a smaller `residual` in Windows."
APART = 0.02  # of the track's length: stalls farther apart than this are on different hills


def check_ranges(fit: FittedRide, stalls_of: Callable[[np.ndarray], np.ndarray]) -> Outcome:
    """stalls_of(constants [ranges, m]) gives the metres along the track at which each train stalls, or NaN."""
    errors, _, among = worst_case(fit.constants, partial(_compare, fit), _error)
    outcome = Outcome(_error(errors), f"relative L2 of v and t by distance against DOP853{among}", errors=errors)
    ranges = fit.constants.ranges
    axes = {name: np.linspace(*ends, GRID_SIZES[len(ranges)]) for name, ends in ranges.items()}
    members = np.stack(np.meshgrid(*axes.values(), indexing="ij"))
    stalls = stalls_of(members.reshape(len(ranges), -1)).reshape(members.shape[1:])
    middle, *corners = fit.constants.extremes()
    rides = [fit.ride(c) for c in corners]
    outcome.facts = {
        "corners": [{name: c[name] for name in ranges} | _ending(ride) for c, ride in zip(corners, rides, strict=True)],
        "stalls": _parts(dict(zip(ranges, members, strict=True)), stalls, APART * fit.problem.track.length),
    }
    outcome.lines, outcome.remedy = _summary(outcome.facts), REMEDY
    curves = [tuple(ride.state(np.linspace(0, ride.end, TIMES))) for ride in rides]
    add_report(outcome, fit, middle, true_ride(fit, middle, rtol=1e-9), Spread(curves, axes, stalls))
    outcome.lines.insert(0, "the middle of the ranges: " + ", ".join(f"{name} {middle[name]:g}" for name in ranges))
    return outcome


def _error(errors: Mapping[str, float]) -> float:
    return float(np.max([errors["l2_v"], errors["l2_t"], errors["reach"]]))


def _compare(fit: FittedRide, c: dict[str, float]) -> dict[str, float]:
    """Up to where the train finishes, first comes to rest, or is at t_end."""
    ride, truth = fit.ride(c), true_ride(fit, c, rtol=1e-9)
    forward = truth.ride.legs and truth.ride.legs[0].mode["direction"] > 0
    true_end = min([truth.ride.end, *truth.ride.turns]) if forward else 0.0
    (s, v), t = _sampled(ride, ride.end)
    (true_s, true_v), true_t = _sampled(truth.ride, true_end)
    common = np.linspace(truth.s0, min(s[-1], true_s[-1]), TIMES + 1)
    common = (common[1:] + common[:-1]) / 2
    found = np.stack([np.interp(common, s, row) for row in (v, t)])
    l2_v, l2_t = relative_l2(found, np.stack([np.interp(common, true_s, row) for row in (true_v, true_t)])).tolist()
    reach = abs(s[-1] - true_s[-1]) / max(true_s[-1] - truth.s0, 1e-3 * truth.track.length)
    return {"l2_v": l2_v, "l2_t": l2_t, "reach": float(reach)}


def _sampled(ride: Ride, end: float) -> tuple[np.ndarray, np.ndarray]:
    t = np.linspace(0, end, 10 * TIMES)
    return ride.state(t), t


def _ending(ride: Ride) -> dict[str, Any]:
    s, v = ride.state(np.array([ride.end]))[:, 0].tolist()
    return {"outcome": ride.outcome or "still moving", "ride_time": ride.end, "s": s, "v": v}


def _parts(members: Mapping[str, np.ndarray], stalls: np.ndarray, apart: float) -> list[dict[str, Any]]:
    """For each place where trains stall: its extent, their share of the grid, and the bounds of their constants."""
    places = np.sort(stalls[np.isfinite(stalls)])
    parts = []
    for group in np.split(places, np.flatnonzero(np.diff(places) > apart) + 1) if len(places) else []:
        inside = (group[0] <= stalls) & (stalls <= group[-1])
        bounds = {name: [float(values[inside].min()), float(values[inside].max())] for name, values in members.items()}
        parts.append({"s": [float(group[0]), float(group[-1])], "share": float(inside.mean()), "within": bounds})
    return parts


def _summary(facts: Mapping[str, Any]) -> list[str]:
    times = [corner["ride_time"] for corner in facts["corners"] if corner["outcome"] != STALLED]
    which = "of the ranges" if len(times) == len(facts["corners"]) else "that do not stall"
    lines = [f"over the corners {which}, the ride lasts from {min(times):.4g} to {max(times):.4g} s"] if times else []
    for part in facts["stalls"]:
        within = ", ".join(f"{name} {low:.4g} to {high:.4g}" for name, (low, high) in part["within"].items())
        first, last = part["s"]
        lines.append(
            f"STALLS between {first:.4g} and {last:.4g} m: {100 * part['share']:.2g}% of the ranges, within {within}"
        )
    return lines if facts["stalls"] else [*lines, "no train of the ranges stalls"]
