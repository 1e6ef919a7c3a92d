"""Sections, trains, a user's forces and the report, against closed forms and an independent solve."""

import math

import numpy as np
import pytest
import torch
from conftest import fit
from scipy.integrate import cumulative_simpson, solve_ivp
from scipy.interpolate import CubicSpline

import pinns
from pinns import InputError, TrackPINN, configs

FREE = {"drag_linear": 0, "drag_quadratic": 0}
G = 9.81


def ramp(rise, length=100):
    """A straight track on which T_z is `rise`."""
    return {"x": f"{length}*u*sqrt(1 - ({rise})**2)", "z": f"{length}*u*({rise})"}


def section(kind, start, end, speed, force=None):
    return {"kind": kind, "start": start, "end": end, "speed": speed} | ({"force": force} if force else {})


def speeds(track, sections, distances, **settings):
    solution, found = fit(TrackPINN(track, **FREE | {"t_end": 60} | settings, sections=sections))
    return solution.by_distance(distances).T, found


def test_a_lift_takes_a_slower_train_at_once_and_lets_it_go():
    (t, v), found = speeds(ramp(0.1), [section("lift", 4, 30, 2.5)], [2, 5, 29, 32], v0=3)
    at_lift = (3 - math.sqrt(9 - 0.8 * G)) / (0.1 * G)  # it slows to 2.5 m/s before 4 m, and to 1.07 m/s by then
    assert v == pytest.approx([math.sqrt(9 - 0.4 * G), 2.5, 2.5, math.sqrt(6.25 - 0.4 * G)], rel=1e-6)
    assert t[2] == pytest.approx(at_lift + 10, rel=1e-6)
    assert found["sections"][0]["speed_in"] == pytest.approx(math.sqrt(9 - 0.8 * G), rel=1e-6)


def test_a_lift_does_not_hold_a_train_back():
    """Over a circular crest, it lets go at the top."""
    track = {"x": "20*sin(u - 0.5)", "z": "20*cos(u - 0.5)"}
    (t, v), _ = speeds(track, [section("lift", 0, 20, 2)], [10, 20], v0=0)
    assert (t[0], v[1]) == pytest.approx((5, math.sqrt(4 + 40 * G * (1 - math.cos(0.5)))), rel=1e-6)


def test_a_launch_pushes_then_holds():
    (t, v), found = speeds(ramp(0), [section("launch", 0, 60, 20, 0.8)], [10, 59, 100], v0=0, friction=0.05)
    a = 0.75 * G
    assert v == pytest.approx([math.sqrt(20 * a), 20, math.sqrt(400 - 4 * G)], rel=1e-6)
    assert t[1] == pytest.approx(20 / a + (59 - 200 / a) / 20, rel=1e-6)
    assert found["g_range"]["longitudinal"] == pytest.approx([-0.05, 0.75], abs=1e-6)
    assert found["g_held"]["longitudinal"] == [
        pytest.approx({"level": 0.5, "longest": 20 / a, "total": 20 / a}, rel=0.01)
    ]


def test_a_launch_holds_only_as_far_as_its_force_allows():
    """In a bowl of radius 50, 0.3 g holds the speed up to the angle whose sine is 0.3."""
    track = {"x": "50*sin(u)", "z": "50 - 50*cos(u)"}
    (_, v), _ = speeds(track, [section("launch", 0, 50, 20, 0.3)], [15, 40], v0=20)
    angle = math.asin(0.3)
    gained = 0.3 * (40 - 50 * angle) - 50 * (math.cos(angle) - math.cos(0.8))
    assert v == pytest.approx([20, math.sqrt(400 + 2 * G * gained)], rel=1e-6)


def test_a_brake_slows_holds_and_stops_for_good():
    brakes = [section("brake", 10, 60, 5, 0.6), section("brake", 70, 100, 0, 0.3)]
    (_, v), found = speeds(ramp(-0.1), brakes, [20, 59, 70], v0=15)
    entry = 225 + 2 * G
    assert v == pytest.approx([math.sqrt(entry - 10 * G), 5, math.sqrt(25 + 2 * G)], rel=1e-6)
    assert (found["outcome"], found["distance"]) == ("stopped for good", pytest.approx(70 + (25 + 2 * G) / (0.4 * G)))
    assert [each["speed_in"] ** 2 for each in found["sections"]] == pytest.approx([entry, 25 + 2 * G], rel=1e-6)
    with pytest.raises(InputError, match="does not reach 99"):
        pinns.load("run").by_distance(99)


