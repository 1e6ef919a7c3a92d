"""SIGTERM, Ctrl-C, SLURM's notice of a requeue, and `max_time`.

In the middle of a step the weights may be a trial point, so training stops after the round. A check changes nothing,
so it is broken off at once.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Timer
from lightning.pytorch.plugins.environments import SLURMEnvironment

from pinns.callbacks.continuation import callbacks_of
from pinns.models.pinn import PINN


class BrokenOff(BaseException):
    """Not an Exception, so that no library swallows it on its way out."""


class Interrupts(Callback):
    """Lets all ranks agree to stop when any one of them gets a signal. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.received: set[int] = set()
        self._before: dict[int, Any] = {}
        self._requeue_signal: int | None = None
        self._may_break = False

    def on_train_start(self, trainer: Trainer, model: PINN) -> None:
        self.received = set()
        if threading.current_thread() is not threading.main_thread():
            return
        self._requeue_signal = _requeue_signal(trainer)
        for number in filter(None, (signal.SIGINT, signal.SIGTERM, self._requeue_signal)):
            self._before[number] = signal.signal(number, self._note)

    def _note(self, number: int, frame: object) -> None:
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt
        self.received.add(number)
        if self._may_break:
            self._may_break = False
            raise BrokenOff

    @contextmanager
    def breakable(self, trainer: Trainer) -> Iterator[None]:
        """Raises BrokenOff in work that a signal or the Trainer's `max_time` overtakes."""
        timers = [callback for callback in callbacks_of(trainer) if isinstance(callback, Timer)]
        left = min((seconds for timer in timers if (seconds := timer.time_remaining()) is not None), default=None)
        alarm = threading.Timer(left or 0, signal.raise_signal, [signal.SIGTERM])
        try:
            self._may_break = True
            if self.received or (left is not None and left <= 0):
                raise BrokenOff
            if left is not None and self._before:
                alarm.start()
            yield
        finally:
            self._may_break = False
            alarm.cancel()

    def on_train_epoch_end(self, trainer: Trainer, model: PINN) -> None:
        if _on_any_rank(model, bool(self.received)):
            trainer.should_stop = True

    def on_train_end(self, trainer: Trainer, model: PINN) -> None:
        """This comes after the report, so the run is saved by now."""
        requeue = self._before.get(self._requeue_signal or 0)
        self._restore()
        if requeue and _on_any_rank(model, self._requeue_signal in self.received):
            requeue(self._requeue_signal, None)

    def on_exception(self, trainer: Trainer, model: PINN, exception: BaseException) -> None:
        self._restore()

    def _restore(self) -> None:
        """Before Lightning restores the handlers that it had replaced in its turn."""
        for number, handler in self._before.items():
            signal.signal(number, handler)
        self._before = {}


def _on_any_rank(model: PINN, happened: bool) -> bool:
    return bool(model.ranks.total(torch.tensor(int(happened), device=model.device)))


def _requeue_signal(trainer: Trainer) -> int | None:
    """The signal on which Lightning saves and asks SLURM for a requeue, if it has set that up."""
    if not SLURMEnvironment.detect():
        return None
    environment = getattr(trainer.strategy, "cluster_environment", None)
    number = getattr(environment, "requeue_signal", None) or signal.SIGUSR1
    return number if callable(signal.getsignal(number)) else None
