"""Short fits of conservation laws, against closed forms. They stop at a coarse epsilon, so the bounds are loose."""

import numpy as np
import pytest
import torch
from conftest import SHOCK, fit, gauss_newton
from lightning.pytorch import Callback

import pinns
from pinns import InputError, ShockPINN
from pinns.callbacks import EpsilonMarching, EpsilonReduction, LBFGSRefinement, RefreezeSpeed
from pinns.datamodules import ShockDataModule

QUICK = {"width": 8, "depth": 3, "phases": [gauss_newton(18)], "tolerance": 0.03, "reference_cells": 400}
X = np.linspace(-1, 1, 4001)[1::2]


def quick(out="run", **arguments):
    return fit(ShockPINN(**QUICK | arguments), out)


def test_traffic_in_kilometres_and_hours():
    data = {"initial": {"rho": [15, 120]}, "constants": {"vmax": 100, "rho_max": 150}}
    solution, _ = quick(law="traffic", breaks=[0], x_range=[-5, 5], t_end=0.1, epsilon_end=1e-5, **data)
    assert solution(0.1, [0.95, 1.05])[:, 0] == pytest.approx([15, 120], abs=0.2)
    with pytest.raises(InputError, match=r"x = 5\.1 is outside"):
        solution(0.1, 5.1)


def test_units_change_nothing():
    found = []
    for depth, length, g in [(1, 1, 1), (0.001, 5, 9.81)]:
        torch.manual_seed(0)
        speed = (g * depth) ** 0.5
        scaled = {"x_range": [-length, length], "t_end": 0.4 * length / speed, "epsilon_end": 0.004 * length / speed}
        data = {"initial": {"h": [2 * depth, depth], "u": 0}, "constants": {"g": g}, "breaks": [0]}
        solution, _ = quick(f"run_{g}", law="shallow_water", phases=[gauss_newton(4)], tolerance=9, **scaled, **data)
        found.append(solution(scaled["t_end"], X * length) / [depth, speed])
    np.testing.assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize("value", [0, 2])
def test_constant_data_stay(value):
    solution, found = fit(ShockPINN(**SHOCK | {"initial": {"u": [value, value]}}))
    np.testing.assert_allclose(solution(0.4, X), value, atol=1e-7)
    assert len(found["stages"]) == 1


def test_a_shock_leaves_through_an_open_edge():
    solution, _ = quick(**SHOCK | {"t_end": 3}, epsilon_end=0.002)
    np.testing.assert_allclose(solution(3, X), 1, atol=1e-3)


def test_a_shock_forms_on_the_seam():
    solution, _ = quick(
        law="burgers", initial={"u": "sin(pi*x)"}, x_range=[-1, 1], t_end=1, boundary="periodic", epsilon_end=1e-3
    )
    foot = np.linspace(-0.2, 0.2, 9)
    np.testing.assert_allclose(solution(1, foot + np.sin(np.pi * foot))[:, 0], np.sin(np.pi * foot), atol=0.01)
    assert abs(solution(1, np.linspace(-1, 1, 40_001)[1::2]).mean()) < 1e-5


def test_a_shock_enters_with_the_inflow():
    solution, _ = quick(
        law="burgers", initial={"u": 0}, x_range=[0, 1], t_end=1, boundary={"left": 1}, epsilon_end=1e-3
    )
    assert solution(1, [0.48, 0.52])[:, 0] == pytest.approx([1, 0], abs=0.01)


def test_water_stops_against_a_wall():
    data = {"initial": {"h": 1, "u": 1}, "constants": {"g": 1}, "boundary": {"right": "wall"}}
    solution, _ = quick(law="shallow_water", x_range=[0, 1], t_end=0.5, epsilon_end=5e-4, **data)
    assert solution(0.5, 0.85)[0] == pytest.approx([2.17009, 0], abs=5e-3)


