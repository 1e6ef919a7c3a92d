"""Points of a track from a table, a NoLimits 2 export or a GPX file: in metres, with z up."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pinns.errors import InputError, number, one_of, require
from pinns.io import units
from pinns.io.tables import Columns, Table, read_table
from pinns.problems.tracks.gpx import on_map, read_gpx

HEIGHTS = ("height", "elevation", "altitude", "elev", "ele", "alt", "h")
DISTANCES = ("dist", "s", "chainage", "station")
ROLLS = ("bank", "banking", "roll angle", "bank angle")
TURNS = {"z": np.eye(3), "y": np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]), "x": np.roll(np.eye(3), 1, axis=1)}


@dataclass
class TrackOptions:
    closed: bool = False
    up: str | None = None
    unit: str | None = None
    smoothing: float | None = None
    gpx_track: int | str | None = None
    columns: Columns | None = None

    def __post_init__(self) -> None:
        one_of("up axis", self.up or "z", TURNS)
        self.metres = float(units.convert(1.0, self.unit or "m", "m", "unit"))
        if self.smoothing is not None:
            number("smoothing", self.smoothing, at_least=0)


@dataclass
class Survey:
    points: np.ndarray  # [n, 3]
    up: str  # the axis or column that was taken as up
    left: np.ndarray | None = None  # [n, 3], where the file has the banking as vectors
    roll: np.ndarray | None = None  # [n], in radians, where it has it as an angle
    distance: np.ndarray | None = None  # [n], along the track, where it is a profile
    gps: bool = False
    left_out: list[str] = field(default_factory=list)


def read_track(path: str, options: TrackOptions) -> Survey:
    if Path(path).suffix.lower() == ".gpx":
        require(not options.up and options.metres == 1, "up and unit do not apply to GPX, which has heights in metres")
        return Survey(on_map(path, read_gpx(path, options.gpx_track)), "elevation", gps=True)
    require(options.gpx_track is None, "gpx_track applies only to a .gpx file")
    table = read_table(path, options.columns)
    if not table.headings:
        return _bare(table, options)
    roll = _roll(table)
    if table.has("PosX"):
        survey = _nolimits(table, options)
    elif table.has("lat", "latitude"):
        survey = _geographic(table, options)
    else:
        survey = _cartesian(table, options)
    table.refuse_lookalikes()
    survey.roll, survey.left_out = roll, table.left_out()
    return survey


def _metres(table: Table, column: int, options: TrackOptions) -> np.ndarray:
    if options.unit:  # it overrules the headings
        return table.raw(column) * options.metres
    return table.values(column, "m")


def _upright(table: Table, columns: dict[str, int], options: TrackOptions) -> Survey:
    up = options.up or ("z" if "z" in columns else "y")
    require(up in columns, f"up is {up}, but {table.path} has only {' and '.join(columns)}")
    points = np.zeros((len(table.rows), 3))
    for axis, column in columns.items():
        points[:, "xyz".index(axis)] = _metres(table, column, options)
    return Survey(points @ TURNS[up].T, up)


def _bare(table: Table, options: TrackOptions) -> Survey:
    filled = table.filled
    require(len(filled) <= 3, f"{table.path} has {len(filled)} columns and no header; name them x, y and z")
    return _upright(table, dict(zip("xyz" if len(filled) == 3 else "xz", filled, strict=True)), options)


def _nolimits(table: Table, options: TrackOptions) -> Survey:
    up = options.up or "y"
    points = np.stack([_metres(table, table.column(f"Pos{axis}"), options) for axis in "XYZ"], 1)
    survey = Survey(points @ TURNS[up].T, up)
    if table.has("LeftX"):
        survey.left = np.stack([table.raw(table.column(f"Left{axis}")) for axis in "XYZ"], 1) @ TURNS[up].T
        for name in (f"{vector}{axis}" for vector in ("Front", "Up") for axis in "XYZ"):
            table.find(name)  # these follow from the others, so nothing is left out with them
    return survey


def _geographic(table: Table, options: TrackOptions) -> Survey:
    angles = table.column("lat", "latitude"), table.column("lon", "long", "lng", "longitude")
    height = table.column("z", *HEIGHTS)
    rows = np.stack([*(table.values(k, "deg") for k in angles), _metres(table, height, options)], 1)
    return Survey(on_map(table.path, rows), table.names[height], gps=True)


def _cartesian(table: Table, options: TrackOptions) -> Survey:
    is_profile = not table.has("x", "easting") and table.has("distance", *DISTANCES)
    first = table.column("distance", *DISTANCES) if is_profile else table.column("x", "easting")
    found = {"x": first, "z": table.find("z", *HEIGHTS), "y": table.find("y", "northing")}
    columns = {axis: k for axis, k in found.items() if k is not None}
    if "z" not in columns and options.up != "y":
        others = table.left_out()
        if others or "y" not in columns:
            choice = ", or up: y if y is the height" if "y" in columns else ""
            raise InputError(
                f"{table.path} has no column 'z' for the height; its header is {table.names}. "
                f"Set columns: {{z: {others[0] if others else 'HEADING'!r}}}{choice}"
            )
    survey = _upright(table, columns, options)
    if is_profile:
        require(len(columns) == 2, f"{table.path}: distance is along the track, so it goes with a height alone")
        _unroll(table, survey)
    return survey


def _unroll(table: Table, survey: Survey) -> None:
    """Turn a profile, whose first coordinate is the distance along the track, into points in a vertical plane."""
    distance, height = survey.points[:, 0].copy(), survey.points[:, 2]
    steps, rises = np.diff(distance) * np.sign(distance[-1] - distance[0]), np.abs(np.diff(height))
    for wrong, cause in (
        (steps < 0, "the distance turns back; sort the rows"),
        ((steps > 0) & (rises > 1.05 * steps), "the height changes by more than the distance along the track"),
    ):
        if wrong.any():
            line = table.lines[wrong.argmax() + 1]
            raise InputError(f"{table.path}, row {line}: {cause}. If the distance is horizontal, head it x")
    survey.distance = np.r_[0, steps.cumsum()]
    survey.points[:, 0] = distance[0] + np.r_[0, np.sqrt((steps**2 - rises**2).clip(0)).cumsum()]


def _roll(table: Table) -> np.ndarray | None:
    column = table.find("roll", *ROLLS)
    if column is None:
        return None
    roll = table.values(column, "rad", assumed="deg")
    could_be_radians = not table.unit(column) and 0 < np.abs(table.raw(column)).max() <= 2 * np.pi
    require(not could_be_radians, f"{table.path}: is {table.label(column)} in deg or rad? Add the unit to its heading")
    return roll
