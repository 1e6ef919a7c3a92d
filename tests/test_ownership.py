"""No run is lost or spoilt: by another fit, a batch system, a logger, a signal or a reader."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import fsspec
import numpy as np
import pytest
import torch
from conftest import COMMAND, command, fit, metrics, weights
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import rank_zero_only
from test_runs import shock, shock_settings, start, write_config

import pinns
from pinns import FitError, InputError
from pinns.cli import main

SLOPE = {"track": {"x": "100*u", "z": "-10*u"}, "t_end": 1}
CIRCLE = {"track": {"x": "9*cos(2*pi*u)", "y": "9*sin(2*pi*u)", "z": "cos(4*pi*u)"}, "closed": True, "v0": 9}
LONG_RIDE = CIRCLE | {"drag_linear": 0, "drag_quadratic": 0, "t_end": 15}


def ride(**changes):
    return pinns.TrackPINN(**SLOPE | changes)


class Once(Callback):
    """Does something at the start of the second round, when the first has been saved."""

    def __init__(self, work):
        self.work = work

    def on_train_epoch_start(self, trainer, model):
        if trainer.current_epoch == 1:
            self.work()


def test_a_second_fit_or_resume_on_a_folder_in_use_is_refused(capsys):
    write_config()
    commands, statuses = [["-c", "my.yaml", "--out", "run"], ["--ckpt_path", "run"]], []
    fit(
        shock(),
        callbacks=[Once(lambda: statuses.extend(main(["fit", *each]) for each in commands))],
        **shock_settings(),
    )
    assert statuses == [2, 2]
    assert capsys.readouterr().err.count("in use by another fit") == 2


def test_of_two_fits_that_both_found_the_folder_free_one_is_refused():
    late_model = ride(mass=80)
    late = pinns.assemble(late_model, "run", logger=False)
    fit(ride())
    with pytest.raises(InputError, match="already holds a run"):
        Trainer(**late.trainer_args).fit(late_model, late.data)
    assert (metrics()["status"], pinns.load("run").model.init_args["mass"]) == ("ok", 500)


def test_a_kill_before_the_first_checkpoint_leaves_a_folder_that_starts_afresh(capsys):
    Path("die.py").write_text(
        "import os, pinns, lightning.pytorch as pl\n"
        "class Die(pl.Callback):\n"
        "    def on_train_batch_start(self, *_): os._exit(9)\n"
        f"pinns.fit(pinns.TrackPINN(**{SLOPE}), 'run', callbacks=[Die()])"
    )
    assert subprocess.run([sys.executable, "die.py"]).returncode == 9
    assert main(["fit", "--ckpt_path", "run"]) == 2
    assert "give the same command again" in capsys.readouterr().err
    assert fit(ride())[1]["status"] == "ok"


def test_a_later_task_of_a_sweep_is_a_process_like_any_other(monkeypatch):
    for name, value in {"PROCID": "1", "LOCALID": "1", "NTASKS": "2", "NTASKS_PER_NODE": "2", "JOB_ID": "7"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setattr(rank_zero_only, "rank", 1)  # as Lightning would have read it on import
    pinns.fit(ride(), enable_progress_bar=False)
    assert list(Path("runs/TrackPINN_1").glob("events.*"))
    monkeypatch.setattr(rank_zero_only, "rank", 1)
    with pytest.raises(InputError, match="not empty"):
        fit(ride(mass=80), "runs/TrackPINN_1")
    monkeypatch.setattr(rank_zero_only, "rank", 0)


def test_a_requeued_job_resumes(monkeypatch):
    write_config("TrackPINN", LONG_RIDE)
    assert main(["fit", "-c", "my.yaml", "--out", "whole"]) == 0
    Path("scontrol").write_text('#!/bin/sh\necho "$@" > asked\n')
    Path("scontrol").chmod(0o755)
    slurm = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_JOB_NAME": "job"}
    for name, value in (slurm | {"PATH": f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}"}).items():
        monkeypatch.setenv(name, value)
    process = start("-c", "my.yaml", "--out", "cut")
    process.send_signal(signal.SIGUSR1)
    assert "Traceback" not in process.communicate(timeout=60)[0]
    assert (Path("asked").read_text(), metrics("cut")["status"]) == ("requeue 7\n", "interrupted")
    assert main(["fit", "-c", "my.yaml", "--out", "cut", "--model.mass=80"]) == 2
    assert main(["fit", "-c", "my.yaml", "--out", "cut"]) == 0
    assert torch.equal(weights("cut"), weights("whole"))


def test_a_requeued_job_finds_its_folder_among_others(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    for mass in (80, 90):
        write_config("TrackPINN", LONG_RIDE | {"mass": mass, "t_end": 2})
        assert main(["fit", "-c", "my.yaml", "--trainer.max_epochs=1"]) == 1
    assert main(["fit", "-c", "my.yaml"]) == 0
    assert [metrics(folder)["status"] for folder in sorted(Path("runs").iterdir())] == ["interrupted", "ok"]


def test_lightnings_loggers_and_callbacks():
    watchers = [LearningRateMonitor(), ModelCheckpoint("memory://kept", "copy")]
    fit(shock(), logger=CSVLogger("logs"), callbacks=watchers, **shock_settings())
    header = next(Path("logs").rglob("metrics.csv")).read_text().splitlines()[0]
    assert {"lr-Adam", "lr-GaussNewton", "loss/validation", "error/final"} <= set(header.split(","))
    assert fsspec.filesystem("memory").exists("kept/copy.ckpt") and not Path("memory:").exists()
    assert pinns.load("run").model.progress.verdict == "ok"


def test_a_logger_that_fails_at_the_end_does_not_lose_the_verdict():
    class Failing(CSVLogger):
        def log_hyperparams(self, params):
            raise ConnectionError

    with pytest.raises(ConnectionError):
        fit(ride(), logger=Failing("logs"))
    assert metrics()["status"] == pinns.load("run").model.progress.verdict == "ok"


def test_closed_output_and_an_emoji():
    Path("🎢.csv").write_text("x,z\n0,3\n4,0\n")
    write_config("TrackPINN", {"track": "🎢.csv"})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*COMMAND, "fit", "-c", "my.yaml", "--out", "run"], **pipes) as process:
        process.stdout.close()
    assert (process.returncode, metrics()["status"], metrics()["distance"]) == (0, "ok", pytest.approx(5))


def test_options_of_the_command():
    options = ["--trainer.default_root_dir=elsewhere", "--data.points", "100", "--model.mass=0100", "--model.t_end=1"]
    assert main(["fit", "-c", "coaster", *options]) == 0
    assert pinns.load("elsewhere/coaster_1").model.init_args["mass"] == 100
    assert "points: 100" in Path("elsewhere/coaster_1/config.yaml").read_text()


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--trainer.val_check_interval=100", "val_check_interval cannot be set"),
        ("--trainer.min_steps=100", "min_steps cannot be set"),
        ("--seed_everything=-1", "seed_everything must be a whole number from 0"),
        ("--model.t_end=1e-300", "t_end must be from 1e-30"),
        ("--model.t_end=1e12", "t_end is over 1,000,000 times"),
        ("--data.point=9", "Did you mean 'points'"),
        ("--out=s3://bucket/run", "must be a local folder"),
    ],
)
def test_what_cannot_work_is_refused_by_name(option, cause, capsys):
    assert main(["fit", "-c", "coaster", option]) == 2
    assert cause in capsys.readouterr().err
    assert not list(Path().glob("runs/*"))


def test_a_numpy_rate_loads():
    solution, _ = fit(
        shock(phases=[{"optimizer": "adam", "lr": np.float32(0.01), "steps": np.int64(2)}]), **shock_settings()
    )
    np.testing.assert_array_equal(pinns.load("run")(0.2, 0.3), solution(0.2, 0.3))


def test_an_interrupted_extension_leaves_no_stale_result_and_is_served_with_a_warning(capsys):
    fit(pinns.TrackPINN(**LONG_RIDE | {"t_end": 0.2}))
    epochs = torch.load("run/last.ckpt")["epoch"]
    assert main(["fit", "--ckpt_path", "run", "--model.t_end=9", f"--trainer.max_epochs={epochs + 2}"]) == 1
    assert (metrics()["status"], list(Path("run").glob("solution.*"))) == ("interrupted", [])
    for name in ("predict", "test"):
        capsys.readouterr()
        assert main([name, "--ckpt_path", "run"]) == 0
        assert "ended interrupted, so its values may be wrong" in capsys.readouterr().err


def test_a_fit_leaves_the_process_as_it_was():
    def state():
        return signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT), torch.get_num_threads()

    torch.set_num_threads(2)
    before = state()
    try:
        fit(ride())
        with pytest.raises(FitError):
            fit(ride(tolerance=1e-20), "other")
        assert state() == before
    finally:
        torch.set_num_threads(1)


class EndlessCheck(pinns.ODEPINN):
    def __init__(self):
        super().__init__({"y": 1.0}, t_end=1, pace=1)
        self.on_check = lambda: None

    def rates(self, t, y, c):
        return -y

    def reference(self, points, constants):
        self.on_check()
        for _ in range(1000):
            time.sleep(0.02)
        raise AssertionError("the check ran to its end")


@pytest.mark.parametrize("cause", ["signal", "max_time"])
def test_a_check_is_broken_off(cause):
    model = EndlessCheck()
    if cause == "signal":
        model.on_check = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGTERM]).start
    with pytest.raises(FitError, match=r"interrupted.*Resume with"):
        fit(model, max_time={"seconds": 2} if cause == "max_time" else None)


def test_a_class_from_a_script_is_to_be_resumed_from_python():
    scripted = type("Scripted", (EndlessCheck,), {"__module__": "__main__"})
    with pytest.raises(FitError, match=r"Resume with: pinns\.fit\(model, ckpt_path='run.last\.ckpt'\)"):
        fit(scripted(), max_time={"seconds": 1})


def test_a_reader_that_holds_the_checkpoint_only_delays_it(monkeypatch):
    replace, refusals = os.replace, iter([True, True, False, False, False, True, True])

    def held(source, target):
        if Path(target).name == "last.ckpt" and next(refusals, False):
            raise PermissionError(errno.EACCES, "in use")
        replace(source, target)

    monkeypatch.setattr(os, "replace", held)
    fit(shock(), **shock_settings())
    assert pinns.load("run").model.progress.verdict == "ok"


def test_a_disk_that_is_full_from_the_start(monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert main(["fit", "-c", "coaster"]) == 1
    assert "No space left on device" in capsys.readouterr().err


@pytest.mark.parametrize("strategy", ["ddp_spawn", "ddp_fork"])
def test_strategies_that_hand_the_result_back(strategy):
    Path("both.py").write_text(
        "import pinns, torch\n"
        "if __name__ == '__main__':\n"
        f"    model = pinns.TrackPINN(**{SLOPE})\n"
        f"    solution = pinns.fit(model, 'run', strategy='{strategy}', devices=2, accelerator='cpu')\n"
        "    print(solution(1.0)[0, 1])"
    )
    done = subprocess.run([sys.executable, "both.py"], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert (
        float(done.stdout.split()[-1])
        == pinns.load("run")(1.0)[0, 1]
        == pytest.approx(fit(ride(), "one")[0](1.0)[0, 1])
    )


def test_ranks_that_round_differently_keep_the_same_weights():
    Path("unlike.py").write_text(
        "import torch, pinns, lightning.pytorch as pl, test_runs\n"
        "solve = torch.linalg.solve_triangular\n"
        "class Unlike(pl.Callback):\n"
        "    def on_train_start(self, trainer, model):\n"
        "        torch.linalg.solve_triangular = lambda *a, **k: solve(*a, **k) * (1 + 0.01 * trainer.global_rank)\n"
        "    def on_train_epoch_end(self, trainer, model):\n"
        "        own = model.trainable()[0].detach()\n"
        "        assert own.equal(trainer.strategy.broadcast(own))\n"
        "settings = test_runs.shock_settings()\n"
        "pinns.fit(test_runs.shock(), 'run', devices=2, accelerator='cpu', callbacks=[Unlike()], **settings)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run([sys.executable, "unlike.py"], env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert command("validate", "--ckpt_path", "run").returncode == 0
