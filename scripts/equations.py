"""Errors and times of EquationPINN, as rows of a table: python scripts/equations.py standard --seeds 0 1 2

The times are seconds of CPU in one process, so they leave out start-up.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import quietly
from lightning.pytorch import Callback, seed_everything

import pinns
from pinns import configs

HERE = Path(__file__).parent
GROUPS = configs.parse((HERE / "equations.yaml").read_text())


class Clock(Callback):
    """Notes when the last stage ended, and so when the check began."""

    def on_stage_end(self, *_: Any) -> None:
        self.fitted = time.process_time()


def arguments_of(problem: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(problem, dict):
        return problem
    return configs.read(str(HERE.parent / problem) if "/" in problem else problem)["model"]["init_args"]


def measure(problem: dict[str, Any], seed: int) -> dict[str, Any]:
    seed_everything(seed, verbose=False)
    began, clock = time.process_time(), Clock()
    found = quietly.fit(pinns.EquationPINN(**problem), callbacks=[clock])
    return found | {"fit": clock.fitted - began, "check": time.process_time() - clock.fitted}


def error_of(run: dict[str, Any]) -> str:
    if run["error"] is not None:
        return f"{run['error']:.1e}"
    return f"({run['second_fit']:.1e})" if "second_fit" in run else "none"


def main() -> None:
    problems = {name: problem for group in GROUPS.values() for name, problem in group.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*GROUPS, *problems])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    given = parser.parse_args()
    print("| Problem | Tolerance | Status | Error, by seed | Fit, s | Check, s |\n" + "| --- " * 6 + "|")
    for name in [name for each in given.names for name in GROUPS.get(each, [each])]:
        runs = [measure(arguments_of(problems[name]), seed) for seed in given.seeds]
        statuses = ", ".join(sorted({run["status"] for run in runs}))
        seconds = [f"{max(run[part] for run in runs):.1f}" for part in ("fit", "check")]
        cells = [f"`{name}`", f"{runs[0]['tolerance']:.0e}", statuses, ", ".join(map(error_of, runs)), *seconds]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
