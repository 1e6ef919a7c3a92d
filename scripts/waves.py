"""Time to a given error on the problems of waves.yaml, for the moving form and for Clawpack: python scripts/waves.py

Each solver is run ever finer, until it is accurate enough or slow. Times are CPU seconds in this one process, and ours
leave out the check, as Clawpack has none. The error is the largest relative L1 over the quantities and eight times:
pointwise where there is an exact solution, and otherwise in the means of 1000 cells against our own finest fit.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import clawpack_peer
import numpy as np
import quietly
from matplotlib.figure import Figure

import pinns
from pinns import configs
from pinns.checks.law_comparison import Reference, Sampled
from pinns.checks.outcome import Outcome
from pinns.numerics import resolving

PROBLEMS = configs.parse(Path(__file__).with_name("waves.yaml").read_text())
LEVELS = (1e-3, 1e-4, 1e-5)  # the last only where there is an exact solution
MEANS = 1000
Lines = list[tuple[np.ndarray, np.ndarray]]  # at each of the times: places, and the conserved quantities there
Curve = list[tuple[float, float]]  # seconds and error


class Run(NamedTuple):
    seconds: float
    lines: Lines


class Unchecked(pinns.ShockPINN):
    def check(self) -> Outcome:
        return Outcome(None)


def ours(name: str, times: np.ndarray) -> Iterator[Run]:
    for tolerance in 5e-3 / 3.0 ** np.arange(8):
        began = time.process_time()
        model = Unchecked(**PROBLEMS[name], tolerance=float(tolerance))
        quietly.fit(model)
        assert model.moving is not None
        yield Run(time.process_time() - began, [model.moving.line(t) for t in times])


def theirs(name: str, reference: Reference, times: np.ndarray, method: str) -> Iterator[Run]:
    for cells in 250 * 2 ** np.arange(12):
        began = time.process_time()
        found = clawpack_peer.solve(name, reference.survey, times, int(cells), method)
        if not np.isfinite(found).all():
            return
        yield Run(time.process_time() - began, [reconstructed(means, reference.statement.x_range) for means in found])


def reconstructed(means: np.ndarray, x_range: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """A line in each cell, with the slope that the monotonised central limiter allows."""
    rises = np.diff(np.pad(means, ((0, 0), (1, 1)), "edge"))
    left, right = rises[:, :-1], rises[:, 1:]
    size = np.minimum(2 * np.minimum(np.abs(left), np.abs(right)), np.abs(left + right) / 2)
    rise, ends = size * np.sign(left) * (left * right > 0), np.array([-0.499999, 0.499999])
    shares = (np.arange(means.shape[1])[:, None] + 0.5 + ends).ravel() / means.shape[1]
    return np.interp(shares, [0, 1], x_range), (means[..., None] + rise[..., None] * ends).reshape(len(means), -1)


def pointwise_error(run: Run, reference: Reference, times: np.ndarray) -> float:
    fit: Any = Sampled(dict(zip(times, run.lines, strict=True)).get, None)
    profiles = [reference.profile(fit, t, 0) for t in times]
    areas = np.array([np.abs(each.fit - each.reference) @ each.dx for each in profiles])
    return float((areas / reference.sizes(profiles)).max() / reference.statement.length)


def error_in_means(run: Run, finest: Run, reference: Reference) -> float:
    faces = np.linspace(*reference.statement.x_range, MEANS + 1)
    found, truth = (np.array([resolving.means(*line, faces) for line in each.lines]) for each in (run, finest))
    sizes = reference.survey.yardsticks(np.abs(truth).mean(2).max(0), np.ptp(truth, axis=(0, 2)))
    return float((np.abs(found - truth).mean(2) / sizes).max())


def curve(runs: Iterator[Run], error: Callable[[Run], float], goal: float, slow: float) -> Curve:
    found = []
    for run in runs:
        found.append((run.seconds, error(run)))
        if found[-1][1] < goal or run.seconds > slow:
            break
    return found


def measure(name: str, slow: float) -> dict[str, Any]:
    model = pinns.ShockPINN(**PROBLEMS[name])
    reference, times = model.referee.reference(model.constants.values()), model.t_end * np.arange(1, 9) / 8
    fits: list[Run] = []

    def error(run: Run) -> float:
        return pointwise_error(run, reference, times) if reference.exact else error_in_means(run, fits[-1], reference)

    goal = LEVELS[-1] if reference.exact else LEVELS[-2]
    if reference.exact:
        curves = {"pinns": curve(ours(name, times), error, goal, 3 * slow)}
    else:
        for run in ours(name, times):  # the last only serves as the truth
            fits.append(run)
            if len(fits) > 2 and (error(fits[-2]) < goal / 2 or run.seconds > 3 * slow):
                break
        curves = {"pinns": [(run.seconds, error(run)) for run in fits[:-1]]}
    for method in ("classic", "sharpclaw"):
        curves[method] = curve(theirs(name, reference, times, method), error, goal, slow)
    return {"exact": bool(reference.exact), "curves": curves}


def time_to(level: float, points: Curve) -> tuple[float, bool]:
    """And whether it is extrapolated, along the last three runs."""
    if len(points) < 2 and not (points and points[0][1] <= level):
        return np.inf, True
    seconds, errors = np.log(points).T
    reached = np.flatnonzero(errors <= np.log(level))
    if not len(reached):
        return float(np.exp(np.polyval(np.polyfit(errors[-3:], seconds[-3:], 1), np.log(level)))), True
    around = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.exp(np.interp(-np.log(level), -errors[around], seconds[around]))), False


def tabulate(results: dict[str, Any]) -> None:
    print("| Problem | Error |", *(f"{level:.0e}: pinns, Clawpack |" for level in LEVELS), "\n" + "| --- " * 5 + "|")
    ratios: dict[float, list[float]] = {level: [] for level in LEVELS}
    for name, result in results.items():
        cells, curves = [], result["curves"]
        for level in LEVELS if result["exact"] else LEVELS[:-1]:
            pair = time_to(level, curves["pinns"]), min(time_to(level, curves[m]) for m in ("classic", "sharpclaw"))
            ratios[level].append(pair[0][0] / pair[1][0])
            cells.append(", ".join(f"{float(f'{seconds:.2g}'):g}" + "*" * beyond for seconds, beyond in pair))
        print(f"| `{name}` | {'pointwise' if result['exact'] else 'means'} |", " | ".join([*cells, ""][:3]), "|")
    means = [f"{np.exp(np.log(each).mean()):.2g}" for each in ratios.values() if each]
    print("| Ratio, geometric mean | |", " | ".join(means), "|")


def draw(results: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(13, 7), layout="constrained")
    for number, (name, result) in enumerate(results.items()):
        axes = figure.add_subplot(3, 5, number + 1, title=name, xscale="log", yscale="log")
        for solver, points in result["curves"].items():
            axes.plot(*np.reshape(points, (-1, 2)).T, "o-", markersize=4, label=solver)
        axes.minorticks_off()
    figure.legend(figure.axes[0].lines, ["pinns", "Clawpack, classic", "SharpClaw"], loc="lower right")
    figure.supxlabel("seconds")
    figure.supylabel("relative L1 error")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--names", nargs="+", choices=clawpack_peer.SETUPS, default=list(clawpack_peer.SETUPS))
    parser.add_argument("--slow", type=float, default=5, help="seconds after which Clawpack is refined no further")
    parser.add_argument("--out", type=Path, default=Path("runs/waves"), help="finished problems are kept here")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    next(ours("laps", np.zeros(0)))  # the first fit pays for late imports
    results = {}
    for name in given.names:
        if not (record := given.out / f"{name}.json").exists():
            record.write_text(json.dumps(measure(name, given.slow)))
        results[name] = json.loads(record.read_text())
    tabulate(results)
    draw(results, given.out / "waves.png")


if __name__ == "__main__":
    main()
