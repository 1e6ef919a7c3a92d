"""The presets, and the reading of config files. Nothing here imports PyTorch."""

import re
from pathlib import Path
from typing import Any

import yaml

from pinns import limits
from pinns.errors import InputError, one_of, require
from pinns.io.text import read_text

FOLDER = Path(__file__).parent
FILE_ARGUMENTS = ("track", "initial", "measurements", "geometry")


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def text(name: str) -> str:
    one_of("preset", name, names())
    return (FOLDER / f"{name}.yaml").read_text(encoding="utf-8").rstrip()


def listing() -> str:
    return "\n".join(f"{name:20}{text(name).splitlines()[0].lstrip('# ')}" for name in names())


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, and reads 1e-3 as a number."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            require(str(key.value) not in seen, f"line {key.start_mark.line + 1}: {key.value} is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), None)


def read(name: str) -> dict[str, Any]:
    """A preset or a config file. The files that it names are looked for beside it first."""
    path = Path(name).expanduser()
    if not path.is_file() and not path.suffix and len(path.parts) == 1:
        one_of("preset", name, names())
        path = FOLDER / f"{name}.yaml"
    source = read_text(path, limits.CONFIG_BYTES)
    try:
        config = yaml.load(source, _Loader)
        pending, size = [(config, 0)], 0
        while pending:  # aliases can make a small file very large
            item, depth = pending.pop()
            children = list(item.values()) if isinstance(item, dict) else item if isinstance(item, list) else []
            pending += [(child, depth + 1) for child in children]
            size += len(children)
            require(size <= limits.CONFIG_VALUES and depth < 20, "it is too large or too deeply nested")
            require(item is None or isinstance(item, dict | list | str | int | float), f"{item!r} needs quotes")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    require(isinstance(config, dict), f"{path} must hold a mapping with `model`; see pinns presets burgers_shock")
    model = config.get("model")
    arguments = model.get("init_args") if isinstance(model, dict) else None
    for key in FILE_ARGUMENTS if isinstance(arguments, dict) else ():
        value = arguments.get(key)  # type: ignore[union-attr]
        if isinstance(value, str) and value not in ("exact", "surrogate") and (path.parent / value[:255]).exists():
            arguments[key] = str(path.parent / value)  # type: ignore[index]
    return config
