"""The deep potential form on many seeds: python scripts/seeds.py [--cases sod toro_3] [--seeds 200 201]

Each fit adds a line to the --out file, and one that is there is not made again, so the command can be stopped and
given again. The table is of the whole file. Seconds are CPU seconds with the check, without start-up or TensorBoard.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import median
from typing import Any

import quietly
from lightning.pytorch import seed_everything

import pinns
from pinns import configs

# For a preset, of the L1 error of the first variable at t_end. For Toro's tests, of the check's relative error.
TARGETS = {
    "burgers_shock": 1e-4,
    "burgers_fan": 1e-4,
    "burgers_sine": 5e-4,
    "burgers_box": 7e-4,
    "buckley_leverett": 4e-4,
    "dam_break": 5e-4,
    "sod": 2.5e-4,
    "lax": 1e-3,
    "toro_3": 1e-2,
    "toro_5": 1e-2,
}
TORO = {"toro_3": (0.0, 0.5), "toro_5": (-19.59745, 0.8)}  # the gas's speed, and the place of the jump


def arguments(case: str) -> dict[str, Any]:
    if case not in TORO:
        return configs.read(case)["model"]["init_args"]
    u, jump = TORO[case]
    return arguments("sod") | {"initial": {"rho": 1, "u": u, "p": [1000, 0.01]}, "breaks": [jump], "t_end": 0.012}


def fit(case: str, seed: int) -> dict[str, Any]:
    seed_everything(seed, verbose=False)
    began = time.process_time()
    found = quietly.fit(pinns.ShockPINN(**arguments(case)))
    error = found["error"] if case in TORO else found["errors"].get("l1")
    record = {"case": case, "seed": seed, "error": error or float("inf"), "seconds": time.process_time() - began}
    return record | {key: found[key] for key in ("status", "steps", "retries")}


def report(records: list[dict[str, Any]]) -> None:
    print("| Problem | Target | On target | `ok` | Median error | Worst | Steps | Seconds |\n" + "| --- " * 8 + "|")
    for case, target in TARGETS.items():
        if own := [record for record in records if record["case"] == case]:
            errors, steps, seconds = ([record[key] for record in own] for key in ("error", "steps", "seconds"))
            met, ok = sum(error <= target for error in errors), sum(record["status"] == "ok" for record in own)
            cells = [f"`{case}`", f"{target:.1e}", f"{met} of {len(own)}", str(ok), f"{median(errors):.1e}"]
            cells += [f"{max(errors):.1e}", f"{median(steps):.0f}", f"{median(seconds):.1f}"]
            print("| " + " | ".join(cells).replace("e-0", "e-") + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 220))
    parser.add_argument("--out", type=Path, default=Path("runs/seeds.jsonl"))
    given = parser.parse_args()
    given.out.parent.mkdir(parents=True, exist_ok=True)
    with given.out.open("a+") as file:
        file.seek(0)
        records = [json.loads(line) for line in file]
        done = {(record["case"], record["seed"]) for record in records}
        for case, seed in ((case, seed) for seed in given.seeds for case in given.cases if (case, seed) not in done):
            records.append(fit(case, seed))
            print(json.dumps(records[-1]), file=file, flush=True)
    report(records)


if __name__ == "__main__":
    main()
