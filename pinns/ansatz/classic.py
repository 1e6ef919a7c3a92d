"""The classic form: the network gives (q, v). The initial data are a penalty, and epsilon is constant in time."""

import torch
from torch import Tensor

from pinns.ansatz.network import Description, make_network, mlp
from pinns.ansatz.relaxation import Inheritance, Relaxation, Scales, to_unit
from pinns.numerics.jets import Jet
from pinns.problems.constants import Constants, Named
from pinns.problems.laws.problem import Problem

WIDTH = 32
CONSERVATION_TIME = 1 / 8  # of the crossing time; over it, a residual of q_t + v_x weighs as much as an error of q


class Classic(Relaxation):
    kind = "classic"

    def __init__(
        self,
        problem: Problem,
        constants: Constants,
        scales: Scales,
        network: Description,
        inheritance: Inheritance | None = None,
    ) -> None:
        super().__init__(problem, constants, scales, network, inheritance)
        self.net = make_network(network, 2 + len(constants.ranges), 2 * len(self.scale))

    @staticmethod
    def default_network(scales: Scales, has_ranges: bool, width: int | None, depth: int) -> Description:
        return mlp(width=WIDTH if width is None else width, depth=depth)

    def fields(self, t: Jet, x: Jet, points: Tensor, c: Named) -> tuple[Jet, Jet]:
        """q and v."""
        size = len(self.scale)
        out = self.net(to_unit(t, (self.start, self.end)), to_unit(x, self.extent), t.constant(self.features(points)))
        return out[:size] * self.scale + self.typical, out[size:] * (self.scale * self.speed) + self.typical_flux(
            points, c
        )

    def state(self, points: Tensor, c: Named) -> Tensor:
        return self.fields(Jet(points[:1]), Jet(points[1:2]), points, c)[0].value

    def transport(self, points: Tensor, c: Named) -> Tensor:
        return self.fields(Jet(points[:1]), Jet(points[1:2]), points, c)[1].value

    def interior(self, points: Tensor, c: Named, epsilon: float, speed: float) -> dict[str, Tensor]:
        t, x = Jet.variables(points[:2])
        q, v = self.fields(t, x, points, c)
        (q_t, q_x), (v_t, v_x) = q.first, v.first
        balance = q_t + v_x - self.problem.source(q.value, c) if self.problem.sourced else q_t + v_x
        conservation = balance * (self.scales.crossing * CONSERVATION_TIME)
        relaxation = epsilon * (v_t + speed**2 * q_x) - self.flux(q.value, c) + v.value
        return {"conservation": conservation / self.scale, "relaxation": relaxation / (self.scale * self.speed)}

    def far_misfit(self, q: Tensor, points: Tensor, c: Named) -> Tensor:
        t, x = Jet.variables(points[:2])
        q_t = self.fields(t, x, points, c)[0].first[0]
        return (q_t - self.problem.source(q, c)) * self.scales.crossing

    def initial(self, points: Tensor, c: Named) -> Tensor:
        """The misfit at t = 0, where v starts in equilibrium."""
        data = self.problem.data(points[1], c)
        q, v = self.fields(Jet(points[:1]), Jet(points[1:2]), points, c)
        misfits = q.value - data, (v.value - self.flux(data, c)) / self.speed
        return torch.cat([misfit / self.scale for misfit in misfits])
