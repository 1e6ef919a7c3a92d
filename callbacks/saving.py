"""The run folder: its config and its checkpoint. Rank 0 alone writes."""

import os
import time
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from pinns.callbacks.continuation import Decision

from pinns.errors import FitError, require
from pinns.io import checkpoint
from pinns.io.configured import Configured
from pinns.io.files import write_whole
from pinns.io.folders import CHECKPOINT


class AtomicIO(TorchCheckpointIO):
    """Writes a checkpoint whole or not at all, and reads only tensors and plain data."""

    def save_checkpoint(self, contents: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        checkpoint.write(Path(path), contents)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return checkpoint.read(path)


def on_rank_zero(trainer: Trainer, work: Any) -> Any:
    """Do the work on rank 0 and share its result. If it cannot write, every rank stops with that error."""
    result = None
    if trainer.is_global_zero:
        try:
            result = work()
        except FitError as error:
            result = error
    result = trainer.strategy.broadcast(result)
    if isinstance(result, FitError):
        raise result
    return result


class SaveRun(Checkpoint):
    """Writes `config.yaml`, and `last.ckpt` at the end of a round whenever `every` seconds have passed."""

    def __init__(self, folder: str | os.PathLike[str], every: float = 2.0) -> None:
        self.folder, self.every, self._due = Path(folder), every, 0.0

    def on_fit_start(self, trainer: Trainer, model: Any) -> None:
        resumed = trainer.ckpt_path and Path(trainer.ckpt_path).resolve().parent == self.folder.resolve()
        used = trainer.strategy.broadcast(not resumed and (self.folder / CHECKPOINT).exists())
        require(not used, f"{self.folder} already holds a run; resume it with ckpt_path, or choose another")

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        config = {"seed_everything": model.progress.seed, "model": model.describe(), **self._recipe(trainer)}
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None).encode()
        on_rank_zero(trainer, lambda: write_whole(self.folder / "config.yaml", text))

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        if trainer.strategy.broadcast(time.monotonic() > self._due) or trainer.should_stop:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        contents = trainer._checkpoint_connector.dump_checkpoint()
        on_rank_zero(trainer, lambda: checkpoint.write(self.folder / CHECKPOINT, contents))
        self._due = time.monotonic() + self.every

    def on_save_checkpoint(self, trainer: Trainer, model: Any, contents: dict[str, Any]) -> None:
        contents["recipe"] = self._recipe(trainer)

    def _recipe(self, trainer: Any) -> dict[str, Any]:
        data = {"data": trainer.datamodule.describe()} if isinstance(trainer.datamodule, Configured) else {}
        schedule = [callback.describe() for callback in trainer.callbacks if isinstance(callback, Decision)]
        return {**data, "schedule": schedule, "trainer": {"devices": trainer.num_devices}}
