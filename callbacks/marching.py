"""Windows in time, for conservation laws that one network cannot hold."""

import math
from typing import Any

from pinns.callbacks.epsilon import EpsilonReduction

from pinns import limits
from pinns.errors import count, number, require
from pinns.models.shock import ShockPINN

JUDGED_BELOW = 1 / 5  # of the first epsilon: until then the network is still finding the solution's shape
EASY = 1 / 300  # of the limit


class EpsilonMarching(EpsilonReduction):
    """Lowers epsilon on one window of time after another. It first tries the whole span as one window.

    Args:
        limit: A window in which a stage ends with a larger loss is halved, and begun again.
        windows: No window is shorter than t_end over this number.
        values: The whole schedule. By default epsilon goes from the model's epsilon_start to its epsilon_end.
        ratio: The factor from stage to stage, where there are no `values`.
        worse: A stage whose loss is this many times that of the one before is tried again with a smaller step.
        patience: Rounds without a gain after which a phase ends. None: each phase takes all its steps.
        gain: The share by which the validation loss must fall to count as a gain.
        retries: Failures in a row after which the fit gives up.
    """

    marches = True

    def __init__(
        self,
        limit: float = 1e-8,
        windows: int = 8,
        values: list[float] | None = None,
        ratio: float = 0.5,
        worse: float = 30.0,
        patience: int | None = 1,
        gain: float = 0.4,
        retries: int = 3,
    ) -> None:
        super().__init__(values, ratio, worse, patience, gain, retries)
        self.limit, self.windows = number("limit", limit, above=0), count("windows", windows, limits.STAGES)

    def suit(self, model: Any) -> None:
        super().suit(model)
        require(model.can_march, "EpsilonMarching needs the potential form, with no unknown or ranges")

    def advance(self, model: ShockPINN) -> bool:
        progress, (start, end) = model.progress, model.form.problem.t_range
        earlier = [each for each in progress.history if each.get("window", 0) < len(model.forms) - 1]
        own = progress.history[len(earlier) :]
        losses = [each["loss"] for each in own if each["epsilon"] <= JUDGED_BELOW * own[0]["epsilon"]]
        # A network that once fitted this window well is not too small for it.
        loss = min(losses[-2:]) if len(losses) > 1 and min(losses) > self.limit / 10 else 0
        if loss > self.state.get("halved_at", math.inf) / 2:  # so it is not the length that makes this problem hard
            self.state.update(limit=max(3 * loss, self.limit), halved_at=math.inf)
        if (
            loss > self.state.get("limit", self.limit)
            and end - start > 1.99 * model.t_end / self.windows
            and progress.status == "running"
        ):
            progress.history = earlier
            progress.retries += 1
            self.state["halved_at"] = loss
            model.open_window((start + end) / 2, after=False)
            return self.begin(model)
        return super().advance(model) or self._next_window(model)

    def retreat(self, model: ShockPINN, diverged: bool) -> bool:
        super().retreat(model, diverged)
        return not diverged and self._next_window(model)

    def _next_window(self, model: ShockPINN) -> bool:
        start, end = model.form.problem.t_range
        if end >= model.t_end:
            return False
        self.state["halved_at"] = math.inf
        span = (end - start) * (2 if model.progress.history[-1]["loss"] < EASY * self.limit else 1)
        model.open_window(model.t_end if end + 1.25 * span > model.t_end else end + span, after=True)
        return self.begin(model)
