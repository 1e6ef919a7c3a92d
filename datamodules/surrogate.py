"""Samples of a track, for its surrogate."""

import torch

from pinns.ansatz.surrogate import Size
from pinns.datamodules.collocation import Collocation, Sampler
from pinns.models.surrogate import TrackSurrogate
from pinns.training.objective import Batch


def track_samples(sampler: Sampler, points: int | None, size: Size) -> Batch:
    if size.wide:  # local units need even points
        return {"track": sampler.equal(sampler.strata(points or 6 * size.width)[None])}
    share = sampler.strata(points or 512)
    return {"track": sampler.equal(((share + (1 - torch.cos(torch.pi * share)) / 2) / 2)[None])}


class SurrogateDataModule(Collocation):
    """Values of u, a little denser toward the ends of the track.

    Args:
        points: Their number; by default 512, or six for each local unit.
        validation_points: Points for the validation loss; as many as for training by default.
    """

    serves = TrackSurrogate

    def draw(self, model: TrackSurrogate, sampler: Sampler, points: int | None, validating: bool) -> Batch:
        return track_samples(sampler, points, model.geometry.size)
