"""TorchMetrics for a profile against its reference. Each update is one line of cells with centres x and widths dx."""

import torch
from torch import Tensor
from torchmetrics import Metric


class _Integral(Metric):
    """The mean over the updates of an integral along the line."""

    higher_is_better = full_state_update = False
    amount: Tensor
    lines: Tensor

    def __init__(self, sync_on_compute: bool = False) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        for name in ("amount", "lines"):
            self.add_state(name, torch.zeros((), dtype=torch.float64), dist_reduce_fx="sum")

    def _add(self, amount: Tensor) -> None:
        self.amount, self.lines = self.amount + amount, self.lines + 1

    def compute(self) -> Tensor:
        return self.amount / self.lines


class L1Error(_Integral):
    def update(self, u: Tensor, reference: Tensor, dx: Tensor) -> None:
        self._add((u - reference).abs() @ dx)


class L2Error(_Integral):
    def update(self, u: Tensor, reference: Tensor, dx: Tensor) -> None:
        self._add((u - reference).square() @ dx)

    def compute(self) -> Tensor:
        return super().compute().sqrt()


class ShockLocationError(_Integral):
    """How far from the reference's strongest jump the profile crosses that jump's middle value."""

    def update(self, u: Tensor, reference: Tensor, x: Tensor) -> None:
        if (shock := strongest_jump(reference, x)) is not None:
            place, left, right = shock
            self._add((crossing(u, x, (left + right) / 2, place) - place).abs())


class ResidualVariance(_Integral):
    """The variance of the residual within `half_width` of a shock at `place`."""

    def update(self, residual: Tensor, x: Tensor, dx: Tensor, place: float, half_width: float) -> None:
        share = dx * ((x - place).abs() <= half_width)
        share = share / share.sum()
        self._add((residual - residual @ share).square() @ share)


def strongest_jump(u: Tensor, x: Tensor) -> tuple[float, float, float] | None:
    """The place of the largest jump and the values on its two sides, or None if the profile has no jump."""
    change = (u[4:] - u[:-4]).abs() * (x[4:] - x[:-4] < (x[-1] - x[0]) / 50)
    k = int(change.argmax())
    if change[k] <= 0.05 * (u.max() - u.min()) or change[k] <= 1e-9 * u.abs().max():
        return None
    left, right = float(u[max(k - 1, 0)]), float(u[min(k + 5, len(u) - 1)])
    return float(crossing(u, x, (left + right) / 2, float(x[k + 2]))), left, right


def crossing(u: Tensor, x: Tensor, level: float, near: float) -> Tensor:
    """Where u passes through `level`, nearest to `near`; infinite if it never does."""
    above = u - level
    places = x[:-1] - above[:-1] * x.diff() / above.diff()
    places = torch.where((above[:-1] > 0) != (above[1:] > 0), places, torch.inf)
    return places[(places - near).abs().argmin()]
