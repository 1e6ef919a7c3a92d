"""Systems of equations that are stated as formulas, against closed forms."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from conftest import command, fit, metrics, weights
from scipy.interpolate import BSpline
from scipy.special import erfc, iv

import pinns
from pinns import EquationPINN, configs
from pinns.cli import main
from pinns.numerics.band_qr import Rows, triangle
from pinns.numerics.splines import Axis
from pinns.references.equations import reference_for

SQUARE = {"x": [0, 1], "y": [0, 1]}
HEAT = {
    "domain": {"t": [0, 0.5], "x": [0, 1]},
    "variables": ["u"],
    "equations": ["u_t = k*u_xx"],
    "conditions": {"t = 0": ["u = sin(pi*x)"], "x = 0": ["u = 0"], "x = 1": ["u = 0"]},
    "constants": {"k": 0.2},
}
T, X = (each.ravel() for each in np.meshgrid(np.linspace(0, 0.5, 7), np.linspace(0, 1, 11)))


def heat(k=0.2):
    return np.exp(-k * math.pi**2 * T) * np.sin(math.pi * X)


def one(domain, equation, conditions, **settings):
    return EquationPINN(domain, ["u"], [equation], conditions, **settings)


def walls(domain, *conditions):
    return {f"{name} = {end}": list(conditions) for name, ends in domain.items() for end in ends}


def write_config(**changes):
    config = {"model": {"class_path": "pinns.EquationPINN", "init_args": HEAT | changes}}
    Path("my.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


# The parts.


def test_splines_are_scipys():
    edges = np.sort(np.r_[0, np.random.default_rng(0).random(6), 1])
    axis, x = Axis(edges, 5, joints=[edges[3]], smoothness=1), np.linspace(0, 0.999, 50)
    knots = np.sort(np.r_[edges, [0] * 5, [1] * 5, [edges[3]] * 3])
    for order in range(4):
        expected = BSpline(knots, np.eye(axis.size), 5)(x, order)
        np.testing.assert_allclose(axis.matrix(x, order).toarray(), expected, atol=1e-9 * np.abs(expected).max())


def test_the_banded_triangle_is_a_factor_of_the_normal_equations():
    values, columns = torch.randn(96, 3, 5, dtype=torch.float64), torch.arange(96)[:, None] + torch.arange(5)
    matrix = torch.zeros(96, 3, 100, dtype=torch.float64).scatter_(2, columns[:, None].expand(-1, 3, -1), values)
    band = triangle([Rows(values, columns)], 100, 4)
    upper = sum(torch.diag(band[: 100 - k, k], k) for k in range(5))
    torch.testing.assert_close(upper.T @ upper, matrix.flatten(0, 1).T @ matrix.flatten(0, 1))


@pytest.mark.parametrize(
    "text",
    [
        "sin(x)*cos(2*x) - tan(x/2)/sqrt(1 + x)",
        "x**x + 2**-x + log(x)*log10(x) - exp(-x)",
        "sinh(x)*cosh(x)*tanh(x) + asin(x/2)*acos(x/3)*atan(x) + erf(x)",
        "abs(x - 2)*min(x**2, 0.3)*max(x, 0.4) + atan2(x, 1 - x)",
    ],
)
def test_diff_agrees_with_autograd(text):
    system = one({"x": [0, 1]}, "u = 0", {}, functions={"f": text}).system
    x = torch.linspace(0.1, 0.9, 9, dtype=torch.float64).add(0.01).requires_grad_()
    scope = system.scope([x], {}, {})
    (expected,) = torch.autograd.grad(system.formula(f"x*({text})", "")(scope).sum(), x)
    torch.testing.assert_close(system.formula("diff(x*f, x)", "")(scope), expected)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"conditions": {"x = 0": ["u = 0"], "x = 1": ["u = 0"]}}, "give u at t = 0"),
        ({"equations": ["u_tt = u_xx"]}, "give u_t at t = 0"),
        ({"conditions": {"t = 0": ["u = 0"], "x = 0": ["u = 0"]}}, "none at x = 1"),
        ({"conditions": HEAT["conditions"] | {"t = 0": ["u = 0", "u_t = 1"]}}, "too many.*u_t"),
        ({"conditions": HEAT["conditions"] | {"x = 2": ["u = 0"]}}, "outside the domain"),
        ({"conditions": HEAT["conditions"] | {"y = 0": ["u = 0"]}}, "unknown coordinate.*'y'"),
        ({"conditions": HEAT["conditions"] | {"left": ["u = 0"]}}, "'left' is no place"),
        ({"conditions": HEAT["conditions"] | {"t = 0": ["u = log(x - 0.5)"]}}, "not a finite number"),
        ({"equations": ["u_t = nu*u_xx"]}, "unknown name in equation 1: 'nu'"),
        ({"equations": ["u_t = u_yy"]}, "u_yy.*no coordinate"),
        ({"equations": ["u_t = diff(u_x, k)"]}, "coordinate of diff.*'k'"),
        ({"equations": ["u_t = diff(where(x < 0.5, 1, 2)*u_x, x)"]}, "may jump"),
        ({"equations": ["u_t - u_xx"]}, "exactly one '='"),
        ({"equations": ["u_t = __import__('os')"]}, "unknown function"),
        ({"equations": ["u_t = " + "diff(" * 40 + "tan(u*u)" + ", x)" * 40]}, "longer than|order above"),
        ({"equations": ["u_t = " + "+".join(["u"] * 3000)]}, "chains|nested"),
        ({"variables": ["u", "v"]}, "1 equations for the 2 variables u, v"),
        ({"variables": ["u", "v"], "equations": ["u_t = u_xx", "u_x = 0"]}, "v is in no equation"),
        ({"periodic": ["x"]}, "x is periodic"),
        ({"exact": {"u": "u + 1"}}, "part of the solution"),
        ({"domain": dict.fromkeys("txyz", (0, 1))}, "from 1 to 3 coordinates"),
    ],
)
def test_refusals(changes, words):
    with pytest.raises(pinns.InputError, match=words):
        fit(EquationPINN(**HEAT | changes))
    assert not Path("run").exists()


# Evolutions.


@pytest.mark.parametrize(
    ("length", "time", "size", "offset"), [(1, 1, 1, 0), (1e-6, 1e7, 1e-3, 0), (5e3, 1e-4, 9, 300)]
)
def test_heat_in_any_units(length, time, size, offset):
    conditions = {"t = 0": [f"u = {offset} + {size}*sin(pi*x/L)"], "x = 0": f"u = {offset}", "x = L": f"u = {offset}"}
    constants = {"L": length, "k": f"0.2*L**2/{time}"}
    model = one({"x": [0, "L"], "t": [0, time / 2]}, "u_t = k*u_xx", conditions, constants=constants)
    solution, found = fit(model)
    np.testing.assert_allclose((solution(X * length, T * time)[:, 0] - offset) / size, heat(), atol=1e-4)
    assert solution(0, T * time)[:, 0] == pytest.approx(offset, abs=1e-12 * (offset + size))  # by construction
    assert (found["status"], found["windows"]) == ("ok", 1)


def test_a_cold_rod_with_a_flux_of_heat():
    conditions = {"t = 0": ["u = 0"], "x = 0": ["u_x = -1"], "x = 1": ["u_x = 0"]}
    solution, _ = fit(one({"t": [0, 1], "x": [0, 1]}, "u_t = u_xx", conditions))
    x, t = np.linspace(0, 1, 21), 0.01
    early = 2 * math.sqrt(t / math.pi) * np.exp(-(x**2) / (4 * t)) - x * erfc(x / (2 * math.sqrt(t)))
    np.testing.assert_allclose(solution(t, x)[:, 0], early, atol=2e-5)
    np.testing.assert_allclose(solution(1, x)[:, 0], 1 + x**2 / 2 - x + 1 / 3, atol=1e-4)


def test_a_soliton_goes_round_a_ring():
    start = {"t = 0": ["u = 2/cosh(x)**2"]}
    solution, _ = fit(one({"t": [0, 5], "x": [-10, 10]}, "u_t + 6*u*u_x + u_xxx = 0", start, periodic=["x"]))
    x = np.linspace(-10, 10, 101)
    np.testing.assert_allclose(solution(5, x)[:, 0], 2 / np.cosh(x) ** 2, atol=5e-3)


def test_a_string():
    conditions = {"t = 0": ["u = 0", "u_t = 2*pi*sin(pi*x)"], "x = 0": ["u = 0"], "x = 1": ["u = 0"]}
    solution, _ = fit(one({"t": [0, 2], "x": [0, 1]}, "u_tt = 4*u_xx", conditions, tolerance=1e-5))
    np.testing.assert_allclose(solution(4 * T, X)[:, 0], np.sin(8 * math.pi * T) * np.sin(math.pi * X), atol=1e-5)


def test_neither_fit_nor_reference_misses_a_short_pulse():
    solution, found = fit(one({"t": [0, 100]}, "u' = 1e3*exp(-((t - 37)/1e-3)**2) + (t > 90)", {"t = 0": "u = 1"}))
    assert solution([36, 38, 100])[:, 0] == pytest.approx(
        [1, 1 + math.sqrt(math.pi), 11 + math.sqrt(math.pi)], rel=1e-5
    )
    assert found["error"] < 1e-5


def test_stiff_kinetics_stay_positive():
    solution, _ = fit(EquationPINN(**configs.read("robertson")["model"]["init_args"]))
    assert solution(40)[0] == pytest.approx([0.71582707, 9.1855348e-6, 0.28416375], rel=1e-6)
    assert solution(np.geomspace(1e-6, 40, 500))[:, 1].min() > 0


def test_a_blow_up_is_not_ok():
    with pytest.raises(pinns.FitError, match=r"only part of the time span.*t = 1 "):
        fit(one({"t": [0, 2]}, "u' = u**2", {"t = 0": "u = 1"}, tolerance=0.1))


def test_heat_in_a_plane():
    conditions = walls(SQUARE, "u = 0") | {"t = 0": ["u = sin(pi*x)*sin(pi*y)"]}
    exact = {"u": "exp(-2*pi**2*t)*sin(pi*x)*sin(pi*y)"}
    solution, found = fit(one({"t": [0, 0.1], **SQUARE}, "u_t = u_xx + u_yy", conditions, exact=exact))
    assert solution(0.1, 0.5, 0.5)[0, 0] == pytest.approx(math.exp(-0.2 * math.pi**2), rel=1e-4)
    assert (found["status"], Path("run/solution.png").exists()) == ("ok", True)


# Steady problems.


def test_a_beam_with_a_load_on_part_of_it():
    conditions = {"x = 0": ["u = 0", "u' = 0"], "x = 6": ["u'' = 0", "u''' = 0"]}
    solution, found = fit(one({"x": [0, 6]}, "1.68e7*u'''' = 1e4*(x < 2)", conditions, tolerance=1e-6))
    assert solution(6)[0, 0] == pytest.approx(1e4 * 2**3 * (4 * 6 - 2) / (24 * 1.68e7), rel=1e-6)
    assert found["status"] == "ok"


def test_blasius():
    conditions = {"x = 0": ["u = 0", "u_x = 0"], "x = 12": ["u_x = 1"]}
    solution, found = fit(one({"x": [0, 12]}, "2*u_xxx + u*u_xx = 0", conditions, tolerance=1e-6))
    assert (12 - solution(12)[0, 0], found["status"]) == (pytest.approx(1.7207877, abs=1e-5), "ok")


def test_a_cylinder_with_its_axis():
    conditions = {"r = 0": ["u_r = 0"], "r = 1": ["u = 1"]}
    solution, found = fit(one({"r": [0, 1]}, "diff(r*u_r, r)/r = 25*u", conditions, tolerance=1e-5))
    np.testing.assert_allclose(solution(X)[:, 0], iv(0, 5 * X) / iv(0, 5), atol=1e-6)
    assert found["status"] == "ok"


def test_a_conductivity_from_a_table():
    Path("k.csv").write_text("x,k\n0,1\n0.5,1\n1,3\n")
    ends = {"x = 0": ["u = 0"], "x = 1": ["u = 1"]}
    fit(one({"x": [0, 1]}, "diff(k*u_x, x) = 0", ends, functions={"k": "k.csv"}))
    Path("k.csv").unlink()
    assert pinns.load("run")(0.5)[0, 0] == pytest.approx(0.5 / (0.5 + math.log(3) / 4), rel=1e-5)


def noisy_table(coordinate, end, rows, noise):
    """Of a function f, at uneven places."""
    dice = np.random.default_rng(1)
    places = np.linspace(0, end, rows) + np.r_[0, dice.uniform(-0.3, 0.3, rows - 2), 0] * end / rows
    values = 2 + np.sin(5 * places) + dice.normal(0, noise, rows)
    np.savetxt("f.csv", np.c_[places, values], delimiter=",", header=f"{coordinate},f", comments="")
    return places, values


def response(rates, times, forcing):
    """The exact y [rates, times] of y' = forcing - rate*y from zero, where the forcing is a broken line."""
    found = [0 * rates]
    for gap, first, slope in zip(np.diff(times), forcing, np.diff(forcing) / np.diff(times), strict=False):
        lasting = (first - slope / rates) / rates
        found.append(lasting + slope * gap / rates + (found[-1] - lasting) * np.exp(-rates * gap))
    return np.transpose(found)


