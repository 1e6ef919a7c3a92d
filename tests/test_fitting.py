"""Unknown constants: the search on closed forms, then whole fits."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import fit, metrics, weights
from scipy.optimize import curve_fit
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pinns
from pinns import FitError, InputError
from pinns.checks.uncertainty import describe_unknowns
from pinns.cli import main
from pinns.problems.inverse import Inverse
from pinns.problems.measurements import Measurements
from pinns.training.search import Search


def searched(function, at, values, bounds):
    """The findings, where a closed form stands in for the march."""
    data = Measurements({"at": torch.tensor(at), "values": torch.tensor(values)[None]}, ["y"], len(bounds))
    inverse = Inverse(bounds, data)
    best, estimate = Search(inverse, inverse.first_guess({})).by(lambda trial: function(*at, **trial))
    return describe_unknowns(inverse, best, function(*at, **best) - values, estimate, 1e-3)


def shock_and_fan(t, x, vmax):
    return np.where(x < -0.4 - 0.1 * vmax * t, 0.2, np.clip((1 - (x - 0.3) / (vmax * t)) / 2, 0.1, 0.9))


def ringing(t, damping, rate):
    return np.exp(-damping * t) * np.cos(rate * t)


def test_error_bars_cover_the_truth_across_a_shock():
    covered = 0
    for seed in range(200):
        random = np.random.default_rng(seed)
        at = np.array([random.uniform(0.1, 0.5, 200), random.uniform(-1, 1, 200)])
        values = shock_and_fan(*at, 1.3) * (1 + 0.01 * random.normal(size=200))
        found = searched(shock_and_fan, at, values, {"vmax": (0.5, 3)}).facts
        covered += abs(found["fitted"]["vmax"] - 1.3) < 2 * found["standard_errors"]["vmax"]
    assert 180 <= covered <= 198


def test_a_constant_that_only_moves_a_shock_is_bracketed():
    random = np.random.default_rng(0)
    at = np.array([random.uniform(0.1, 0.5, 200), random.uniform(0, 0.5, 200)])

    def shock(t, x, vmax):
        return np.where(x < 0.3 * vmax * t, 0.1, 0.6)

    found = searched(shock, at, shock(*at, 1.13) + random.normal(0, 0.02, 200), {"vmax": (0.5, 3)}).facts
    assert abs(found["fitted"]["vmax"] - 1.13) < 2 * found["standard_errors"]["vmax"] < 0.3


@pytest.mark.parametrize("rate", [0.7, 4.1, 9.0])
def test_an_oscillation_is_found_from_a_poor_guess(rate):
    t = np.linspace(0.1, 20, 150)[None]
    found = searched(ringing, t, ringing(*t, 0.1, rate), {"damping": (0.001, 2), "rate": (0.5, 10)})
    assert found.facts["fitted"] == pytest.approx({"damping": 0.1, "rate": rate}, rel=1e-6)


def test_errors_and_correlation_of_a_straight_line_are_the_textbook_ones():
    t = np.linspace(10, 11, 400)
    values = 2 + 3 * t + np.random.default_rng(0).normal(0, 0.1, 400)
    found = searched(lambda t, a, b: a + b * t, t[None], values, {"a": (-9, 9), "b": (-9, 9)}).facts
    _, covariance = np.polyfit(t, values, 1, cov=True)
    errors = np.sqrt(covariance.diagonal())
    assert [found["standard_errors"][name] for name in "ba"] == pytest.approx(errors, rel=0.1)
    assert found["correlations"]["a"]["b"] == pytest.approx(covariance[0, 1] / errors.prod(), abs=1e-5)


def test_noise_is_told_from_a_wrong_model():
    t = np.linspace(0, 5, 80)[None]

    def decay(t, k):
        return np.exp(-k * t)

    noisy = searched(decay, t, decay(*t, 0.3) + np.random.default_rng(0).normal(0, 0.15, 80), {"k": (0.01, 9)})
    wrong = searched(decay, t, decay(*t, 0.3) + 0.2 * np.sin(2 * t[0]), {"k": (0.01, 9)})
    assert (noisy.facts["explained"], noisy.objections, noisy.warnings) == (True, [], [])
    assert "not explained" in wrong.objections[0]


@pytest.mark.parametrize("fault", [0.0, -999.0])
def test_a_sensor_that_drops_out_does_not_move_the_constants(fault):
    t = np.linspace(0.1, 5, 100)[None]
    clean = 2 + ringing(*t, 0.3, 2) + np.random.default_rng(0).normal(0, 0.01, 100)
    faulty = np.where(np.isin(np.arange(100), [0, 40, 41]), fault, clean)
    bounds = {"damping": (0.01, 2), "rate": (0.5, 10)}
    right, found = (searched(lambda t, **c: 2 + ringing(t, **c), t, each, bounds) for each in (clean, faulty))
    assert found.facts["fitted"] == pytest.approx({"damping": 0.3, "rate": 2}, abs=0.005)
    assert found.facts["standard_errors"] == pytest.approx(right.facts["standard_errors"], rel=0.2)
    assert not right.warnings and found.warnings[0].startswith("3 lone wild")


def save(header, *columns):
    np.savetxt("data.csv", np.column_stack(columns), delimiter=",", header=header, comments="")


class Ageing(pinns.ODEPINN):
    def __init__(self):
        super().__init__({"y": 1000.0}, t_end=2000, unknown={"A": [1e7, 1e10]}, measurements="data.csv")

    def rates(self, t, y, c):
        return -c["A"] * 5e-15 * y**2


def test_bounds_that_span_decades():
    t = np.linspace(40, 2000, 50)
    save("t,y", t, 1 / (1e-3 + 7.8e8 * 5e-15 * t))
    assert fit(Ageing())[1]["fitted"]["A"] == pytest.approx(7.8e8, rel=1e-5)


class Tank(pinns.ODEPINN):
    def __init__(self, observed: dict[str, str] | None = None):
        unknown = {"a": [0.5, 10], "b": [0.2, 5]}
        super().__init__({"x": "a/b"}, t_end=5, unknown=unknown, measurements="data.csv", observed=observed)

    def rates(self, t, y, c):
        return c["a"] / 2 - c["b"] * y


def test_a_start_that_is_a_formula_in_the_unknowns_and_resume_in_the_search():
    t = np.linspace(0.1, 5, 50)
    save("t,x", t, 1 + np.exp(-1.5 * t))
    solution, found = fit(Tank())
    assert found["fitted"] == pytest.approx({"a": 3, "b": 1.5}, rel=1e-5)
    np.testing.assert_array_equal(pinns.load("run")(t), solution(t))
    for epochs in (1, 7, 20):
        with pytest.raises(FitError, match="interrupted"):
            torch.manual_seed(0)
            fit(Tank(), "cut", max_epochs=epochs)
        assert main(["fit", "--ckpt_path", "cut", "--trainer.accelerator=cpu"]) == 0
        assert torch.equal(weights("cut"), weights("run"))
        shutil.rmtree("cut")
    assert main(["fit", "--ckpt_path", "run"]) == 0
    assert (metrics()["steps"], metrics()["standard_errors"]) == (
        found["steps"],
        pytest.approx(found["standard_errors"]),
    )


def test_an_observed_column_with_its_own_noise_and_gaps():
    t, random = np.linspace(0.1, 5, 60), np.random.default_rng(0)
    x = 1 + np.exp(-1.5 * t)
    level, outflow = x + random.normal(0, 0.05, 60), 1.5 * x + random.normal(0, 0.001, 60)
    level[::3] = np.nan
    save("t,x,outflow", t, level, outflow)
    Path("data.csv").write_text(Path("data.csv").read_text().replace("nan", ""))
    _, found = fit(Tank({"outflow": "b*x"}), logger=True)
    assert found["noise"] == pytest.approx({"x": 0.05, "outflow": 0.001}, rel=0.25)
    assert abs(found["fitted"]["b"] - 1.5) < 3 * found["standard_errors"]["b"] < 0.01
    assert Path("run/measurements.png").exists()
    assert {"misfit/x", "misfit/outflow", "fitted/a"} <= set(EventAccumulator("run").Reload().Tags()["scalars"])
    with pytest.raises(InputError, match=r"unknown name in observed\.outflow: 'c'"):
        Tank({"outflow": "c*x"})


def test_an_observed_column_of_a_ride_may_have_another_heading():
    save("t,dial", np.arange(1.0, 6), np.arange(1.0, 6))
    fitting = {"unknown": {"friction": [0, 0.1]}, "measurements": "data.csv", "observed": {"kmh": "3.6*v"}}
    pinns.TrackPINN({"x": "99*u", "z": "-9*u"}, **fitting, columns={"kmh": "dial"})
    with pytest.raises(InputError, match="key in columns"):
        pinns.TrackPINN({"x": "99*u", "z": "-9*u"}, **fitting, columns={"mph": "dial"})


def test_friction_and_drag_through_a_turn_and_a_stop():
    """On a cycloid with friction alone, each swing is a cosine about a point that friction shifts."""
    rate, t = np.sqrt(9.81 / 8), np.linspace(0.2, 7, 35)
    speed = np.where(rate * t < np.pi, 3.2, 1.6) * rate * np.sin(rate * t) * (rate * t < 2 * np.pi)
    save("t,v", t, speed)
    track = {"x": "2*(2*pi*u - sin(2*pi*u))", "z": "2*(1 + cos(2*pi*u))"}
    unknown = {"friction": [0.02, 0.4], "drag_linear": [0, 90]}
    model = pinns.TrackPINN(
        track, drag_quadratic=0, drag_linear=30, u0=1 / 3, v0=0, t_end=9, unknown=unknown, measurements="data.csv"
    )
    with pytest.raises(FitError, match="drag_linear ended at one of its bounds"):
        fit(model)
    assert metrics()["fitted"] == pytest.approx({"friction": 0.1, "drag_linear": 0}, abs=1e-4)


def test_a_narrow_valley_of_two_effects_that_add_is_followed_to_its_end():
    def phase(t, a, b):
        return np.sin(a * t + b * t * (1 + 0.004 * t))

    t = np.linspace(0.1, 10, 100)[None]
    found = searched(phase, t, phase(*t, 0.3, 0.6), {"a": (0.04, 0.8), "b": (0.07, 1.4)})
    assert found.facts["fitted"] == pytest.approx({"a": 0.3, "b": 0.6}, rel=1e-4)


def test_a_noisy_valley_gives_the_least_squares_and_their_errors_whatever_the_bounds():
    def speed(t, a, b):
        return 20 + 8 * np.sin(0.6 * t - 8 * (a * t + b * t * (1 + 0.0007 * t)))

    t, truth = np.linspace(1, 44, 100), np.array([0.02, 0.012])
    for seed in range(20):
        random = np.random.default_rng(seed)
        values = speed(t, *truth) + random.normal(0, 0.2, 100)
        bounds = {name: (low, 20 * low) for name, low in zip("ab", truth / random.uniform(4, 10, 2), strict=True)}
        best, covariance = curve_fit(speed, t, values, truth)
        if all(low < value < high for value, (low, high) in zip(best, bounds.values(), strict=True)):
            found, error = searched(speed, t[None], values, bounds).facts, np.sqrt(covariance[1, 1])
            assert found["fitted"]["b"] == pytest.approx(best[1], abs=0.5 * error)
            assert found["standard_errors"]["b"] == pytest.approx(error, rel=0.3)
