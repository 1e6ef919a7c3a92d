"""Checkpoints of every released format must keep giving the values that they gave when they were written.

Format 1 did not store the scales and fronts that it derived, so its samples pin those too.
Never rewrite the files under formats/.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pinns
from pinns.cli import main

SAVED = sorted((Path(__file__).parent / "formats").glob("*/*.ckpt"))


@pytest.mark.filterwarnings("ignore:the fit in")
@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_old_checkpoint_gives_its_old_values_and_resumes(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    np.testing.assert_allclose(pinns.load(path)(*expected["at"]), expected["values"], rtol=1e-7, atol=1e-9)
    shutil.copy(path, "last.ckpt")
    assert main(["fit", "--ckpt_path", "last.ckpt", "--trainer.logger=false"]) == 0
