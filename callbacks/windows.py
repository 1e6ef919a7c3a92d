"""A curriculum in time that expands by windows."""

from dataclasses import replace

from pinns import limits
from pinns.callbacks.continuation import Continuation
from pinns.errors import number, require
from pinns.models.ode import ODEPINN
from pinns.training.stage import Stage

SURROGATE_PATIENCE = 4  # times that of the other stages
AFTER_EASE, AFTER_EFFORT, AFTER_FAILURE = 1.4, 1.05, 0.6  # the next window's length, as a share of the last
FEW_FAILURES, AFTER_MANY = 3, 0.2  # more in a row show a far quicker change, as at the start of a stiff problem


class TimeContinuation(Continuation):
    """Stages in time, after a stage zero if the model has a surrogate to fit."""

    serves = ODEPINN

    def first(self, model: ODEPINN) -> Stage:
        raise NotImplementedError

    def following(self, model: ODEPINN) -> Stage | None:
        raise NotImplementedError

    def begin(self, model: ODEPINN) -> Stage | None:
        return Stage(trains="surrogate") if model.fits_surrogate and model.progress.trials < 2 else self.advance(model)

    def advance(self, model: ODEPINN) -> Stage | None:
        if model.window.end > 0:
            return self.following(model)
        return None if model.outcome else self.first(model)

    def rounds_to_wait(self, model: ODEPINN) -> float:
        usual = super().rounds_to_wait(model)
        return usual * SURROGATE_PATIENCE if model.stage.trains == "surrogate" else usual


def until(model: ODEPINN, start: float, end: float) -> Stage:
    """A stage on this interval, but no further than the horizon, and with no sliver left before it."""
    return Stage(interval=(start, model.horizon if end > model.horizon * (1 - 1e-12) else end))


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

    def check_model(self, model: ODEPINN) -> None:
        super().check_model(model)
        require(model.marches, "Windows needs form: windows; use pinns.callbacks.Curriculum")

    def first(self, model: ODEPINN) -> Stage:
        return self._window(model, 0.0, model.allowed_span(0.0, model.pace))

    def following(self, model: ODEPINN) -> Stage | None:
        window, progress = model.window, model.progress
        if model.outcome or window.end >= model.horizon or len(model.timeline.frozen) >= limits.WINDOWS:
            return None
        easy = progress.phase == 0 and progress.phase_step < model.phase.steps / 2
        span = window.scales.span * (AFTER_EASE if easy else AFTER_EFFORT)
        if window.exit and window.exit.event:  # what made the windows short is over
            span = max(span, model.pace / 2)
        return self._window(model, window.end, model.allowed_span(window.end, span))

    def accepts(self, model: ODEPINN, loss: float) -> bool:
        return model.stage.trains == "surrogate" or (loss <= model.stage.target and model.is_well_scaled())

    def soften(self, model: ODEPINN) -> Stage | None:
        span = model.window.end - model.window.start
        if span < model.shortest_span():
            return None
        return self._window(
            model, model.window.start, span * (AFTER_FAILURE if self.failures <= FEW_FAILURES else AFTER_MANY)
        )

    def retreat(self, model: ODEPINN) -> Stage | None:
        return replace(model.stage, interval=(model.window.start, model.window.start))

    def _window(self, model: ODEPINN, start: float, span: float) -> Stage:
        residual = model.allowed_residual(min(span, model.horizon - start), self.residual)
        return replace(until(model, start, start + span), target=residual**2)
