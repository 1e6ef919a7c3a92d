"""One line of progress for the whole fit."""

import sys
import time
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm

from pinns.io.console import say
from pinns.models.pinn import PINN

SYMBOLS = {"epsilon": "ε", "speed": "a"}
LOG_SECONDS = 2.0


class StageBar(ProgressBar):
    """Shows the stage, its settings, the phase and the loss. In a log file it writes a line now and then instead."""

    def __init__(self) -> None:
        super().__init__()
        self.enabled, self._due = True, 0.0
        self._bar: Any = None

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_start(self, trainer: Trainer, model: PINN) -> None:
        if self.enabled and sys.stderr and sys.stderr.isatty():
            self._bar = tqdm(bar_format="{desc} [{elapsed}]", leave=False, dynamic_ncols=True)

    def on_validation_end(self, trainer: Trainer, model: PINN) -> None:
        if not self.enabled or trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        settings = [f"{SYMBOLS.get(name, name)} {value:.3g}" for name, value in model.stage.summary().items()]
        progress, loss = model.progress, model.validation_loss
        parts = [f"stage {len(progress.history) + 1}", *settings, model.phase.optimizer, f"step {progress.step}"]
        if progress.trials:
            parts.insert(0, f"march {progress.trials}")
        line = "  ".join([*parts, f"loss {loss:.1e}"])
        if self._bar is not None:
            self._bar.set_description_str(line)
        elif time.monotonic() > self._due:
            say(line, sys.stderr)
            self._due = time.monotonic() + LOG_SECONDS

    def on_train_end(self, trainer: Trainer, model: PINN) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