@pytest.mark.parametrize("equation", ["u' + 30*u = f", "u'' + 30*u' = f'"])
def test_an_ode_under_a_long_noisy_log(equation):
    t, f = noisy_table("t", 3, 600, 0.5)
    start = ["u = 0", f"u' = {f[0]}"][: 1 + ("''" in equation)]
    solution, found = fit(one({"t": [0, 3]}, equation, {"t = 0": start}, functions={"f": "f.csv"}))
    np.testing.assert_allclose(solution(t)[:, 0], response(np.array([30.0]), t, f)[0], atol=1e-6)
    assert found["error"] < 1e-5 and found["windows"] < 10


def test_a_flux_of_heat_from_a_noisy_log():
    t, f = noisy_table("t", 1, 150, 0.5)
    conditions = {"t = 0": ["u = 0"], "x = 0": ["-u_x = f"], "x = 1": ["u = 0"]}
    solution, found = fit(one({"t": [0, 1], "x": [0, 1]}, "u_t = u_xx", conditions, functions={"f": "f.csv"}))
    waves = (np.arange(2000) + 0.5) * math.pi
    np.testing.assert_allclose(solution(t, 0.1)[:, 0], 2 * np.cos(0.1 * waves) @ response(waves**2, t, f), atol=3e-4)
    assert found["error"] < 1e-4 and found["windows"] < 30


