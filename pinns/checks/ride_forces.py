"""What the riders feel: the table of a ride, and the figures that an engineer takes from it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pinns.problems.tracks.resampling import runs
from pinns.problems.tracks.track import Track
from pinns.problems.tracks.train import Ride, Train

Table = dict[str, np.ndarray]

AXES = ("normal", "lateral", "longitudinal")
LEVELS = {
    "normal": (-1.5, -1, -0.5, 0, 2, 3, 4, 5, 6),
    "lateral": (-2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2),
    "longitudinal": (-2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2),
}
ROLL_STEP = 0.25  # metres, of the differences that give the turning of the car's up; a wheelbase is longer
LEAST_CREST = 0.02  # of the height of the whole ride


def seats(train: Train) -> dict[str, float]:
    """The offset of each seat from the middle of the train."""
    if len(train.offsets) == 1:
        return {"middle": 0.0}
    return {"front": train.offsets[0], "middle": 0.0, "back": train.offsets[-1]}


def column(axis: str, seat: str) -> str:
    return f"g_{axis}" if seat == "middle" else f"g_{axis}_{seat}"


def leg_of(ride: Ride, t: np.ndarray) -> np.ndarray:
    return np.searchsorted([leg.end for leg in ride.legs], t)


def accelerations(train: Train, ride: Ride, t: np.ndarray, c: Mapping[str, float]) -> np.ndarray:
    """dv/dt by the ride's own forces, in the mode of each moment."""
    (s, v), legs, found = ride.state(t), leg_of(ride, t), np.zeros(len(t))
    order = np.argsort(legs, kind="stable")
    for leg, rows in zip(ride.legs, np.split(order, np.bincount(legs).cumsum()), strict=False):
        values = {**c, **leg.mode}
        if len(rows):
            found[rows] = train.governed(train.free(train.motion(t[rows], s[rows], v[rows], values)), values)
    return found


def felt(track: Track, s: np.ndarray, v: np.ndarray, along: np.ndarray, g: float, heartline: float) -> np.ndarray:
    """What an accelerometer `heartline` metres above the track reads [3, n], in g: up, to the left and forward."""
    on = track.onto(s)
    forward, left, up = track.frame(on)
    first, second = forward, track.curvature(on)  # derivatives of its place by s
    if heartline:
        step = min(ROLL_STEP, track.length / 1000)
        centre = on if track.closed else on.clip(step, track.length - step)
        behind, here, ahead = (track.frame(track.onto(centre + shift))[2] for shift in (-step, 0, step))
        first = first + heartline * (ahead - behind) / (2 * step)
        second = second + heartline * (ahead - 2 * here + behind) / step**2
    force = (along[:, None] * first + v[:, None] ** 2 * second) / g + [0, 0, 1]
    found = np.stack([(force * axis).sum(1) for axis in (up, left, forward)])
    for start, end in track.corners:
        found[:, (start < on) & (on < end)] = np.nan
    return found


def ride_table(
    train: Train, track: Track, ride: Ride, t: np.ndarray, s0: float, c: Mapping[str, float], heartline: float
) -> Table:
    (s, v), along = ride.state(t), accelerations(train, ride, t, c)
    table = {"u": track.u_of(track.onto(s)).clip(0, 1), "v": v, "distance": s - s0}
    table |= dict(zip("xyz", track.position(track.onto(s)).T, strict=True))
    table["speed"] = np.abs(v)
    for seat, offset in sorted(seats(train).items(), key=lambda item: item[0] != "middle"):
        forces = _bridged(felt(track, s + offset, v, along, c["g"], heartline))
        table |= {column(axis, seat): force for axis, force in zip(AXES, forces, strict=True)}
    table["s"] = s
    for axis in AXES:
        table[f"jerk_{axis}"] = _jerk(t, table[f"g_{axis}"], leg_of(ride, t))
    return table


def _bridged(forces: np.ndarray) -> np.ndarray:
    """With the moments in a corner, where the force has no finite value, filled in from those beside them."""
    known = np.flatnonzero(np.isfinite(forces[0]))
    if not len(known):
        return np.zeros_like(forces)
    return np.stack([np.interp(np.arange(len(row)), known, row[known]) for row in forces])


def _jerk(t: np.ndarray, force: np.ndarray, legs: np.ndarray) -> np.ndarray:
    """In g/s. The steps at events, as when a launch begins, are left out."""
    within = (legs[1:] == legs[:-1]) & (np.diff(t) > 0)
    if not within.any():
        return np.zeros_like(t)
    return np.interp(t, (t[1:] + t[:-1])[within] / 2, np.diff(force)[within] / np.diff(t)[within])


