"""Users' own networks, optimisers, derivatives, subclasses and callbacks."""

import importlib
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import COASTER, SHOCK, command, fit, gauss_newton, metrics, weights
from lightning.pytorch import Callback
from torch import nn

import pinns
from pinns import MLP, InputError, Jet, Stage
from pinns.callbacks import Continuation
from pinns.cli import main
from pinns.datamodules import BoxDataModule, Sampler

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
X = np.linspace(-1, 1, 4001)[1::2]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES))
    return importlib.import_module("own_parts")


@pytest.mark.parametrize("name", ["silu", "fourier", "adamw"])
def test_the_examples_solve_the_shock_and_load(name, example):
    model = pinns.ShockPINN(**example.SHOCK, **example.COARSE, **example.VARIANTS[name])
    solution, _ = fit(model)
    assert 2 * np.abs(solution(0.4, X)[:, 0] - (X < 0.2)).mean() < 0.01
    torch.manual_seed(1)  # random features must come from the checkpoint
    np.testing.assert_array_equal(pinns.load("run")(0.3, X), solution(0.3, X))
    arguments = tuple(torch.tensor(values, dtype=torch.float64) for values in ([0.1, 0.3], [-0.5, 0.1]))
    np.testing.assert_allclose(
        torch.export.export(solution.module(), arguments).module()(*arguments), solution(*arguments)
    )


OWN_CONFIG = """
model:
  class_path: pinns.ShockPINN
  init_args:
    law: burgers
    breaks: [0.0]
    initial: {u: [1, 0]}
    x_range: [-1, 1]
    t_end: 0.4
    epsilon_end: 0.005
    tolerance: 9
    network: {class_path: own_parts.Fourier, init_args: {features: 3}}
    phases:
      - optimizer: {class_path: torch.optim.AdamW, init_args: {lr: 3e-3}}
        lr_scheduler: {class_path: torch.optim.lr_scheduler.ExponentialLR, init_args: {gamma: 0.9}}
        steps: 6
        round: 2
data: {points: 101}
trainer: {accelerator: cpu}
"""


def test_own_parts_from_yaml_under_resume_and_on_two_ranks(example):
    Path("my.yaml").write_text(OWN_CONFIG)
    assert main(["fit", "-c", "my.yaml", "--out", "whole"]) == 0
    assert main(["fit", "-c", "my.yaml", "--out", "cut", "--trainer.max_epochs=2"]) == 1
    optimizer = torch.load("cut/last.ckpt")["optimizer_states"][0]["param_groups"][0]
    assert optimizer["lr"] == pytest.approx(3e-3 * 0.9**4)
    assert main(["fit", "--ckpt_path", "cut", "--trainer.accelerator=cpu"]) == 0
    assert torch.equal(weights("cut"), weights("whole"))
    assert command("fit", "-c", "my.yaml", "--out", "both", "--trainer.devices=2").returncode == 0
    torch.testing.assert_close(weights("both"), weights("whole"), rtol=0, atol=1e-8)


def test_a_ride_with_a_network_of_ones_own(example):
    track = {"x": "100*u*cos(0.3)", "z": "-100*u*sin(0.3)"}
    solution, _ = fit(pinns.TrackPINN(track, t_end=5, network=example.Stack))
    assert solution(5)[0] == pytest.approx([0.33941235, 12.208850], rel=1e-6)


class Dropping(nn.Sequential):
    def __init__(self, inputs, outputs):
        super().__init__(nn.Linear(inputs, 9), nn.Dropout(), nn.Linear(9, outputs))


class Misshapen(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs + 1)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"network": Dropping}, "cannot have dropout"),
        ({"network": Misshapen}, r"must map \[n, 3\] to \[n, 1\]"),
        ({"network": nn.Linear}, "cannot make Linear"),
        ({"network": nn.Linear(3, 1)}, "must be a class"),
        ({"phases": [{"optimizer": {"class_path": "torch.optim.SGD", "init_args": {"rate": 1}}}]}, "cannot make SGD"),
        ({"phases": [{"optimizer": "gauss_newton", "lr_scheduler": "StepLR"}]}, "'lr_scheduler'"),
    ],
)
def test_unfit_parts_are_refused_before_anything_is_written(parts, cause):
    with pytest.raises(InputError, match=cause):
        fit(pinns.ShockPINN(**SHOCK | parts))
    assert not Path("run").exists()


def by_autograd(u, points, derivative):
    for row in derivative:
        u = torch.autograd.grad(u.sum(), points, create_graph=True)[0][row : row + 1]
    return u


