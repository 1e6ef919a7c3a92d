"""The end of every fit: the check against a classical solver, the files, and a summary."""

import csv
import io
import json
import math
import os
import shlex
import time
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from pinns.callbacks.saving import on_rank_zero
from pinns.callbacks.tracking import log, log_image

from pinns.checks.drawing import pixels, png
from pinns.checks.outcome import Outcome
from pinns.checks.uncertainty import describe_unknowns
from pinns.errors import FitError, require
from pinns.io import checkpoint
from pinns.io.files import write_whole
from pinns.io.folders import CHECKPOINT, METRICS
from pinns.models.engine import PINN


class Report(Callback):
    """Writes `metrics.json`, `solution.csv` and `solution.png`. A fit that is not `ok` raises a FitError."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.metrics: dict[str, Any] = {}
        self._earlier, self._began = 0.0, time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self._earlier + time.monotonic() - self._began}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._earlier = state_dict["seconds"]

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        self.metrics, self._earlier, self._began = {}, 0.0, time.monotonic()

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        if model.progress.status == "running":  # so that a killed run never shows an older verdict
            model.progress.verdict = "interrupted"
            on_rank_zero(trainer, lambda: self._write(self._metrics(model, "interrupted", Outcome(None))))

    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        unknowns = describe_unknowns(model) if model.progress.status == "done" else Outcome(None)
        self.metrics = on_rank_zero(trainer, lambda: self._conclude(trainer, model, unknowns))
        model.progress.verdict = self.metrics["status"]

    def teardown(self, trainer: Trainer, model: Any, stage: str) -> None:
        if stage != "fit":
            return
        require(self.metrics, "the trainer's max_time, max_epochs or max_steps is spent: it counts over the whole run")
        if self.metrics["status"] != "ok":
            raise FitError(f"{self.metrics['status']}: {self.metrics['message']}")

    def _conclude(self, trainer: Trainer, model: PINN, unknowns: Outcome) -> dict[str, Any]:
        progress, outcome = model.progress, Outcome(None)
        if progress.status == "running":
            resume = shlex.join(["pinns", "fit", "--ckpt_path", str(self.folder / CHECKPOINT)])
            status, message = "interrupted", f"saved at step {progress.step}. Resume with: {resume}"
        elif progress.status == "diverged":
            status = "diverged"
            message = (
                f"{progress.note}. Check that the formulas are defined for all states, or lower the learning rate."
            )
        else:
            outcome = model.check()
            outcome.facts |= unknowns.facts
            outcome.lines += unknowns.lines
            status, message = _verdict(model, outcome)
        image = outcome.draw and pixels(outcome.draw)
        if image is not None:
            write_whole(self.folder / "solution.png", png(image))
            write_whole(self.folder / "solution.csv", _csv(outcome.table))
            log_image(trainer, model, "solution", image)
        metrics = self._write(self._metrics(model, status, outcome) | {"message": message})
        log(trainer, model, "error", outcome.errors)
        for logger in trainer.loggers:
            settings = {
                name: value if isinstance(value, int | float) else str(value) for name, value in model.init_args.items()
            }
            logger.log_hyperparams(settings | {"seed": progress.seed}, {"error/final": outcome.error or math.nan})
            logger.finalize("success")
        counts = f"{len(progress.history)} stages, {progress.step} steps, {progress.retries} retries"
        lines = [f"{status}: {message}" if status == "ok" else status, *outcome.lines]
        print("\n  ".join([*lines, f"{counts}, {metrics['seconds']:.1f} s; results in {self.folder}"]), flush=True)
        return metrics

    def _metrics(self, model: PINN, status: str, outcome: Outcome) -> dict[str, Any]:
        progress = model.progress
        return {
            "format": checkpoint.FORMAT,
            "status": status,
            "seconds": self.state_dict()["seconds"],
            "error": outcome.error,
            "reference_error": outcome.doubt,
            "tolerance": model.tolerance,
            "errors": outcome.errors,
            **outcome.facts,
            "seed": progress.seed,
            "steps": progress.step,
            "gradient_evaluations": progress.evaluations,
            "retries": progress.retries,
            "divergences": progress.divergences,
            "stages": progress.history,
        }

    def _write(self, metrics: dict[str, Any]) -> dict[str, Any]:
        strict = json.loads(json.dumps(metrics), parse_constant=lambda _: None)  # JSON has no NaN
        write_whole(self.folder / METRICS, json.dumps(strict, indent=2).encode())
        return strict


def _verdict(model: PINN, outcome: Outcome) -> tuple[str, str]:
    note = f" The schedule ended early: {model.progress.note}." if model.progress.note else ""
    if not model.is_complete():
        return "inaccurate", f"only part of the time span was solved.{note} {outcome.remedy}"
    if outcome.error is None:
        return "ok", f"NOT CHECKED, since the model has no `reference`.{note}"
    found = (
        f"error {outcome.error:.2e}" + (f" +- {outcome.doubt:.1e}" if outcome.doubt else "") + f" ({outcome.measure})"
    )
    if outcome.error + outcome.doubt <= model.tolerance:
        return "ok", f"{found}, tolerance {model.tolerance:g}.{note}"
    if outcome.error <= model.tolerance:
        return (
            "inaccurate",
            f"{found}: the reference is too coarse to confirm {model.tolerance:g}. Raise reference_cells.",
        )
    return "inaccurate", f"{found} is beyond the tolerance {model.tolerance:g}.{note} {outcome.remedy}"


def _csv(table: dict[str, Any]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table)
    writer.writerows(zip(*(column.tolist() for column in table.values()), strict=True))
    return text.getvalue().encode()
