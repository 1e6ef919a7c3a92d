"""The LightningCLI behind `pinns fit`, `validate`, `test` and `predict`."""

import contextlib
import inspect
import json
import os
import re
import sys
import warnings
from typing import Any, NoReturn

import numpy as np
import torch
from jsonargparse import set_loader
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities.exceptions import MisconfigurationException

import pinns
from pinns.assembly import TRAINER_DEFAULTS, assemble, quiet, trainer_arguments
from pinns.callbacks import Decision
from pinns.cli.request import Request, parse_value
from pinns.datamodules import ShockDataModule
from pinns.defaults import default_data, settle_form
from pinns.errors import FitError, InputError, count, one_of, require
from pinns.io import checkpoint
from pinns.io.configured import class_path, import_class, restoring
from pinns.io.console import say
from pinns.models.pinn import PINN
from pinns.solution import warning_about
from pinns.training.ranks import is_first_rank

# The parser also lists each type that a value was not.
NOISE = (
    "Does not validate against",
    "Subtypes:",
    "Errors:",
    "Expected a <class 'NoneType'>",
    "Given value",
    "Subclass types expect",
    "a class path (str)",
    "a dict with",
    "Not a valid subclass",
)


def _shortened(message: str) -> str:
    lines = [line.strip(" -") for line in message.splitlines()]
    return " ".join(line for line in lines if not line.startswith(NOISE))


class Parser(LightningArgumentParser):
    def parse_args(self, *arguments: Any, **named: Any) -> Any:
        config = super().parse_args(*arguments, **named)
        seed = config[config.subcommand].seed_everything if "subcommand" in config else None
        if seed is not None and not isinstance(seed, bool):
            count("seed_everything", seed, most=2**32 - 1, least=0)
        return config

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise InputError(_shortened(message))


class Command(LightningCLI):
    def __init__(self, command: str, request: Request) -> None:
        self.command, self.request = command, request
        self.data_arguments = request.take_data_arguments()
        set_loader("yaml 1.2", parse_value, (InputError,))
        settings = [f"--config={json.dumps(config, ensure_ascii=False)}" for config in request.configs]
        super().__init__(
            PINN,
            subclass_mode_model=True,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_class=Parser,
            parser_kwargs={"prog": "pinns", "parser_mode": "yaml 1.2"},
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            args=[command, *settings, *request.overrides],
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        # Building a parser takes a while, so only the one in use is built.
        return {self.command: {*LightningCLI.subcommands()[self.command], "weights_only"}}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=str | None, help="The run folder. By default a new one under runs/.")
        parser.add_argument("--schedule", type=list[Decision] | None, help="The callbacks that shape the fit.")
        parser.add_argument("--trust", action="store_true", help="Let the checkpoint import classes that are not ours.")

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except (ValueError, TypeError) as error:
            cause = error.__cause__ or error
            raise InputError(str(cause) if isinstance(cause, InputError) else _shortened(str(error))) from None

    def instantiate_trainer(self, **_: Any) -> Trainer:
        config, request = self.config_init[self.command], self.request
        arguments = dict(vars(config["trainer"]))
        points = ShockDataModule() if self.data_arguments else self.datamodule
        settle_form(self.model, [points, *(config.get("schedule") or [])])
        if self.datamodule is None:
            default = default_data(self.model)
            for key in self.data_arguments:
                one_of("data argument", key, default.init_args)
            self.datamodule = type(default)(**default.init_args | self.data_arguments)
        if self.command != "fit":
            silent: dict[str, Any] = dict.fromkeys(["logger", "enable_progress_bar", "enable_checkpointing"], False)
            return Trainer(**trainer_arguments(self.model, arguments | {"devices": 1}) | silent)
        self.assembly = assemble(
            self.model, config["out"], self.datamodule, config["schedule"], request.ckpt_path, request.name, **arguments
        )
        return self.assembly.trainer()

    # The checkpoint is kept from the parser, since `run` has already put its settings before the user's.

    def fit(self, **_: Any) -> None:
        self.assembly.fit(self.trainer, self.model)

    def validate(self, **arguments: Any) -> None:
        self._evaluate(self.trainer.validate, arguments)

    def test(self, **arguments: Any) -> None:
        self._evaluate(self.trainer.test, arguments)

    def _evaluate(self, method: Any, arguments: dict[str, Any]) -> Any:
        path = checkpoint.locate(self.request.ckpt_path)
        result = method(**arguments | {"ckpt_path": path, "weights_only": True})
        if warning := warning_about(self.model, path):
            say(f"pinns: warning: {warning}", sys.stderr)
        return result

    def predict(self, **arguments: Any) -> None:
        rows = self._evaluate(self.trainer.predict, arguments)
        names = [*self.model.domain, *self.model.constants.ranges, *self.model.variables]
        np.savetxt(sys.stdout, torch.cat(rows).numpy(), "%.17g", ",", header=",".join(names), comments="")