def test_sod_raises_the_speed_and_finds_the_star_state():
    data = {"initial": {"rho": [1, 0.125], "u": 0, "p": [1, 0.1]}, "breaks": [0.5]}
    solution, found = quick(law="euler", x_range=[0, 1], t_end=0.2, epsilon_end=5e-5, **data)
    assert solution(0.2, 0.78)[0] == pytest.approx([0.26557, 0.92745, 0.30313], rel=0.02)
    assert found["stages"][-1]["speed"] == pytest.approx(1.2 * (0.92745 + (1.4 * 0.30313 / 0.26557) ** 0.5), rel=0.05)


class Sound(pinns.Law):
    variables = ("p", "v")

    def flux(self, q, c):
        return torch.stack([4 * q[1], q[0]])


def test_a_law_of_ones_own_with_data_from_a_table(tmp_path):
    (tmp_path / "start.csv").write_text("x;P;V\n-1;1;0\n0;1;0\n0;0;0\n1;0;0\n")
    quick(law=Sound(), initial="start.csv", x_range=[-1, 1], t_end=0.25, epsilon_end=2e-5, tolerance=0.1)
    (tmp_path / "start.csv").unlink()
    np.testing.assert_allclose(pinns.load("run")(0.25, [-0.8, 0, 0.8]), [[1, 0], [0.5, 0.25], [0, 0]], atol=5e-3)


def test_a_hard_window_is_halved_and_the_next_goes_on_from_it():
    model = ShockPINN(**SHOCK | QUICK, epsilon_end=2e-4)
    solution, found = fit(model, schedule=[EpsilonMarching(limit=1e-30, windows=2)])
    assert found["windows"] == 2
    assert [(window.start, window.end) for window in model.timeline.windows] == [(0, 0.2), (0.2, 0.4)]
    for t in (0.1, 0.2, 0.21, 0.4):
        assert 2 * np.abs(solution(t, X)[:, 0] - (t / 2 > X)).mean() < 2e-3


@pytest.mark.parametrize(("flux", "convexity"), [("u**2/2", 1), ("u/2", 0)])
def test_a_shock_weighs_less_by_the_slope_of_its_wave_speed_and_a_contact_does_not(flux, convexity):
    model = ShockPINN(**SHOCK | {"law": {"u": flux}})
    points = torch.tensor(np.array([0 * X + 0.01, X / 20]), requires_grad=True)
    slope = torch.autograd.grad(model.conserved(points).sum(), points)[0][1].abs()
    expected = 1 / (1 + convexity * slope * model.t_end / 2)
    assert slope.max() > 30
    torch.testing.assert_close(model.window.emphasis(points, model.scope(points)), expected, rtol=1e-4, atol=0)


class Vandal(Callback):
    """Ruins the weights just before the third validation."""

    def on_validation_start(self, trainer, model):
        if trainer.current_epoch == 2:
            model.restore([weights + 1 for weights in model.snapshot()])


def test_a_stage_goes_on_from_its_best_weights_after_a_round_that_ruins_them():
    settings = {"epsilon_start": 0.01, "epsilon_end": 0.01, "phases": [gauss_newton(24)], "tolerance": 1}
    _, found = fit(ShockPINN(**SHOCK | QUICK | settings), callbacks=[Vandal()])
    assert found["stages"][0]["loss"] < 1e-8


def test_the_classic_recipe_approaches_the_travelling_wave():
    model = ShockPINN(
        **SHOCK | {"form": "classic"}, width=12, phases=[{"optimizer": "adam", "steps": 100, "lr": 0.01}], tolerance=1
    )
    schedule = [EpsilonReduction([0.3, 0.1, 0.03], worse=1e9), RefreezeSpeed(), LBFGSRefinement(200)]
    solution, found = fit(model, schedule=schedule, data=ShockDataModule(400, "uniform"))
    assert [stage["epsilon"] for stage in found["stages"]] == [0.3, 0.1, 0.03]
    assert 2 * np.abs(solution(0.4, X)[:, 0] - (X < 0.2)).mean() == pytest.approx(4 * 0.03 * 1.19 * np.log(2), rel=0.35)


