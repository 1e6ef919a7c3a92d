"""The schedule of the moving form."""

from dataclasses import asdict
from typing import Any

import numpy as np
from lightning.pytorch import Trainer

from pinns.ansatz.moving.form import MovingForm
from pinns.ansatz.moving.march import March
from pinns.callbacks.continuation import Continuation
from pinns.errors import require
from pinns.models.shock import ShockPINN
from pinns.training.stage import Stage


class MovingWindows(Continuation):
    """Sets each window's length from the error of the last, and with it epsilon. A stage is one round of windows."""

    serves = ShockPINN

    def __init__(self) -> None:
        super().__init__()

    def check_model(self, model: ShockPINN) -> None:
        super().check_model(model)
        require(model.moving, f"MovingWindows needs form: moving, not {model.form_name}")

    def begin(self, model: ShockPINN) -> Stage | None:
        self.state = asdict(March.begin(_form(model)))
        return self.advance(model)

    def advance(self, model: ShockPINN) -> Stage | None:
        form = _form(model)
        if form.end >= model.t_end or model.progress.note:
            return None
        if form.plan.end <= form.end:  # t_end has been moved
            March(**self.state).plan(form)
        mesh, resolution, end = form.plan
        epsilon = resolution.viscosity(end - form.end, np.ones(1))[0] / resolution.speed**2
        return Stage({"t": form.end, "window": end - form.end, "epsilon": float(epsilon), "units": len(mesh.x)})

    def on_train_batch_end(self, trainer: Trainer, model: ShockPINN, *_: Any, **__: Any) -> None:
        form = _form(model)
        if model.progress.status != "running" or form.window is None:
            return
        march = March(**self.state)
        obstacle = march.decide(form, model.ranks.agree(form.window.result()))
        self.state, form.plan, obstacle = model.ranks.agree((asdict(march), form.plan, obstacle))
        form.window = None
        if obstacle:
            model.give_up(obstacle, None)
        if obstacle or form.end >= model.t_end:
            self.succeed(trainer, model, model.training_loss)

    def on_train_epoch_end(self, trainer: Trainer, model: ShockPINN) -> None:
        if model.progress.status == "running" and model.progress.phase_step:
            self.succeed(trainer, model, model.training_loss)


def _form(model: ShockPINN) -> MovingForm:
    assert model.moving is not None
    return model.moving
