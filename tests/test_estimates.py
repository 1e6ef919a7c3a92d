"""Unknown functions and states from sensors, against closed forms."""

import csv
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from conftest import command, fit, metrics
from scipy import sparse
from scipy.optimize import brentq

import pinns
from pinns.numerics.bordered import Bordered
from pinns.problems.measurements import Measurements

WAVE = {"law": {"u": "c*u"}, "x_range": [0, 1], "t_end": 2, "width": 40}
LAKE = {
    "law": "shallow_water",
    "functions": {"bed": "unknown"},
    "initial": {"h": "1 - bed", "u": 0},
    "boundary": {"left": {"q": "unknown"}, "right": "wall"},
    "observed": {"level": "h + bed"},
    "x_range": [0, 10],
    "t_end": 2,
    "width": 40,
}


def sensors(column, function, places, t_end, noise, times=40, seed=0):
    t, x = (each.ravel() for each in np.meshgrid(np.linspace(0, t_end, times + 1)[1:], places))
    values = function(t, x) + noise * np.random.default_rng(seed).standard_normal(len(t))
    np.savetxt("sensors.csv", np.c_[t, x, values], delimiter=",", header=f"t,x,{column}", comments="")
    return "sensors.csv"


def wave(t, x):
    return 2 + np.sin(3 * (t - x / 0.8))


def wave_model(seed=0, noise=0.02, **changes):
    data = sensors("u", wave, [0.1, 0.35, 0.6, 0.9], 2, noise, seed=seed)
    unknown = {"initial": "unknown", "boundary": {"left": "unknown"}, "unknown": {"c": [0.2, 3]}}
    return pinns.ShockPINN(**WAVE | unknown | changes, measurements=data)


