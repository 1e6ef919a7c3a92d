"""Objects that remember their arguments, so that a checkpoint can say how to build them again.

A description is {class_path, init_args}, as in a config, and holds plain data only.
"""

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pinns.errors import InputError, one_of, require

OPAQUE = "<a Python object>"
PACKAGES = ("pinns", "pinns.callbacks", "pinns.datamodules")


class Configured:
    init_args: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        signature = inspect.signature(cls.__init__)
        try:
            bound = signature.bind_partial(self, *args, **kwargs)
        except TypeError as error:
            raise InputError(f"{cls.__name__} {error}") from None
        bound.apply_defaults()
        found: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[1:]:
            kind = signature.parameters[name].kind
            if kind is not inspect.Parameter.VAR_POSITIONAL:
                found |= value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
        self.__dict__["init_args"] = plain(found)
        return self

    def describe(self) -> dict[str, Any]:
        return {"class_path": class_path(type(self)), "init_args": self.init_args}


def plain(value: Any) -> Any:
    """`value` as the dicts, lists, strings and numbers that YAML, JSON and a safe checkpoint can hold."""
    if isinstance(value, Configured):
        return value.describe()
    if isinstance(value, type):
        return {"class_path": class_path(value)}
    if isinstance(value, Mapping):
        found = {plain(key): plain(item) for key, item in value.items()}
        if isinstance(value.get("class_path"), type):
            found |= found["class_path"]
        return found
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if value is None or isinstance(value, str | int | float) else OPAQUE


def class_path(cls: type) -> str:
    """The public name of one of our classes, which outlives a move to another file; else the full one."""
    package = max((p for p in PACKAGES if cls.__module__.startswith(p + ".")), key=len, default=None)
    ours = package and _is_public(f"{package}.{cls.__name__}")
    return f"{package if ours else cls.__module__}.{cls.__qualname__}"


def _is_public(path: str) -> bool:
    package, _, name = path.rpartition(".")
    return package in PACKAGES and name in importlib.import_module(package).__all__


@dataclass
class _Source:
    files: dict[str, Any] = field(default_factory=dict)
    trusted: bool = True


_source: ContextVar[_Source | None] = ContextVar("source", default=None)


@contextmanager
def restoring(files: dict[str, Any], trusted: bool) -> Iterator[None]:
    """Build objects from a checkpoint: what they once read comes from `files`, and imports need trust."""
    token = _source.set(_Source(files, trusted))
    try:
        yield
    finally:
        _source.reset(token)


@contextmanager
def distrusting() -> Iterator[None]:
    """Take in a checkpoint's state. Unless it is being restored with trust, it may not import anything."""
    source = _source.get() or _Source(trusted=False)
    with restoring(source.files, source.trusted):
        yield


def recall(key: str, read: Callable[[], Any]) -> Any:
    """What the checkpoint being restored holds for a file; without one, the result of reading it."""
    source = _source.get() or _Source()
    if key in source.files:
        return source.files[key]
    require(source.trusted, f"the checkpoint names a file for `{key}` but does not hold its data")
    return read()


def import_class(path: object, base: type) -> type:
    require(isinstance(path, str) and "." in path, f"class_path must look like module.Class, not {path!r}")
    module, _, name = str(path).rpartition(".")
    imported = name in getattr(sys.modules.get(module), "__dict__", ())
    require(
        (_source.get() or _Source()).trusted or imported or _is_public(str(path)),
        f"the checkpoint asks to import {path!r}, which would run that module's code. "
        "If you trust it, pass --trust (in Python: trust=True)",
    )
    try:
        cls = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot import {path} ({error}); is its folder on PYTHONPATH?") from None
    require(isinstance(cls, type) and issubclass(cls, base), f"{path} is not a subclass of {base.__name__}")
    return cls


@dataclass(frozen=True)
class Blueprint:
    """A class with some of its arguments, from a description."""

    cls: type
    arguments: dict[str, Any]
    label: str  # where the description stood, for messages

    @classmethod
    def of(cls, description: Any, base: type, label: str) -> Self:
        """`description` may also be just the class, or its path."""
        description = plain(description)
        if isinstance(description, str) and description != OPAQUE:
            description = {"class_path": description}
        shape = (
            f"{label} must be a class or {{class_path: ..., init_args: ...}}, so that a checkpoint can build it again"
        )
        require(isinstance(description, dict), shape)
        for key in description:
            one_of(f"key in {label}:", key, ["class_path", "init_args"])
        found, arguments = import_class(description.get("class_path"), base), description.get("init_args") or {}
        require(isinstance(arguments, dict), shape)
        for name, value in arguments.items():
            opaque = f"{found.__name__}({name}=...) was a Python object; create it inside __init__ instead"
            require(value != OPAQUE, opaque)
        return cls(found, arguments, label)

    def build(self, *given: Any, **named: Any) -> Any:
        try:
            return self.cls(*given, **self.arguments | named)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.label}: cannot make {self.cls.__name__} ({error})") from None


def build(description: Mapping[str, Any], base: type) -> Any:
    return Blueprint.of(description, base, "class_path").build()
