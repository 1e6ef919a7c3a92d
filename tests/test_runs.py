"""Resume, several ranks, signals and faults."""

import errno
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from conftest import COASTER, COMMAND, SHOCK, fit, gauss_newton, metrics, weights
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

import pinns
from pinns import FitError, InputError
from pinns.callbacks import Curriculum, EpsilonReduction, SaveRun
from pinns.cli import main
from pinns.datamodules import IntervalDataModule, ShockDataModule

PHASES = [
    {"optimizer": "adam", "steps": 4, "round": 2},
    gauss_newton(4, round=2, redraw=2),
    {"optimizer": "lbfgs", "steps": 4, "round": 2},
]
SMALL = {"width": 6, "depth": 2, "phases": PHASES, "tolerance": 10.0}


def shock(**changes):
    return pinns.ShockPINN(**SHOCK | SMALL | changes)


def shock_settings():
    return {"schedule": [EpsilonReduction([0.03, 0.02], patience=None, worse=1e9)], "data": ShockDataModule(157)}


def ride():
    surrogate = {"geometry": "surrogate", "surrogate_phases": [gauss_newton(4, round=2)]}
    return pinns.TrackPINN(**COASTER | SMALL | {"t_end": 1}, form="classic", **surrogate)


def write_config(model="ShockPINN", arguments=SHOCK | SMALL, **rest):
    config = {"model": {"class_path": f"pinns.{model}", "init_args": arguments}, "trainer": {"accelerator": "cpu"}}
    Path("my.yaml").write_text(yaml.safe_dump(config | rest))


class KeepEveryRound(Callback):
    def on_train_start(self, trainer, model):
        next(c for c in trainer.callbacks if isinstance(c, SaveRun)).every = -1

    def on_train_epoch_start(self, trainer, model):
        if trainer.current_epoch:
            shutil.copytree("run", f"round_{trainer.current_epoch}")


@pytest.mark.parametrize("kind", ["shock", "ride"])
def test_resume_from_every_round_is_bit_for_bit(kind, monkeypatch):
    monkeypatch.setattr("pinns.callbacks.report.pixels", lambda draw: np.zeros((1, 1, 3), "uint8"))
    model, settings = (shock(), shock_settings()) if kind == "shock" else (ride(), {"schedule": [Curriculum(2)]})
    fit(model, callbacks=[KeepEveryRound()], **settings)
    rounds = sorted(Path().glob("round_*"))
    assert len(rounds) >= 11
    for folder in rounds:
        assert main(["fit", "--ckpt_path", str(folder), "--trainer.logger=false", "--trainer.accelerator=cpu"]) == 0
        assert torch.equal(weights(folder), weights("run")), folder


