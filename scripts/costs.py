"""Where the time goes, on this machine and its threads: python scripts/costs.py {step,ranges}

step: the shares of a fit, and how near the Gram matrix runs to the rate of a large matrix product.
ranges: after how many queries a fit over ranges has repaid its training.
"""

import argparse
import functools
import time
import timeit
from collections import Counter
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import quietly
import torch

import pinns
from pinns import configs
from pinns.callbacks import Report, Tracking
from pinns.datamodules import Collocation
from pinns.references.ride import classical_ride
from pinns.references.volumes import finite_volumes
from pinns.training import objective
from pinns.training.steppers.gauss_newton import GaussNewton, GaussNewtonStepper


def arguments(preset: str) -> dict[str, Any]:
    return configs.read(preset)["model"]["init_args"]


def seconds(work: Callable[[], Any]) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))


def step(accelerator: str) -> None:
    spent: dict[str, float] = Counter()
    steps: list[float] = []

    def watch(owner: Any, name: str, label: str) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def timed(*given: Any) -> Any:
            began, result = time.perf_counter(), original(*given)
            spent[label] += (took := time.perf_counter() - began)
            steps.extend([took / result[1]] * result[1] if label == "steps" else [])
            spent["flops"] += given[1].numel() * len(given[1]) if label == "Gram" else 0
            return result

        setattr(owner, name, timed)

    watch(objective, "_add_gram", "Gram")
    watch(torch.linalg, "cholesky_ex", "Cholesky")
    watch(objective, "jacobian_by_layers", "Jacobian")
    watch(GaussNewton, "_try", "trials")
    watch(GaussNewtonStepper, "run", "steps")
    watch(Collocation, "_training_batch", "points")
    watch(Collocation, "_validation_batch", "validation")
    watch(pinns.PINN, "validation_step", "validation")
    watch(Tracking, "on_stage_end", "checks and figures")
    watch(Report, "on_train_end", "checks and figures")
    square = torch.rand(1500, 1500, dtype=torch.float64)
    peak = 2 * 1500**3 / seconds(lambda: square @ square)
    for preset in ("burgers_shock", "sod"):
        spent.clear()
        steps.clear()
        began = time.perf_counter()
        found = quietly.fit(pinns.ShockPINN(**arguments(preset)), accelerator=accelerator, logger=True)
        whole = time.perf_counter() - began
        parts = {name: spent[name] / whole for name in ("steps", "points", "validation", "checks and figures")}
        mean = spent["steps"] / found["steps"]
        print(f"{preset}: {whole:.1f} s; a step {1000 * mean:.1f} ms, median {1000 * median(steps):.1f} ms")
        if accelerator == "cpu":  # a GPU does these parts while the host goes on
            works = ("Gram", "Cholesky", "Jacobian", "trials")
            shares = (f"{name} {spent[name] / spent['steps']:.0%}" for name in works)
            print("  of a step:", *shares)
            print(f"  Gram: {spent['flops'] / spent['Gram'] / peak:.0%} of {peak / 1e9:.0f} Gflop/s, counting half")
        print("  of the fit:", *(f"{name} {share:.0%}" for name, share in parts.items()))
        print(f"  Lightning, logging and checkpoints: {1 - sum(parts.values()):.0%}")


def ranges() -> None:
    def report(name: str, found: dict[str, Any], ours: float, classical: float) -> None:
        print(f"{name}: error {found['error']:.1e}, training {found['seconds']:.1f} s")
        print(f"  a query takes {1000 * ours:.2f} ms, and {1000 * classical:.1f} ms classically")
        print(f"  repaid after {found['seconds'] / (classical - ours):.0f} queries")

    found = quietly.fit(coaster := pinns.TrackPINN(**arguments("coaster_range")), accelerator="cpu", logger=True)
    ride = pinns.Solution(coaster)
    t, drags = np.linspace(0, 7, 100), np.linspace(2, 5, 100)[:, None]
    ours = seconds(lambda: ride(t, drag_quadratic=drags, v0=1.0)) / len(drags)
    c = coaster.constants.values()
    report(
        "a ride at 100 times",
        found,
        ours,
        seconds(lambda: classical_ride(coaster.equation, coaster.track, 0, 7, c, 1e-6).state(t)),
    )
    found = quietly.fit(burgers := pinns.ShockPINN(**arguments("burgers_range")), accelerator="cpu", logger=True)
    shock = pinns.Solution(burgers)
    ours = seconds(lambda: shock(0.4, np.linspace(-1, 1, 1000), left=1.0, right=0.0))
    report(
        "a profile of 1000 cells",
        found,
        ours,
        seconds(lambda: finite_volumes(burgers.referee.reference(burgers.constants.values()).survey, [0.4], 1000)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["step", "ranges"])
    parser.add_argument("--accelerator", choices=["cpu", "cuda"], default="cpu", help="for step")
    given = parser.parse_args()
    torch.manual_seed(0)
    {"step": lambda: step(given.accelerator), "ranges": ranges}[given.what]()
