"""What the deep forms share. Each writes the Jin-Xin system q_t + v_x = 0, eps (v_t + a² q_x) = f(q) - v for a network.

Points are [t, x, then ranging constants; n]. All inputs, outputs and residuals are scaled, so that nothing depends on
units. The scales are derived once and saved, since the trained function depends on them.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from pinns.ansatz.network import Description
from pinns.ansatz.timeline import Window
from pinns.numerics.devices import on_device_of
from pinns.numerics.jets import Jet
from pinns.problems.constants import Constants, Named
from pinns.problems.laws.edges import Edge
from pinns.problems.laws.fence import Fence
from pinns.problems.laws.fronts import Front
from pinns.problems.laws.probing import linspace
from pinns.problems.laws.problem import Problem


@dataclass(frozen=True)
class Scales:
    speed: float  # the first a. It stays fixed, so that refreezing a never changes the trained function
    change: Tensor  # [variables, 1], the size of changes in q
    typical: Tensor  # [variables, 1], the mean of the data
    crossing: float  # the time in which waves do their work
    extent: tuple[float, float]  # the domain, with each open edge moved out to where no wave arrives
    fronts: list[Front]
    fence: Fence
    lone_jump: bool  # whether the data are one jump between two states
    varying: bool  # whether the data depend on constants that are unknown or range

    @classmethod
    def derive(cls, problem: Problem, constants: Constants, delta: float) -> Self:
        speed = (1 + delta) * problem.speed
        extent = problem.extent(speed)
        x = linspace(*extent, 257)
        nominal = problem.data(x, problem.nominal)
        return cls(
            speed=speed,
            change=problem.scale.clone(),
            typical=problem.data(linspace(*extent, 64), problem.nominal).mean(1, keepdim=True),
            crossing=problem.crossing,
            extent=extent,
            fronts=list(problem.fronts),
            fence=problem.fence,
            lone_jump=problem.lone,
            varying=any(not problem.data(x, dict(c)).equal(nominal) for c in constants.extremes()[1:]),
        )

    def saved(self) -> dict[str, Any]:
        return vars(self) | {"fronts": [tuple(front) for front in self.fronts], "fence": vars(self.fence)}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "fronts": [Front(*front) for front in saved["fronts"]],
            "fence": Fence(**saved["fence"]),
        }
        return cls(**saved | typed)


@dataclass(frozen=True)
class Inheritance:
    """The state in which the window before ended."""

    table: Tensor  # [x, then the law's variables; n]
    support: tuple[float, float]


class Relaxation(Window):
    """`problem` is the law on this window alone, with any `inheritance` as its data."""

    kind: ClassVar[str]
    scale: Tensor
    typical: Tensor
    net: nn.Module

    def __init__(
        self,
        problem: Problem,
        constants: Constants,
        scales: Scales,
        network: Description,
        inheritance: Inheritance | None = None,
    ) -> None:
        super().__init__()
        self.problem, self.scales, self.network, self.inheritance = problem, scales, network, inheritance
        self.start, self.end = problem.t_range
        self.speed, self.extent = scales.speed, scales.extent
        self.features = constants.features  # a method, so that the constants' weights are not saved twice
        self.register_buffer("scale", scales.change.clone(), persistent=False)
        self.register_buffer("typical", scales.typical.clone(), persistent=False)

    @staticmethod
    def default_network(scales: Scales, has_ranges: bool, width: int | None, depth: int) -> Description:
        raise NotImplementedError

    def state(self, points: Tensor, c: Named) -> Tensor:
        """q [variables, n]."""
        raise NotImplementedError

    def transport(self, points: Tensor, c: Named) -> Tensor:
        """v [variables, n], the relaxed flux."""
        raise NotImplementedError

    def interior(self, points: Tensor, c: Named, epsilon: float, speed: float) -> dict[str, Tensor]:
        raise NotImplementedError

    def emphasis(self, points: Tensor, c: Named) -> Tensor:
        """The share [n] of its weight that the squared residual keeps at each point."""
        return torch.ones_like(points[0])

    def flux(self, q: Tensor, c: Named) -> Tensor:
        return self.problem.law.flux(self.scales.fence.hold(q), c)

    def typical_flux(self, points: Tensor, c: Named) -> Tensor:
        """It counts as constant in x and t, so it is taken at one place and time."""
        middle = points.new_full((), sum(self.problem.x_range) / 2)
        return self.flux(self.typical.expand(-1, points.shape[1]), self.problem.at(c, middle))

    def edges(self, points: Tensor, c: Named) -> Tensor:
        """The misfit at points on either end of the extent."""
        q = self.state(points, c)
        if self.problem.periodic:
            across = torch.cat([points[:1], sum(self.extent) - points[1:2], points[2:]])
            flow = (self.transport(points, c) - self.transport(across, c)) / self.speed
            return torch.cat([q - self.state(across, c), flow]) / self.scale.repeat(2, 1)
        left, right = self.problem.edges
        misfit = self._misfit(left, q, points, c)
        if right != left:
            on_left = points[1] < sum(self.extent) / 2
            misfit = torch.where(on_left, misfit, self._misfit(right, q, points, c))
        return misfit / self.scale

    def _misfit(self, edge: Edge, q: Tensor, points: Tensor, c: Named) -> Tensor:
        if edge.kind == "wall":  # as in a mirror: no momentum, and no flux of what is not momentum
            is_momentum = on_device_of(q, self.problem.parity) < 0
            return torch.where(is_momentum, q, self.transport(points, c) / self.speed)
        if edge.kind == "open":
            return self.far_misfit(q, points, c) if self.problem.sourced else q - self.problem.data(points[1], c)
        if edge.kind == "conditions":
            return self._conditions(edge, q, c)
        return q - self.problem.outside(edge, q, points[0], c)

    def far_misfit(self, q: Tensor, points: Tensor, c: Named) -> Tensor:
        """Far beyond an open edge, only the source changes the data."""
        raise NotImplementedError

    def _conditions(self, edge: Edge, q: Tensor, c: Named) -> Tensor:
        """The change of q that would meet them."""
        statement, q = self.problem.statement, self.scales.fence.hold(q)
        values, rows = statement.named(q, c), list(0 * q)
        for name, formula in edge.formulas.items():
            names = statement.quantities if name in statement.quantities else statement.law.variables
            k = names.index(name)
            given = torch.stack([formula(values) if other == name else values[other] for other in names])
            rows[k] = q[k] - (given if names == statement.quantities else statement.law.conserved(given, c))[k]
        return torch.stack(rows)

    def settings(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "interval": (self.start, self.end),
            "scales": self.scales.saved(),
            "network": self.network,
            "inheritance": self.inheritance and vars(self.inheritance),
        }


def to_unit(z: Jet, ends: tuple[float, float]) -> Jet:
    """z, with these ends at -1 and 1."""
    return (z - sum(ends) / 2) * (2 / (ends[1] - ends[0]))
