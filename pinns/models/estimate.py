"""The LightningModule that estimates a law's state, and its unknown functions, from measurements."""

import inspect
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from torch import Tensor

from pinns import limits
from pinns.ansatz.estimate.bands import Bands
from pinns.ansatz.estimate.field import Field
from pinns.ansatz.estimate.posterior import Posterior
from pinns.ansatz.estimate.problem import Estimation
from pinns.checks.estimate import check_estimate
from pinns.checks.outcome import Outcome
from pinns.errors import count, duration, interval, require
from pinns.io.configured import Configured
from pinns.models.pinn import PINN
from pinns.problems.constants import Constants
from pinns.problems.laws.builtin import make_law
from pinns.problems.laws.law import Law
from pinns.problems.laws.statement import make_statement
from pinns.problems.laws.unknown import Rewritten, has_unknown
from pinns.problems.measurements import Observed
from pinns.training.objective import Batch
from pinns.training.phases import Phase
from pinns.training.stage import Stage
from pinns.training.steppers.posterior import Descent, PosteriorStepper

Value = float | str
if TYPE_CHECKING:
    LawSetting = str | Mapping[str, Any] | Law
else:  # the parser must not import a class by itself, since the name may come from a checkpoint
    LawSetting = str | dict[str, Value | dict[str, Value]]

FEWEST_READINGS = 10  # the noise, the drift and the smoothing must all be told from them


