"""What TensorBoard shows while a fit runs."""

from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from pinns.checks.drawing import pixels
from pinns.models.engine import PINN


def log(trainer: Trainer, model: PINN, group: str, values: dict[str, float]) -> None:
    for logger in trainer.loggers:
        logger.log_metrics({f"{group}/{name}": value for name, value in values.items()}, model.progress.step)


def log_image(trainer: Trainer, model: PINN, tag: str, image: Any) -> None:
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):
            logger.experiment.add_image(tag, image, model.progress.step, dataformats="HWC")


class Tracking(Callback):
    """Logs the losses and the stage once a round, and the errors with a figure once a stage."""

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        terms, progress = model.validation_terms, model.progress
        log(trainer, model, "loss", {"training": model.training_loss, "validation": sum(terms.values()), **terms})
        log(trainer, model, "stage", {"number": len(progress.history) + 1, "retries": progress.retries, **model.stage})
        log(trainer, model, "fitted", {name: model.constants.values()[name] for name in model.constants.unknown})

    def on_stage_end(self, trainer: Trainer, model: PINN) -> None:
        if trainer.is_global_zero and (outcome := model.check_stage()):
            model.progress.history[-1] |= outcome.errors
            log(trainer, model, "error", outcome.errors)
            if outcome.draw and trainer.loggers:
                log_image(trainer, model, "stage", pixels(outcome.draw, dpi=80))
