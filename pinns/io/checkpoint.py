"""Reading and writing checkpoints. They hold tensors and plain data only, so loading one runs no code."""

import io
import os
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_utilities.core.apply_func import apply_to_collection

from pinns.errors import InputError, require
from pinns.io import migrations
from pinns.io.configured import build, restoring
from pinns.io.files import write_whole
from pinns.io.folders import CHECKPOINT, read_metrics

FORMAT = 2


def locate(path: str | os.PathLike[str]) -> Path:
    found = Path(path).expanduser()
    found = found / CHECKPOINT if found.is_dir() else found
    advice = (
        " Its fit ended before the first one, so give the same command again." if read_metrics(found.parent) else ""
    )
    require(found.is_file(), f"there is no checkpoint at {found}.{advice if found.name == CHECKPOINT else ''}")
    return found


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The contents of a checkpoint, or of the one in a run folder."""
    file = locate(path)
    try:
        with zipfile.ZipFile(file) as archive:  # PyTorch itself does not verify the checksums
            require(all(i.compress_type == zipfile.ZIP_STORED for i in archive.infolist()), "it is compressed")
            require(archive.testzip() is None, "a checksum is wrong")
        contents = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(f"{file} holds Python objects, which could run code; it is not a pinns checkpoint") from None
    except Exception as error:
        raise InputError(f"{file} is truncated, damaged or not a checkpoint ({error})") from None
    ours = contents.get("pinns") if isinstance(contents, dict) else None
    if not isinstance(ours, dict) or not isinstance(ours.get("format"), int):
        raise InputError(f"{file} was not written by pinns")
    require(
        ours["format"] <= FORMAT,
        f"{file} has format {ours['format']}, newer than the format {FORMAT} of this release; upgrade pinns",
    )
    migrations.upgrade_files(contents)
    return contents


def seed_of(contents: dict[str, Any]) -> int:
    state = contents["state_dict"]["_extra_state"]
    return state["seed"] if contents["pinns"]["format"] == 1 else state["progress"]["seed"]


def rebuild(contents: dict[str, Any], base: type, trust: bool) -> Any:
    """The model that a checkpoint holds, which must be a `base`."""
    try:
        with restoring(contents["pinns"]["files"], trust), torch.random.fork_rng(devices=[]):
            model = build(contents["pinns"]["model"], base)
            migrations.upgrade(contents, model.double())
            model.load_state_dict(contents["state_dict"])
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"the checkpoint does not fit its own model ({type(error).__name__}: {error})") from None
    return model


def refuse_other_problem(contents: dict[str, Any], model: dict[str, Any], extendable: Mapping[str, int]) -> None:
    """Weights belong to one problem: on resume only the `extendable` arguments may differ."""
    require("pinns" in contents, "the checkpoint was not written by pinns")
    saved = contents["pinns"]["model"]
    names = [description["class_path"].rpartition(".")[2] for description in (saved, model)]
    require(names[0] == names[1], f"the checkpoint holds a {names[0]}, not a {names[1]}")
    for name, new in model["init_args"].items():
        old = saved["init_args"].get(name, new)
        if old == new:
            continue
        change = f"{name} cannot change from {old!r} to {new!r} on resume"
        require(name in extendable, f"{change}; only {', '.join(extendable)} can. Start a new fit instead")
        if None not in (old, new):
            way = "rise" if extendable[name] > 0 else "fall"
            require((new - old) * extendable[name] >= 0, f"{change}; it can only {way}")


def write(path: Path, contents: dict[str, Any], patience: float) -> None:
    buffer = io.BytesIO()
    # A NumPy number would be a Python object to the reader. These parts hold what users pass in.
    theirs = {key: contents[key] for key in ("callbacks", "lr_schedulers", "optimizer_states") if key in contents}
    torch.save(contents | apply_to_collection(theirs, np.generic, np.generic.item), buffer)
    write_whole(path, buffer.getvalue(), patience)
