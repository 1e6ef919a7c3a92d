"""A smooth curve from the points in a file, as plain data that a checkpoint can hold."""

from typing import Any

import numpy as np
import torch
from scipy.integrate import cumulative_simpson
from scipy.interpolate import BSpline, make_interp_spline

from pinns.errors import require
from pinns.problems.tracks.frame import unit
from pinns.problems.tracks.pauses import Moving, without_pauses
from pinns.problems.tracks.reading import Survey, TrackOptions, read_track
from pinns.problems.tracks.resampling import DEGREE
from pinns.problems.tracks.smoothing import line_up, smooth, usual_noise, wave_distance

# A receiver's errors drift slowly, so they look like track and not like noise. These are assumed instead, in metres.
GPS_ACCURACY = 3.0
GPS_SHORTEST_WAVE = 60.0
DRIFTING = 0.03  # noise on the move, as a share of the scatter in a pause, from which all points are taken to drift
MOST_BANKING_ROWS = 50_000


def fit_survey(path: str, options: TrackOptions) -> dict[str, Any]:
    """The spline's `knots` and `coefficients`, `facts` for the report, and rows of `left` or `roll` along it."""
    survey = read_track(path, options)
    require(np.abs(survey.points).max() < 1e12, f"{path} has coordinates beyond 1e12 m")
    facts: dict[str, Any] = {"up": survey.up, "points": len(survey.points), "left_out": survey.left_out}
    distance = options.smoothing
    accuracy = min(GPS_ACCURACY, distance or GPS_ACCURACY) if survey.gps else 0.0
    (points, rows, pauses, scatter), along = _lined_up(path, survey, options, accuracy)
    if not survey.gps and distance is None and pauses and usual_noise(points, along) > DRIFTING * scatter:
        accuracy = min(scatter, GPS_ACCURACY)  # the pause shows how far this instrument drifts
        (points, rows, pauses, _), along = _lined_up(path, survey, options, accuracy)
    if accuracy and distance is None:
        drift = min(wave_distance(points, along, GPS_SHORTEST_WAVE, options.closed), accuracy)
        if drift > usual_noise(points, along) or survey.gps:
            distance = max(drift, usual_noise(points, along))
            facts["assumed"] = {"accuracy": accuracy, "shortest_wave": GPS_SHORTEST_WAVE}
    facts |= {"gps": survey.gps, "pauses": pauses}
    spline = smooth(points, along, distance, options.closed)
    offsets = np.linalg.norm(np.cross(spline(along) - points, unit(spline(along, nu=1))), axis=1)
    facts |= {"distance_rms": float(np.sqrt(np.mean(offsets**2))), "distance_max": float(offsets.max())}
    if survey.distance is not None:
        spline = _profile(spline, survey.points[0, 0])
    saved = {"knots": torch.tensor(spline.t), "coefficients": torch.tensor(spline.c), "facts": facts}
    for name, banking in (("left", survey.left), ("roll", survey.roll)):
        if banking is not None:
            saved[name] = torch.tensor(np.c_[along, banking[rows]][:: 1 + len(rows) // MOST_BANKING_ROWS].copy())
    return saved


def _lined_up(path: str, survey: Survey, options: TrackOptions, accuracy: float) -> tuple[Moving, np.ndarray]:
    """The points to fit, in order, and their shares of the length."""
    steps = np.linalg.norm(np.diff(survey.points, axis=0), axis=1)
    rows = np.flatnonzero(np.r_[True, steps > 1e-9 * steps.sum()])
    if options.closed and np.linalg.norm(survey.points[rows[-1]] - survey.points[0]) <= 1e-9 * steps.sum():
        rows = rows[:-1]
    require(
        len(rows) > 1 + options.closed, f"{path} needs at least {'three' if options.closed else 'two'} distinct points"
    )
    if survey.distance is not None:
        require(not options.closed, f"{path} is a profile along the track, which cannot be closed; give x, y and z")
        distance, rows = np.unique(survey.distance, return_index=True)
        require(len(rows) > 1, f"{path} needs at least two distinct distances")
        return Moving(np.c_[distance, 0 * distance, survey.points[rows, 2]], rows, 0, 0.0), distance / distance[-1]
    moving = Moving(survey.points[rows], np.arange(len(rows)), 0, 0.0)
    if options.smoothing != 0:
        moving = without_pauses(moving.points, accuracy)
    visits = np.r_[np.arange(len(moving.rows)), [0] * options.closed].astype(int)
    order, along = line_up(moving.points[visits], options.smoothing, options.closed)
    return moving._replace(points=moving.points[visits[order]], rows=rows[moving.rows[visits[order]]]), along


def _profile(spline: BSpline, start: float) -> BSpline:
    """The curve in a vertical plane whose height against its own length is that of `spline`."""
    along = np.linspace(0, 1, max(len(spline.c) - DEGREE, 256) + 1)
    fine = np.linspace(0, 1, 4 * len(along) - 3)
    forward, _, rise = spline(fine, nu=1).T
    x = start + cumulative_simpson(np.sqrt((forward**2 - rise**2).clip(0)), x=fine, initial=0)
    return make_interp_spline(along, np.c_[x[::4], 0 * along, spline(along)[:, 2]], DEGREE)
