"""The base of every problem: its domain, its constants and its residuals, on the engine."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pinns.checks.grid import check_on_grid
from pinns.checks.outcome import Outcome
from pinns.errors import InputError, number, one_of, require
from pinns.io import checkpoint, migrations
from pinns.io.configured import Configured, recall
from pinns.models.engine import Engine
from pinns.numerics.jets import Jet
from pinns.numerics.piecewise import in_chunks
from pinns.problems.constants import Bounds, Constants
from pinns.problems.inverse import Inverse
from pinns.problems.measurements import Measurements, Observed, read_measurements
from pinns.training.objective import Batch
from pinns.training.phases import Phase, PhaseSettings
from pinns.training.search import Trial
from pinns.training.stage import Stage

DATA_WEIGHT = 1e-3  # small, so that measurements move the constants and do not bend the physics


class PINN(Configured, Engine):
    """Subclass this: create networks in `__init__`, and write `forward` and `residuals`.

    Args:
        domain: The coordinates, each with its [low, high].
        variables: The names of the rows that `forward` returns.
        constants: Named numbers that the residuals use.
        unknown: Constants to fit to the measurements, each with its [low, high].
        measurements: A table of the coordinates and some of the variables.
        ranges: Constants to solve for all at once, each with its [low, high].
        phases: The optimisers of each stage, in order.
        tolerance: The largest error against the reference with which a fit ends `ok`.
        columns: The heading in a table of each name that is headed otherwise, such as {t: clock}.
        observed: Further columns of the measurements, each a formula in the variables, coordinates and constants.
    """

    prefers_cpu = False  # true where steps are so small that a GPU only slows them
    repeats = False  # true where unknown constants are found by repeating the fit, through `restart`
    function_names: Sequence[str] = ()  # what `scope` holds besides the coordinates and constants
    units: ClassVar[dict[str, str]] = {}  # of the quantities whose unit the model fixes; measurements are converted
    default_phases: ClassVar[list[dict[str, Any]]] = [{"optimizer": "gauss_newton"}]

    def __init__(
        self,
        domain: Bounds,
        variables: Sequence[str],
        constants: Mapping[str, float] | None = None,
        unknown: Bounds | None = None,
        measurements: str | None = None,
        ranges: Bounds | None = None,
        phases: PhaseSettings | None = None,
        tolerance: float = 1e-3,
        columns: Mapping[str, str] | None = None,
        observed: Mapping[str, str] | None = None,
    ) -> None:
        require(phases != [], "phases is empty; give at least one optimizer")
        super().__init__([Phase.of(settings) for settings in phases or self.default_phases])
        self.domain = {name: (low, high) for name, (low, high) in domain.items()}
        self.variables, self.columns = list(variables), dict(columns or {})
        self.constants = Constants(constants or {}, unknown, ranges, searched=self.repeats)
        self.tolerance = number("tolerance", tolerance, above=0)
        self.files: dict[str, Any] = {}
        known = [*self.observable(), *self.domain, *self.constants.fixed, *self.function_names]
        self.observed = Observed(observed or {}, known)
        require(bool(unknown) == bool(measurements), "`unknown` and `measurements` go together; give both or neither")
        require(measurements or not observed, "`observed` names columns of `measurements`; give those too")
        self.inverse: Inverse | None = None
        self.measurements: Measurements | None = None  # those that enter the loss
        if measurements:
            self.inverse = Inverse(self.constants.bounds, self.read_measurements(measurements))
            if self.repeats:
                self.constants.fixed |= self.inverse.first_guess(constants or {})
            else:
                self.measurements = self.inverse.measurements
        self.hparams.update(self.init_args)

    # What a problem defines.

    def forward(self, points: Tensor) -> Tensor:
        """The solution [variables, n] at points [coordinates, then ranging constants; n]."""
        raise NotImplementedError

    def residuals(self, condition: str, points: Tensor) -> Mapping[str, Tensor]:
        """The named terms, each [n] or [k, n], that should vanish at the points of a condition."""
        raise NotImplementedError

    def reference(self, points: np.ndarray, constants: dict[str, float]) -> np.ndarray | None:
        """An independent solution [variables, n] for the final check, if there is one."""
        return None

    def check(self) -> Outcome:
        """Judge the finished fit. Nothing of this flows back into training."""
        return check_on_grid(self)

    def check_stage(self) -> Outcome | None:
        """The errors and a small figure after a stage, for TensorBoard."""
        return None

    def observable(self) -> list[str]:
        """The names of the rows of `observe`."""
        return self.variables

    def observe(self, points: Tensor) -> Tensor:
        """What can be measured, as a differentiable function of the weights in training."""
        return self(points)

    def scope(self, points: Tensor) -> dict[str, Any]:
        """What an `observed` formula may use at these points, besides the rows of `observe`."""
        return {**self.constants(points), **dict(zip(self.domain, points, strict=False))}

    def restart(self) -> None:
        """Forget the solution, and take up the constants as they now are. Only a model that `repeats` needs it."""
        raise NotImplementedError

    def data_weight(self) -> float:
        return self.stage.data_weight or DATA_WEIGHT

    def solved(self) -> dict[str, tuple[float, float]]:
        """The part of the domain on which the solution may be asked for."""
        return self.domain

    def reached(self) -> float:
        """The value of the first coordinate, as a rule time, up to which a march will not change the solution again."""
        return next(iter(self.solved().values()))[1]

    def is_complete(self) -> bool:
        """Whether the solution reaches as far as it should."""
        return self.solved() == self.domain

    def may_change(self) -> dict[str, int]:
        """The arguments that may differ on resume: upward (1), downward (-1) or freely (0)."""
        return {"tolerance": 0}

    def check_ready(self) -> None:
        """Raise an InputError if the model cannot be fitted. It is called before anything is written."""
        weights = [torch.nn.Parameter(parameter.detach()) for parameter in self.trainable()]
        size = sum(each.numel() for each in weights)
        require(size, f"{type(self).__name__} has no weights to train; create a network in __init__")
        for stepper in (phase.stepper for phase in self.phases):
            most = stepper.most_weights or size
            advice = "lower width or depth, or use adam and lbfgs phases"
            require(size <= most, f"{size:,} weights are too many for Gauss-Newton (at most {most:,}); {advice}")
            stepper.configure(weights, self.tuning())

    # What a problem may call.

    def derivatives(self, function: Callable[..., Jet], points: Tensor, *wanted: str | Sequence[str]) -> list[Tensor]:
        """function(*coordinates), then each of the wanted derivatives: "t", "xxx", "tx" or ("time", "depth")."""
        names = list(self.domain)
        derivatives = []
        for each in wanted:
            coordinates = [each] if each in names else list(each)
            for name in coordinates:
                one_of(f"coordinate in the derivative {each!r}:", name, names)
            derivatives.append(tuple(names.index(str(name)) for name in coordinates))
        jet = function(*Jet.variables(points[: len(names)], derivatives=derivatives))
        return [jet.derivative(each) for each in [(), *derivatives]]

    def keep(self, key: str, read: Callable[[], Any]) -> Any:
        """Read a file once. The plain data goes into the checkpoint, which then needs the file no more."""
        self.files[key] = recall(key, read)
        return self.files[key]

    # Measurements.

    def read_measurements(self, path: str) -> Measurements:
        names = [*self.observable(), *self.observed.formulas]
        read = partial(read_measurements, path, self.domain, names, self.columns, self.units)
        return Measurements(self.keep("measurements", read), names, len(self.constants.bounds))

    def measure(self, points: Tensor) -> Tensor:
        """The rows of `observe`, then those of the `observed` formulas."""
        rows = self.observe(points)
        if not self.observed.formulas:
            return rows
        scope = self.scope(points) | dict(zip(self.observable(), rows, strict=True))
        return torch.stack([*rows, *self.observed(scope)])

    def predict(self, points: np.ndarray) -> np.ndarray:
        """`measure`, in NumPy. Beyond what was solved, it gives the values at the border."""
        low, high = np.array(list(self.solved().values())).T[..., None]
        return in_chunks(self.measure, torch.from_numpy(points.clip(low, high)).to(self.device)).cpu().numpy()

    def predict_measurements(self) -> np.ndarray:
        """The fit's value for each measured one; NaN if the fit gave up before the last of them."""
        assert self.inverse is not None
        data = self.inverse.measurements
        if self.repeats and self.progress.note:
            return np.full(data.count, np.nan)
        return self.predict(data.at.numpy())[data.present.numpy()]

    def begin_trial(self, trial: Trial) -> bool:
        """Start again with other constants. False if the problem makes no sense with them."""
        self.constants.fixed |= trial.values
        progress = self.progress
        progress.trials, progress.rough = progress.trials + 1, trial.rough
        progress.history, progress.note, progress.stage, progress.phase = [], "", Stage(), 0
        try:
            with self.seeded():
                self.restart()
        except InputError as error:
            progress.note = str(error)
            return False
        self.to(self.device).start_fit()
        return True

    def get_extra_state(self) -> dict[str, Any]:
        searched = {name: self.constants.fixed[name] for name in self.constants.bounds if self.repeats}
        return super().get_extra_state() | {"constants": searched}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        if state["constants"]:
            self.constants.fixed |= state["constants"]
            self.restart()

    # What the engine and Lightning call.

    def terms(self, condition: str, points: Tensor) -> Mapping[str, Tensor]:
        if condition == "measurements" and self.measurements is not None:
            return {condition: self.measurements.misfit(self.measure, points)}
        return self.residuals(condition, points)

    def test_step(self, batch: Batch) -> None:
        outcome = self.check()
        errors = dict(outcome.errors)
        if outcome.error is not None:
            errors["error"] = outcome.error
        self.log_dict(errors, batch_size=1, sync_dist=True)

    def predict_step(self, batch: Tensor) -> Tensor:
        """Rows of the coordinates and the solution there."""
        return torch.cat([batch, self(batch)]).T

    def on_save_checkpoint(self, contents: dict[str, Any]) -> None:
        contents["pinns"] = {"format": checkpoint.FORMAT, "model": self.describe(), "files": self.files}

    def on_load_checkpoint(self, contents: dict[str, Any]) -> None:
        checkpoint.refuse_other_problem(contents, self.describe(), self.may_change())
        migrations.upgrade(contents, self)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *, trust: bool = False) -> Any:  # type: ignore[override]
        """The model of a run folder or checkpoint, on the CPU. Only with `trust` may it import other code."""
        return checkpoint.rebuild(checkpoint.read(checkpoint_path), cls, trust)
