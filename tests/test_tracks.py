"""Track files as people save them, and the curves that come of them."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import pinns
from pinns import InputError
from pinns.io.tables import read_table
from pinns.problems.tracks.reading import TrackOptions, read_track

X = np.linspace(0, 1200, 25)
POINTS = np.c_[X, 0 * X, 20 + 10 * np.cos(X / 200)].round(4)
ROWS = [f"{x},{z}" for x, _, z in POINTS]
CLEAN = "\n".join(["x,z", *ROWS]) + "\n"


def saved(text, name="track.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def points(text, name="track.csv", encoding="utf-8", choice=None, **options):
    return read_track(saved(text, name, encoding), TrackOptions(gpx_track=choice, **options)).points


def track(rows, **options):
    np.savetxt("track.csv", rows, delimiter=",")
    return pinns.TrackPINN("track.csv", **options).track


def gpx(*tracks):
    body = "".join(f"<trk><name>{name}</name><trkseg>{''.join(rows)}</trkseg></trk>" for name, rows in tracks)
    return f'<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">{body}</gpx>'


NORTH = [f'<trkpt lat="{45 + k / 1000}" lon="13"><ele>{100 - k}</ele></trkpt>' for k in range(5)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "   ").replace("x   z", "# x z"),
        "Höhenprofil, März 2024\n\n" + CLEAN.upper().replace("\n", "\n,\n"),
        CLEAN.replace("x,z", '"X (m)","Height [m]"').replace("1200.0", '"1,200.0"'),
        "\n".join(ROWS),
        CLEAN.replace("x,z", "x,z\nm,m") + "Total,9999\n",
        CLEAN.replace("x,z", "x, y"),
        CLEAN.replace("x,z", "Position,Position\nx,z\nmetres,metres"),
        "name,z,x\n" + "\n".join(f"p,{z},{x}" for x, _, z in POINTS),
    ],
    ids=range(10),
)
def test_every_way_of_saving_gives_the_same_points(text, encoding):
    np.testing.assert_allclose(points(text, encoding=encoding), POINTS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("100.0,", "NaN,"), r"track.csv, row 4: x is 'NaN'"),
        (CLEAN.replace("0.0,30.0", "nan,30.0"), r"row 2"),
        (CLEAN.replace("50.0,", "fifty,"), r"row 3: x is 'fifty'"),
        (CLEAN + "1250,\n", "row 27: z is ''"),
        (CLEAN.replace(".", ","), "decimal comma"),
        ("x,q\n1,2\n3,4\n", "no column 'z'"),
        ("x,z\n1,2\n1,2\n", "two distinct points"),
        ("", "no numbers"),
        (CLEAN.replace("100.0,", "#DIV/0!,"), "row 4: x is '#DIV/0!'"),
    ],
    ids=range(9),
)
def test_bad_tables_are_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        pinns.TrackPINN(saved(text))


def test_a_damaged_table_is_read_or_refused():
    dice, outcomes = random.Random(0), set()
    for _ in range(300):
        text = list(CLEAN)
        for _ in range(dice.randint(1, 4)):
            text[dice.randrange(len(text))] = dice.choice([*',;"\n\t .-e#\0', "", "inf", "é"])
        try:
            table = read_table(saved("".join(text)))
            outcomes.add(bool(np.isfinite([table.quantity("", column) for column in (0, 1)]).all()))
        except InputError as error:
            outcomes.add(str(error)[:9])
    assert outcomes == {True, "track.csv"}


def test_units_and_the_up_axis():
    np.testing.assert_allclose(points(CLEAN, unit="ft"), POINTS * 0.3048)
    np.testing.assert_allclose(points(CLEAN.replace("x,", "x (km),")), POINTS * [1000, 1, 1])
    np.testing.assert_allclose(points("x,y,z\n1,2,3\n4,5,6", up="y"), [[1, -3, 2], [4, -6, 5]])


def test_a_nolimits_export_has_y_up_and_banking():
    names = ["No.", *(part + axis for part in ("Pos", "Front", "Left", "Up") for axis in "XYZ")]
    rows = [[k, 0, 9, -k, 0, 0, -1, -0.8, 0.6, 0, 0.6, 0.8, 0] for k in range(9)]
    text = "\r\n".join("\t".join(row) for row in [[f'"{n}"' for n in names], *([str(v) for v in r] for r in rows)])
    found = pinns.TrackPINN(saved(text)).track
    assert (found.facts["up"], found.length) == ("y", pytest.approx(8))
    np.testing.assert_allclose(
        np.vstack(found.frame(np.array([4.0]))), [[0, 1, 0], [-0.8, 0, 0.6], [0.6, 0, 0.8]], atol=1e-6
    )


def test_gpx():
    two = gpx(("up", NORTH[::-1]), ("down", NORTH))
    assert points(gpx(("empty", []), ("down", NORTH)), "a.gpx")[-1] == pytest.approx([0, 444.53, 96], abs=0.01)
    assert points(two, "a.GPX", choice="down")[0, 2] == points(two, "a.gpx", choice=1)[-1, 2] == 100
    with pytest.raises(InputError, match=r"gpx_track.*1: up.*2: down"):
        points(two, "a.gpx")
    with pytest.raises(InputError, match="point 1 has no height"):
        points(gpx(("flat", ['<trkpt lat="1" lon="1"/>'] * 3)), "a.gpx")
    with pytest.raises(InputError, match="not a readable GPX"):
        points(two[:200], "a.gpx")


def test_gpx_lengths_are_on_the_ellipsoid():
    """A degree is 110,574.3 m along the meridian at the equator, and 55,800.0 m along the parallel at 60°."""
    for (lat, lon), start, metres in (((0.01, 0), 0, 1105.743), ((60, 0.01), 60, 558.000)):
        rows = [f'<trkpt lat="{a}" lon="{b}"><ele>0</ele></trkpt>' for a, b in ((start, 0), (lat, lon))]
        assert np.linalg.norm(points(gpx(("", rows)), "a.gpx")[-1]) == pytest.approx(metres, abs=0.002)


def test_gpx_segments_are_joined_only_where_they_meet():
    far = [row.replace('lon="13"', 'lon="13.7"') for row in NORTH[:2]]
    text = gpx(("day", [*NORTH[:3], "</trkseg><trkseg>", *NORTH[3:], "</trkseg><trkseg>", *far]))
    with pytest.raises(InputError, match=r"1a: day \(5 points\); 1b: day \(2 points\).*gap"):
        points(text, "a.gpx")
    assert len(points(text, "a.gpx", choice="1a")) == 5


def test_gpx_in_another_encoding_with_prefixes_and_an_emoji_in_its_name():
    text = gpx(("Učka", NORTH), ("Žbevnica", NORTH[:2])).replace('"1.0"', '"1.0" encoding="windows-1250"')
    text = re.sub(r"<(/?)(?=\w)", r"<\1g:", text).replace("xmlns", "xmlns:g")
    assert len(points(text, "🎢.gpx", "cp1250", choice="Učka")) == 5


@pytest.mark.parametrize("heading", ["z_ft", "Height ft", "elev [feet]", "ALTITUDE (FT)", "height in ft", "z/ft"])
def test_a_height_is_found_with_its_unit(heading):
    np.testing.assert_allclose(points(f"x_m,y,{heading}\n1,2,10\n4,5,20"), [[1, 2, 3.048], [4, 5, 6.096]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,level\n1,2,3\n4,5,6", "columns: {z: 'level'}"),
        ("x,z,trackRoll\n1,2,30\n4,5,60", "is the column 'trackRoll' roll"),
        ("x,z,roll\n1,2,0.3\n4,5,0.6", "in deg or rad"),
        ("x (kg),z\n1,2\n4,5", "'kg' cannot be converted to m"),
        ("distance,height\n0,50\n10,0", "row 3: the height changes by more"),
    ],
)
def test_a_column_in_doubt_is_refused_by_name(text, cause):
    with pytest.raises(InputError, match=cause):
        points(text)


def test_columns_names_a_column_and_the_rest_are_listed():
    options = TrackOptions(columns={"z": "rail level ft"})
    survey = read_track(saved("No.,x,y,rail level ft,grade\n1,1,2,10,7\n2,4,5,20,8"), options)
    np.testing.assert_allclose(survey.points[:, 2], [3.048, 6.096])
    assert survey.left_out == ["grade"]


@pytest.mark.parametrize(
    ("rows", "length"),
    [
        ([[0, 4], [3, 0]], 5),
        ([[0, 4], [0, 4], [3, 0], [3, 0], [6, -4]], 10),
        ([[0, 1], [10, 0], [20, 1]], 20.1),
        ([[x, max(10 - x, 0)] for x in range(21)], 10 + 200**0.5),
    ],
)
def test_few_repeated_and_cornered_points(rows, length):
    found = track(rows)
    assert found.length == pytest.approx(length, rel=0.01)
    assert found.facts["distance_max"] < 1e-3
    assert np.linalg.norm(found.tangent(np.linspace(0, found.length, 999)), axis=1) == pytest.approx(1, abs=1e-4)


def test_noise_is_measured_and_smoothed_away():
    x = np.linspace(0, 1000, 500)
    rows = np.c_[x, 30 * np.cos(x / 100) + np.random.default_rng(0).normal(0, 0.3, 500)]
    found = track(rows)
    s = np.linspace(50, 950, 200)
    assert found.facts["distance_rms"] == pytest.approx(0.3, rel=0.25)
    assert np.abs(found.slope(s) - np.sin(np.arctan(-0.3 * np.sin(found.position(s)[:, 0] / 100)))).max() < 0.03
    assert track(rows, smoothing=1.0).facts["distance_rms"] == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(("size", "noise", "closed"), [(300, 1.0, True), (20_000, 0.01, False), (20_000, 0.1, True)])
def test_noise_as_large_as_the_spacing_adds_no_length(size, noise, closed):
    angle, jitter = np.arange(size) * 2 * np.pi / size, np.random.default_rng(0).normal(0, noise, (size, 3))
    found = track(50 * np.c_[np.cos(angle), np.sin(angle), 0 * angle] + jitter, closed=closed)
    assert found.length == pytest.approx(100 * np.pi, rel=0.02)
    assert np.abs(found.slope(found.s)).max() < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_a_path_that_really_winds_keeps_its_length(seed):
    random = np.random.default_rng(seed)
    heading, steps = random.normal(0, 0.7, 400).cumsum(), random.uniform(5, 40, 400)
    rows = np.c_[steps * np.cos(heading), steps * np.sin(heading), 0 * steps].cumsum(0)
    assert track(rows, smoothing=3.0).length == pytest.approx(steps[1:].sum(), rel=0.05)


def test_a_closed_circle_from_points():
    angle = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    found = track(np.c_[10 * np.cos(angle), 10 * np.sin(angle), 0 * angle], closed=True)
    assert found.length == pytest.approx(20 * np.pi, rel=1e-4)
    np.testing.assert_allclose(found.tangent(0), found.tangent(found.length), atol=1e-9)


@pytest.mark.parametrize("u", ["u", "u**2", "sqrt(u)"])
def test_a_formula_may_stall_or_race_at_its_end(u):
    found = pinns.TrackPINN({"x": f"30 * {u}", "z": f"-40 * {u}"}).track
    assert found.length == pytest.approx(50)
    assert found.slope(np.linspace(0, 50, 99)) == pytest.approx(-0.8)


@pytest.mark.parametrize("width", [1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize("bump", ["exp(-((u - {at})/{width})**2)", "max(0, 1 - abs(u - {at})/{width})"])
def test_a_narrow_feature_of_a_formula_is_resolved(bump, width):
    at = np.random.default_rng(round(-np.log10(width))).uniform(0.1, 0.9)
    found = pinns.TrackPINN({"x": "1000*u", "z": bump.format(at=at, width=width)}).track
    assert found.position(found.crest()) == pytest.approx([1000 * at, 0, 1], abs=2e-3)


@pytest.mark.parametrize("z", ["0.5*(u > 0.3331)", "where(0.3331 < u < 0.33311, 0.5, 0)"])
def test_a_small_jump_in_a_long_track_is_refused(z):
    with pytest.raises(InputError, match=r"jumps by 0\.5 m at u = 0\.3331"):
        pinns.TrackPINN({"x": "1000*u", "z": z})


@pytest.mark.parametrize(
    "formulas",
    [
        {"x": "100*(u - 0.5)**2", "z": "10*(u - 0.5)**3"},
        {"x": "100*(u - 0.5)**2", "y": "u", "z": "0"},
        {"x": "6*pi*u - sin(6*pi*u)", "z": "cos(6*pi*u)"},
        {"x": "9*cos(20*u)", "y": "9*sin(20*u)", "z": "-200*u"},
    ],
    ids=["cusp", "hairpin", "arches", "steep spiral"],
)
def test_the_car_stays_upright(formulas):
    found = pinns.TrackPINN(formulas).track
    forward, _, up = found.frame((np.arange(60) + 0.5) * found.length / 60)
    np.testing.assert_allclose(up[:, 2], np.sqrt(1 - forward[:, 2] ** 2), atol=1e-3)


def test_distance_is_along_the_track():
    s = np.linspace(0, 60, 9)
    found = pinns.TrackPINN(saved("distance,height\n" + "\n".join(f"{d},{50 * np.cos(d / 50)}" for d in s))).track
    assert found.length == pytest.approx(60, rel=1e-6)
    assert found.position(60)[0] == pytest.approx(50 * np.sin(1.2), rel=1e-3)


def road(s):
    return np.c_[200 * np.sin(s / 200), 200 * np.cos(s / 200), 0 * s]


def sharpest(found):
    return np.linalg.norm(found.curvature(found.s), axis=1).max()


@pytest.mark.parametrize("seed", range(4))
def test_pauses_invent_no_track(seed):
    random = np.random.default_rng(seed)
    repeats = np.ones(81, dtype=int)
    repeats[[0, random.integers(20, 60)]] = random.choice([6, 40, 300], 2)
    still = np.repeat(repeats > 1, repeats)[:, None]
    found = track(road(np.repeat(np.linspace(0, 400, 81), repeats)) + still * random.normal(0, 0.25, (len(still), 3)))
    assert (found.length, found.facts["pauses"]) == (pytest.approx(400, abs=1), 2)
    assert sharpest(found) < 0.05


def test_noise_may_differ_along_a_trace():
    s = np.linspace(0, 900, 301)
    found = track(road(s) + np.random.default_rng(0).normal(0, 0.3, (301, 3)) * (s > 600)[:, None])
    assert sharpest(found) < 0.05
    assert np.linalg.norm(found.position(np.linspace(0, 500, 99)), axis=1) == pytest.approx(200, abs=0.01)


def test_a_bump_between_sparse_points_is_kept_and_does_not_swing_out():
    found = track(
        [*([x, 0] for x in range(0, 101, 10)), [100.5, 0.3], [101, 0], *([x, 0] for x in range(110, 201, 10))]
    )
    assert (found.points[:, 2].min(), found.points[:, 2].max()) == (
        pytest.approx(0, abs=0.6),
        pytest.approx(0.3, abs=0.02),
    )


def test_raw_gps_with_repeated_points_and_drift():
    random = np.random.default_rng(0)
    s = np.r_[np.zeros(300), np.linspace(0, 1000, 250), np.full(200, 1000)]
    rows = np.repeat(road(s) + lfilter([0.4], [1, -0.97], random.normal(size=(len(s), 3)), axis=0), 2, axis=0)
    marks = [f'<trkpt lat="{y / 110_574:.7f}" lon="{x / 111_319:.7f}"><ele>{z:.1f}</ele></trkpt>' for x, y, z in rows]
    found = pinns.TrackPINN(saved(gpx(("walk", marks)), "raw.gpx")).track
    assert found.length == pytest.approx(1000, rel=0.015)
    assert sharpest(found) < 0.04
    assert found.facts["assumed"] == {"accuracy": 3, "shortest_wave": 60}
