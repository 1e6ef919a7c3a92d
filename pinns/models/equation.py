"""The LightningModule for any system of differential equations on a box, stated as formulas."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pinns.ansatz.fields.field import Field, SplineField
from pinns.ansatz.fields.gauge import Gauge
from pinns.ansatz.fields.loss import HAND_OVER, Group, groups_of, hand_over, local_problem
from pinns.ansatz.fields.mesh import Mesh, Mesher
from pinns.ansatz.fields.start import empty_field, new_field
from pinns.ansatz.timeline import Timeline
from pinns.checks.equation import check_equations, comparison_points
from pinns.checks.grid import evaluate
from pinns.checks.outcome import Outcome
from pinns.errors import one_of, require
from pinns.io.configured import plain
from pinns.models.marching import MarchingPINN
from pinns.problems.constants import Bounds
from pinns.problems.equations.problem import Problem
from pinns.problems.equations.system import System, read_constants, read_domain, read_number
from pinns.references.equations import reference_for
from pinns.training.local import LocalObjective
from pinns.training.objective import Batch, Objective
from pinns.training.phases import Phase, PhaseSettings
from pinns.training.stage import Stage
from pinns.training.steppers.splines import LEAST_DAMPING, SplineStepper

# A window aims this far below the tolerance, since errors add up and grow. With few coordinates that costs little.
SAFETY = {1: 300, 2: 15, 3: 3}
EASE_OF_STEPS = 10  # the errors after the corners of a long table stay within their steps, and do not add up
ROUGH_ACCURACY = 1e-5  # of a trial in the search for unknown constants
MOVES = 10  # of the optimiser: a window that needs more is better cut short


class EquationPINN(MarchingPINN[Field]):
    """Ordinary or partial differential equations. `u_tx` is a derivative, and so is `diff(k*u_x, x)`.

    Args:
        domain: Up to three coordinates, each with its [low, high]. The solution takes them in this order.
        variables: The names of what is solved for.
        equations: One for each variable, such as "u_t + u*u_x = nu*u_xx".
        conditions: Places, each with what holds there, such as {"t = 0": ["u = -sin(pi*x)"], "x = 1": ["u_x = 0"]}.
        periodic: Coordinates that wrap round.
        constants: Named numbers, or formulas in the constants before them.
        functions: Named formulas in the coordinates, or tables with one coordinate and the function's name.
        unknown: Constants to fit to the measurements, each with its [low, high].
        measurements: A table of the coordinates and some of the variables.
        ranges: Constants to solve for all at once, each with its [low, high].
        exact: Formulas for some variables, which only the check sees.
        tolerance: The largest relative L2 error with which a fit ends `ok`. The cells and windows follow from it.
        network: A module of your own in place of our splines, as {class_path, init_args}.
        phases: The optimisers of each stage, in order.
        observed: Further columns of the measurements, each a formula in the variables, coordinates and constants.
        columns: The heading in a table of each name that is headed otherwise, such as {t: clock}.
    """

    repeats = True

    def __init__(
        self,
        domain: Mapping[str, Sequence[float | str]],
        variables: Sequence[str],
        equations: Sequence[str],
        conditions: Mapping[str, list[str] | str] | None = None,
        periodic: Sequence[str] = (),
        constants: Mapping[str, float | str] | None = None,
        functions: Mapping[str, float | str] | None = None,
        unknown: Bounds | None = None,
        measurements: str | None = None,
        ranges: Bounds | None = None,
        exact: Mapping[str, float | str] | None = None,
        tolerance: float = 1e-3,
        network: dict | None = None,
        phases: PhaseSettings | None = None,
        observed: Mapping[str, str] | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        varying = list({**(unknown or {}), **(ranges or {})})
        fixed = read_constants(constants or {}, varying)
        guesses = {name: read_number(name, value, fixed) for name, value in (constants or {}).items()}
        box, values = read_domain(domain, fixed), dict.fromkeys(ranges or {}, 0.0) | guesses
        self.function_names = list(functions or {})
        self.network, self.prefers_cpu = plain(network), not network
        if not network:
            self.first_damping = LEAST_DAMPING
        settings = _phases(phases, bool(network))
        super().__init__(box, variables, values, unknown, measurements, ranges, settings, tolerance, columns, observed)
        self.system = System(
            box,
            variables,
            equations,
            conditions or {},
            periodic,
            fixed,
            varying,
            functions or {},
            self.keep,
            self.columns,
        )
        for name in exact or {}:
            one_of("variable in exact:", name, self.variables)
        self.exact = {name: self.system.formula(text, f"exact.{name}") for name, text in (exact or {}).items()}
        # The whole span may be solved several times over, each time with errors `rigour` times below the usual.
        self.march, self.rigour = -1, 1.0
        self.second_fit: Tensor | None = None  # the `sample` of the march before this one
        self.restart()
        self.clock = self.problem.time or 0  # the axis of the windows; a problem with no time has one window
        if phases is None and not network and self.problem.time is not None:
            self.phases = (Phase.of({"optimizer": SplineStepper.name, "steps": MOVES}),)
        self.t_start, self.t_end = self.system.box[self.clock]

    def restart(self) -> None:
        """Go back to before the first window, with the constants as they now are."""
        self.problem = Problem(self.system, self.constants.values(), self.constants.ranges)
        self.timeline = Timeline([empty_field(self.problem, self.network)]).to(self.device)

    # The solution.

    def forward(self, points: Tensor) -> Tensor:
        timed = torch.cat([points[self.clock, None], points])
        return self.timeline.evaluate(lambda window, at: window(at[1:])[:, 0], timed)

    def solved(self) -> dict[str, tuple[float, float]]:
        return {**self.domain, self.system.coordinates[self.clock]: (self.t_start, self.window.end)}

    def reached(self) -> float:
        return self.window.start if self.problem.time == 0 else -math.inf

    def scope(self, points: Tensor) -> dict[str, Any]:
        return self.system.scope(points.unbind(), self.constants(points), {})

    @property
    def before(self) -> Field | None:
        """The window that ends where the current one starts."""
        return self.timeline.frozen[-1] if self.timeline.frozen else None

    # The loss.

    def groups(self) -> dict[str, Group]:
        return groups_of(self.problem, self.window)

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]:
        if condition == HAND_OVER:
            assert self.before is not None
            return {condition: hand_over(self.problem, self.before, self.window, points)}
        return {condition: self.groups()[condition](points)}

    def trainable(self) -> list[Tensor]:
        return [parameter for parameter in self.window.parameters() if parameter.requires_grad]

    def objective(self, batch: Batch) -> Objective:
        if not isinstance(self.window, SplineField):
            return super().objective(batch)
        local = partial(local_problem, self.window, self.groups(), batch, self.ranks)
        return LocalObjective(self.terms, batch, self.trainable(), self.ranks, by_layers=False, local=local)

    # The windows.

    @property
    def mesher(self) -> Mesher:
        accuracy = self.tolerance / (SAFETY[len(self.domain)] * self.rigour)
        if self.inverse:  # the search takes differences between marches
            accuracy = ROUGH_ACCURACY if self.progress.rough else min(accuracy, ROUGH_ACCURACY / 10)
        if self.problem.has_steps:
            accuracy *= EASE_OF_STEPS
        return Mesher(self.problem, accuracy, variant=self.march == 0)

    @torch.no_grad()
    def prepare(self, stage: Stage) -> Stage:
        require(stage.interval, "EquationPINN needs stages with an interval; use pinns.callbacks.Adaptation")
        assert stage.interval is not None
        if stage.get("march", self.march) != self.march:
            self.second_fit = self.sample() if self.is_complete() else None
            self.march, self.rigour = int(stage["march"]), stage["rigour"]
            self.restart()
        last, (start, end), mesh = self.window, stage.interval, Mesh(int(stage.get("mesh", Mesh.SAME)))
        if start == end:  # the fit gives up on this window
            last.end = end
        elif start == last.end:
            self.timeline.append(self._begun(stage, mesh, last if last.end > last.start else None, None))
        else:
            self.timeline.current = self._begun(stage, mesh, self.before, None if mesh == Mesh.SAME else last)
        self.progress.damping = self.first_damping
        return super().prepare(stage)

    def _begun(self, stage: Stage, mesh: Mesh, before: Field | None, draft: Field | None) -> Field:
        interval = stage.interval
        assert interval is not None
        axes = self.mesher.axes(self.window, interval, mesh)
        axes = self.mesher.stepped(axes, stage.get("length", math.inf), int(stage.get("steps", 1)))
        field = new_field(self.problem, interval, axes, self.network, before, draft, last=self.window)
        return self.ranks.agree(field).to(self.device)

    def restored_window(self, settings: dict[str, Any]) -> Field:
        return Field.restored(settings)

    @torch.no_grad()
    def close_stage(self) -> None:
        window, scales = self.window, self.window.scales
        window.estimate = self.ranks.agree(Gauge(self.problem, window, list(scales.couplings)).estimate(scales.peaks))

    # The check.

    def sample(self) -> Tensor:
        """The solution at the points where one march is compared with the next."""
        return torch.from_numpy(evaluate(self, comparison_points(self.problem)))

    def has_reference(self) -> bool:
        is_own = type(self).reference is not MarchingPINN.reference
        return bool(self.exact or is_own or reference_for(Problem(self.system, self.constants.values())))

    def check(self) -> Outcome:
        return check_equations(self)

    def check_ready(self) -> None:
        super().check_ready()
        if self.window.start == self.window.end:  # a start that is not a number shows here
            interval = (self.t_start, self.t_end)
            new_field(self.problem, interval, self.mesher.first(interval), network=None)

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {"march": self.march, "rigour": self.rigour, "second_fit": self.second_fit}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self.march, self.rigour, self.second_fit = state["march"], state["rigour"], state["second_fit"]


def _phases(phases: PhaseSettings | None, own_network: bool) -> PhaseSettings:
    """On our splines, Gauss-Newton is the banded one."""
    if own_network:
        return [{"optimizer": "gauss_newton", "steps": 200, "redraw": 10, "round": 10}] if phases is None else phases
    found = []
    for phase in [{"optimizer": "gauss_newton"}] if phases is None else phases:
        is_gauss_newton = isinstance(phase, Mapping) and phase.get("optimizer") == "gauss_newton"
        found.append({**phase, "optimizer": SplineStepper.name} if is_gauss_newton else phase)
    return found
