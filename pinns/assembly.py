"""Puts a model together with its DataModule, schedule and run folder, for the CLI and for Python alike."""

import hashlib
import json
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
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from pinns import callbacks, datamodules
from pinns.checks.verdict import PASSING
from pinns.defaults import default_data, default_schedule, settle_form
from pinns.errors import FitError, InputError, require
from pinns.io import checkpoint
from pinns.io.configured import build, distrusting, plain
from pinns.io.folders import ROOT, RunFolder
from pinns.models.pinn import PINN
from pinns.solution import Solution
from pinns.training.ranks import is_first_rank

PathLike = str | os.PathLike[str]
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
ROUNDS = "the schedule needs the validation loss after every round; set `round` in phases instead"
NO_MINIMUM = "the schedule decides when a fit is over"
# Arguments of the Trainer that cannot work here: the values that are harmless, and why no other is.
UNUSABLE: dict[str, tuple[tuple[Any, ...], str]] = {
    "val_check_interval": ((None,), ROUNDS),
    "check_val_every_n_epoch": ((1,), ROUNDS),
    "min_epochs": ((None, 0), NO_MINIMUM),
    "min_steps": ((None, 0), NO_MINIMUM),
    "overfit_batches": ((0,), "set `redraw: 0` in a phase instead"),
    "accumulate_grad_batches": ((1,), "raise data.points instead; memory does not grow with them"),
    "gradient_clip_val": ((None, 0), "set `clip` in an adam phase instead"),
    "enable_checkpointing": ((None, True), "a run always keeps its checkpoint"),
}


@dataclass
class Assembly:
    """Use it as `Trainer(**assembly.trainer_args).fit(model, assembly.data, ckpt_path=assembly.ckpt_path)`."""

    data: LightningDataModule
    trainer_args: dict[str, Any]
    run: RunFolder

    @property
    def folder(self) -> Path:
        return self.run.path

    @property
    def ckpt_path(self) -> Path | None:
        """The one that was given, or that of a requeued job."""
        return self.run.resumed

    def trainer(self) -> Trainer:
        try:
            return Trainer(**self.trainer_args)
        except (TypeError, ValueError, RuntimeError, ImportError, MisconfigurationException) as error:
            self.run.discard()
            raise InputError(f"trainer: {error}") from None

    def fit(self, trainer: Trainer, model: PINN) -> None:
        trainer.fit(model, self.data, ckpt_path=self.ckpt_path, weights_only=True)
        if model.progress.verdict not in PASSING:  # it was reached in another process, as under ddp_spawn
            raise FitError(f"{model.progress.verdict}: {model.progress.message}")


def assemble(
    model: PINN,
    out: PathLike | None = None,
    data: LightningDataModule | None = None,
    schedule: Sequence[Callback] | None = None,
    ckpt_path: PathLike | None = None,
    name: str | None = None,
    **trainer_args: Any,
) -> Assembly:
    """Everything that a Trainer needs to fit `model`.

    Args:
        model: The problem.
        out: The run folder. By default that of `ckpt_path`, or a new one under `default_root_dir` or `runs`.
        data: In place of the default DataModule.
        schedule: In place of the default or saved decisions. If none sets the stages, the default that does is added.
        ckpt_path: The checkpoint from which the fit will resume.
        name: What a new folder is named after; by default the model's class.
        trainer_args: Arguments of the Trainer. Callbacks are added to ours.
    """
    arguments = trainer_arguments(model, trainer_args)
    own = _listed(arguments.get("callbacks"))
    require(
        not any(isinstance(each, callbacks.Decision) for each in own), "put decisions in `schedule`, not in `callbacks`"
    )
    if ckpt_path:
        contents = checkpoint.read(ckpt_path)  # Lightning would not verify it
        model.on_load_checkpoint(contents)
        schedule = _saved_schedule(contents) if schedule is None else schedule
    settle_form(model, [data, *(schedule or [])])
    data, decisions = data or default_data(model), _complete(schedule, model)
    for part in (data, *decisions):
        if isinstance(part, datamodules.Collocation | callbacks.Decision):
            part.check_model(model)
    model.check_ready()

    alone = _runs_alone(arguments)
    folder = RunFolder(
        out=_local("out", out) if out else None,
        resumed=checkpoint.locate(ckpt_path) if ckpt_path else None,
        root=_local("default_root_dir", arguments.get("default_root_dir") or ROOT),
        name=name or type(model).__name__,
        job=_job([model, data, *decisions, None if out else model.progress.seed], alone),
    )
    if alone or is_first_rank():
        folder.create()

    tensorboard = arguments.get("logger") in (None, True)
    interrupts, saver = callbacks.Interrupts(), callbacks.SaveRun(folder)
    ours = [callbacks.Ownership(folder, tensorboard), *decisions, callbacks.Tracking(interrupts)]
    if arguments.get("enable_progress_bar") is not False and not any(isinstance(each, ProgressBar) for each in own):
        ours.append(callbacks.StageBar())
    ours += [callbacks.Report(saver, interrupts), interrupts, saver]
    arguments |= {"callbacks": [*ours, *own], "default_root_dir": folder.path, "enable_autolog_hparams": False}
    if tensorboard:
        arguments["logger"] = False  # until the folder is ours
    return Assembly(data, arguments, folder)


