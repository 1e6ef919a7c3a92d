"""Unknown constants, for forms that march in windows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pinns.callbacks.continuation import Decision
from pinns.errors import require
from pinns.models.pinn import PINN
from pinns.training.search import Estimate, Search, Steps, Trial
from pinns.training.stage import Stage

ROUGH_TARGET = 1e5  # times the usual target of the loss


class Calibration(Decision):
    """Repeats the march with other constants until the misfit is least. It is added wherever it is needed.

    Its state is the list of trials and their results, from which the search is played again on resume.
    """

    def __init__(self) -> None:
        self.first_guess: dict[str, float] = {}
        self.results: list[tuple[dict[str, float], torch.Tensor]] = []
        self.marching = False  # whether the trial after those is under way
        self.estimate: Estimate | None = None
        self._search: Steps[Estimate] | None = None
        self._trial: Trial | None = None

    def check_model(self, model: PINN) -> None:
        require(
            model.inverse and not model.constants.unknown,
            "Calibration needs `unknown` constants, and a form that marches in windows",
        )

    def state_dict(self) -> dict[str, Any]:
        return {"first_guess": self.first_guess, "results": list(self.results), "marching": self.marching}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.first_guess, self.results = state_dict["first_guess"], state_dict["results"]
        self.marching, self._search = state_dict["marching"], None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_search": None}  # a generator cannot be copied

    def revise(self, model: PINN, stage: Stage) -> Stage:
        return replace(stage, target=stage.target * ROUGH_TARGET) if model.progress.rough else stage

    def repeat(self, model: PINN, is_over: bool) -> Trial | None:
        if self._search is None:
            self._replay(model)
        if self.marching and self._trial is not None:
            if not is_over and model.reached() < self._trial.until:
                return None
            predicted = model.ranks.agree(model.predict_measurements())
            self.results.append((self._trial.values, torch.from_numpy(predicted)))
            self._send(predicted)
        self.marching = self._trial is not None
        return self._trial

    def _replay(self, model: PINN) -> None:
        assert model.inverse is not None
        self.first_guess = self.first_guess or {name: model.constants.fixed[name] for name in model.inverse.bounds}
        self._search = Search(model.inverse, self.first_guess).run()
        self._trial = next(self._search)
        for number, (values, predicted) in enumerate(self.results):
            if self._trial is None or not all(math.isclose(values[name], self._trial.values[name]) for name in values):
                del self.results[number:]  # another machine's rounding has taken another turn
                self.marching = False
                break
            self._send(predicted.numpy())

    def _send(self, predicted: np.ndarray) -> None:
        assert self._search is not None
        try:
            self._trial = self._search.send(predicted)
        except StopIteration as stop:
            self._trial, self.estimate = None, stop.value