def test_an_inflow_a_start_and_a_speed_together():
    solution, found = fit(wave_model())
    assert found["status"] == "ok" and found["explained"]
    assert found["fitted"]["c"] == pytest.approx(0.8, abs=3 * found["standard_errors"]["c"])
    assert found["standard_errors"]["c"] < 0.01
    assert found["noise"]["u"] == pytest.approx(0.02, rel=0.25)
    t, value, error = solution.function("left.u", np.linspace(0, 1.8, 50))
    assert np.abs(value - wave(t, 0)).max() < 0.04 and error.max() < 0.03
    assert solution.function("left.u", 2).standard_error > 2 * np.median(error)  # it has reached no sensor yet
    np.testing.assert_allclose(solution(1, [0.2, 0.75])[:, 0], wave(1, np.array([0.2, 0.75])), atol=0.02)

    Path("sensors.csv").unlink()
    loaded = pinns.load("run")
    assert loaded.model.constants.values() == solution.model.constants.values()
    np.testing.assert_array_equal(loaded(1, 0.5), solution(1, 0.5))
    np.testing.assert_allclose(loaded.standard_error(1, 0.5), solution.standard_error(1, 0.5), rtol=1e-6)
    with open("run/estimates.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["function"] == "initial.u"]
    written = [[float(row[name]) for row in rows] for name in ("at", "value", "standard_error")]
    np.testing.assert_allclose(written, loaded.function("initial.u"), rtol=1e-6)
    assert Path("run/solution.png").exists() and Path("run/measurements.png").exists()
    t = torch.tensor([1.01], dtype=torch.float64, requires_grad=True)
    loaded.module()(t, t.detach() / 2).sum().backward()
    assert t.grad.item() == pytest.approx(np.diff(loaded([1.01, 1.010001], 0.505)[:, 0])[0] / 1e-6)
    with pytest.raises(pinns.InputError, match="outside what was solved"):
        loaded.function("left.u", 2.1)
    with pytest.raises(pinns.InputError, match=r"left\.u"):
        loaded.function("left")


def test_the_bands_hold_over_draws_of_noise():
    scores = []
    for seed in range(4):
        solution, _ = fit(wave_model(seed, noise=0.05), f"run{seed}")
        t, value, error = solution.function("left.u")
        scores.append(np.abs(value - wave(t, 0)) / error)
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_the_band_allows_for_a_jump_that_comes_out_rounded():
    data = sensors("u", lambda t, x: 1.0 + (t - x / 0.8 > 0.83), [0.1, 0.35, 0.6, 0.9], 2, 0.02)
    stated = {"constants": {"c": 0.8}, "initial": {"u": 1}, "boundary": {"left": "unknown"}}
    t, value, error = fit(pinns.ShockPINN(**WAVE, **stated, measurements=data))[0].function("left.u")
    assert (np.abs(value - 1 - (t > 0.83)) < 4 * error).all() and np.median(error) < 0.15


def test_the_start_of_a_wave_that_breaks():
    def exact(t, x):  # by characteristics, and the shock stands at x = 0
        return -np.sin(np.pi * np.sign(x) * brentq(lambda s: s - t * np.sin(np.pi * s) - abs(x), 0, 1)) if x else 0

    data = sensors("u", np.vectorize(exact), [-0.85, -0.5, -0.2, 0.15, 0.45, 0.8], 0.8, 0.01)
    problem = {"law": "burgers", "initial": {"u": "unknown"}, "boundary": "periodic", "x_range": [-1, 1], "t_end": 0.8}
    solution, _ = fit(pinns.ShockPINN(**problem, measurements=data, width=60))
    x, value, _ = solution.function("initial.u")
    assert np.abs(value + np.sin(np.pi * x)).max() < 0.03


def test_a_bed_from_water_levels():
    def bed(x):
        return 0.3 * np.exp(-((x - 4.5) ** 2) / 3)

    def level(t, x):  # Bernoulli's, for a discharge of 1
        return bed(x) + brentq(lambda h: h + bed(x) + 0.5 / 9.81 / h**2 - 1.2, 0.47, 2)

    x = np.linspace(0, 10, 201)
    levels = np.vectorize(level)
    np.savetxt("start.csv", np.c_[x, levels(0, x)], delimiter=",", header="x,start", comments="")
    stated = {
        "functions": {"bed": "unknown", "start": "start.csv"},
        "initial": {"h": "start - bed", "u": "1/(start - bed)"},
        "boundary": {"left": {"q": 1}, "right": {"h": level(0, 10)}},
    }
    data = sensors("level", levels, np.linspace(0, 10, 12), 2, 2e-4, times=15)
    solution, found = fit(pinns.ShockPINN(**LAKE | stated, measurements=data))
    x, value, _ = solution.function("bed")
    assert np.abs(value - bed(x)).max() < 0.05 * 0.3 and found["explained"]


def test_measurements_alone_correct_a_wrong_statement():
    data = sensors("u", wave, [0.1, 0.3, 0.5, 0.7, 0.9], 2, 0.02)
    stated = {"constants": {"c": 0.8}, "initial": {"u": 2}, "boundary": {"left": 2}}
    solution, found = fit(pinns.ShockPINN(**WAVE, **stated, measurements=data))
    t = np.linspace(0.5, 2, 20)
    assert np.abs(solution(t, 0.6)[:, 0] - wave(t, 0.6)).max() < 0.15
    assert not found["explained"] and "only guides" in found["warnings"][0]


def test_one_sensor_is_enough_for_a_law_that_holds():
    data = sensors("u", wave, [0.5], 2, 0.02)
    stated = {"constants": {"c": 0.8}, "initial": "unknown", "boundary": {"left": "unknown"}}
    solution, _ = fit(pinns.ShockPINN(**WAVE, **stated, measurements=data))
    x = np.linspace(0, 1, 20)
    assert np.abs(solution(1, x)[:, 0] - wave(1, x)).max() < 0.05


def test_other_units_and_a_wild_value_change_little():
    t, x, u = np.loadtxt(sensors("u", wave, [0.1, 0.35, 0.6, 0.9], 2, 0.02), delimiter=",", skiprows=1).T
    u[33] = -999
    np.savetxt("sensors.csv", np.c_[3600 * t, 5 + x / 1000, 1e6 * u], delimiter=",", header="t,x,u", comments="")
    stated = {"constants": {"c": 0.8 / 3.6e6}, "x_range": [5, 5.001], "t_end": 7200, "measurements": "sensors.csv"}
    solution, found = fit(pinns.ShockPINN(**WAVE | stated, initial="unknown", boundary={"left": "unknown"}))
    x = np.linspace(0, 1, 20)
    assert np.abs(solution(3600, 5 + x / 1000)[:, 0] / 1e6 - wave(1, x)).max() < 0.04
    assert found["explained"] and "1 lone wild value" in found["warnings"][0]


def test_a_spike_is_an_event_only_if_the_next_sensor_confirms_it():
    t, x = (each.ravel() for each in np.meshgrid(np.arange(40.0), [0, 10, 20]))
    values = np.random.default_rng(0).normal(size=120)
    values[[5, 46]] += 30  # it passes two sensors
    values[[15, 95, 70]] += 30  # not neighbours, or too long apart
    values[[25, 65]] = -999
    data = Measurements({"at": torch.tensor(np.array([t, x])), "values": torch.tensor(values)[None]}, ["u"], 0)
    assert np.flatnonzero(data.spikes).tolist() == [5, 15, 25, 46, 65, 70, 95]
    assert np.flatnonzero(data.events(speed=4)).tolist() == [5, 46]


def test_a_viscosity_that_the_law_lacks_is_found():
    def fading(t, x):  # by a viscosity of 0.05
        return sum(np.exp(-0.05 * k * k * t) * np.sin(k * (x - 0.8 * t)) for k in (2 * np.pi, 4 * np.pi))

    data = sensors("u", fading, [0.1, 0.35, 0.6, 0.9], 1, 0.01)
    stated = {"constants": {"c": 0.8}, "initial": "unknown", "boundary": "periodic", "t_end": 1}
    _, found = fit(pinns.ShockPINN(**WAVE | stated, measurements=data))
    assert found["viscosity"] == pytest.approx(0.05, rel=0.3)


def test_a_queue_that_grows_from_an_unknown_edge():
    def queue(t, x):  # a lane closes from t = 1 on
        return np.where(x > 1 - 0.2 * (t - 1), 0.9, 0.3)

    data = sensors("rho", queue, [0.1, 0.3, 0.5, 0.7, 0.9], 4, 0.01)
    problem = {"law": "traffic", "initial": {"rho": 0.3}, "boundary": {"left": 0.3, "right": "unknown"}}
    solution, _ = fit(pinns.ShockPINN(**problem, x_range=[0, 1], t_end=4, width=50, measurements=data))
    x = np.linspace(0, 1, 200)
    assert np.abs(solution(3, x)[:, 0] - queue(3, x)).mean() < 0.02
    assert solution.function("right.rho", 3).value == pytest.approx(0.9, abs=0.03)


def test_an_edge_that_waves_only_leave_is_undetermined():
    _, found = fit(wave_model(boundary="unknown"))
    assert found["undetermined"] == ["right.u"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unknown": {"c": [1.5, 3]}}, "one of its bounds"),
        (
            {"functions": {"gain": "unknown"}, "source": {"u": "gain"}, "boundary": {"left": 2}},
            "gain cannot be trusted",
        ),
        ({"tolerance": 1e-6, "noise": 0.0}, "beyond the tolerance"),
    ],
)
def test_an_estimate_that_does_not_explain_its_data_is_not_ok(changes, message):
    with pytest.raises(pinns.FitError, match=message):
        fit(wave_model(**changes))
    assert metrics()["status"] == "inaccurate"


