"""A command line, read as far as that can be done before PyTorch loads."""

import argparse
import re
from pathlib import Path
from typing import Any

from pinns import configs
from pinns.errors import InputError, require

DATA_OPTION = re.compile(r"--data\.(?:init_args\.)?(?!class_path|help)(\w+)(?:=(.*))?", re.DOTALL)


class Request:
    """A command line whose configs have been read. `overrides` are the rest of it, for the parser."""

    def __init__(self, given: list[str]) -> None:
        parser = argparse.ArgumentParser("pinns", add_help=False, allow_abbrev=False)
        parser.add_argument("-c", "--config", action="append", default=[])
        parser.add_argument("--ckpt_path")
        parser.add_argument("--trust", action="store_true")
        known, self.overrides = parser.parse_known_args(given)
        self.configs = [configs.read(name) for name in known.config]
        self.name = Path(known.config[0]).stem if known.config else None
        in_configs = [config.pop("ckpt_path", None) for config in self.configs]
        self.ckpt_path: str = known.ckpt_path or next(filter(None, in_configs), "")
        self.trust: bool = known.trust

    def take_data_arguments(self) -> dict[str, Any]:
        """Remove the arguments for a DataModule that nothing names. They are meant for the model's default."""
        sections = [config.get("data") or {} for config in self.configs]
        named = any(not isinstance(section, dict) or "class_path" in section for section in sections)
        if named or any(re.match(r"--data(\.class_path)?(=|$)", word) for word in self.overrides):
            return {}
        arguments: dict[str, Any] = {}
        for config, section in zip(self.configs, sections, strict=True):
            arguments |= section.get("init_args", section)
            config.pop("data", None)
        words, self.overrides = iter(self.overrides), []
        for word in words:
            if option := DATA_OPTION.fullmatch(word):
                text = option[2] or next(words, "")
                require(text, f"{word} needs a value")
                arguments[option[1]] = parse_value(text)
            else:
                self.overrides.append(word)
        return arguments


def parse_value(text: str) -> Any:
    """A value on the command line, read as a config would read it."""
    try:
        return configs.parse(text)
    except (configs.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"cannot read {text[:80]!r}: {error}") from None
