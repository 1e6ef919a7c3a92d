"""A curriculum in time that expands one network's interval."""

from dataclasses import replace

from pinns import limits
from pinns.callbacks.windows import TimeContinuation, until
from pinns.errors import count, require
from pinns.models.ode import ODEPINN
from pinns.training.stage import Stage

POLISH = 1e-6  # the measurements' weight in the last stage
OVERRUN = 1.002  # the last stage goes this far past an event, which may still move
SETTLING_PATIENCE = 5  # times the usual, once all measurements are in


class Curriculum(TimeContinuation):
    """Trains on [0, t_k], with t_k rising in equal steps to t_end.

    Args:
        intervals: The number of steps.
        patience: Rounds without a gain after which a phase ends. None: each phase takes all its steps.
        gain: The share by which the validation loss must fall to count as a gain.
        retries: Divergences in a row after which the fit gives up.
    """

    def __init__(self, intervals: int = 12, patience: int | None = None, gain: float = 0.2, retries: int = 3) -> None:
        super().__init__(patience, gain, retries)
        self.intervals = count("intervals", intervals, limits.STAGES)

    def check_model(self, model: ODEPINN) -> None:
        super().check_model(model)
        require(not model.marches, "Curriculum needs form: classic; with windows use pinns.callbacks.Windows")

    def first(self, model: ODEPINN) -> Stage:
        return until(model, 0.0, model.t_end / self.intervals)

    def following(self, model: ODEPINN) -> Stage | None:
        window = model.window
        if not model.outcome and window.end < model.t_end:
            return until(model, 0.0, window.end + window.scales.span / self.intervals)
        if model.measurements and model.stage.data_weight is None:  # one more stage makes the physics all but exact
            end = max(OVERRUN * window.end, model.measurements.last)
            return replace(until(model, 0.0, end), data_weight=POLISH)
        return None

    def rounds_to_wait(self, model: ODEPINN) -> float:
        usual = super().rounds_to_wait(model)
        settling = model.measurements and model.window.end >= model.measurements.last
        return usual * SETTLING_PATIENCE if settling else usual