def test_a_resumed_estimate_is_the_unbroken_one():
    whole, _ = fit(wave_model(), "whole")
    with pytest.raises(pinns.FitError, match="interrupted"):
        fit(wave_model(), max_epochs=7)
    assert not Path("run/estimates.csv").exists()
    resumed, _ = fit(wave_model(), ckpt_path="run")
    assert torch.equal(resumed.model.window.weights, whole.model.window.weights)


def test_a_model_can_be_sent_to_another_process():
    data = sensors("level", lambda t, x: 1 + 0.1 * np.sin(x + t), [1, 5, 9], 2, 0.01, times=5)
    stated = {"functions": {"bed": "where(x < 5, 0, 0.1)"}, "boundary": {"left": "unknown", "right": "open"}}
    for model in pinns.ShockPINN(**LAKE | stated, measurements=data), wave_model():
        assert pickle.loads(pickle.dumps(model)).descend().cost == model.descend().cost


def test_the_command():
    arguments = {name: value for name, value in wave_model().init_args.items() if value is not None}
    Path("wave.yaml").write_text(yaml.safe_dump({"model": {"class_path": "pinns.ShockPINN", "init_args": arguments}}))
    stopped = command("fit", "--config", "wave.yaml", "--out", "run", "--trainer.max_steps", 5)
    assert "interrupted" in stopped.stderr
    done = command("fit", "--ckpt_path", "run")
    assert done.returncode == 0 and "left.u: from" in done.stdout, done.stderr