def test_a_conductivity_from_a_noisy_table():
    x, f = noisy_table("x", 1, 500, 0.1)
    ends = {"x = 0": ["u = 0"], "x = 1": ["u = 1"]}
    solution, found = fit(one({"x": [0, 1]}, "diff(f*u_x, x) = 0", ends, functions={"f": "f.csv"}))
    resistance = np.r_[0, np.cumsum(np.diff(x) * np.diff(np.log(f)) / np.diff(f))]
    np.testing.assert_allclose(solution(x)[:, 0], resistance / resistance[-1], atol=1e-4)
    assert found["error"] < 1e-4


def test_a_noisy_start_between_insulated_ends():
    x, f = noisy_table("x", 1, 60, 0.1)
    conditions = {"t = 0": ["u = f"]} | walls({"x": [0, 1]}, "u_x = 0")
    solution, found = fit(one({"t": [0, 2], "x": [0, 1]}, "u_t = u_xx", conditions, functions={"f": "f.csv"}))
    assert solution(2, 0.3)[0, 0] == pytest.approx(np.trapezoid(f, x), rel=1e-4)
    assert len(found["stages"]) < 50


def test_a_problem_without_a_solution_is_not_passed():
    with pytest.raises(pinns.FitError, match="may be no solution"):
        fit(one({"x": [0, 1]}, "u_xx + 5*exp(u) = 0", {"x = 0": ["u = 0"], "x = 1": ["u = 0"]}))


