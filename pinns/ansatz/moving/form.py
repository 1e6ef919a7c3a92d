"""The moving form as a whole: the windows that are finished, the line in which the last one ended, and the next."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pinns.ansatz.moving import mesh as meshes
from pinns.ansatz.moving.history import History
from pinns.ansatz.moving.mesh import Mesh
from pinns.ansatz.moving.resolution import DRY, RAMP, Resolution
from pinns.ansatz.moving.window import MovingWindow, Result
from pinns.ansatz.timeline import Window
from pinns.numerics import resolving
from pinns.problems.laws.balance import Balance
from pinns.problems.laws.statement import Statement
from pinns.problems.laws.survey import Survey

FARTHEST = 3  # lengths beyond an open edge; a wave that leaves there too sends back next to nothing
LAYER = 100  # narrowest widths
CALM = 0.9  # each good window leaves this share of a raised viscosity
PEAKED, MOST_PEAKED = 8, 4  # a range of more than so many mean sizes makes the form finer, by at most so much
LAYER_SLOPE = 100  # ranges for each length: what is steeper is a layer
RIPPLE_SLOPE = 3  # more for each corner of a bed, whose ripples are no layers
STRONG, LASTING = 0.3, 2  # layers of this share of the range, or errors that last so many crossings, need all fineness
SHALLOW = 0.05  # of the largest depth: less makes a shore, which needs the same
LEAST_DEMAND = 0.1
GRADUAL = 1.1  # the most by which the fineness changes from one window to the next
LEAST_SHOWN = 1e-3  # of its least value in the data: a depth, density or pressure is returned no lower


class Plan(NamedTuple):
    """The next window."""

    mesh: Mesh
    resolution: Resolution
    end: float


class MovingForm(Window):
    """On a model's timeline it is one window, whose `end` grows."""

    kind = "moving"

    def __init__(self, statement: Statement, constants: Mapping[str, float], finer: float) -> None:
        super().__init__()
        self.statement, self.constants, self.finer = statement, dict(constants), finer
        self.start = self.end = 0.0
        # Lightning's optimisers and strategies need a parameter. The weights are each window's own.
        self.anchor = nn.Parameter(torch.zeros(1, dtype=torch.float64))
        survey = self.survey
        sharp = survey.convex and survey.balance.uniform  # at an inflection or a bottleneck, viscosity picks the shock
        first = finer * self._demand(*self._data_with_edges(), survey.scale)
        resolution = Resolution(
            first, statement.length, statement.t_end, survey.speed, survey.scale, sharp, survey.corners
        )
        mesh = meshes.first_mesh(survey, resolution, self._extent())
        if statement.periodic:
            mesh = meshes.move_seam(mesh, resolution)
        self.history = History(mesh, statement.length if statement.periodic else None)
        self.plan = Plan(self.stirred(mesh, resolution), resolution, 0.0)
        self.extremes = np.array([mesh.q.min(1), mesh.q.max(1)])
        self.means = survey.first_means  # the largest so far
        self.window: MovingWindow | None = None  # the one in training
        values = statement.initial(survey.x, survey.balance.scope(survey.x, 0 * survey.x))
        self.floors: list[float] = (LEAST_SHOWN * values.min(1)).tolist()
        self.dry, self.film = survey.balance.dry, survey.balance.film

    @cached_property
    def survey(self) -> Survey:
        return Survey(Balance(self.statement, self.constants), DRY / self.finer, RAMP / self.finer**0.75)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "survey"} | {"window": None}

    # The solution.

    def state(self, points: Tensor, c: object = None) -> Tensor:
        """q [variables, n]."""
        return self.history(points[0], points[1])

    def line(self, t: float) -> tuple[np.ndarray, np.ndarray]:
        """The knots at one time and q there. They cover the domain, and may go beyond it."""
        (x, q), low, length = self.history.line(t), self.statement.x_range[0], self.statement.length
        if not self.statement.periodic:
            return x, q
        x = x - length * np.floor((x[0] - low) / length)
        return np.r_[x[:-1] - length, x], np.c_[q[:, :-1], q]

    @np.errstate(all="ignore")
    def transport(self, points: Tensor, c: object = None) -> Tensor:
        """The flux [variables, n]. It is not differentiable."""
        t, x = points[:2]
        for edge in self.survey.edges:
            if self.statement.edges[edge.side].kind == "inflow":  # it may leave a viscous layer, where v is not f(q)
                x = torch.where(x == edge.x, x + edge.inward * LAYER * self.plan.resolution.thin, x)
        t, x, *q = torch.cat([t[None], x[None], self.history(t, x)]).numpy(force=True)
        return torch.from_numpy(self.survey.balance.flux(np.array(q), x, t)).to(points.device)

    def primitive(self, q: Tensor, c: dict[str, Any]) -> Tensor:
        """The law's variables. Those that must be positive are kept so, and a dry bed has no velocity."""
        law, held = self.statement.law, q
        if self.dry is not None:
            is_dry = torch.arange(len(q), device=q.device)[:, None] == self.dry
            wetness = (q[self.dry] / self.film).clamp(0, 1)
            held = torch.where(is_dry, q.clamp_min(self.film), q * wetness)
        rows = list(law.primitive(held, c))
        for k, name in enumerate(law.variables):
            if k == self.dry:  # it is not lifted to the film
                rows[k] = rows[k] * wetness
            if name in law.positive:
                rows[k] = rows[k].clamp_min(self.floors[k])
        return torch.stack(rows)

    # The march.

    @np.errstate(all="ignore")
    def open_window(self) -> MovingWindow:
        mesh, resolution, end = self.plan
        self.window = MovingWindow(self.survey, resolution, mesh, self.end, end - self.end)
        return self.window

    def accept(self, result: Result) -> None:
        self.history.append(self.plan.end, self.plan.mesh, result.middle, result.end)
        self.end = self.plan.end
        self.extremes = np.array(
            [np.minimum(self.extremes[0], result.end.q.min(1)), np.maximum(self.extremes[1], result.end.q.max(1))]
        )

    def remeshed(self, result: Result) -> tuple[Mesh, Resolution]:
        """What the window after an accepted one starts from."""
        mesh, old = result.end, self.plan.resolution
        probes = np.linspace(mesh.x[0], mesh.x[-1], 65)  # few of them fall into a layer, whose speeds do not count
        states = np.array([np.interp(probes, mesh.x, row) for row in mesh.q])
        speed = float(np.abs(self.survey.balance.speeds(states, probes, self.end)).max())
        wanted = self.finer * self._peakedness(mesh) * self._demand(mesh.x, mesh.q, old.scale)
        resolution = replace(
            old,
            finer=float(np.clip(wanted, old.finer / GRADUAL, old.finer * GRADUAL)),
            speed=min(max(old.speed, speed), 1.05 * old.speed),
            scale=np.maximum(old.scale, np.diff(self.extremes, axis=0).T),
            raised=max(CALM * old.raised, 1.0),
        )
        for side in self._exits:
            mesh = meshes.levelled_beyond(mesh, self.statement.x_range[side] + (2 * side - 1) * old.wide, side)
        mesh = meshes.adapt(mesh, resolution, self._domain, result.roughness)
        return meshes.move_seam(mesh, resolution) if self.statement.periodic else mesh, resolution

    def _demand(self, x: np.ndarray, q: np.ndarray, scale: np.ndarray) -> float:
        """The share of the usual fineness that a line needs. A smooth flow that friction rules needs little."""
        survey, dry = self.survey, self.survey.balance.dry
        if survey.memory >= LASTING or len(survey.jumps_in_time):  # such a jump sends in a layer without warning
            return 1.0
        if dry is not None and q[dry].min() < SHALLOW * q[dry].max():
            return 1.0
        rises = np.abs(np.diff(q) / scale).max(0)
        steepest = LAYER_SLOPE + RIPPLE_SLOPE * len(survey.corners)
        layers = rises[rises * self.statement.length > steepest * np.diff(x)].sum()
        return float(np.clip(max(layers / STRONG, survey.memory / LASTING), LEAST_DEMAND, 1))

    def _data_with_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The initial line, which jumps at each end to the state that the edge brings about."""
        x, q = self.survey.x, self.survey.q
        ends = [edge.expected_states(np.zeros(1)) for edge in self.survey.edges] or [q[:, -1:], q[:, -1:]]
        return np.r_[x[0], x, x[-1]], np.c_[ends[0], q, ends[1]]

    def _peakedness(self, mesh: Mesh) -> float:
        """Thresholds are shares of a quantity's range, but errors count against its mean size. So peaks need more."""
        first, scale = self.survey.first_means, self.plan.resolution.scale[:, 0]
        ends = np.array(self._domain or mesh.x[[0, -1]])
        means = resolving.means(mesh.x, np.abs(mesh.q), ends)[:, 0]
        self.means = np.maximum(self.means, means)
        at_the_end = first + (means - first) * self.statement.t_end / self.end
        sizes = self.survey.yardsticks(np.maximum(self.means, at_the_end), scale)
        return float(np.clip((scale / sizes).max() / PEAKED, 1, MOST_PEAKED))

    def stirred(self, mesh: Mesh, resolution: Resolution) -> Mesh:
        """With thin cells at the edges, for the waves that a jump in their data sends in."""
        fed = [side for side, edge in enumerate(self.statement.edges) if edge.kind not in ("open", "periodic")]
        return meshes.thin_at(mesh, resolution, self._domain, np.array(self.statement.x_range)[fed])

    @property
    def _domain(self) -> tuple[float, float] | None:
        return None if self.statement.periodic else self.statement.x_range

    @cached_property
    def _exits(self) -> list[int]:
        """The open edges through which no wave comes back."""
        edges = self.statement.edges
        return [side for side in (0, 1) if edges[side].kind == "open" and not self.survey.reach(side)]

    def _extent(self) -> tuple[float, float]:
        """A wave that runs into a fixed end costs many short windows, so those beyond an open edge are given room."""
        rooms = [min(2 * self.survey.reach(side), FARTHEST * self.statement.length) for side in (0, 1)]
        before, after = (self.statement.length if side in self._exits else rooms[side] for side in (0, 1))
        return self.statement.x_range[0] - before, self.statement.x_range[1] + after

    # Checkpoints.

    def settings(self) -> dict[str, Any]:
        mesh, resolution, end = self.plan
        arrays = vars(mesh) | {"scale": resolution.scale, "extremes": self.extremes, "means": self.means}
        return {
            "kind": self.kind,
            "times": (self.end, end),
            "sizes": (resolution.finer, resolution.speed, resolution.raised),
            "history": self.history.saved(),
            **{name: torch.tensor(array) for name, array in arrays.items()},
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        x, q, velocity, scale, self.extremes, self.means = (
            saved[name].cpu().numpy().copy() for name in ("x", "q", "velocity", "scale", "extremes", "means")
        )
        (self.end, end), (finer, speed, raised) = saved["times"], saved["sizes"]
        mesh = Mesh(x, q, velocity)
        resolution = replace(self.plan.resolution, finer=finer, speed=speed, scale=scale, raised=raised)
        if not self.statement.periodic:  # a later t_end moves the open edges farther out
            mesh = meshes.widened(mesh, resolution, self.statement.x_range, self._extent())
        self.plan = Plan(mesh, resolution, end)
        self.history.restore(saved["history"])
