"""A law with its data and edges on one span of time, and the scales that follow from them."""

import itertools
import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from pinns.errors import InputError, require
from pinns.laws.edges import Edge
from pinns.laws.fronts import find_fronts
from pinns.laws.initial import Initial
from pinns.laws.law import Law, flux_jacobian, wave_speeds
from pinns.numerics.constants import Named


def linspace(low: float, high: float, size: int) -> Tensor:
    return torch.linspace(low, high, size, dtype=torch.float64)


class Problem:
    """`settings` are values of the constants that span all in use; the first is the nominal one.

    `initial` is defined on `support`, which is wider than `x_range` if it comes from an earlier window.
    """

    def __init__(
        self,
        law: Law,
        initial: Initial,
        edges: tuple[Edge, Edge],
        x_range: tuple[float, float],
        t_range: tuple[float, float],
        settings: Sequence[dict[str, float]],
        support: tuple[float, float] | None = None,
    ) -> None:
        self.law, self.initial, self.edges, self.x_range, self.t_range = law, initial, edges, x_range, t_range
        self.support, self.nominal = support or x_range, dict[str, Tensor | float](settings[0])
        self.length, self.span = x_range[1] - x_range[0], t_range[1] - t_range[0]
        self.periodic = edges[0].kind == "periodic"
        self.inherited = support is not None
        self.fence: tuple[Tensor, Tensor] | None = None
        self.parity = torch.ones(len(law.variables), 1, dtype=torch.float64)
        given = [(self._given_states(dict(c)), dict[str, Tensor | float](c)) for c in settings]
        self._fence(torch.cat([q for q, _ in given], 1))
        if any(edge.kind == "wall" for edge in edges):
            self.parity = self._find_parity(given[0][0])
            given = [(torch.cat([q, self.parity * q], 1), c) for q, c in given]
        measured = [self._measure(q, c) for q, c in given]
        self.speed, speeds = max(speed for speed, _, _ in measured), torch.cat([speeds for _, speeds, _ in measured])
        self.slowest, self.quickest = float(speeds.min()), float(speeds.max())
        # The spread of wave speeds as a share of the largest; a system's is that between its families.
        self.contrast = min(max(0.1, (self.quickest - self.slowest) / self.speed), 1.0)
        self.scale = torch.stack([scale for *_, scale in measured]).amax(0)
        self.still = all((q == q[:, :1]).all() for q, _ in given)
        self.fronts = find_fronts(self, [c for _, c in given])
        self.crossing, self.contact = min(self.span, self.length / self.speed), self._has_contact()
        # A Riemann problem: one jump between two states.
        two_states = given[0][0].unique(dim=1).shape[1] <= 2
        self.lone = two_states and len(self.fronts) == 1 and not self.periodic

    def flux(self, q: Tensor, c: Named) -> Tensor:
        return self.law.flux(self.fenced(q), c)

    def fenced(self, q: Tensor) -> Tensor:
        """q held inside the states on which the law is defined. A network strays from them while it learns."""
        return q.clamp(*(bound.to(q) for bound in self.fence)) if self.fence else q

    def primitive(self, q: Tensor, c: Named) -> Tensor:
        """The law's variables. Those that must be positive are; where almost nothing is left, velocities fade."""
        values, law = self.law.primitive(self.fenced(q), c), self.law
        rows = [q[0], *values[1:]] if law.variables[0] in law.positive else values
        named = zip(law.variables, rows, self.least, strict=True)
        return torch.stack([row.clamp_min(least) if name in law.positive else row for name, row, least in named])

    def fastest(self, q: Tensor, c: Named) -> float:
        return float(wave_speeds(partial(self.flux, c=c), q).abs().max())

    def data(self, x: Tensor, c: Named) -> Tensor:
        """The conserved initial state [variables, n] on the whole line, edges included."""
        low, high = self.support
        if self.periodic:
            x = torch.where((x < low) | (x >= high), low + (x - low) % (high - low), x)
        q = self.law.conserved(self.initial(x.clamp(low, math.nextafter(high, low)), c), c)
        for edge, beyond in zip(self.edges, (x < low, x >= high), strict=True):
            if edge.kind in ("wall", "inflow"):
                q = torch.where(beyond, self.outside(edge, q, torch.full_like(x, self.t_range[0]), c), q)
        return q

    def outside(self, edge: Edge, inside: Tensor, t: Tensor, c: Named) -> Tensor:
        """The state beyond a wall or an inflow."""
        if edge.kind == "wall":
            return self.parity.to(inside) * inside
        return self.law.conserved(edge.values(t.clamp_max(self.t_range[1]), c), c)

    def extent(self, speed: float) -> tuple[float, float]:
        """The domain, with each open edge moved out to where no wave arrives."""
        x = linspace(*self.support, 4097)
        q = self.data(x, self.nominal)
        varies = ((q.diff() / self.scale).abs() > 1e-9).any(0)
        active = [*x[:-1][varies].tolist(), *x[1:][varies].tolist(), *(at for at, _ in self.fronts)]
        active += [at for at, edge in zip(self.support, self.edges, strict=True) if edge.kind == "inflow"]
        (low, high), leftward, rightward = self.x_range, speed, speed
        if len(q) == 1:  # a scalar law makes no new states, so its speeds are known; the rest allows for diffusion
            leftward, rightward = (max(0, way) + speed - self.speed for way in (-self.slowest, self.quickest))
        if active and self.edges[0].kind == "open":
            low = min(low, min(active) - leftward * self.span)
        if active and self.edges[1].kind == "open":
            high = max(high, max(active) + rightward * self.span)
        return low, high

    def finest_epsilon(self) -> float:
        """An epsilon that leaves a relative L1 error of about 1e-4 or less."""
        return self.crossing * (6e-7 if self.contact else self.contrast * (1.5e-5 if len(self.scale) == 1 else 5e-6))

    def _has_contact(self) -> bool:
        """Whether the speed of some wave does not change across it. Such a wave spreads as the root of epsilon."""
        flux, q = partial(self.flux, c=self.nominal), self.data(linspace(*self.support, 33), self.nominal).mean(1, True)
        speeds, waves = (part.real for part in torch.linalg.eig(flux_jacobian(flux, q)[0].nan_to_num(0, 0, 0)))
        nudged = wave_speeds(flux, q + 1e-3 * waves / (waves / self.scale).norm(dim=0))
        return bool((nudged - speeds[:, None]).abs().amin() < 1e-9 * self.speed)

    def _given_states(self, c: Named) -> Tensor:
        """The initial and inflow states, checked."""
        law, (low, high) = self.law, self.support
        x = torch.cat(
            [linspace(low, high, 513), self.initial.knots, self.initial.knots.nextafter(linspace(low, low, 1))]
        )
        x, t = x.clamp(low, math.nextafter(high, low)), linspace(*self.t_range, 257)
        sources = [("initial", "x", x, self.initial(x, c))]
        sources += [("boundary", "t", t, edge.values(t, c)) for edge in self.edges if edge.kind == "inflow"]
        for label, axis, at, values in sources:
            for name, row in zip(law.variables, values, strict=True):
                for k in (~row.isfinite() | ((row < 0) & (name in law.positive))).nonzero()[:1, 0]:
                    fault = "is negative" if row[k].isfinite() else "is not a finite number"
                    raise InputError(f"{label}: {name} = {row[k]:g} at {axis} = {at[k]:g} {fault}")
                require(name not in law.positive or row.max() > 0, f"{label}: {name} is zero everywhere")
        values = torch.cat([values for *_, values in sources], 1)
        self.least = (1e-3 * values.amin(1)).tolist()
        extreme = torch.cat([values.argmin(1), values.argmax(1)])
        return law.conserved(torch.cat([values[:, :: 1 + values.shape[1] // 2000], values[:, extreme]], 1), c)

    def _fence(self, q: Tensor) -> None:
        """Bound each variable on the sides where the flux stops being a number."""
        lower, upper = torch.full_like(q[:, :1], -math.inf), torch.full_like(q[:, :1], math.inf)
        for k, row in enumerate(q):
            least, most = float(row.min()), float(row.max())
            size = max(most - least, abs(most), abs(least))

            def fails(low: float, high: float, k: int = k) -> bool:
                states = q[:, row.argmax(), None].repeat(1, 66)  # noqa: B023
                states[k] = torch.cat([linspace(low, high, 65), linspace(0, 0, 1).clamp(low, high)])
                return not self.law.flux(states, self.nominal).isfinite().all()

            if fails(least - 1.5 * size, least):
                above_zero = least >= 0 and len(q) > 1 and not fails(1e-3 * most, most)
                lower[k] = min(1e-3 * most, least / 10 or math.inf) if above_zero else least
            if fails(most + 1e-9 * size, most + size):
                upper[k] = most
        if lower.isfinite().any() or upper.isfinite().any():
            self.fence = lower, upper

    def _find_parity(self, q: Tensor) -> Tensor:
        """The signs that a mirror gives to the variables: f(Sq) = -S f(q)."""
        q = q[:, :: 1 + q.shape[1] // 8]
        q = q + 0.1 * q.abs().max() * linspace(0.5, 1, len(q))[:, None]
        for signs in itertools.product([1.0, -1.0], repeat=len(q)):
            parity = q.new_tensor(signs)[:, None]
            if 1 in signs and torch.allclose(
                self.law.flux(parity * q, self.nominal), -parity * self.law.flux(q, self.nominal), atol=0
            ):
                return parity
        raise InputError(
            "boundary: a wall needs a law with a velocity or momentum to reflect, and this one has none. "
            "Give the value at that edge instead, such as {right: 1} for a red light in traffic"
        )

    def _measure(self, given: Tensor, c: Named) -> tuple[float, Tensor, Tensor]:
        """The largest wave speed, the given states' speeds [n, variables], and the size [variables, 1] of changes."""
        flux = partial(self.flux, c=c)
        q = linspace(float(given.min()), float(given.max()), 2001)[None] if len(given) == 1 else given
        if flux(q).shape != q.shape:
            raise InputError(f"law: flux must return {len(q)} rows of values, one for each variable")
        matrices, speeds = flux_jacobian(flux, q), wave_speeds(flux, q)
        undefined = ~(matrices.isfinite().all((1, 2)) & flux(q).isfinite().all(0))
        twisted = (speeds + 0j).imag.abs().amax(1) > 1e-4 * speeds.abs().max()
        for bad, fault in (
            (undefined, "has no finite flux or wave speed"),
            (twisted, "has complex wave speeds (it is not hyperbolic)"),
        ):
            for k in bad.nonzero()[:1, 0]:
                raise InputError(f"law {fault} at the state {[float(f'{v:.4g}') for v in q[:, k]]}")
        speed = max(float(speeds.abs().max()), 1e-6 * self.length / self.span)
        if len(q) > 1:  # waves make new states: take the mean state between each pair of extremes, twice
            q = q[:, torch.cat([q.argmin(1), q.argmax(1)])].unique(dim=1)
            for _ in range(2):
                left, right = q[:, torch.cartesian_prod(*[torch.arange(q.shape[1])] * 2).view(-1, 2).T].unbind(1)
                left, right = (side[:, :: 1 + side.shape[1] // 200] for side in (left, right))
                q = torch.cat([q, (left + right) / 2 - (flux(right) - flux(left)) / (2 * speed)], 1)
                speed = max(speed, min(self.fastest(q, c), 1.5 * speed))
        spread = (q.amax(1) - q.amin(1))[:, None]
        driven = (matrices.abs().mean(0) @ spread) / speed
        scale = torch.where(spread > 1e-9 * q.abs().amax(1, keepdim=True), spread, 0)
        if len(q) > 1:
            scale = torch.maximum(scale, driven / 10)
        size = q.abs().amax(1, keepdim=True)
        scale = torch.where(scale > 0, scale, torch.where(size > 0, size, 1))
        return speed, (speeds + 0j).real.sort(1).values, scale
