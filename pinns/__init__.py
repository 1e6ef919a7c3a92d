"""Physics-informed networks for long rides and shocks. Names are imported on first use, so the CLI starts quickly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pinns.assembly import assemble, fit
    from pinns.engine import PINN
    from pinns.errors import FitError, InputError
    from pinns.laws.law import Law
    from pinns.numerics.jets import Jet
    from pinns.numerics.networks import MLP
    from pinns.ode import ODEPINN
    from pinns.ride import TrackPINN
    from pinns.shock import ShockPINN
    from pinns.solution import Solution, load
    from pinns.surrogate import TrackSurrogate

HOMES = {
    "assembly": ["assemble", "fit"],
    "engine": ["PINN"],
    "errors": ["FitError", "InputError"],
    "laws.law": ["Law"],
    "numerics.jets": ["Jet"],
    "numerics.networks": ["MLP"],
    "ode": ["ODEPINN"],
    "ride": ["TrackPINN"],
    "shock": ["ShockPINN"],
    "solution": ["Solution", "load"],
    "surrogate": ["TrackSurrogate"],
}
__all__ = [
    "MLP",
    "ODEPINN",
    "PINN",
    "FitError",
    "InputError",
    "Jet",
    "Law",
    "ShockPINN",
    "Solution",
    "TrackPINN",
    "TrackSurrogate",
    "assemble",
    "fit",
    "load",
]


def __getattr__(name: str) -> Any:
    if name in ("callbacks", "datamodules"):
        return importlib.import_module(f"pinns.{name}")
    for home, names in HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"pinns.{home}"), name)
    raise AttributeError(f"module 'pinns' has no attribute {name!r}")