class EstimatePINN(PINN):
    """What a ShockPINN becomes if a function, initial value or edge value is `unknown`, or it has measurements alone.

    Args:
        law: The law, as for a ShockPINN.
        initial: The state at t = 0. It, or any of its variables, may be `unknown`.
        x_range: The domain, [low, high].
        t_end: The last time.
        breaks: Where the initial data change piece.
        boundary: What holds at the edges. It, an edge or any of its values may be `unknown`.
        source: A formula for each conserved quantity that has a source.
        functions: Named functions of x or of t. Any may be `unknown`.
        constants: Named numbers for the law and the formulas.
        unknown: Constants to fit as well, each with its [low, high].
        measurements: A table of t, x and some of the variables or `observed` quantities.
        observed: Further columns of the measurements, each a formula.
        columns: The heading in a table of each name that is headed otherwise, such as {rho: density}.
        width: Units along x. An unknown function has half as many.
        tolerance: The largest error at sensors left out with which a fit ends `ok`. At 1, their mean does as well.
    """

    prefers_cpu = True

    def __init__(
        self,
        law: LawSetting,
        initial: dict[str, Value | list[Value]] | str,
        x_range: list[float],
        t_end: float,
        breaks: list[float] | None = None,
        boundary: str | dict[str, Value | list[Value] | dict[str, Value]] = "open",
        source: dict[str, Value] | None = None,
        functions: dict[str, Value] | None = None,
        constants: dict[str, float] | None = None,
        unknown: dict[str, list[float]] | None = None,
        measurements: str | None = None,
        observed: dict[str, str] | None = None,
        columns: dict[str, str] | None = None,
        width: int = 100,
        tolerance: float = 0.8,
    ) -> None:
        require(measurements, "what is `unknown` is estimated from `measurements`; give those too")
        bounds, t_end = Constants({}, unknown, None).bounds, duration("t_end", t_end)
        named = list({**(constants or {}), **bounds})
        physics = make_law(law, [*named, *(functions or {})])
        settings = {"law": law, "source": source, "initial": initial, "boundary": boundary, "functions": functions}
        stated = Rewritten(settings, physics.variables)
        values = {name: value for name, value in physics.constants.items() if name not in stated.functions}
        domain = {"t": (0.0, t_end), "x": interval("x_range", x_range)}
        super().__init__(domain, physics.variables, values | (constants or {}), tolerance=tolerance, columns=columns)
        for setting in Constants(physics.constants | self.constants.fixed, unknown, None).possible():
            physics.check(setting)
        self.phases = (Phase.of({"optimizer": "gauss_newton"}, {"gauss_newton": PosteriorStepper}),)
        self.statement = make_statement(
            physics,
            stated.initial,
            x_range,
            t_end,
            breaks,
            stated.boundary,
            source,
            stated.functions,
            named,
            self.keep,
            columns,
        )
        self.observed = Observed(observed or {}, [*self.variables, *domain, *values, *named, *(functions or {})])
        data = self.read_measurements(str(measurements))
        require(data.count >= FEWEST_READINGS, f"an estimate needs {FEWEST_READINGS} measured values, not {data.count}")
        widest = limits.ESTIMATE_UNITS // len(self.variables)
        cells = count(f"width, for {len(self.variables)} variable(s),", width, widest, least=20)
        self.estimation = Estimation(
            self.statement, self.constants.fixed, stated.wanted, bounds, data, self.observed, cells
        )
        self.window = self.estimation.first_field()
        self.progress.stage = Stage({"cells": self.window.mesh.cells, "viscosity": 0.0})
        self.gain = math.inf  # for each reading: what the last step won, and what new sizes promise
        self._posterior: Posterior | None = None
        self._bands: Bands | None = None

    # The solution.

    def scope(self, points: Tensor) -> dict[str, Any]:
        self.estimation.take(self.window)
        return self.statement.scope(dict(self.constants.fixed), points[1], points[0])

    def conserved(self, points: Tensor) -> Tensor:
        """The conserved quantities [variables, n]."""
        return self.window(points)

    def forward(self, points: Tensor) -> Tensor:
        return self.statement.law.primitive(self.conserved(points), self.scope(points))

    def bands(self) -> Bands:
        """The uncertainty of it all. It follows from the weights and the measurements, in a second or a few."""
        if self._bands is None:
            self._bands = Bands(self.estimation, self.linearise())
        return self._bands

    def check(self) -> Outcome:
        return check_estimate(self.estimation, self.bands(), self.gain, self.predict)

    # Training.

    def linearise(self) -> Posterior:
        self._posterior = None  # two factors need not be held at once
        rows = self.estimation.rows(self.window, self.stage["viscosity"])
        self._posterior = Posterior(rows, self.estimation.data)
        return self._posterior

    @property
    def posterior(self) -> Posterior:
        """That of the last step."""
        return self._posterior or self.linearise()

    def objective(self, batch: Batch) -> Any:
        """The points are the mesh's own, so the model itself is what the stepper needs."""
        return self

    def descend(self) -> Descent:
        descent = self.linearise().descend()
        self.gain, self._bands = descent.gain, None
        return descent

    def validation_step(self, batch: Batch) -> None:
        """No points are fresh, so this only shows the mean squares of the law's error and of the misfit."""
        self.log_validation(self.estimation.mean_squares(self.window, self.stage["viscosity"]))

    def prepare(self, stage: Stage) -> Stage:
        if stage["cells"] != self.window.mesh.cells:
            self._posterior = None
            self.window = self.estimation.next_field(self.window, int(stage["cells"])).to(self.device)
        return stage

    def close_stage(self) -> None:
        self.window.sizes, promised = self.posterior.likelier_sizes(self.estimation.ranges(self.window))
        self.gain += promised
        self.estimation.take(self.window)
        self.constants.fixed |= {name: constant.value for name, constant in self.estimation.constants.items()}

    def reject_stage(self, diverged: bool) -> None:
        """Equations that could not be solved are tried again with more trust in neither the law nor the readings."""
        super().reject_stage(diverged)
        sizes = self.window.sizes
        self.window.sizes = sizes | {name: 10 * sizes[name] for name in self.estimation.ranges(self.window)}

    def get_extra_state(self) -> dict[str, Any]:
        functions = [[each.guess, each.size] for each in self.estimation.functions.values()]
        own = {"field": self.window.settings(), "functions": functions, "gain": self.gain}
        return super().get_extra_state() | own | {"values": dict(self.constants.fixed)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self.window, self.gain = Field.restored(state["field"]).to(self.device), state["gain"]
        self._posterior = self._bands = None
        for function, (guess, size) in zip(self.estimation.functions.values(), state["functions"], strict=True):
            function.guess, function.size = guess, size
        self.constants.fixed = dict(state["values"])


class Estimable(Configured):
    """A base of ShockPINN. An estimate is another kind of fit, so a call that asks for one gives an EstimatePINN."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        self = super().__new__(cls, *args, **kwargs)
        stated = self.init_args
        is_open = has_unknown([stated.get(name) for name in ("functions", "initial", "boundary")])
        if Estimable not in cls.__bases__:
            require(not is_open, f"{cls.__name__} has an `unknown` function, so it must subclass pinns.EstimatePINN")
            return self
        if not is_open and (stated.get("unknown") or not stated.get("measurements")):
            return self
        # The command passes every argument. Those at their defaults give way to an estimate's own.
        signature, own = inspect.signature(cls.__init__), inspect.signature(EstimatePINN.__init__).parameters
        given = signature.bind_partial(self, *args, **kwargs).arguments
        changed = [name for name in stated if stated[name] != signature.parameters[name].default]
        for name in changed:
            require(name in own, f"{name} does not go with an estimate from measurements; drop it")
        return EstimatePINN(**{name: given[name] for name in changed})
