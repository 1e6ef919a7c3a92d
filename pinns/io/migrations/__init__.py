"""Checkpoints of older formats, brought up to the present one in memory. Each released format has a module."""

from typing import Any, cast

from torch import Tensor, nn

from pinns.io.migrations import even_tracks, format_1


def upgrade_files(contents: dict[str, Any]) -> None:
    """The part that must come before the model is built: what it keeps of its files."""
    if contents["pinns"]["format"] == 1:
        files = contents["pinns"]["files"]
        even_tracks.upgrade_files(files)
        if isinstance(files.get("initial"), Tensor):
            files["initial"] = {"numbers": files["initial"]}


def upgrade(contents: dict[str, Any], model: nn.Module) -> None:
    """Change `contents` in place. `model` was built from the checkpoint's own arguments, and holds no state yet."""
    if contents["pinns"]["format"] == 1:
        format_1.upgrade(contents, cast(format_1.Model, model))