def test_the_traffic_example_beats_straight_lines(capsys):
    t, x = np.meshgrid(np.arange(60.0), np.arange(41.0), indexing="ij")
    speed = 30 + 10 * np.sin((x + 3 * t) / 7) + 5 * np.sin((x + 3 * t) / 4.3)
    speed += np.random.default_rng(0).normal(size=t.shape)
    np.savetxt("road.csv", np.c_[t.ravel(), x.ravel(), speed.ravel()], delimiter=",", header="t,x,speed", comments="")
    runpy.run_path(str(Path(__file__).parents[1] / "docs/examples/traffic_estimate.py"))["main"]("road.csv", "3")
    words = capsys.readouterr().out.splitlines()[-1].split()
    assert float(words[4]) < 0.05 < 0.1 < float(words[-1])


@pytest.mark.parametrize("periodic", [False, True])
def test_the_jacobian_by_groups_is_the_whole_jacobian(periodic):
    data = sensors("level", lambda t, x: 1 + 0.1 * np.sin(x + t), [0.1, 3, 9.95], 2, 0.01, times=5)
    changes = {"boundary": "periodic"} if periodic else {}
    model = pinns.ShockPINN(**LAKE | changes, unknown={"g": [5, 15]}, measurements=data)
    rows, generator = model.estimation.rows(model.window, 0.1), np.random.default_rng(0)
    vector = model.window.vector()
    vector += 0.02 * generator.standard_normal(len(vector))
    _, jacobian = rows.linearise(vector)
    way = 1e-6 * generator.standard_normal(len(vector))
    change = (rows(vector + way) - rows(vector - way)) / 2
    np.testing.assert_allclose(jacobian @ way, change, atol=1e-4 * np.abs(change).max())


def test_a_bordered_solve_is_the_dense_one():
    generator, levels, size, border = np.random.default_rng(0), 5, 4, 3
    level = np.r_[np.repeat(np.arange(levels), size), np.full(border, -1)]
    row_level = np.repeat(np.arange(levels), 3 * size)[:, None]
    rows = generator.standard_normal((len(row_level), len(level)))
    rows *= (level < 0) | (level == row_level) | (level == row_level - 1)
    matrix, right = rows.T @ rows, generator.standard_normal((len(level), 2))
    factor = Bordered(sparse.csr_array(matrix), levels, size)
    inner, outer = factor.forward(right)
    found = factor.backward(inner, np.linalg.solve(factor.corner, outer))
    np.testing.assert_allclose(found, np.linalg.solve(matrix, right), atol=1e-10)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix[:-border, :-border])[1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"measurements": None}, "give those too"),
        ({"functions": {"bed": "unknown(y)"}}, "write unknown"),
        ({"functions": {"bed": "unknown", "manning": "unknown"}, "initial": {"h": 1, "u": 1}}, "no slope to follow"),
        ({"functions": {"bed": "unknown(2)"}}, "first guess was bed = 2"),
        ({"functions": {"bed": "unknown", "beds": "unknown"}}, "no formula uses"),
        ({"initial": {"h": [1, "unknown"], "u": 0}, "breaks": [5]}, "name it in `functions`"),
        ({"width": 300}, "width"),
        ({"depth": 3}, "depth"),
        ({"ranges": {"g": [9, 10]}}, "ranges"),
    ],
)
def test_refusals(changes, message):
    data = sensors("level", lambda t, x: 1 + 0.1 * np.sin(x + t), [1, 5, 9], 2, 0.01, times=5)
    with pytest.raises(pinns.InputError, match=message):
        pinns.ShockPINN(**{**LAKE, "measurements": data, **changes})
