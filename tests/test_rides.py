"""Whole rides, against closed forms."""

import math
import re

import numpy as np
import pytest
import torch
from conftest import COASTER, fit, gauss_newton
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp

import pinns
from pinns import FitError, InputError, TrackPINN
from pinns.callbacks import Curriculum, LBFGSRefinement
from pinns.checks.ride_plots import plan
from pinns.problems.tracks.resampling import Resolution

FREE = {"drag_linear": 0, "drag_quadratic": 0}
G = 9.81


def slope(angle, length=100):
    return {"x": f"{length}*u*cos({angle})", "z": f"-{length}*u*sin({angle})"}


def coaster_truth(t, k2=4.0, v0=0.25):
    """From the equations in u, with the track's derivative worked out on paper."""

    def rates(_, y):
        phase = 5 * math.pi * y[0] + 0.6
        dz = math.exp(-2 * y[0]) * (-40 - 20 * math.cos(phase) - 50 * math.pi * math.sin(phase))
        stretch = math.hypot(100, dz)
        return [y[1] / stretch, -G * dz / stretch - (3 + k2 * abs(y[1])) * y[1] / 500]

    return solve_ivp(rates, (0, t[-1]), [0, v0], "DOP853", t, rtol=1e-12, atol=1e-13).y.T


def coaster_error(solution, end=7, **constants):
    t = np.linspace(0, end, 2001)
    truth = coaster_truth(t, *constants.values())
    return (np.linalg.norm(solution(t, **constants) - truth, axis=0) / np.linalg.norm(truth, axis=0)).max()


def test_coaster():
    solution, found = fit(TrackPINN(**COASTER))
    assert coaster_error(solution) < 1e-7
    assert found["energy_balance"] < 1e-6
    assert found["top_speed"] == pytest.approx(coaster_truth(np.linspace(0, 7, 9999))[:, 1].max(), rel=1e-5)
    for t in (-0.01, 7.01, math.nan):
        with pytest.raises(InputError, match="outside what was solved"):
            solution(t)


def test_a_straight_slope():
    solution, found = fit(TrackPINN(slope(0.3), t_end=5))
    assert solution(5)[0] == pytest.approx([0.33941235, 12.208850], rel=1e-7)
    assert found["g_range"]["normal"] == pytest.approx([math.cos(0.3)] * 2)


def test_a_cycloid_keeps_time_for_ten_periods():
    rate = math.sqrt(G / 8)
    track = {"x": "2*(2*pi*u - sin(2*pi*u))", "z": "2*(1 + cos(2*pi*u))"}
    solution, found = fit(TrackPINN(track, **FREE, u0=0.25, v0=0, t_end=20.25 * math.pi / rate))
    t = np.linspace(0, 20 * math.pi / rate, 999)
    np.testing.assert_allclose(8 * np.cos(math.pi * solution(t)[:, 0]), 32**0.5 * np.cos(rate * t), atol=1e-4)
    assert [event["t"] for event in found["events"]] == pytest.approx(np.arange(1, 21) * math.pi / rate, rel=1e-5)


@pytest.mark.parametrize(("share", "outcome"), [(0.99, "finished"), (1.01, "rolled back out of the start")])
def test_a_hill_near_the_cars_energy(share, outcome):
    track = {"x": "60*u", "z": f"{share * 100 / (2 * G)} * sin(pi*u)**2"}
    solution, found = fit(TrackPINN(track, **FREE, v0=10, t_end=60))
    assert found["outcome"] == outcome
    assert solution(found["ride_time"])[0] == pytest.approx([1, 10] if share < 1 else [0, -10], abs=1e-4)
    with pytest.raises(InputError, match="outside"):
        solution(found["ride_time"] + 0.01)


def test_friction_holds_a_car_at_rest():
    solution, found = fit(TrackPINN(slope(math.radians(1)), friction=0.03, v0=0, u0=0.5))
    assert (found["outcome"], found["steps"]) == ("stopped for good", 0)
    np.testing.assert_allclose(solution([0, 3, 7]), [[0.5, 0]] * 3, atol=1e-12)


def test_a_car_that_stops_in_a_valley_stays():
    """On a cycloid with friction each swing is shorter by the same length, 8 r friction."""
    track = {"x": "2*(2*pi*u - sin(2*pi*u))", "z": "2*(1 + cos(2*pi*u))"}
    solution, found = fit(TrackPINN(track, **FREE, friction=0.1, u0=1 / 3, v0=0, t_end=30))
    assert [event["event"] for event in found["events"]] == ["turned round", "stopped for good"]
    assert found["ride_time"] == pytest.approx(2 * math.pi * math.sqrt(8 / G), rel=1e-5)
    assert solution(30)[0] == pytest.approx([math.acos(0.8 / 8) / math.pi, 0], abs=1e-6)


def test_a_car_that_leaves_at_once():
    _, found = fit(TrackPINN(slope(-0.2), v0=0))
    assert (found["outcome"], found["ride_time"]) == ("rolled back out of the start", 0)


