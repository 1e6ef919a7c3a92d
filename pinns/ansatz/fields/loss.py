"""The residuals of a window. Each is divided by the size of its terms, and so reads as a relative error."""

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce

import torch
from torch import Tensor

from pinns.ansatz.fields.field import Field, SplineField
from pinns.numerics import splines
from pinns.problems.equations.problem import Problem
from pinns.training.local import LocalProblem, Patch, by_cell
from pinns.training.objective import Batch, Points
from pinns.training.ranks import Ranks

INTERIOR, HAND_OVER = "interior", "hand-over"
CONDITION_WEIGHT = 10.0  # on its residual. An error in a condition spreads, whereas those inside mostly cancel


class Group:
    """The relations that hold in one place."""

    def __init__(self, problem: Problem, field: Field, indices: Sequence[int]) -> None:
        self.problem, self.field = problem, field
        self.relations = [problem.relations[index] for index in indices]
        self.couplings = [field.scales.couplings[index] for index in indices]
        self.place = self.relations[0].place
        self.symbols = sorted({symbol for relation in self.relations for symbol in relation.symbols})
        self.wanted = sorted({symbol.by for symbol in self.symbols})

    def __call__(self, points: Tensor) -> Tensor:
        """[relations, n]."""
        return self.residuals(points, self.field(points, self.wanted)) * self.weights(points)

    def residuals(self, points: Tensor, state: Tensor) -> Tensor:
        """As they are written, from the state [variables, wanted, n]."""
        problem = self.problem
        rows = [variable.unbind() for variable in state.unbind()]
        named = {each: rows[problem.variables.index(each.of)][self.wanted.index(each.by)] for each in self.symbols}
        scope = problem.scope(points.unbind(), named)
        return torch.stack([relation.residual(scope) for relation in self.relations])

    @torch.no_grad()
    def weights(self, points: Tensor) -> Tensor:
        lengths, rows = self.field.lengths(points), []
        sizes = dict(zip(self.problem.variables, self.field.scales.sizes, strict=True))
        for relation, couplings in zip(self.relations, self.couplings, strict=True):
            terms = torch.zeros_like(points[0])
            for symbol, coupling in zip(relation.symbols, couplings, strict=True):
                terms += coupling * sizes[symbol.of] / math.prod(lengths[axis] for axis in symbol.by)
            rows.append(torch.where(terms > 0, 1 / terms, 1))
        return torch.stack(rows) * (CONDITION_WEIGHT if self.place else 1)

    def patch(self, points: Points) -> Patch:
        axes = self.field.axes
        cells = [axis.cell_of(x) for axis, x in zip(axes, points.at, strict=True)]
        flat = reduce(lambda total, k: total * axes[k].cells + cells[k], range(1, len(axes)), cells[0])
        members, real = by_cell(flat)
        at = points.at[:, members.flatten()]
        weights = self.weights(at) * (points.weight[members] * real).sqrt().flatten()
        basis = splines.products(axes, at, [cell[members.flatten()] for cell in cells], self.wanted)
        columns = splines.acting(axes, [cell[members[:, 0]] for cell in cells])
        residuals, slopes = partial(self._by_cell, at, weights), partial(self._slopes, at, weights)
        return Patch(columns, basis.unflatten(0, members.shape), residuals, slopes)

    def _by_cell(self, at: Tensor, weights: Tensor, state: Tensor) -> Tensor:
        rows = self.residuals(at, state.flatten(0, 1).permute(2, 1, 0)) * weights
        return rows.T.unflatten(0, state.shape[:2])

    def _slopes(self, at: Tensor, weights: Tensor, state: Tensor) -> Tensor:
        """Each relation gets a copy of its symbols, so that one backward pass serves them all."""
        problem, flat = self.problem, state.detach().flatten(0, 1)
        copies, total = {}, flat.new_zeros(())
        with torch.enable_grad():
            for row, relation in enumerate(self.relations):
                own = {}
                for symbol in relation.symbols:
                    variable, by = problem.variables.index(symbol.of), self.wanted.index(symbol.by)
                    own[symbol] = copies[row, variable, by] = flat[:, by, variable].clone().requires_grad_()
                total = total + relation.residual(problem.scope(at.unbind(), own)) @ weights[row]
        found = flat.new_zeros(len(flat), len(self.relations), len(problem.variables), len(self.wanted))
        slopes = torch.autograd.grad(total, list(copies.values()), materialize_grads=True)
        for place, slope in zip(copies, slopes, strict=True):
            found[:, *place] = slope.nan_to_num(0, 0, 0)
        return found.flatten(1, 2).unflatten(0, state.shape[:2])


def groups_of(problem: Problem, field: Field) -> dict[str, Group]:
    """By the name of their place."""
    indices: dict[str, list[int]] = {}
    for index in field.scales.couplings:
        place = sorted(problem.relations[index].place.items())
        name = ", ".join(f"{problem.system.coordinates[axis]} = {value:.12g}" for axis, value in place)
        indices.setdefault(name or INTERIOR, []).append(index)
    return {name: Group(problem, field, own) for name, own in indices.items()}


def hand_over(problem: Problem, before: Field, field: Field, points: Tensor) -> Tensor:
    """How far a network of the user's starts from where the window before it ended."""
    assert problem.time is not None
    orders = problem.posing.orders.values()
    wanted = [(problem.time,) * order for order in range(max(orders))]
    gaps, pace = field(points, wanted) - before(points, wanted), field.lengths(points)[problem.time]
    rows = []
    for gap, size, order in zip(gaps, field.scales.sizes, orders, strict=True):
        rows += [gap[k] * pace**k / size for k in range(order)]
    return CONDITION_WEIGHT * torch.stack(rows)


def local_problem(field: SplineField, groups: Mapping[str, Group], batch: Batch, ranks: Ranks) -> LocalProblem:
    patches = [groups[name].patch(points) for name, points in batch.items() if len(points.weight)]
    device, variables = field.first.device, len(field.first)
    units = torch.from_numpy(splines.narrow_numbering(field.axes).ravel()).to(device)
    cells = torch.meshgrid(*(torch.arange(axis.cells, device=device) for axis in field.axes), indexing="ij")
    together = units[splines.acting(field.axes, [cell.flatten() for cell in cells])]
    bandwidth = variables * (int((together.amax(1) - together.amin(1)).max()) + 1) - 1
    numbers = units * variables + torch.arange(variables, device=device)[:, None]
    return LocalProblem(patches, field.first, field.reach, numbers, bandwidth, ranks)