def test_without_a_reference_there_is_a_second_fit(capsys):
    solution, found = fit(one(SQUARE, "u_xx + u_yy = -1", walls(SQUARE, "u = 0")))
    assert solution(0.5, 0.5)[0, 0] == pytest.approx(0.07367135, rel=1e-4)
    assert (found["status"], found["error"]) == ("unchecked", None)
    assert 0 < found["second_fit"] < 1e-3
    assert 0 < found["residual"] < 1e-2
    assert "NOT CHECKED" in capsys.readouterr().out


def test_a_pressure_needs_no_level():
    arguments = configs.read("kovasznay")["model"]["init_args"] | {"tolerance": 1e-3}
    del arguments["conditions"]["x = 0, y = 0"]
    _, found = fit(EquationPINN(**arguments))
    assert found["errors"]["l2_p"] < 1e-4
    assert "level of p" in found["warnings"][0]


# The check.


def test_a_wrong_exact_solution_fails_the_check_and_changes_no_weight():
    fit(EquationPINN(**HEAT, exact={"u": "exp(-k*pi**2*t)*sin(pi*x)"}), "right")
    with pytest.raises(pinns.FitError, match="beyond the tolerance"):
        fit(EquationPINN(**HEAT, exact={"u": "exp(-k*10*t)*sin(pi*x)"}), "wrong")
    assert torch.equal(weights("right"), weights("wrong"))


