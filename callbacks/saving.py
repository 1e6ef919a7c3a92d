"""The checkpoint, with the config and the metrics that describe it. The first rank alone writes."""

import json
import time
from collections.abc import Callable
from typing import Any, TypeVar

import yaml
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from pinns.callbacks.continuation import decisions_of
from pinns.checks.outcome import Outcome
from pinns.errors import FitError, InputError
from pinns.io import checkpoint
from pinns.io.configured import Configured
from pinns.io.files import FileInUse, write_whole
from pinns.io.folders import CHECKPOINT, CONFIG, ESTIMATES, MEASURED, METRICS, PICTURE, TABLE, RunFolder
from pinns.models.pinn import PINN

Result = TypeVar("Result")
SAVING_SHARE = 0.05  # of the time at most, so that a run whose checkpoint grows is saved less often


def on_first_rank(trainer: Trainer, work: Callable[[], Result]) -> Result:
    """Do the work on rank 0 and share its result. If it fails in a way that we foresee, every rank raises that."""
    result: Any = None
    if trainer.is_global_zero:
        try:
            result = work()
        except (FitError, InputError) as error:
            result = error
    result = trainer.strategy.broadcast(result)
    if isinstance(result, FitError | InputError):
        raise result
    return result


def write_metrics(folder: RunFolder, metrics: dict[str, Any], patience: float = 5.0) -> None:
    metrics = {"format": checkpoint.FORMAT, **metrics}
    if folder.job:
        metrics["job"] = folder.job
    strict = json.loads(json.dumps(metrics), parse_constant=lambda _: None)  # JSON has no NaN
    write_whole(folder.path / METRICS, json.dumps(strict, indent=2).encode(), patience)


class SaveRun(Checkpoint):
    """Writes `last.ckpt` at the end of a round whenever `every` seconds have passed.

    The checkpoint holds the verdict, and `metrics.json` repeats it. Their order of writing is such that no kill can
    leave the metrics, or a picture, claiming more than the checkpoint does.
    """

    def __init__(self, folder: RunFolder, every: float = 2.0) -> None:
        self.folder, self.every = folder, every
        self._due, self._began = 0.0, time.monotonic()

    @property
    def seconds(self) -> float:
        """Over all parts of a resumed run."""
        return time.monotonic() - self._began

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._began -= state_dict["seconds"]

    def setup(self, trainer: Trainer, model: PINN, stage: str) -> None:
        self._due, self._began = 0.0, time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, model: PINN) -> None:
        began = time.monotonic()
        if not trainer.strategy.broadcast(began > self._due or trainer.should_stop):
            return
        try:
            self.save(trainer, model, Outcome(None), patience=0)
        except FileInUse:
            return  # the next round tries again
        now = time.monotonic()
        self._due = now + max(self.every, (now - began) / SAVING_SHARE) if self.every > 0 else now

    def on_save_checkpoint(self, trainer: Trainer, model: PINN, contents: dict[str, Any]) -> None:
        contents["recipe"] = _recipe(trainer)

    def save(self, trainer: Trainer, model: PINN, outcome: Outcome, patience: float = 5.0) -> None:
        """All ranks call this together."""
        contents, path = _checkpoint_of(trainer), self.folder.path

        def write() -> None:
            metrics, unfinished = self._metrics(model, outcome), model.progress.verdict == "interrupted"
            if unfinished:
                write_metrics(self.folder, metrics, patience)
                for stale in (PICTURE, TABLE, MEASURED, ESTIMATES):
                    (path / stale).unlink(missing_ok=True)
            checkpoint.write(path / CHECKPOINT, contents, patience)
            if not unfinished:
                write_metrics(self.folder, metrics, patience)
            config = {"seed_everything": model.progress.seed, "model": model.describe(), **contents["recipe"]}
            text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)
            write_whole(path / CONFIG, text.encode(), patience)

        try:
            on_first_rank(trainer, write)
        except FitError as error:
            kept = " The last good checkpoint is untouched." if (path / CHECKPOINT).exists() else ""
            raise type(error)(f"{error}.{kept}") from None

    def _metrics(self, model: PINN, outcome: Outcome) -> dict[str, Any]:
        progress = model.progress
        return {
            "status": progress.verdict,
            "message": progress.message,
            "warnings": [*outcome.objections, *outcome.warnings],
            "seconds": self.seconds,
            "error": outcome.error,
            "reference_error": outcome.reference_error,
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


class _Capture(TorchCheckpointIO):
    def __init__(self) -> None:
        super().__init__()
        self.contents: dict[str, Any] = {}

    def save_checkpoint(self, contents: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        self.contents = contents


def _checkpoint_of(trainer: Trainer) -> dict[str, Any]:
    """What Lightning would save, on the first rank. The user's own checkpoints keep their plugin and their places."""
    strategy, capture = trainer.strategy, _Capture()
    usual, strategy.checkpoint_io = strategy.checkpoint_io, capture
    try:
        trainer.save_checkpoint(CHECKPOINT)
    finally:
        strategy.checkpoint_io = usual
    return capture.contents


def _recipe(trainer: Any) -> dict[str, Any]:
    data = {"data": trainer.datamodule.describe()} if isinstance(trainer.datamodule, Configured) else {}
    schedule = [decision.describe() for decision in decisions_of(trainer)]
    return {**data, "schedule": schedule, "trainer": {"devices": trainer.num_devices}}