def run(command: str, request: Request) -> None:
    source = contextlib.nullcontext[Any]()
    if request.ckpt_path:
        contents = checkpoint.read(request.ckpt_path)
        request.configs.insert(0, _saved_config(contents, request.trust))
        source = restoring(contents["pinns"]["files"], request.trust)  # type: ignore[assignment]
    else:
        asking = any(
            word.endswith(("help", "-h")) or "help=" in word or "print_config" in word for word in request.overrides
        )
        require(command == "fit" or asking, f"pinns {command} needs a trained model: give --ckpt_path RUN")
    _refuse_misspelt_keys(request)
    with source, quiet(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "LightningCLI's args parameter|.*have no logger configured")
        if command != "fit":  # only a fit needs the schedule
            warnings.filterwarnings("ignore", "Be aware that when using `ckpt_path`")
        warnings.filterwarnings("ignore", module="jsonargparse|lightning", category=FutureWarning)
        try:
            Command(command, request)
        except MisconfigurationException as error:
            raise InputError(str(error)) from None
        except FitError:
            if not is_first_rank():  # all ranks share the error, and the first one tells it
                sys.exit(1)
            raise


def _refuse_misspelt_keys(request: Request) -> None:
    """With a suggestion, which the parser would not give. Only where one of our own classes is plainly meant."""
    models = [config["model"] for config in request.configs if isinstance(config.get("model"), dict)]
    paths = {str(model["class_path"]) for model in models if "class_path" in model}
    replaced = any(re.match(r"--model(\.class_path)?(=|$)", word) for word in request.overrides)
    name = paths.pop().removeprefix("pinns.") if len(paths) == 1 else ""
    if replaced or name not in pinns.__all__:
        return
    keys = [key for model in models if isinstance(model.get("init_args"), dict) for key in model["init_args"]]
    keys += [found[1] for word in request.overrides if (found := re.match(r"--model\.(?:init_args\.)?(\w+)", word))]
    known = list(inspect.signature(getattr(pinns, name).__init__).parameters)[1:]
    for key in keys:
        if key not in ("help", "class_path", "init_args", "dict_kwargs"):
            one_of("model argument", key, known)


def _saved_config(contents: dict[str, Any], trust: bool) -> dict[str, Any]:
    """The checkpoint's own settings. Every class that they name is approved here, before the parser sees it."""

    def approve_parts(value: Any) -> None:
        if isinstance(value, dict) and "class_path" in value:  # the parser imports these, to validate them
            import_class(value["class_path"], object)
        if isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                approve_parts(part)

    def approved(description: dict[str, Any], base: type) -> dict[str, Any]:
        approve_parts(description["init_args"])
        return {
            "class_path": class_path(import_class(description["class_path"], base)),
            "init_args": description["init_args"],
        }

    try:
        with restoring({}, trust):
            recipe, config = contents.get("recipe", {}), {"model": approved(contents["pinns"]["model"], PINN)}
            config |= {"data": approved(recipe["data"], LightningDataModule)} if "data" in recipe else {}
        devices = int(recipe.get("trainer", {}).get("devices", 1))
        seed = int(checkpoint.seed_of(contents))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the checkpoint's settings are damaged ({error!r})") from None
    available = torch.cuda.device_count() or os.cpu_count() or 1
    return {**config, "seed_everything": seed, "trainer": {"devices": min(devices, available)}}