def test_ten_laps_of_a_closed_circuit():
    track = {"x": "20*cos(2*pi*u)", "y": "20*sin(2*pi*u)", "z": "2*cos(4*pi*u)"}
    solution, found = fit(TrackPINN(track, **FREE, closed=True, v0=12, t_end=96))
    u, v = solution(np.linspace(0, 96, 4000)).T
    assert (np.diff(u) < -0.9).sum() == 10
    np.testing.assert_allclose(v**2 / 2 + 2 * G * np.cos(4 * np.pi * u), 72 + 2 * G, rtol=1e-5)
    assert found["g_range"]["lateral"][0] > 0.6


def test_the_forces_in_a_loop():
    track = {"x": "5*sin(2*pi*u)", "z": "5 - 5*cos(2*pi*u)"}
    _, found = fit(TrackPINN(track, **FREE, v0=math.sqrt(30 * G)))
    assert found["g_range"]["normal"] == pytest.approx([1, 7], abs=1e-4)
    assert found["g_range"]["longitudinal"] == pytest.approx([0, 0], abs=1e-7)


def test_a_corner_in_a_formula():
    _, found = fit(TrackPINN({"x": "20*u", "z": "max(10 - 20*u, 0)"}, **FREE, v0=0))
    assert found["ride_time"] == pytest.approx(math.sqrt(40 / G) + 10 / math.sqrt(20 * G), rel=1e-4)


def test_a_narrow_bump_in_a_formula_turns_the_car():
    track = {"x": "1000*u", "z": "exp(-((1000*u - 20.25)/0.01)**2)"}
    _, found = fit(TrackPINN(track, **FREE, v0=2, t_end=60))
    assert (found["outcome"], found["ride_time"]) == ("rolled back out of the start", pytest.approx(20.45, rel=0.01))


def test_the_check_does_not_share_the_fits_track(monkeypatch):
    monkeypatch.setattr("pinns.problems.tracks.sources.FIT", Resolution(cells=16, tolerance=1, shortest=0.1))
    with pytest.raises(FitError, match="DOP853 has the car rolled back"):
        fit(TrackPINN({"x": "100*u", "z": "exp(-((100*u - 20.3)/0.05)**2)"}, **FREE, v0=2, t_end=60))


def test_the_reference_does_not_step_over_a_lone_hill():
    _, found = fit(TrackPINN({"x": "200*u", "z": "3*exp(-((u - 0.7)/0.01)**2)"}, **FREE, v0=5, t_end=60))
    assert (found["outcome"], found["error"] < 1e-6) == ("rolled back out of the start", True)


def test_the_car_follows_a_loop_that_is_offset():
    track = {"x": "10*sin(2*pi*u)", "y": "0.5*u", "z": "10 - 10*cos(2*pi*u)"}
    _, found = fit(TrackPINN(track, **FREE, v0=25))
    assert found["g_range"]["normal"] == pytest.approx([62.5 / G - 5, 62.5 / G + 1], abs=1e-3)
    assert found["g_range"]["lateral"] == pytest.approx([0, 0], abs=0.04)


def test_a_roll_column_banks_the_track(capsys):
    angle = np.linspace(0, 3, 60)
    rows = np.c_[
        20 * np.sin(angle), 20 - 20 * np.cos(angle), 0 * angle, 0 * angle + math.degrees(math.atan(20 / G)), angle
    ]
    np.savetxt("turn.csv", rows, delimiter=",", header="x,y,z,roll (deg),wear", comments="")
    _, found = fit(TrackPINN("turn.csv", **FREE, v0=20))
    assert found["g_range"]["normal"] == pytest.approx([math.hypot(1, 20 / G)] * 2, abs=0.02)
    assert found["g_range"]["lateral"] == pytest.approx([0, 0], abs=0.02)
    assert re.search(r"banked.*\n.*left out: wear", capsys.readouterr().out)


def test_the_plan_view_is_not_mirrored():
    """A left turn on a track that is longer in y than in x."""
    track = TrackPINN({"x": "-20*u**2", "y": "100*u", "z": "-u"}).track
    x, y, z = track.points.T
    plan(axes := Figure().add_subplot(), track, {"t": x, "x": x, "y": y, "z": z, "speed": z})
    assert axes.lines[0].get_xydata()[-1] == pytest.approx([-20, 100])
    assert axes.get_aspect() == 1


def test_a_surrogate_grows_with_its_track():
    track = {"x": "900*u", "z": "-40*u + 3*sin(150*u)*cos(17*u) + exp(-((u - 0.5)/0.005)**2)"}
    solution, _ = fit(pinns.TrackSurrogate(track), "surrogate")
    u = torch.linspace(0, 1, 5001, dtype=torch.float64, requires_grad=True)
    z = -40 * u + 3 * (150 * u).sin() * (17 * u).cos() + (-(((u - 0.5) / 0.005) ** 2)).exp()
    (rise,) = torch.autograd.grad(z.sum(), u)
    truth = np.c_[np.hypot(900, rise), rise / np.hypot(900, rise)]
    assert (np.linalg.norm(solution(u.detach()) - truth, axis=0) < 1e-3 * np.linalg.norm(truth, axis=0)).all()
    assert fit(TrackPINN(track, v0=15, t_end=3, geometry="surrogate/last.ckpt"))[1]["error"] < 1e-4


