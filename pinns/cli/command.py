"""The LightningCLI behind `pinns fit`, `validate`, `test` and `predict`."""

import contextlib
import json
import os
import sys
import warnings
from typing import Any, NoReturn

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from pinns.assembly import TRAINER_DEFAULTS, assemble, default_data, quiet, trainer_arguments
from pinns.callbacks import Decision
from pinns.cli.request import Request
from pinns.errors import InputError, require
from pinns.io import checkpoint
from pinns.io.configured import class_path, import_class, restoring
from pinns.io.folders import is_first_rank
from pinns.models.engine import PINN

# The parser also lists each type that a value was not.
NOISE = ("Does not validate against", "Subtypes:", "Errors:", "Expected a <class 'NoneType'>", "Given value")


class Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        lines = [line.strip(" -") for line in message.splitlines()]
        raise InputError(" ".join(line for line in lines if not line.startswith(NOISE)))


class Command(LightningCLI):
    def __init__(self, command: str, arguments: list[str], request: Request) -> None:
        self.command, self.request = command, request
        super().__init__(
            PINN,
            subclass_mode_model=True,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_class=Parser,
            parser_kwargs={"prog": "pinns"},
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            args=[command, *arguments],
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        # Building a parser takes a while, so only the one in use is built.
        return {self.command: {*LightningCLI.subcommands()[self.command], "weights_only"}}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=str | None, help="The run folder. By default a new one under runs/.")
        parser.add_argument("--schedule", type=list[Decision] | None, help="The callbacks that shape the fit.")
        parser.add_argument("--trust", action="store_true", help="Let the checkpoint import classes that are not ours.")

    def _parse_ckpt_path(self) -> None:
        """`run` has already put the checkpoint's settings first, where the user's can be held against them."""

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except (ValueError, TypeError) as error:
            cause = error.__cause__ or error
            raise InputError(str(cause if isinstance(cause, InputError) else error)) from None

    def instantiate_trainer(self, **_: Any) -> Trainer:
        config = self.config_init[self.command]
        arguments = dict(vars(config["trainer"]))
        if self.command != "fit":
            self.datamodule = self.datamodule or default_data(self.model)
            silent = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False, "devices": 1}
            return Trainer(**trainer_arguments(self.model, arguments | silent))
        request = self.request
        assembly = assemble(
            self.model, config["out"], self.datamodule, config["schedule"], request.ckpt_path, request.name, **arguments
        )
        self.datamodule = assembly.data
        try:
            return Trainer(**assembly.trainer_args)
        except (ValueError, MisconfigurationException):
            if not config["out"] and is_first_rank() and not any(assembly.folder.iterdir()):
                assembly.folder.rmdir()
            raise

    def predict(self, **arguments: Any) -> None:
        rows: Any = self.trainer.predict(**arguments)
        names = [*self.model.domain, *self.model.constants.ranges, *self.model.variables]
        np.savetxt(sys.stdout, torch.cat(rows).numpy(), "%.17g", ",", header=",".join(names), comments="")


def run(command: str, request: Request) -> None:
    configs, source = request.configs, contextlib.nullcontext[Any]()
    arguments = list(request.overrides)
    if request.ckpt_path:
        request.ckpt_path = checkpoint.locate(request.ckpt_path)
        contents = checkpoint.read(request.ckpt_path)
        configs = [_saved_config(contents, request.trust), *configs]
        source = restoring(contents["pinns"]["files"], request.trust)  # type: ignore[assignment]
        arguments += ["--ckpt_path", str(request.ckpt_path)]
    else:
        asking = any(word.endswith(("help", "-h")) or "help=" in word or "print_config" in word for word in arguments)
        require(command == "fit" or asking, f"pinns {command} needs a trained model: give --ckpt_path RUN")
    with source, quiet(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "LightningCLI's args parameter|.*have no logger configured")
        if command != "fit":  # only a fit needs the schedule
            warnings.filterwarnings("ignore", "Be aware that when using `ckpt_path`")
        warnings.filterwarnings("ignore", module="jsonargparse|lightning", category=FutureWarning)
        try:
            Command(command, [*(f"--config={json.dumps(config)}" for config in configs), *arguments], request)
        except MisconfigurationException as error:
            raise InputError(str(error)) from None


def _saved_config(contents: dict[str, Any], trust: bool) -> dict[str, Any]:
    """The checkpoint's own settings. Every class that they name is vetted here, before the parser sees it."""

    def vetted(description: dict[str, Any], base: type) -> dict[str, Any]:
        return {
            "class_path": class_path(import_class(description["class_path"], base)),
            "init_args": description["init_args"],
        }

    try:
        with restoring({}, trust):
            recipe, config = contents.get("recipe", {}), {"model": vetted(contents["pinns"]["model"], PINN)}
            config |= {"data": vetted(recipe["data"], LightningDataModule)} if "data" in recipe else {}
            schedule = [vetted(each, Decision) for each in recipe.get("schedule", [])] or None
        devices = int(recipe.get("trainer", {}).get("devices", 1))
        seed = int(contents["state_dict"]["_extra_state"]["seed"])
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the checkpoint's settings are damaged ({error!r})") from None
    available = torch.cuda.device_count() or os.cpu_count() or 1
    return {**config, "schedule": schedule, "seed_everything": seed, "trainer": {"devices": min(devices, available)}}
