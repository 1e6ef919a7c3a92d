"""Continuation in a parameter that falls from stage to stage."""

import math
from collections.abc import Iterator
from itertools import pairwise, takewhile

from pinns import limits
from pinns.callbacks.continuation import Continuation
from pinns.errors import number, require
from pinns.models.pinn import PINN
from pinns.training.stage import Stage

MOST_PATIENCE = 4  # times the usual
STRUGGLING = 3e-10  # each power of ten by which a stage's loss is higher adds the usual patience once more
ENOUGH = 1e-9  # a loss this small ends any stage but the last, as the parameter itself leaves more error
ALWAYS_GOOD = STRUGGLING  # a loss below this is no sign of a bad step, however low the one before was
ASTRAY = 1e3  # times the stage's best loss: the last steps have broken the solution between their points
SHORTEST_STEP = 0.25  # of the usual step, in logarithms; a shorter one is merged with the step before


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

    last_patience = MOST_PATIENCE  # times the usual, for the last stage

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

    def milestones(self, model: PINN) -> list[float]:
        return self.values

    def target(self, model: PINN, value: float) -> float:
        return ENOUGH if value > self.milestones(model)[-1] else 0.0

    def check_model(self, model: PINN) -> None:
        super().check_model(model)
        values = self.milestones(model)
        stages = math.log(values[-1] / values[0], self.ratio) if self.ratio else len(values)
        require(stages <= limits.STAGES, f"the {self.name} schedule has over {limits.STAGES} stages; lower the ratio")

    def begin(self, model: PINN) -> Stage | None:
        return self._stage_at(model, self.milestones(model)[0])

    def advance(self, model: PINN) -> Stage | None:
        current = model.stage[self.name]
        milestone = next((value for value in self.milestones(model) if value < current), None)
        if milestone is None:
            return None
        if self.ratio and current * self.ratio > milestone * self.ratio**-SHORTEST_STEP:
            return self._stage_at(model, current * self.ratio)
        return self._stage_at(model, milestone)

    def accepts(self, model: PINN, loss: float) -> bool:
        before = self._stage_before(model)
        if before is None or model.measurements is not None:  # measurements pull on the solution, and raise the loss
            return True
        return loss <= max(self.worse * before["loss"], ALWAYS_GOOD)

    def soften(self, model: PINN) -> Stage | None:
        before = self._stage_before(model)
        if before is None:
            return None
        return self._stage_at(model, math.sqrt(model.stage[self.name] * before[self.name]))

    def retreat(self, model: PINN) -> Stage | None:
        before = self._stage_before(model)
        return None if before is None else self._stage_at(model, before[self.name])

    def rounds_to_wait(self, model: PINN) -> float:
        assert model.progress.best is not None
        least = self.last_patience if model.stage[self.name] <= self.milestones(model)[-1] else 1
        # A loss above that of an earlier stage means that a layer lags behind, and later stages would not mend it.
        fair = min([STRUGGLING, *(record["loss"] for record in self._stages_before(model))])
        struggle = math.log10(max(model.progress.best.loss / fair, 1)) if fair else 0
        return super().rounds_to_wait(model) * min(least + struggle, MOST_PATIENCE)

    def is_astray(self, model: PINN) -> bool:
        assert model.progress.best is not None
        return model.validation_loss > ASTRAY * model.progress.best.loss

    def _stage_at(self, model: PINN, value: float) -> Stage:
        target = 0.0 if model.measurements else self.target(model, value)
        return Stage({**model.stage, self.name: value}, model.stage.interval, target=target)

    def _stage_before(self, model: PINN) -> dict[str, float] | None:
        return next(self._stages_before(model), None)

    def _stages_before(self, model: PINN) -> Iterator[dict[str, float]]:
        """The records of the good stages from which the one in training carries on, the latest first."""
        interval = model.stage.interval or (None, None)
        records = reversed(model.progress.history)
        return takewhile(lambda record: (record.get("start"), record.get("end")) == interval, records)
