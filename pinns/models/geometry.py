"""What a ride's `geometry` names: the track's own spline, a family of them, or a surrogate."""

from typing import Any

import numpy as np

from pinns.ansatz.geometry import FamilyGeometry, Geometry
from pinns.ansatz.surrogate import Size, Surrogate, size_for
from pinns.errors import InputError, require
from pinns.models.surrogate import TrackSurrogate
from pinns.problems.functions import Keep
from pinns.problems.tracks.problem import RideProblem
from pinns.problems.tracks.track import Track


def choose_geometry(choice: str, problem: RideProblem, tolerance: float, keep: Keep) -> Geometry:
    """`choice` is exact, surrogate for one that is yet to be fitted, or the checkpoint of a TrackSurrogate."""
    track = problem.track
    if problem.family is not None:
        require(choice == "exact", "a surrogate holds one track, so the track's constants must be fixed")
        return FamilyGeometry(track, problem.family)
    if choice == "exact":
        return Geometry(track)
    if choice == "surrogate":
        size = Size(*keep("surrogate", lambda: tuple(size_for(track, tolerance))))
        return Surrogate(track, size).requires_grad_(False)
    saved = keep("geometry", lambda: _read_surrogate(choice, track))
    surrogate = Surrogate(track, Size(*saved["size"])).requires_grad_(False)
    surrogate.net.weights.copy_(saved["weights"])
    return surrogate


def _read_surrogate(path: str, track: Track) -> dict[str, Any]:
    try:
        fitted = TrackSurrogate.load_from_checkpoint(path)
    except InputError as error:
        raise InputError(f"geometry must be exact, surrogate or the checkpoint of a TrackSurrogate: {error}") from None
    require(fitted.progress.status == "done", f"the surrogate in {path} has not finished its fit; resume it first")
    own, other = (each.position(each.s_of(np.linspace(0, 1, 997))) for each in (track, fitted.track))
    same = fitted.track.closed == track.closed and np.abs(own - other).max() <= 1e-6 * track.length
    require(same, f"the surrogate in {path} was made for another track; fit one for this track")
    return {"size": tuple(fitted.geometry.size), "weights": fitted.geometry.net.weights.detach()}
