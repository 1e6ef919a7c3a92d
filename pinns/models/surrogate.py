"""The LightningModule that fits a network to a track."""

import numpy as np
import torch
from torch import Tensor

from pinns.ansatz.surrogate import SMALL, Size, Surrogate, size_for
from pinns.errors import number
from pinns.models.pinn import PINN
from pinns.problems.tracks.reading import TrackOptions
from pinns.problems.tracks.sources import kept_track, make_source
from pinns.training.phases import Phase, PhaseSettings

LAMBDA_DRDU, LAMBDA_TZ = 1.0, 100.0


def usual_phases(size: Size) -> PhaseSettings:
    steps, round_ = (3, 3) if size.wide else (400, 20)
    return [{"optimizer": "gauss_newton", "steps": steps, "redraw": round_, "round": round_}]


def first_damping(size: Size) -> float:
    return 1e-10 if size.wide else PINN.first_damping


class TrackSurrogate(PINN):
    """A network from u to |dr/du| and T_z. Its checkpoint can be the `geometry` of a TrackPINN.

    Args:
        track: Formulas in u for x, z and perhaps y; or a table, a NoLimits 2 export or a GPX file.
        closed: Whether the end joins the start.
        up: The axis that points up. By default z, and y in a NoLimits 2 export.
        unit: The unit of the track's lengths: m, cm, mm, km, ft, in or mi.
        smoothing: How far the curve may lie from a file's points, in metres (root mean square).
        gpx_track: The number or name of the track, in a GPX file with several.
        lambda_drdu: The weight of |dr/du|, which is taken relative to the track's length.
        lambda_tz: The weight of T_z.
        width: Units in each hidden layer. By default it follows from the track.
        depth: Hidden layers. By default three for a few hills, and one wide layer for more.
        phases: The optimisers, in order.
        tolerance: The largest relative L2 error with which a fit ends `ok`.
        columns: The heading in the track's table of each name that is headed otherwise, such as {z: elev}.
    """

    def __init__(
        self,
        track: dict[str, float | str] | str,
        closed: bool = False,
        up: str | None = None,
        unit: str | None = None,
        smoothing: float | None = None,
        gpx_track: int | str | None = None,
        lambda_drdu: float = LAMBDA_DRDU,
        lambda_tz: float = LAMBDA_TZ,
        width: int | None = None,
        depth: int | None = None,
        phases: PhaseSettings | None = None,
        tolerance: float = 1e-3,
        columns: dict[str, str] | None = None,
    ) -> None:
        super().__init__({"u": (0.0, 1.0)}, ["drdu", "tz"], phases=phases, tolerance=tolerance)
        self.lambdas = number("lambda_drdu", lambda_drdu, above=0), number("lambda_tz", lambda_tz, above=0)
        source = make_source(track, TrackOptions(closed, up, unit, smoothing, gpx_track, columns), self.keep, {})
        self.track = kept_track(source, self.keep, {})
        if (width, depth) == (None, None):
            size = Size(*self.keep("surrogate", lambda: tuple(size_for(self.track, self.tolerance))))
        else:
            size = Size(SMALL.width if width is None else width, SMALL.depth if depth is None else depth, wide=False)
        self.geometry = Surrogate(self.track, size)
        self.phases = tuple(Phase.of(each) for each in phases or usual_phases(size))
        self.progress.damping = first_damping(size)

    def forward(self, points: Tensor) -> Tensor:
        return torch.stack(self.geometry(points[0]))

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]:
        return self.geometry.misfit(points[0], *self.lambdas)

    def reference(self, points: np.ndarray, constants: dict[str, float]) -> np.ndarray:
        return np.stack([self.track.s_of(points[0], nu=1), self.track.slope(self.track.s_of(points[0]))])
