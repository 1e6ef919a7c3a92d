"""The DataModule of an estimate."""

from pinns.datamodules.collocation import Collocation, Sampler
from pinns.models.estimate import EstimatePINN
from pinns.training.objective import Batch


class MeshDataModule(Collocation):
    """It only paces the rounds. The law is held in each cell of the model's mesh, so there are no points to draw."""

    serves = EstimatePINN

    def __init__(self) -> None:
        super().__init__()

    def draw(self, model: EstimatePINN, sampler: Sampler, points: int | None, validating: bool) -> Batch:
        return {}