def test_the_method_of_lines_with_a_mixed_condition_that_varies():
    conditions = {"t = 0": ["u = cos(x)"], "x = 0": ["u_x + u = exp(-t)"], "x = 1": ["u = exp(-t)*cos(1)"]}
    problem = one({"t": [0, 1], "x": [0, 1]}, "u_t = u_xx", conditions).problem
    t, x = np.linspace(0.1, 1, 4), np.linspace(0, 1, 9)
    found = next(reference_for(problem).solutions(problem, [t, x], 1e-6))
    np.testing.assert_allclose(found[0], np.outer(np.exp(-t), np.cos(x)), atol=1e-6)


# What every model has.


def test_a_range():
    solution, _ = fit(EquationPINN(**HEAT, ranges={"k": [0.1, 0.4]}, exact={"u": "exp(-k*pi**2*t)*sin(pi*x)"}))
    for k in (0.1, 0.23, 0.4):
        np.testing.assert_allclose(solution(T, X, k=k)[:, 0], heat(k), atol=1e-4)


def test_an_unknown_constant_from_an_observed_column():
    np.savetxt("data.csv", np.c_[T, X, 2 * X * heat(0.3)], delimiter=",", header="t,x,seen", comments="")
    more = {"unknown": {"k": [0.05, 1]}, "measurements": "data.csv", "observed": {"seen": "gain*u"}}
    _, found = fit(EquationPINN(**HEAT, **more, functions={"gain": "2*x"}))
    assert found["fitted"]["k"] == pytest.approx(0.3, rel=1e-4)
    np.testing.assert_allclose(pinns.load("run")(T, X)[:, 0], heat(0.3), atol=1e-4)


