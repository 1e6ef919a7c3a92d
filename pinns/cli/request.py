"""A command line, read and checked as far as that can be done before PyTorch loads."""

import argparse
import ast
import re
from pathlib import Path
from typing import Any

from pinns import HOMES, configs
from pinns.errors import one_of

PARSER_KEYS = ("help", "class_path", "init_args", "dict_kwargs")


class Request:
    """A command line whose configs have been read. `overrides` are the rest of it, for the parser."""

    def __init__(self, given: list[str]) -> None:
        parser = argparse.ArgumentParser("pinns", add_help=False, allow_abbrev=False)
        parser.add_argument("-c", "--config", action="append", default=[])
        parser.add_argument("--ckpt_path")
        parser.add_argument("--trust", action="store_true")
        known, self.overrides = parser.parse_known_args(given)
        self.configs = [configs.read(name) for name in known.config]
        _check_model_keys(self.configs, self.overrides)
        self.name = Path(known.config[0]).stem if known.config else None
        self.ckpt_path = known.ckpt_path or next((c["ckpt_path"] for c in self.configs if c.get("ckpt_path")), None)
        self.trust: bool = known.trust


def _check_model_keys(given: list[dict[str, Any]], overrides: list[str]) -> None:
    """Only where one of our classes is plainly meant. All else is left to the parser."""
    models = [config["model"] for config in given if "model" in config]
    plain = all(isinstance(model, dict) and isinstance(model.get("init_args", {}), dict) for model in models)
    if not plain or any(re.match(r"--model(\.class_path)?(=|$)", word) for word in overrides):
        return
    paths = {str(model["class_path"]) for model in models if "class_path" in model}
    if len(paths) == 1 and (known := _arguments(*paths)):
        typed = [found[1] for word in overrides if (found := re.match(r"--model\.(?:init_args\.)?(\w+)", word))]
        for key in [*(key for model in models for key in model.get("init_args", {})), *typed]:
            if key not in PARSER_KEYS:
                one_of("model argument", key, known)


def _arguments(class_path: str) -> list[str]:
    """Those of one of our models, from its source."""
    homes = {f"pinns.{name}": home for home, names in HOMES.items() for name in names if home.startswith("models.")}
    if class_path not in homes:
        return []
    module = ast.parse((Path(__file__).parents[1] / f"{homes[class_path].replace('.', '/')}.py").read_bytes())
    classes = [node for node in module.body if isinstance(node, ast.ClassDef) and class_path == f"pinns.{node.name}"]
    methods = [node for each in classes for node in each.body if isinstance(node, ast.FunctionDef)]
    return [argument.arg for node in methods if node.name == "__init__" for argument in node.args.args[1:]]
