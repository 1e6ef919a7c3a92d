"""Points for each epsilon stage."""

import math
from functools import partial

import torch
from torch import Tensor

from pinns.ansatz.classic import Classic
from pinns.datamodules.collocation import Collocation, Sampler
from pinns.errors import one_of
from pinns.models.shock import ShockPINN
from pinns.numerics.piecewise import in_chunks
from pinns.numerics.sampling import gather
from pinns.training.objective import Batch, Points

SPARE_POINTS = 400  # beyond one residual for each weight; few, since the points are drawn anew every few steps
MOST_POINTS = 4000
PER_LINE = 12
CANDIDATES = 3  # for each point that is kept
CROWDING = 30  # how much denser the crowded lines are at the start than at the end
OVERRUN = 1.02  # a network is least sure at the border of its points, so they go a little past the last time
AT_EACH_END = 0.1  # of a range lies this share of the points, lest a false front hide in a corner of the ranges


class ShockDataModule(Collocation):
    """Points inside the domain, on its edges and, for the classic form, at t = 0.

    Each point weighs as much as the area it stands for, so the loss is the same integral however they are drawn.
    With `layers`, the inside of a shock weighs less in the potential form.

    Args:
        points: Points inside. By default their number follows from the problem.
        sampling: layers gathers points where the solution changes and where the residual is large; or uniform.
        validation_points: Points for the validation loss; as many as for training by default.
    """

    serves = ShockPINN

    def __init__(
        self, points: int | None = None, sampling: str = "layers", validation_points: int | None = None
    ) -> None:
        super().__init__(points, validation_points)
        one_of("sampling", sampling, ["layers", "uniform"])
        self.sampling = sampling

    def draw(self, model: ShockPINN, sampler: Sampler, points: int | None, validating: bool) -> Batch:
        form, (low, high) = model.window, model.window.extent
        points = points or _usual_points(model)
        if self.sampling == "uniform":
            t, x = sampler.latin(2, points)
            batch = {"interior": sampler.equal(_place(model, sampler, t, low + (high - low) * x))}
        else:
            batch = {"interior": _at_layers(model, sampler, max(points // PER_LINE, 1))}
        classic, few = isinstance(form, Classic), max(points // 40, 2)
        if classic:
            x = low + (high - low) * sampler.strata(10 * few)
            batch["initial"] = sampler.equal(_place(model, sampler, 0 * x, x))
        if classic or not form.problem.periodic:
            sizes = [few if edge.kind == "open" else 3 * few for edge in form.problem.edges]
            sides = [
                _place(model, sampler, sampler.strata(size), x) for size, x in zip(sizes, form.extent, strict=True)
            ]
            batch["edges"] = sampler.equal(torch.cat(sides, 1))
        return batch


def _usual_points(model: ShockPINN) -> int:
    """A point gives one residual for each variable. Ranging constants need more, as they add dimensions."""
    weights = sum(each.numel() for each in model.window.parameters())
    points = SPARE_POINTS + weights // len(model.variables)
    return min(2 * points if model.constants.ranges else points, MOST_POINTS)


def _place(model: ShockPINN, sampler: Sampler, share: Tensor, x: Tensor | float) -> Tensor:
    """Points at these shares of the window's time, with random values of any ranging constants."""
    problem = model.window.problem
    t = problem.t_range[0] + OVERRUN * problem.span * share
    shares = sampler.latin(len(model.constants.ranges), len(share))
    ranging = model.constants.spread(((shares - AT_EACH_END) / (1 - 2 * AT_EACH_END)).clamp(0, 1))
    return torch.cat([torch.stack([t, x + 0 * t]), ranging])


def _at_layers(model: ShockPINN, sampler: Sampler, lines: int) -> Points:
    """Candidates are equidistributed along lines of constant time, then thinned out where the residual is small."""
    share, density = _times(sampler.strata(lines), crowd=bool(model.window.scales.fronts))
    quantiles = sampler.share(sampler.strata(lines, CANDIDATES * PER_LINE).T).T
    own_lines, offset = sampler.share(_place(model, sampler, share, 0)), sampler.share(sampler.uniform(lines))[:, None]
    at, stretch, residual = model.player()("candidates", partial(_candidates, model), own_lines, quantiles)
    area = stretch.view_as(quantiles) / sampler.share(density)[:, None]
    size = (residual.view_as(area) * area.sqrt()).nan_to_num(0, 0, 0) + 1e-150
    whole_area, whole_size = model.ranks.total(torch.stack([area.sum(), size.sum()]))
    chance = ((1 / CANDIDATES + lines * PER_LINE * size / whole_size) / 2).clamp_max(1)
    passed = chance.cumsum(1) + offset
    kept = (passed.floor() > (passed - chance).floor()).flatten()
    return Points(at[:, kept], (area / chance / whole_area).flatten()[kept])


def _candidates(model: ShockPINN, lines: Tensor, quantiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Points [d, n], the length that each counts for, and the size of its residual."""
    form = model.window
    at, stretch = gather(lambda p: form.state(p, model.scope(p)) / form.scale, lines, 1, form.extent, quantiles)
    residuals = in_chunks(lambda p: torch.cat(list(model.residuals("interior", p).values())), at)
    return at, stretch * form.emphasis(at, model.scope(at)), residuals.norm(dim=0)


def _times(share: Tensor, crowd: bool) -> tuple[Tensor, Tensor]:
    """Shares of the time span, and their density. With `crowd`, a third of them lie close to the start."""
    if not crowd:
        return share.clamp_min(1e-3), torch.ones_like(share)
    early = torch.arange(len(share), device=share.device) % 3 == 0
    share = torch.where(early, ((1 + CROWDING) ** share - 1) / CROWDING, share).clamp_min(1e-3)
    return share, 2 / 3 + 1 / (3 * (share + 1 / CROWDING) * math.log(1 + CROWDING))