def test_a_long_chain_of_decays_from_zero():
    names = [f"c{k}" for k in range(16)]
    equations = [f"{name}' = {parent} - {name}" for parent, name in zip(["0", *names], names, strict=False)]
    start = {"t = 0": [f"{name} = {int(name == 'c0')}" for name in names]}
    poisson = {name: f"t**{k}*exp(-t)/{math.factorial(k)}" for k, name in enumerate(names)}
    _, found = fit(EquationPINN({"t": [0, 8]}, names, equations, start, exact=poisson))
    assert found["error"] < 1e-5 and len(found["stages"]) < 100


def test_a_shock_ends_the_fit_soon_after_it_forms():
    breaking = one({"t": [0, 1], "x": [-1, 1]}, "u_t + u*u_x = 0", {"t = 0": ["u = -sin(pi*x)"]}, periodic=["x"])
    with pytest.raises(pinns.FitError, match=r"has a jump.*ShockPINN"):
        fit(breaking)
    assert 1 / math.pi < breaking.window.end < 0.4


def test_an_unknown_constant_of_a_steady_problem():
    np.savetxt("data.csv", np.c_[X, np.sinh(3 * X) / np.sinh(3)], delimiter=",", header="x,u", comments="")
    ends = {"x = 0": ["u = 0"], "x = 1": ["u = 1"]}
    _, found = fit(one({"x": [0, 1]}, "u_xx = m**2*u", ends, unknown={"m": [1, 10]}, measurements="data.csv"))
    assert found["fitted"]["m"] == pytest.approx(3, rel=1e-4)


class Net(torch.nn.Sequential):
    def __init__(self, inputs, outputs):
        super().__init__(torch.nn.Linear(inputs, 20), torch.nn.Tanh(), torch.nn.Linear(20, outputs))


def test_a_network_of_ones_own_in_several_windows():
    start = {"t = 0": ["u = 300", "u' = 0"]}
    _, found = fit(one({"t": [0, 24]}, "u'' = -u", start, network=Net, tolerance=1e-2))
    t = np.linspace(0, 24, 50)
    np.testing.assert_allclose(pinns.load("run")(t)[:, 0], 300 * np.cos(t), atol=1)
    assert found["windows"] > 1


def test_the_solution_as_a_module():
    solution, _ = fit(EquationPINN(**HEAT))
    t, x = torch.tensor(T), torch.tensor(X, requires_grad=True)
    (slope,) = torch.autograd.grad(solution.module()(t, x).sum(), x)
    np.testing.assert_allclose(slope, math.pi * np.exp(-0.2 * math.pi**2 * T) * np.cos(math.pi * X), atol=1e-3)
    exported = torch.export.export(solution.module(), (t, x.detach())).module()
    np.testing.assert_allclose(exported(t, x.detach())[:, 0], heat(), atol=1e-4)


def test_resume_is_exact_and_two_ranks_agree():
    write_config(equations=["u_t + u*u_x = k*u_xx"], tolerance=1e-5)
    assert main(["fit", "-c", "my.yaml", "--out", "whole", "--seed_everything=0"]) == 0
    last = len(metrics("whole")["stages"]) - 2
    assert main(["fit", "-c", "my.yaml", "--out", "cut", "--seed_everything=0", "--trainer.max_epochs=2"]) == 1
    assert main(["fit", "--ckpt_path", "cut", f"--trainer.max_epochs={last}"]) == 1
    assert main(["fit", "--ckpt_path", "cut"]) == 0
    assert torch.equal(weights("whole"), weights("cut"))
    assert metrics("whole")["second_fit"] == metrics("cut")["second_fit"]
    assert command("fit", "-c", "my.yaml", "--out", "both", "--trainer.devices=2").returncode == 0
    np.testing.assert_allclose(pinns.load("both")(T, X), pinns.load("whole")(T, X), atol=1e-7)
