"""Points of a track from a table, a NoLimits 2 export or a GPX file: in metres, with z up."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pinns.errors import InputError, one_of, require
from pinns.io.tables import Table, read_table
from pinns.io.text import read_text

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048, "in": 0.0254, "mi": 1609.344}
SPELT = {"metres": "m", "meters": "m", "metre": "m", "meter": "m", "feet": "ft", "inches": "in", "miles": "mi"}
HEIGHTS = ("height", "elevation", "altitude", "ele", "alt", "h")
TURNS = {"z": np.eye(3), "y": np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]), "x": np.roll(np.eye(3), 1, axis=1)}
EARTH_RADIUS = 6_371_000.0


@dataclass
class Survey:
    points: np.ndarray  # [n, 3]
    up: str  # the axis or column that was taken as up
    left: np.ndarray | None = None  # [n, 3], where the file has the banking


def read_track(path: str, up: str | None, unit: str | None, choice: int | str | None) -> Survey:
    if Path(path).suffix.lower() == ".gpx":
        require(not up and unit in (None, "m"), "up and unit do not apply to GPX, which has heights in metres")
        return _from_gpx(path, choice)
    require(choice is None, "gpx_track applies only to a .gpx file")
    return _from_table(read_table(path), up, unit)


def _from_table(table: Table, up: str | None, unit: str | None) -> Survey:
    def lengths(*columns: int) -> np.ndarray:
        spelt = [table.units[k].lower() if table.units else "" for k in columns]
        units = [unit or SPELT.get(own, own) or "m" for own in spelt]
        for each in units:
            one_of(f"unit in {table.path}:", each, METRES)
        return table.numbers(columns).T * [METRES[each] for each in units]

    if table.find("PosX") is not None:
        turn, banked = TURNS[up or "y"].T, table.find("LeftX") is not None
        left = table.numbers([table.column(f"Left{axis}") for axis in "XYZ"]).T @ turn if banked else None
        return Survey(lengths(*(table.column(f"Pos{axis}") for axis in "XYZ")) @ turn, up or "y", left)
    if table.find("lat", "latitude") is not None:
        degrees = table.numbers([table.column("lat", "latitude"), table.column("lon", "long", "lng", "longitude")])
        height = table.column(*HEIGHTS, "z")
        return Survey(_on_map(table.path, degrees, lengths(height)[:, 0]), table.names[height])
    if table.names:
        found = {"x": table.column("x", "distance"), "y": table.find("y"), "z": table.find("z", *HEIGHTS)}
    else:
        size = sum(bool(cell.strip()) for cell in table.rows[0])
        require(size <= 3, f"{table.path} has {size} columns and no header; name them x, y and z")
        first = next(k for k, cell in enumerate(table.rows[0]) if cell.strip())
        found = dict(zip("xyz" if size == 3 else "xz", range(first, first + size), strict=True))
    columns = {axis: k for axis, k in found.items() if k is not None}
    require(len(columns) > 1, f"{table.path} has no column 'z' for the height; its header is {table.names}")
    points = np.zeros((len(table.rows), 3))
    points[:, ["xyz".index(axis) for axis in columns]] = lengths(*columns.values())
    up = up or ("z" if "z" in columns else "y")
    require(up in columns, f"up is {up}, but {table.path} has only {' and '.join(columns)}")
    return Survey(points @ TURNS[up].T, up)


def _from_gpx(path: str, choice: int | str | None) -> Survey:
    import gpxpy

    text = read_text(path)
    require("<!ENTITY" not in text, f"{path} declares XML entities, which GPX has no use for")
    try:
        with warnings.catch_warnings(action="ignore"):
            gpx = gpxpy.parse(text.lstrip())
    except (gpxpy.gpx.GPXException, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a readable GPX file ({error})") from None
    found: list[tuple[Any, list[Any]]] = [(t.name, [p for s in t.segments for p in s.points]) for t in gpx.tracks]
    found += [(route.name, route.points) for route in gpx.routes]
    listed = "; ".join(f"{k}: {name or 'unnamed'} ({len(points)} points)" for k, (name, points) in enumerate(found, 1))
    require(any(points for _, points in found), f"{path} holds no track points")
    chosen = [
        points
        for k, (name, points) in enumerate(found, 1)
        if points and (choice is None or str(choice) in (str(k), name))
    ]
    require(len(chosen) == 1, f"{path}: choose one track with gpx_track, by number or name. It has {listed}")
    rows = np.array([(p.latitude, p.longitude, p.elevation) for p in chosen[0]], dtype=float)
    for k in np.flatnonzero(~np.isfinite(rows[:, 2]))[:1]:
        raise InputError(f"{path}: point {k + 1} has no height (<ele>). Export it with elevations, or add them")
    return Survey(_on_map(path, rows[:, :2].T, rows[:, 2]), "elevation")


def _on_map(path: str, degrees: np.ndarray, height: np.ndarray) -> np.ndarray:
    """East, north and height, on a flat map round the track."""
    for k in np.flatnonzero(~(np.abs(degrees) <= [[90], [360]]).all(0))[:1]:
        raise InputError(f"{path}: point {k + 1} is not a place on Earth")
    latitude, longitude = np.radians(degrees)
    east = (np.unwrap(longitude) - longitude[0]) * np.cos(latitude)
    return np.c_[EARTH_RADIUS * east, EARTH_RADIUS * (latitude - latitude[0]), height]
