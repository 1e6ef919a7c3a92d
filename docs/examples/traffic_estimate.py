"""Estimates the speeds on a whole road from a few sensors: python traffic_estimate.py FILE [SENSORS ...].

FILE is a table of t, x and speed on a full grid, such as the binned NGSIM record of Interstate 80. Only the sensors'
columns reach the fit, and the rest is for the score.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pinns


def wave_speed(t: np.ndarray, x: np.ndarray, at_sensors: np.ndarray) -> float:
    """In a jam, changes travel against the traffic at about one speed. It is that which best aligns the sensors."""
    changes = at_sensors - at_sensors.mean(0)

    def mismatch(c: float) -> float:
        earlier = [np.interp(t + (x[k + 1] - x[k]) / c, t, changes[:, k + 1]) for k in range(len(x) - 1)]
        return np.square(np.transpose(earlier) - changes[:, :-1]).mean()

    return min(-np.geomspace(1, 100, 200) * np.ptp(x) / t[-1], key=mismatch)


def estimate(t: np.ndarray, x: np.ndarray, at_sensors: np.ndarray, x_range: list[float]) -> pinns.Solution:
    """`at_sensors` are the speeds [t, x]."""
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "sensors.csv"
        rows = np.c_[np.repeat(t, len(x)), np.tile(x, len(t)), at_sensors.ravel()]
        np.savetxt(table, rows, delimiter=",", header="t,x,speed", comments="")
        model = pinns.ShockPINN(
            law={"speed": "c*speed"},
            constants={"c": wave_speed(t, x, at_sensors)},
            initial="unknown",
            boundary="unknown",
            x_range=x_range,
            t_end=t[-1],
            measurements=str(table),
        )
    return pinns.fit(model)


def main(path: str, *counts: str) -> None:
    table = np.sort(np.genfromtxt(path, delimiter=",", names=True), order=["t", "x"])
    t, x = np.unique(table["t"] - table["t"][0]), np.unique(table["x"])
    speeds = table["speed"].reshape(len(t), len(x))
    for count in map(int, counts or [5]):
        sensors, began = np.linspace(0, len(x) - 1, count + 2)[1:-1].astype(int), time.process_time()
        solution = estimate(t, x[sensors], speeds[:, sensors], [x[0], x[-1]])
        seconds = time.process_time() - began
        found, band = (each(t[:, None], x).reshape(speeds.shape) for each in (solution, solution.standard_error))
        lines = np.array([np.interp(x, x[sensors], row) for row in speeds[:, sensors]])
        ours, theirs = (np.linalg.norm(each - speeds) / np.linalg.norm(speeds) for each in (found, lines))
        within = np.mean(np.abs(found - speeds) < 2 * band)
        print(
            f"{count} sensors: relative L2 {ours:.3f} in {seconds:.0f} s, with {within:.0%} inside the band", end="; "
        )
        print(f"straight lines between the sensors give {theirs:.3f}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
