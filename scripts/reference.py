"""Write docs/reference.md, the list of every config key, from the docstrings: python scripts/reference.py

A key is described under `Args:` in the docstring of its class, or of a base class.
"""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docstring_parser import DocstringStyle, parse

import pinns
from pinns import callbacks, configs, datamodules
from pinns.problems.tracks.sections import Section
from pinns.training.phases import STEPPERS, Phase
from pinns.training.steppers.first_order import FirstOrder

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
HEAD = """# Config reference

Every key of a config. [Configuration](configuration.md) says how they go together. This page is written from the
docstrings by `python scripts/reference.py`; change those, and not the page.

[The top level](#the-top-level) · [model](#model) · [sections](#sections) · [phases](#phases) · [schedule](#schedule) ·
[data](#data)"""
MODELS = ("ShockPINN", "EstimatePINN", "TrackPINN", "TrackSurrogate", "EquationPINN", "ODEPINN", "PINN")
BASES = (callbacks.Decision, callbacks.Continuation, datamodules.Collocation)  # no config names these


def meanings(*owners: Any) -> dict[str, str]:
    """Of the keys under `Args:`. The first owner that describes one counts."""
    found: dict[str, str] = {}
    for owner in owners:
        for key in parse(owner.__doc__ or "", DocstringStyle.GOOGLE).params:
            found.setdefault(key.arg_name, markdown(key.description or ""))
    return found


def markdown(text: str) -> str:
    """On one line, with what is in braces as code."""
    text = " ".join(text.split()).replace("|", "\\|").replace("*", "\\*")
    return re.sub(
        r"`[^`]*`|\{(?:[^{}]|\{[^{}]*\})*\}", lambda code: f"`{code[0].strip('`')}`".replace("\\*", "*"), text
    )


def summary(owner: Any) -> str:
    """The docstring's first paragraph."""
    return markdown(inspect.cleandoc(owner.__doc__).partition("\n\n")[0])


def table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def shown(default: Any) -> str:
    if default is inspect.Parameter.empty:
        return "required"
    return "" if default is None else f"`{default if isinstance(default, str) else json.dumps(default)}`"


def keys_of(kind: type) -> list[list[str]]:
    """A row for each argument of a class."""
    described, rows = meanings(*kind.__mro__), []
    for name, parameter in list(inspect.signature(kind.__init__).parameters.items())[1:]:
        if not described.get(name):
            raise LookupError(f"the docstring of {kind.__name__} does not describe {name} under Args")
        rows.append([f"`{name}`", shown(parameter.default), described[name]])
    return rows


def listed(owner: Any) -> str:
    """The keys of a mapping that is no class's arguments."""
    return table(["Key", "Meaning"], [[f"`{name}`", meaning] for name, meaning in meanings(owner).items()])


def classes(package: Any, kinds: list[type]) -> Iterator[str]:
    for kind in kinds:
        yield f"### {package.__name__}.{kind.__name__}"
        yield summary(kind)
        rows = keys_of(kind)
        yield table(["Key", "Default", "Meaning"], rows) if rows else "It has no keys."


def public(package: Any, base: type) -> list[type]:
    kinds = [getattr(package, name) for name in package.__all__]
    return [kind for kind in kinds if issubclass(kind, base) and kind not in BASES]


def optimizers() -> Iterator[str]:
    """But for the banded ones, which the moving form and EquationPINN choose by themselves."""
    steppers = {f"`{name}`": STEPPERS[name] for name in ("gauss_newton", "output_layer", "adam", "lbfgs")}
    steppers["`{class_path, init_args}`"] = FirstOrder
    sizes = list(FirstOrder.defaults)
    rows = [[name, summary(kind), *(str(kind.defaults[key]) for key in sizes)] for name, kind in steppers.items()]
    yield table(["`optimizer`", "Is", *(f"`{key}`" for key in sizes)], rows)
    own = [[name, *row] for name, kind in steppers.items() if "__init__" in vars(kind) for row in keys_of(kind)]
    yield table(["With", "Key", "Default", "Meaning"], [row for row in own if row[1] != "`optimizer`"])


def parts() -> Iterator[str]:
    yield from (HEAD, "## The top level", listed(configs))
    yield from ("## model", "`class_path` is one of these classes, and `init_args` holds its keys.")
    yield from classes(pinns, [getattr(pinns, name) for name in MODELS])
    yield from ("## sections", summary(Section), listed(Section))
    yield from ("## phases", summary(Phase), listed(Phase), *optimizers())
    yield "## schedule"
    yield from classes(callbacks, public(callbacks, callbacks.Decision))
    yield "## data"
    yield from classes(datamodules, public(datamodules, datamodules.Collocation))


def page() -> str:
    return "\n\n".join(parts()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
