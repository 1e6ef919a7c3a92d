"""Error against wall time and peak memory, each run a whole process on one thread: python scripts/benchmark.py

Finished runs are kept in the output folder, so the command can be stopped and given again, or given with
other choices to add to the table. DeepXDE comes with `pip install '.[benchmark]'`; it tries each viscosity with the
first seed, and the best of them with the others. Needs Linux or macOS.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from matplotlib.figure import Figure

SHOCKS = ["burgers_shock", "burgers_fan", "burgers_sine", "burgers_box", "buckley_leverett", "dam_break", "sod", "lax"]
CLASSIC = {"burgers_shock": "burgers_classic", "coaster": "coaster_classic"}
COMPARED = ["burgers_shock", "sod", "coaster"]
SOLVERS = ["default", "coarse", "classic", "deepxde", "classical"]
COARSE = {"burgers_shock": 5e-4, "sod": 1e-4}  # epsilon_end, for a point at the accuracy that the peers reach


class Run(NamedTuple):
    preset: str
    solver: str
    setting: float
    seed: int

    def record(self, out: Path) -> Path:
        return out / ("_".join(map(str, self)) + ".json")


def planned(preset: str, solver: str, seeds: list[int], viscosities: list[float]) -> list[Run]:
    ride = preset not in SHOCKS
    settings: dict[str, list[float]] = {
        "default": [0],
        "coarse": [COARSE[preset]] if preset in COARSE else [],
        "classic": [0] if preset in CLASSIC else [],
        "deepxde": [0] if ride else viscosities,
        "classical": [1e-9] if ride else [1000, 8000],
    }
    chosen = settings[solver] if preset in COMPARED or solver == "default" else []
    return [Run(preset, solver, *rest) for rest in product(chosen, seeds[:1] if solver == "classical" else seeds)]


def outdone(run: Run, first: list[Run], out: Path) -> bool:
    """Whether DeepXDE did better with another viscosity in the `first` runs."""
    tried = [other for other in first if other[:2] == run[:2] == (run.preset, "deepxde")]
    best = min(tried, key=lambda other: json.loads(other.record(out).read_text())["error"], default=run)
    return best.setting != run.setting


def measure(run: Run, out: Path, accelerator: str) -> None:
    if (record := run.record(out)).exists():
        return
    ours = run.solver in ("default", "coarse", "classic")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as printed:
        command = [str(Path(__file__).with_name("peers.py")), run.solver, run.preset, str(run.seed), str(run.setting)]
        if ours:
            command = ["-m", "pinns", "fit", "--config", CLASSIC[run.preset] if run.solver == "classic" else run.preset]
            command += [f"--out={folder}", f"--seed_everything={run.seed}", f"--trainer.accelerator={accelerator}"]
            command += [f"--model.epsilon_end={run.setting}"] if run.setting else []
        alone = os.environ | {"OMP_NUM_THREADS": "1"} | ({"CUDA_VISIBLE_DEVICES": ""} if accelerator == "cpu" else {})
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, *command], env=alone, stdout=printed, stderr=subprocess.DEVNULL)
        usage, seconds = os.wait4(process.pid, 0)[2], time.perf_counter() - began
        if ours:
            found = json.loads(Path(folder, "metrics.json").read_text())
            error = found["errors"].get("l1", found["errors"].get("l2_v", found["error"]))
        else:
            printed.seek(0)
            error = float(printed.read().split()[-1])
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    record.write_text(json.dumps(run._asdict() | {"error": error, "seconds": seconds, "megabytes": megabytes}))
    print(record.read_text(), flush=True)


def label(preset: str, solver: str, setting: float) -> str:
    return {
        "default": "pinns",
        "coarse": f"pinns, epsilon_end {setting:g}",
        "classic": f"pinns, `{CLASSIC.get(preset)}`",
        "deepxde": f"DeepXDE, viscosity {setting:g}" if preset in SHOCKS else "DeepXDE",
        "classical": f"MUSCL, {setting:.0f} cells" if preset in SHOCKS else f"DOP853, rtol {setting:g}",
    }[solver]


def report(out: Path) -> None:
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = defaultdict(list)
    records = [json.loads(path.read_text()) for path in sorted(out.glob("*.json"))]
    found = [Run(*(record[key] for key in Run._fields)) for record in records]
    first = [run for run in found if run.seed == min(other.seed for other in found)]
    for run, record in zip(found, records, strict=True):
        if not outdone(run, first, out):
            groups[run.preset, SOLVERS.index(run.solver), run.setting].append(record)
    lines = ["| Problem | Solver | Error, by seed | Seconds, median | Peak MB |", "| --- " * 5 + "|"]
    figure = Figure(figsize=(13, 4), layout="constrained")
    panels = dict(zip(COMPARED, figure.subplots(1, len(COMPARED)), strict=True))
    for (preset, kind, setting), runs in sorted(groups.items()):
        errors, seconds, sizes = ([run[key] for run in runs] for key in ("error", "seconds", "megabytes"))
        name, listed = label(preset, SOLVERS[kind], setting), ", ".join(f"{e:.1e}".replace("e-0", "e-") for e in errors)
        lines.append(f"| `{preset}` | {name} | {listed} | {median(seconds):.1f} | {max(sizes):.0f} |")
        if axes := panels.get(preset):
            fill = "none" if any(line.get_color() == f"C{kind}" for line in axes.lines) else "full"
            axes.loglog(seconds, errors, "oo^sD"[kind], color=f"C{kind}", fillstyle=fill, label=name.replace("`", ""))
            axes.set(title=preset, xlabel="seconds", ylabel="L1 error" if preset in SHOCKS else "relative L2 error")
            axes.legend(fontsize=8)
    figure.savefig(out / "benchmark.png", dpi=80)
    (out / "benchmark.md").write_text("\n".join(lines) + "\n")
    print(*lines, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", default=[*SHOCKS, "coaster", "track_surrogate"])
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=SOLVERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--viscosities", nargs="+", type=float, default=[0.0, 0.001, 0.003])
    parser.add_argument("--accelerator", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--jobs", type=int, help="processes at a time: 2 on the CPU and 1 on a GPU by default")
    parser.add_argument("--out", type=Path, help="runs/benchmark_ACCELERATOR by default")
    given = parser.parse_args()
    out = given.out or Path(f"runs/benchmark_{given.accelerator}")
    if "deepxde" in given.solvers and not importlib.util.find_spec("deepxde"):
        print("DeepXDE is not installed, so it is left out.")
        given.solvers = [solver for solver in given.solvers if solver != "deepxde"]
    pairs = product(given.solvers, given.presets)
    runs = [run for solver, preset in pairs for run in planned(preset, solver, given.seeds, given.viscosities)]
    first = [run for run in runs if run.seed == given.seeds[0]]
    work = partial(measure, out=out, accelerator=given.accelerator)
    out.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(given.jobs or (2 if given.accelerator == "cpu" else 1)) as pool:
        list(pool.map(work, first))
        list(pool.map(work, [run for run in runs if not outdone(run, first, out)]))
    report(out)


if __name__ == "__main__":
    main()
