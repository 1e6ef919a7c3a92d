"""Takes the measure of a field: the sizes of its variables and terms, and how far off it may be.

Nothing here depends on the units of a variable, a coordinate or an equation.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
import torch

from pinns.ansatz.fields.field import Estimate, Field, Scales
from pinns.numerics.splines import along, least_squares
from pinns.problems.equations.algebra import Symbol
from pinns.problems.equations.problem import Problem, restricted

# A variable's size is how far it varies, but at least these shares of:
OF_VALUE = 1e-2  # its value, which alone tells the size of a constant
OF_PEAK, OF_ODE_PEAK = 1e-3, 1e-12  # its largest size so far, lest a decay be followed for ever
OF_NEIGHBOURS = 1e-4  # the size at which it would match the other terms, lest rounding be taken for a solution
NUDGE = 1e-2  # of a size: couplings are taken this far from the state, where products such as u*u_x do not vanish


class Sample:
    """One relation, on the points of a field's exact quadrature. `at` fixes coordinates that it leaves free."""

    def __init__(
        self, problem: Problem, index: int, field: Field, known: dict[tuple, np.ndarray], at: dict[int, float]
    ) -> None:
        self.problem, self.relation = problem, problem.relations[index]
        place = self.relation.place | at
        self.grid = restricted([axis.exact_quadrature[0] for axis in field.axes], place)
        weights = [np.ones(1) if k in place else axis.exact_quadrature[1] for k, axis in enumerate(field.axes)]
        self.weights = reduce(np.multiply.outer, weights)
        self.owners = [problem.variables.index(symbol.of) for symbol in self.relation.symbols]
        self.state: dict[Symbol, np.ndarray] = {}
        for symbol, owner in zip(self.relation.symbols, self.owners, strict=True):
            key = (symbol.by, *place.items())
            if key not in known:
                known[key] = field.on_grid(self.grid, symbol.by)
            self.state[symbol] = known[key][owner]
        spans = [axis.high - axis.low for axis in field.axes]
        self.gentlest = np.array([math.prod(1 / spans[k] for k in symbol.by) for symbol in self.state])
        self.residual = problem.on_grid(self.relation.residual, self.grid, self.state)
        self._matching: dict[bytes, np.ndarray] = {}  # by the sizes of its own variables

    def mean(self, values: np.ndarray) -> float:
        """Of the magnitude, where it is finite."""
        return float(np.sum(self.weights * np.abs(values), where=np.isfinite(values)))

    def couplings(self, sizes: np.ndarray) -> np.ndarray:
        """The mean size of the residual's derivative by each symbol."""
        nudges = NUDGE * sizes[self.owners] * self.gentlest
        nudged = [torch.from_numpy(u + nudge) for u, nudge in zip(self.state.values(), nudges, strict=True)]
        mesh = torch.meshgrid(*map(torch.from_numpy, self.grid), indexing="ij")
        with torch.inference_mode(False), torch.enable_grad():
            state = {symbol: u.requires_grad_() for symbol, u in zip(self.state, nudged, strict=True)}
            residual = self.relation.residual(self.problem.scope(mesh, state)).sum() + 0 * nudged[0].sum()
            slopes = torch.autograd.grad(residual, nudged, materialize_grads=True)
        return np.array([self.mean(slope.numpy()) for slope in slopes])

    def matching_sizes(self, sizes: np.ndarray) -> np.ndarray:
        """For each variable, the size at which its terms would be as large as all terms are now; or infinity."""
        if (key := sizes[self.owners].tobytes()) not in self._matching:
            strengths = np.bincount(self.owners, self.couplings(sizes) * self.gentlest, len(sizes))
            total = strengths @ sizes + self.mean(self.residual)
            self._matching[key] = np.where(strengths * total > 0, total / strengths, np.inf)
        return self._matching[key]

    def imbalance(self, scales: Scales, couplings: Sequence[float]) -> float:
        least = np.array(scales.sizes)[self.owners] * self.gentlest
        terms = sum(c * (np.abs(u) + low) for c, u, low in zip(couplings, self.state.values(), least, strict=True))
        return self.mean(np.fmin(np.abs(self.residual) / (terms + 1e-300), 1))


