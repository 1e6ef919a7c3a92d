"""A stated problem with its constants fixed, as functions of NumPy arrays.

This is what the moving form and the finite volumes both solve. States are [variables, n]; x and t are numbers or [n].
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pinns.errors import one_of, require
from pinns.numerics.scope import Scope
from pinns.problems.laws.builtin import Euler, ShallowWater
from pinns.problems.laws.law import Law, Names, by_quantity
from pinns.problems.laws.ramps import Ramps
from pinns.problems.laws.statement import DIFF_STEP, Statement

Place = Any  # a number, or an array [n]
SOURCE_FILMS = 30  # the least depth that a source is given: friction grows without bound at the tip of a front
NUDGE = 1e-7  # of a variable's size, for a forward difference


class Balance:
    def __init__(self, statement: Statement, constants: Mapping[str, float]) -> None:
        self.statement, self.x_range, self.t_end = statement, statement.x_range, statement.t_end
        self.length, self.periodic, self.size = statement.length, statement.periodic, len(statement.quantities)
        self.law = statement.law if statement.law.takes_arrays else _OnTensors(statement.law)
        self.on_arrays = replace(statement, law=self.law)
        self.constants: Names = {name: np.float64(value) for name, value in constants.items()}
        self._bare = statement.scope(self.constants, 0.0, 0.0)
        # What follows is set by the survey of the data.
        self.lower: np.ndarray | None = None  # [variables, 1]: where the flux stops being a number
        self.upper: np.ndarray | None = None
        self.dry: int | None = None  # the quantity that may vanish, as a depth does
        self.film = 0.0  # the least of it that the law is given
        self.flux_ramps = Ramps(np.zeros(0), 0)
        self.sizes = np.ones((self.size, 1))  # the magnitude of each quantity
        self.sourced: list[int] = []
        self.uniform = False  # whether the flux does without x
        self.linear = False  # whether it is linear in q too, with no source
        self.level_beyond = [False, False]  # for each open edge, whether `diff` is 0 beyond it

    def scope(self, x: Place, t: Place, step: Place | None = None) -> Scope:
        steps = self._bare.steps if step is None else {**self._bare.steps, "x": step}
        return Scope({**self._bare, "x": np.asarray(x), "t": np.asarray(t)}, self._bare.functions, steps)

    def ramp(self, name: str, ramps: Ramps) -> None:
        if len(ramps.places):
            self._bare.functions = {**self._bare.functions, name: ramps.of(self._bare.functions[name])}

    def inside(self, x: Place) -> Place:
        """Beyond an open edge the law goes on as it is there."""
        low, high = self.x_range
        if self.periodic:
            return low + (x - low) % self.length
        margin = DIFF_STEP * self.length
        return np.minimum(np.maximum(x, low + margin), high - margin)

    def initial(self, x: np.ndarray) -> np.ndarray:
        """The conserved quantities at x within the domain."""
        c = self.scope(x, 0 * x)
        return self.law.conserved(self.statement.initial(x, c), c)

    def hold(self, q: np.ndarray, films: float = 1) -> np.ndarray:
        """The nearest state on which the law is defined. A solver strays from these by its own error."""
        film = films * self.film
        if self.dry is not None and q[self.dry].min() < 2 * film:
            depth, q = np.maximum(q[self.dry], 0), q.copy()
            q[self.dry] = np.where(depth < 2 * film, film + depth**2 / (4 * film), depth)
        if self.lower is not None:
            q = np.maximum(q, self.lower)
        if self.upper is not None:
            q = np.minimum(q, self.upper)
        return q

    def flux(self, q: np.ndarray, x: Place, t: Place) -> np.ndarray:
        held = self.hold(q)
        state = self.law.without_tension(held) if isinstance(self.law, Euler) else held
        if self.uniform:
            found = self.law.flux(state, self.scope(x, t))
        else:
            found = self.flux_ramps.blend(lambda x: self.law.flux(state, self.scope(x, t)), self.inside(x))
        if held is q or self.dry is None:
            return found
        return found * self._wetness(q, held) ** 2

    def source(self, q: np.ndarray, x: Place, t: Place, half_width: Place | None = None) -> np.ndarray:
        """The rows in `sourced`. With `half_width`, a `diff` is the mean over a cell, which may not cross an edge."""
        (low, high), within = self.x_range, self.inside(x)
        if half_width is not None and not self.periodic:
            half_width = np.where(within == x, np.maximum(half_width, 1e-12 * self.length), DIFF_STEP * self.length)
        c = self.scope(within, t, half_width)
        if any(self.level_beyond):
            level = (self.level_beyond[0] & (x < low)) | (self.level_beyond[1] & (x > high))
            c.slope_weight = 1.0 - level
        held = self.hold(q, SOURCE_FILMS)
        found, rows = self.on_arrays.source(held, c), np.empty((len(self.sourced), q.shape[1]))
        for row, k in zip(rows, self.sourced, strict=True):
            row[:] = found[self.statement.quantities[k]]
            if held is not q and self.dry not in (None, k):  # rain falls on a dry bed too, but no force acts there
                row *= self._wetness(q, held)
        return rows

    def _wetness(self, q: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Below twice the film, fluxes and forces fall smoothly with the depth to zero."""
        return np.maximum(q[self.dry], 0) / held[self.dry]

    def linearised(
        self, function: Callable[..., np.ndarray], q: np.ndarray, *places: Place
    ) -> tuple[np.ndarray, np.ndarray]:
        """function(q, *places) [rows, n], and its derivative by q [rows, variables, n], from one call."""
        m, n = q.shape
        states = np.empty((m, m + 1, n))
        states[:], nudges = q[:, None], NUDGE * self.sizes
        for k in range(m):
            states[k, k + 1] += nudges[k]
        tiled = [np.concatenate([place] * (m + 1)) if np.ndim(place) else place for place in places]
        found = function(states.reshape(m, -1), *tiled).reshape(-1, m + 1, n)
        return found[:, 0], (found[:, 1:] - found[:, :1]) / nudges

    def jacobians(self, q: np.ndarray, x: Place, t: Place) -> np.ndarray:
        """f'(q) as matrices [n, variables, variables]."""
        return self.linearised(self.flux, q, x, t)[1].transpose(2, 0, 1)

    def speeds(self, q: np.ndarray, x: Place, t: Place) -> tuple[np.ndarray, np.ndarray]:
        """The slowest and the fastest wave speed [n]."""
        if isinstance(self.law, ShallowWater | Euler):
            return self.law.speeds(self.hold(q), self.scope(x if self.uniform else self.inside(x), t))
        matrices = self.jacobians(self.hold(q), x, t)
        if self.size == 1:
            return matrices[:, 0, 0], matrices[:, 0, 0]
        if self.size == 2:
            (a, b), (c, d) = matrices.transpose(1, 2, 0)
            mean, half = (a + d) / 2, np.sqrt(np.abs((a - d) ** 2 / 4 + b * c))
            return mean - half, mean + half
        speeds = np.linalg.eigvals(np.nan_to_num(matrices, nan=0, posinf=0, neginf=0)).real
        return speeds.min(1), speeds.max(1)

    def find_sourced(self, q: np.ndarray, x: np.ndarray) -> None:
        names = self.on_arrays.source(q, self.scope(x, 0 * x))
        for name in names:
            one_of(
                f"conserved quantity in {type(self.statement.law).__name__}.source:", name, self.statement.quantities
            )
        self.sourced = [k for k, name in enumerate(self.statement.quantities) if name in names]


