"""The points and the schedule that suit each kind of model."""

from collections.abc import Iterable

from pinns import callbacks, datamodules
from pinns.models.equation import EquationPINN
from pinns.models.estimate import EstimatePINN
from pinns.models.ode import ODEPINN
from pinns.models.pinn import PINN
from pinns.models.ride import TrackPINN
from pinns.models.shock import ShockPINN
from pinns.models.surrogate import TrackSurrogate


def settle_form(model: PINN, parts: Iterable[object]) -> None:
    """A law whose form was left open gets a deep network if its points or its schedule are for one."""
    for part in parts:
        suits_moving = isinstance(part, callbacks.MovingWindows | callbacks.Calibration | datamodules.MovingDataModule)
        if isinstance(model, ShockPINN) and part is not None and not suits_moving:
            model.use_deep_form(type(part).__name__)


def default_data(model: PINN) -> datamodules.Collocation:
    if isinstance(model, EstimatePINN):
        return datamodules.MeshDataModule()
    if isinstance(model, ShockPINN):
        return datamodules.MovingDataModule() if model.moving else datamodules.ShockDataModule()
    if isinstance(model, TrackPINN) and model.sweep:
        return datamodules.SweepDataModule()
    if isinstance(model, ODEPINN):
        return datamodules.IntervalDataModule(sampling="rising" if model.classic else "ends")
    if isinstance(model, TrackSurrogate):
        return datamodules.SurrogateDataModule()
    if isinstance(model, EquationPINN):
        return datamodules.CellDataModule()
    return datamodules.BoxDataModule()


def default_schedule(model: PINN) -> list[callbacks.Decision]:
    """The first of them sets the stages."""
    if isinstance(model, ShockPINN) and model.moving:
        return [callbacks.MovingWindows()]
    if isinstance(model, EstimatePINN):
        return [callbacks.Refinement()]
    if isinstance(model, ShockPINN):
        return [callbacks.EpsilonReduction(), callbacks.RefreezeSpeed()]
    if isinstance(model, ODEPINN) and model.marches:
        return [callbacks.Windows()]
    if isinstance(model, ODEPINN):
        intervals = max(round(model.t_end / model.pace), 3)
        return [callbacks.Curriculum(intervals, patience=1, gain=0.3)]
    if isinstance(model, EquationPINN):
        return [callbacks.Adaptation()]
    return [callbacks.Plateau()]