def test_a_section_acts_in_every_lap():
    circle = {"x": "10*cos(2*pi*u)", "y": "10*sin(2*pi*u)", "z": "0"}
    (_, v), _ = speeds(
        circle, [section("launch", 0, 5, 99, 0.5)], 20 * np.pi * np.arange(1, 4), closed=True, v0=0, t_end=25
    )
    assert v**2 == pytest.approx(5 * G * np.arange(1, 4), rel=1e-6)


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ([section("brake", 40, 60, 1, 1), section("lift", 0, 50, 2)], r"section 2 \(lift.*section 1 \(brake.*overlap"),
        ([section("lift", 90, 101, 2)], r"section 1 \(lift from 90 to 101 m\) lies off the track"),
        ([section("launch", 0, 9, 2)], r"section 1 \(launch\) has no force"),
        ([section("lift", 0, 9, 2, 1)], "key in section 1"),
        ([section("lift", 9, 9, 2)], "must end after it starts"),
        ([section("lift", 0, 9, "chain")], "'chain'"),
        ([section("boost", 0, 9, 2)], "kind of section 1"),
    ],
)
def test_bad_sections_are_refused_by_name(sections, cause):
    with pytest.raises(InputError, match=cause):
        TrackPINN(ramp(0), sections=sections)


def test_a_train_feels_the_mean_of_its_cars():
    """In a circular bowl, its centre of mass is a pendulum of the radius times the mean cosine of the offsets."""
    track = {"x": "20*sin(2*u - 1)", "z": "-20*cos(2*u - 1)"}
    _, found = fit(TrackPINN(track, **FREE, cars=3, car_spacing=4, u0=0.25, v0=0, t_end=3))
    top = 2 * G * 20 * (1 + 2 * math.cos(0.2)) / 3 * (1 - math.cos(0.5))
    assert found["top_speed"] ** 2 == pytest.approx(top, rel=1e-5)
    table = np.genfromtxt("run/solution.csv", delimiter=",", names=True)
    for seat, offset in (("_front", 4), ("", 0), ("_back", -4)):
        expected = table["v"] ** 2 / 20 / G + np.cos((table["s"] + offset) / 20 - 1)
        np.testing.assert_allclose(table[f"g_normal{seat}"], expected, atol=1e-5)


def test_friction_by_load_in_a_level_turn():
    """d(v²)/ds = -2 friction sqrt(g² + v⁴/R²), so asinh(v² / g R) falls linearly."""
    track = {"x": "20*cos(4*u)", "y": "20*sin(4*u)", "z": "0"}
    (_, v), _ = speeds(track, [], [70], v0=20, friction=0.05, friction_model="load")
    assert v**2 == pytest.approx(20 * G * math.sinh(math.asinh(20 / G) - 0.35), rel=1e-6)


def test_a_roll_formula_and_a_heartline():
    """A steady roll of 0.1 rad/m on straight track swings the heart round at 1 rad/s."""
    _, found = fit(TrackPINN(ramp(0, 20) | {"roll": "2*u"}, **FREE, v0=10, heartline=1.2))
    table = np.genfromtxt("run/solution.csv", delimiter=",", names=True)
    np.testing.assert_allclose(table["g_normal"], np.cos(table["t"]) - 1.2 / G, atol=1e-3)
    np.testing.assert_allclose(table["g_lateral"], -np.sin(table["t"]), atol=1e-3)
    jerk = found["peaks"]["normal"]["jerk"]
    assert (jerk["value"], jerk["s"], jerk["t"]) == pytest.approx((-1, 15.7, 1.57), rel=0.01)


def test_the_lowest_speed_over_each_crest():
    _, found = fit(
        TrackPINN({"x": "100*u", "z": "4*exp(-(10*u - 3)**2) + 2*exp(-(10*u - 8)**2)"}, **FREE, v0=10, t_end=20)
    )
    assert [each["speed"] for each in found["crests"]] == pytest.approx(np.sqrt([100 - 8 * G, 100 - 4 * G]), rel=1e-3)


