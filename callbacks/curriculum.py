"""A curriculum in time that expands one network's interval."""

from typing import Any

from pinns.callbacks.windows import TimeContinuation

from pinns import limits
from pinns.errors import count, require
from pinns.models.ode import ODEPINN

POLISH = 1e-6  # the measurements' weight in the last stage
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

    def suit(self, model: Any) -> None:
        super().suit(model)
        require(not model.marches, "Curriculum needs form: classic; with windows use pinns.callbacks.Windows")

    def waits(self, model: ODEPINN) -> float:
        settling = model.measurements and model.stage.get("end", 0) >= model.measurements.last
        return super().waits(model) * (SETTLING_PATIENCE if settling else 1)

    def first(self, model: ODEPINN) -> bool:
        moving = model.open_window(model.t_end)
        model.set_end(model.t_end / self.intervals if moving else 0)
        return moving

    def following(self, model: ODEPINN) -> bool:
        (end, event), measurements = model.first_event(), model.measurements
        last = measurements.last if measurements else 0.0
        if event and end < 0.95 * last:  # the measurements go on, so it is the constants that are still wrong
            end, event = model.window["end"], None
        if not event and end < model.t_end:
            model.set_end(end + model.window["span"] / self.intervals)
            return True
        if measurements and "data_weight" not in model.stage:  # one more stage makes the physics all but exact
            model.set_end(max(1.002 * end, last))
            model.stage["data_weight"] = POLISH
            return True
        if event:
            model.set_end(end)
            model.window["outcome"] = event
        return False
