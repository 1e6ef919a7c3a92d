"""The base of every problem: its domain, its constants and its residuals, on the engine."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pinns.checks.grid import check_on_grid
from pinns.checks.outcome import Outcome
from pinns.errors import number, one_of, require
from pinns.io import checkpoint, migrations
from pinns.io.configured import Configured, recall
from pinns.models.engine import Engine
from pinns.numerics.jets import Jet
from pinns.problems.constants import Bounds, Constants
from pinns.problems.measurements import Measurements, read_measurements
from pinns.training.objective import Batch
from pinns.training.phases import Phase, PhaseSettings
from pinns.training.steppers.base import Tuning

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
    """

    prefers_cpu = False  # true where steps are so small that a GPU only slows them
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
    ) -> None:
        require(phases != [], "phases is empty; give at least one optimizer")
        super().__init__([Phase.of(settings) for settings in phases or self.default_phases])
        self.domain = {name: (low, high) for name, (low, high) in domain.items()}
        self.variables, self.columns = list(variables), dict(columns or {})
        self.constants = Constants(constants or {}, unknown, ranges)
        self.tolerance = number("tolerance", tolerance, above=0)
        self.files: dict[str, Any] = {}
        require(bool(unknown) == bool(measurements), "`unknown` and `measurements` go together; give both or neither")
        self.measurements = None
        if measurements:
            read = partial(read_measurements, measurements, self.domain, self.observable(), self.columns)
            table = self.keep("measurements", read)
            self.measurements = Measurements(table, len(self.constants.unknown))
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

    def data_weight(self) -> float:
        return self.stage.data_weight or DATA_WEIGHT

    def solved(self) -> dict[str, tuple[float, float]]:
        """The part of the domain on which the solution may be asked for."""
        return self.domain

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
            stepper.configure(weights, Tuning())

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

    # What the engine and Lightning call.

    def terms(self, condition: str, points: Tensor) -> Mapping[str, Tensor]:
        if condition == "measurements" and self.measurements is not None:
            return {condition: self.measurements.misfit(self.observe, points)}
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
