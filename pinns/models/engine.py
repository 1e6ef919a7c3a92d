"""The LightningModule under every problem.

A problem is its residuals. A fit is a sequence of stages, and a stage a sequence of optimiser phases.
This class only takes steps and measures the loss. Callbacks decide when a phase or a stage ends, and
write that into `progress`. An epoch is one short round.
"""

import atexit
import copy
import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from pinns import limits
from pinns.checks.grid import check_on_grid
from pinns.checks.outcome import Outcome
from pinns.errors import number, require
from pinns.io import checkpoint
from pinns.io.configured import Configured, recall
from pinns.numerics.jacobian import Layered
from pinns.problems.constants import Bounds, Constants
from pinns.problems.measurements import Measurements, read_measurements
from pinns.training.objective import Batch, Objective
from pinns.training.phases import Phase, PhaseSettings
from pinns.training.progress import Progress
from pinns.training.replay import Player, Recordings, Result, direct

# Lightning trips this deprecation in PyTorch on every loader, and the user can do nothing about it.
warnings.filterwarnings("ignore", r"`isinstance\(treespec, LeafSpec\)` is deprecated")


class PINN(Configured, LightningModule):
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
    """

    marquardt, first_damping = 0.0, 1e-2  # see GaussNewton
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
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.domain, self.variables = {name: (low, high) for name, (low, high) in domain.items()}, list(variables)
        self.constants = Constants(constants or {}, unknown, ranges)
        require(phases != [], "phases is empty; give at least one optimizer")
        self.phases = [Phase.of(settings) for settings in phases or self.default_phases]
        self.tolerance = number("tolerance", tolerance, above=0)
        self.progress = Progress(seed=torch.initial_seed() % 2**32, damping=self.first_damping)
        self.files: dict[str, Any] = {}
        self.recordings: Recordings | None = None
        self.training_loss, self.validation_terms = math.nan, dict[str, float]()
        require(bool(unknown) == bool(measurements), "`unknown` and `measurements` go together; give both or neither")
        self.measurements = None
        if measurements:
            table = self.keep("measurements", lambda: read_measurements(measurements, self.domain, self.observable()))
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
        """The weight of the measurements. It is small, so that they move the constants and do not bend the physics."""
        return self.stage.get("data_weight", 1e-3)

    def solved(self) -> dict[str, tuple[float, float]]:
        """The part of the domain on which the solution may be asked for."""
        return self.domain

    def is_complete(self) -> bool:
        """Whether the solution reaches as far as it should."""
        return self.solved() == self.domain

    def trainable(self) -> list[Tensor]:
        return [p for p in self.parameters() if p.requires_grad]

    def plan(self) -> list[Phase]:
        """The phases of the current stage."""
        return self.phases

    def recording_key(self) -> tuple[Any, ...]:
        """All that the residuals depend on besides the points, the weights and `stage`.

        A class that defines this itself has its residuals replayed on a GPU, and recorded anew when the key changes.
        """
        raise NotImplementedError

    def may_change(self) -> dict[str, int]:
        """The arguments that may differ on resume: upward (1), downward (-1) or freely (0)."""
        return {"tolerance": 0}

    def vet(self) -> None:
        """Raise an InputError if the model cannot be fitted. It is called before anything is written."""
        size = sum(p.numel() for p in self.trainable())
        require(size, f"{type(self).__name__} has no weights to train; create a network in __init__")
        require(
            size <= limits.GAUSS_NEWTON_WEIGHTS or all(phase.optimizer != "gauss_newton" for phase in self.phases),
            f"{size:,} weights are too many for Gauss-Newton (at most {limits.GAUSS_NEWTON_WEIGHTS:,}); "
            "lower width or depth, or use adam and lbfgs phases",
        )

    def keep(self, key: str, read: Any) -> Any:
        """Read a file once. The plain data goes into the checkpoint, which then needs the file no more."""
        self.files[key] = recall(key, read)
        return self.files[key]

    # What callbacks and datamodules use.

    @property
    def stage(self) -> dict[str, float]:
        return self.progress.stage

    @property
    def phase(self) -> Phase:
        return self.plan()[min(self.progress.phase, len(self.plan()) - 1)]

    def snapshot(self) -> list[Tensor]:
        return [p.detach().clone() for p in self.trainable()]

    @torch.no_grad()
    def restore(self, weights: Sequence[Tensor]) -> None:
        for parameter, values in zip(self.trainable(), weights, strict=True):
            parameter.copy_(values)

    @contextmanager
    def borrowing(self, weights: Sequence[Tensor]) -> Iterator[None]:
        own = self.snapshot()
        self.restore(weights)
        try:
            yield
        finally:
            self.restore(own)

    def begin_phase(self, index: int) -> None:
        self.progress.phase, self.progress.phase_step, self.progress.anchor = index, 0, self.snapshot()
        self.trainer.strategy.setup_optimizers(self.trainer)

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over all ranks."""
        if self._trainer is not None and self.trainer.world_size > 1:
            torch.distributed.all_reduce(tensor)
        return tensor

    def player(self) -> Player:
        """What runs a function of the weights and of the stage as it is now: on a GPU, as a recorded graph."""
        if self.device.type != "cuda" or "recording_key" not in vars(type(self)):
            return direct
        key = self.recording_key(), list(self.stage)
        if self.recordings is None or self.recordings.key != key:
            self.recordings = Recordings(key, self.device)
        recordings = self.recordings
        settings = torch.tensor(list(self.stage.values()), dtype=torch.float64).to(self.device)

        def play(name: Hashable, function: Callable[..., Result], *arguments: Tensor) -> Result:
            def staged(settings: Any, *arguments: Tensor) -> Result:  # as tensors, so one graph serves all stages
                numbers, self.progress.stage = self.stage, dict(zip(self.stage, settings, strict=True))
                try:
                    return function(*arguments)
                finally:
                    self.progress.stage = numbers

            return recordings.play(name, staged, settings, *arguments)

        return play

    def objective(self, batch: Batch) -> Objective:
        def residuals(condition: str, points: Tensor) -> Mapping[str, Tensor]:
            if condition == "measurements" and self.measurements is not None:
                return {condition: self.measurements.misfit(self.observe, points)}
            return self.residuals(condition, points)

        parameters = self.trainable()
        layered = {id(module.weights) for module in self.modules() if isinstance(module, Layered)}
        fast = all(id(p) in layered for p in parameters)
        # DDP ties each parameter's gradient to a stream that a recording may not touch.
        tied = self._trainer is not None and isinstance(self.trainer.model, DistributedDataParallel)
        recordable = not tied or (fast and self.phase.optimizer == "gauss_newton")
        return Objective(residuals, batch, parameters, self.total, fast, self.player() if recordable else direct)

    # Lightning's hooks.

    def setup(self, stage: str) -> None:
        self.double()
        self.progress.seed = self.trainer.strategy.broadcast(self.progress.seed)
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            atexit.register(_leave_ranks)

    def on_fit_start(self) -> None:
        if isinstance(self.trainer.model, DistributedDataParallel):
            self.trainer.model.broadcast_buffers = False  # ours never change

    def _apply(self, *arguments: Any, **named: Any) -> Any:
        self.recordings = None  # they hold the addresses of tensors, which are about to move
        return super()._apply(*arguments, **named)

    def configure_optimizers(self) -> Any:
        return self.phase.build(self.trainable(), self.progress.damping, self.marquardt, self.progress.caution)

    def training_step(self, batch: Batch) -> None:
        progress, phase = self.progress, self.phase
        optimizer: Any = self.optimizers()
        steps = min(phase.steps_per_batch, phase.steps - progress.phase_step)
        if steps < 1:  # the first round of an extended run is sized before its stage is set
            return
        self.training_loss, steps, evaluations = phase.run(optimizer, self.objective(batch), steps, progress.target / 4)
        self.validation_terms = {}
        progress.step += steps
        progress.phase_step += steps
        progress.evaluations += evaluations
        progress.damping = optimizer.optimizer.param_groups[0].get("damping", progress.damping)

    def validation_step(self, batch: Batch) -> None:
        with torch.inference_mode(False):
            self.validation_terms = self.objective(batch).terms()
        alone = self.trainer.state.fn == "validate"  # in a fit, the Tracking callback does the logging
        self.log("val_loss", sum(self.validation_terms.values()), batch_size=1, logger=alone, sync_dist=True)

    def test_step(self, batch: Batch) -> None:
        outcome = self.check()
        errors = outcome.errors | ({} if outcome.error is None else {"error": outcome.error})
        self.log_dict(errors, batch_size=1, sync_dist=True)

    def predict_step(self, batch: Tensor) -> Tensor:
        """Rows of the coordinates and the solution there."""
        return torch.cat([batch, self(batch)]).T

    def get_extra_state(self) -> dict[str, Any]:
        return copy.deepcopy(vars(self.progress))

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.progress = Progress(**copy.deepcopy(state))

    def on_save_checkpoint(self, contents: dict[str, Any]) -> None:
        contents["pinns"] = {"format": checkpoint.FORMAT, "model": self.describe(), "files": self.files}

    def on_load_checkpoint(self, contents: dict[str, Any]) -> None:
        checkpoint.refuse_other_problem(contents, self.describe(), self.may_change())

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *, trust: bool = False) -> Any:  # type: ignore[override]
        """The model of a run folder or checkpoint, on the CPU. Only with `trust` may it import other code."""
        return checkpoint.rebuild(checkpoint.read(checkpoint_path), cls, trust)


def _leave_ranks() -> None:
    """Lightning does this for NCCL alone, but gloo's threads abort a process that exits under them."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
