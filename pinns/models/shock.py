"""The LightningModule for 1-D conservation laws."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from pinns.ansatz.classic import Classic
from pinns.ansatz.potential import Potential
from pinns.ansatz.relaxation import Inheritance, Relaxation, Scales
from pinns.ansatz.timeline import Timeline
from pinns.checks.law import Referee
from pinns.checks.outcome import Outcome
from pinns.errors import count, duration, interval, number, one_of, require
from pinns.io.configured import plain
from pinns.models.marching import MarchingPINN
from pinns.models.pinn import DATA_WEIGHT
from pinns.numerics.formula import check_name
from pinns.numerics.piecewise import in_chunks
from pinns.numerics.sampling import equidistribute
from pinns.problems.laws.builtin import make_law
from pinns.problems.laws.edges import make_edges
from pinns.problems.laws.initial import Initial, Pieces, Tabulated, read_initial
from pinns.problems.laws.law import FormulaLaw, Law
from pinns.problems.laws.probing import linspace
from pinns.problems.laws.problem import Problem
from pinns.training.phases import PhaseSettings
from pinns.training.stage import Stage

Value = float | str
if TYPE_CHECKING:
    LawSetting = str | Mapping[str, Any] | Law
else:  # the parser must not import a class by itself, since the name may come from a checkpoint
    LawSetting = str | dict[str, Value | dict[str, Value]]

FORMS: dict[str, type[Relaxation]] = {"potential": Potential, "classic": Classic}
FIRST_EPSILON = 1 / 40  # of the crossing time: layers are then so wide that any network finds them
LAST_CLASSIC_EPSILON = 1 / 128  # of the same; a tanh network holds no thinner layer
LEAST_DATA_WEIGHT = 1e-6
INHERITED_POINTS = 8001


class ShockPINN(MarchingPINN[Relaxation]):
    """A conservation law q_t + f(q)_x = 0, solved by Jin-Xin relaxation with a falling epsilon.

    Args:
        law: burgers, traffic, buckley_leverett, shallow_water or euler; {variable: flux}; or a pinns.Law.
        initial: For each variable a number or a formula in x, or a list with one for each piece; or a CSV file.
        x_range: The domain, [low, high].
        t_end: The last time.
        breaks: Where the initial data change piece.
        boundary: open, periodic or wall; or {left: ..., right: ...}, where an inflow is a value or a formula in t.
        constants: Named numbers for the law and the formulas.
        unknown: Constants to fit to the measurements, each with its [low, high].
        measurements: A table of t, x and some of the variables.
        ranges: Constants to solve for all at once, each with its [low, high].
        form: potential, or classic for a network of (u, v).
        epsilon_start: The first relaxation time. By default it follows from the problem.
        epsilon_end: The last relaxation time. By default it follows from the problem.
        delta: The speed a is (1 + delta) times the largest wave speed.
        lambda_ic: The weight of the initial condition, in the classic form.
        lambda_bc: The weight of the edges.
        width: Units in each hidden layer. By default it follows from the problem.
        depth: Hidden layers.
        phases: The optimisers of each stage, in order.
        tolerance: The largest relative L1 error with which a fit ends `ok`.
        reference_cells: The fewest cells for a finite-volume reference; it takes more if the verdict needs them.
        network: A module of your own in place of ours, as {class_path, init_args}.
        columns: The heading in a table of each name that is headed otherwise, such as {rho: density}.
    """

    marquardt = 1e4
    default_phases: ClassVar = [{"optimizer": "gauss_newton", "steps": 90}]

    def __init__(
        self,
        law: LawSetting,
        initial: dict[str, Value | list[Value]] | str,
        x_range: list[float],
        t_end: float,
        breaks: list[float] | None = None,
        boundary: str | dict[str, Value | list[Value] | dict[str, Value]] = "open",
        constants: dict[str, float] | None = None,
        unknown: dict[str, list[float]] | None = None,
        measurements: str | None = None,
        ranges: dict[str, list[float]] | None = None,
        form: str = "potential",
        epsilon_start: float | None = None,
        epsilon_end: float | None = None,
        delta: float = 0.2,
        lambda_ic: float = 1.0,
        lambda_bc: float = 1.0,
        width: int | None = None,
        depth: int = 4,
        phases: PhaseSettings | None = None,
        tolerance: float = 5e-3,
        reference_cells: int = 800,
        network: dict | None = None,
        columns: dict[str, str] | None = None,
    ) -> None:
        values = {**dict.fromkeys([*(unknown or {}), *(ranges or {})], 0.0), **(constants or {})}
        physics = make_law(law, list(values))
        breaks = [] if breaks is None else list(breaks)
        used = set(_names_in([boundary, initial if isinstance(initial, Mapping) else None]))
        for name in values:
            check_name(name, ["x", "t", *physics.variables])
            if not isinstance(physics, FormulaLaw) and name not in used:
                one_of("constant", name, physics.constants)
        self.x_range, self.t_end = interval("x_range", x_range), duration("t_end", t_end)
        domain, values = {"t": (0.0, self.t_end), "x": self.x_range}, physics.constants | values
        super().__init__(domain, physics.variables, values, unknown, measurements, ranges, phases, tolerance, columns)
        for setting in self.constants.extremes():
            physics.check(setting)
        one_of("form", form, FORMS)
        self.law, self.form_name, self.delta = physics, form, number("delta", delta, above=0)
        self.lambda_ic = number("lambda_ic", lambda_ic, above=0)
        self.lambda_bc = number("lambda_bc", lambda_bc, above=0)
        require(not network or width is None, "width is for our network; drop it")
        self.network = plain(network)
        self.width, self.depth, self.epsilon_start, self.epsilon_end = width, depth, epsilon_start, epsilon_end
        self.edges = make_edges(boundary, self.variables, list(values))
        data: Initial
        if isinstance(initial, Mapping):
            data = Pieces(initial, breaks, self.x_range, self.variables, list(values))
        else:
            require(not breaks, "breaks do not go with a table; repeat an x in the table to make a jump")
            data = Tabulated(self.keep("initial", lambda: read_initial(initial, self.variables, self.x_range)))
        self.problem = Problem(physics, data, self.edges, self.x_range, (0, self.t_end), self.constants.extremes())
        self.finest = self.problem.finest_epsilon()
        self.referee = Referee(self, count("reference_cells", reference_cells, 100_000, least=16))
        self.timeline = Timeline([self._new_window(self.problem, None)])
        first, last = self.epsilon_range()
        require(last <= first, f"epsilon must fall, but epsilon_end {last:g} is above epsilon_start {first:g}")
        self.progress.stage = Stage({"epsilon": first, "speed": self.window.speed})

    @property
    def can_march(self) -> bool:
        return self.form_name == "potential" and not (self.constants.unknown or self.constants.ranges)

    def epsilon_range(self) -> tuple[float, float]:
        """The first and last epsilon. A shock is about epsilon a² / (its jump in wave speed) wide."""
        first, last = self.window.problem.crossing * self.window.problem.contrast * FIRST_EPSILON, self.finest
        if self.epsilon_start is not None:
            first = number("epsilon_start", self.epsilon_start, above=0)
        if self.epsilon_end is None:
            return first, min(
                first, last if self.form_name == "potential" else self.problem.crossing * LAST_CLASSIC_EPSILON
            )
        last = number("epsilon_end", self.epsilon_end, above=0)
        return first if self.epsilon_start else max(first, last), last

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]:
        c, form = self.constants(points), self.window
        if condition == "interior":
            return form.interior(points, c, self.stage["epsilon"], self.stage["speed"])
        if isinstance(form, Classic) and condition == "initial":
            return {condition: self.lambda_ic**0.5 * form.initial(points, c)}
        return {condition: self.lambda_bc**0.5 * form.edges(points, c)}

    def recording_key(self) -> tuple[Any, ...]:
        return self.window, self.lambda_ic, self.lambda_bc, dict(self.constants.fixed)

    def conserved(self, points: Tensor) -> Tensor:
        """The conserved quantities [variables, n]."""
        return self.timeline.evaluate(lambda window, points: window.state(points, self.constants(points)), points)

    def forward(self, points: Tensor) -> Tensor:
        c, (low, high) = self.constants(points), self.x_range
        start = self.problem.initial(points[1].clamp(low, high), c)
        fence = self.timeline.windows[0].scales.fence
        return torch.where(points[0] > 0, fence.primitive(self.law, self.conserved(points), c), start)

    def observe(self, points: Tensor) -> Tensor:
        c = self.constants(points)
        return self.law.primitive(self.window.scales.fence.hold(self.window.state(points, c)), c)

    def data_weight(self) -> float:
        return max(DATA_WEIGHT * self.stage["epsilon"] / self.epsilon_range()[0], LEAST_DATA_WEIGHT)

    def check(self) -> Outcome:
        return self.referee.final()

    def check_stage(self) -> Outcome | None:
        return None if self.constants.unknown else self.referee.glance()

    def prepare(self, stage: Stage) -> Stage:
        stage = super().prepare(stage)
        return stage if "speed" in stage else stage.changed(speed=self.window.speed)

    def next_window(self, end: float) -> Relaxation:
        before = self.window

        def final_state(x: Tensor) -> Tensor:
            return in_chunks(self.conserved, torch.cat([torch.full_like(x, before.end), x]))

        quantiles = linspace(0, 1, INHERITED_POINTS)[None].to(self.device)
        x, _ = equidistribute(lambda x: (final_state(x) / before.scale)[:, None], *before.extent, quantiles, cells=2000)
        values = before.scales.fence.primitive(self.law, final_state(x), self.problem.nominal)
        inheritance = Inheritance(self.ranks.agree(torch.cat([x, values]).cpu()), before.extent)
        return self.window_on((before.end, end), inheritance)

    def resized_window(self, end: float) -> Relaxation:
        return self.window_on((self.window.start, end), self.window.inheritance)

    def restored_window(self, settings: dict[str, Any]) -> Relaxation:
        inheritance = settings["inheritance"] and Inheritance(**settings["inheritance"])
        problem, scales = self._problem_on(settings["interval"], inheritance), Scales.restored(settings["scales"])
        return FORMS[settings["kind"]](problem, self.constants, scales, settings["network"], inheritance)

    def window_on(self, interval: tuple[float, float], inheritance: Inheritance | None) -> Relaxation:
        return self._new_window(self._problem_on(interval, inheritance), inheritance)

    def _new_window(self, problem: Problem, inheritance: Inheritance | None) -> Relaxation:
        form, scales = FORMS[self.form_name], self.ranks.agree(Scales.derive(problem, self.constants, self.delta))
        network = self.network or form.default_network(scales, bool(self.constants.ranges), self.width, self.depth)
        return form(problem, self.constants, scales, network, inheritance)

    def _problem_on(self, interval: tuple[float, float], inheritance: Inheritance | None) -> Problem:
        data, support = self.problem.initial, None
        if inheritance is not None:
            data, support = Tabulated(inheritance.table.cpu()), inheritance.support
        return Problem(self.law, data, self.edges, self.x_range, interval, self.constants.extremes(), support)

    def may_change(self) -> dict[str, int]:
        return (
            super().may_change() | {"epsilon_end": -1, "reference_cells": 0} | ({"t_end": 1} if self.can_march else {})
        )


def _names_in(setting: object) -> Iterator[str]:
    """The words of every formula in a setting."""
    if isinstance(setting, str):
        yield from re.findall(r"\w+", setting)
    elif isinstance(setting, Mapping | list | tuple):
        for part in setting.values() if isinstance(setting, Mapping) else setting:
            yield from _names_in(part)
