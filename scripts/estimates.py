"""Unknown functions from noisy sensors: python scripts/estimates.py [CASE[:SEED] ...]. Prints a row for each.

The measurements are finite volumes on a fine mesh, at 48 times and at evenly spaced sensors, with Gaussian noise.
"""

import functools
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import quietly

import pinns
from pinns.problems.laws.balance import Balance
from pinns.problems.laws.statement import make_statement
from pinns.problems.laws.survey import Survey
from pinns.references.volumes import finite_volumes

TIMES = 48


class Case(NamedTuple):
    """`problem` has a function called `name`, which is to be found from the formula `measured`."""

    problem: dict[str, Any]
    name: str
    word: str
    measured: str
    sensors: int
    noise: float
    cells: int = 2000


RIVER = {"law": "shallow_water", "initial": {"h": 1, "u": 1}, "x_range": [0, 10_000], "t_end": 14_400}
FLOOD = {"bed": "-x/1000", "manning": "0.0316", "inflow": "1 + 4*exp(-((t - 7200)/1500)**2)"}
RATED = {"left": {"q": "inflow"}, "right": {"h": "q**0.6"}}
BUMP = {
    "law": "shallow_water",
    "functions": {"bed": "0.2*exp(-(x - 10)**2/2)"},
    "initial": {"h": "0.33 - bed", "u": 0},
    "boundary": {"left": {"q": 0.18}, "right": {"h": 0.33}},
    "x_range": [0, 25],
    "t_end": 24,
}
ROUGH = FLOOD | {"manning": "0.0316 + 0.01*exp(-((x - 4000)/1200)**2)"}
SINE = {"law": "burgers", "initial": {"u": "start"}, "boundary": "periodic", "x_range": [-1, 1], "t_end": 1}
PULSE = {"law": "euler", "initial": {"rho": 1, "u": 0, "p": "start"}, "x_range": [0, 1], "t_end": 0.4}
CASES = {
    "bed": Case(BUMP, "bed", "unknown", "h + bed", 20, 1e-3),
    "inflow": Case(RIVER | {"functions": FLOOD, "boundary": RATED}, "inflow", "unknown", "h", 2, 0.01, 400),
    "friction": Case(RIVER | {"functions": ROUGH, "boundary": RATED}, "manning", "unknown(0.025)", "h", 10, 0.01, 400),
    "sine": Case(SINE | {"functions": {"start": "0.5 - sin(pi*x)"}}, "start", "unknown", "u", 6, 0.02),
    "pulse": Case(
        PULSE | {"functions": {"start": "1 + 0.3*exp(-(x - 0.4)**2/0.01)"}}, "start", "unknown", "p", 5, 3e-3
    ),
}


@functools.cache
def truth(name: str) -> tuple[Balance, np.ndarray]:
    """The problem, and the rows t, x and measured value without noise."""
    case, statement = CASES[name], make_statement(**CASES[name].problem)
    balance, times = Balance(statement, statement.law.constants), np.linspace(0, statement.t_end, TIMES + 1)[1:]
    means = finite_volumes(Survey(balance), times.tolist(), case.cells).means
    centres, places = (np.linspace(*statement.x_range, 2 * count + 1)[1::2] for count in (case.cells, case.sensors))
    q = np.concatenate([[np.interp(places, centres, row) for row in state] for state in means], 1)
    t, x = np.repeat(times, case.sensors), np.tile(places, TIMES)
    named = statement.named(q, balance.scope(x, t))
    return balance, np.array([t, x, sum(named[term] for term in case.measured.split(" + "))])


def run(name: str, seed: int, folder: Path) -> str:
    case, (balance, (t, x, exact)) = CASES[name], truth(name)
    rows = np.c_[t, x, exact + case.noise * np.random.default_rng(seed).standard_normal(len(t))]
    column, observed = (case.measured, {}) if case.measured.isalpha() else ("level", {"level": case.measured})
    np.savetxt(folder / "sensors.csv", rows, delimiter=",", header=f"t,x,{column}", comments="")
    problem = case.problem | {"functions": case.problem["functions"] | {case.name: case.word}}
    began = time.process_time()
    model: Any = pinns.ShockPINN(**problem, measurements=str(folder / "sensors.csv"), observed=observed)
    quietly.fit(model)
    seconds = time.process_time() - began
    at, value, error = pinns.Solution(model).function(case.name)
    true = balance.scope(at, at)[case.name]
    off = np.abs(value - true)
    shares = f"{off.max() / np.ptp(true):.1%} | {np.sqrt(np.mean(off**2)) / np.ptp(true):.1%}"
    return f"| {name} | {seed} | {model.progress.verdict} | {shares} | {np.mean(off < 2 * error):.0%} | {seconds:.0f} |"


if __name__ == "__main__":
    print("| Case | Seed | Status | Largest error | Root mean square | Within the band | Seconds |")
    for argument in sys.argv[1:] or CASES:
        chosen, _, number = argument.partition(":")
        with tempfile.TemporaryDirectory() as scratch:
            print(run(chosen, int(number or 0), Path(scratch)), flush=True)
