"""The command line, as a user meets it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import command, metrics
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pinns
from pinns import configs
from pinns.cli import main


def test_the_main_job(capsys):
    done = command("fit", "--config", "burgers_shock", "--out", "run")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("ok: error")
    assert all(
        re.fullmatch(r"stage \d+  ε \S+  a 1.2\d*  gauss_newton  step \d+  loss \S+", line)
        for line in done.stderr.splitlines()
    )
    assert {"config.yaml", "last.ckpt", "metrics.json", "solution.csv", "solution.png"} <= {
        p.name for p in Path("run").iterdir()
    }
    x = np.linspace(-1, 1, 400_001)[1::2]
    l1 = 2 * np.abs(pinns.load("run")(0.4, x)[:, 0] - (x < 0.2)).mean()
    assert l1 < 1e-4
    assert metrics()["errors"]["l1"] == pytest.approx(l1, abs=5e-6)
    assert metrics()["rate"] == pytest.approx({"l1": 1, "l2": 0.5}, abs=0.15)
    events = EventAccumulator("run", size_guidance={"images": 0}).Reload()
    assert {"loss/relaxation", "loss/edges", "stage/epsilon", "stage/speed", "error/l1"} <= set(
        events.Tags()["scalars"]
    )
    assert len(events.Images("stage")) == len(metrics()["stages"])
    assert events.PluginTagToContent("hparams")
    for name, shown in (("validate", "val_loss"), ("test", "shock_location"), ("predict", "t,x,u\n0,-1,1\n")):
        assert main([name, "--ckpt_path", "run/last.ckpt"]) == 0
        assert shown in capsys.readouterr().out


@pytest.mark.parametrize("name", configs.names())
def test_every_preset_starts_and_its_saved_config_does_too(name):
    short = ["--trainer.max_epochs=1", "--trainer.limit_train_batches=1", "--trainer.logger=false"]
    assert main(["fit", "--config", name, *short]) == 1
    assert main(["fit", "--config", f"runs/{name}_1/config.yaml", "--out", "again", *short]) == 1
    assert metrics("again")["status"] == "interrupted"
    assert Path("again/config.yaml").read_text() == Path(f"runs/{name}_1/config.yaml").read_text()


def test_presets_help_and_bad_files_do_not_import_torch():
    Path("my.yaml").write_text("model: {mass: 1, mass: 2}")
    lines = ["presets", "--help", "fit -c no", "fit -c my.yaml"]
    code = f"import sys; from pinns.cli import main; [main(line.split()) for line in {lines}]"
    done = subprocess.run(
        [sys.executable, "-c", code + "; sys.exit('torch' in sys.modules)"], capture_output=True, text=True
    )
    assert "unknown preset 'no'" in done.stderr and "given twice" in done.stderr
    assert done.returncode == 0
    assert "burgers_shock" in done.stdout


def test_print_config(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--config", "sod", "--model.t_end", "0.1", "--print_config"])
    assert yaml.safe_load(capsys.readouterr().out)["model"]["init_args"]["t_end"] == 0.1
    assert not Path("runs").exists()


def test_beyond_the_tolerance_is_not_ok(capsys):
    assert main(["fit", "--config", "burgers_shock", "--model.epsilon_end", "0.01", "--out", "run"]) == 1
    assert "beyond the tolerance 0.005" in capsys.readouterr().err
    assert metrics()["status"] == "inaccurate"


def test_a_file_is_found_beside_its_config():
    Path("project").mkdir()
    Path("project/slope.csv").write_text("x,z\n0,3\n4,0\n")
    Path("project/my.yaml").write_text(
        "model: {class_path: pinns.TrackPINN, init_args: {track: slope.csv, mass: 5e2}}", "utf-16"
    )
    assert main(["fit", "--config", "project/my.yaml"]) == 0
    assert metrics("runs/my_1")["distance"] == pytest.approx(5)


RISING = '--schedule=[{"class_path": "pinns.callbacks.EpsilonReduction", "init_args": {"values": [0.1, 0.3]}}]'


@pytest.mark.parametrize(
    ("preset", "change", "cause"),
    [
        ("burger_shock", "--out=x", "Did you mean 'burgers_shock'"),
        ("missing.yaml", "--out=x", "no such file"),
        ("burgers_shock", "--model.t_ned=1", "Did you mean 't_end'"),
        ("burgers_shock", "--model.x_range=[1,1]", "x_range is empty"),
        ("burgers_shock", RISING, "epsilon schedule must fall"),
        ("burgers_shock", "--model.delta=0", "delta must be above 0"),
        ("burgers_shock", "--model.t_end=.nan", "t_end must be a finite number"),
        ("burgers_shock", "--model.breaks=[2]", "2 is not inside x_range"),
        ("burgers_shock", "--model.law=burger", "Did you mean 'burgers'"),
        ("burgers_shock", "--model.law={u: c*u}", "unknown name in law.u: 'c'"),
        ("burgers_shock", "--model.initial={u: [1, 0, 2]}", "3 pieces"),
        ("burgers_shock", "--model.initial={u: log(x)}", "not a finite number"),
        ("burgers_shock", "--model.boundary=wall", "a wall needs"),
        ("burgers_shock", "--model.boundary={left: periodic}", "both edges or neither"),
        ("burgers_shock", "--model.phases=[{optimizer: adam, step: 3}]", "Did you mean 'steps'"),
        ("burgers_shock", "--model.width=100", "too many for Gauss-Newton"),
        ("burgers_shock", "--trainer.precision=32", "precision must be 64"),
        ("burgers_shock", "--trainer.limit_val_batches=0", "needs the validation loss"),
        ("dam_break", "--model.initial={h: [1, -1], u: 0}", "h = -1 at x = 0 is negative"),
        ("dam_break", "--model.boundary={left: [0, 0]}", "boundary: h is zero everywhere"),
        ("dam_break", "--model.law={h: u, u: -g*h}", "complex wave speeds"),
        ("dam_break", "--model.constants={G: 1}", "Did you mean 'g'"),
        ("sod", "--model.initial={rho: 1, u: 0, p: [1, -1]}", "p = -1"),
        ("coaster", "--trainer.devices=0", "devices"),
        ("coaster", "--model.mass=heavy", "Got value: heavy"),
        ("coaster", "--model.mass=0", "mass must be above 0"),
        ("coaster", "--model.track=gone.csv", "gone.csv: there is no such file"),
        ("coaster", "--model.u0=top", "u0 must be"),
        ("coaster", "--model.closed=true", "ends are"),
        ("coaster", "--model.track={x: u, z: floor(2*u)}", "jumps"),
        ("coaster", "--model.unknown={mass: [1, 2]}", "go together"),
        ("coaster", "--model.ranges={speed: [1, 2]}", "unknown constant 'speed'"),
        ("coaster", "--data=pinns.datamodules.ShockDataModule", "cannot serve"),
    ],
)
def test_bad_input_is_refused_by_name_and_leaves_nothing(preset, change, cause, capsys):
    assert main(["fit", "--config", preset, change]) == 2
    assert cause in capsys.readouterr().err
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: {a: 1, a: 2}", "given twice"),
        ("model: !!python/object/apply:os.mkdir [x]", "cannot read"),
        ("a: &a [*a, *a]", "too large or too deeply nested"),
        ("a: " + "[" * 5000, "cannot read"),
        ("just words", "must hold a mapping"),
    ],
    ids=range(5),
)
def test_bad_config_files(text, cause):
    Path("my.yaml").write_text(text)
    with pytest.raises(pinns.InputError, match=cause):
        configs.read("my.yaml")
