"""The course of a fit: when a phase ends, and what happens after a stage.

All decisions come from the validation loss, which is the same on every rank. A subclass of `Continuation` says what
the stages are: `begin`, `advance` and `soften` each read the model and return a `Stage`.
"""

import math
from typing import Any

from lightning.pytorch import Callback, Trainer

from pinns import limits
from pinns.errors import count, number, require
from pinns.io.configured import Configured
from pinns.models.pinn import PINN
from pinns.training.search import Trial
from pinns.training.stage import Stage


class Decision(Configured, Callback):
    """A callback that shapes the fit. It is recorded in the checkpoint, and rebuilt on resume.

    Any callback may also define `on_stage_end(trainer, model)`, which is called after each good stage.
    """

    serves: type = PINN

    def check_model(self, model: PINN) -> None:
        """Raise an InputError if this cannot work with the model. It is called before anything is written."""
        require(isinstance(model, self.serves), f"{type(self).__name__} cannot serve a {type(model).__name__}")

    def revise(self, model: PINN, stage: Stage) -> Stage:
        """The stage that is about to begin, with any changes."""
        return stage

    def repeat(self, model: PINN, is_over: bool) -> Trial | None:
        """Between stages: constants with which the fit is to start again."""
        return None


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
        self.state: dict[str, Any] = {}  # a subclass's own; it is saved
        self.level, self.waited = math.inf, 0  # the loss at the last gain, and the rounds since
        self.failures = 0  # in a row
        self._resumed, self._judged_step = False, 0

    # What a subclass decides.

    def begin(self, model: PINN) -> Stage | None:
        """The first stage; None if there is nothing to train."""
        return Stage()

    def advance(self, model: PINN) -> Stage | None:
        """The stage after the one just solved; None if that was the last."""
        return None

    def soften(self, model: PINN) -> Stage | None:
        """An easier stage in place of the one that failed; None if there is none."""
        return None

    def retreat(self, model: PINN) -> Stage | None:
        """On giving up: the stage that the kept weights solve, if it is not the one that failed."""
        return None

    def skip(self, model: PINN) -> Stage | None:
        """Having given up on a loss that stayed too high: a stage with which the fit can still go on."""
        return None

    def accepts(self, model: PINN, loss: float) -> bool:
        """Whether a stage that ended with this validation loss is solved."""
        return True

    def rounds_to_wait(self, model: PINN) -> float:
        return self.patience or math.inf

    def is_astray(self, model: PINN) -> bool:
        """Whether the last round did such harm that the phase had better go on from its best weights."""
        return False

    # Lightning's hooks.

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.state, "level": self.level, "waited": self.waited, "failures": self.failures}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state, self.failures = state_dict["state"], state_dict["failures"]
        self.level, self.waited = state_dict["level"], state_dict["waited"]
        self._resumed = True

    def on_fit_start(self, trainer: Trainer, model: PINN) -> None:
        if model.progress.status == "new":
            model.start_fit()
            self._go_on(trainer, model, self.begin(model))
        else:
            require(self._resumed or not trainer.ckpt_path, f"this run was not begun with {type(self).__name__}")

    def on_train_start(self, trainer: Trainer, model: PINN) -> None:
        progress = model.progress
        self._judged_step = progress.step
        gave_up_at_the_end = progress.note and model.is_complete()
        if progress.status == "done" and not gave_up_at_the_end:  # it may have been extended
            self._go_on(trainer, model, self.advance(model))
        trainer.should_stop = progress.status != "running"

    def on_train_epoch_end(self, trainer: Trainer, model: PINN) -> None:
        if model.progress.step == self._judged_step or not model.validation_terms:
            return  # a round that the Trainer's limits cut short
        self._judged_step = model.progress.step
        if not math.isfinite(model.validation_loss + model.training_loss):
            self.fail(trainer, model, diverged=True)
        elif self._phase_is_over(model):
            self._end_phase(trainer, model)
        elif self.is_astray(model):
            model.go_on_from_best()

    # The course.

    def _phase_is_over(self, model: PINN) -> bool:
        loss, best = model.validation_loss, model.progress.best
        # The validation loss does not see the measurements, so with them the latest weights are the best.
        fitting = model.measurements is not None
        if best is None or loss < best.loss or fitting:
            model.keep_as_best(loss)
        watched = model.training_loss if fitting else loss
        if watched < (1 - self.gain) * self.level:
            self.level, self.waited = watched, 0
        else:
            self.waited += 1
        spent = model.progress.phase_step >= model.phase.steps
        return spent or watched <= model.stage.target or self.waited >= self.rounds_to_wait(model)

    def _end_phase(self, trainer: Trainer, model: PINN) -> None:
        progress = model.progress
        assert progress.best is not None
        loss = progress.best.loss
        model.return_to_best()
        self.level, self.waited = math.inf, 0
        if progress.phase + 1 < len(model.stage.phases) and loss > model.stage.target:
            model.begin_phase(progress.phase + 1)
        elif self.accepts(model, loss):
            self.succeed(trainer, model, loss)
        else:
            self.fail(trainer, model, diverged=False)

    def succeed(self, trainer: Trainer, model: PINN, loss: float) -> None:
        self.failures = 0
        model.accept_stage(loss)
        for callback in callbacks_of(trainer):
            if hasattr(callback, "on_stage_end"):
                callback.on_stage_end(trainer, model)
        self._go_on(trainer, model, self.advance(model))

    def fail(self, trainer: Trainer, model: PINN, diverged: bool) -> None:
        model.reject_stage(diverged)
        self.level, self.waited = math.inf, 0
        self.failures += 1
        if self.failures <= self.retries:
            if (easier := self.soften(model)) is not None:
                return model.retry_stage(_revised(trainer, model, easier))
            if diverged:  # the same again, with shorter steps
                return model.retry_stage(model.stage)
        model.give_up(self.why_failed(model, diverged), self.retreat(model))
        self.failures = 0
        self._go_on(trainer, model, None if diverged else self.skip(model), diverged)

    def why_failed(self, model: PINN, diverged: bool) -> str:
        cause = "the loss was not a number" if diverged else "the loss stayed too high"
        settings = ", ".join(f"{name} {value:.3g}" for name, value in model.stage.summary().items())
        return f"{cause} in {self.failures} tries of a stage" + (f" ({settings})" if settings else "")

    def _go_on(self, trainer: Trainer, model: PINN, stage: Stage | None, diverged: bool = False) -> None:
        for decision in decisions_of(trainer):
            while trial := decision.repeat(model, is_over=stage is None):
                self.state, diverged = {}, False
                stage = self.begin(model) if model.begin_trial(trial) else None
        if stage is None:
            model.finish(diverged)
            trainer.should_stop = model.progress.step > 0
        else:
            model.begin_stage(_revised(trainer, model, stage))


def callbacks_of(trainer: Any) -> list[Callback]:
    """Lightning sets this public attribute from outside the Trainer's class, where a type checker does not see it."""
    return trainer.callbacks


def decisions_of(trainer: Trainer) -> list[Decision]:
    return [callback for callback in callbacks_of(trainer) if isinstance(callback, Decision)]


def _revised(trainer: Trainer, model: PINN, stage: Stage) -> Stage:
    require(isinstance(stage, Stage), f"begin, advance and soften must return a pinns.Stage or None, not {stage!r}")
    for decision in decisions_of(trainer):
        stage = decision.revise(model, stage)
    return stage


class Plateau(Continuation):
    """One stage, each of whose phases ends when the validation loss stops falling."""

    def __init__(self, patience: int | None = 8, gain: float = 0.1, retries: int = 3) -> None:
        super().__init__(patience, gain, retries)
