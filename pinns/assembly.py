"""Puts a model together with its DataModule, schedule and run folder, for the CLI and for Python alike."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningDataModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import TensorBoardLogger

from pinns import callbacks, datamodules
from pinns.callbacks.saving import AtomicIO
from pinns.errors import require
from pinns.io import checkpoint, folders
from pinns.models.engine import PINN
from pinns.models.ode import ODEPINN
from pinns.models.shock import ShockPINN
from pinns.models.surrogate import TrackSurrogate
from pinns.solution import Solution

TRAINER_DEFAULTS: dict[str, Any] = {
    "accelerator": "auto",
    "devices": 1,
    "precision": "64-true",
    "max_epochs": -1,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
    "inference_mode": False,
}


def default_data(model: PINN) -> LightningDataModule:
    if isinstance(model, ShockPINN):
        return datamodules.ShockDataModule()
    if isinstance(model, ODEPINN):
        return datamodules.IntervalDataModule(sampling="rising" if model.classic else "ends")
    return datamodules.SurrogateDataModule() if isinstance(model, TrackSurrogate) else datamodules.BoxDataModule()


def default_schedule(model: PINN) -> list[callbacks.Decision]:
    if isinstance(model, ShockPINN):
        # With the user's own phases a high loss may only mean few steps, and is no reason to split the time.
        limit: dict[str, Any] = {"windows": 1} if model.init_args.get("phases") else {}
        leader = callbacks.EpsilonMarching(**limit) if model.can_march else callbacks.EpsilonReduction()
        return [leader, callbacks.RefreezeSpeed()]
    if isinstance(model, ODEPINN):
        return [callbacks.Windows() if model.marches else _curriculum(model)]
    return [callbacks.Plateau()]


def _curriculum(model: ODEPINN) -> callbacks.Curriculum:
    return callbacks.Curriculum(max(round(model.t_end / model.pace), 3), patience=1, gain=0.3)


@dataclass
class Assembly:
    """Use it as `Trainer(**assembly.trainer_args).fit(model, assembly.data)`."""

    data: LightningDataModule
    trainer_args: dict[str, Any]
    folder: Path


def assemble(
    model: PINN,
    out: str | os.PathLike[str] | None = None,
    data: LightningDataModule | None = None,
    schedule: Sequence[Callback] | None = None,
    ckpt_path: str | os.PathLike[str] | None = None,
    name: str | None = None,
    **trainer_args: Any,
) -> Assembly:
    """Everything that a Trainer needs to fit `model`.

    Args:
        model: The problem.
        out: The run folder. By default a new one under `runs`, or that of `ckpt_path`.
        data: In place of the default DataModule.
        schedule: In place of the default decisions. If none of them sets the stages, the default that does is added.
        ckpt_path: The checkpoint from which the fit will resume.
        name: What a new folder is named after; by default the model's class.
        trainer_args: Arguments of the Trainer. Callbacks and plugins are added to ours.
    """
    arguments = trainer_arguments(model, trainer_args)
    own = _listed(arguments.get("callbacks"))
    chosen = list(default_schedule(model) if schedule is None else schedule)
    leaders = sum(isinstance(callback, callbacks.Continuation) for callback in chosen)
    require(leaders < 2, "schedule has two callbacks that set the stages; keep one")
    require(not any(isinstance(c, callbacks.Decision) for c in own), "put decisions in `schedule`, not in `callbacks`")
    chosen = chosen if leaders else [default_schedule(model)[0], *chosen]
    data = data or default_data(model)
    if isinstance(data, datamodules.Collocation):
        data.suit(model)
    for callback in chosen:
        if isinstance(callback, callbacks.Decision):
            callback.suit(model)
    model.vet()
    validates = arguments.get("limit_val_batches") != 0 and arguments.get("check_val_every_n_epoch", 1) == 1
    require(validates, "the schedule needs the validation loss after every round; leave validation on")
    require(arguments.get("enable_checkpointing") is not False, "a run always keeps its checkpoint")
    folder = folders.choose(out, ckpt_path, name or type(model).__name__)
    watchers = [callbacks.Tracking(), callbacks.Interrupts()]
    if arguments.get("enable_progress_bar") is not False and not any(isinstance(c, ProgressBar) for c in own):
        watchers.append(callbacks.StageBar())
    watchers += [callbacks.Report(folder), callbacks.SaveRun(folder)]
    if arguments.get("logger") in (None, True):
        arguments["logger"] = TensorBoardLogger(folder, name="", version="", default_hp_metric=False)
    arguments |= {"callbacks": [*chosen, *watchers, *own], "default_root_dir": folder, "enable_autolog_hparams": False}
    return Assembly(data, arguments, folder)


def trainer_arguments(model: PINN, given: dict[str, Any]) -> dict[str, Any]:
    """The user's arguments over our defaults, less what cannot work here."""
    arguments = TRAINER_DEFAULTS | given
    if arguments["accelerator"] == "auto":  # never Apple's MPS, which has no float64
        small = model.prefers_cpu and arguments["devices"] == 1 and arguments.get("strategy", "auto") == "auto"
        arguments["accelerator"] = "cuda" if not small and torch.cuda.is_available() else "cpu"
    require(arguments["accelerator"] != "mps", "MPS has no float64; use accelerator: cpu")
    require(str(arguments["precision"]) in ("64", "64-true"), "trainer.precision must be 64-true: the method needs it")
    require(not arguments.get("gradient_clip_val"), "set `clip` in an adam phase instead of trainer.gradient_clip_val")
    return arguments | {"plugins": [AtomicIO(), *_listed(arguments.get("plugins"))]}


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items] if items else []


def fit(model: PINN, out: str | os.PathLike[str] | None = None, ckpt_path: Any = None, **settings: Any) -> Solution:
    """Fit and check `model`, with the `settings` of `assemble`. Raises a FitError unless the fit ends `ok`."""
    ckpt_path = ckpt_path and checkpoint.locate(ckpt_path)
    assembly = assemble(model, out, ckpt_path=ckpt_path, **settings)
    with quiet():
        Trainer(**assembly.trainer_args).fit(model, assembly.data, ckpt_path=ckpt_path)
    return Solution(model)


@contextmanager
def quiet() -> Iterator[None]:
    """Without Lightning's banners and tips."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
