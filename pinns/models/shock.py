"""The LightningModule for 1-D conservation laws."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, cast

import torch
from torch import Tensor, nn

from pinns.ansatz.forms import Classic, Form, Potential
from pinns.checks.law import Referee
from pinns.checks.outcome import Outcome
from pinns.errors import count, interval, number, one_of, require
from pinns.models.engine import PINN
from pinns.numerics.formula import check_name
from pinns.numerics.piecewise import by_window, in_chunks
from pinns.numerics.sampling import equidistribute
from pinns.problems.laws.builtin import make_law
from pinns.problems.laws.edges import make_edges
from pinns.problems.laws.initial import Initial, Pieces, Tabulated, read_initial
from pinns.problems.laws.law import FormulaLaw, Law
from pinns.problems.laws.probing import linspace
from pinns.problems.laws.problem import Problem
from pinns.training.phases import PhaseSettings

Value = float | str
if TYPE_CHECKING:
    LawSetting = str | Mapping[str, Any] | Law
else:  # the parser must not import a class by itself, since the name may come from a checkpoint
    LawSetting = str | dict[str, Value | dict[str, Value]]

FORMS: dict[str, type[Potential | Classic]] = {"potential": Potential, "classic": Classic}


class ShockPINN(PINN):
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
    ) -> None:
        values = {**dict.fromkeys([*(unknown or {}), *(ranges or {})], 0.0), **(constants or {})}
        physics = make_law(law, list(values))
        breaks = [] if breaks is None else list(breaks)
        used = re.findall(r"\w+", repr([boundary, initial if isinstance(initial, Mapping) else None]))
        for name in values:
            check_name(name, ["x", "t", *physics.variables])
            if not isinstance(physics, FormulaLaw) and name not in used:
                one_of("constant", name, physics.constants)
        self.x_range, self.t_end = interval("x_range", x_range), number("t_end", t_end, above=0)
        domain, values = {"t": (0.0, self.t_end), "x": self.x_range}, physics.constants | values
        super().__init__(domain, physics.variables, values, unknown, measurements, ranges, phases, tolerance)
        for setting in self.constants.extremes():
            physics.check(setting)
        one_of("form", form, FORMS)
        self.law, self.form_name, self.delta = physics, form, number("delta", delta, above=0)
        self.lambda_ic, self.lambda_bc = (
            number("lambda_ic", lambda_ic, above=0),
            number("lambda_bc", lambda_bc, above=0),
        )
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
        self.forms = nn.ModuleList([self._form(self.problem)])
        self.progress.windows = [{"start": 0.0, "end": self.t_end}]
        first, last = self.epsilon_range()
        require(last <= first, f"epsilon must fall, but epsilon_end {last:g} is above epsilon_start {first:g}")
        self.progress.stage = {"epsilon": first, "speed": self.form.speed}

    @property
    def form(self) -> Form:
        """The window that is being trained."""
        return cast(Form, self.forms[-1])

    @property
    def can_march(self) -> bool:
        return self.form_name == "potential" and not (self.constants.unknown or self.constants.ranges)

    def epsilon_range(self) -> tuple[float, float]:
        """The first and last epsilon. A shock is about epsilon a² / (its jump in wave speed) wide."""
        first, last = self.form.problem.crossing * self.form.problem.contrast / 40, self.finest
        if self.epsilon_start is not None:
            first = number("epsilon_start", self.epsilon_start, above=0)
        if self.epsilon_end is None:
            return first, min(first, last if self.form_name == "potential" else self.problem.crossing / 128)
        last = number("epsilon_end", self.epsilon_end, above=0)
        return first if self.epsilon_start else max(first, last), last

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]:
        c, form = self.constants(points), self.form
        if condition == "interior":
            return form.interior(points, c, self.stage["epsilon"], self.stage["speed"])
        if isinstance(form, Classic) and condition == "initial":
            return {condition: self.lambda_ic**0.5 * form.start(points, c)}
        return {condition: self.lambda_bc**0.5 * form.edges(points, c)}

    def recording_key(self) -> tuple[Any, ...]:
        return self.form, self.lambda_ic, self.lambda_bc, dict(self.constants.fixed)

    def conserved(self, points: Tensor) -> Tensor:
        """The conserved quantities [variables, n]."""

        def window(k: int, points: Tensor) -> Tensor:
            return cast(Form, self.forms[k]).state(points, self.constants(points))

        return by_window([each["end"] for each in self.progress.windows], window, points)

    def forward(self, points: Tensor) -> Tensor:
        c, (low, high) = self.constants(points), self.x_range
        start = self.problem.initial(points[1].clamp(low, high), c)
        return torch.where(points[0] > 0, self.problem.primitive(self.conserved(points), c), start)

    def observe(self, points: Tensor) -> Tensor:
        c = self.constants(points)
        return self.law.primitive(self.problem.fence.hold(self.form.state(points, c)), c)

    def data_weight(self) -> float:
        return max(1e-3 * self.stage["epsilon"] / self.epsilon_range()[0], 1e-6)

    def solved(self) -> dict[str, tuple[float, float]]:
        return {**self.domain, "t": (0.0, self.progress.windows[-1]["end"])}

    def check(self) -> Outcome:
        return self.referee.final()

    def check_stage(self) -> Outcome | None:
        return None if self.constants.unknown else self.referee.glance()

    def open_window(self, end: float, after: bool) -> None:
        """Start a new network that runs to `end`: `after` the current window, or in its place."""
        windows = self.progress.windows
        if after:
            form, start = self.form, windows[-1]["end"]

            def line(x: Tensor) -> Tensor:
                return in_chunks(self.conserved, torch.cat([torch.full_like(x, start), x]))

            quantiles = linspace(0, 1, 8001)[None].to(self.device)
            x, _ = equidistribute(lambda x: (line(x) / form.scale)[:, None], *form.extent, quantiles, cells=2000)
            table = torch.cat([x, form.problem.primitive(line(x), self.problem.nominal)]).cpu()
            windows.append({"start": start, "support": form.extent, "table": self.trainer.strategy.broadcast(table)})
        windows[-1]["end"] = end
        self.forms = nn.ModuleList([*self.forms[: len(windows) - 1].requires_grad_(False), self._window(windows[-1])])
        generator = torch.Generator().manual_seed(self.progress.seed + self.progress.step)
        self.restore([self.form.net.draw(generator)])
        self.progress.stage = {"window": len(windows) - 1, "end": end, "speed": self.form.speed}
        self.progress.damping = self.first_damping

    def _window(self, window: dict[str, Any]) -> Form:
        data, support = self.problem.initial, None
        if "table" in window:
            data, support = Tabulated(window["table"]), window["support"]
        t_range, settings = (window["start"], window["end"]), self.constants.extremes()
        return self._form(Problem(self.law, data, self.edges, self.x_range, t_range, settings, support)).to(self.device)

    def _form(self, problem: Problem) -> Form:
        usual = 32 if self.form_name == "classic" else (12 if problem.lone else 14) + 2 * bool(self.constants.ranges)
        speed = (1 + self.delta) * problem.speed
        return FORMS[self.form_name](
            problem, self.constants, speed, usual if self.width is None else self.width, self.depth
        )

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        *frozen, current = (self._window(window) for window in self.progress.windows)
        self.forms = nn.ModuleList([*(form.requires_grad_(False) for form in frozen), current])

    def may_change(self) -> dict[str, int]:
        return (
            super().may_change() | {"epsilon_end": -1, "reference_cells": 0} | ({"t_end": 1} if self.can_march else {})
        )