def peaks(table: Table, train: Train, track: Track, legs: np.ndarray) -> dict[str, Any]:
    """For each axis the lowest and the highest force over the seats, and the largest jerk, each with its place."""
    names = list(seats(train))

    def largest(values: np.ndarray, score: np.ndarray) -> dict[str, Any]:
        seat, row = np.unravel_index(score.argmax(), score.shape)
        place = float(track.onto(table["s"][row]))
        return {"value": float(values[seat, row]), "seat": names[seat], "s": place, "t": float(table["t"][row])}

    found = {}
    for axis in AXES:
        forces = np.stack([table[column(axis, seat)] for seat in names])
        jerks = np.stack([_jerk(table["t"], force, legs) for force in forces])
        found[axis] = {
            "min": largest(forces, -forces),
            "max": largest(forces, forces),
            "jerk": largest(jerks, abs(jerks)),
        }
    return found


def held(table: Table, train: Train) -> dict[str, list[dict[str, float]]]:
    """For each level that is reached, the longest time for which any seat stays beyond it, and its total there."""
    step = table["t"][1] - table["t"][0]
    found: dict[str, list[dict[str, float]]] = {axis: [] for axis in AXES}
    for axis, levels in LEVELS.items():
        for level in levels:
            side = 1 if level > 0 else -1
            beyond = [side * (table[column(axis, seat)] - level) > 1e-6 for seat in seats(train)]
            spans = [[min(end, len(rows) - 1) - start for start, end in runs(rows)] for rows in beyond]
            if any(spans):
                longest, total = max(max(each, default=0) for each in spans), max(map(sum, spans))
                found[axis].append({"level": level, "longest": float(longest * step), "total": float(total * step)})
    return found


def crests(table: Table, track: Track) -> list[dict[str, float]]:
    """Each hill that is passed over, with the lowest speed on its upper half."""
    from scipy.signal import find_peaks

    height, v = table["z"], table["v"]
    tops, hills = find_peaks(height, prominence=max(LEAST_CREST * np.ptp(height), 1e-6), width=0, rel_height=0.5)
    found = []
    for top, left, right in zip(tops, hills["left_ips"], hills["right_ips"], strict=True):
        if v[top - 1] * v[top + 1] > 0:  # else the train only turned round there
            slowest = np.abs(v[int(left) : int(right) + 2]).min()
            found.append(
                {"s": float(track.onto(table["s"][top])), "height": float(height[top]), "speed": float(slowest)}
            )
    return found


def passages(train: Train, ride: Ride) -> list[dict[str, Any]]:
    """Each time that the train is in a section, with the speeds at which it came in and left."""
    found: list[dict[str, Any]] = []
    before = -1
    for leg in ride.legs:
        index = int(leg.mode["section"])
        if index >= 0:
            speed_in, speed_out = np.abs(ride.state(np.array([leg.start, leg.end]))[1]).tolist()
            if index != before:
                section = train.sections[index]
                found.append({"kind": section.kind, "start": section.start, "end": section.end, "t": leg.start})
                found[-1]["speed_in"] = speed_in
            found[-1]["speed_out"] = speed_out
        before = index
    return found


def energy_balance(train: Train, track: Track, ride: Ride, t: np.ndarray, c: Mapping[str, float]) -> float:
    """The largest drift of the energy less the work done, as a share of the largest kinetic energy."""
    from scipy.integrate import cumulative_simpson

    drift, worst, kinetic = 0.0, 0.0, 0.0
    for leg in ride.legs:
        if leg.end - leg.start <= 1e-9 * ride.end:
            continue
        inside = int(np.ptp(np.searchsorted(t, [leg.start, leg.end])))
        times = np.linspace(leg.start + 1e-12 * ride.end, leg.end, max(inside, 9))
        (s, v), values = ride.state(times), {**c, **leg.mode}
        motion = train.motion(times, s, v, values)
        power = v * (train.governed(train.free(motion), values) + c["g"] * motion.slope)
        height = track.height(np.add.outer(train.offsets, s)).mean(0)
        energy = v**2 / 2 + c["g"] * height - cumulative_simpson(power, x=times, initial=0)
        drifts = drift + energy - energy[0]
        drift, worst, kinetic = drifts[-1], max(worst, np.abs(drifts).max()), max(kinetic, (v**2 / 2).max())
    return float(worst / kinetic) if kinetic else 0.0
