"""The ride report, and its check by DOP853 on the true track."""

from __future__ import annotations

from functools import partial
from typing import Any, Protocol

import numpy as np
import torch

from pinns.ansatz.geometry import Geometry, Surrogate
from pinns.ansatz.timeline import Timeline
from pinns.ansatz.trajectory import Trajectory
from pinns.checks import ride_plots as plots
from pinns.checks.grid import Fit, relative_l2
from pinns.checks.outcome import Outcome, worst_case
from pinns.numerics.piecewise import in_chunks
from pinns.problems.measurements import Measurements
from pinns.problems.tracks import car
from pinns.problems.tracks.track import Track

TIMES = 2001
PER_WINDOW = 40


class RideFit(Fit, Protocol):
    track: Track
    geometry: Geometry
    timeline: Timeline[Trajectory]
    measurements: Measurements | None
    s0: float
    t_end: float
    marches: bool

    @property
    def outcome(self) -> str | None: ...

    def observe(self, points: torch.Tensor) -> torch.Tensor: ...


def check_ride(model: RideFit) -> Outcome:
    (errors, truth), c, among = worst_case(model.constants, partial(_compare, model), lambda found: _error(found[0]))
    end, track = model.timeline.current.end, model.track
    table = _table(model, np.linspace(0, end, max(TIMES, PER_WINDOW * len(model.timeline.windows))), c)
    turns = [window.start for window in model.timeline.windows if window.entry.event == car.TURNED]
    if not model.timeline.current.entry.mode:  # one network turns without a new window
        moving = np.abs(table["v"]) > 1e-3 * np.abs(table["v"]).max()
        turns = table["t"][moving][1:][np.diff(np.sign(table["v"][moving])) != 0].tolist()
    events = [(t, car.TURNED) for t in turns] + ([(end, model.outcome)] if model.outcome else [])
    peaks = {name: [float(table[f"g_{name}"].min()), float(table[f"g_{name}"].max())] for name in plots.FORCES}
    facts: dict[str, Any] = {
        "outcome": model.outcome or "still moving",
        "events": [{"t": t, "event": event} for t, event in events],
        "ride_time": end,
        "distance": float(table["distance"][-1]),
        "top_speed": float(table["speed"].max()),
        "peak_g": float(np.sqrt(sum(table[f"g_{name}"] ** 2 for name in plots.FORCES)).max()),
        "g_range": peaks,
        "energy_balance": _energy_balance(table, c),
        "track": track.facts,
    }
    return Outcome(
        _error(errors),
        f"relative L2 of v against DOP853{among}",
        errors=errors,
        facts=facts,
        lines=_summary(facts, len(turns)),
        table=table,
        draw=partial(plots.ride, track, table, truth.state(table["t"])[1], model.measurements),
        remedy=_remedy(model, truth),
    )


def _error(errors: dict[str, float]) -> float:
    return float(np.max([errors["l2_v"], errors["ride_time"]]))


def _compare(model: RideFit, c: dict[str, float]) -> tuple[dict[str, float], car.Ride]:
    truth, end = car.classical_ride(model.track, model.s0, model.t_end, c), model.timeline.current.end
    t = np.linspace(0, min(end, truth.end), TIMES)
    found = in_chunks(model.observe, model.constants.points(c, torch.from_numpy(t))).cpu().numpy()
    distance, v = relative_l2(found, truth.state(t) - [[model.s0], [0]]).tolist()
    return {"l2_v": v, "l2_distance": distance, "ride_time": abs(end - truth.end) / (max(end, truth.end) or 1)}, truth


def _table(model: RideFit, t: np.ndarray, c: dict[str, float]) -> dict[str, np.ndarray]:
    points = model.constants.points(c, torch.from_numpy(t))
    (distance, v), (u, _) = (in_chunks(function, points).cpu().numpy() for function in (model.observe, model))
    s = model.track.onto(distance + model.s0)
    forces = felt(model.track, s, v, c)
    return {
        "t": t,
        **{name: np.full_like(t, c[name]) for name in model.constants.ranges},
        "u": u,
        "v": v,
        "distance": distance,
        **dict(zip("xyz", model.track.position(s).T, strict=True)),
        "speed": np.abs(v),
        **{f"g_{name}": force for name, force in zip(plots.FORCES, forces, strict=True)},
    }


def felt(track: Track, s: np.ndarray, v: np.ndarray, c: dict[str, float]) -> list[np.ndarray]:
    """What an accelerometer in the car reads, in g: up through the seat, to the left, and forward."""
    forward, left, up = track.frame(s)
    slope = forward[:, 2]
    held = (v == 0) & (np.abs(slope) <= c["friction"])
    along = np.where(held, 0, car.acceleration(slope, v, np.sign(np.where(v == 0, -slope, v)), c))
    force = (along[:, None] * forward + v[:, None] ** 2 * track.position(s, nu=2)) / c["g"] + [0, 0, 1]
    return [(force * axis).sum(1) for axis in (up, left, forward)]


def _energy_balance(table: dict[str, np.ndarray], c: dict[str, float]) -> float:
    """The largest drift of kinetic + potential + lost energy, as a share of the largest kinetic energy."""
    from scipy.integrate import cumulative_simpson

    t, v = table["t"], table["v"]
    if not v.any() or t[-1] == 0:
        return 0.0
    lost = cumulative_simpson(-v * car.acceleration(0, v, np.sign(v), c), x=t, initial=0)
    energy = v**2 / 2 + c["g"] * table["z"] + lost
    return float(np.abs(energy - energy[0]).max() / (v**2 / 2).max())


def _summary(facts: dict[str, Any], turns: int) -> list[str]:
    track = "track: {length:.6g} m long, with {up} up"
    if "points" in facts["track"]:
        track += "; {distance_rms:.2g} m from its {points} points (at most {distance_max:.2g} m)"
    ending = "{outcome} at t = {ride_time:.6g} s, {distance:.6g} m along the track from its start"
    return [
        track.format(**facts["track"]),
        ending.format(**facts) + (f"; turned round {turns} time(s)" if turns else ""),
        "top speed {top_speed:.4g} m/s, peak {peak_g:.3g} g, energy balance {energy_balance:.1e}".format(**facts),
    ]


def _remedy(model: RideFit, truth: car.Ride) -> str:
    if truth.outcome != model.outcome:
        start = f"DOP853 has the car {truth.outcome or 'still moving'} at t = {truth.end:.6g}. "
    else:
        start = ""
    if isinstance(model.geometry, Surrogate):
        return start + "Try geometry: exact, or a larger surrogate."
    if not model.marches:
        return start + "One network has its limits: try a larger width or a smaller t_end."
    return start + "Try more smoothing, or a smaller `residual` in pinns.callbacks.Windows."
