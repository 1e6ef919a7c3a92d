"""Physics-informed networks for long rides and shocks. Names are imported on first use, so the CLI starts quickly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pinns.assembly import assemble, fit
    from pinns.errors import FitError, InputError
    from pinns.models.equation import EquationPINN
    from pinns.models.estimate import EstimatePINN
    from pinns.models.ode import ODEPINN
    from pinns.models.pinn import PINN
    from pinns.models.ride import TrackPINN
    from pinns.models.shock import ShockPINN
    from pinns.models.surrogate import TrackSurrogate
    from pinns.numerics.jets import Jet
    from pinns.numerics.networks import MLP
    from pinns.problems.laws.law import Law
    from pinns.solution import Solution, load
    from pinns.training.stage import Stage

HOMES = {
    "assembly": ["assemble", "fit"],
    "models.pinn": ["PINN"],
    "errors": ["FitError", "InputError"],
    "problems.laws.law": ["Law"],
    "numerics.jets": ["Jet"],
    "numerics.networks": ["MLP"],
    "models.estimate": ["EstimatePINN"],
    "models.equation": ["EquationPINN"],
    "models.ode": ["ODEPINN"],
    "models.ride": ["TrackPINN"],
    "models.shock": ["ShockPINN"],
    "training.stage": ["Stage"],
    "solution": ["Solution", "load"],
    "models.surrogate": ["TrackSurrogate"],
}
__all__ = [
    "MLP",
    "ODEPINN",
    "PINN",
    "EquationPINN",
    "EstimatePINN",
    "FitError",
    "InputError",
    "Jet",
    "Law",
    "ShockPINN",
    "Solution",
    "Stage",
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
