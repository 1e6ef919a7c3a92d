"""Time is covered by windows, one after another. The last is in training, and those before it are frozen."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn


class Window(nn.Module):
    """An ansatz on [start, end]. It starts from what the window before it handed over."""

    start: float
    end: float

    def settings(self) -> dict[str, Any]:
        """Plain data from which the model makes this window again: all that it derived, but not its weights."""
        raise NotImplementedError

    def saved(self) -> dict[str, Any]:
        return {**self.settings(), "weights": dict(self.state_dict())}


W = TypeVar("W", bound=Window)


class Timeline(nn.Module, Generic[W]):
    """Only the current window is a submodule, so that the cost of a step does not grow with the frozen ones."""

    current: W

    def __init__(self, windows: Sequence[W]) -> None:
        super().__init__()
        self.frozen: list[W] = []
        self._saved: list[dict[str, Any]] = []
        self.current = windows[0]
        for window in windows[1:]:
            self.append(window)

    @property
    def windows(self) -> list[W]:
        return [*self.frozen, self.current]

    def append(self, window: W) -> None:
        """Freeze the current window, unless it has no length, and go on with this one."""
        if self.current.end > self.current.start:
            self.current.zero_grad()
            self.frozen.append(self.current.requires_grad_(False))
            self._saved.append(self.current.saved())
        self.current = window

    def saved(self) -> list[dict[str, Any]]:
        return [*self._saved, self.current.saved()]

    def evaluate(self, function: Callable[[W, Tensor], Tensor], points: Tensor) -> Tensor:
        """function(window, points) [rows, n], for the first window whose end is not before the time points[0]."""
        if not self.frozen:
            return function(self.current, points)
        windows = self.windows
        ends = points.new_tensor([window.end for window in self.frozen])
        index = torch.bucketize(points[0].detach().contiguous(), ends)
        if torch.compiler.is_exporting() or not len(index):  # no shape may depend on the data
            parts = (torch.where(index == k, function(window, points), 0) for k, window in enumerate(windows))
            return sum(parts, points.new_zeros(()))
        order = index.argsort()
        groups = points[:, order].split(torch.bincount(index).tolist(), dim=1)
        values = [function(window, group) for window, group in zip(windows, groups, strict=False) if group.shape[1]]
        return torch.cat(values, 1)[:, order.argsort()]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """How nn.Module changes its device, for what it holds outside of its submodules."""
        for window in self.frozen:
            window._apply(fn)
        return super()._apply(fn, recurse)