def test_a_surrogate_is_fitted_saved_and_tied_to_its_track():
    _, found = fit(pinns.TrackSurrogate(COASTER["track"]), "surrogate")
    assert max(found["errors"].values()) < 1e-5
    model = TrackPINN(**COASTER, geometry="surrogate/last.ckpt")
    before = model.geometry.net.weights.clone()
    assert coaster_error(fit(model)[0]) < 1e-4
    assert torch.equal(model.geometry.net.weights, before)
    with pytest.raises(InputError, match="made for another track"):
        TrackPINN(slope(0.3), geometry="surrogate/last.ckpt")


def test_a_poor_surrogate_is_caught_by_the_true_track():
    with pytest.raises(FitError, match=r"inaccurate.*geometry: exact"):
        fit(TrackPINN(**COASTER | {"t_end": 3}, geometry="surrogate", surrogate_phases=[gauss_newton(4)]))


@pytest.mark.parametrize("start", ["hard", "soft"])
def test_the_classic_curriculum(start):
    phases = [{"optimizer": "adam", "steps": 100}]
    model = TrackPINN(slope(0.3), t_end=2.5, form="classic", initial_condition=start, width=12, phases=phases)
    solution, found = fit(model, schedule=[Curriculum(intervals=2), LBFGSRefinement(200)])
    assert [stage["end"] for stage in found["stages"]] == [1.25, 2.5]
    assert found["steps"] == 600
    assert solution(0)[0] == pytest.approx([0, 0.25], abs=1e-12 if start == "hard" else 1e-2)


def test_one_fit_for_a_range_and_its_module():
    solution, _ = fit(TrackPINN(**COASTER | {"t_end": 2}, ranges={"drag_quadratic": [2, 5], "v0": [0.25, 2]}))
    assert coaster_error(solution, 2, drag_quadratic=4.7, v0=1.3) < 1e-4
    with pytest.raises(InputError, match=r"v0 = 2\.5 is outside"):
        solution(1, drag_quadratic=3, v0=2.5)
    arguments = [torch.tensor(values, dtype=torch.float64) for values in ([0.5, 1.9], [3.0, 4.0], [1.0, 0.5])]
    exported = torch.export.export(solution.module(), tuple(arguments)).module()
    np.testing.assert_allclose(exported(*arguments), solution(*arguments), rtol=1e-12)
    (gradient,) = torch.autograd.grad(
        solution.module()(*arguments[:2], arguments[2].requires_grad_())[0, 1], arguments[2]
    )
    low, high = (coaster_truth(np.array([0, 0.5]), 3, v0)[1, 1] for v0 in (0.999, 1.001))
    assert float(gradient[0]) == pytest.approx((high - low) / 0.002, rel=1e-2)


def test_unknown_constants():
    t = np.linspace(0, 3, 13)
    np.savetxt(
        "speeds.csv", np.c_[t, coaster_truth(t, 3.3, 1.1)[:, 1]], delimiter=";", header="Time;Speed", comments=""
    )
    unknown = {"drag_quadratic": [1, 9], "v0": [0, 3]}
    _, found = fit(TrackPINN(**COASTER | {"t_end": 3}, unknown=unknown, measurements="speeds.csv"))
    assert found["fitted"] == pytest.approx({"drag_quadratic": 3.3, "v0": 1.1}, rel=1e-4)
    assert not found["undetermined"]


def test_constants_that_cannot_be_told_apart(capsys):
    t = np.linspace(0.5, 4, 8)
    terminal = math.sqrt(G * math.sin(0.3) * 50)
    distance = 50 * np.log(np.cosh(t * terminal / 50))
    np.savetxt("splits.csv", np.c_[distance, t], delimiter=",", header="distance,t", comments="")
    unknown = {"mass": [100, 900], "drag_quadratic": [1, 30]}
    _, found = fit(TrackPINN(slope(0.3), drag_linear=0, v0=0, t_end=4, unknown=unknown, measurements="splits.csv"))
    assert found["fitted"]["mass"] / found["fitted"]["drag_quadratic"] == pytest.approx(50, rel=1e-4)
    assert found["standard_errors"] == {"mass": None, "drag_quadratic": None}
    assert "cannot tell mass and drag_quadratic apart" in capsys.readouterr().out


def test_friction_from_split_times_up_to_the_finish():
    distance = np.array([10, 20, 30, 40])
    t = np.sqrt(2 * distance / (G * (math.sin(0.3) - 0.07)))
    np.savetxt("splits.csv", np.c_[distance, t], delimiter=",", header="distance,t", comments="")
    model = TrackPINN(slope(0.3, 40), **FREE, v0=0, t_end=9, unknown={"friction": [0, 0.2]}, measurements="splits.csv")
    _, found = fit(model)
    assert found["fitted"]["friction"] == pytest.approx(0.07, rel=1e-4)
    assert (found["outcome"], found["ride_time"]) == ("finished", pytest.approx(t[-1], rel=1e-4))
