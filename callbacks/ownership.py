"""What a fit holds while it runs: its folder and its threads."""

from contextlib import ExitStack
from pathlib import Path

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy
from lightning.pytorch.utilities import rank_zero_only

from pinns.callbacks.saving import on_first_rank, write_metrics
from pinns.errors import require
from pinns.io.folders import CHECKPOINT, RunFolder
from pinns.models.pinn import PINN
from pinns.numerics.threads import sleeping_threads


class Ownership(Callback):
    """Locks the run folder before anything writes to it, and only then opens TensorBoard's log there."""

    def __init__(self, folder: RunFolder, tensorboard: bool) -> None:
        self.folder, self.tensorboard = folder, tensorboard
        self._held: ExitStack | None = None

    def setup(self, trainer: Trainer, model: PINN, stage: str) -> None:
        if stage != "fit":
            return
        strategy = trainer.strategy
        require(
            isinstance(strategy, SingleDeviceStrategy | DDPStrategy) and not isinstance(strategy, DeepSpeedStrategy),
            f"trainer.strategy: {type(strategy).__name__} splits the weights, and every rank needs them all; use ddp",
        )
        # Lightning takes every task of a sweep but the first for a later rank, and would silence its loggers.
        rank_zero_only.rank = trainer.global_rank  # type: ignore[attr-defined]
        self._held = ExitStack()
        self._held.callback(self.folder.release)
        self.folder.path = on_first_rank(trainer, self._acquire)
        if self.tensorboard:
            trainer.logger = TensorBoardLogger(self.folder.path, name="", version="", default_hp_metric=False)
        self._held.enter_context(sleeping_threads())

    def _acquire(self) -> Path:
        self.folder.acquire()
        if not (self.folder.path / CHECKPOINT).exists():  # the first file, by which a killed fit's folder is known
            write_metrics(self.folder, {"status": "interrupted"})
        return self.folder.path

    def on_fit_start(self, trainer: Trainer, model: PINN) -> None:
        resumed = Path(trainer.ckpt_path) if trainer.ckpt_path else None
        on_first_rank(trainer, lambda: self.folder.refuse_other_run(resumed))

    def teardown(self, trainer: Trainer, model: PINN, stage: str) -> None:
        if self._held is not None:
            self._held.close()
            self._held = None

    def on_exception(self, trainer: Trainer, model: PINN, exception: BaseException) -> None:
        self.teardown(trainer, model, "fit")
