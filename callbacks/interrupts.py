"""SIGTERM and Ctrl-C. In the middle of a step the weights may be a trial point, so the fit stops after the round."""

import signal
import threading
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer


class Interrupts(Callback):
    """Lets all ranks agree to stop when any one of them gets a signal. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.received = 0
        self._before: dict[int, Any] = {}

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        self.received = 0
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}

    def _note(self, number: int, frame: object) -> None:
        if self.received == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        if model.total(torch.tensor(self.received, device=model.device)):
            trainer.should_stop = True

    def teardown(self, trainer: Trainer, model: Any, stage: str) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        self._before = {}
