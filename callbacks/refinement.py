"""The course of an estimate: from a coarse mesh to a fine one, with the likeliest viscosity."""

from pinns.callbacks.continuation import Continuation
from pinns.errors import count
from pinns.models.estimate import EstimatePINN
from pinns.training.stage import Stage

LEAST_VISCOSITY = 0.25  # in cells times the fastest speed. Less is lost in what the mesh adds at fronts
RATIO = 2.5  # between two viscosities that are tried
MOST_VISCOSITY = 0.5  # in lengths times the fastest speed; the state is then all but level
SETTLED = 5.0  # a gain in twice the logarithm of the likelihood that chance could give
CLEAR = 0.2  # the same for each measured value. If the least viscosity gains less, it only makes up for the mesh
LOOSE = 0.05  # of each quantity's range. A law that drifts by more has errors that no mesh would cause


class Refinement(Continuation):
    """Repeats a stage until its weights and its sizes of noise, drift and smoothing have settled, and then moves on.

    Fronts are a few cells wide, so finer meshes lower the viscosity. Real measurements may call for more than a mesh
    has. So on the last mesh but one, it is raised to where they are most likely. That takes three sensors.

    Args:
        repeats: The most stages on a new mesh. Another viscosity gets half as many.
        gain: The gain in the cost, for each measured value, below which a stage has settled.
        retries: Failures in a row after which the fit gives up.
    """

    serves = EstimatePINN

    def __init__(self, repeats: int = 8, gain: float = 0.03, retries: int = 3) -> None:
        super().__init__(None, gain, retries)
        self.repeats = count("repeats", repeats, 1000)

    def begin(self, model: EstimatePINN) -> Stage:
        self.state = {"stages": 0, "surprises": []}
        return self._stage(model, model.window.mesh.cells, 0.0)

    def advance(self, model: EstimatePINN) -> Stage | None:
        if model.progress.status == "done":
            return None
        self.state["stages"] += 1
        repeats = self.repeats / 2 if self.state["surprises"] else self.repeats  # another viscosity changes little
        if model.gain > model.stage.target and self.state["stages"] < repeats:
            return model.stage
        self.state["stages"] = 0
        meshes, cells = model.estimation.meshes(), model.window.mesh.cells
        if cells == meshes[-1]:
            return None
        finer = meshes[meshes.index(cells) + 1]
        if finer < meshes[-1] or not model.estimation.has_spare_sensors:
            return self._stage(model, finer, 0.0)
        return self._raise_viscosity(model) or self._stage(model, finer, self._likeliest_viscosity(model))

    def rounds_to_wait(self, model: EstimatePINN) -> float:
        return 0

    def _raise_viscosity(self, model: EstimatePINN) -> Stage | None:
        """For as long as that makes the measurements more likely."""
        mesh, speed, surprises = model.window.mesh, model.window.speed, self.state["surprises"]
        surprises.append(model.posterior.surprise())
        more = max(RATIO * model.stage["viscosity"], LEAST_VISCOSITY * speed * mesh.dx)
        margin = CLEAR * model.estimation.data.count if len(surprises) == 2 and not _is_loose(model) else 0
        # Only the first two allow for blurred fronts, so the third cannot be held against them.
        is_likelier = len(surprises) in (1, 3) or surprises[-1] < surprises[-2] - margin
        if is_likelier and more < MOST_VISCOSITY * speed * mesh.dx * mesh.cells:
            return self._stage(model, mesh.cells, more)
        return None

    def _likeliest_viscosity(self, model: EstimatePINN) -> float:
        """The lowest point of a parabola through the last three, on a logarithmic scale."""
        surprises, self.state["surprises"] = self.state["surprises"], []
        if len(surprises) < 3:
            return 0.0
        first, middle, last = surprises[-3:]
        bend = max(first - 2 * middle + last, SETTLED)
        return model.stage["viscosity"] * RATIO ** min((first - last) / (2 * bend) - 1, 0)

    def _stage(self, model: EstimatePINN, cells: int, viscosity: float) -> Stage:
        target = max(self.gain, SETTLED / model.estimation.data.count)
        return Stage({"cells": cells, "viscosity": viscosity}, target=target)


def _is_loose(model: EstimatePINN) -> bool:
    sizes, ranges = model.window.sizes, model.estimation.ranges(model.window)
    return all(sizes[name] > LOOSE * ranges[name] for name in ranges if name.startswith("drift."))