def start(*arguments):
    """A fit in another process, once it has saved a checkpoint that is newer than any before."""
    saved = Path("cut/last.ckpt")
    before = saved.exists() and saved.stat().st_mtime_ns
    process = subprocess.Popen(
        [*COMMAND, "fit", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    while process.poll() is None and not (saved.exists() and saved.stat().st_mtime_ns != before):
        time.sleep(0.02)
    return process


def test_resume_after_sigkill_and_ctrl_c():
    write_config(arguments=SHOCK | SMALL | {"phases": [PHASES[0], gauss_newton(20), PHASES[2]]})
    assert main(["fit", "--config", "my.yaml", "--out", "whole"]) == 0
    dice, arguments = random.Random(0), ["--config", "my.yaml", "--out", "cut"]
    for number in (signal.SIGINT, signal.SIGKILL, signal.SIGKILL):
        process = start(*arguments)
        time.sleep(dice.uniform(0, 2.5) * (number == signal.SIGKILL))
        process.send_signal(number)
        output, arguments = (
            process.communicate(timeout=60)[0],
            ["--ckpt_path", "cut/last.ckpt", "--trainer.accelerator=cpu"],
        )
        if number == signal.SIGINT:
            assert (process.returncode, metrics("cut")["status"]) == (1, "interrupted")
            assert "pinns fit --ckpt_path cut/last.ckpt" in output
    assert main(["fit", *arguments]) == 0
    assert torch.equal(weights("cut"), weights("whole"))


def test_sigterm_on_two_ranks_saves_and_stops_both():
    write_config(arguments=SHOCK | SMALL | {"phases": [gauss_newton(50)]})
    process = start("--config", "my.yaml", "--out", "cut", "--trainer.devices", "2")
    process.terminate()
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 1
    assert output.count("Resume with") == 1
    assert "Traceback" not in output
    with pytest.warns(UserWarning, match="ended interrupted"):
        assert pinns.load("cut").model.progress.step == metrics("cut")["steps"] > 0


# Each Gauss-Newton step can magnify rounding a thousand times, so runs that must agree take few.
STEADY_PHASES = [PHASES[0], gauss_newton(1), PHASES[2]]
TWO_STAGES = {
    "arguments": SHOCK | SMALL | {"phases": STEADY_PHASES},
    "schedule": [
        {"class_path": "pinns.callbacks.EpsilonReduction", "init_args": {"values": [0.03, 0.02], "patience": None}}
    ],
    "data": {"class_path": "pinns.datamodules.ShockDataModule", "init_args": {"points": 157}},
}


@pytest.mark.parametrize("launcher", ["lightning", "torchrun"])
def test_two_ranks_agree_with_one(launcher):
    """Under Lightning's launcher a shock, and under torchrun a ride with a surrogate. No points divide evenly."""
    if launcher == "lightning":
        write_config(**TWO_STAGES)
        prefix = COMMAND
    else:
        data = {"class_path": "pinns.datamodules.IntervalDataModule", "init_args": {"points": 51}}
        write_config("TrackPINN", ride().init_args, data=data, schedule=[Curriculum(2).describe()])
        prefix = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        prefix += [f"--master-port={20_000 + os.getpid() % 10_000}", "-m", "pinns"]
    assert main(["fit", "--config", "my.yaml", "--out", "one"]) == 0
    both = subprocess.run(
        [*prefix, "fit", "-c", "my.yaml", "--trainer.devices=2"], capture_output=True, text=True, timeout=300
    )
    assert both.returncode == 0, both.stderr
    assert both.stdout.count("ok: error") == 1
    assert [path.name for path in Path("runs").iterdir()] == ["my_1"]
    torch.testing.assert_close(weights("runs/my_1"), weights("one"), rtol=0, atol=1e-8)


def test_a_finished_run_trains_nothing_but_can_be_extended(capsys):
    fit(shock(epsilon_end=0.005))
    before, steps = weights("run"), metrics()["steps"]
    assert main(["fit", "--ckpt_path", "run"]) == 0
    assert torch.equal(weights("run"), before)
    assert metrics()["steps"] == steps
    assert main(["fit", "--ckpt_path", "run", "--model.delta", "0.3"]) == 2
    assert "delta cannot change from 0.2 to 0.3" in capsys.readouterr().err
    assert main(["fit", "--ckpt_path", "run", "--model.epsilon_end", "0.002"]) == 0
    assert metrics()["stages"][-1]["epsilon"] == 0.002
    assert main(["fit", "--ckpt_path", "run", "--model.t_end", "0.6"]) == 0
    assert pinns.load("run").bounds["t"] == (0, 0.6)


def test_a_refused_resume_leaves_the_run_as_it_was(capsys):
    fit(shock(), **shock_settings())
    assert main(["fit", "--ckpt_path", "run", "--model.t_end=0.3"]) == 2
    assert "it can only rise" in capsys.readouterr().err
    assert main(["fit", "--ckpt_path", "run", "--trainer.max_epochs=1"]) == 2
    assert main(["fit", "--ckpt_path", "run", "--trainer.max_epochs=12"]) == 2
    assert "counts over the whole run" in capsys.readouterr().err
    assert (metrics()["status"], pinns.load("run").model.t_end) == ("ok", 0.4)


def test_a_copied_checkpoint_resumes_into_a_new_folder():
    fit(shock(), callbacks=[ModelCheckpoint("kept/below", "copy")], **shock_settings())
    Path("kept/below/config.yaml").write_text("mine")
    assert main(["fit", "--ckpt_path", "kept/below/copy.ckpt"]) == 0
    assert Path("kept/below/config.yaml").read_text() == "mine"
    assert torch.equal(weights("runs/ShockPINN_1"), weights("run"))


def test_a_finished_ride_is_validated_where_it_moved():
    model = pinns.TrackPINN({"x": "5*u", "z": "-u"})
    assert fit(model)[1]["outcome"] == "finished"
    trainer = Trainer(accelerator="cpu", precision="64-true", logger=False, enable_progress_bar=False)
    assert trainer.validate(model, datamodule=IntervalDataModule(), verbose=False)[0]["val_loss"] < 1e-12


def test_a_ride_is_extended_after_its_files_are_gone():
    Path("slope.csv").write_text(f"x,z\n0,0\n{100 * math.cos(0.3)},{-100 * math.sin(0.3)}\n")
    fit(pinns.TrackPINN("slope.csv", t_end=2))
    Path("slope.csv").unlink()
    Path("run").rename("moved")
    assert main(["fit", "--ckpt_path", "moved/last.ckpt", "--model.t_end", "5"]) == 0
    assert pinns.load("moved")(5)[0] == pytest.approx([0.33941235, 12.208850], rel=1e-6)


class Poison(Callback):
    def __init__(self, phase, times):
        self.phase, self.times = phase, times

    def on_train_batch_start(self, trainer, model, *_):
        if self.times and model.progress.history and model.phase.optimizer == self.phase:
            self.times -= 1
            model.trainable()[0].data[0] = math.nan


@pytest.mark.parametrize("phase", ["adam", "gauss_newton", "lbfgs"])
def test_nan_goes_back_and_retries_with_a_smaller_step(phase):
    _, found = fit(shock(), callbacks=[Poison(phase, 1)], **shock_settings())
    assert (found["divergences"], found["retries"]) == (1, 1)
    assert [stage["epsilon"] for stage in found["stages"]] == pytest.approx([0.03, 0.0006**0.5, 0.02])


def test_lasting_nan_ends_as_diverged_with_the_last_good_weights():
    with pytest.raises(FitError, match="diverged"):
        fit(shock(), callbacks=[Poison("adam", 99)], **shock_settings())
    assert (metrics()["status"], metrics()["divergences"]) == ("diverged", 4)
    assert weights("run").isfinite().all()


def test_a_full_disk_leaves_the_last_good_checkpoint(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    class Fill(Callback):
        def on_stage_end(self, trainer, model):
            monkeypatch.setattr(os, "fsync", full)

    with pytest.raises(FitError, match=r"No space left.*last good checkpoint"):
        fit(shock(), callbacks=[Fill()], **shock_settings())
    monkeypatch.setattr(os, "fsync", lambda _: None)
    assert not list(Path("run").glob("*.partial"))
    assert main(["fit", "--ckpt_path", "run"]) == 0


def test_a_used_or_impossible_folder_is_refused():
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        fit(shock())
    with pytest.raises(InputError, match="cannot write"):
        fit(shock(), "run/notes.txt/below")
    assert Path("run/notes.txt").read_text() == "mine"


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_a_strangers_checkpoint(monkeypatch, capsys):
    fit(shock(), **shock_settings())
    Path("stranger.py").write_text("import os, pinns\nos.mkdir('sprung')\nclass Model(pinns.ShockPINN): ...")
    monkeypatch.syspath_prepend(".")
    foreign = {"class_path": "stranger.Model"}
    edits = [
        (lambda c: c.update(extra=Trap()), "could run code"),
        (lambda c: c["pinns"].update(format=99), "format 99, newer"),
        (lambda c: c.pop("pinns"), "not written by pinns"),
        (lambda c: c["pinns"]["model"]["init_args"].update(law=foreign), "asks to import"),
        (lambda c: c["pinns"]["model"]["init_args"].update(network=foreign, width=None), "asks to import"),
        (lambda c: c["pinns"]["model"]["init_args"].update(phases=[{"optimizer": foreign}]), "asks to import"),
        (lambda c: c["pinns"]["model"]["init_args"].update(initial="/etc/hostname", breaks=None), "does not hold"),
        (lambda c: c["pinns"]["model"].update(foreign), "asks to import"),
    ]
    for edit, cause in edits:
        contents = torch.load("run/last.ckpt", weights_only=True)
        edit(contents)
        torch.save(contents, "edited.ckpt")
        with pytest.raises(InputError, match=cause):
            pinns.load("edited.ckpt")
        assert main(["fit", "--ckpt_path", "edited.ckpt", "--out", "new"]) == 2
        assert cause in capsys.readouterr().err
    assert not Path("sprung").exists()
    assert type(pinns.load("edited.ckpt", trust=True).model).__name__ == "Model"
    Path("cut.ckpt").write_bytes(Path("run/last.ckpt").read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        pinns.load("cut.ckpt")