class _OnTensors(Law):
    """A law that is written for tensors, called with arrays."""

    def __init__(self, law: Law) -> None:
        self.law, self.variables, self.quantities, self.positive = law, law.variables, law.quantities, law.positive

    def flux(self, q: np.ndarray, c: Names) -> np.ndarray:
        found = self._call(self.law.flux, q, c)
        require(found.shape == q.shape, f"law: flux must return {len(q)} rows of values, one for each variable")
        return found.numpy()

    def source(self, q: np.ndarray, c: Names) -> dict[str, np.ndarray]:
        return {name: np.asarray(row) for name, row in by_quantity(self._call(self.law.source, q, c)).items()}

    def conserved(self, values: np.ndarray, c: Names) -> np.ndarray:
        return self._call(self.law.conserved, values, c).numpy()

    def primitive(self, q: np.ndarray, c: Names) -> np.ndarray:
        return self._call(self.law.primitive, q, c).numpy()

    def _call(self, method: Callable[..., Any], q: np.ndarray, c: Any) -> Any:
        def tensor(value: Place) -> torch.Tensor:
            return torch.tensor(value, dtype=torch.float64).expand(q.shape[1])

        values = {name: tensor(value) if name in ("x", "t") else float(value) for name, value in c.items()}
        scope = Scope(values, c.functions, {axis: tensor(step) for axis, step in c.steps.items()})
        scope.slope_weight = tensor(c.slope_weight)
        with torch.no_grad():
            return method(torch.tensor(q), scope)
