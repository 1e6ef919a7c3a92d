"""Fits seeded random laws under the defaults, and holds each verdict against a finer solve by finite volumes.

The error is the relative L1 in the means of 200 cells at eight times. The solve's own is how much it changes from half
as many cells, which are doubled until it can tell whether the fit is within the tolerance.
"""

import argparse
import time
from collections import Counter

import numpy as np
import quietly
from random_laws import random_problem

import pinns
from pinns.numerics import resolving

COMPARED, FIRST_CELLS = 200, 1600
MOST_SECONDS = 100  # of training


def error_against_finer(model: pinns.ShockPINN, cells: int) -> tuple[float, float]:
    """The error, and the finer solve's own."""
    assert model.moving is not None
    reference, times = model.referee.reference(model.constants.values()), model.t_end * np.arange(1, 9) / 8
    fine, coarse = (
        reference.volumes(times, n).means.reshape(8, -1, COMPARED, n // COMPARED).mean(3) for n in (cells, cells // 2)
    )
    faces = np.linspace(*model.x_range, COMPARED + 1)
    fit = np.array([resolving.means(*model.moving.line(t), faces) for t in times])
    sizes = np.minimum(np.abs(fine).mean(2).max(0), np.ptp(fine, axis=(0, 2)))
    sizes = np.maximum(sizes, 1e-2 * reference.survey.scale[:, 0])  # no wave may have reached the domain
    return float((np.abs(fit - fine).mean(2) / sizes).max()), float((np.abs(coarse - fine).mean(2) / sizes).max())


def attempt(seed: int, most_cells: int) -> str:
    problem, began = random_problem(seed), time.process_time()
    try:
        model = pinns.ShockPINN(**problem)
    except pinns.InputError as error:
        print(f"{seed} {problem['law']} refused: {error}", flush=True)
        return "refused"
    status, seconds = quietly.fit(model, max_time={"seconds": MOST_SECONDS})["status"], time.process_time() - began
    if status != "ok":
        print(f"{seed} {problem['law']} {status} {seconds:.1f} s", flush=True)
        return status
    cells = FIRST_CELLS
    found, own = error_against_finer(model, cells)
    while found + own > model.tolerance and cells < most_cells:
        cells *= 2
        found, own = error_against_finer(model, cells)
    if not found - own <= model.tolerance:
        status = "WRONG"
    elif found + own > model.tolerance:
        status += ", unconfirmed"
    print(f"{seed} {problem['law']} {status} {seconds:.1f} s: {found:.1e} +- {own:.1e} from {cells} cells")
    print(f"    its own check: {model.progress.message}", flush=True)
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--cells", type=int, default=6400, help="the most for the finer solve")
    given = parser.parse_args()
    print(dict(Counter(attempt(seed, given.cells) for seed in range(given.first, given.first + given.count))))
