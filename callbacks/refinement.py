"""The course of an estimate: from a coarse mesh to a fine one, with the viscosity that predicts best."""

import numpy as np

from pinns.callbacks.continuation import Continuation
from pinns.errors import count
from pinns.models.estimate import EstimatePINN
from pinns.training.stage import Stage

LEAST_VISCOSITY = 0.25  # in cells times the fastest speed. Less is lost in what the mesh adds at fronts
RATIO = 2.5  # between two viscosities that are tried
MOST_VISCOSITY = 0.5  # in lengths times the fastest speed; the state is then all but level
BETTER = 0.98  # the first added viscosity must bring the error at sensors left out down to this share
SETTLED = 5.0  # a gain in twice the logarithm of the likelihood that chance could give


class Refinement(Continuation):
    """Repeats a stage until its weights and its sizes of noise, drift and smoothing have settled, and then moves on.

    Fronts are a few cells wide, so finer meshes lower the viscosity. Real measurements may call for more than a mesh
    has. On the last mesh but one it is raised, and on the last it is lowered, for as long as that predicts sensors that
    are left out better. That takes three sensors.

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
        self.state = {"stages": 0, "best": None, "is_last": False}
        return self._stage(model, model.window.mesh.cells, 0.0)

    def advance(self, model: EstimatePINN) -> Stage | None:
        if model.progress.status == "done":
            return None
        self.state["stages"] += 1
        repeats = self.repeats / 2 if self.state["best"] else self.repeats  # another viscosity changes little
        if model.gain > model.stage.target and self.state["stages"] < repeats:
            return model.stage
        self.state["stages"] = 0
        meshes, cells = model.estimation.meshes(), model.window.mesh.cells
        if cells == meshes[-1]:
            return self._lower(model)
        finer = meshes[meshes.index(cells) + 1]
        if finer < meshes[-1] or not model.estimation.has_spare_sensors:
            return self._stage(model, finer, 0.0)
        return self._raise(model) or self._stage(model, finer, self._end_search())

    def rounds_to_wait(self, model: EstimatePINN) -> float:
        return 0

    def _raise(self, model: EstimatePINN) -> Stage | None:
        mesh, speed = model.window.mesh, model.window.speed
        more = max(RATIO * model.stage["viscosity"], LEAST_VISCOSITY * speed * mesh.dx)
        if self._is_best(model) and more < MOST_VISCOSITY * speed * mesh.dx * mesh.cells:
            return self._stage(model, mesh.cells, more)
        return None

    def _lower(self, model: EstimatePINN) -> Stage | None:
        mesh, viscosity = model.window.mesh, model.stage["viscosity"]
        if self.state["is_last"] or not (viscosity or self.state["best"]):
            return None
        if not self._is_best(model):
            self.state["is_last"] = True
            model.return_to_sizes(self.state["best"]["sizes"])  # with too little viscosity, drift passes for noise
            return self._stage(model, mesh.cells, self._end_search())
        if not viscosity:
            return None
        less = viscosity / RATIO
        return self._stage(model, mesh.cells, less if less > LEAST_VISCOSITY * model.window.speed * mesh.dx else 0.0)

    def _is_best(self, model: EstimatePINN) -> bool:
        """Whether this viscosity predicts better than those before it. If so, it is noted."""
        estimation, best = model.estimation, self.state["best"]
        misfits, _ = model.posterior.left_out(estimation.folds())
        error = float(np.abs(misfits / estimation.spreads()[estimation.readings.kind]).mean())
        model.note_errors({"left_out": error})
        if best and not error < best["error"] * (1 if best["viscosity"] else BETTER):
            return False
        self.state["best"] = {"error": error, "viscosity": model.stage["viscosity"], "sizes": model.window.sizes}
        return True

    def _end_search(self) -> float:
        best, self.state["best"] = self.state["best"], None
        return best["viscosity"]

    def _stage(self, model: EstimatePINN, cells: int, viscosity: float) -> Stage:
        target = max(self.gain, SETTLED / model.estimation.data.count)
        return Stage({"cells": cells, "viscosity": viscosity}, target=target)
