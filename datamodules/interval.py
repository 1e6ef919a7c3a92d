"""Points for each time interval."""

import torch
from pinns.datamodules.collocation import Collocation, Dice
from pinns.datamodules.surrogate import track_samples

from pinns.errors import one_of, require
from pinns.models.ode import ODEPINN
from pinns.training.objective import Batch


class IntervalDataModule(Collocation):
    """Times in the current window or interval.

    Args:
        points: Their number. By default it follows from the problem.
        sampling: ends puts more of them at both ends; rising gives a density that rises linearly; or uniform.
        validation_points: Points for the validation loss; as many as for training by default.
    """

    serves = ODEPINN

    def __init__(self, points: int | None = None, sampling: str = "ends", validation_points: int | None = None) -> None:
        super().__init__(points, validation_points)
        one_of("sampling", sampling, ["ends", "rising", "uniform"])
        self.sampling = sampling

    def draw(self, model: ODEPINN, dice: Dice, points: int | None, validating: bool) -> Batch:
        if "surrogate" in model.stage:
            return track_samples(dice, None)
        require("end" in model.stage, "nothing moved in this run, so it has no loss")
        ranges = len(model.constants.ranges)
        points = points or (600 * ranges if ranges else 256 if model.classic else max(8 * model.net.width // 3, 128))
        share = dice.strata(points)
        if self.sampling == "rising":
            share = share.sqrt()
            # Fixed points would leave a gap at the start, where errors matter most, so the first few are even.
            few = points // 32
            share[:few] = share[few] * torch.arange(few, device=share.device) / few
        elif self.sampling == "ends":
            share = (share + 3 * (1 - torch.cos(torch.pi * share)) / 2) / 4
        t = model.stage["start"] + (model.stage["end"] - model.stage["start"]) * share
        at = torch.cat([t[None], model.constants.spread(dice.latin(ranges, points))])
        batch = {"interior": dice.equal(at)}
        if model.soft:
            batch["start"] = dice.equal(torch.cat([0 * at[:1], at[1:]])[:, : 64 * ranges or 1])
        return {name: own._replace(at=model.with_origin(own.at)) for name, own in batch.items()}