def trainer_arguments(model: PINN, given: dict[str, Any]) -> dict[str, Any]:
    """The user's arguments over our defaults. What cannot work here is refused."""
    arguments = TRAINER_DEFAULTS | given
    if arguments["accelerator"] == "auto":  # never Apple's MPS, which has no float64
        small = model.prefers_cpu and _runs_alone(arguments)
        arguments["accelerator"] = "cuda" if not small and torch.cuda.is_available() else "cpu"
    require(arguments["accelerator"] != "mps", "MPS has no float64; use accelerator: cpu")
    require(str(arguments["precision"]) in ("64", "64-true"), "trainer.precision must be 64-true: the method needs it")
    require(arguments.get("limit_val_batches") != 0, f"trainer.limit_val_batches cannot be 0: {ROUNDS}")
    if isinstance(arguments.get("val_check_interval"), float) and arguments["val_check_interval"] == 1:
        del arguments["val_check_interval"]  # a whole epoch, as by default
    for key, (harmless, reason) in UNUSABLE.items():
        require(key not in arguments or arguments[key] in harmless, f"trainer.{key} cannot be set: {reason}")
    return arguments


def _saved_schedule(contents: dict[str, Any]) -> list[Callback] | None:
    with distrusting():
        return [build(each, callbacks.Decision) for each in contents.get("recipe", {}).get("schedule", [])] or None


def _complete(schedule: Sequence[Callback] | None, model: PINN) -> list[Callback]:
    """With exactly one callback that sets the stages, and with the search for unknown constants if that is needed."""
    chosen = list(default_schedule(model) if schedule is None else schedule)
    leaders = sum(isinstance(callback, callbacks.Continuation) for callback in chosen)
    require(leaders < 2, "schedule has two callbacks that set the stages; keep one")
    if not leaders:
        chosen.insert(0, default_schedule(model)[0])
    if model.inverse and model.repeats and not any(isinstance(each, callbacks.Calibration) for each in chosen):
        chosen.append(callbacks.Calibration())
    return chosen


def _runs_alone(arguments: dict[str, Any]) -> bool:
    """Whether this is one process on one device, whatever ranks a launcher's variables speak of."""
    one_device = str(arguments["devices"]) == "1" and arguments.get("num_nodes", 1) == 1
    return one_device and arguments.get("strategy", "auto") == "auto"


def _job(parts: list[Any], alone: bool) -> dict[str, Any] | None:
    """Under SLURM, what tells this fit from any other, even of the same job."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    task = os.environ.get("SLURM_PROCID") if alone else None
    fingerprint = hashlib.sha256(json.dumps(plain(parts)).encode()).hexdigest()[:16]
    return {"id": os.environ["SLURM_JOB_ID"], "task": task, "fit": fingerprint}


def _local(name: str, path: PathLike) -> Path:
    advice = "a run folder is locked and written in place. For a remote copy, add a ModelCheckpoint"
    require("://" not in os.fspath(path), f"{name} must be a local folder, not {path}: {advice}")
    return Path(path).expanduser()


def _listed(items: Any) -> list[Any]:
    if isinstance(items, list | tuple):
        return list(items)
    return [items] if items else []


def fit(model: PINN, out: PathLike | None = None, ckpt_path: PathLike | None = None, **settings: Any) -> Solution:
    """Fit and check `model`, with the `settings` of `assemble`. Raises a FitError unless it ends ok or unchecked."""
    assembly = assemble(model, out, ckpt_path=ckpt_path, **settings)
    with quiet():
        assembly.fit(assembly.trainer(), model)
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
