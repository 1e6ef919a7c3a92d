"""Where a run goes. A new fit never takes a folder that holds anything."""

import itertools
import os
import re
import tempfile
from pathlib import Path

from pinns.errors import InputError, require

ROOT = Path("runs")
CHECKPOINT, METRICS = "last.ckpt", "metrics.json"


def choose(out: str | os.PathLike[str] | None, resumed: str | os.PathLike[str] | None, name: str) -> Path:
    """The run's folder, created and known to be writable. Rank 0 alone makes the choice, and the others learn it."""
    home = _run_of(Path(resumed).expanduser()) if resumed else None
    given = Path(out).expanduser() if out else home
    if not is_first_rank():
        return Path(given or ROOT)
    try:
        folder = given or _new(re.sub(r"[^\w-]", "_", name))
        folder.mkdir(parents=True, exist_ok=True)
        if not (home and folder.samefile(home)):
            require(
                not any(folder.iterdir()),
                f"{folder} is not empty, and a fit never overwrites. Choose another --out, or resume with --ckpt_path",
            )
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to {given or ROOT}: {error.strerror}") from None
    return folder


def _run_of(saved: Path) -> Path | None:
    """The run folder whose own checkpoint this is. A copy elsewhere has none: its neighbours are not ours."""
    folder = saved if saved.is_dir() else saved.parent
    return folder if (saved.is_dir() or saved.name == CHECKPOINT) and (folder / METRICS).exists() else None


def _new(name: str) -> Path:
    ROOT.mkdir(exist_ok=True)
    for number in itertools.count(1):
        try:
            (folder := ROOT / f"{name}_{number}").mkdir()
        except FileExistsError:
            continue
        break
    return folder


def is_first_rank() -> bool:
    names = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    return all(os.environ.get(name, "0") == "0" for name in names)
