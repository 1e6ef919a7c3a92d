"""Continuation in a parameter that falls from stage to stage."""

import math
from itertools import pairwise
from typing import Any

from lightning.pytorch import Trainer
from pinns.callbacks.continuation import Continuation

from pinns import limits
from pinns.errors import number, require
from pinns.models.shock import ShockPINN

MOST_PATIENCE = 4  # times the usual, for the last stage
STRUGGLING = 3e-10  # each power of ten by which a stage's loss is higher adds the usual patience once more
# A loss this small ends a stage, as the parameter itself leaves more error: at its first value, and at any.
ENOUGH_AT_FIRST, ENOUGH = 1e-9, 1e-12


class ParameterContinuation(Continuation):
    """Lowers `model.stage[name]` whenever the validation loss stagnates.

    Args:
        name: The parameter.
        values: The values to pass through, each below the one before.
        ratio: Between two of `values`, the parameter falls by at most this factor a stage. None: in one step.
        worse: A stage whose loss is this many times that of the one before is tried again with a smaller step.
        patience: Rounds without a gain after which a phase ends. None: each phase takes all its steps.
        gain: The share by which the validation loss must fall to count as a gain.
        retries: Failures in a row after which the fit gives up.
    """

    def __init__(
        self,
        name: str,
        values: list[float] | None,
        ratio: float | None = 0.5,
        worse: float = 30.0,
        patience: int | None = 1,
        gain: float = 0.4,
        retries: int = 3,
    ) -> None:
        super().__init__(patience, gain, retries)
        self.name, self.worse = name, number("worse", worse, above=1)
        self.values = [number(f"{name} values", value, above=0) for value in values or []]
        require(values != [], f"the {name} schedule has no values")
        require(all(a > b for a, b in pairwise(self.values)), f"the {name} schedule must fall, but is {self.values}")
        self.ratio = ratio if ratio is None else number("ratio", ratio, above=0)
        require((self.ratio or 0) < 1, f"the {name} schedule must fall, so ratio must be below 1, not {ratio}")

    def milestones(self, model: Any) -> list[float]:
        return self.values

    def suit(self, model: Any) -> None:
        super().suit(model)
        values = self.milestones(model)
        stages = math.log(values[-1] / values[0], self.ratio) if self.ratio else len(values)
        require(stages <= limits.STAGES, f"the {self.name} schedule has over {limits.STAGES} stages; lower the ratio")

    def begin(self, model: Any) -> bool:
        model.stage[self.name] = self.milestones(model)[0]
        self.state["previous"] = None
        return True

    def advance(self, model: Any) -> bool:
        current = model.stage[self.name]
        ahead = next((value for value in self.milestones(model) if value < current), None)
        if ahead is None:
            return False
        self.state["previous"] = {"value": current, "loss": model.progress.history[-1]["loss"]}
        lowered = current * (self.ratio or 0)
        model.stage[self.name] = lowered if lowered > ahead * (self.ratio or 1) ** -0.25 else ahead
        return True

    def target(self, model: Any) -> float:
        return ENOUGH_AT_FIRST if model.stage[self.name] > self.milestones(model)[-1] else 0.0

    def accepts(self, model: Any, loss: float) -> bool:
        previous = self.state["previous"]
        # Measurements pull on the solution, so with them a higher loss is no sign of a bad step.
        return previous is None or model.measurements is not None or loss <= max(self.worse * previous["loss"], 1e-8)

    def soften(self, model: Any) -> bool:
        if previous := self.state["previous"]:
            model.stage[self.name] = math.sqrt(model.stage[self.name] * previous["value"])
        return bool(previous)

    def retreat(self, model: Any, diverged: bool) -> bool:
        if previous := self.state["previous"]:
            model.stage[self.name] = previous["value"]
        return False

    def waits(self, model: Any) -> float:
        last = model.stage[self.name] <= self.milestones(model)[-1]
        need = 1 + math.log10(max(self.state["best"]["loss"] / STRUGGLING, 1))
        return super().waits(model) * (MOST_PATIENCE if last else min(need, MOST_PATIENCE))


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

    serves, marches = ShockPINN, False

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

    def on_fit_start(self, trainer: Trainer, model: Any) -> None:
        require(self.marches or model.is_complete(), "only a run with EpsilonMarching can go on to a later t_end")
        super().on_fit_start(trainer, model)

    def milestones(self, model: ShockPINN) -> list[float]:
        first, last = model.epsilon_range()
        if self.values:
            return [*self.values, last] if model.epsilon_end and last < self.values[-1] else self.values
        return [last] if model.problem.still else [first, last]

    def target(self, model: ShockPINN) -> float:
        if model.problem.still:
            return 1e-4 * ENOUGH
        return max(ENOUGH_AT_FIRST * model.stage["epsilon"] / self.milestones(model)[0], ENOUGH)
