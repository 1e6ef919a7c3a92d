"""Adam, or any other torch optimiser that needs one gradient a step, with any scheduler of its learning rate."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from pinns.errors import InputError, number
from pinns.io.configured import Blueprint
from pinns.training.objective import Objective
from pinns.training.steppers.base import Stepper, Steps, Tuning


class FirstOrder(Stepper):
    """Any torch optimiser.

    Args:
        optimizer: Its class and arguments, as {class_path, init_args}.
        lr_scheduler: A torch scheduler as {class_path, init_args}, which is stepped after each step.
        clip: The largest norm of the gradient.
    """

    defaults: ClassVar = {"steps": 2000, "redraw": 1, "round": 250}

    def __init__(
        self, optimizer: Mapping[str, Any], lr_scheduler: Mapping[str, Any] | None = None, clip: float | None = None
    ) -> None:
        self.optimizer = Blueprint.of(optimizer, torch.optim.Optimizer, "phases: optimizer")
        self.scheduler = Blueprint.of(lr_scheduler, LRScheduler, "phases: lr_scheduler") if lr_scheduler else None
        self.clip = clip if clip is None else number("phases: clip", clip, above=0)
        self.name = self.optimizer.cls.__name__.lower()

    def configure(self, parameters: Sequence[Tensor], tuning: Tuning) -> OptimizerLRScheduler:
        optimizer = self.optimizer.build(parameters)
        for group in optimizer.param_groups:
            group["lr"] *= tuning.step_scale
        if self.scheduler is None:
            return optimizer
        return [optimizer], [self.scheduler.build(optimizer)]

    def run(self, optimizer: Any, schedulers: Sequence[Any], objective: Objective, steps: int, target: float) -> Steps:
        def closure() -> Tensor:
            found.append(objective.backward())
            if self.clip is not None:
                torch.nn.utils.clip_grad_norm_(objective.parameters, self.clip)
            return found[-1]

        found: list[Tensor] = []
        for step in range(1, steps + 1):  # noqa: B007
            optimizer.step(closure=closure)
            objective.ranks.follow(objective.parameters)
            loss = float(found[-1])
            for scheduler in schedulers:
                _step(scheduler, loss)
            if not loss > target:
                break
        return Steps(loss, step, len(found))


def _step(scheduler: LRScheduler, loss: float) -> None:
    try:
        if isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step(loss)
        else:
            scheduler.step()
    except ValueError as error:  # one that was made for fewer steps than the phase has
        raise InputError(f"phases: lr_scheduler {type(scheduler).__name__}: {error}") from None


class Adam(FirstOrder):
    """Adam.

    Args:
        lr: The learning rate.
    """

    def __init__(
        self, lr: float = 1e-3, lr_scheduler: Mapping[str, Any] | None = None, clip: float | None = None
    ) -> None:
        arguments = {"lr": number("phases: lr", lr, above=0), "fused": True}
        super().__init__({"class_path": "torch.optim.Adam", "init_args": arguments}, lr_scheduler, clip)