class Odd(nn.Module):
    """It uses an operation for which jets have no rule."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(2, 4), nn.Linear(4, 1)

    def forward(self, points):
        return self.last(nn.functional.silu(self.first(points)).softmax(-1))


def functions():
    stacks = {
        kind.__name__: nn.Sequential(nn.Linear(2, 5), kind(), nn.Linear(5, 5), kind(), nn.Linear(5, 1)).double()
        for kind in (nn.SiLU, nn.GELU, nn.Tanh, nn.Softplus, nn.Mish, nn.Sigmoid)
    }
    return {
        "arithmetic": lambda t, x: (2 - t * x) ** 3 / (1 + x * x) - 2**t * torch.log(1 + x) + (t + 1) ** x,
        "functions": lambda t, x: (t * x).sin() * x.cos() + (t - x).exp().tanh() + (x - t).softplus(3.0),
        "corners": MLP(2, 1, 6, 2, corners=True),
        **{
            name: lambda t, x, net=net: Jet.cat([t, x]).through(net)
            for name, net in (stacks | {"odd": Odd().double()}).items()
        },
    }


@pytest.mark.parametrize("name", functions())
def test_derivatives_of_any_order_match_autograd(name):
    function, points = functions()[name], torch.rand(2, 5, dtype=torch.float64, requires_grad=True)
    wanted = [(1, 1, 1, 1), (0, 1, 1), (0, 0)]
    with torch.no_grad():
        jet = function(*Jet.variables(points, derivatives=wanted))
    plain = function(Jet(points[:1]), Jet(points[1:])).value
    for derivative in [*wanted, (0, 1), (1, 1, 1)]:
        torch.testing.assert_close(jet.derivative(derivative), by_autograd(plain, points, derivative).detach())


class Airy(pinns.PINN):
    """u_t + u_xxx = 0 from sin(x), with the derivatives taken in one of several ways."""

    def __init__(self, way="jets", own=False):
        super().__init__({"t": (0, 1), "x": (0, 2 * math.pi)}, ["u"], phases=[gauss_newton(30)], tolerance=1e-4)
        self.way, self.own = way, own
        self.net = nn.Sequential(nn.Linear(3, 12), nn.SiLU(), nn.Linear(12, 1)).double() if own else MLP(3, 1, 8, 2)

    def u(self, t, x):
        features = Jet.cat([t, x.sin(), x.cos()])
        return x.sin() + t * (features.through(self.net) if self.own else self.net(features))

    def forward(self, points):
        return self.u(Jet(points[:1]), Jet(points[1:])).value

    def residuals(self, condition, points):
        if self.way == "jets":
            _, u_t, u_xxx = self.derivatives(self.u, points, "t", "xxx")
        elif self.way == "autograd":
            u = self(points.requires_grad_())
            u_t, u_xxx = by_autograd(u, points, (0,)), by_autograd(u, points, (1, 1, 1))
        else:

            def along(function, row):
                direction = torch.zeros_like(points).index_fill(0, torch.tensor(row), 1)
                return lambda at: torch.func.jvp(function, (at,), (direction,))[1]

            u_t, u_xxx = along(self, 0)(points), along(along(along(self, 1), 1), 1)(points)
        return {"airy": u_t + u_xxx}

    def reference(self, points, constants):
        return np.sin(points[0] + points[1])


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("way", ["autograd", "jvp"])
def test_every_way_to_differentiate_gives_the_same_jacobian(way, own):
    found = {}
    for each in ("jets", way):
        torch.manual_seed(0)
        model = Airy(each, own)
        objective = model.objective(BoxDataModule().draw(model, Sampler((0,), model.device), 20, False))
        found[each] = objective.by_layers, next(objective.jacobians())[1], objective.terms()
    assert found["jets"][0]
    torch.testing.assert_close(found[way][1:], found["jets"][1:])


def test_a_third_order_equation():
    solution, _ = fit(Airy(), data=BoxDataModule(400))
    assert solution(1, [0, 2])[:, 0] == pytest.approx(np.sin([1, 3]), abs=2e-4)


class Sledge(pinns.TrackPINN):
    def __init__(self, tolerance=1e-3):
        super().__init__(COASTER["track"], t_end=1, tolerance=tolerance)


def test_a_subclass_with_other_arguments_is_checked_and_loaded():
    solution, found = fit(Sledge())
    assert found["error"] < 1e-6
    np.testing.assert_array_equal(pinns.load("run")(1.0), solution(1.0))


class Decay(pinns.PINN):
    def __init__(self):
        super().__init__({"t": (0, 1)}, ["y"], phases=[gauss_newton(60)])
        self.net = MLP(1, 1, 8, 1)

    def y(self, t):
        return 1 + t * self.net(t)

    def forward(self, points):
        return self.y(Jet(points)).value

    def residuals(self, condition, points):
        y, y_t = self.derivatives(self.y, points, "t")
        return {"decay": y_t + self.stage["rate"] * y}


class Doubling(Continuation):
    def begin(self, model):
        return Stage({"rate": np.float64(1)})

    def advance(self, model):
        self.state["seen"] = np.float64(model.stage["rate"])
        return model.stage.changed(rate=2 * model.stage["rate"]) if model.stage["rate"] < 4 else None


def test_a_schedule_of_ones_own():
    _, found = fit(Decay(), schedule=[Doubling()], data=BoxDataModule(64))
    assert [stage["rate"] for stage in found["stages"]] == [1, 2, 4]
    assert pinns.load("run")(1.0)[0, 0] == pytest.approx(math.exp(-4), abs=1e-5)


def test_a_stage_cannot_be_changed_in_place():
    class Meddling(Callback):
        def on_stage_end(self, trainer, model):
            model.stage["rate"] = 9

    with pytest.raises(InputError, match=r"return model.stage.changed\(rate="):
        fit(Decay(), schedule=[Doubling()], data=BoxDataModule(64), callbacks=[Meddling()])
    assert metrics()["status"] == "interrupted"


class Magnets(pinns.TrackPINN):
    def forces(self):
        return super().forces() | {"magnets": lambda m, c: -1.5 * m.v * ((m.s > 40) & (m.s < 45))}


def test_a_force_of_ones_own_may_jump():
    """On level track, a drag of 1.5 v takes 1.5 m/s off the speed in each metre."""
    solution, _ = fit(Magnets({"x": "100*u", "z": "0"}, drag_linear=0, drag_quadratic=0, v0=10, t_end=8))
    assert solution(8.0)[0, 1] == pytest.approx(2.5, rel=1e-5)


class Damped(pinns.Law):
    variables = ("u",)

    def flux(self, q, c):
        return q * q / 2

    def source(self, q, c):
        return -q


def test_a_source_that_names_no_quantity_is_refused():
    with pytest.raises(InputError, match="source must return a dict"):
        pinns.ShockPINN(Damped(), {"u": "sin(x)"}, [0, 1], 1)
