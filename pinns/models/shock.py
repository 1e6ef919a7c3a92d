"""The LightningModule for 1-D conservation and balance laws."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from pinns.ansatz.classic import Classic
from pinns.ansatz.moving.form import MovingForm
from pinns.ansatz.moving.resolution import finer_for
from pinns.ansatz.potential import Potential
from pinns.ansatz.relaxation import Inheritance, Relaxation, Scales
from pinns.ansatz.timeline import Timeline
from pinns.checks.law import Referee
from pinns.checks.outcome import Outcome
from pinns.errors import InputError, count, number, one_of, require
from pinns.io.configured import plain, recall
from pinns.models.estimate import Estimable, LawSetting, Value
from pinns.models.marching import MarchingPINN
from pinns.models.pinn import DATA_WEIGHT
from pinns.numerics.piecewise import in_chunks
from pinns.numerics.sampling import equidistribute
from pinns.numerics.scope import Scope
from pinns.problems.constants import Constants
from pinns.problems.laws.initial import Tabulated
from pinns.problems.laws.probing import linspace
from pinns.problems.laws.problem import Problem
from pinns.problems.laws.statement import make_statement
from pinns.training.objective import Batch
from pinns.training.phases import Phase, PhaseSettings
from pinns.training.stage import Stage
from pinns.training.steppers.base import Tuning

DEEP_FORMS: dict[str, type[Relaxation]] = {"potential": Potential, "classic": Classic}
FIRST_EPSILON = 1 / 40  # of the crossing time: layers are then so wide that any network finds them
LAST_CLASSIC_EPSILON = 1 / 128  # of the same; a tanh network holds no thinner layer
LEAST_DATA_WEIGHT = 1e-6
INHERITED_POINTS = 8001
MOVING_PHASE = {"optimizer": "banded_gauss_newton"}
STAGE_DAMPING = 1e-6  # the least with which a stage begins, at the first epsilon; it falls with epsilon
CORRECTIONS = 4  # of each Gauss-Newton move, at most; each costs about a twentieth of a step
DELTA, DEPTH = 0.2, 4


class ShockPINN(Estimable, MarchingPINN[Any]):
    """A balance law q_t + f(q, x, t)_x = s(q, x, t), solved by Jin-Xin relaxation with a falling epsilon.

    With `unknown` for a function, initial value or edge value, or with measurements alone, it is an EstimatePINN.

    Args:
        law: burgers, traffic, buckley_leverett, shallow_water or euler; {variable: flux}; or a pinns.Law.
        initial: For each variable a number or a formula in x, or a list with one for each piece; or a CSV file.
        x_range: The domain, [low, high].
        t_end: The last time.
        breaks: Where the initial data change piece.
        boundary: open, periodic or wall; or {left: ..., right: ...}, with a value or formula for each wave that enters.
        constants: Named numbers for the law and the formulas.
        unknown: Constants to fit to the measurements, each with its [low, high].
        measurements: A table of t, x and some of the variables.
        ranges: Constants to solve for all at once, each with its [low, high].
        form: moving; or potential or classic, for one deep network. By default moving, unless a setting needs those.
        epsilon_start: The first relaxation time. By default it follows from the problem.
        epsilon_end: The last relaxation time. By default it follows from the problem.
        delta: The speed a is (1 + delta) times the largest wave speed.
        lambda_ic: The weight of the initial condition, in the classic form.
        lambda_bc: The weight of the edges.
        width: Units in each hidden layer. By default it follows from the problem.
        depth: Hidden layers.
        phases: The optimisers of each stage, in order.
        tolerance: The largest relative L1 error with which a fit ends `ok`. It sets the moving form's resolution.
        reference_cells: The fewest cells for a finite-volume reference; it takes more if the verdict needs them.
        network: A module of your own in place of ours, as {class_path, init_args}.
        columns: The heading in a table of each name that is headed otherwise, such as {rho: density}.
        source: A formula for each conserved quantity that has one.
        functions: Named functions of x or t for the formulas: each a formula, or a table with a column of its name.
        observed: Further columns of the measurements, each a formula in the variables, x, t, constants and functions.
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
        form: str | None = None,
        epsilon_start: float | None = None,
        epsilon_end: float | None = None,
        delta: float = DELTA,
        lambda_ic: float = 1.0,
        lambda_bc: float = 1.0,
        width: int | None = None,
        depth: int = DEPTH,
        phases: PhaseSettings | None = None,
        tolerance: float = 5e-3,
        reference_cells: int | None = None,
        network: dict | None = None,
        columns: dict[str, str] | None = None,
        source: dict[str, Value] | None = None,
        functions: dict[str, Value] | None = None,
        observed: dict[str, str] | None = None,
    ) -> None:
        given = {**dict.fromkeys([*(unknown or {}), *(ranges or {})], 0.0), **(constants or {})}
        files: dict[str, Any] = {}

        def keep(key: str, read: Any) -> Any:
            return files.setdefault(key, recall(key, read))

        problem = (law, initial, x_range, t_end, breaks, boundary, source, functions)
        self.statement = statement = make_statement(*problem, list(given), keep, columns)
        self.law, self.edges = statement.law, statement.edges
        self.x_range, self.t_end = statement.x_range, statement.t_end
        needs_deep = {
            "ranges": bool(ranges),
            "width": width is not None,
            "network": bool(network),
            "phases": phases is not None,
            "depth": depth != DEPTH,
            "epsilon_start": epsilon_start is not None,
            "epsilon_end": epsilon_end is not None,
            "delta": delta != DELTA,
            "lambda_ic": lambda_ic != 1,
            "lambda_bc": lambda_bc != 1,
            "a subclass's residuals": type(self).residuals is not ShockPINN.residuals,
        }
        self.form_name = _choose_form(form, [name for name, is_set in needs_deep.items() if is_set])
        self.form_is_chosen, self.repeats = form is not None, self.form_name == "moving"
        self.function_names = list(statement.functions)
        domain, values = {"t": (0.0, self.t_end), "x": self.x_range}, self.law.constants | given
        settings = (unknown, measurements, ranges, phases, tolerance, columns, observed)
        super().__init__(domain, self.law.variables, values, *settings)
        self.files |= files
        if self.inverse and self.repeats:  # a law's default is no guess of the user's
            self.constants.fixed |= self.inverse.first_guess(constants or {})
        for setting in self.constants.possible():
            self.law.check(setting)
        self.delta = number("delta", delta, above=0)
        self.lambda_ic = number("lambda_ic", lambda_ic, above=0)
        self.lambda_bc = number("lambda_bc", lambda_bc, above=0)
        require(not network or width is None, "width is for our network; drop it")
        self.network = plain(network)
        self.width, self.depth, self.epsilon_start, self.epsilon_end = width, depth, epsilon_start, epsilon_end
        cells = None if reference_cells is None else count("reference_cells", reference_cells, 100_000, least=16)
        self.referee = Referee(self, cells)
        if self.form_name == "moving":
            self.phases, self.prefers_cpu = (Phase.of(MOVING_PHASE),), True
            self.restart()
        else:
            self._start_deep()

    # The choice of form.

    @property
    def moving(self) -> MovingForm | None:
        return self.window if isinstance(self.window, MovingForm) else None

    def use_deep_form(self, reason: str) -> None:
        """A schedule, points or a checkpoint that only a deep network can use decide the form, if nothing else has."""
        if not self.moving:
            return
        undecided = not self.form_is_chosen and self.progress.status == "new"
        require(undecided, f"{reason} is for a deep network, but the form is moving; drop it, or set form: potential")
        self.form_name, self.repeats, self.prefers_cpu = "potential", False, False
        self.phases = tuple(Phase.of(settings) for settings in self.default_phases)
        if self.inverse is not None:
            self.constants = Constants(self.constants.fixed, self.constants.bounds, None)
            self.measurements = self.inverse.measurements
        with self.seeded():
            self._start_deep()

    def restart(self) -> None:
        finer = 1.0 if self.progress.rough else finer_for(self.tolerance)
        self.timeline = Timeline([MovingForm(self.statement, self.constants.values(), finer)])

    def _start_deep(self) -> None:
        self.finest = self.problem.finest_epsilon()
        self.timeline = Timeline([self._new_window(self.problem, None)])
        first, last = self.epsilon_range()
        require(last <= first, f"epsilon must fall, but epsilon_end {last:g} is above epsilon_start {first:g}")
        self.progress.stage = Stage({"epsilon": first, "speed": self.window.speed})

    # The solution, in any form.

    def scope(self, points: Tensor) -> Scope:
        """The constants, x, t and the functions."""
        return self.statement.scope(self.constants(points), self.statement.inside(points[1]), points[0])

    def conserved(self, points: Tensor) -> Tensor:
        """The conserved quantities [variables, n]."""
        return self.timeline.evaluate(lambda window, points: window.state(points, self.scope(points)), points)

    def flows(self, points: Tensor) -> Tensor:
        """Their fluxes."""
        return self.timeline.evaluate(lambda window, points: window.transport(points, self.scope(points)), points)

    def forward(self, points: Tensor) -> Tensor:
        c, q = self.scope(points), self.conserved(points)
        later = (
            self.moving.primitive(q, c)
            if self.moving
            else self.timeline.windows[0].scales.fence.primitive(self.law, q, c)
        )
        return torch.where(points[0] > 0, later, self.statement.initial(points[1].clamp(*self.x_range), c))

    def observe(self, points: Tensor) -> Tensor:
        if self.moving:
            return self(points)
        c = self.scope(points)
        return self.law.primitive(self.window.scales.fence.hold(self.window.state(points, c)), c)

    def check(self) -> Outcome:
        outcome = self.referee.final()
        if not self.moving:
            remedy = "Try form: moving, a smaller epsilon_end, a larger width, more points or another seed."
            return replace(outcome, facts=outcome.facts | {"windows": len(self.timeline.windows)}, remedy=remedy)
        history = self.moving.history
        outcome.facts |= {"windows": history.windows - 1, "units": history.most_knots}
        outcome.lines.append(f"moving form: {history.windows - 1} windows of up to {history.most_knots} units")
        if self.device.type != "cpu" or self.ranks.size > 1:
            outcome.warnings.append(
                "the moving form trains on one CPU core, and gains nothing from a GPU or from ranks"
            )
        return replace(outcome, remedy=outcome.remedy and "A smaller tolerance makes the moving form finer.")

    def check_stage(self) -> Outcome | None:
        return None if self.moving or self.constants.unknown else self.referee.glance()

    # Training.

    def objective(self, batch: Batch) -> Any:
        """A batch of the moving form is a window, which has its own residuals."""
        return batch if self.moving else super().objective(batch)

    def validation_step(self, batch: Batch) -> None:
        if not self.moving:
            return super().validation_step(batch)
        require(self.trainer.state.fn == "fit", "the moving form has no loss on fresh points; use `pinns test`")
        self.log_validation({"relaxation": self.training_loss})  # its Gauss points integrate the residual

    def prepare(self, stage: Stage) -> Stage:
        stage = super().prepare(stage)
        return stage if self.moving or "speed" in stage else stage.changed(speed=self.window.speed)

    def may_change(self) -> dict[str, int]:
        later = {"t_end": 1} if self.can_march or (self.moving and not self.inverse) else {}
        return super().may_change() | {"epsilon_end": -1, "reference_cells": 0} | later

    def on_load_checkpoint(self, contents: dict[str, Any]) -> None:
        saved = contents["pinns"]["model"]["init_args"] if "pinns" in contents else {}
        if "form" in saved and (self.init_args.get("form") is None or saved["form"] is None):
            saved["form"] = self.init_args.get("form")  # the windows say which form it was
        super().on_load_checkpoint(contents)
        self._match_form(contents["state_dict"]["_extra_state"])

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._match_form(state)
        super().set_extra_state(state)

    def _match_form(self, state: dict[str, Any]) -> None:
        kind = state["windows"][0]["kind"]
        if kind == "potential":
            self.use_deep_form("the checkpoint")
        require(kind == self.form_name, f"form cannot change from {kind} to {self.form_name} on resume")

    def restored_window(self, settings: dict[str, Any]) -> Relaxation | MovingForm:
        if self.moving:
            self.moving.restore(settings)
            return self.moving
        inheritance = settings["inheritance"] and Inheritance(**settings["inheritance"])
        problem, scales = self._problem_on(settings["interval"], inheritance), Scales.restored(settings["scales"])
        return DEEP_FORMS[settings["kind"]](problem, self.constants, scales, settings["network"], inheritance)

    # The deep forms.

    @cached_property
    def problem(self) -> Problem:
        return self._problem_on((0, self.t_end), None)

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
        c, form = self.scope(points), self.window
        if condition == "interior":
            return form.interior(points, c, self.stage["epsilon"], self.stage["speed"])
        if isinstance(form, Classic) and condition == "initial":
            return {condition: self.lambda_ic**0.5 * form.initial(points, c)}
        return {condition: self.lambda_bc**0.5 * form.edges(points, c)}

    def tuning(self) -> Tuning:
        """A new epsilon makes the loss leap, which needs far more damping than the last stage ended with."""
        tuning = super().tuning()
        if self.moving:
            return tuning
        least = STAGE_DAMPING * min(self.stage["epsilon"] / self.epsilon_range()[0], 1)
        return tuning._replace(damping=max(tuning.damping, least), corrections=CORRECTIONS)

    def recording_key(self) -> tuple[Any, ...]:
        return self.window, self.lambda_ic, self.lambda_bc, dict(self.constants.fixed)

    def data_weight(self) -> float:
        return max(DATA_WEIGHT * self.stage["epsilon"] / self.epsilon_range()[0], LEAST_DATA_WEIGHT)

    def next_window(self, end: float) -> Relaxation:
        before: Relaxation = self.window

        def final_state(x: Tensor) -> Tensor:
            return in_chunks(self.conserved, torch.cat([torch.full_like(x, before.end), x]))

        quantiles = linspace(0, 1, INHERITED_POINTS)[None].to(self.device)
        x, _ = equidistribute(lambda x: (final_state(x) / before.scale)[:, None], *before.extent, quantiles, cells=2000)
        values = before.scales.fence.primitive(self.law, final_state(x), self.problem.at(self.problem.nominal, x[0]))
        inheritance = Inheritance(self.ranks.agree(torch.cat([x, values]).cpu()), before.extent)
        return self.window_on((before.end, end), inheritance)

    def resized_window(self, end: float) -> Relaxation:
        return self.window_on((self.window.start, end), self.window.inheritance)

    def window_on(self, interval: tuple[float, float], inheritance: Inheritance | None) -> Relaxation:
        self.use_deep_form("the checkpoint")
        return self._new_window(self._problem_on(interval, inheritance), inheritance)

    def _new_window(self, problem: Problem, inheritance: Inheritance | None) -> Relaxation:
        form, scales = DEEP_FORMS[self.form_name], self.ranks.agree(Scales.derive(problem, self.constants, self.delta))
        network = self.network or form.default_network(scales, bool(self.constants.ranges), self.width, self.depth)
        return form(problem, self.constants, scales, network, inheritance)

    def _problem_on(self, interval: tuple[float, float], inheritance: Inheritance | None) -> Problem:
        data, support = self.statement.initial, None
        if inheritance is not None:
            data, support = Tabulated(inheritance.table.cpu()), inheritance.support
        return Problem(self.statement, data, interval, self.constants.extremes(), support)


def _choose_form(form: str | None, deep_settings: list[str]) -> str:
    if form is None:
        return "potential" if deep_settings else "moving"
    one_of("form", form, ["moving", *DEEP_FORMS])
    if form == "moving" and deep_settings:
        raise InputError(f"{deep_settings[0]} is for a deep network, but the form is moving; drop one of the two")
    return form
