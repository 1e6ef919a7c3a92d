"""Points for a system of equations."""

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from pinns.ansatz.fields.loss import HAND_OVER
from pinns.ansatz.fields.mesh import points_per_cell
from pinns.datamodules.collocation import Collocation, Sampler
from pinns.models.equation import EquationPINN
from pinns.numerics.piecewise import in_chunks
from pinns.training.objective import Batch, Points

VALIDATION_POINTS = 256
NETWORK_POINTS = {1: 256, 2: 1500}  # by the number of axes; 3000 for more
CANDIDATES = 4  # for each point that is drawn by its residual
FACE_SHARE = 8  # a condition gets this many times fewer random points than the equations


class CellDataModule(Collocation):
    """Gauss's points in each cell of our splines, which crowd where the solution needs them.

    A network of the user's gets random points, half of them where its residual is large.

    Args:
        points: The least number of points inside a window. By default it follows from the cells.
        validation_points: Random points for the validation loss.
    """

    serves = EquationPINN

    def draw(self, model: EquationPINN, sampler: Sampler, points: int | None, validating: bool) -> Batch:
        places = {name: group.place for name, group in model.groups().items()}
        if not (model.network or validating):
            return {name: _gauss(model, sampler, place, points or 0) for name, place in places.items()}
        if model.network and model.before is not None:
            places[HAND_OVER] = {model.clock: model.window.start}
        usual = NETWORK_POINTS.get(len(model.window.axes), 3000) if model.network else VALIDATION_POINTS
        batch = {}
        for name, place in places.items():
            size = 1 if len(place) == len(model.window.axes) else (points or usual) // (FACE_SHARE if place else 1) + 1
            if validating or place:
                batch[name] = sampler.equal(_random(model, sampler, place, size))
            else:
                candidates = _random(model, sampler, place, CANDIDATES * size)
                batch[name] = _by_residual(partial(model.residuals, name), sampler, candidates, size)
        return batch


def _gauss(model: EquationPINN, sampler: Sampler, place: Mapping[int, float], least: int) -> Points:
    axes = model.window.axes
    usual = math.prod(axis.cells * points_per_cell(axis) for axis in axes)
    more = max(least / usual, 1) ** (1 / len(axes))
    rules = [axis.quadrature(math.ceil(more * points_per_cell(axis))) for axis in axes]
    orders, time = set(model.problem.posing.orders.values()), axes[model.clock]
    if orders == {1}:
        # With one time for each free weight, what decays at once is gone by the window's end, however stiff it is.
        rules[model.clock] = time.radau()
    elif model.problem.has_steps and len(orders) == 1:
        # Likewise Gauss's times. A step then hands on a far smaller error than it has within, as a long run needs.
        rules[model.clock] = time.quadrature(time.degree + 1 - max(orders))
    for k, value in place.items():
        rules[k] = np.array([value]), np.ones(1)
    at = np.stack(np.meshgrid(*(x for x, _ in rules), indexing="ij")).reshape(len(axes), -1)
    weights = reduce(np.multiply.outer, [weight for _, weight in rules]).ravel()
    return Points(*(sampler.share(torch.from_numpy(each)).to(sampler.device) for each in (at, weights)))


def _random(model: EquationPINN, sampler: Sampler, place: Mapping[int, float], size: int) -> Tensor:
    at = sampler.latin(len(model.window.axes), size)
    for k, axis in enumerate(model.window.axes):
        at[k] = place.get(k, axis.low + (axis.high - axis.low) * at[k])
    return at


def _by_residual(
    residuals: Callable[[Tensor], Mapping[str, Tensor]], sampler: Sampler, candidates: Tensor, size: int
) -> Points:
    sizes = in_chunks(lambda at: torch.cat(list(residuals(at).values())), candidates).norm(dim=0).nan_to_num(0, 0, 0)
    mass = (sizes + sizes.mean() + 1e-300).cumsum(0)
    chosen = torch.searchsorted(mass / mass[-1], sampler.strata(size)).clamp_max(len(mass) - 1)
    return sampler.equal(candidates[:, chosen])
