"""Measurements and other tables, with their units and clock times; and the reading of configs."""

import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from pinns import EquationPINN, InputError, ShockPINN, TrackPINN, configs
from pinns.io.tables import read_table
from pinns.problems.functions import unused_columns
from pinns.problems.measurements import read_measurements


def saved(text):
    Path("table.csv").write_text(text, encoding="utf-8")
    return "table.csv"


def ride(text, **columns):
    """Rows of t, distance and v."""
    found = read_measurements(saved(text), {"t": (0, 4000)}, ["distance", "v"], columns, TrackPINN.units)
    return np.vstack([found["at"], found["values"]]).T


def law(text, **columns):
    found = read_measurements(saved(text), {"t": (0, 600), "x": (0, 9)}, ["h", "q"], columns, {})
    return np.vstack([found["at"], found["values"]]).T


@pytest.mark.parametrize(
    ("header", "factors"),
    [
        ("t,distance,speed km/h", [1, 1, 1 / 3.6]),
        ("Time (seconds),s [ft],speed [mph]", [1, 0.3048, 0.44704]),
        ("time_min,distance_km,v (m/sec)", [60, 1000, 1]),
        ("TIME (MS),DISTANCE (M),SPEED (KM/H)", [0.001, 1, 1 / 3.6]),
        ("t,distance,velocity_km_h", [1, 1, 1 / 3.6]),
        ("t,distance,v\nmin,feet,knots", [60, 0.3048, 1852 / 3600]),
        ("t (s),distance (m),v (m s-1)", [1, 1, 1]),
    ],
)
def test_a_rides_measurements_are_converted(header, factors):
    np.testing.assert_allclose(ride(f"{header}\n1,5,36\n2,20,72"), np.array([[1, 5, 36], [2, 20, 72]]) * factors)


def test_a_column_is_used_refused_or_listed():
    text = "t,distance,GPS speed kmh,heart rate\n1,5,36,80\n2,,72,90"
    with pytest.raises(InputError, match="is the column 'GPS speed kmh' v"):
        ride(text)
    np.testing.assert_allclose(ride(text, v="gps speed kmh"), [[1, 5, 10], [2, np.nan, 20]])
    found = read_measurements("table.csv", {"t": (0, 9)}, ["distance"], {}, {})
    assert found["left_out"] == ["GPS speed kmh", "heart rate"]
    with pytest.raises(InputError, match="no column 'pace' for v"):
        ride(text, v="pace")


@pytest.mark.parametrize(
    ("heading", "times", "columns", "seconds"),
    [
        ("t", ["0:12.5", "1:02"], {}, [12.5, 62]),
        ("t", ["0:00:12", "1:00:02"], {}, [12, 3602]),
        ("t (mm:ss)", ["0:12", "1:02"], {}, [12, 62]),
        ("t (h:mm)", ["0:12", "1:02"], {}, [720, 3720]),
        ("t", ["14:03:12", "14:04:02"], {"t": "t since 14:03:00"}, [12, 62]),
        ("t", ["2024-03-01 23:59:12", "2024-03-02T00:00:02Z"], {"t": "t since 2024-03-01 23:59"}, [12, 62]),
        ("t", ["29.02.2024 23:59:12", "01.03.2024 00:00:02"], {"t": "t since 2024/02/29 23:59"}, [12, 62]),
        ("t (m/d/y)", ["3/1/2024 1:00 PM", "3/1/2024 1:01 PM"], {"t": "t since 1 Mar 2024 12:59"}, [60, 120]),
        ("t", ["01/03/24 13:00", "01/03/24 13:01"], {"t": "t (d/m/y) since 2024-03-01 12:59"}, [60, 120]),
    ],
)
def test_clock_times(heading, times, columns, seconds):
    assert ride(f"{heading},distance\n{times[0]},1\n{times[1]},2", **columns)[:, 0] == pytest.approx(seconds)


@pytest.mark.parametrize(("time", "cause"), [("1:02", "hours or minutes"), ("2024-03-01 10:00", "which moment")])
def test_an_ambiguous_time_is_refused(time, cause):
    with pytest.raises(InputError, match=cause):
        ride(f"t,distance\n{time},1\n{time},2")


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("t,x,h\n01/03/2024 06:00,1,2", {"t": "t since 2024-03-01"}, "the day or the month"),
        ("t,x,h\n45352.25,1,2", {"t": "t since 2024-03-01"}, "'45352.25' is no time like '2024-03-01'"),
        ("t;x;h\n0;1;2.200\n1;1;950", {}, "is the point in '2.200' a decimal mark"),
        ("0,30,5\n100,29,45", {}, "is each comma in row 1 between columns"),
        ("t,x,h\n0 s,1 m,2 m", {}, "but row 2 is .'0 s'"),
    ],
)
def test_a_table_in_doubt_is_refused_with_the_cause(text, columns, cause):
    with pytest.raises(InputError, match=cause):
        law(text, **columns)


