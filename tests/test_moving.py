"""The moving form, against closed forms and published values."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import command, fit, metrics
from scipy.integrate import solve_ivp, trapezoid

import pinns
from pinns import FitError, InputError, ShockPINN, configs, limits
from pinns.ansatz.moving.mesh import Mesh, blurred_at
from pinns.callbacks import EpsilonReduction
from pinns.datamodules import ShockDataModule
from pinns.defaults import settle_form
from pinns.problems.laws import riemann

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from random_laws import random_problem

UNIT = {"x_range": [0, 1], "t_end": 1}
X = np.linspace(0, 1, 20_001)[1::2]
SOD = configs.read("sod")["model"]["init_args"] | {"form": None}
BOX = configs.read("burgers_box")["model"]["init_args"] | {"form": None}
WATER = {"law": "shallow_water", "constants": {"g": 1}}


def solve(out="run", **arguments):
    solution, found = fit(ShockPINN(**arguments), out)
    assert found["status"] == "ok"
    return solution


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 14, 28, 37])
def test_the_jacobian_is_that_of_the_residuals(seed):
    form = ShockPINN(**random_problem(seed)).moving
    form.plan = form.plan._replace(end=1e-5 * form.plan.resolution.crossing)
    window = form.open_window()
    weights = window.guess()
    residuals, jacobian = window.linearise(weights)
    columns = window.pattern.columns
    sizes = np.zeros(len(weights))
    np.add.at(sizes, columns[0], np.square(jacobian[0]).sum(1))
    step = 1e-8 * np.random.default_rng(seed).normal(size=len(weights)) * window.pattern.free / np.sqrt(sizes + 1e-300)
    above, below = window.residuals(weights + step), window.residuals(weights - step)
    for kind in range(2):
        predicted = (jacobian[kind] @ step[columns[kind]][:, :, None])[:, :, 0]
        assert np.linalg.norm((above[kind] - below[kind]) / 2 - predicted) < 2e-3 * np.linalg.norm(predicted)
        np.testing.assert_allclose(window.residuals(weights)[kind], residuals[kind], atol=1e-12)


@pytest.mark.parametrize("seed", [0, 1, 3, 13, 118, 122])
def test_random_problems_end_ok(seed):
    solve(**random_problem(seed))


@pytest.mark.parametrize("tolerance", [5e-3, 1e-4])
def test_the_tolerance_sets_the_error(tolerance):
    solution = solve(**SOD, tolerance=tolerance)
    exact = riemann.euler((1, 0, 1), (0.125, 0, 0.1), (X - 0.5) / 0.2, 1.4)
    assert np.abs(solution(0.2, X).T - exact).mean() < tolerance / 10


def test_units_change_nothing():
    depth, length, g = 0.001, 5, 9.81
    speed = (g * depth) ** 0.5
    data = {"law": "shallow_water", "initial": {"h": [5 * depth, depth], "u": 0}, "breaks": [length]}
    solution = solve(**data, x_range=[0, 2 * length], t_end=6)
    exact = riemann.shallow_water((5, 0), (1, 0), (2 * X - 1) * length / 6 / speed, 1)
    assert np.abs(solution(6, 2 * length * X).T / [[depth], [speed]] - exact).mean() < 3e-4


def test_a_dam_breaks_onto_a_dry_bed():
    found = solve(**WATER, initial={"h": [1, 0], "u": 0}, breaks=[0.5], x_range=[0, 1], t_end=0.2)(0.2, X)
    assert np.abs(found[:, 0] - np.clip((2 - (X - 0.5) / 0.2) / 3, 0, 1) ** 2).mean() < 2e-4
    assert found[:, 0].min() >= 0
    assert np.abs(found[X > 0.95]).max() < 1e-6


def test_a_front_on_a_rough_dry_bed_is_checked_and_lags_behind_ritters():
    dam = {"law": "shallow_water", "initial": {"h": [1, 0], "u": 0}, "breaks": [10], "x_range": [0, 30], "t_end": 1.5}
    h = solve(**dam, constants={"manning": 0.03}, reference_cells=400)(1.5, 30 * X)[:, 0]
    assert h.mean() == pytest.approx(1 / 3, abs=1e-4)
    assert 0.5 < (30 * X[h > 0.01].max() - 10) / (2 * 9.81**0.5 * 1.5) < 0.8


def test_a_river_high_above_the_datum_has_no_features_in_its_source():
    river = {"functions": {"bed": "500 - 0.0008*x"}, "constants": {"manning": 0.025}, "initial": {"h": 1.2, "u": 1.25}}
    model = ShockPINN("shallow_water", **river, x_range=[0, 3000], t_end=1800)
    assert len(model.moving.survey.source_outline) < 10


def test_a_second_fit_judges_what_finite_volumes_cannot():
    # Until its waves reach the walls this has an exact solution, which the check does not know.
    solution = solve(**SOD | {"boundary": "wall", "tolerance": 5e-4, "reference_cells": 400})
    exact = riemann.euler((1, 0, 1), (0.125, 0, 0.1), (X - 0.5) / 0.2, 1.4)[0]
    error = np.abs(solution(0.2, X)[:, 0] - exact).mean() / exact.mean()
    assert "second" in metrics()["reference"]
    assert error < metrics()["error"] < 20 * error


def test_blurring_keeps_the_mass_and_stays_local():
    x = np.sort(np.random.default_rng(0).random(200))
    mesh = Mesh(x, np.array([x > 0.5, np.sin(40 * x)]), 0 * x)
    blurred = blurred_at(mesh, 0.5, 0.01)
    np.testing.assert_allclose(trapezoid(blurred.q, x), trapezoid(mesh.q, x), atol=1e-14)
    np.testing.assert_allclose(blurred.q[:, x < 0.35], mesh.q[:, x < 0.35], atol=1e-14)
    assert np.diff(blurred.q[0]).max() < 0.5


def test_mass_is_kept_as_shocks_cross_the_seam():
    solution = solve(law="burgers", initial={"u": "0.5 - sin(2*pi*x)"}, boundary="periodic", x_range=[0, 1], t_end=1.5)
    x, q = solution.model.moving.history.line(1.23)
    assert np.diff(x) @ (q[0, 1:] + q[0, :-1]) / 2 == pytest.approx(0.5, abs=1e-7)
    assert solution(1.5, [0.25, 0.35])[:, 0] == pytest.approx([0.5, 0.5 + 0.1 / (1.5 + 0.5 / np.pi)], abs=5e-4)


def test_a_short_pulse_arrives():
    boundary = {"left": "where(abs(t - 0.2) < 0.005, 2, 1)"}
    solution = solve(law={"u": "u"}, initial={"u": 1}, boundary=boundary, x_range=[0, 1], t_end=2)
    assert solution(0.7, [0.49, 0.5, 0.51])[:, 0] == pytest.approx([1, 2, 1], abs=5e-3)


def test_an_inflow_that_turns_round():
    u = solve(law="burgers", initial={"u": 0}, boundary={"left": "sin(2*pi*t)"}, **UNIT)(1, X)[:, 0]
    assert u.min() > -1e-3
    assert u.mean() == pytest.approx(0.125, abs=1e-4)
    assert X[np.diff(u).argmin()] == pytest.approx(0.378, abs=1e-3)


def test_a_hydrograph_and_a_bed_from_tables(tmp_path):
    (tmp_path / "inflow.csv").write_text("t;Inflow\n0;0\n0,2;0,1\n0,4;0,1\n0,4;0\n2;0\n")
    (tmp_path / "bed.csv").write_text("x,bed\n0,0\n0.5,0.2\n1,0\n")
    data = {"functions": {"inflow": "inflow.csv", "bed": "bed.csv"}, "initial": {"h": "1 - bed", "u": 0}}
    solve(**WATER, **data, boundary={"left": {"q": "inflow"}, "right": "wall"}, x_range=[0, 1], t_end=0.6)
    (tmp_path / "bed.csv").unlink()
    assert pinns.load("run")(0.6, X)[:, 0].mean() == pytest.approx(0.9 + 0.03, abs=2e-5)


@pytest.mark.parametrize(("bed", "most"), [("max(0, 0.2 - 5*(x - 0.4)**2)", 1e-4), ("0.1*x + 0.1*(x > 0.5)", 1e-3)])
def test_a_lake_stays_at_rest(bed, most):
    h, u = solve(**WATER, functions={"bed": bed}, initial={"h": "0.5 - bed", "u": 0}, **UNIT)(1, X).T
    assert np.abs(h * u).max() < most * 0.5**1.5


@pytest.mark.parametrize("outlet", ["open", {"h": "(manning*q/sqrt(0.001))**0.6"}])
def test_a_uniform_river_stays_uniform(outlet):
    depth = (0.03 * 2 / 0.001**0.5) ** 0.6
    river = {"functions": {"bed": "-0.001*x"}, "constants": {"manning": 0.03}, "initial": {"h": depth, "u": 2 / depth}}
    solution = solve(
        law="shallow_water", **river, boundary={"left": {"q": 2}, "right": outlet}, x_range=[0, 1000], t_end=600
    )
    np.testing.assert_allclose(solution(600, 1000 * X) / [depth, 2 / depth], 1, atol=1e-5)


def test_an_outfall_chokes_at_the_critical_depth():
    solution = solve(**WATER, initial={"h": 1, "u": 0}, boundary={"right": {"h": 0.1}}, x_range=[0, 1], t_end=0.5)
    assert solution(0.5, 1)[0] == pytest.approx([4 / 9, 2 / 3], rel=5e-3)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_reservoir_of_gas_acts_as_the_other_half_of_a_shock_tube(side):
    # Sod's tube, cut at its membrane. Toro gives the state between the fan and the contact.
    high, low = {"rho": 1, "u": 0, "p": 1}, {"rho": 0.125, "u": 0, "p": 0.1}
    inside, beyond, place = (low, high, 0.1) if side == "left" else (high, low, 0.995)
    solution = solve(law="euler", initial=inside, boundary={side: beyond}, x_range=[0, 1], t_end=0.2)
    assert solution(0.2, place)[0] == pytest.approx([0.42632, 0.92745, 0.30313], rel=2e-3)


def test_a_river_on_a_rough_bed_settles_to_its_backwater_curve(tmp_path):
    x = np.linspace(0, 1000, 30)
    bed = -0.001 * x + np.random.default_rng(3).normal(0, 0.02, len(x))
    np.savetxt(tmp_path / "bed.csv", np.c_[x, bed], delimiter=",", header="x,bed", comments="")
    level = {"h": "1.15 - 0.001*x - bed", "u": "1/(1.15 - 0.001*x - bed)"}
    river = {"functions": {"bed": "bed.csv"}, "constants": {"manning": 0.04}, "initial": level}
    edges = {"left": {"q": 1}, "right": {"h": 1.15}}
    solution = solve(law="shallow_water", **river, boundary=edges, x_range=[0, 1000], t_end=3000)

    depths = [1.15]
    for length, slope in zip(np.diff(x)[::-1], (np.diff(bed) / np.diff(x))[::-1], strict=True):

        def rise(_, h, slope=slope):
            return (slope + 0.04**2 / h ** (10 / 3)) / (1 - 1 / (9.81 * h**3))

        depths.append(solve_ivp(rise, (0, length), depths[-1:], rtol=1e-9).y[0, -1])
    assert np.abs(solution(3000, x[::-1])[:, 0] - depths).max() < 1e-3
    knots = solution.model.moving.line(3000)[0]
    assert np.median(np.abs(knots[:, None] - x).min(0)) < 0.1  # metres from a row of the bed to its knot


def test_water_moves_where_the_dry_bed_comes_first():
    solution = solve(**WATER, initial={"h": [0, 1], "u": 0}, breaks=[0.5], x_range=[0, 1], t_end=0.2)
    assert np.abs(solution(0.2, X)[:, 0] - np.clip((2 + (X - 0.5) / 0.2) / 3, 0, 1) ** 2).mean() < 5e-4


def test_a_valve_that_shuts_raises_joukowskys_pressure():
    valve = {"left": {"p": 5e5}, "right": {"w": "max(0, 1 - t/0.2)*sqrt(p/5e5)"}}
    pipe = {"law": {"p": "1e9*w", "w": "p/1000"}, "initial": {"p": 5e5, "w": 1}, "x_range": [0, 1000], "t_end": 0.5}
    assert solve(**pipe, boundary=valve)(0.5, 900)[0, 0] == pytest.approx(5e5 + 1000 * 1000 * 1, rel=1e-4)


def test_a_queue_forms_where_a_lane_ends():
    road = {"law": {"rho": "rho*(1 - rho/lanes)"}, "functions": {"lanes": "where(x < 0.6, 3, 2)"}}
    solution = solve(**road, initial={"rho": "0.3*lanes"}, x_range=[0, 1], t_end=1)
    assert solution(1, 0.55)[0, 0] == pytest.approx((3 + 3**0.5) / 2, rel=1e-3)


def test_a_stiff_source_gives_the_equilibrium_shock():
    law = {"law": {"u": "v", "v": "u"}, "source": {"v": "1e5*(u**2/2 - v)"}}
    u = solve(**law, initial={"u": [0.8, 0], "v": [0.32, 0]}, breaks=[0.3], **UNIT)(1, X)[:, 0]
    assert np.abs(u - 0.8 * (X < 0.7)).mean() < 3e-4


def test_gas_at_rest_in_a_widening_duct():
    solution = solve(law="euler", functions={"area": "1 + x**2"}, initial={"rho": 1, "u": 0, "p": 1}, **UNIT)
    np.testing.assert_allclose(solution(1, X), np.tile([1, 0, 1], (len(X), 1)), atol=1e-4)


class Conveyor(pinns.Law):
    variables = ("u",)

    def flux(self, q, c):
        return q * torch.cos(c["t"])

    def source(self, q, c):
        return {"u": -c["loss"] * q[0]}


def test_a_class_sees_time_and_functions():
    data = {"initial": {"u": "sin(2*pi*x)"}, "functions": {"loss": "t"}, "boundary": "periodic"}
    exact = np.sin(2 * np.pi * (X - np.sin(1))) * np.exp(-0.5)
    assert np.abs(solve(law=Conveyor(), **data, **UNIT)(1, X)[:, 0] - exact).mean() < 2e-4


def test_resume_is_exact_and_t_end_may_grow():
    whole = solve("whole", **BOX)
    with pytest.raises(FitError, match="interrupted"):
        fit(ShockPINN(**BOX), max_epochs=1)
    x = 2.5 * X - 1
    resumed, _ = fit(ShockPINN(**BOX), ckpt_path="run")
    assert (resumed(2, x) == whole(2, x)).all()
    longer, _ = fit(ShockPINN(**BOX | {"t_end": 3}), ckpt_path="run")
    assert (longer(1.7, x) == whole(1.7, x)).all()
    assert np.abs(longer(3, x)[:, 0] - np.clip(x + 0.5, 0, None) / 3 * (x < 3**0.5 - 0.5)).mean() < 1e-4


def test_two_ranks_give_the_same_answer_and_say_that_they_gain_nothing():
    arguments = ["fit", "-c", "burgers_box", "--model.form=moving", "--trainer.devices=2", "--out=both"]
    assert "gains nothing" in command(*arguments).stdout
    np.testing.assert_allclose(pinns.load("both")(2, X), solve(**BOX)(2, X), atol=1e-9)


def test_the_solution_exports_and_has_derivatives():
    solve(**BOX)
    solution = pinns.load("run")
    t, x = (torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in ([0.0, 1.5], [-0.2, 0.1]))
    values = torch.export.export(solution.module(), (t.detach(), x.detach())).module()(t, x)
    assert values[:, 0].tolist() == pytest.approx([1, 0.4], abs=1e-4)
    by_t, by_x = torch.autograd.grad(values.sum(), (t, x))
    assert [by_t[1], by_x[1]] == pytest.approx([-0.4 / 1.5, 1 / 1.5], abs=2e-3)


def test_a_setting_or_a_part_for_a_deep_network_chooses_it():
    assert ShockPINN(**BOX).form_name == "moving"
    assert ShockPINN(**BOX, width=8).form_name == "potential"
    for part in (EpsilonReduction(), ShockDataModule()):
        settle_form(model := ShockPINN(**BOX), [part])
        assert model.form_name == "potential"
        with pytest.raises(InputError, match="is for a deep network"):
            settle_form(ShockPINN(**BOX | {"form": "moving"}), [part])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"initial": {"h": 1, "u": 2}, "boundary": {"left": {"q": 2}}}, "too few conditions: 2 waves enter"),
        ({"initial": {"h": 1, "u": 2}, "boundary": {"right": {"h": 1}}}, "too many conditions"),
        ({"boundary": {"left": {"h": 1, "q": 0.1}}}, "too many conditions"),
        ({"boundary": {"left": {"h": -1}}}, "is negative"),
        ({"source": {"u": 1}}, "unknown conserved quantity"),
        ({"source": {"q": "diff(h, x)"}}, "part of the solution"),
        ({"functions": {"bde": "x"}}, "Did you mean 'bed'"),
        ({"functions": {"bed": "a", "a": "bed"}}, "defined by each other"),
        ({"functions": {"bed": "log(x - 0.5)"}}, "not a finite number"),
        ({"t_end": 1e12}, "the limit is"),
        ({"form": "moving", "width": 8}, "width is for a deep network"),
        ({"epsilon_end": 0}, "epsilon_end"),
    ],
)
def test_refusals(changes, cause):
    with pytest.raises(InputError, match=cause):
        ShockPINN(**WATER | UNIT | {"initial": {"h": 1, "u": 0}} | changes)


def test_an_inflow_that_turns_supercritical_asks_for_a_depth():
    with pytest.raises(FitError, match=r"from t = 0\.\d+ on, boundary\.left gives too few conditions"):
        solve(**WATER, initial={"h": 0.1, "u": 0}, boundary={"left": {"q": "t"}}, **UNIT)


def test_a_solution_that_blows_up_ends_with_the_time_and_the_place():
    with pytest.raises(FitError, match=r"at t = 0\.(49|5)\d*, near x = "):
        solve(law={"u": "u"}, source={"u": "u**2"}, initial={"u": 2}, boundary="periodic", **UNIT)


def test_the_limit_on_windows(monkeypatch):
    monkeypatch.setattr(limits, "WINDOWS", 20)
    with pytest.raises(FitError, match="the limit of 20 windows"):
        solve(**BOX)
    assert metrics()["status"] == "inaccurate"
