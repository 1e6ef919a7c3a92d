"""A phase is one stepper's turn within a stage."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pinns import limits
from pinns.errors import count, one_of, require
from pinns.io.configured import plain
from pinns.training.steppers.banded import BandedStepper
from pinns.training.steppers.base import Stepper
from pinns.training.steppers.first_order import Adam, FirstOrder
from pinns.training.steppers.gauss_newton import GaussNewtonStepper
from pinns.training.steppers.lbfgs import LBFGS
from pinns.training.steppers.output_layer import OutputLayerStepper
from pinns.training.steppers.splines import SplineStepper

PhaseSettings = list[dict]  # bare, or the parser would itself build the classes that they name
STEPPERS: dict[str, type[Stepper]] = {
    "gauss_newton": GaussNewtonStepper,
    "banded_gauss_newton": BandedStepper,
    "adam": Adam,
    "lbfgs": LBFGS,
    "output_layer": OutputLayerStepper,
    "spline_gauss_newton": SplineStepper,
}
# Any phase may hold these, whether or not its stepper has a use for them.
COMMON_KEYS = ("optimizer", "steps", "redraw", "round", "lr", "history")


@dataclass(frozen=True)
class Phase:
    """One optimiser's turn. Each stage runs the model's `phases` in order.

    Args:
        optimizer: The name of one of ours, or any torch optimiser as {class_path, init_args}.
        steps: The most steps. A plateau may end the phase earlier.
        redraw: The steps between new points; 0 for never.
        round: The steps between validations.
    """

    stepper: Stepper = field(compare=False)
    steps: int
    redraw: int
    round: int
    settings: dict[str, Any]  # what it was made from, as plain data

    @classmethod
    def of(cls, settings: Mapping[str, Any], steppers: Mapping[str, type[Stepper]] = STEPPERS) -> Self:
        require(isinstance(settings, Mapping), f"each of phases must look like {{optimizer: adam}}, not {settings!r}")
        given = {key: value for key, value in plain(settings).items() if value is not None}
        stepper = _stepper(given, steppers)
        sizes = stepper.defaults | given
        redraw = count("phases: redraw", sizes["redraw"], limits.STEPS, least=0)
        fixed = f"phases: {stepper.name} needs fixed points, so redraw must be 0"
        require(not (stepper.needs_fixed_points and redraw), fixed)
        steps, round_ = (count(f"phases: {key}", sizes[key], limits.STEPS) for key in ("steps", "round"))
        return cls(stepper, steps, redraw, round_, given)

    @property
    def optimizer(self) -> str:
        return self.stepper.name

    @property
    def steps_per_batch(self) -> int:
        return min(self.redraw or self.round, self.round)


def _stepper(given: dict[str, Any], steppers: Mapping[str, type[Stepper]]) -> Stepper:
    chosen = given.get("optimizer")
    if isinstance(chosen, Mapping) or "." in str(chosen):
        kind: type[Stepper] = FirstOrder
        require("lr" not in given, "phases: put lr among the init_args of the optimizer")
    else:
        one_of("optimizer", chosen, steppers)
        kind = steppers[str(chosen)]
    own_keys = inspect.signature(kind).parameters
    for key in given:
        one_of(
            f"key in a phase of {chosen if kind is not FirstOrder else 'a torch optimizer'}:",
            key,
            [*COMMON_KEYS, *own_keys],
        )
    return kind(**{key: value for key, value in given.items() if key in own_keys})
