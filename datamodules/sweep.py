"""Points for rides over ranges, by distance."""

import torch

from pinns.ansatz.sweep import warps
from pinns.datamodules.collocation import Collocation, Sampler
from pinns.errors import require
from pinns.models.pinn import PINN
from pinns.models.ride import TrackPINN
from pinns.numerics.chebyshev import warped
from pinns.training.objective import Batch

POINTS_PER_RANGE = 500


class SweepDataModule(Collocation):
    """Distances in the current window, each with its own ranging constants and energy at the window's start.

    Args:
        points: Their number; by default 500 for each constant that ranges.
        validation_points: Points for the validation loss; as many as for training by default.
    """

    def check_model(self, model: PINN) -> None:
        require(isinstance(model, TrackPINN) and model.sweep, "SweepDataModule serves only a ride by distance")

    def draw(self, model: TrackPINN, sampler: Sampler, points: int | None, validating: bool) -> Batch:
        window, constants = model.window, model.constants
        points = points or POINTS_PER_RANGE * len(constants.ranges)
        trains = sampler.latin(len(constants.ranges), points)
        # Polynomials need points that crowd toward the ends as their own zeros do.
        unbent = torch.stack([warped(_ends(row), -warp) for row, warp in zip(trains, warps(constants), strict=True)])
        low, high = constants.ends.to(unbent)
        distance = window.start + (window.end - window.start) * (1 + _ends(sampler.strata(points))) / 2
        at = torch.cat([distance[None], low + (high - low) * (1 + unbent) / 2])
        assert model.sweep is not None
        return {"interior": sampler.equal(model.sweep.with_origin(at, (1 + _ends(sampler.latin(1, points)[0])) / 2))}


def _ends(shares: torch.Tensor) -> torch.Tensor:
    return -torch.cos(torch.pi * shares)
