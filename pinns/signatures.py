"""The arguments of our models, read from their source, so that a misspelt key is refused before PyTorch loads."""

import ast
import re
from pathlib import Path
from typing import Any

from pinns import HOMES
from pinns.errors import one_of

PARSER_KEYS = ("help", "class_path", "init_args", "dict_kwargs")


def check_model_keys(configs: list[dict[str, Any]], overrides: list[str]) -> None:
    """Only where one of our classes is plainly meant. All else is left to the parser."""
    models = [config["model"] for config in configs if "model" in config]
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
    homes = {f"pinns.{name}": home for home, names in HOMES.items() for name in names if "." not in home}
    if class_path not in homes:
        return []
    module = ast.parse(Path(__file__).with_name(f"{homes[class_path]}.py").read_bytes())
    classes = [node for node in module.body if isinstance(node, ast.ClassDef) and class_path == f"pinns.{node.name}"]
    methods = [node for each in classes for node in each.body if isinstance(node, ast.FunctionDef)]
    return [argument.arg for node in methods if node.name == "__init__" for argument in node.args.args[1:]]
