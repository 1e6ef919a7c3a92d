"""A law with its data and edges on one span of time, and the scales that follow from them."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from pinns.errors import require
from pinns.numerics.devices import on_device_of
from pinns.numerics.scope import Scope
from pinns.problems.constants import Named
from pinns.problems.laws.balance import Balance
from pinns.problems.laws.edges import Edge
from pinns.problems.laws.fence import Fence
from pinns.problems.laws.fronts import CELLS, find_fronts
from pinns.problems.laws.initial import Initial
from pinns.problems.laws.law import wave_speeds
from pinns.problems.laws.probing import find_fence, find_sizes, has_contact, linspace
from pinns.problems.laws.statement import Statement
from pinns.problems.laws.states import require_sound
from pinns.problems.laws.survey import Survey


class Problem:
    """`settings` are values of the constants that span all in use; the first is the nominal one.

    `initial` is defined on `support`, which is wider than `x_range` if it comes from an earlier window.
    """

    def __init__(
        self,
        statement: Statement,
        initial: Initial,
        t_range: tuple[float, float],
        settings: Sequence[dict[str, float]],
        support: tuple[float, float] | None = None,
    ) -> None:
        law, edges, x_range = statement.law, statement.edges, statement.x_range
        self.law, self.initial, self.edges, self.x_range, self.t_range = law, initial, edges, x_range, t_range
        self.statement = statement
        self.support, self.nominal = support or x_range, dict[str, Tensor | float](settings[0])
        self.length, self.span = x_range[1] - x_range[0], t_range[1] - t_range[0]
        self.periodic = edges[0].kind == "periodic"
        given = [(self._given_states(dict(c)), dict[str, Tensor | float](c)) for c in settings]
        survey = Survey(Balance(statement, settings[0]))
        self.parity = torch.from_numpy(survey.parity)
        bounds = find_fence(partial(law.flux, c=self.at(self.nominal)), torch.cat([q for q, _ in given], 1))
        if any(edge.kind == "wall" for edge in edges):
            given = [(torch.cat([q, self.parity * q], 1), c) for q, c in given]
        states = given[0][0]
        mass_first = law.variables[0] in law.positive and law.primitive(states, self.at(self.nominal))[0].equal(
            states[0]
        )
        self.fence = Fence(bounds, self.least, mass_first)
        sizes = [find_sizes(partial(self.flux, c=c), q, 1e-6 * self.length / self.span) for q, c in given]
        self.speed, speeds = max(each.speed for each in sizes), torch.cat([each.given_speeds for each in sizes])
        self.slowest, self.quickest = float(speeds.min()), float(speeds.max())
        # The spread of wave speeds as a share of the largest; a system's is that between its families.
        self.contrast = min(max(0.1, (self.quickest - self.slowest) / self.speed), 1.0)
        self.scale = torch.stack([each.scale for each in sizes]).amax(0)
        self.still = all((q == q[:, :1]).all() for q, _ in given)
        self._widen_sizes(survey)
        profiles = [partial(self._scaled_data, c=c) for _, c in given]
        self.fronts = find_fronts(profiles, self.support, initial.breaks, self.periodic)
        self.crossing = min(self.span, self.length / self.speed)  # the time in which waves do their work
        # A Riemann problem: one jump between two states.
        two_states = given[0][0].unique(dim=1).shape[1] <= 2
        self.lone = two_states and len(self.fronts) == 1 and not self.periodic

    def _widen_sizes(self, survey: Survey) -> None:
        """The given states do not show what a source, a flux that changes, or conditions at an edge bring about."""
        balance, edges = survey.balance, self.edges
        self.sourced = balance.sourced
        self.driven = bool(balance.sourced) or not balance.uniform or survey.flux_changes_in_time
        if self.driven or any(edge.kind == "conditions" for edge in edges):
            self.speed, self.still = max(self.speed, survey.speed), False
            self.slowest, self.quickest, self.contrast = -self.speed, self.speed, 1.0
            self.scale = torch.from_numpy(survey.scale)

    def at(self, c: Named, x: Tensor | None = None, t: Tensor | None = None) -> Named:
        """The constants with x, t and the functions. By default they are those of `c`, or else the start's middle."""
        if isinstance(c, Scope) and x is None:
            return c
        if x is None:
            x = torch.tensor(sum(self.x_range) / 2, dtype=torch.float64)
        return self.statement.scope(
            c, self.statement.inside(x), torch.full_like(x, self.t_range[0]) if t is None else t
        )

    def flux(self, q: Tensor, c: Named) -> Tensor:
        return self.law.flux(self.fence.hold(q), self.at(c))

    def source(self, q: Tensor, c: Named) -> Tensor:
        found = self.statement.source(self.fence.hold(q), c)
        return torch.stack([found.get(name, 0) + torch.zeros_like(q[0]) for name in self.statement.quantities])

    def fastest(self, q: Tensor, c: Named) -> float:
        return float(wave_speeds(partial(self.flux, c=c), q).abs().max())

    def data(self, x: Tensor, c: Named) -> Tensor:
        """The conserved initial state [variables, n] on the whole line, edges included."""
        low, high = self.support
        if self.periodic:
            x = torch.where((x < low) | (x >= high), low + (x - low) % (high - low), x)
        c = self.at(c, x)
        q = self.law.conserved(self.initial(x.clamp(low, math.nextafter(high, low)), c), c)
        for edge, beyond in zip(self.edges, (x < low, x >= high), strict=True):
            if edge.kind in ("wall", "inflow"):
                q = torch.where(beyond, self.outside(edge, q, torch.full_like(x, self.t_range[0]), c), q)
        return q

    def outside(self, edge: Edge, inside: Tensor, t: Tensor, c: Named) -> Tensor:
        """The state beyond a wall or an inflow."""
        if edge.kind == "wall":
            return on_device_of(inside, self.parity) * inside
        t = t.clamp_max(self.t_range[1])
        c = self.at(c, torch.full_like(t, self.x_range[edge is self.edges[1]]), t)
        return self.law.conserved(edge.values(t, c), c)

    def extent(self, speed: float) -> tuple[float, float]:
        """The domain, with each open edge moved out to where no wave arrives."""
        x = linspace(*self.support, 4097)
        q = self.data(x, self.nominal)
        varies = ((q.diff() / self.scale).abs() > 1e-9).any(0)
        active = [*x[:-1][varies].tolist(), *x[1:][varies].tolist(), *(at for at, _ in self.fronts)]
        active += [at for at, edge in zip(self.support, self.edges, strict=True) if self.driven or edge.formulas]
        (low, high), leftward, rightward = self.x_range, speed, speed
        # A scalar law makes no new states, so its speeds are known; the rest allows for diffusion.
        if len(q) == 1 and not self.driven:
            leftward, rightward = (max(0, way) + speed - self.speed for way in (-self.slowest, self.quickest))
        if active and self.edges[0].kind == "open":
            low = min(low, min(active) - leftward * self.span)
        if active and self.edges[1].kind == "open":
            high = max(high, max(active) + rightward * self.span)
        return low, high

    def finest_epsilon(self) -> float:
        """An epsilon that leaves a relative L1 error of about 1e-4 or less."""
        q = self.data(linspace(*self.support, 33), self.nominal)
        if has_contact(partial(self.flux, c=self.nominal), q, self.scale, self.speed):
            return self.crossing * 2e-7
        return self.crossing * (self.contrast * (1.5e-5 if len(q) == 1 else 5e-6))

    def _scaled_data(self, x: Tensor, c: Named) -> Tensor:
        return self.data(x, c) / self.scale

    def _given_states(self, c: Named) -> Tensor:
        """A sample of the initial and inflow states, with their extremes."""
        (_, states), (values, fine) = self._given_values(c, 512), self._given_values(c, CELLS)
        self.least = (1e-3 * values.amin(1)).tolist()
        extremes = fine[:, torch.cat([values.argmin(1), values.argmax(1)])]
        return torch.cat([states[:, :: 1 + states.shape[1] // 2000], extremes], 1)

    def _given_values(self, c: Named, cells: int) -> tuple[Tensor, Tensor]:
        """In the law's variables, checked; and as conserved quantities."""
        law, (low, high), knots = self.law, self.support, self.initial.knots
        x = torch.cat([linspace(low, high, cells + 1), knots, knots.nextafter(linspace(low, low, 1))])
        x, t = x.clamp(low, math.nextafter(high, low)), linspace(*self.t_range, cells // 2 + 1)
        sources = [("initial", "x", x, self.at(c, x), self.initial(x, self.at(c, x)))]
        for edge, place in zip(self.edges, self.x_range, strict=True):
            if edge.kind == "inflow":
                there = self.at(c, torch.full_like(t, place), t)
                sources.append(("boundary", "t", t, there, edge.values(t, there)))
        for label, axis, at, _, values in sources:
            require_sound(label, law.variables, values.numpy(), axis, at.numpy(), law.positive)
            for name, row in zip(law.variables, values, strict=True):
                require(name not in law.positive or row.max() > 0, f"{label}: {name} is zero everywhere")
        states = [law.conserved(values, there) for *_, there, values in sources]
        return torch.cat([values for *_, values in sources], 1), torch.cat(states, 1)