@pytest.mark.parametrize("text", ["4525,5 433,25\n2072,1   197,75", "4525,5;433,25;\n2072,1;197,75;"])
def test_decimal_commas_without_a_header(text):
    assert read_table(saved(text)).quantities(["x", "u"], {}).tolist() == [[4525.5, 2072.1], [433.25, 197.75]]


def test_a_law_has_no_units_so_any_but_si_must_be_settled():
    np.testing.assert_allclose(law("t (s),x [m],h (m),q (m²/s)\n2,3,4,5"), [[2, 3, 4, 5]])
    text = "t (min),x,h,q\n2,3,4,5"
    with pytest.raises(InputError, match=r"'t \(min\)' is in min.*columns: \{t: 't \(min\)'\}"):
        law(text)
    assert [law(text, t=f"t ({unit})")[0, 0] for unit in ("min", "s")] == [2, 120]
    with pytest.raises(InputError, match=r"'x \(ft\)' is in ft"):
        read_table(saved("x (ft),h\n1,2\n3,4")).quantities(["x", "h"], {})


def test_an_equation_with_a_distance_is_not_taken_for_a_ride():
    problem = {"t": [0, 5000]}, ["distance"], ["distance' = k"], {"t = 0": "distance = 0"}
    with pytest.raises(InputError, match="is in km"):
        EquationPINN(*problem, unknown={"k": [1, 9]}, measurements=saved("t,distance (km)\n1,4\n2,8"))


def test_a_short_utf8_table_is_not_taken_for_another_encoding():
    assert read_table(saved("x,h\n0,1.5\n1250.5,2.25\n2000,−3.125\n")).quantities(["h"], {})[0, 2] == -3.125


def test_a_first_row_with_a_gap_is_data():
    np.testing.assert_allclose(ride("t,distance,v\n0,,\n1,n/a,3"), [[0, np.nan, np.nan], [1, np.nan, 3]])
    with pytest.raises(InputError, match="row 2: z is ''"):
        read_table(saved("x,z\n0,\n1,2\n3,4")).quantities(["x", "z"], {})


def test_a_workbook():
    book = openpyxl.Workbook()
    for row in (["Run 3"], [], [None, "Time", "Speed (km/h)"], [None, datetime.timedelta(seconds=62.5), 36.0]):
        book.active.append(row)
    book.create_sheet("notes").append(["dry", "calm"])
    book.save("runs.xlsx")
    found = read_measurements("runs.xlsx", {"t": (0, 99)}, ["distance", "v"], {}, TrackPINN.units)
    assert (float(found["at"]), float(found["values"][1])) == pytest.approx((62.5, 10))
    book["notes"].append([1, 2])
    book.save("runs.xlsx")
    with pytest.raises(InputError, match=r"choose one as 'runs\.xlsx#Sheet'"):
        read_table("runs.xlsx")
    assert read_table("runs.xlsx#notes").quantities(["dry", "calm"], {}).tolist() == [[1], [2]]
    book["notes"].append([3, 6])
    book.save("runs.xlsx")
    law = {"law": "burgers", "initial": {"u": "calm"}, "x_range": [1, 3], "t_end": 1, "columns": {"x": "dry"}}
    calm = ShockPINN(**law, functions={"calm": "runs.xlsx#notes"}).statement.functions["calm"]
    assert calm({"x": np.array([2.0])}) == 4


def test_configs_are_yaml_1_2_and_find_their_files():
    Path("job").mkdir()
    Path("job/bed.csv").touch()
    Path("job/my.yaml").write_text("model: {init_args: {a: [0100, 1e3, no, 1:30], functions: {bed: bed.csv, f: x}}}")
    found = configs.read("job/my.yaml")["model"]["init_args"]
    assert found == {"a": [100, 1000.0, "no", "1:30"], "functions": {"bed": str(Path("job/bed.csv")), "f": "x"}}


def test_the_tables_of_functions_take_time_for_t_and_list_what_nothing_reads():
    Path("reach.csv").write_text("x,h,u,bed,width,time\n0,1,0,0.2,5,1\n1,1,0,0,6,2\n")
    functions = {"bed": "reach.csv", "inflow": saved("Time (s),inflow,rain\n0,0,3\n2,0.4,1\n")}
    model = ShockPINN("shallow_water", "reach.csv", [0, 1], 2, boundary={"left": {"q": "inflow"}}, functions=functions)
    assert model.statement.functions["inflow"]({"t": np.array([0.5])}) == pytest.approx(0.1)
    assert [line.split("'")[1] for line in unused_columns(model.files)] == ["width", "time", "rain"]
