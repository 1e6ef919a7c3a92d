"""Each feature at its usual size and at ten times that, through each interface: python scripts/sizes.py

Prints a table of seconds. Fits of laws are cut to a fixed number of steps, so that the size alone sets their time.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from lightning.pytorch import Trainer

import pinns
from pinns import configs
from pinns.assembly import quiet
from pinns.checks.drawing import pixels
from pinns.datamodules import ShockDataModule

Work = Callable[[], Any]
SOD, COASTER = (configs.read(name)["model"]["init_args"] for name in ("sod", "coaster"))
BRIEF = {"phases": [{"optimizer": "gauss_newton", "steps": 12}], "epsilon_start": 0.005, "epsilon_end": 0.005}
CIRCUIT = {"x": "60*cos(2*pi*u)", "y": "40*sin(2*pi*u)", "z": "5*cos(4*pi*u)"}


def command(*arguments: str, status: int = 0) -> None:
    done = subprocess.run([sys.executable, "-m", "pinns", *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr


def fit(make: Callable[[], pinns.PINN], **settings: Any) -> str:
    model, out = make(), tempfile.mkdtemp(dir=".")
    assembly = pinns.assemble(model, out, accelerator="cpu", enable_progress_bar=False, **settings)
    with quiet(), contextlib.redirect_stdout(io.StringIO()):
        Trainer(**assembly.trainer_args).fit(model, assembly.data)
    return out


def law(**changes: Any) -> Callable[[], pinns.ShockPINN]:
    return partial(pinns.ShockPINN, **SOD | BRIEF | {"tolerance": 10.0} | changes)


def ride(**changes: Any) -> Work:
    Path("ride.yaml").write_text(yaml.safe_dump({"model": {"class_path": "pinns.TrackPINN", "init_args": changes}}))
    return partial(command, "fit", "--config=ride.yaml", "--trainer.accelerator=cpu")


def table(**columns: np.ndarray) -> str:
    np.savetxt("table.csv", np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns))
    return "table.csv"


def laps(seconds: int) -> Work:
    return ride(track=CIRCUIT, closed=True, drag_linear=0, drag_quadratic=0, v0=5, t_end=seconds)


def surveyed(rows: int) -> Work:
    x = np.linspace(0, 300, rows)
    return ride(track=table(x=x, z=30 - x / 10 + 2 * np.cos(x / 15) + np.random.default_rng(0).normal(0, 0.01, rows)))


def tabulated(rows: int) -> Work:
    x = np.linspace(0, 1, rows)
    initial = table(x=x, u=np.where(x < 0.3, 1, 0.2 * np.cos(9 * x)))
    return partial(fit, law(law="burgers", initial=initial, breaks=None))


def measured(rows: int) -> Work:
    t, x = np.random.default_rng(0).random((2, rows)) * [[0.2], [1]]
    given = {"law": "traffic", "initial": {"rho": [0.1, 0.6]}, "unknown": {"vmax": [0.5, 2]}}
    return partial(fit, law(**given, measurements=table(t=t, x=x, rho=np.where(x < 0.5 + 0.3 * t, 0.1, 0.6))))


def check(cells: int) -> Work:
    return law(boundary="wall", reference_cells=cells)().check


def evaluate(make: Callable[[], pinns.PINN], points: int) -> Work:
    run = fit(make)
    at = [np.random.default_rng(0).uniform(*ends, points) for ends in pinns.load(run).bounds.values()]
    return lambda: pinns.load(run)(*at)


SIZED: dict[str, tuple[int, Callable[[int], Work]]] = {
    "CLI: a ride of {} s": (30, laps),
    "CLI: a ride on a noisy survey of {} rows": (20_000, surveyed),
    "`Trainer`: 12 steps of `sod` on {} points": (2000, lambda n: partial(fit, law(), data=ShockDataModule(n))),
    "`Trainer`: 12 steps on initial data of {} rows": (20_000, tabulated),
    "`Trainer`: 12 steps with {} measurements": (1000, measured),
    "The check of a gas on {} cells": (800, check),
    "`pinns.load`: `sod` at {} points": (100_000, partial(evaluate, law())),
    "`pinns.load`: `coaster` at {} times": (100_000, partial(evaluate, partial(pinns.TrackPINN, **COASTER))),
}


def seconds(work: Work) -> str:
    began = time.perf_counter()
    work()
    return f"{time.perf_counter() - began:.2f}"


def main() -> None:
    run = fit(law())
    print("| Work | Seconds | At ten times the size |", "| --- " * 3 + "|", sep="\n")
    for name, (size, prepare) in SIZED.items():
        print(f"| {name.format(f'{size:,}')} | {seconds(prepare(size))} | {seconds(prepare(10 * size))} |", flush=True)
    unsized = {
        "The final picture of `sod`": partial(pixels, pinns.load(run).model.check().draw),
        **{f"`pinns {name}`": partial(command, name, "--ckpt_path", run) for name in ("validate", "test", "predict")},
        **{f"`pinns {name}`": partial(command, name) for name in ("presets", "--help")},
        "A refused key": partial(command, "fit", "--config=sod", "--model.t_ned=1", status=2),
        "A refused value": partial(command, "fit", "--config=sod", "--model.t_end=-1", status=2),
    }
    for name, work in unsized.items():
        print(f"| {name} | {seconds(work)} | |", flush=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
