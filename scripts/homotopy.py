"""Does the homotopy beat direct training? python scripts/homotopy.py [CONFIG] [--seeds 0 1 2] [--out FOLDER]

Three arms train the classic (u, v) network by Adam, with the same number of gradient evaluations on the same
uniform points: directly at a small epsilon, at a fixed larger one, and along a falling schedule. Beside them run
a plain PINN with no relaxation, and the default method for as long as the homotopy took.
Each epsilon is given for Burgers on [-1, 1] up to t = 0.4, and scaled by the time that waves take in CONFIG.
"""

import argparse
import contextlib
import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer, seed_everything
from matplotlib.figure import Figure
from torch import Tensor

import pinns
from pinns import configs
from pinns.callbacks import EpsilonReduction, RefreezeSpeed
from pinns.checks.law_comparison import Profile
from pinns.checks.metrics import crossing, strongest_jump
from pinns.datamodules import ShockDataModule

SCHEDULE = [1, 0.3, 0.1, 0.03, 0.01, 0.003]
ARMS = {"direct": [0.001], "fixed": [0.03], "homotopy": SCHEDULE, "plain PINN": [0.001]}
METHOD = ("form", "phases", "width", "depth", "tolerance", "epsilon_start", "epsilon_end")


class PlainPINN(pinns.ShockPINN):
    """q_t + f(q)_x = 0 as it stands. The network's v is left unused."""

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]:
        form: Any = self.window
        c = self.constants(points)
        if condition != "interior":
            return {name: rows[: len(self.variables)] for name, rows in super().residuals(condition, points).items()}
        q, _ = form.fields(*pinns.Jet.variables(points[:2]), points, c)
        _, flux_x = torch.func.jvp(lambda state: self.problem.flux(state, c), (q.value,), (q.first[1],))
        return {"relaxation": (q.first[0] + flux_x) * (self.problem.crossing / 8) / form.scale}


class Watch(Callback):
    """Keeps the training loss of each step, and stops the fit after `seconds`."""

    def __init__(self, seconds: float = np.inf) -> None:
        self.stages: dict[float, list[float]] = {}
        self.began, self.seconds = time.perf_counter(), seconds

    def on_train_batch_end(self, trainer: Trainer, model: Any, *_: Any) -> None:
        self.stages.setdefault(model.stage["epsilon"], []).append(model.training_loss)

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        trainer.should_stop |= time.perf_counter() - self.began > self.seconds


def train(model: pinns.ShockPINN, out: Path, watch: Watch, **settings: Any) -> float:
    with contextlib.suppress(pinns.FitError), contextlib.redirect_stdout(io.StringIO()):
        pinns.fit(model, out, callbacks=[watch], enable_progress_bar=False, **settings)
    return time.perf_counter() - watch.began


def floor(problem: dict[str, Any], epsilon: float, profile: Profile, cells: int = 20_000) -> float:
    """The L1 error of the relaxation system's own solution at a constant epsilon.

    Its two waves move exactly one cell a step, and the stiff source is integrated by the trapezoidal rule.
    """
    model = pinns.ShockPINN(**problem, form="potential")
    law, form, c = model.problem, model.window, model.problem.nominal
    if any(edge.kind in ("wall", "inflow") for edge in law.edges):
        return np.nan
    margin = 0 if law.periodic else form.speed * law.span
    low, high, a = law.x_range[0] - margin, law.x_range[1] + margin, form.speed
    x = low + (high - low) * (torch.arange(cells, dtype=torch.float64) + 0.5) / cells
    steps = round(a * law.span * cells / (high - low))
    q, rate = law.data(x, c), law.span / steps / epsilon
    v = law.flux(q, c)
    for _ in range(steps):
        right, left = (q + v / a).roll(1, 1) / 2, (q - v / a).roll(-1, 1) / 2
        q, v = right + left, a * (right - left)
        v = v + rate / (1 + rate / 2) * (law.flux(q, c) - v)
    return float(np.abs(np.interp(profile.x, x, q[0]) - profile.reference[0]) @ profile.dx)


