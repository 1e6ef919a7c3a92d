"""Points for each time interval."""

import torch

from pinns.datamodules.collocation import Collocation, Sampler
from pinns.datamodules.surrogate import track_samples
from pinns.errors import one_of, require
from pinns.models.ode import ODEPINN
from pinns.models.ride import TrackPINN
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

    def draw(self, model: ODEPINN, sampler: Sampler, points: int | None, validating: bool) -> Batch:
        if isinstance(model, TrackPINN) and model.stage.trains == "surrogate":
            return track_samples(sampler, None, model.surrogate.size)
        window, ranges = model.window, len(model.constants.ranges)
        require(window.end > 0, "nothing moved in this run, so it has no loss")
        points = points or _usual_points(model)
        share = sampler.strata(points)
        if self.sampling == "rising":
            share = share.sqrt()
            # Fixed points would leave a gap at the start, where errors matter most, so the first few are even.
            few = points // 32
            share[:few] = share[few] * torch.arange(few, device=share.device) / few
        elif self.sampling == "ends":
            share = (share + 3 * (1 - torch.cos(torch.pi * share)) / 2) / 4
        t = window.start + (window.end - window.start) * share
        at = torch.cat([t[None], model.constants.spread(sampler.latin(ranges, points))])
        batch = {"interior": sampler.equal(at)}
        if model.kind == "soft":
            batch["start"] = sampler.equal(torch.cat([0 * at[:1], at[1:]])[:, : 64 * ranges or 1])
        return {name: own._replace(at=model.with_origin(own.at)) for name, own in batch.items()}


def _usual_points(model: ODEPINN) -> int:
    if model.constants.ranges:
        return 600 * len(model.constants.ranges)
    if model.classic:
        return 256
    width = getattr(model.window.net, "width", 96)  # a network of the user's gets the points of one this wide
    return max(8 * width // 3, 128)
