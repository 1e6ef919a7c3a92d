"""The homotopy: epsilon falls whenever the validation loss stagnates."""

from pinns.callbacks.parameter import ENOUGH, ParameterContinuation
from pinns.models.shock import ShockPINN
from pinns.training.stage import Stage

LEAST_TARGET = 1e-11  # below this loss, steps gain nothing that helps the next stage
LAST_TARGET = 5e-14  # below this, they gain nothing that shows in the error
EXACT = 1e-16  # the target for data that never move, whose solution a network can hold exactly


class EpsilonReduction(ParameterContinuation):
    """Lowers the relaxation time of a ShockPINN whenever the validation loss stagnates.

    Args:
        values: The whole schedule. By default epsilon goes from the model's epsilon_start to its epsilon_end.
        ratio: The factor from stage to stage, where there are no `values`.
        worse: A stage whose loss is this many times that of the one before is tried again with a smaller step.
        patience: Rounds without a gain after which a phase ends. None: each phase takes all its steps.
        gain: The share by which the validation loss must fall to count as a gain.
        retries: Failures in a row after which the fit gives up.
    """

    serves = ShockPINN
    last_patience = 2  # epsilon itself leaves an error, so there is little to gain by more

    def __init__(
        self,
        values: list[float] | None = None,
        ratio: float = 0.5,
        worse: float = 30.0,
        patience: int | None = 1,
        gain: float = 0.4,
        retries: int = 3,
    ) -> None:
        super().__init__("epsilon", values, ratio, worse, patience, gain, retries)
        self.ratio = None if values else self.ratio

    def milestones(self, model: ShockPINN) -> list[float]:
        first, last = model.epsilon_range()
        if not self.values:
            return [last] if model.problem.still else [first, last]
        if model.epsilon_end and last < self.values[-1]:
            return [*self.values, last]
        return self.values

    def target(self, model: ShockPINN, value: float) -> float:
        if model.problem.still:
            return EXACT
        milestones = self.milestones(model)
        return max(ENOUGH * value / milestones[0], LEAST_TARGET) if value > milestones[-1] else LAST_TARGET

    def begin(self, model: ShockPINN) -> Stage | None:
        return self.first_stage(model, None)

    def advance(self, model: ShockPINN) -> Stage | None:
        lower = super().advance(model)
        return self.skip(model) if lower is None else lower

    def skip(self, model: ShockPINN) -> Stage | None:
        """Go on to any time that is left, as after a later t_end, with a new network and from the top."""
        if model.window.end >= model.t_end:
            return None
        return self.first_stage(model, (model.window.end, self.next_end(model)))

    def next_end(self, model: ShockPINN) -> float:
        return model.t_end

    def first_stage(self, model: ShockPINN, interval: tuple[float, float] | None) -> Stage:
        epsilon = self.milestones(model)[0]
        target = 0.0 if model.measurements else self.target(model, epsilon)
        return Stage({"epsilon": epsilon}, interval, target=target)