class Gauge:
    def __init__(self, problem: Problem, field: Field, relations: Sequence[int]) -> None:
        self.field, self.of_peak = field, OF_PEAK if len(problem.system.box) > 1 else OF_ODE_PEAK
        self.problem = problem
        self.values = field.on_grid([axis.exact_quadrature[0] for axis in field.axes])
        self.weights = reduce(np.multiply.outer, [axis.exact_quadrature[1] for axis in field.axes])
        known: dict[tuple, np.ndarray] = {((),): self.values}
        self.samples = {index: Sample(problem, index, field, known, {}) for index in relations}

    @np.errstate(all="ignore")
    def scales(self, peaks: Sequence[float], least: Sequence[float] | float = 0.0) -> Scales:
        flat, weights = self.values.reshape(len(self.values), -1), self.weights.ravel()
        centres = flat @ weights
        spreads = np.sqrt((flat - centres[:, None]) ** 2 @ weights)
        sizes = np.max(
            [spreads, OF_VALUE * np.abs(centres), self.of_peak * np.array(peaks), 0 * spreads + least], axis=0
        )
        for _ in sizes:  # a variable that is still zero gets its size from those that drive it, link by link
            matching = np.min([sample.matching_sizes(sizes) for sample in self.samples.values()], axis=0)
            matching[np.isinf(matching)] = 0
            sizes = np.where(sizes > 0, np.maximum(sizes, OF_NEIGHBOURS * matching), matching)
            if sizes.all():
                break
        reached = np.maximum(peaks, sizes)
        sizes[sizes == 0] = 1  # nothing drives it, so any size will do
        couplings = {index: sample.couplings(sizes).tolist() for index, sample in self.samples.items()}
        return Scales(centres.tolist(), sizes.tolist(), reached.tolist(), couplings)

    @np.errstate(all="ignore")
    def estimate(self, peaks: Sequence[float]) -> Estimate:
        scales = self.scales(peaks)
        cells = [self._truncation(k, np.array(scales.sizes)) for k in range(len(self.field.axes))]
        shares = [axis.widths / (axis.high - axis.low) for axis in self.field.axes]
        totals = [math.sqrt(errors**2 @ share) for errors, share in zip(cells, shares, strict=True)]
        imbalance = max(self._judged(k).imbalance(scales, scales.couplings[k]) for k in self.samples)
        return Estimate([errors.tolist() for errors in cells], totals, imbalance, scales)

    def _judged(self, index: int) -> Sample:
        """A start may break a condition on a flux. Diffusion mends that at once, which no polynomial in time follows.

        So in the first window such a condition counts only at the end. After a noisy start, any change of the cells
        breaks it anew.
        """
        problem, field, sample = self.problem, self.field, self.samples[index]
        time, place = problem.time, sample.relation.place
        if time is None or not place or time in place:
            return sample
        if field.start > problem.box[time][0] and not problem.has_rough_start:
            return sample
        return Sample(problem, index, field, {}, {time: field.end})

    def _truncation(self, k: int, sizes: np.ndarray) -> np.ndarray:
        """For each cell of an axis, how much the field would change there if that axis had one degree less."""
        axis = self.field.axes[k]
        x, weights = axis.exact_quadrature
        lower = axis.changed(degree=axis.degree - 1).matrix(x)
        change = self.values - along(lower, least_squares(lower, weights, self.values, k + 1), k + 1)
        squares = np.moveaxis(change**2 * self.weights, k + 1, 1).reshape(len(sizes), axis.cells, -1).sum(2)
        return (np.sqrt(squares * (axis.high - axis.low) / axis.widths) / sizes[:, None]).max(0)
