"""Windows in time, for conservation laws that one network cannot hold."""

import math

from pinns import limits
from pinns.callbacks.epsilon import EpsilonReduction
from pinns.errors import count, number, require
from pinns.models.shock import ShockPINN
from pinns.training.stage import Stage

JUDGED_BELOW = 1 / 5  # of the first epsilon: until then the network is still finding the solution's shape
ONCE_GOOD = 1 / 10  # of the limit: a network that has had such a loss on a window is not too small for it
EASY = 1 / 300  # of the limit: after a window with such a loss, the next is twice as long
STRETCH = 1.25  # a window takes in a rest of the time that makes it at most this much longer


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

    def check_model(self, model: ShockPINN) -> None:
        super().check_model(model)
        require(model.can_march, "EpsilonMarching needs the potential form, with no unknown or ranges")

    def advance(self, model: ShockPINN) -> Stage | None:
        start, end = model.window.start, model.window.end
        loss = self._lasting_loss(model)
        # If halving did not halve the loss, it is not the length that makes this problem hard: expect less.
        if loss > self.state.get("halved_at", math.inf) / 2:
            self.state.update(limit=max(3 * loss, self.limit), halved_at=math.inf)
        too_hard = loss > self.state.get("limit", self.limit)
        can_halve = end - start > 1.99 * model.t_end / self.windows
        if too_hard and can_halve and model.progress.status == "running":
            self.state["halved_at"] = loss
            return self.first_stage(model, (start, (start + end) / 2))
        return super().advance(model)

    def next_end(self, model: ShockPINN) -> float:
        self.state["halved_at"] = math.inf
        span = model.window.end - model.window.start
        if model.progress.history[-1]["loss"] < EASY * self.limit:
            span *= 2
        return model.t_end if model.window.end + STRETCH * span > model.t_end else model.window.end + span

    def _lasting_loss(self, model: ShockPINN) -> float:
        """The lower loss of this window's last two stages; 0 while there is no reason to doubt the network."""
        since = model.window_history()
        first_epsilon = max(record["epsilon"] for record in since)
        losses = [record["loss"] for record in since if record["epsilon"] <= JUDGED_BELOW * first_epsilon]
        if len(losses) < 2 or min(losses) <= ONCE_GOOD * self.limit:
            return 0.0
        return min(losses[-2:])
