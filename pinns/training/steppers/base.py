"""What every stepper is."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from pinns.training.objective import Objective


class Tuning(NamedTuple):
    """What a new optimiser takes over from the fit so far."""

    damping: float = 1e-2  # of Gauss-Newton
    marquardt: float = 0.0
    step_scale: float = 1.0  # below 1 when a stage that diverged is tried again
    output_weights: int = 0  # how many of the last weights make a linear output layer, if that is known
    corrections: int = 0  # of each move of Gauss-Newton


class Steps(NamedTuple):
    loss: float
    taken: int
    evaluations: int  # of the gradient or the Jacobian


class Stepper:
    """Its keyword arguments are the keys of a phase that are not `steps`, `redraw` or `round`."""

    name: str
    defaults: ClassVar[dict[str, int]]  # of those three keys
    needs_fixed_points: ClassVar = False
    uses_autograd: ClassVar = True  # on the weights themselves
    most_weights: ClassVar[int | None] = None

    def configure(self, parameters: Sequence[Tensor], tuning: Tuning) -> OptimizerLRScheduler:
        """What Lightning's `configure_optimizers` returns."""
        raise NotImplementedError

    def run(self, optimizer: Any, schedulers: Sequence[Any], objective: Objective, steps: int, target: float) -> Steps:
        """Take up to `steps` steps, or until the loss is below `target`."""
        raise NotImplementedError
