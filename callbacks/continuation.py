"""The course of a fit: when a phase ends, and what happens after a stage.

All decisions come from the validation loss, which is the same on every rank. A subclass of `Continuation`
says what the stages are, with `begin`, `advance` and `soften`.
"""

import math
from typing import Any

from lightning.pytorch import Callback, Trainer

from pinns import limits
from pinns.errors import count, number, require
from pinns.io.configured import Configured
from pinns.models.engine import PINN


class Decision(Configured, Callback):
    """A callback that shapes the fit. It is recorded in the checkpoint, and rebuilt on resume.

    Any callback may also define `on_stage_end(trainer, model)`, which is called after each good stage.
    """

    serves: type = PINN

    def suit(self, model: Any) -> None:
        """Raise an InputError if this cannot work with the model. It is called before anything is written."""
        require(isinstance(model, self.serves), f"{type(self).__name__} cannot serve a {type(model).__name__}")


class Continuation(Decision):
    """Runs the phases of each stage, keeps the best weights on fresh points, and retries a stage that fails.

    Args:
        patience: Rounds without a gain after which a phase ends. None: each phase takes all its steps.
        gain: The share by which the validation loss must fall to count as a gain.
        retries: Failures in a row after which the fit gives up.
    """

    def __init__(self, patience: int | None = 2, gain: float = 0.2, retries: int = 3) -> None:
        self.patience = patience if patience is None else count("patience", patience, limits.STEPS)
        self.gain, self.retries = number("gain", gain, at_least=0), count("retries", retries, 1000, least=0)
        require(gain < 1, f"gain is a share of the loss, so it must be below 1, not {gain}")
        # best: of this stage; good: where a failed stage goes back to; mark and waited: the plateau's watch.
        self.state: dict[str, Any] = {"best": None, "good": None, "mark": math.inf, "waited": 0, "failures": 0}
        self._seen = 0

    def begin(self, model: Any) -> bool:
        """Set up the first stage; False if there is nothing to train."""
        return True

    def advance(self, model: Any) -> bool:
        """Set up the stage after the one just finished; False if there is none."""
        return False

    def soften(self, model: Any) -> bool:
        """Make the failed stage easier; False if that cannot be done."""
        return False

    def retreat(self, model: Any, diverged: bool) -> bool:
        """Having given up, make the stage that of the weights that were kept; True if the fit can still go on."""
        return False

    def accepts(self, model: Any, loss: float) -> bool:
        return True

    def target(self, model: Any) -> float:
        """A loss at which the stage is good enough."""
        return 0.0

    def waits(self, model: Any) -> float:
        return self.patience or math.inf

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state = state_dict

    def on_fit_start(self, trainer: Trainer, model: Any) -> None:
        if model.progress.status == "new":
            self._go_on(model, self.begin(model))

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        progress = model.progress
        self._seen = progress.step
        require(self.state["good"] or not progress.step, f"this run was not begun with {type(self).__name__}")
        if progress.status == "done" and not (progress.note and model.is_complete()):  # it may have been extended
            self._go_on(model, self.advance(model))
        trainer.should_stop = progress.status != "running"

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        progress, state = model.progress, self.state
        if progress.step == self._seen or not model.validation_terms:  # a round that the Trainer's limits cut short
            return
        self._seen, loss = progress.step, sum(model.validation_terms.values())
        if not math.isfinite(loss + model.training_loss):
            progress.divergences += 1
            self._fail(model, diverged=True)
        elif self._phase_is_over(model, loss):
            model.restore(state["best"]["weights"])
            progress.damping = min(progress.damping, state["best"]["damping"])
            if progress.phase + 1 < len(model.plan()) and state["best"]["loss"] > progress.target:
                state.update(mark=math.inf, waited=0)
                model.begin_phase(progress.phase + 1)
            elif self.accepts(model, state["best"]["loss"]):
                self._succeed(trainer, model)
            else:
                self._fail(model, diverged=False)
        trainer.should_stop |= progress.status != "running"

    def _phase_is_over(self, model: PINN, loss: float) -> bool:
        progress, state = model.progress, self.state
        # The validation loss does not see the measurements, so there the later weights are the better ones.
        slack = 1 if model.measurements is None else math.inf
        if state["best"] is None or loss < slack * state["best"]["loss"]:
            state["best"] = {"loss": loss, "weights": model.snapshot(), "damping": progress.damping}
        watched = loss if model.measurements is None else model.training_loss
        gained = watched < (1 - self.gain) * state["mark"]
        state.update(mark=watched if gained else state["mark"], waited=0 if gained else state["waited"] + 1)
        spent = progress.phase_step >= model.phase.steps
        return spent or watched <= progress.target or state["waited"] >= self.waits(model)

    def _open(self, model: PINN) -> None:
        self.state.update(best=None, good=model.snapshot(), mark=math.inf, waited=0)
        model.progress.target = 0.0 if model.measurements else self.target(model)
        model.begin_phase(0)

    def _succeed(self, trainer: Trainer, model: PINN) -> None:
        progress = model.progress
        progress.history.append({**model.stage, "loss": self.state["best"]["loss"], "step": progress.step})
        self.state["failures"], progress.caution = 0, min(2 * progress.caution, 1.0)
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if hasattr(callback, "on_stage_end"):
                callback.on_stage_end(trainer, model)
        self._go_on(model, self.advance(model))

    def _go_on(self, model: PINN, more: bool) -> None:
        model.progress.status = "running" if more else "done"
        if more:
            self._open(model)

    def _fail(self, model: PINN, diverged: bool) -> None:
        progress = model.progress
        model.restore(self.state["good"])
        self.state["failures"] += 1
        if self.state["failures"] <= self.retries and (self.soften(model) or diverged):
            progress.retries += 1
            progress.caution /= 2 if diverged else 1
            self._open(model)
            return
        what = ", ".join(f"{name} {value:.3g}" for name, value in model.stage.items())
        why = "the loss was not a number" if diverged else "the loss stayed too high"
        progress.note = f"{why} in {self.state['failures']} tries of a stage" + (f" ({what})" if what else "")
        self.state["failures"] = 0
        self._go_on(model, self.retreat(model, diverged))
        progress.status = "diverged" if diverged else progress.status


class Plateau(Continuation):
    """One stage, each of whose phases ends when the validation loss stops falling."""

    def __init__(self, patience: int | None = 8, gain: float = 0.1, retries: int = 3) -> None:
        super().__init__(patience, gain, retries)
