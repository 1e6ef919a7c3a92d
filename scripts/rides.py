"""Time whole rides against DOP853: python scripts/rides.py [A NOLIMITS 2 EXPORT]."""

import sys
import time

import quietly
import torch

import pinns
from pinns import configs
from pinns.references.ride import classical_ride

CLASSICAL_RTOL = 1e-7


def measure(name: str, kind: type[pinns.PINN], **arguments: object) -> None:
    """A row with the error, the CPU seconds of the fit with its check and report, and those of DOP853 for one train."""
    torch.manual_seed(0)
    start = time.process_time()
    model = kind(**arguments)  # type: ignore[arg-type]
    error, seconds = quietly.fit(model, accelerator="cpu")["error"], time.process_time() - start
    classical = ""
    if isinstance(model, pinns.TrackPINN):
        start = time.process_time()
        classical_ride(model.equation, model.track, model.s0, model.t_end, model.constants.values(), CLASSICAL_RTOL)
        classical = f"{time.process_time() - start:.2f}"
    print(f"| {name} | {error:.1e} | {seconds:.1f} | {classical} |", flush=True)


def main() -> None:
    preset = configs.read("whole_ride")["model"]["init_args"]
    measure("`whole_ride`", pinns.TrackPINN, **preset)
    measure(
        "The same over mass × friction",
        pinns.TrackPINN,
        **preset,
        ranges={"mass": [2e3, 9e3], "friction": [0.01, 0.05]},
    )
    for track in sys.argv[1:]:
        ride = {"track": track, "u0": "crest", "v0": 2.22, "drag_linear": 0, "t_end": 90}
        train = {"friction_model": "load", "cars": 5, "car_spacing": 2.5}
        ranges = {"mass": [2000, 10_000], "friction": [0.01, 0.04]}
        measure("The export, from its crest", pinns.TrackPINN, **ride, friction=0.03, drag_quadratic=0.01)
        measure(
            "With five cars and friction by load", pinns.TrackPINN, **ride, **train, friction=0.015, drag_quadratic=0.01
        )
        measure("The export over mass × friction", pinns.TrackPINN, **ride, drag_quadratic=1, ranges=ranges)
        measure("The same with those five cars", pinns.TrackPINN, **ride, **train, drag_quadratic=1, ranges=ranges)
        measure("Its surrogate", pinns.TrackSurrogate, track=track)


if __name__ == "__main__":
    main()
