"""A curriculum in time that expands by windows."""

from typing import Any

from pinns.callbacks.continuation import Continuation

from pinns.errors import number, require
from pinns.models.engine import PINN
from pinns.models.ode import ODEPINN

SURROGATE_PATIENCE = 4  # times that of the other stages
BRIEF = 0.1  # of the pace: a shorter window adds less error, and so may have a larger residual
SHORTEST = 1e-7  # of the pace


class TimeContinuation(Continuation):
    """Stages in time, after a stage zero if the model has a surrogate to fit."""

    serves = ODEPINN

    def first(self, model: Any) -> bool:
        raise NotImplementedError

    def following(self, model: Any) -> bool:
        raise NotImplementedError

    def begin(self, model: Any) -> bool:
        if getattr(model, "fits_surrogate", False):
            model.progress.stage, model.progress.damping = {"surrogate": 1}, PINN.first_damping
            return True
        return self.first(model)

    def advance(self, model: Any) -> bool:
        if not model.progress.windows:
            model.progress.stage = {}
            return self.first(model)
        return not model.outcome and self.following(model)

    def waits(self, model: Any) -> float:
        return super().waits(model) * (SURROGATE_PATIENCE if "surrogate" in model.stage else 1)


class Windows(TimeContinuation):
    """Freezes a window once its residual on fresh points is small. A failure shortens it; ease lengthens the next.

    Args:
        residual: The root mean square that the scaled residual must reach. By default 1e-7, and 5e-5 over ranges.
        patience: Rounds without a gain after which a phase ends.
        gain: The share by which the validation loss must fall to count as a gain.
        retries: Failures in a row after which the fit gives up.
    """

    def __init__(
        self, residual: float | None = None, patience: int | None = 1, gain: float = 0.5, retries: int = 30
    ) -> None:
        super().__init__(patience, gain, retries)
        self.residual = residual if residual is None else number("residual", residual, above=0)

    def suit(self, model: Any) -> None:
        super().suit(model)
        require(model.marches, "Windows needs form: windows and no unknowns; use pinns.callbacks.Curriculum")

    def first(self, model: ODEPINN) -> bool:
        return model.open_window(min(model.pace, model.t_end))

    def following(self, model: ODEPINN) -> bool:
        end, event = model.first_event()
        model.set_end(end)
        if end >= model.t_end and not event:
            return False
        easy = model.progress.phase == 0 and model.progress.phase_step < model.phase.steps / 2
        span = model.window["span"] * (1.4 if easy else 1.05)
        span = max(span, model.pace / 2) if event else span
        return model.open_window(min(span, max(model.t_end - end, SHORTEST * model.pace)), event)

    def accepts(self, model: ODEPINN, loss: float) -> bool:
        return "surrogate" in model.stage or loss <= model.progress.target

    def soften(self, model: ODEPINN) -> bool:
        if "surrogate" in model.stage or model.window["span"] < SHORTEST * model.pace:
            return False
        model.resize(model.window["span"] * 0.6)
        return True

    def retreat(self, model: ODEPINN, diverged: bool) -> bool:
        if model.progress.windows:
            model.set_end(model.window["start"])
        return False

    def target(self, model: ODEPINN) -> float:
        if "surrogate" in model.stage:
            return 0.0
        residual = self.residual or (5e-5 if model.constants.ranges else 1e-7)
        return (residual * max(1, BRIEF * model.pace / model.window["span"])) ** 2
