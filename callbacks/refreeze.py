"""The speed a of the relaxation system, which must stay above every wave speed."""

import torch
from lightning.pytorch import Trainer
from pinns.callbacks.continuation import Decision

from pinns.errors import number
from pinns.models.shock import ShockPINN


class RefreezeSpeed(Decision):
    """After each stage, sets a to (1 + delta) times the largest wave speed of the current solution.

    Args:
        most: The largest a, as a multiple of the first. It never falls below the first, which the data set.
    """

    serves = ShockPINN

    def __init__(self, most: float = 2.0) -> None:
        self.most = number("most", most, at_least=1)

    @torch.no_grad()
    def on_stage_end(self, trainer: Trainer, model: ShockPINN) -> None:
        form, problem = model.form, model.form.problem
        axes = [
            (problem.t_range[0] + problem.span / 3, problem.t_range[1]),
            form.extent,
            *model.constants.ranges.values(),
        ]
        low, high = torch.tensor(axes, dtype=torch.float64).T[..., None]
        shares = torch.quasirandom.SobolEngine(len(axes)).draw(1024, dtype=torch.float64).T
        points = (low + (high - low) * shares).to(model.device)
        c = model.constants(points)
        speed = (1 + model.delta) * problem.fastest(form.state(points, c), c)
        model.stage["speed"] = trainer.strategy.broadcast(min(max(speed, form.speed), self.most * form.speed))
