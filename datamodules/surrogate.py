"""Samples of a track, for its surrogate."""

import torch
from pinns.datamodules.collocation import Collocation, Dice

from pinns.models.engine import PINN
from pinns.models.surrogate import TrackSurrogate
from pinns.training.objective import Batch


def track_samples(dice: Dice, points: int | None) -> Batch:
    share = dice.strata(points or 512)
    return {"track": dice.equal(((share + (1 - torch.cos(torch.pi * share)) / 2) / 2)[None])}


class SurrogateDataModule(Collocation):
    """Values of u, a little denser toward the ends of the track.

    Args:
        points: Their number; 512 by default.
        validation_points: Points for the validation loss; as many as for training by default.
    """

    serves = TrackSurrogate

    def draw(self, model: PINN, dice: Dice, points: int | None, validating: bool) -> Batch:
        return track_samples(dice, points)
