"""On a real GPU. Without one, these are skipped."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import COASTER, SHOCK, command, fit, gauss_newton, metrics, weights
from lightning.pytorch import Callback
from test_examples import EXAMPLES
from test_runs import STEADY_PHASES, TWO_STAGES, write_config

import pinns
from pinns.callbacks import EpsilonReduction, RefreezeSpeed
from pinns.cli import main
from pinns.datamodules import Sampler, ShockDataModule
from pinns.training.steppers.gauss_newton import GaussNewton

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Branching(pinns.Law):
    """Its flux asks for a value, so it cannot be recorded."""

    variables = ("u",)

    def flux(self, q, c):
        return q * q / 2 if q.isfinite().all() else q


LAWS = {
    "riemann": SHOCK,
    "classic": SHOCK | {"form": "classic"},
    "periodic": SHOCK | {"initial": {"u": "0.5 - sin(pi*x)"}, "breaks": None, "boundary": "periodic"},
    "formulas": SHOCK | {"law": {"u": "k * max(u, 0)**1.5"}, "constants": {"k": 2}, "boundary": {"left": "1 + t"}},
    "walls": SHOCK | {"law": "shallow_water", "initial": {"h": [2, 1], "u": 0}, "boundary": "wall"},
    "table": SHOCK | {"initial": "data.csv", "breaks": None},
    "ranges": SHOCK | {"initial": {"u": ["left", 0]}, "ranges": {"left": [0.5, 1]}},
    "unknown": SHOCK | {"initial": {"u": ["left", 0]}, "unknown": {"left": [0.5, 2]}, "measurements": "data.csv"},
    "branching": SHOCK | {"law": Branching()},
}


class Recorded(Callback):
    def on_train_end(self, trainer, model):
        self.graphs = model.recordings and [graph is not None for graph in model.recordings.graphs.values()]


@pytest.mark.parametrize("name", LAWS)
def test_replayed_stages_match_the_cpu(name):
    Path("data.csv").write_text("t,x,u\n0.1,-1,1\n0.2,0,0.8\n0.3,1,0\n")
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        model = pinns.ShockPINN(**LAWS[name], width=6, depth=2, phases=STEADY_PHASES, tolerance=1e3)
        schedule = [EpsilonReduction([0.03, 0.01], patience=None, worse=1e9), RefreezeSpeed()]
        fit(model, device, accelerator=device, schedule=schedule, callbacks=[recorded := Recorded()])
    assert recorded.graphs and all(recorded.graphs) == (name != "branching")
    torch.testing.assert_close(weights("cuda").cpu(), weights("cpu"), rtol=0, atol=1e-5)


def test_auto_leaves_a_small_ride_on_the_cpu():
    models = {"cpu": pinns.TrackPINN(**COASTER), "cuda": pinns.ShockPINN(**SHOCK)}
    assert [pinns.assemble(model).trainer_args["accelerator"] for model in models.values()] == list(models)


def test_a_pde_of_ones_own_is_replayed_through_its_stages():
    example = runpy.run_path(str(EXAMPLES / "viscous_burgers.py"))
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        model = example["ViscousBurgers"](nu=0.02, width=6, steps=3, tolerance=9)
        example["solve"](model, points=200, out=device, accelerator=device, callbacks=[recorded := Recorded()])
    assert recorded.graphs and all(recorded.graphs)
    torch.testing.assert_close(weights("cuda").cpu(), weights("cpu"), rtol=0, atol=1e-5)


def test_a_step_waits_for_the_gpu_only_to_read_its_loss(recwarn):
    model = pinns.ShockPINN(**SHOCK).cuda()
    with torch.no_grad():
        objective = model.objective(ShockDataModule().draw(model, Sampler((0,), model.device), None, False))
    optimizer = GaussNewton(model.trainable(), damping=100.0)
    first = optimizer.step(lambda: objective)
    torch.cuda.set_sync_debug_mode("warn")
    recwarn.clear()
    second = optimizer.step(lambda: objective)
    torch.cuda.set_sync_debug_mode("default")
    assert second < first and len(recwarn) == 1


@pytest.mark.parametrize(
    "changes", [{"geometry": "surrogate", "surrogate_phases": [gauss_newton(40)]}, {"ranges": {"v0": [0.2, 0.5]}}]
)
def test_rides_match_the_cpu(changes):
    found, named = [], dict.fromkeys(changes.get("ranges", []), 0.3)
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        model = pinns.TrackPINN(**COASTER | changes | {"t_end": 1, "tolerance": 0.1})
        found.append(fit(model, device, accelerator=device)[0](np.linspace(0, 1, 9), **named))
    np.testing.assert_allclose(*found, atol=1e-3)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_moves_between_devices(first, second):
    write_config(**TWO_STAGES)
    assert main(["fit", "-c", "my.yaml", "--out", "whole"]) == 0
    assert (
        main(["fit", "-c", "my.yaml", "--out", "run", f"--trainer.accelerator={first}", "--trainer.max_epochs=5"]) == 1
    )
    assert main(["fit", "--ckpt_path", "run", f"--trainer.accelerator={second}"]) == 0
    x = np.linspace(-1, 1, 99)
    np.testing.assert_allclose(pinns.load("run")(0.3, x), pinns.load("whole")(0.3, x), atol=1e-6)


@pytest.mark.parametrize(("backend", "ranks"), [("gloo", 2), ("nccl", 1)])
def test_ranks_on_one_gpu_agree_with_the_cpu(backend, ranks):
    write_config(**TWO_STAGES)
    assert main(["fit", "-c", "my.yaml", "--out", "one"]) == 0
    Path("ranks.py").write_text(
        "import torch, pinns, yaml; from lightning.pytorch.strategies import DDPStrategy as DDP\n"
        "from pinns.io.configured import build; c = yaml.safe_load(open('my.yaml')); torch.manual_seed(0)\n"
        f"ddp = DDP(parallel_devices=[torch.device('cuda:0')] * {ranks}, process_group_backend='{backend}')\n"
        "pinns.fit(build(c['model'], object), 'ranks', data=build(c['data'], object), strategy=ddp, devices='auto',\n"
        "          schedule=[build(c['schedule'][0], object)])\n"
    )
    subprocess.run([sys.executable, "ranks.py"], check=True, timeout=300)
    torch.testing.assert_close(weights("ranks").cpu(), weights("one"), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("preset", "key", "target"),
    [
        ("burgers_shock", "l1", 1e-4),
        ("burgers_fan", "l1", 1e-4),
        ("burgers_sine", "l1", 5e-4),
        ("burgers_box", "l1", 7e-4),
        ("buckley_leverett", "l1", 4e-4),
        ("dam_break", "l1", 5e-4),
        ("sod", "l1", 2.5e-4),
        ("lax", "l1", 1e-3),
        ("burgers_classic", "l1", 0.02),
        ("coaster", "l2_v", 1e-7),
        ("coaster_classic", "l2_v", 1e-3),
        ("track_surrogate", "l2_tz", 1e-5),
    ],
)
def test_presets_on_a_gpu(preset, key, target):
    assert command("fit", "--config", preset, "--out", "run", "--trainer.accelerator=cuda").returncode == 0
    assert metrics()["errors"][key] < target
