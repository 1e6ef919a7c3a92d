"""Two ways to write the Jin-Xin system q_t + v_x = 0, eps (v_t + a² q_x) = f(q) - v for a network.

Points are [t, x, then ranging constants; n]. All inputs, outputs and residuals are scaled by the problem,
so that nothing depends on units. `speed` is the first a; it stays fixed, so that refreezing a never
changes the trained function.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from pinns.ansatz.ripples import CELLS, Ripples
from pinns.numerics.devices import on_device_of
from pinns.numerics.jets import Jet
from pinns.numerics.networks import MLP
from pinns.problems.constants import Constants, Named
from pinns.problems.laws.edges import Edge
from pinns.problems.laws.probing import linspace
from pinns.problems.laws.problem import Problem


class Form(nn.Module):
    scale: Tensor
    typical: Tensor
    net: MLP

    def __init__(self, problem: Problem, constants: Constants, speed: float) -> None:
        super().__init__()
        self.problem, self.speed, self.extent = problem, speed, problem.extent(speed)
        self.features = constants.features  # a method, so that the constants' weights are not saved twice
        x, others = linspace(*self.extent, 257), constants.extremes()[1:]
        self.varying = any(not problem.data(x, dict(c)).equal(problem.data(x, problem.nominal)) for c in others)
        self.register_buffer("scale", problem.scale.clone(), persistent=False)
        self.register_buffer("typical", problem.data(linspace(*self.extent, 64), problem.nominal).mean(1, True), False)

    def state(self, points: Tensor, c: Named) -> Tensor:
        """q [variables, n]."""
        raise NotImplementedError

    def transport(self, points: Tensor, c: Named) -> Tensor:
        """v [variables, n], the relaxed flux."""
        raise NotImplementedError

    def interior(self, points: Tensor, c: Named, epsilon: float, speed: float) -> dict[str, Tensor]:
        raise NotImplementedError

    def edges(self, points: Tensor, c: Named) -> Tensor:
        """The misfit at points on either end of the extent."""
        problem, (t, x), q = self.problem, points[:2], self.state(points, c)
        on_left = x < sum(self.extent) / 2
        if problem.periodic:
            across = torch.cat([points[:1], sum(self.extent) - x[None], points[2:]])
            flow = (self.transport(points, c) - self.transport(across, c)) / self.speed
            return torch.cat([q - self.state(across, c), flow]) / self.scale.repeat(2, 1)

        def misfit(edge: Edge) -> Tensor:
            if edge.kind == "wall":  # as in a mirror: no momentum, and no flux of what is not momentum
                return torch.where(on_device_of(q, problem.parity) < 0, q, self.transport(points, c) / self.speed)
            return q - (problem.data(x, c) if edge.kind == "open" else problem.outside(edge, q, t, c))

        left, right = problem.edges
        return (misfit(left) if left == right else torch.where(on_left, misfit(left), misfit(right))) / self.scale

    def _along_x(self, points: Tensor) -> tuple[Jet, Jet]:
        zero = torch.zeros_like(points[:1])
        return Jet(points[:1], (zero,)), Jet(points[1:2], (zero + 1,))

    def _unit(self, z: Jet, ends: tuple[float, float]) -> Jet:
        return (z - sum(ends) / 2) * (2 / (ends[1] - ends[0]))


class Classic(Form):
    """The network gives (q, v). The initial data are a penalty, and eps is constant in time."""

    def __init__(self, problem: Problem, constants: Constants, speed: float, width: int, depth: int) -> None:
        super().__init__(problem, constants, speed)
        self.net = MLP(2 + len(constants.ranges), 2 * len(self.scale), width, depth)

    def fields(self, t: Jet, x: Jet, points: Tensor, c: Named) -> tuple[Jet, Jet]:
        size = len(self.scale)
        out = self.net(
            self._unit(t, self.problem.t_range), self._unit(x, self.extent), t.constant(self.features(points))
        )
        flux = self.problem.flux(self.typical.expand(-1, points.shape[1]), c)
        return out[:size] * self.scale + self.typical, out[size:] * (self.scale * self.speed) + flux

    def state(self, points: Tensor, c: Named) -> Tensor:
        return self.fields(Jet(points[:1]), Jet(points[1:2]), points, c)[0].value

    def transport(self, points: Tensor, c: Named) -> Tensor:
        return self.fields(Jet(points[:1]), Jet(points[1:2]), points, c)[1].value

    def interior(self, points: Tensor, c: Named, epsilon: float, speed: float) -> dict[str, Tensor]:
        t, x = Jet.variables(points[:2])
        q, v = self.fields(t, x, points, c)
        (q_t, q_x), (v_t, v_x) = q.first, v.first
        relaxation = epsilon * (v_t + speed**2 * q_x) - self.problem.flux(q.value, c) + v.value
        time = self.problem.crossing / 8
        return {"conservation": (q_t + v_x) * time / self.scale, "relaxation": relaxation / (self.scale * self.speed)}

    def start(self, points: Tensor, c: Named) -> Tensor:
        data = self.problem.data(points[1], c)
        q, v = self.fields(Jet(points[:1]), Jet(points[1:2]), points, c)
        misfits = q.value - data, (v.value - self.problem.flux(data, c)) / self.speed
        return torch.cat([misfit / self.scale for misfit in misfits])


class Potential(Form):
    """The network gives psi, with q = psi_x and v = -psi_t, so that conservation is exact.

    psi = data + t N(t, x, fans) holds the initial data by construction. Each front at x_k adds the input
    tanh((x - x_k) / (a t)), and its corner is rounded over the same width in the data. eps grows in proportion to
    time, so there is no initial layer. Only derivatives of psi have a meaning here, not its value.
    """

    places: Tensor
    halves: Tensor
    jumps: Tensor
    level: Tensor

    def __init__(self, problem: Problem, constants: Constants, speed: float, width: int, depth: int) -> None:
        super().__init__(problem, constants, speed)
        places, halves = torch.tensor(problem.fronts, dtype=torch.float64).view(-1, 2, 1).unbind(1)
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("halves", halves, persistent=False)
        self.register_buffer("jumps", self._jumps(problem.nominal, 1), persistent=False)
        x = linspace(*self.extent, CELLS + 1)
        fine = torch.cat([linspace(*self.extent, 8 * CELLS + 1), problem.initial.knots, places[:, 0], x])
        fine = fine[(x[0] <= fine) & (fine <= x[-1])].unique()
        rest = self._rest((fine[1:] + fine[:-1]) / 2, problem.nominal, self.jumps)
        for at, half in problem.fronts if problem.inherited else []:  # an earlier window's layer becomes a jump again
            if (near := (fine[:-1] >= at - half) & (fine[1:] <= at + half)).any():
                rest[:, near] = (rest[:, near] @ fine.diff()[near] / fine.diff()[near].sum())[:, None]
        self.register_buffer("level", rest[:, rest.shape[1] // 2, None], persistent=False)
        potential = nn.functional.pad(((rest - self.level) * fine.diff()).cumsum(1), (1, 0))[
            :, torch.searchsorted(fine, x)
        ]
        flat = (potential.abs() < 1e-10 * self.scale * problem.length).all()
        self.ripples = None if flat else Ripples(x.numpy(), potential.numpy(), problem.periodic, speed)
        # Near a lone jump the solution depends on x/t alone, so t and x start with little say.
        self.gain = 0.2 if problem.lone else 1.0
        inputs = 2 + problem.periodic + len(places) + len(constants.ranges)
        self.net = MLP(inputs, len(self.scale), width, depth, corners=True)

    def _jumps(self, c: Named, points: int) -> Tensor:
        """[fronts, variables, points]."""
        sides = [
            [self.problem.data((at + sign * half).expand(points), c) for sign in (-1, 1)]
            for at, half in zip(self.places, self.halves, strict=True)
        ]
        return torch.stack([right - left for left, right in sides]) if sides else self.scale.new_zeros(0, 1, 1)

    def _rest(self, x: Tensor, c: Named, jumps: Tensor) -> Tensor:
        """The data without their fronts."""
        steps = torch.where(x >= self.places, 0.5, -0.5)
        if self.problem.periodic:
            steps = steps * torch.cos((x - self.places) * (math.pi / self.problem.length))
        return self.problem.data(x, c) - (jumps * steps[:, None]).sum(0)

    def _potential(self, t: Jet, x: Jet, points: Tensor, c: Named) -> Jet:
        problem, (start, end) = self.problem, self.problem.t_range
        elapsed = t.like([(t.value - start).clamp_min(1e-12 * problem.span), *t.channels[1:]])
        inputs, offset = [self._unit(t, (start, end)) * self.gain], x - self.places
        if problem.periodic:
            angle, half_angle = x * (2 * math.pi / problem.length), offset * (math.pi / problem.length)
            inputs += [angle.sin(), angle.cos()]
            offset = half_angle.sin() * (problem.length / math.pi)
        else:
            inputs.append(self._unit(x, self.extent) * self.gain)
        reach = elapsed * self.speed
        similarity = offset / reach
        # The corner |offset|, rounded so that what is left of it outside the fan is smooth in `fans`.
        fans, corners = similarity.tanh(), (2 * similarity.softplus(2.0) - similarity) * reach
        inputs += [(fans * half_angle.cos() if problem.periodic else fans) * 2, t.constant(self.features(points))]
        jumps = self._jumps(c, points.shape[1]) if self.varying else self.jumps
        psi = corners.linear(lambda corner: (corner[:, None] * jumps).sum(0) / 2) + x * self.level
        if self.ripples is not None:
            psi = psi + self.ripples(elapsed, x)
        if self.varying:
            psi = psi + self._shift(x, c, jumps)
        drift = problem.flux(self.typical.expand(-1, points.shape[1]), c)
        return psi + elapsed * (self.net(*inputs) * (self.scale * self.speed) - drift)

    def _shift(self, x: Jet, c: Named, jumps: Tensor) -> Jet:
        """What other constants than the nominal ones add to the data."""

        def slope(at: Tensor) -> Tensor:
            at = at.clamp(self.extent[0], math.nextafter(self.extent[1], -math.inf))
            return self._rest(at, c, jumps) - self._rest(at, self.problem.nominal, self.jumps)

        at, step = x.value[0], 1e-6 * self.problem.length
        found = slope(at)
        return x.chain(torch.zeros_like(found), found, lambda: (slope(at + step) - slope(at - step)) / (2 * step))

    def state(self, points: Tensor, c: Named) -> Tensor:
        return self._potential(*self._along_x(points), points, c).first[0]

    def transport(self, points: Tensor, c: Named) -> Tensor:
        t, x = Jet.variables(points[:2])
        return -self._potential(t, x, points, c).first[0]

    def interior(self, points: Tensor, c: Named, epsilon: float, speed: float) -> dict[str, Tensor]:
        t, x = Jet.variables(points[:2], curvature=(-1, 1))
        t = replace(t, first=(t.first[0] / speed, t.first[1]))  # derivatives by a t, so `wave` is psi_xx - psi_tt / a²
        psi_at, psi_x, wave = self._potential(t, x, points, c).channels[1:]
        viscosity = (points[0] - self.problem.t_range[0]) * (epsilon * speed**2 / self.problem.span)
        misfit = viscosity * wave - self.problem.flux(psi_x, c) - speed * psi_at
        return {"relaxation": misfit / (self.scale * self.speed)}
