"""The LightningModule that fits a network to a track."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pinns.ansatz.geometry import Surrogate
from pinns.errors import number
from pinns.models.pinn import PINN
from pinns.problems.tracks.track import TrackOptions, make_track
from pinns.training.phases import PhaseSettings

WIDTH, DEPTH, LAMBDA_DRDU, LAMBDA_TZ = 16, 3, 1.0, 100.0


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
        width: Units in each hidden layer.
        depth: Hidden layers.
        phases: The optimisers, in order.
        tolerance: The largest relative L2 error with which a fit ends `ok`.
        columns: The heading in the track's table of each name that is headed otherwise, such as {z: elev}.
    """

    default_phases: ClassVar[list[dict[str, Any]]] = [
        {"optimizer": "gauss_newton", "steps": 400, "redraw": 20, "round": 20}
    ]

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
        width: int = WIDTH,
        depth: int = DEPTH,
        phases: PhaseSettings | None = None,
        tolerance: float = 1e-3,
        columns: dict[str, str] | None = None,
    ) -> None:
        super().__init__({"u": (0.0, 1.0)}, ["drdu", "tz"], phases=phases, tolerance=tolerance)
        self.lambdas = number("lambda_drdu", lambda_drdu, above=0), number("lambda_tz", lambda_tz, above=0)
        self.track = make_track(track, TrackOptions(closed, up, unit, smoothing, gpx_track, columns), self.keep)
        self.geometry = Surrogate(self.track, width, depth)

    def forward(self, points: Tensor) -> Tensor:
        return torch.stack(self.geometry(points[0]))

    def residuals(self, condition: str, points: Tensor) -> dict[str, Tensor]:
        return self.geometry.misfit(points[0], *self.lambdas)

    def reference(self, points: np.ndarray, constants: dict[str, float]) -> np.ndarray:
        return np.stack([self.track.s_of(points[0], nu=1), self.track.slope(self.track.s_of(points[0]))])
