"""The manual's examples, in short form."""

import math
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import fit, gauss_newton, metrics
from lightning.pytorch import Trainer
from scipy.special import ellipj, ellipk

import pinns
from pinns import configs
from pinns.cli import main
from pinns.datamodules import BoxDataModule

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs" / "examples"


def test_the_reference_is_current_and_describes_every_key(capsys):
    script = runpy.run_path(str(ROOT / "scripts" / "reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python scripts/reference.py"

    class Undescribed(pinns.callbacks.Plateau):
        def __init__(self, gain=0.1, mood=1): ...

    with pytest.raises(LookupError, match="does not describe mood"):
        script["keys_of"](Undescribed)
    with pytest.raises(SystemExit):
        main(["fit", "--config=coaster", "--print_config"])
    only_on_the_command_line = {"trust"}
    assert set(configs.parse(capsys.readouterr().out)) - only_on_the_command_line == set(script["meanings"](configs))


def worked(name, monkeypatch, *changes):
    """Fit a worked example, whose page must show its config, and return the names in its answer.py."""
    config = EXAMPLES / name / f"{name}.yaml"
    assert config.read_text() in (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")
    assert main(["fit", f"--config={config}", "--out=run", "--trainer.logger=false", *changes]) == 0
    monkeypatch.setattr(sys, "argv", ["answer.py", "run"])
    return runpy.run_path(str(EXAMPLES / name / "answer.py"))


def test_the_river(monkeypatch):
    answer = worked("river", monkeypatch, "--model.t_end=60", "--model.tolerance=0.05")
    np.testing.assert_allclose(answer["discharge"][:, 0], 30, rtol=1e-2)
    assert "'bank (m)'" in metrics()["warnings"][0]


def test_the_road(monkeypatch):
    answer = worked("road", monkeypatch, "--model.t_end=1.4", "--model.tolerance=0.05")
    # Two lanes pass 4000 vehicles an hour. In three, that is the flow of this queue:
    assert answer["rho"].max() == pytest.approx(150 * (1 + math.sqrt(1 - 4000 / 6000)), rel=1e-2)


def test_the_coaster(monkeypatch):
    changes = ["ranges={friction: [0.01, 0.02], mass: [2000, 6000]}", "sections=[]", "v0=25", "drag_quadratic=0"]
    answer = worked("coaster", monkeypatch, *(f"--model.{change}" for change in changes))
    rise, way = 11 - 2.17, 430  # to the last crest
    assert answer["speed"] == pytest.approx(np.sqrt(25**2 - 2 * 9.81 * (rise + way * answer["friction"])), rel=1e-2)


def test_the_pendulum_with_a_plain_trainer():
    model = runpy.run_path(str(EXAMPLES / "pendulum.py"))["Pendulum"](periods=2)
    assembly = pinns.assemble(model, "run")
    Trainer(**assembly.trainer_args).fit(model, assembly.data)
    t, k = np.linspace(0, model.t_end, 500), math.sin(1.5)
    np.testing.assert_allclose(
        pinns.Solution(model)(t)[:, 0], 2 * np.arcsin(k * ellipj(ellipk(k * k) - t, k * k)[0]), atol=1e-4
    )


def test_viscous_burgers():
    example = runpy.run_path(str(EXAMPLES / "viscous_burgers.py"))
    sharp = example["ViscousBurgers"]().reference(np.array([[1.6037 / math.pi], [1e-6]]), {})
    assert sharp / 1e-6 == pytest.approx(-152.00516, rel=1e-5)  # Basdevant et al. (1986)
    example["solve"](example["ViscousBurgers"](nu=0.03, width=8, steps=60, tolerance=1e-3), points=800, out="run")
    assert [stage["nu"] for stage in metrics()["stages"]] == [0.05, 0.03]


def from_yaml(name, **changes):
    return pinns.EquationPINN(**configs.read(str(EXAMPLES / name))["model"]["init_args"] | changes)


def test_the_equation_on_its_page_whose_start_breaks_a_condition():
    page = (ROOT / "docs" / "equations.md").read_text(encoding="utf-8")
    config = configs.parse(page.partition("```yaml")[2].partition("```")[0])
    _, found = fit(pinns.EquationPINN(**config["model"]["init_args"]))
    assert found["status"] == "ok" and "method of lines" in found["message"]


def test_the_pendulum_in_yaml():
    solution, _ = fit(from_yaml("pendulum.yaml", domain={"t": [0, 32]}))
    t, k = np.linspace(0, 32, 500), math.sin(1.5)
    np.testing.assert_allclose(solution(t)[:, 0], 2 * np.arcsin(k * ellipj(ellipk(k * k) - t, k * k)[0]), atol=1e-4)


def test_viscous_burgers_in_yaml():
    solution, found = fit(from_yaml("viscous_burgers.yaml", tolerance=1e-4))
    points = np.stack(np.meshgrid([0.3, 0.6, 1], np.r_[np.linspace(-1, 1, 41), 0.002, 0.01])).reshape(2, -1)
    cole_hopf = runpy.run_path(str(EXAMPLES / "viscous_burgers.py"))["ViscousBurgers"]().reference(points, {})
    np.testing.assert_allclose(solution(*points)[:, 0], cole_hopf, atol=1e-4)
    assert "method of lines" in found["message"]


class Decay(pinns.PINN):
    """y' = -y and y(0) = 1, with a network and a condition of its own."""

    def __init__(self):
        super().__init__({"t": (0, 2)}, ["y"], phases=[gauss_newton(40)])
        self.net = torch.nn.Sequential(torch.nn.Linear(1, 10), torch.nn.SiLU(), torch.nn.Linear(10, 1))

    def forward(self, points):
        return self.net(points.T).T

    def residuals(self, condition, points):
        y = pinns.Jet.variables(points)[0].through(self.net)
        return {"start": y.value - 1} if condition == "start" else {"decay": y.first[0] + y.value}


def test_a_network_of_ones_own(capsys):
    _, found = fit(Decay(), data=BoxDataModule(64, faces={"start": {"t": 0}}))
    assert pinns.load("run")([0.5, 2])[:, 0] == pytest.approx(np.exp([-0.5, -2]), abs=1e-4)
    assert (found["status"], found["error"]) == ("unchecked", None)
    assert "NOT CHECKED" in capsys.readouterr().out


class Fall(pinns.ODEPINN):
    def __init__(self):
        super().__init__({"z": 5.0, "v": 0.0}, t_end=2, scales=np.array([5.0, 10.0]))

    def rates(self, t, y, c):
        return torch.stack([y[1], -10 + 0 * t])

    def guards(self, y):
        return {"landed": y[0]}


def test_an_event_ends_an_ode():
    solution, _ = fit(Fall())
    assert (solution.model.outcome, solution.bounds["t"][1]) == ("landed", pytest.approx(1))
