import json
import os
import subprocess
import sys

os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
import torch

import pinns
from pinns import configs

torch.set_num_threads(1)

COASTER = configs.read("coaster")["model"]["init_args"]
SHOCK = configs.read("burgers_shock")["model"]["init_args"]
COMMAND = [sys.executable, "-m", "pinns"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def fit(model, out="run", **settings):
    """The solution and the contents of metrics.json."""
    solution = pinns.fit(
        model, out, **{"logger": False, "enable_progress_bar": False, "accelerator": "cpu", **settings}
    )
    return solution, metrics(out)


def metrics(out="run"):
    with open(f"{out}/metrics.json") as file:
        return json.load(file)


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)


def weights(out):
    state = torch.load(f"{out}/last.ckpt", weights_only=True)["state_dict"]
    windows = [value for window in state["_extra_state"].get("windows", []) for value in window["weights"].values()]
    return torch.cat([value.flatten() for value in [*state.values(), *windows] if torch.is_tensor(value)])


def gauss_newton(steps, **settings):
    return {"optimizer": "gauss_newton", "steps": steps, **settings}
