"""A fit for the other scripts, which leaves no files and prints only a failure."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path
from typing import Any

import pinns
from pinns.io.folders import read_metrics


def fit(model: pinns.PINN, **settings: Any) -> dict[str, Any]:
    """The contents of its metrics.json. Ctrl-C ends the script, and not just this fit."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        try:
            pinns.fit(model, folder, **{"logger": False, "enable_progress_bar": False} | settings)
        except pinns.FitError as error:
            if model.progress.verdict == "interrupted":
                sys.exit("interrupted")
            print(error, file=sys.stderr)
        return read_metrics(Path(folder))
