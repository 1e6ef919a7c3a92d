"""The presets, and the reading of config files. Nothing here imports PyTorch.

Args:
    model: The problem, as {class_path, init_args}. It is the only key that a config needs.
    data: The DataModule that draws the points, as {class_path, init_args}; or just the keys of the model's default one.
    schedule: The callbacks that shape the fit, each as {class_path, init_args}. By default those that suit the model.
    trainer: The arguments of Lightning's Trainer; by default one device. Its `callbacks` are added to ours.
    seed_everything: The seed; 0 by default.
    out: The run folder, which must be new or empty. By default a new one under `runs/`, or `trainer.default_root_dir`.
    ckpt_path: A run folder or checkpoint, to resume or to evaluate.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError

from pinns import limits
from pinns.errors import InputError, one_of, require
from pinns.io.text import read_text

FOLDER = Path(__file__).parent
FILE_ARGUMENTS = ("track", "initial", "measurements", "geometry")
KEYWORDS = ("exact", "surrogate", "unknown")  # never the names of files
DEEPEST = 20


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def text(name: str) -> str:
    one_of("preset", name, names())
    return (FOLDER / f"{name}.yaml").read_text(encoding="utf-8").rstrip()


def listing() -> str:
    return "\n".join(f"{name:20}{text(name).splitlines()[0].lstrip('# ')}" for name in names())


def parse(source: str) -> Any:
    """YAML 1.2, in which 0100 is a hundred, 1e-3 is a number, and `no` and 1:30 are text."""
    return YAML(typ="safe", pure=True).load(source)


def read(name: str) -> dict[str, Any]:
    """A preset or a config file. The files that it names are looked for beside it first."""
    path = Path(name).expanduser()
    if not path.is_file() and not path.suffix and len(path.parts) == 1:
        one_of("preset", name, names())
        path = FOLDER / f"{name}.yaml"
    source = read_text(path, limits.CONFIG_BYTES)
    try:
        config = parse(source)
        _require_plain(config)
    except DuplicateKeyError as error:
        key = str(error.problem).split('"')[1]
        raise InputError(f"cannot read {path}: line {error.problem_mark.line + 1}: {key} is given twice") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    require(isinstance(config, dict), f"{path} must hold a mapping with `model`; see pinns presets burgers_shock")
    model = config.get("model")
    if isinstance(model, dict) and isinstance(arguments := model.get("init_args"), dict):
        _look_beside(path, arguments, FILE_ARGUMENTS)
        if isinstance(functions := arguments.get("functions"), dict):
            _look_beside(path, functions, list(functions))
    return config


def _require_plain(config: Any) -> None:
    pending, size = [(config, 0)], 0
    while pending:  # aliases can make a small file very large
        item, depth = pending.pop()
        require(item is None or isinstance(item, dict | list | str | int | float), f"{item} needs quotes")
        if isinstance(item, dict | list):
            children = item.values() if isinstance(item, dict) else item
            pending += [(child, depth + 1) for child in children]
            size += len(children)
        require(size <= limits.CONFIG_VALUES and depth < DEEPEST, "it is too large or too deeply nested")


def _look_beside(config: Path, arguments: dict[str, Any], keys: Iterable[str]) -> None:
    for key in keys:
        value = arguments.get(key)
        if isinstance(value, str) and value not in KEYWORDS:
            file = value.rpartition("#")[0] or value  # a workbook may be followed by #sheet
            if any(os.path.exists(config.parent / name) for name in (value, file)):
                arguments[key] = str(config.parent / value)
