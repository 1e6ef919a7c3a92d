"""A phase is one optimiser's turn within a stage. All three optimisers step on the same objective."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import torch
from torch import Tensor

from pinns import limits
from pinns.errors import count, number, one_of, require
from pinns.training.gauss_newton import GaussNewton
from pinns.training.objective import Objective

PhaseSettings = list[dict[str, str | int | float | None]]
DEFAULTS: dict[str, dict[str, int]] = {
    "gauss_newton": {"steps": 100, "redraw": 3, "round": 6},
    "adam": {"steps": 2000, "redraw": 1, "round": 250},
    "lbfgs": {"steps": 1000, "redraw": 0, "round": 100},
}


@dataclass(frozen=True)
class Phase:
    """At most `steps` steps, with new points every `redraw` (0: never) and a validation every `round`."""

    optimizer: str
    steps: int
    redraw: int
    round: int
    lr: float = 1e-3  # Adam
    clip: float | None = None  # Adam: the largest gradient norm
    history: int = 100  # L-BFGS

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        for key in settings:
            one_of("key in phases:", key, [field.name for field in fields(cls)])
        one_of("optimizer", settings.get("optimizer"), DEFAULTS)
        return cls(**{**DEFAULTS[settings["optimizer"]], **settings})

    def __post_init__(self) -> None:
        for name in ("steps", "round", "history"):
            count(f"phases: {name}", getattr(self, name), limits.STEPS)
        count("phases: redraw", self.redraw, limits.STEPS, least=0)
        number("phases: lr", self.lr, above=0)
        if self.clip is not None:
            number("phases: clip", self.clip, above=0)
            require(self.optimizer == "adam", "phases: clip is for adam; the other optimisers limit their own steps")
        require(self.optimizer != "lbfgs" or not self.redraw, "phases: lbfgs needs fixed points, so redraw must be 0")

    @property
    def steps_per_batch(self) -> int:
        return min(self.redraw or self.round, self.round)

    def build(self, parameters: Sequence[Tensor], damping: float, marquardt: float, caution: float) -> Any:
        """The optimiser. `caution` is below 1 when a stage is tried again, and shortens the steps."""
        if self.optimizer == "adam":
            return torch.optim.Adam(parameters, lr=self.lr * caution, fused=True)
        if self.optimizer == "lbfgs":
            exact: dict[str, Any] = {"tolerance_grad": 0, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
            return torch.optim.LBFGS(parameters, lr=caution, history_size=self.history, **exact)
        return GaussNewton(parameters, damping / caution, marquardt)

    def run(self, optimizer: Any, objective: Objective, steps: int, target: float) -> tuple[float, int, int]:
        """Take up to `steps` steps, or until the loss is below `target`: (loss, steps, gradient evaluations)."""
        if self.optimizer == "lbfgs":
            return _run_lbfgs(optimizer, objective, steps)

        def gradient() -> Tensor:
            loss = objective.backward()
            if self.clip is not None:
                torch.nn.utils.clip_grad_norm_(objective.parameters, self.clip)
            return loss

        for step in range(1, steps + 1):
            loss = float(optimizer.step(closure=gradient if self.optimizer == "adam" else lambda: objective))
            if not loss > target or step == steps:
                break
        return loss, step, step


def _run_lbfgs(optimizer: Any, objective: Objective, steps: int) -> tuple[float, int, int]:
    group, losses = optimizer.param_groups[0], []
    group.update(max_iter=steps, max_eval=25 * steps)

    def scaled() -> Tensor:
        # PyTorch drops curvature pairs below a fixed size, so the loss is made of order one.
        losses.append(float(objective.backward()))
        if not losses[-1] < torch.inf:
            raise FloatingPointError
        scale = group.setdefault("scale", max(losses[0], 1e-30) / 1e4)
        for parameter in group["params"]:
            parameter.grad /= scale
        return group["params"][0].new_tensor(losses[-1] / scale)

    try:
        optimizer.step(closure=scaled)
    except FloatingPointError:  # its line search cannot cope with NaN
        return torch.nan, steps, len(losses)
    return min(losses), steps, len(losses)
