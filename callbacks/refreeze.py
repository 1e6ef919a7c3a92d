"""The speed a of the relaxation system, which must stay above every wave speed."""

import torch

from pinns.callbacks.continuation import Decision
from pinns.errors import number
from pinns.models.shock import ShockPINN
from pinns.training.stage import Stage

PROBES = 1024
TOO_EARLY = 1 / 3  # of the window: before that, layers are so thin that a probe in one misleads


class RefreezeSpeed(Decision):
    """Between stages, sets a to (1 + delta) times the largest wave speed of the current solution.

    Args:
        most: The largest a, as a multiple of the first. It never falls below the first, which the data set.
    """

    serves = ShockPINN

    def __init__(self, most: float = 2.0) -> None:
        self.most = number("most", most, at_least=1)

    @torch.no_grad()
    def revise(self, model: ShockPINN, stage: Stage) -> Stage:
        if "speed" not in stage:  # a new window, which takes a from its data
            return stage
        window = model.window
        times = (window.start + TOO_EARLY * (window.end - window.start), window.end)
        axes = [times, window.extent, *model.constants.ranges.values()]
        low, high = torch.tensor(axes, dtype=torch.float64).T[..., None]
        shares = torch.quasirandom.SobolEngine(len(axes)).draw(PROBES, dtype=torch.float64).T
        points = (low + (high - low) * shares).to(model.device)
        c = model.scope(points)
        speed = (1 + model.delta) * window.problem.fastest(window.state(points, c), c)
        return stage.changed(speed=min(max(speed, window.speed), self.most * window.speed))
