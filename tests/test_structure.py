"""The package is layered, and whole."""

import ast
import graphlib
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("pinns", "callbacks", "datamodules", "configs")


def modules():
    found = {}
    for path in (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        parts = [part for part in path.relative_to(ROOT).with_suffix("").parts if part not in ("pinns", "__init__")]
        found[".".join(["pinns", *parts])] = path
    return found


def test_there_is_no_import_cycle_even_for_annotations():
    paths = modules()
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module in paths:
                for alias in node.names:
                    inner = f"{node.module}.{alias.name}"
                    graph[name].add(inner if inner in paths else node.module)
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("pinns.training.stage") < order.index("pinns.models.engine") < order.index("pinns.assembly")


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {name for name, path in modules().items() if path.name == "__init__.py"}
