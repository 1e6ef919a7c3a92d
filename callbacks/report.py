"""The end of every fit: the check against a classical solver, the verdict, the files, and a summary."""

import csv
import io
import math
import os
import shlex
import sys
from dataclasses import replace
from functools import partial
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from pinns.callbacks.calibration import Calibration
from pinns.callbacks.continuation import decisions_of
from pinns.callbacks.interrupts import BrokenOff, Interrupts
from pinns.callbacks.saving import SaveRun, on_first_rank
from pinns.callbacks.tracking import log, log_image
from pinns.checks import fitting_plots
from pinns.checks.drawing import pixels, png
from pinns.checks.law_readings import search_by_finite_volumes
from pinns.checks.outcome import Outcome
from pinns.checks.uncertainty import describe_unknowns, jacobian_of_trained
from pinns.checks.verdict import PASSING, Verdict, judge
from pinns.errors import FitError, require
from pinns.io.configured import plain
from pinns.io.console import say
from pinns.io.files import write_whole
from pinns.io.folders import CHECKPOINT, MEASURED, PICTURE, TABLE
from pinns.models.pinn import PINN
from pinns.models.shock import ShockPINN
from pinns.problems.functions import unused_columns
from pinns.training.search import Estimate


class Report(Callback):
    """Stores the verdict, then adds `solution.csv` and `solution.png`. A fit that does not pass raises a FitError."""

    def __init__(self, saver: SaveRun, interrupts: Interrupts) -> None:
        self.saver, self.interrupts = saver, interrupts
        self.verdict: Verdict | None = None
        self._outcome = Outcome(None)
        self._process = os.getpid()

    def setup(self, trainer: Trainer, model: PINN, stage: str) -> None:
        self.verdict = None

    def on_train_end(self, trainer: Trainer, model: PINN) -> None:
        unknowns = self._unknowns(trainer, model)
        self.verdict = on_first_rank(trainer, lambda: self._conclude(trainer, model, unknowns))
        outcome, self._outcome = self._outcome, Outcome(None)
        if self.verdict.status == "interrupted" and model.progress.verdict != "interrupted":
            return  # nothing was trained, and the earlier verdict stands
        model.conclude(*self.verdict)
        self.saver.save(trainer, model, outcome)
        on_first_rank(trainer, lambda: self._show(trainer, model, outcome))

    def teardown(self, trainer: Trainer, model: PINN, stage: str) -> None:
        if stage != "fit":
            return
        require(self.verdict, "the trainer's max_time, max_epochs or max_steps is spent: it counts over the whole run")
        is_worker = os.getpid() != self._process  # one that raised could not hand its weights back to its parent
        if self.verdict and self.verdict.status not in PASSING and not is_worker:
            raise FitError(": ".join(self.verdict))

    def _unknowns(self, trainer: Trainer, model: PINN) -> Outcome:
        inverse = model.inverse
        if inverse is None or model.progress.status != "done":
            return Outcome(None)
        data, values = inverse.measurements, model.constants.values()
        if model.repeats:
            estimate = next(each.estimate for each in decisions_of(trainer) if isinstance(each, Calibration))
            assert estimate is not None
        elif isinstance(model, ShockPINN):
            estimate = search_by_finite_volumes(model.statement, model.observed, inverse, values)
        else:
            physics = model.objective(next(iter(trainer.val_dataloaders or ())))
            estimate = Estimate(jacobian_of_trained(model.constants, data, physics, model.objective))
        misfit = model.predict_measurements() - data.measured
        outcome = describe_unknowns(inverse, values, misfit, estimate, model.tolerance)
        outcome.draw_measurements = partial(fitting_plots.measurements, data, model.predict, model.solved())
        return outcome

    def _conclude(self, trainer: Trainer, model: PINN, unknowns: Outcome) -> Verdict:
        progress = model.progress
        if progress.status == "diverged":
            remedy = "Check that the formulas are defined for all states, or lower the learning rate."
            return Verdict("diverged", f"{progress.note}. {remedy}")
        if progress.status == "done":
            try:
                with self.interrupts.breakable(trainer):
                    self._outcome = _joined(model.check(), unknowns)
                self._outcome.warnings += unused_columns(model.files)
                return judge(self._outcome, model.tolerance, model.is_complete(), progress.note)
            except BrokenOff:
                self._outcome = Outcome(None)
        resume = _way_to_resume(trainer, model, str(self.saver.folder.path / CHECKPOINT))
        return Verdict("interrupted", f"saved at step {progress.step}. Resume with: {resume}")

    def _show(self, trainer: Trainer, model: PINN, outcome: Outcome) -> None:
        progress, folder = model.progress, self.saver.folder.path
        for name, table in {TABLE: outcome.table, **outcome.tables}.items():
            if table:
                write_whole(folder / name, _csv(table))
        for path, draw in {folder / PICTURE: outcome.draw, folder / MEASURED: outcome.draw_measurements}.items():
            if draw is not None:
                image = pixels(draw)
                write_whole(path, png(image))
                log_image(trainer, model, path.stem, image)
        log(trainer, model, "error", outcome.errors)
        _log_settings(trainer, model, outcome)
        # The message of a fit that does not pass is that of its error.
        lines = [f"{progress.verdict}: {progress.message}" if progress.verdict in PASSING else progress.verdict]
        lines += [*outcome.lines, *(f"WARNING: {warning}" for warning in outcome.warnings)]
        counts = f"{len(progress.history)} stages, {progress.step} steps, {progress.retries} retries"
        if progress.trials:
            counts += f" over {progress.trials} marches"
        say("\n  ".join([*lines, f"{counts}, {self.saver.seconds:.1f} s; results in {folder}"]), sys.stdout)


def _way_to_resume(trainer: Any, model: PINN, path: str) -> str:
    """The command cannot import a class that a script or a notebook has defined."""
    if "'class_path': '__main__." in repr(plain([model, trainer.datamodule, *decisions_of(trainer)])):
        return f"pinns.fit(model, ckpt_path={path!r}), and the other arguments as before"
    return shlex.join(["pinns", "fit", "--ckpt_path", path])


def _joined(outcome: Outcome, more: Outcome) -> Outcome:
    return replace(
        outcome,
        facts=outcome.facts | more.facts,
        lines=outcome.lines + more.lines,
        warnings=outcome.warnings + more.warnings,
        objections=outcome.objections + more.objections,
        draw_measurements=outcome.draw_measurements or more.draw_measurements,
    )


def _log_settings(trainer: Trainer, model: PINN, outcome: Outcome) -> None:
    settings: dict[str, Any] = {"seed": model.progress.seed}
    for name, value in model.init_args.items():
        settings[name] = value if isinstance(value, int | float) else str(value)
    final = {"error/final": math.nan if outcome.error is None else outcome.error}
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):  # it alone ties a result to the settings
            logger.log_hyperparams(settings, final)
        else:
            logger.log_hyperparams(settings)
            logger.log_metrics(final, model.progress.step)


def _csv(table: dict[str, Any]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table)
    writer.writerows(zip(*(column.tolist() for column in table.values()), strict=True))
    return text.getvalue().encode()
