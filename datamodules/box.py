"""Points for a problem of the user's own."""

import torch

from pinns.datamodules.collocation import Collocation, Sampler
from pinns.errors import one_of
from pinns.models.pinn import PINN
from pinns.numerics.sampling import gather
from pinns.training.objective import Batch, Points

PER_LINE = 16


class BoxDataModule(Collocation):
    """Points in the model's domain, for the condition "interior", and on faces of it, for other conditions.

    Args:
        points: Points inside; 2000 by default.
        gather: A coordinate along which half of the points gather where the solution changes.
        faces: More conditions, each with the coordinates that it fixes, such as {left: {x: -1}}.
        validation_points: Points for the validation loss; as many as for training by default.
    """

    def __init__(
        self,
        points: int | None = None,
        gather: str | None = None,
        faces: dict[str, dict[str, float]] | None = None,
        validation_points: int | None = None,
    ) -> None:
        super().__init__(points, validation_points)
        self.gather, self.faces = gather, faces or {}

    def check_model(self, model: PINN) -> None:
        super().check_model(model)
        for name in [*([self.gather] if self.gather else []), *(key for face in self.faces.values() for key in face)]:
            one_of("coordinate", name, model.domain)

    def draw(self, model: PINN, sampler: Sampler, points: int | None, validating: bool) -> Batch:
        points, names = points or 2000, list(model.domain)
        low, high = torch.tensor(list(model.domain.values()), dtype=torch.float64, device=sampler.device).T[..., None]

        def inside(size: int) -> torch.Tensor:
            ranging = model.constants.spread(sampler.latin(len(model.constants.ranges), size))
            return torch.cat([low + (high - low) * sampler.latin(len(names), size), ranging])

        batch = {}
        for condition, face in self.faces.items():
            at = inside(max(points // 16, 1))
            for name, value in face.items():
                at[names.index(name)] = value
            batch[condition] = sampler.equal(at)
        if self.gather is None:
            return {"interior": sampler.equal(inside(points)), **batch}
        lines, row = max(points // PER_LINE, 1), names.index(self.gather)
        quantiles = sampler.share(sampler.strata(lines, PER_LINE).T).T
        at, _ = gather(model, sampler.share(inside(lines)), row, model.domain[self.gather], quantiles)
        return {"interior": Points(at, torch.full_like(at[0], 1 / (lines * PER_LINE))), **batch}
