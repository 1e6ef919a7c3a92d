"""What the loggers show while a fit runs."""

import contextlib

import numpy as np
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger

from pinns.callbacks.calibration import Calibration
from pinns.callbacks.continuation import decisions_of
from pinns.callbacks.interrupts import BrokenOff, Interrupts
from pinns.checks.drawing import pixels
from pinns.models.pinn import PINN
from pinns.problems.inverse import Inverse


def log(trainer: Trainer, model: PINN, group: str, values: dict[str, float]) -> None:
    if values:
        for logger in trainer.loggers:
            logger.log_metrics({f"{group}/{name}": value for name, value in values.items()}, model.progress.step)


def log_image(trainer: Trainer, model: PINN, tag: str, image: np.ndarray) -> None:
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):
            logger.experiment.add_image(tag, image, model.progress.step, dataformats="HWC")
        elif isinstance(logger, WandbLogger):
            logger.log_image(tag, [image], model.progress.step)


class Tracking(Callback):
    """Logs the losses and the stage once a round, and the errors with a figure once a stage."""

    def __init__(self, interrupts: Interrupts) -> None:
        self.interrupts = interrupts

    def on_validation_end(self, trainer: Trainer, model: PINN) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        losses = {"training": model.training_loss, "validation": model.validation_loss, **model.validation_terms}
        counts = {"number": len(model.progress.history) + 1, "retries": model.progress.retries}
        log(trainer, model, "loss", losses)
        log(trainer, model, "stage", counts | model.stage.summary())
        if model.inverse is not None:
            self._log_fitting(trainer, model, model.inverse)

    def _log_fitting(self, trainer: Trainer, model: PINN, inverse: Inverse) -> None:
        values, data = model.constants.values(), inverse.measurements
        log(trainer, model, "fitted", {name: values[name] for name in inverse.bounds})
        predicted = None if model.repeats else model.predict_measurements()
        for decision in decisions_of(trainer):
            if isinstance(decision, Calibration) and decision.results:
                predicted = decision.results[-1][1].numpy()
        if predicted is not None:
            relative = (predicted - data.measured) / data.sizes
            misfits = {name: float(np.sqrt(np.mean(relative[own] ** 2))) for name, own in data.columns.items()}
            log(trainer, model, "misfit", misfits)

    def on_stage_end(self, trainer: Trainer, model: PINN) -> None:
        outcome = None
        if trainer.is_global_zero and not model.progress.rough:
            with contextlib.suppress(BrokenOff), self.interrupts.breakable(trainer):
                outcome = model.check_stage()
        if outcome is None:
            return
        model.note_errors(outcome.errors)
        log(trainer, model, "error", outcome.errors)
        if outcome.draw and any(isinstance(logger, TensorBoardLogger | WandbLogger) for logger in trainer.loggers):
            log_image(trainer, model, "stage", pixels(outcome.draw, dpi=80))