def test_one_fit_for_a_range_of_states():
    solution, _ = quick(**SHOCK | {"initial": {"u": ["left", 0]}}, ranges={"left": [1, 2]}, epsilon_end=3e-4)
    assert solution(0.4, [0.24, 0.28, 0.36], left=[1.3, 1.3, 1.9])[:, 0] == pytest.approx([1.3, 0, 1.9], abs=0.02)
    arguments = tuple(torch.tensor(values, dtype=torch.float64) for values in ([0.0, 0.3], [-0.5, 0.1], [1.2, 1.7]))
    np.testing.assert_allclose(
        torch.export.export(solution.module(), arguments).module()(*arguments), solution(*arguments)
    )


def test_an_unknown_speed_limit():
    x = np.linspace(-0.9, 0.9, 19)
    np.savetxt("counts.csv", np.c_[0 * x + 0.5, x, np.clip((1 - x / 0.65) / 2, 0, 1)], delimiter=",", header="t,x,rho")
    data = {"initial": {"rho": [1, 0]}, "unknown": {"vmax": [0.5, 1.8]}, "measurements": "counts.csv"}
    _, found = quick(law="traffic", breaks=[0], x_range=[-1, 1], t_end=0.5, epsilon_end=1e-4, **data)
    assert abs(found["fitted"]["vmax"] - 1.3) < 2 * found["standard_errors"]["vmax"] < 0.03


class Channel(pinns.Law):
    """It conserves the area of a channel 5 wide, but is stated in its depth."""

    variables = positive = ("h",)

    def flux(self, q, c):
        return q * q / 10

    def conserved(self, values, c):
        return 5 * values

    def primitive(self, q, c):
        return q / 5


def test_variables_that_are_not_the_conserved_ones_and_arrays_as_arguments():
    solution, _ = quick(
        law=Channel(), initial={"h": [2, 1, 1]}, breaks=np.array([0, 0.9]), x_range=np.array([-1, 1]), t_end=0.2
    )
    assert solution(0.2, [-0.5, 0.25, 0.35])[:, 0] == pytest.approx([2, 2, 1], abs=0.02)


def test_a_narrow_pulse_is_not_taken_for_constant_data():
    model = ShockPINN({"u": "u"}, {"u": "abs(x - 0.3027) < 0.0015"}, [-1, 1], 0.5)
    assert model.referee.reference({}).exact(0.5, np.array([0.3027, 0.8027])).tolist() == [[0, 1]]


def test_a_constant_is_not_excused_by_a_file_name(tmp_path):
    (tmp_path / "v.csv").write_text("x,rho\n0,0\n1,1\n")
    with pytest.raises(InputError, match="unknown constant 'v'"):
        ShockPINN("traffic", "v.csv", [0, 1], 1, constants={"v": 50})


@pytest.mark.parametrize(
    ("form", "settings"),
    [("potential", {"epsilon_end": 1e-4}), ("classic", {"epsilon_start": 2e-3, "epsilon_end": 2e-3})],
)
def test_a_source_acts_beyond_an_open_edge_too(form, settings):
    data = {"initial": {"u": "1 + exp(-10*x**2)"}, "source": {"u": "-rate*u"}, "functions": {"rate": "2*t"}}
    solution, _ = quick(law={"u": "u"}, x_range=[-1, 1], t_end=0.5, form=form, **data, **settings)
    np.testing.assert_allclose(solution(0.5, X)[:, 0], (1 + np.exp(-10 * (X - 0.5) ** 2)) * np.exp(-0.25), atol=0.03)


def test_a_deep_network_takes_a_discharge_alone():
    data = {"initial": {"h": 1, "u": 0}, "constants": {"g": 1}, "boundary": {"left": {"q": "0.2*t"}}}
    solution, _ = quick(law="shallow_water", x_range=[0, 1], t_end=0.5, epsilon_end=5e-4, **data)
    assert solution(0.5, X[X > 0])[:, 0].mean() == pytest.approx(1.025, abs=1e-3)


def test_a_deep_network_that_misses_a_pulse_is_not_ok():
    boundary = {"left": "where(abs(t - 0.2) < 0.005, 2, 1)"}
    settings = {"boundary": boundary, "epsilon_end": 0.01, "tolerance": 5e-3, "phases": [gauss_newton(3)]}
    with pytest.raises(pinns.FitError, match="inaccurate"):
        quick(law={"u": "u"}, initial={"u": 1}, x_range=[0, 1], t_end=6, **settings)
