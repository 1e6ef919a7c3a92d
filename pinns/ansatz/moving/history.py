"""All finished windows in a few flat tensors, as a differentiable function of any (t, x)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pinns.ansatz.moving.mesh import Mesh, between_middles


class History(nn.Module):
    """Each knot has a place and a mass, which is q times the distance between the middles of its two cells.

    Both are quadratic in time, and are stored at the start, the middle and the end of the knot's window.
    """

    times: Tensor  # [windows + 1]
    firsts: Tensor  # [windows + 1], the number of each window's first knot
    places: Tensor  # [3, knots]
    masses: Tensor  # [3, variables, knots]

    def __init__(self, first: Mesh, period: float | None) -> None:
        super().__init__()
        self.period, self.windows, self.knots, self.most_knots = period, 0, 0, 0
        self._waiting: list[tuple[float, np.ndarray, np.ndarray]] = []
        self.register_buffer("times", torch.zeros(1, dtype=torch.float64), persistent=False)
        self.register_buffer("firsts", torch.zeros(1, dtype=torch.int64), persistent=False)
        self.register_buffer("places", torch.zeros(3, 0, dtype=torch.float64), persistent=False)
        self.register_buffer("masses", torch.zeros(3, len(first.q), 0, dtype=torch.float64), persistent=False)
        self.append(0.0, first, first, first)  # the data, as a window of no length

    def append(self, end: float, *meshes: Mesh) -> None:
        """A window's line at its start, middle and end."""
        masses = np.array([mesh.q * between_middles(mesh.widths) for mesh in meshes])
        self._waiting.append((end, np.array([mesh.x for mesh in meshes]), masses))
        self.windows, self.knots = self.windows + 1, self.knots + masses.shape[2]
        self.most_knots = max(self.most_knots, masses.shape[2])

    def pack(self) -> None:
        if not self._waiting:
            return
        ends, places, masses = zip(*self._waiting, strict=True)
        firsts = int(self.firsts[-1]) + np.cumsum([each.shape[1] for each in places])
        for name, parts in {"times": [ends], "firsts": [firsts], "places": places, "masses": masses}.items():
            old = getattr(self, name)
            setattr(self, name, torch.cat([old, torch.from_numpy(np.concatenate(parts, -1)).to(old.device)], -1))
        self._waiting = []

    def saved(self) -> dict[str, Tensor]:
        self.pack()
        return {name: tensor.cpu() for name, tensor in self.named_buffers()}

    def restore(self, saved: Mapping[str, Any]) -> None:
        for name, _ in list(self.named_buffers()):
            setattr(self, name, saved[name])
        self._waiting, self.windows, self.knots = [], len(self.times) - 1, int(self.firsts[-1])
        self.most_knots = int(self.firsts.diff().max())

    def forward(self, t: Tensor, x: Tensor) -> Tensor:
        """q [variables, n]."""
        first, last, shapes = self._windows_at(t)
        if self.period is not None:
            seam = self._place(first, shapes).detach()
            x = x - self.period * torch.floor((x.detach() - seam) / self.period)
        with torch.no_grad():  # bisection, for all points at once
            left, right = first, last
            for _ in range(self.most_knots.bit_length()):
                middle = (left + right) // 2
                beyond = self._place(middle, shapes) <= x
                left, right = torch.where(beyond, middle, left), torch.where(beyond, right, middle)
            left = torch.minimum(left, last - 1)
        knots = [torch.maximum(left - 1, first), left, left + 1, torch.minimum(left + 2, last)]
        before, start, end, after = (self._place(knot, shapes) for knot in knots)
        at_start, at_end = ((self.masses[:, :, knot] * shapes[:, None]).sum(0) for knot in knots[1:3])
        return torch.lerp(2 * at_start / (end - before), 2 * at_end / (after - start), (x - start) / (end - start))

    def line(self, t: float) -> tuple[np.ndarray, np.ndarray]:
        """The knots and q there. A periodic line may start anywhere."""
        first, last, shapes = self._windows_at(self.times.new_tensor([t]))
        knots = slice(int(first), int(last) + 1)
        x = (self.places[:, knots] * shapes).sum(0).cpu().numpy()
        masses = (self.masses[:, :, knots] * shapes[:, None]).sum(0).cpu().numpy()
        return x, masses / between_middles(np.diff(x))

    def _windows_at(self, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The first and last knot of each time's window, and the weights [3, n] of its start, middle and end."""
        self.pack()
        window = (torch.searchsorted(self.times, t.detach().contiguous()) - 1).clamp(0, self.windows - 1)
        start, span = self.times[window], self.times[window + 1] - self.times[window]
        share = (t - start) / torch.where(span > 0, span, torch.inf)
        shapes = torch.stack([(2 * share - 1) * (share - 1), 4 * share * (1 - share), share * (2 * share - 1)])
        return self.firsts[window], self.firsts[window + 1] - 1, shapes

    def _place(self, knots: Tensor, shapes: Tensor) -> Tensor:
        return (self.places[:, knots] * shapes).sum(0)