class ByForces(TrackPINN):
    def forces(self):
        return super().forces() | {"wind": lambda motion, c: 2 * torch.cos(motion.t)}

    def stops(self):
        return {"too slow": lambda motion, c: motion.v - 4}


class ByRates(TrackPINN):
    def rates(self, t, y, c):
        return super().rates(t, y, c) + torch.stack([0 * t, 2 * torch.cos(t)])

    def guards(self, y):
        return {"too slow": y[1] - 4}


@pytest.mark.parametrize("own", [ByForces, ByRates])
def test_a_users_force_and_event_are_fitted_checked_and_reported(own):
    """v = 5 + 2 sin t, but a brake holds it at 6 until the wind turns."""
    solution, found = fit(own(ramp(0), **FREE, v0=5, sections=[section("brake", 0, 90, 6, 1)]))
    assert solution([0.3, 1.2, 2.5])[:, 1] == pytest.approx([5 + 2 * math.sin(0.3), 6, 4 + 2 * math.sin(2.5)], rel=1e-6)
    assert (found["outcome"], found["ride_time"]) == ("too slow", pytest.approx(math.pi, rel=1e-6))
    assert found["g_range"]["longitudinal"] == pytest.approx([-2 / G, 2 / G], rel=1e-5)
    assert found["error"] < 1e-6


def whole_ride_truth(t):
    """The preset, phase by phase, on splines of its own."""

    def curve(u):
        hills = [(32, 0.16, 0.075), (17, 0.37, 0.05), (26, 0.66, 0.06)]
        z = sum(height * np.exp(-(((u - at) / width) ** 2)) for height, at, width in hills)
        return np.stack([160 * np.cos(1.9 * np.pi * u), 110 * np.sin(1.9 * np.pi * u), z], 1)

    u = np.linspace(0, 1, 20_001)
    along = curve(u + 1e-30j).imag * 1e30
    stretch = np.linalg.norm(along, axis=1)
    tangent = CubicSpline(cumulative_simpson(stretch, x=u, initial=0), along / stretch[:, None])

    def free(s, v):
        cars = (s + np.array([4.5, 1.5, -1.5, -4.5])).clip(0)
        forward = tangent(cars)
        load = v * v * tangent(cars, 1) + G * ([0, 0, 1] - forward * forward[:, 2:])
        return np.mean(-G * forward[:, 2] - 0.02 * np.linalg.norm(load, axis=1)) - v * v / 3000

    phases = [  # the section's force in g, or None where it holds the speed; and what ends the phase
        (None, lambda _, y: free(*y)),
        (0, lambda _, y: y[0] - 385),
        (0.8, lambda _, y: y[1] - 28),
        (None, lambda _, y: y[0] - 455),
        (0, lambda _, y: y[0] - 720),
        (-0.6, lambda _, y: y[0] - 760),
        (0, lambda _, y: y[0] - 780),
        (-0.2, lambda _, y: y[1]),
    ]
    start, state, v = 0, [0, 3], np.zeros_like(t)
    for force, end in phases:

        def rates(_, y, force=force):
            return [y[1], 0 if force is None else free(*y) + force * G]

        end.terminal = True
        leg = solve_ivp(rates, (start, 150), state, "DOP853", None, True, end, rtol=1e-11, atol=1e-11, max_step=0.5)
        inside = (start <= t) & (t <= leg.t[-1])
        v[inside] = leg.sol(t[inside])[1]
        start, state = leg.t[-1], leg.y[:, -1]
    return v


def test_the_preset_from_station_to_brakes():
    solution, found = fit(TrackPINN(**configs.read("whole_ride")["model"]["init_args"]))
    t = np.linspace(0, 90, 2001)
    truth = whole_ride_truth(t)
    assert np.linalg.norm(solution(t)[:, 1] - truth) < 1e-6 * np.linalg.norm(truth)
    assert (found["outcome"], found["energy_balance"] < 1e-6) == ("stopped for good", True)
