"""Each feature at its usual size and at ten times that, through each interface: python scripts/sizes.py [WORD ...]

Prints a table of CPU seconds; with words, only the rows that hold one of them. Those of the CLI include start-up.
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from lightning.pytorch import Trainer

import pinns
from pinns import configs
from pinns.assembly import quiet
from pinns.datamodules import ShockDataModule

Work = Callable[[], Any]
Problem = tuple[str, dict[str, Any]]  # a class and its arguments
HILL = 150  # metres from one to the next


# The problems, each by its size.


def table(**columns: np.ndarray) -> str:
    path = f"{'_'.join(columns)}.csv"
    np.savetxt(path, np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns))
    return path


def noise(size: float, rows: int) -> np.ndarray:
    return np.random.default_rng(0).normal(0, size, rows)


def canal(bed: Any = "-0.0008*x", inflow: Any = "1.5 + exp(-((t - 900)/300)**2)") -> Problem:
    return "ShockPINN", {
        "law": "shallow_water",
        "constants": {"manning": 0.025},
        "functions": {"bed": bed, "inflow": inflow},
        "initial": {"h": 1.2, "u": 1.25},
        "boundary": {"left": {"q": "inflow"}, "right": {"h": 1.2}},
        "x_range": [0, 3000],
        "t_end": 1800,
    }


def surveyed_bed(rows: int) -> Problem:
    x = np.linspace(0, 3000, rows)
    return canal(bed=table(x=x, bed=-0.0008 * x + 0.1 * np.sin(x / 200) + noise(0.01, rows)))


def gauged_inflow(rows: int) -> Problem:
    t = np.linspace(0, 1800, rows)
    return canal(inflow=table(t=t, inflow=1.5 + np.exp(-(((t - 900) / 300) ** 2)) + noise(0.01, rows)))


def tabulated_start(rows: int) -> Problem:
    x = np.linspace(0, 1, rows)
    initial = table(x=x, u=np.where(x < 0.3, 1, 0.2 * np.cos(9 * x)))
    return "ShockPINN", {"law": "burgers", "source": {"u": "-0.5*u"}, "initial": initial, "x_range": [0, 1], "t_end": 1}


def hills(count: int, **changes: Any) -> Problem:
    """A launch before each hill, and a brake after it."""
    sections = []
    for start in range(0, count * HILL, HILL):
        sections.append({"kind": "launch", "start": start, "end": start + 30, "force": 0.9, "speed": 18})
        sections.append({"kind": "brake", "start": start + 120, "end": start + 145, "force": 0.3, "speed": 12})
    track = {"x": f"{count * HILL}*u", "y": f"9*sin(pi*{count}*u)", "z": f"11*sin(pi*{count}*u)**4"}
    ride = {"track": track, "sections": sections, "mass": 3000, "friction": 0.02, "v0": 4, "t_end": 20 * count}
    return "TrackPINN", ride | changes


def long_train(cars: int) -> Problem:
    return hills(4, cars=cars, car_spacing=1.5, friction_model="load")


def hills_over_ranges(count: int) -> Problem:
    return hills(count, ranges={"mass": [1500, 5000], "friction": [0.01, 0.04]})


def surveyed_track(rows: int) -> Problem:
    x = np.linspace(0, 300, rows)
    return "TrackPINN", {"track": table(x=x, z=30 - x / 10 + 2 * np.cos(x / 15) + noise(0.01, rows)), "t_end": 30}


def reactions(species: int) -> Problem:
    """A chain in which each species turns into the next, at rates over three decades."""
    names, rates = [f"c{k}" for k in range(species)], np.geomspace(1, 1000, species)
    losses = [f"{rate:.4g}*{name}/(1 + {name})" for name, rate in zip(names, rates, strict=True)]
    equations = [
        f"{name}' = {gain} - {loss}" for name, gain, loss in zip(names, ["0.1", *losses], losses, strict=False)
    ]
    start = [f"{name} = {int(name == 'c0')}" for name in names]
    return "EquationPINN", {
        "domain": {"t": [0, 10]},
        "variables": names,
        "equations": equations,
        "conditions": {"t = 0": start},
    }


def soil(days: int, air: str = "10 + 8*sin(2*pi*t)") -> Problem:
    return "EquationPINN", {
        "domain": {"t": [0, days], "z": [0, 1]},
        "variables": ["T"],
        "equations": ["T_t = diff(0.04*(1 + T/50)*T_z, z)"],
        "conditions": {"t = 0": ["T = 10"], "z = 0": ["0.1*T_z = T - air"], "z = 1": ["T_z = 0"]},
        "functions": {"air": air},
    }


def logged_air(rows: int) -> Problem:
    t = np.linspace(0, 2, rows)
    return soil(2, table(t=t, air=10 + 8 * np.sin(2 * np.pi * t) + noise(0.1, rows)))


def shaken_spring(rows: int) -> Problem:
    t = np.linspace(0, 20, rows)
    return "EquationPINN", {
        "domain": {"t": [0, 20]},
        "variables": ["y"],
        "equations": ["y'' + 0.6*y' + 40*y + 100*y**3 = -ground"],
        "conditions": {"t = 0": ["y = 0", "y' = 0"]},
        "functions": {"ground": table(t=t, ground=noise(3, rows) * t * np.exp(-t / 3))},
    }


def logged_conductivity(rows: int) -> Problem:
    x = np.linspace(0, 1, rows)
    return "EquationPINN", {
        "domain": {"x": [0, 1]},
        "variables": ["u"],
        "equations": ["diff(k*u_x, x) = -1"],
        "conditions": {"x = 0": ["u = 0"], "x = 1": ["u = 0"]},
        "functions": {"k": table(x=x, k=1 + 0.5 * np.sin(5 * x) + noise(0.05, rows))},
    }


# The interfaces. Each prepares what is then timed.


def command(*arguments: str, status: int = 0) -> None:
    done = subprocess.run([sys.executable, "-m", "pinns", *arguments], capture_output=True, text=True)
    if done.returncode != status:
        raise pinns.FitError(done.stderr.splitlines()[-1])


def fit(problem: Problem, **settings: Any) -> str:
    model, out = getattr(pinns, problem[0])(**problem[1]), tempfile.mkdtemp(dir=".")
    assembly = pinns.assemble(model, out, accelerator="cpu", enable_progress_bar=False, **settings)
    with quiet(), contextlib.redirect_stdout(io.StringIO()):
        Trainer(**assembly.trainer_args).fit(model, assembly.data)
    return out


def by_command(make: Callable[[int], Problem], size: int) -> Work:
    name, arguments = make(size)
    Path("my.yaml").write_text(yaml.safe_dump({"model": {"class_path": name, "init_args": arguments}}, sort_keys=False))
    return partial(command, "fit", "--config=my.yaml", "--trainer.accelerator=cpu")


def by_trainer(make: Callable[[int], Problem], size: int) -> Work:
    return partial(fit, make(size))


def deep_steps(points: int) -> Work:
    brief = {"phases": [{"optimizer": "gauss_newton", "steps": 12}], "epsilon_start": 0.005, "epsilon_end": 0.005}
    sod = configs.read("sod")["model"]["init_args"] | brief | {"tolerance": 10.0}
    return partial(fit, ("ShockPINN", sod), data=ShockDataModule(points))


@cache
def fitted(name: str) -> str:
    problems = {"canal": canal(), "ride": hills(4), "ranges": hills_over_ranges(1), "soil": soil(2)}
    return fit(problems[name])


def scattered(run: str, points: int) -> dict[str, np.ndarray]:
    dice = np.random.default_rng(0)
    return {name: dice.uniform(*ends, points) for name, ends in pinns.load(run).bounds.items()}


def evaluate(name: str, points: int) -> Work:
    run = fitted(name)
    at = scattered(run, points)
    return lambda: pinns.load(run)(**at)


def by_distance(trains: int) -> Work:
    run = fitted("ranges")
    at = scattered(run, trains)
    return lambda: pinns.load(run).by_distance(75.0, mass=at["mass"], friction=at["friction"])


def export(name: str, points: int) -> Work:
    run = fitted(name)
    at = tuple(torch.from_numpy(row) for row in scattered(run, points).values())
    return lambda: torch.export.export(pinns.load(run).module(), at).module()(*at)


SIZED: dict[str, tuple[int, Callable[[int], Work]]] = {
    "CLI: a canal on a noisy bed of {} rows": (30, partial(by_command, surveyed_bed)),
    "CLI: a canal with a noisy inflow of {} rows": (100, partial(by_command, gauged_inflow)),
    "CLI: a ride over {} hills, each with a launch and a brake": (4, partial(by_command, hills)),
    "CLI: a ride on a noisy survey of {} rows": (20_000, partial(by_command, surveyed_track)),
    "CLI: {} stiff ODEs": (5, partial(by_command, reactions)),
    "`Trainer`: a law with a source, from a table of {} rows": (20_000, partial(by_trainer, tabulated_start)),
    "`Trainer`: 12 steps of `sod` on {} points": (2000, deep_steps),
    "`Trainer`: a train of {} cars, with friction by load": (5, partial(by_trainer, long_train)),
    "`Trainer`: mass × friction over {} hill": (1, partial(by_trainer, hills_over_ranges)),
    "`Trainer`: heat in soil for {} days": (2, partial(by_trainer, soil)),
    "`Trainer`: heat in soil, under a noisy log of {} rows": (1000, partial(by_trainer, logged_air)),
    "`Trainer`: a spring, shaken by a noisy log of {} rows": (1000, partial(by_trainer, shaken_spring)),
    "`Trainer`: a wall with a noisy conductivity of {} rows": (1000, partial(by_trainer, logged_conductivity)),
    "`pinns.load`: the canal at {} points": (100_000, partial(evaluate, "canal")),
    "`pinns.load`: the ride at {} times": (100_000, partial(evaluate, "ride")),
    "`pinns.load`: the soil at {} points": (100_000, partial(evaluate, "soil")),
    "`pinns.load`: {} trains of the ranges, by distance": (1000, by_distance),
    "`torch.export`: the canal at {} points": (10_000, partial(export, "canal")),
    "`torch.export`: the ride at {} times": (10_000, partial(export, "ride")),
    "`torch.export`: the soil at {} points": (10_000, partial(export, "soil")),
}
UNSIZED: dict[str, Callable[[], Work]] = {
    "`torch.export`: 100 trains of the ranges": partial(export, "ranges", 100),
    "Command: `pinns validate`": lambda: partial(command, "validate", "--ckpt_path", fitted("ride")),
    "Command: `pinns predict`": lambda: partial(command, "predict", "--ckpt_path", fitted("ride")),
    "Command: `pinns presets`": lambda: partial(command, "presets"),
    "Command: a refused value": lambda: partial(command, "fit", "--config=sod", "--model.t_end=-1", status=2),
}


def seconds(work: Work) -> str:
    """Of this process and its children."""
    began, failure = sum(os.times()[:4]), ""
    try:
        work()
    except pinns.FitError as error:
        failure = f" ({error})"
    return f"{sum(os.times()[:4]) - began:.2f}{failure}"


def main(words: list[str]) -> None:
    def wanted(rows: dict[str, Any]) -> dict[str, Any]:
        return {name: row for name, row in rows.items() if not words or any(word in name for word in words)}

    print("| Work | Seconds | At ten times the size |", "| --- " * 3 + "|", sep="\n")
    for name, (size, prepare) in wanted(SIZED).items():
        print(f"| {name.format(f'{size:,}')} | {seconds(prepare(size))} | {seconds(prepare(10 * size))} |", flush=True)
    for name, prepare in wanted(UNSIZED).items():
        print(f"| {name} | {seconds(prepare())} | |", flush=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(sys.argv[1:])
