"""What all our DataModules share.

A loader is one round of batches. It holds no state: each batch follows from the seed, the step and the
model's weights, so a resumed run draws what the unbroken one would have. Every rank draws the same numbers
and keeps its own share.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from pinns import limits
from pinns.checks.grid import grid
from pinns.errors import count, require
from pinns.io.configured import Configured
from pinns.models.pinn import PINN
from pinns.training.objective import Batch, Points


class Sampler:
    """Random numbers that are the same on every rank and device."""

    def __init__(self, key: tuple[int, ...], device: torch.device, rank: int = 0, ranks: int = 1) -> None:
        self.generator, self.device, self.rank, self.ranks = np.random.default_rng(key), device, rank, ranks

    def uniform(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.generator.random(shape)).to(self.device)

    def strata(self, *shape: int) -> Tensor:
        """Uniform numbers that rise along the last axis, one in each equal part of [0, 1]."""
        return (self.uniform(*shape) + torch.arange(shape[-1], device=self.device)) / shape[-1]

    def latin(self, rows: int, size: int) -> Tensor:
        """Uniform numbers [rows, size], each row of them stratified."""
        return self.strata(rows, size).gather(1, self.uniform(rows, size).argsort(1))

    def share(self, tensor: Tensor) -> Tensor:
        """This rank's part of the last axis."""
        return tensor[..., self.rank :: self.ranks]

    def equal(self, at: Tensor) -> Points:
        """This rank's part of points that weigh the same and sum to one."""
        own = self.share(at)
        return Points(own, own.new_full(own.shape[1:], 1 / at.shape[1]))


@dataclass
class Round:
    size: int
    batch: Callable[[], Any]

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Any]:
        return (self.batch() for _ in range(self.size))

    # With these two Lightning knows that the loader resumes rightly.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class Collocation(Configured, LightningDataModule):
    """Subclass this with `draw`."""

    serves: type = PINN

    def __init__(self, points: int | None = None, validation_points: int | None = None) -> None:
        super().__init__()
        for name, value in {"points": points, "validation_points": validation_points}.items():
            if value is not None:
                count(name, value, limits.POINTS)
        self.points, self.validation_points = points, validation_points
        self._fixed: tuple[Any, Batch] = (None, {})

    def draw(self, model: PINN, sampler: Sampler, points: int | None, validating: bool) -> Batch:
        """This rank's points for each condition. `points` is None if the user left the number open."""
        raise NotImplementedError

    def check_model(self, model: PINN) -> None:
        """Raise an InputError if this cannot work with the model. It is called before anything is written."""
        require(isinstance(model, self.serves), f"{type(self).__name__} cannot serve a {type(model).__name__}")

    def setup(self, stage: str) -> None:
        trainer: Any = self.trainer
        trainer.reload_dataloaders_every_n_epochs = 1  # a round's length depends on the phase

    @property
    def model(self) -> PINN:
        assert self.trainer is not None
        model = self.trainer.lightning_module
        assert isinstance(model, PINN)
        return model

    def train_dataloader(self) -> Round:
        phase = self.model.phase
        steps = min(phase.round, max(phase.steps - self.model.progress.phase_step, 1))
        return Round(math.ceil(steps / phase.steps_per_batch), self._training_batch)

    def val_dataloader(self) -> Round:
        return Round(1, self._validation_batch)

    def test_dataloader(self) -> Round:
        return Round(1, dict)

    def predict_dataloader(self) -> Round:
        return Round(1, lambda: torch.from_numpy(grid(self.model, self.model.constants.values())))

    def _validation_batch(self) -> Batch:
        return self._batch((1, len(self.model.progress.history)), validating=True)

    def _training_batch(self) -> Batch:
        model, progress = self.model, self.model.progress
        if model.phase.redraw:
            return self._batch((0, progress.step))
        key = (0, progress.step - progress.phase_step)
        if self._fixed[0] != key:  # gathered by the weights with which the phase began, also after a resume
            with model.borrowing(progress.phase_weights):
                self._fixed = key, self._batch(key)
        return self._fixed[1]

    @torch.inference_mode(False)
    @torch.no_grad()
    def _batch(self, key: tuple[int, int], validating: bool = False) -> Batch:
        model = self.model
        sampler = Sampler((model.progress.seed, *key), model.device, model.ranks.rank, model.ranks.size)
        batch = self.draw(model, sampler, (validating and self.validation_points) or self.points, validating)
        if model.measurements is not None and not validating:
            _, until = model.stage.interval or (0, math.inf)
            at, weights = model.measurements.points(model.data_weight(), until)
            batch["measurements"] = Points(sampler.share(at).to(model.device), sampler.share(weights).to(model.device))
        return batch
