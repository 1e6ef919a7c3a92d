"""The LightningModule that trains. A fit is a sequence of stages, a stage of phases, and a phase of rounds.

An epoch is one round: a few steps, then the loss on fresh points. Callbacks decide from that loss when a phase or a
stage is over, and which stage is next. They say so through the verbs below; only the engine changes any state.
"""

import atexit
import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from pinns.io.configured import distrusting
from pinns.numerics.networks import MLP
from pinns.training.objective import Batch, Objective
from pinns.training.phases import Phase
from pinns.training.progress import Best, Progress
from pinns.training.ranks import ALONE, Ranks
from pinns.training.replay import Player, Recordings, Result, direct
from pinns.training.stage import Stage
from pinns.training.steppers.base import Tuning

# Lightning trips this deprecation in PyTorch on every loader, and the user can do nothing about it.
warnings.filterwarnings("ignore", r"`isinstance\(treespec, LeafSpec\)` is deprecated")

TRAINING_MARGIN = 4  # a batch stops this far below the target, so that fresh points are likely to meet it too


class Engine(LightningModule):
    marquardt, first_damping = 0.0, 1e-2  # see GaussNewton

    def __init__(self, phases: Sequence[Phase]) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.phases = tuple(phases)
        self.progress = Progress(seed=torch.initial_seed() % 2**32, damping=self.first_damping)
        self.ranks = ALONE
        self.training_loss = math.nan
        self.validation_terms: dict[str, float] = {}
        self.recordings: Recordings | None = None
        self._wrapped = False  # in DistributedDataParallel
        self._by_layers: dict[Hashable, bool] = {}

    # What a problem defines.

    def terms(self, condition: str, points: Tensor) -> Mapping[str, Tensor]:
        """The named residuals of the loss."""
        raise NotImplementedError

    def trainable(self) -> list[Tensor]:
        """The weights that the current stage trains."""
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def start_fit(self) -> None:
        """Get ready for the first stage of a new fit."""

    def prepare(self, stage: Stage) -> Stage:
        """Make the model ready for a stage, and return it with the defaults filled in."""
        return stage if stage.phases else replace(stage, phases=self.phases)

    def close_stage(self) -> None:
        """Draw the consequences of a stage that was solved."""

    def recording_key(self) -> tuple[Any, ...]:
        """All that the residuals depend on besides the points, the weights and `stage`.

        A class that defines this itself has its residuals replayed on a GPU, and recorded anew when the key changes.
        """
        raise NotImplementedError

    # What callbacks and datamodules read.

    @property
    def stage(self) -> Stage:
        return self.progress.stage

    @property
    def phase(self) -> Phase:
        return (self.stage.phases or self.phases)[self.progress.phase]

    @property
    def validation_loss(self) -> float:
        return sum(self.validation_terms.values())

    def tuning(self) -> Tuning:
        last = self.trainable()[-1:]
        ours = [module for module in self.modules() if isinstance(module, MLP)]
        output_weights = sum(net.output_weights for net in ours for weights in last if net.weights is weights)
        return Tuning(self.progress.damping, self.marquardt, self.progress.step_scale, output_weights)

    # The verbs.

    def begin_stage(self, stage: Stage) -> None:
        progress = self.progress
        self._take(stage)
        progress.status = "running"
        self.conclude("interrupted", "")
        progress.stage_weights, progress.best = self.snapshot(), None
        self.begin_phase(0)

    def begin_phase(self, index: int) -> None:
        progress = self.progress
        progress.phase, progress.phase_step, progress.phase_weights = index, 0, self.snapshot()
        self.trainer.strategy.setup_optimizers(self.trainer)

    def keep_as_best(self, loss: float) -> None:
        self.progress.best = Best(loss, self.snapshot(), self.progress.damping)

    def return_to_best(self) -> None:
        best = self.progress.best
        assert best is not None
        self.restore(best.weights)
        self.progress.damping = min(self.progress.damping, best.damping)

    def go_on_from_best(self) -> None:
        """Within the phase, with a new optimiser."""
        self.return_to_best()
        self.trainer.strategy.setup_optimizers(self.trainer)

    def accept_stage(self, loss: float) -> None:
        progress = self.progress
        progress.history.append({**self.stage.summary(), "loss": loss, "step": progress.step})
        progress.step_scale = min(2 * progress.step_scale, 1.0)
        self.close_stage()

    def reject_stage(self, diverged: bool) -> None:
        """Go back to the weights with which the stage began."""
        self.restore(self.progress.stage_weights)
        if diverged:
            self.progress.divergences += 1
            self.progress.step_scale /= 2

    def retry_stage(self, stage: Stage) -> None:
        self.progress.retries += 1
        self.begin_stage(stage)

    def give_up(self, reason: str, kept: Stage | None) -> None:
        """`kept` is the stage that the remaining weights solve, if it is not the current one."""
        self.progress.note = reason
        if kept is not None:
            self._take(replace(kept, phases=self.stage.phases))

    def finish(self, diverged: bool = False) -> None:
        self.progress.status = "diverged" if diverged else "done"

    def note_errors(self, errors: Mapping[str, float]) -> None:
        """Add to the record of the last good stage. They are only shown."""
        self.progress.history[-1] = {**self.progress.history[-1], **errors}

    def conclude(self, verdict: str, message: str) -> None:
        self.progress.verdict, self.progress.message = verdict, message

    def _take(self, stage: Stage) -> None:
        with self.seeded():
            self.progress.stage = self.prepare(self.ranks.agree(stage))
        self.ranks.follow(self.trainable())

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """New networks follow from the seed and the step, also after a resume."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.progress.seed + self.progress.step)
            yield

    # The weights.

    def snapshot(self) -> list[Tensor]:
        return [parameter.detach().clone() for parameter in self.trainable()]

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

    # The loss.

    def objective(self, batch: Batch) -> Objective:
        objective = Objective(self.terms, batch, self.trainable(), self.ranks)
        kind = (self.stage.trains, *batch)
        if kind not in self._by_layers:
            self._by_layers[kind] = self.ranks.agree(objective.layers_suffice())
        by_layers = self._by_layers[kind]
        # DDP ties each parameter's gradient to a stream that a recording may not touch.
        tied = self._wrapped and self.phase.stepper.uses_autograd
        return replace(objective, by_layers=by_layers, play=self.player() if by_layers and not tied else direct)

    def player(self) -> Player:
        """What runs a function of the weights and of the stage as it is now: on a GPU, as a recorded graph."""
        if self.device.type != "cuda" or "recording_key" not in vars(type(self)):
            return direct
        stage = self.stage
        key = self.recording_key(), list(stage)
        if self.recordings is None or self.recordings.key != key:
            self.recordings = Recordings(key, self.device)
        recordings = self.recordings
        values = torch.tensor(list(stage.values()), dtype=torch.float64).to(self.device)

        def play(name: Hashable, function: Callable[..., Result], *arguments: Tensor) -> Result:
            def staged(values: Any, *arguments: Tensor) -> Result:  # as tensors, so one graph serves all stages
                numbers = self.stage
                self.progress.stage = replace(numbers, parameters=dict(zip(numbers, values, strict=True)))
                try:
                    return function(*arguments)
                finally:
                    self.progress.stage = numbers

            return recordings.play(name, staged, values, *arguments)

        return play

    # Lightning's hooks.

    def setup(self, stage: str) -> None:
        self.double()
        self.recordings = None  # they hold the addresses of tensors, which are about to move
        self.ranks = Ranks(self.trainer.global_rank, self.trainer.world_size)
        self.progress.seed = self.ranks.agree(self.progress.seed)
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            atexit.register(_leave_ranks)

    def on_fit_start(self) -> None:
        self._wrapped = isinstance(self.trainer.model, DistributedDataParallel)
        if isinstance(self.trainer.model, DistributedDataParallel):
            self.trainer.model.broadcast_buffers = False  # ours never change

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.phase.stepper.configure(self.trainable(), self.tuning())

    def training_step(self, batch: Batch) -> None:
        progress, phase = self.progress, self.phase
        steps = min(phase.steps_per_batch, phase.steps - progress.phase_step)
        if steps < 1 or progress.status != "running":  # a round is sized before its stage is known
            return
        optimizer: Any = self.optimizers()
        schedulers = [config.scheduler for config in self.trainer.lr_scheduler_configs]
        target = self.stage.target / TRAINING_MARGIN
        done = phase.stepper.run(optimizer, schedulers, self.objective(batch), steps, target)
        self.training_loss, self.validation_terms = done.loss, {}
        progress.step += done.taken
        progress.phase_step += done.taken
        progress.evaluations += done.evaluations
        progress.damping = optimizer.param_groups[0].get("damping", progress.damping)

    def validation_step(self, batch: Batch) -> None:
        with torch.inference_mode(False):
            self.log_validation(self.objective(batch).terms())

    def log_validation(self, terms: dict[str, float]) -> None:
        self.validation_terms = terms
        alone = self.trainer.state.fn == "validate"  # in a fit, the Tracking callback does the logging
        self.log("val_loss", self.validation_loss, batch_size=1, logger=alone, sync_dist=True)

    def teardown(self, stage: str) -> None:
        self.ranks = ALONE

    def get_extra_state(self) -> dict[str, Any]:
        return {"progress": self.progress.saved()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        with distrusting():
            self.progress = Progress.restored(state["progress"])


def _leave_ranks() -> None:
    """Lightning does this for NCCL alone, but gloo's threads abort a process that exits under them."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
