"""The run folder. One fit owns it at a time, and a new fit never takes one that holds anything of worth."""

import itertools
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pinns.errors import InputError, require

ROOT = Path("runs")
CHECKPOINT, METRICS, CONFIG, LOCK = "last.ckpt", "metrics.json", "config.yaml", ".lock"
PICTURE, TABLE, MEASURED = "solution.png", "solution.csv", "measurements.png"
ESTIMATES = "estimates.csv"


class RunFolder:
    """
    Args:
        out: The folder. By default that of `resumed`, or else a new one under `root` that is called after `name`.
        resumed: The checkpoint from which the fit goes on.
        job: What this fit is known by, if a batch system may start it again. It then resumes its own folder.
    """

    def __init__(
        self, out: Path | None, resumed: Path | None, root: Path, name: str, job: dict[str, Any] | None = None
    ) -> None:
        self.root, self.name, self.job = root, re.sub(r"[^\w-]", "_", name), job
        self.resumed = resumed
        self.given = out or (resumed and _run_of(resumed))
        if requeued := self._folder_of_job():
            self.given, self.resumed = requeued, requeued / CHECKPOINT
        self.path = self.given or root  # final once it is created
        self._created = False
        self._lock: FileLock | None = None

    def create(self) -> None:
        """Make the folder, and see that it is free and can be written. Only the first rank does this."""
        if self._created:
            return
        try:
            self.path = self.given or self._new()
            self.path.mkdir(parents=True, exist_ok=True)
            if (self.path / LOCK).exists():
                self._take_lock().release()
            advice = "Choose another --out, or resume with --ckpt_path"
            require(
                self._is_resumed(self.resumed) or self._is_unused(),
                f"{self.path} is not empty, and a fit never overwrites. {advice}",
            )
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        self._created = True

    def acquire(self) -> None:
        """Own the folder until `release`, or until this process dies."""
        self.create()
        self._lock = self._take_lock()

    def refuse_other_run(self, resumed: Path | None) -> None:
        """One may have come and gone since the folder was found free."""
        used = (self.path / CHECKPOINT).exists() and not self._is_resumed(resumed)
        require(not used, f"{self.path} already holds a run; resume it with ckpt_path, or choose another")

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def discard(self) -> None:
        """Remove a folder that was made for a fit that never began."""
        if self._created and not self.given and not any(self.path.iterdir()):
            self.path.rmdir()

    def _take_lock(self) -> FileLock:
        lock = FileLock(self.path / LOCK, thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.path} is in use by another fit; wait for it, or choose another --out") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        return lock

    def _is_resumed(self, checkpoint: Path | None) -> bool:
        home = checkpoint and _run_of(checkpoint)
        return home is not None and home.samefile(self.path)

    def _is_unused(self) -> bool:
        """Whether it is empty, or holds only the traces of a fit that was killed before its first checkpoint."""
        if (self.path / CHECKPOINT).exists():
            return False
        traces = {LOCK, f"{METRICS}.partial"}
        metrics = read_metrics(self.path)
        never_saved = "format" in metrics and metrics.get("status") == "interrupted"
        return never_saved or all(entry.name in traces for entry in self.path.iterdir())

    def _new(self) -> Path:
        self.root.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            try:
                (folder := self.root / f"{self.name}_{number}").mkdir()
            except FileExistsError:
                continue
            break
        return folder

    def _folder_of_job(self) -> Path | None:
        if self.job is None:
            return None
        restarted = int(os.environ.get("SLURM_RESTART_COUNT", 0))  # then the fits that had finished run again too
        for folder in [self.given] if self.given else sorted(self.root.glob(f"{self.name}_*")):
            metrics = read_metrics(folder)
            is_due = restarted or metrics.get("status") == "interrupted"
            if metrics.get("job") == self.job and is_due and (folder / CHECKPOINT).exists():
                return folder
        return None


def read_metrics(folder: Path) -> dict[str, Any]:
    """Empty if there are none."""
    try:
        metrics = json.loads((folder / METRICS).read_bytes())
    except (OSError, ValueError):
        return {}
    return metrics if isinstance(metrics, dict) else {}


def _run_of(checkpoint: Path) -> Path | None:
    """The run folder whose own checkpoint this is. A copy elsewhere has none: its neighbours are not ours."""
    is_own = checkpoint.name == CHECKPOINT or checkpoint.name.startswith("hpc_ckpt_")  # Lightning's, on a requeue
    return checkpoint.parent if is_own and (checkpoint.parent / METRICS).exists() else None
