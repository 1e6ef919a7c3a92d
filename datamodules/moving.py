"""Points for the moving form."""

from typing import Any

from pinns.datamodules.collocation import Collocation
from pinns.errors import require
from pinns.models.shock import ShockPINN


class MovingDataModule(Collocation):
    """A batch is one window, with three by three Gauss points in each of its cells. Nothing in it is random."""

    serves = ShockPINN

    def __init__(self) -> None:
        super().__init__()

    def check_model(self, model: Any) -> None:
        super().check_model(model)
        require(model.moving, f"MovingDataModule needs form: moving, not {model.form_name}")

    def _training_batch(self) -> Any:
        model: Any = self.model
        return model.moving.open_window() if model.progress.status == "running" else {}

    def _validation_batch(self) -> Any:
        return {}
