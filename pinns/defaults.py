"""The points and the schedule that suit each kind of model."""

from pinns import callbacks, datamodules
from pinns.models.ode import ODEPINN
from pinns.models.pinn import PINN
from pinns.models.ride import TrackPINN
from pinns.models.shock import ShockPINN
from pinns.models.surrogate import TrackSurrogate


def default_data(model: PINN) -> datamodules.Collocation:
    if isinstance(model, ShockPINN):
        return datamodules.ShockDataModule()
    if isinstance(model, TrackPINN) and model.sweeps:
        return datamodules.SweepDataModule()
    if isinstance(model, ODEPINN):
        return datamodules.IntervalDataModule(sampling="rising" if model.classic else "ends")
    if isinstance(model, TrackSurrogate):
        return datamodules.SurrogateDataModule()
    return datamodules.BoxDataModule()


def default_schedule(model: PINN) -> list[callbacks.Decision]:
    """The first of them sets the stages."""
    if isinstance(model, ShockPINN):
        return [callbacks.EpsilonReduction(), callbacks.RefreezeSpeed()]
    if isinstance(model, ODEPINN) and model.marches:
        return [callbacks.Windows()]
    if isinstance(model, ODEPINN):
        intervals = max(round(model.t_end / model.pace), 3)
        return [callbacks.Curriculum(intervals, patience=1, gain=0.3)]
    return [callbacks.Plateau()]
