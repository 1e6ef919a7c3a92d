"""Fitted constants against SciPy round a classical solver: python scripts/fitting.py CASE [--draws 100]

Each draw adds new noise to measurements that a classical solver made. It prints how often the truth lay within two
standard errors, and the median errors and CPU seconds of both. With --track, the ride runs on that file from its crest.
"""

import argparse
import contextlib
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import quietly
from lightning.pytorch import seed_everything
from scipy.optimize import least_squares

import pinns
from pinns import configs
from pinns.checks.law_comparison import Reference
from pinns.references.ride import classical_ride


@dataclass
class Case:
    model: type[pinns.PINN]
    arguments: dict[str, Any]
    truth: dict[str, float]
    bounds: dict[str, list[float]]
    places: dict[str, np.ndarray]
    column: str
    noise: float
    classical: Callable[[dict[str, float]], np.ndarray]


def ride(track: str | None, splits: bool) -> Case:
    arguments = configs.read("coaster")["model"]["init_args"] | {"drag_linear": 0}
    if track:
        arguments |= {"track": track, "u0": "crest", "v0": 2.22, "t_end": 120}
    del arguments["drag_quadratic"]
    truth, model = {"friction": 0.02, "drag_quadratic": 0.12 if track else 3.0}, pinns.TrackPINN(**arguments)

    def solve(values: dict[str, float]) -> Any:
        c = model.constants.values() | values
        return classical_ride(model.equation, model.track, model.s0, model.t_end, c, rtol=1e-7)

    t = np.linspace(0.02, 0.98, 10 if splits else 100) * solve(truth).end

    def classical(values: dict[str, float]) -> np.ndarray:
        s, v = solve(values).state(t)
        return s - model.s0 if splits else v

    bounds = {name: [value / 8, value * 2.5] for name, value in truth.items()}
    column, noise = ("distance", 0.5) if splits else ("v", 0.2)
    return Case(pinns.TrackPINN, arguments, truth, bounds, {"t": t}, column, noise, classical)


def traffic() -> Case:
    """A shock and a fan, against their closed form."""
    t, x = np.random.default_rng(0).uniform([0.1, -1], [0.5, 1], (200, 2)).T

    def classical(values: dict[str, float]) -> np.ndarray:
        reach = values["vmax"] * t
        return np.where(x < -0.4 - 0.1 * reach, 0.2, np.clip((1 - (x - 0.3) / reach) / 2, 0.1, 0.9))

    arguments = {"law": "traffic", "breaks": [-0.4, 0.3], "initial": {"rho": [0.2, 0.9, 0.1]}}
    arguments |= {"x_range": [-1, 1], "t_end": 0.5}
    return Case(pinns.ShockPINN, arguments, {"vmax": 1.3}, {"vmax": [0.5, 2]}, {"t": t, "x": x}, "rho", 0.01, classical)


def river() -> Case:
    """Manning's n from the depths at two gauges, against finite volumes on 200 cells."""
    arguments = configs.read("flood")["model"]["init_args"]
    model, times, gauges = pinns.ShockPINN(**arguments), np.linspace(600, 14_400, 24), np.array([3025.0, 7025.0])
    del arguments["constants"]["manning"]

    def classical(values: dict[str, float]) -> np.ndarray:
        record = Reference(model.statement, model.constants.values() | values).volumes(times, 200)
        return record.means[:, 0, (gauges // 50).astype(int)].ravel()

    places = {"t": times.repeat(2), "x": np.tile(gauges, len(times))}
    return Case(pinns.ShockPINN, arguments, {"manning": 0.03}, {"manning": [0.02, 0.1]}, places, "h", 0.02, classical)


def ours(case: Case, values: np.ndarray) -> tuple[list[float], list[float]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        header = ",".join([*case.places, case.column])
        np.savetxt("data.csv", np.column_stack([*case.places.values(), values]), delimiter=",", header=header)
        found = quietly.fit(case.model(**case.arguments, unknown=case.bounds, measurements="data.csv"))
    return list(found["fitted"].values()), [error or np.nan for error in found["standard_errors"].values()]


def scipy(case: Case, values: np.ndarray) -> tuple[list[float], list[float]]:
    low, high = np.array(list(case.bounds.values())).T

    def misfit(guess: np.ndarray) -> np.ndarray:
        return case.classical(dict(zip(case.bounds, guess, strict=True))) - values

    found = least_squares(misfit, np.sqrt(low * high), bounds=(low, high), x_scale=high, diff_step=1e-3, xtol=1e-4)
    covariance = np.linalg.pinv(found.jac.T @ found.jac) * 2 * found.cost / (len(values) - len(low))
    return found.x.tolist(), np.sqrt(covariance.diagonal()).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=["speeds", "splits", "traffic", "river"])
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first draw")
    parser.add_argument("--track", type=lambda path: str(Path(path).resolve()))
    given = parser.parse_args()
    laws = {"traffic": traffic, "river": river}
    case = laws[given.case]() if given.case in laws else ride(given.track, given.case == "splits")
    exact, truth = case.classical(case.truth), np.array(list(case.truth.values()))
    for solver in (ours, scipy):
        results, seconds = [], []
        for seed in range(given.first, given.first + given.draws):
            seed_everything(seed, verbose=False)
            began = time.process_time()
            results.append(solver(case, exact + np.random.default_rng(seed).normal(0, case.noise, len(exact))))
            seconds.append(time.process_time() - began)
        fitted, errors = np.array(results).transpose(1, 0, 2)
        misses = np.abs(fitted - truth) / errors
        print(f"{solver.__name__}: {np.median(seconds):.3f} s, and at most {max(seconds):.3f} s")
        for name, miss, error in zip(case.truth, misses.T, errors.T, strict=True):
            covered = f"{(miss < 2).sum()} of {given.draws} within two standard errors, the worst {miss.max():.1f}"
            print(f"  {name}: {covered}; the median error is {np.median(error):.2g}")


if __name__ == "__main__":
    main()