def measure(model: pinns.ShockPINN, watch: Watch) -> tuple[dict[str, float], Profile]:
    c = model.constants.values()
    profile = model.referee.last_profile(c, 1600)
    found = model.referee.measures(profile, c)
    u, reference, x = map(torch.tensor, (profile.fit[0], profile.reference[0], profile.x))
    found["overshoot"] = float(max(u.max() - reference.max(), reference.min() - u.min(), 0))
    if shock := strongest_jump(reference, x):
        place, left, right = shock
        ends = [crossing(u, x, left + share * (right - left), place) for share in (0.1, 0.9)]
        reach = model.problem.length / 20
        sides = [float(u[(side * (x - place) > reach) & (side * (x - place) < 2 * reach)].mean()) for side in (-1, 1)]
        found |= {"width": float(abs(ends[1] - ends[0])), "jump": (sides[0] - sides[1]) / (left - right)}
    changes = np.concatenate([np.diff(np.log10(losses)) for losses in watch.stages.values()])
    found["roughness"] = float(np.sqrt(np.mean(np.maximum(changes, 0) ** 2)))
    return found | {"divergences": model.progress.divergences, "evaluations": model.progress.evaluations}, profile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", nargs="?", default="burgers_shock")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--evaluations", type=int, default=6000)
    parser.add_argument("--points", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("runs/homotopy"))
    given = parser.parse_args()
    problem = {k: v for k, v in configs.read(given.config)["model"]["init_args"].items() if k not in METHOD}
    unit, each = pinns.ShockPINN(**problem).problem.crossing / 0.4, given.evaluations // len(SCHEDULE)
    results: dict[str, list[dict[str, float]]] = {}
    figure = Figure(figsize=(13, 4), layout="constrained")
    profiles, descents, errors = figure.subplots(1, 3)
    for seed in given.seeds:
        for arm in (*ARMS, "default"):
            seed_everything(seed, verbose=False)
            watch, settings, values = Watch(), dict[str, Any](), [unit * value for value in ARMS.get(arm, [])]
            if values:
                phases: Any = [{"optimizer": "adam", "steps": each * len(SCHEDULE) // len(values), "lr": 2e-3}]
                kind: Callable[..., Any] = PlainPINN if arm == "plain PINN" else pinns.ShockPINN
                model = kind(**problem, form="classic", width=24, phases=phases)
                settings["schedule"] = [EpsilonReduction(values, worse=1e300, patience=None), RefreezeSpeed()]
                settings["data"] = ShockDataModule(given.points, "uniform")
            else:
                model, watch = pinns.ShockPINN(**problem, form="potential"), Watch(results["homotopy"][-1]["seconds"])
            seconds = train(model, given.out / f"{arm.split()[0]}_{seed}", watch, **settings)
            found, profile = measure(model, watch)
            if seed == given.seeds[0]:
                found["floor"] = floor(problem, values[-1], profile) if values and arm != "plain PINN" else np.nan
                profiles.plot(profile.x, profile.fit[0], label=arm)
                losses = np.concatenate(list(watch.stages.values()))
                descents.semilogy(np.linspace(0, 1, len(losses)), losses, linewidth=0.6)
            results.setdefault(arm, []).append(found | {"seconds": seconds})
    profiles.plot(profile.x, profile.reference[0], "k:", label="reference")
    for k, runs in enumerate(results.values()):
        errors.semilogy([k] * len(runs), [run["l1"] for run in runs], "o", color=f"C{k}")
        errors.semilogy(k, runs[0]["floor"], "k_", markersize=30)
    profiles.set(xlabel="x", ylabel=model.variables[0])
    profiles.legend()
    descents.set(xlabel="share of the training", ylabel="training loss")
    errors.set(xticks=range(len(results)), xticklabels=list(results), ylabel="L1 error (dash: a perfect fit)")
    figure.savefig(given.out / "homotopy.png", dpi=80)
    lines = ["| Median over seeds | " + " | ".join(results) + " |", "| --- " * (len(results) + 1) + "|"]
    for name in results["homotopy"][0]:
        medians = [np.median([run[name] for run in runs if name in run] or np.nan) for runs in results.values()]
        cells = ["" if np.isnan(value) else f"{value:.0f}" if value >= 100 else f"{value:.2g}" for value in medians]
        lines.append(f"| {name.replace('_', ' ')} | " + " | ".join(cells) + " |")
    (given.out / "homotopy.md").write_text("\n".join(lines) + "\n")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
