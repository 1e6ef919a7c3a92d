"""The potential form: the network gives psi, with q = psi_x and v = -psi_t, so that conservation is exact.

psi = data + t N(t, x, fans) holds the initial data by construction. The data are written as a sum of three parts: a
step at each front, a constant level, and a smooth rest. Each front at x_k also adds the input tanh((x - x_k) / (a t)),
and its corner in psi is rounded over that width. Epsilon grows in proportion to time, so there is no initial layer.
Only derivatives of psi have a meaning here, not its value.

With a source, q = psi_x + sigma, where the network also gives sigma, what the source has added: sigma_t = s.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from pinns.ansatz.fading import CELLS, FadingData
from pinns.ansatz.network import Description, make_network, mlp
from pinns.ansatz.relaxation import Inheritance, Relaxation, Scales, to_unit
from pinns.numerics.jets import Jet
from pinns.problems.constants import Constants, Named
from pinns.problems.laws.probing import linspace
from pinns.problems.laws.problem import Problem

WIDTH, LONE_JUMP_WIDTH, MORE_FOR_RANGES = 14, 12, 2
LONE_JUMP_GAIN = 0.2  # near a lone jump the solution depends on x/t alone, so t and x start with little say
SAMPLES = 8  # of the data in each cell, to integrate them
FLAT = 1e-10  # a smooth rest below this share of the scale is rounding
SOURCE_TIME = 0.03  # of the crossing time; over it, a misfit of the source weighs as much as an error of q
STEEP = 2  # where the wave speed's slope is this over the crossing time, the residual weighs half
NUDGE = 1e-2  # of the scale, for a second difference of the flux
EARLIEST = 1e-12  # of the window; at its very start, the fans have no width


class Potential(Relaxation):
    kind = "potential"
    places: Tensor
    half_widths: Tensor
    jumps: Tensor
    level: Tensor
    source_scale: Tensor

    def __init__(
        self,
        problem: Problem,
        constants: Constants,
        scales: Scales,
        network: Description,
        inheritance: Inheritance | None = None,
    ) -> None:
        super().__init__(problem, constants, scales, network, inheritance)
        places, half_widths = torch.tensor(scales.fronts, dtype=torch.float64).view(-1, 2, 1).unbind(1)
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("half_widths", half_widths, persistent=False)
        self.register_buffer("jumps", self._jumps(problem.nominal, points=1), persistent=False)

        faces, rest = self._sample_rest()
        self.register_buffer("level", rest[:, rest.shape[1] // 2, None], persistent=False)
        self.smooth_part = self._integrate(faces, rest - self.level)

        position_inputs = 2 if problem.periodic else 1
        inputs = 1 + position_inputs + len(scales.fronts) + len(constants.ranges)
        self.net = make_network(network, inputs, len(self.scale) * (2 if problem.sourced else 1))
        sourced = torch.tensor([[k in problem.sourced] for k in range(len(self.scale))])
        self.register_buffer("source_scale", sourced * self.scale / scales.crossing, persistent=False)

    @staticmethod
    def default_network(scales: Scales, has_ranges: bool, width: int | None, depth: int) -> Description:
        usual = LONE_JUMP_WIDTH if scales.lone_jump else WIDTH
        if has_ranges:
            usual += MORE_FOR_RANGES
        return mlp(width=usual if width is None else width, depth=depth, corners=True)

    # The three parts of the data.

    def _jumps(self, c: Named, points: int) -> Tensor:
        """[fronts, variables, points]."""
        jumps = []
        for place, half_width in zip(self.places, self.half_widths, strict=True):
            left = self.problem.data((place - half_width).expand(points), c)
            right = self.problem.data((place + half_width).expand(points), c)
            jumps.append(right - left)
        return torch.stack(jumps) if jumps else self.scale.new_zeros(0, 1, 1)

    def _rest(self, x: Tensor, c: Named, jumps: Tensor) -> Tensor:
        """The data without their steps."""
        steps = torch.where(x >= self.places, 0.5, -0.5)
        if self.problem.periodic:
            steps = steps * torch.cos((x - self.places) * (math.pi / self.problem.length))
        return self.problem.data(x, c) - (jumps * steps[:, None]).sum(0)

    def _sample_rest(self) -> tuple[Tensor, Tensor]:
        """The faces of small cells, inside which the data are smooth, and the rest in the middle of each."""
        nodes = linspace(*self.extent, CELLS + 1)
        even = linspace(*self.extent, SAMPLES * CELLS + 1)
        faces = torch.cat([even, self.problem.initial.knots, self.places[:, 0], nodes])
        faces = faces[(nodes[0] <= faces) & (faces <= nodes[-1])].unique()
        rest = self._rest((faces[1:] + faces[:-1]) / 2, self.problem.nominal, self.jumps)
        if self.inheritance is not None:
            self._sharpen_fronts(faces, rest)
        return faces, rest

    def _sharpen_fronts(self, faces: Tensor, rest: Tensor) -> None:
        """An earlier window's thin layer becomes a jump again: across it, the rest is replaced by its mean."""
        for place, half_width in self.scales.fronts:
            inside = (faces[:-1] >= place - half_width) & (faces[1:] <= place + half_width)
            if inside.any():
                widths = faces.diff()[inside]
                rest[:, inside] = (rest[:, inside] @ widths / widths.sum())[:, None]

    def _integrate(self, faces: Tensor, values: Tensor) -> FadingData | None:
        nodes = linspace(*self.extent, CELLS + 1)
        at_faces = nn.functional.pad((values * faces.diff()).cumsum(1), (1, 0))
        potential = at_faces[:, torch.searchsorted(faces, nodes)]
        if (potential.abs() < FLAT * self.scale * self.problem.length).all():
            return None
        return FadingData(nodes.numpy(), potential.numpy(), self.problem.periodic, self.speed)

    def _shift(self, x: Jet, c: Named, jumps: Tensor) -> Jet:
        """What other constants than the nominal ones add to the rest."""

        def slope(at: Tensor) -> Tensor:
            at = at.clamp(self.extent[0], math.nextafter(self.extent[1], -math.inf))
            return self._rest(at, c, jumps) - self._rest(at, self.problem.nominal, self.jumps)

        def derivatives(at: Tensor) -> Iterator[Tensor]:
            yield at.new_zeros(len(self.scale), len(at))
            yield slope(at)
            step = 1e-6 * self.problem.length
            yield (slope(at + step) - slope(at - step)) / (2 * step)

        return x.chain(derivatives(x.value[0]))

    # The potential.

    def _potential(self, t: Jet, x: Jet, points: Tensor, c: Named) -> tuple[Jet, Jet | None]:
        """psi and sigma."""
        elapsed = t.like([(t.value - self.start).clamp_min(EARLIEST * self.problem.span), *t.channels[1:]])
        gain = LONE_JUMP_GAIN if self.scales.lone_jump else 1.0
        reach = elapsed * self.speed
        if self.problem.periodic:
            per_length = math.pi / self.problem.length
            angle, half_angle = x * (2 * per_length), (x - self.places) * per_length
            position = [angle.sin(), angle.cos()]
            similarity = half_angle.sin() * (1 / per_length) / reach
            fans = similarity.tanh() * half_angle.cos()
        else:
            position = [to_unit(x, self.extent) * gain]
            similarity = (x - self.places) / reach
            fans = similarity.tanh()
        time = to_unit(t, (self.start, self.end)) * gain
        out = self.net(time, *position, fans * 2, t.constant(self.features(points)))

        # The corner |x - x_k|, rounded so that what is left of it outside the fan is smooth in `fans`.
        corners = (2 * similarity.softplus(2.0) - similarity) * reach
        added, size = None, len(self.scale)
        if self.problem.sourced:
            out, added = out[:size], elapsed * (out[size:] * self.source_scale)
        change = elapsed * (out * (self.scale * self.speed) - self.typical_flux(points, c))
        return self._data(corners, elapsed, x, c) + change, added

    def _data(self, corners: Jet, elapsed: Jet, x: Jet, c: Named) -> Jet:
        jumps = self._jumps(c, x.value.shape[1]) if self.scales.varying else self.jumps
        psi = corners.linear(lambda corner: (corner[:, None] * jumps).sum(0) / 2) + x * self.level
        if self.smooth_part is not None:
            psi = psi + self.smooth_part(elapsed, x)
        if self.scales.varying:
            psi = psi + self._shift(x, c, jumps)
        return psi

    def state(self, points: Tensor, c: Named) -> Tensor:
        t, x = Jet.variables(points[:2], derivatives=[(1,)])
        psi, added = self._potential(t, x, points, c)
        return psi.first[0] if added is None else psi.first[0] + added.value

    def far_misfit(self, q: Tensor, points: Tensor, c: Named) -> Tensor:
        t, x = Jet.variables(points[:2], derivatives=[(1,)])
        return self._potential(t, x, points, c)[0].first[0] - self.problem.data(points[1], c)

    def transport(self, points: Tensor, c: Named) -> Tensor:
        t, x = Jet.variables(points[:2], derivatives=[(0,)])
        return -self._potential(t, x, points, c)[0].first[0]

    def emphasis(self, points: Tensor, c: Named) -> Tensor:
        """Less inside a shock. Its speed follows from psi on either side, and its own shape would stall all steps.

        A contact keeps its whole weight, since only the residual inside it makes it thin.
        """
        t, x = Jet.variables(points[:2], derivatives=[(1,), (1, 1)])
        psi, added = self._potential(t, x, points, c)
        q, slope = psi.channels[1:]
        if added is not None:
            q, slope = q + added.value, slope + added.first[0]
        size = (slope / self.scale).norm(dim=0)
        nudge = NUDGE * slope / size
        bend = (self.flux(q + nudge, c) - 2 * self.flux(q, c) + self.flux(q - nudge, c)) / NUDGE**2
        steepening = (bend / self.scale).norm(dim=0) * size  # the slope of the wave speed along x
        return 1 / (1 + steepening.nan_to_num(0, 0, 0) * self.scales.crossing / STEEP)

    def interior(self, points: Tensor, c: Named, epsilon: float, speed: float) -> dict[str, Tensor]:
        t, x = Jet.variables(points[:2], curvature=(-1, 1))
        t.channels[1] = t.channels[1] / speed  # derivatives by a t, so that `wave` is psi_xx - psi_tt / a²
        psi, added = self._potential(t, x, points, c)
        (psi_at, q, wave), terms = psi.channels[1:], {}
        if added is not None:
            added_at, added_x = added.channels[1:3]
            q, wave = q + added.value, wave + added_x
            excess = speed * added_at - self.problem.source(q, c)
            terms["source"] = excess * (SOURCE_TIME * self.scales.crossing) / self.scale
        viscosity = (points[0] - self.start) * (epsilon * speed**2 / self.problem.span)
        misfit = viscosity * wave - self.flux(q, c) - speed * psi_at
        return {"relaxation": misfit / (self.scale * self.speed), **terms}
