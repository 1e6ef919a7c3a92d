"""The points of a GPX file."""

from itertools import pairwise
from string import ascii_lowercase
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from pinns.errors import InputError, require
from pinns.io.text import read_text

# A receiver starts a new segment when it is paused or loses its fix. A gap that is no longer than this is bridged.
BRIDGED_METRES, BRIDGED_STEPS = 30.0, 5


class Recording(NamedTuple):
    number: str  # of its track; a letter follows if gaps cut that into parts
    name: str
    rows: np.ndarray  # [n, 3]: latitude, longitude and height


def read_gpx(path: str, choice: int | str | None) -> np.ndarray:
    """Rows of latitude, longitude and height of the chosen track or route, or of the only one."""
    recordings = _recordings(path)
    require(recordings, f"{path} holds no track points")
    chosen = [each for each in recordings if choice is None or str(choice) in (each.number, each.name)]
    if len(chosen) != 1:
        listed = "; ".join(f"{number}: {name} ({len(rows)} points)" for number, name, rows in recordings[:30])
        parts = not all(each.number.isdigit() for each in recordings)
        hint = ". Letters mark segments with a gap between them" if parts else ""
        raise InputError(f"{path}: choose one track with gpx_track, by number or name. It has {listed}{hint}")
    rows = chosen[0].rows
    missing = np.flatnonzero(~np.isfinite(rows[:, 2]))
    if len(missing):
        raise InputError(
            f"{path}: point {missing[0] + 1} has no height (<ele>). Export it with elevations, or add them"
        )
    return rows


def on_map(path: str, rows: np.ndarray) -> np.ndarray:
    """East, north and height [n, 3], on a map that is true to WGS84 in distance and bearing from the first point."""
    from pyproj import Geod

    latitude, longitude, height = rows.T
    astray = np.flatnonzero(~((np.abs(latitude) <= 90) & (np.abs(longitude) <= 360)))
    if len(astray):
        raise InputError(f"{path}: point {astray[0] + 1} is not a place on Earth")
    origin = np.full_like(longitude, longitude[0]), np.full_like(latitude, latitude[0])
    bearing, _, distance = Geod(ellps="WGS84").inv(*origin, longitude, latitude)
    return np.c_[distance * np.sin(np.radians(bearing)), distance * np.cos(np.radians(bearing)), height]


def _recordings(path: str) -> list[Recording]:
    text = read_text(path, encodings=())
    require("<!ENTITY" not in text, f"{path} declares XML entities, which GPX has no use for")
    found = []
    try:
        root = ElementTree.fromstring(text.lstrip())
        for number, track in enumerate([*root.iterfind("{*}trk"), *root.iterfind("{*}rte")], 1):
            segments = [segment.findall("{*}trkpt") for segment in track.iterfind("{*}trkseg")]
            segments.append(track.findall("{*}rtept"))
            parts = _joined(path, [np.array([_point(point) for point in points]) for points in segments if points])
            name = (track.findtext("{*}name") or "unnamed").strip()
            for k, rows in enumerate(parts):
                letter = ascii_lowercase[k % 26] * (1 + k // 26) if len(parts) > 1 else ""
                found.append(Recording(f"{number}{letter}", name, rows))
    except InputError:
        raise
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path} is not a readable GPX file ({error})") from None
    return found


def _point(point: ElementTree.Element) -> list[float]:
    texts = point.get("lat"), point.get("lon"), point.findtext("{*}ele")
    return [float((text or "").strip() or "nan") for text in texts]


def _joined(path: str, segments: list[np.ndarray]) -> list[np.ndarray]:
    """The segments of a track, joined where one goes on from the last."""
    if len(segments) < 2:
        return segments
    rows = np.concatenate(segments)
    steps = np.linalg.norm(np.diff(on_map(path, rows)[:, :2], axis=0), axis=1)
    starts = np.cumsum([len(segment) for segment in segments[:-1]])
    within = np.delete(steps, starts - 1)
    bridged = max(BRIDGED_METRES, BRIDGED_STEPS * np.median(within) if len(within) else 0)
    cuts = [0, *starts[steps[starts - 1] > bridged], len(rows)]
    return [rows[start:end] for start, end in pairwise(cuts)]
