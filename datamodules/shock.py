"""Points for each epsilon stage."""

import math

import torch
from torch import Tensor

from pinns.datamodules.collocation import Collocation, Dice
from pinns.errors import one_of
from pinns.laws.forms import Classic
from pinns.numerics.objective import Batch, Points
from pinns.numerics.sampling import gather
from pinns.shock import ShockPINN

PER_LINE = 12
CROWDING = 30  # how much denser the crowded lines are at the start than at the end
OVERRUN = 1.02  # a network is least sure at the border of its points, so they go a little past the last time


class ShockDataModule(Collocation):
    """Points inside the domain, on its edges and, for the classic form, at t = 0.

    Args:
        points: Points inside. By default their number follows from the problem.
        sampling: layers puts half of the points where the solution changes; uniform spreads them evenly.
        validation_points: Points for the validation loss; as many as for training by default.
    """

    def __init__(
        self, points: int | None = None, sampling: str = "layers", validation_points: int | None = None
    ) -> None:
        super().__init__(points, validation_points)
        one_of("sampling", sampling, ["layers", "uniform"])
        self.sampling = sampling

    def draw(self, model: ShockPINN, dice: Dice, points: int | None, validating: bool) -> Batch:
        form, problem = model.form, model.form.problem
        (low, high), start = form.extent, problem.t_range[0]
        points = points or 2 * form.net.weights.numel() + 400

        def at(share: Tensor, x: Tensor | float) -> Tensor:
            ranging = model.constants.spread(dice.latin(len(model.constants.ranges), len(share)))
            return torch.cat([torch.stack([start + OVERRUN * problem.span * share, x + 0 * share]), ranging])

        if self.sampling == "uniform":
            t, x = dice.latin(2, points)
            batch = {"interior": dice.equal(at(t, low + (high - low) * x))}
        else:
            lines = max(points // PER_LINE, 1)
            share, density = _times(dice.strata(lines), crowd=bool(problem.fronts))
            quantiles = dice.share(dice.strata(lines, PER_LINE).T).T
            own, stretch = gather(
                lambda p: form.state(p, model.constants(p)) / form.scale,
                dice.share(at(share, 0)),
                1,
                form.extent,
                quantiles,
            )
            # Halfway between equal weights and quadrature.
            weight = (stretch / dice.share(density).repeat_interleave(PER_LINE)).sqrt()
            batch = {"interior": Points(own, weight / model.total(weight.sum()))}
        classic, few = isinstance(form, Classic), max(points // 40, 2)
        if classic:
            x = low + (high - low) * dice.strata(10 * few)
            batch["initial"] = dice.equal(at(torch.zeros_like(x), x))
        sides = zip(("left", "right"), (low, high), problem.edges, strict=True)
        for name, x_edge, edge in list(sides)[: int(classic) if problem.periodic else 2]:
            share, _ = _times(dice.strata(few if edge.kind == "open" else 3 * few), crowd=False)
            batch[name] = dice.equal(at(share, x_edge))
        return batch


def _times(share: Tensor, crowd: bool) -> tuple[Tensor, Tensor]:
    """Shares of the time span, and their density. With `crowd`, a third of them lie close to the start."""
    if not crowd:
        return share.clamp_min(1e-3), torch.ones_like(share)
    early = torch.arange(len(share), device=share.device) % 3 == 0
    share = torch.where(early, ((1 + CROWDING) ** share - 1) / CROWDING, share).clamp_min(1e-3)
    return share, 2 / 3 + 1 / (3 * (share + 1 / CROWDING) * math.log(1 + CROWDING))
