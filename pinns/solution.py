"""A fitted solution as a function."""

import copy
import os
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pinns.ansatz.estimate.bands import Bands, Curve
from pinns.checks.verdict import PASSING
from pinns.errors import InputError, one_of, require
from pinns.io import checkpoint
from pinns.models.estimate import EstimatePINN
from pinns.models.pinn import PINN
from pinns.models.ride import TrackPINN
from pinns.numerics.piecewise import in_chunks


class Solution:
    """Call it with the coordinates, such as (t, x) or (t), and by name with any constants that range."""

    def __init__(self, model: PINN) -> None:
        self.model, self.variables = model, model.variables
        self.bounds = {**model.solved(), **model.constants.ranges}

    def __call__(self, *coordinates: Any, **named: Any) -> np.ndarray:
        """NumPy [n, variables]. The arguments are broadcast against each other, and flattened."""
        points = torch.from_numpy(self._points(coordinates, named)).to(self.model.device)
        return in_chunks(self.model, points).T.contiguous().cpu().numpy()

    def standard_error(self, *coordinates: Any, **named: Any) -> np.ndarray:
        """For an estimate, that of each value which the same call of the solution gives."""
        return self._bands().of_state(*self._points(coordinates, named)).T

    def function(self, name: str, at: Any = None) -> Curve:
        """For an estimate, an unknown function such as bed, initial.h or left.q: (at, value, standard_error)."""
        bands = self._bands()
        if at is not None:
            function, at = bands.function(name), _tensor(at, torch.device("cpu")).numpy(force=True).ravel()
            _refuse_outside(function.axis, at, *function.ends)
        return bands.curve(name, at)

    def _bands(self) -> Bands:
        if not isinstance(self.model, EstimatePINN):
            raise InputError("only an estimate from measurements has unknown functions and standard errors")
        return self.model.bands()

    def _points(self, coordinates: tuple[Any, ...], named: dict[str, Any]) -> np.ndarray:
        given = dict(zip(self.bounds, coordinates, strict=False))
        for name in named:
            one_of("argument", name, [other for other in self.bounds if other not in given])
        require(len(coordinates) + len(named) == len(self.bounds), f"this solution takes {', '.join(self.bounds)}")
        try:
            arrays = np.broadcast_arrays(*(np.asarray((given | named)[name], dtype=float) for name in self.bounds))
        except (TypeError, ValueError) as error:
            raise InputError(f"{', '.join(self.bounds)} must be numbers or arrays that broadcast: {error}") from None
        points = np.stack([array.ravel() for array in arrays])
        for row, (name, (low, high)) in zip(points, self.bounds.items(), strict=True):
            _refuse_outside(name, row, low, high)
        return points

    def by_distance(self, distance: Any, **named: Any) -> Any:
        """For a ride, [n, 2]: t and v on first reaching so many metres from the start.

        Over ranges they are NaN for a train that does not get there. If any argument is a tensor, so is the result,
        and it is differentiable.
        """
        model, ranges = self.model, self.model.constants.ranges
        if not isinstance(model, TrackPINN):
            raise InputError(f"by_distance is for rides, not for a {type(model).__name__}")
        for name in named:
            one_of("argument", name, ranges)
        require(len(named) == len(ranges), f"by_distance takes the distance, and {', '.join(ranges)} by name")
        given = [distance, *(named[name] for name in ranges)]
        try:
            s, *values = (_tensor(value, model.device) for value in given)
            members = torch.stack(torch.broadcast_tensors(s.new_zeros(()), *values))
            numbers = torch.arange(members[0].numel(), device=model.device).view(members.shape[1:])
            s, index = torch.broadcast_tensors(s, numbers)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"by_distance takes numbers or arrays that broadcast: {error}") from None
        for (name, ends), row in zip(ranges.items(), values, strict=True):
            _refuse_outside(name, row.numpy(force=True).ravel(), *ends)
        found = model.by_distance(s.flatten(), members.reshape(len(members), -1), index.flatten()).T
        return found if any(isinstance(value, Tensor) for value in given) else found.numpy(force=True)

    def module(self) -> nn.Module:
        """The solution as a differentiable module that `torch.export` accepts."""
        return SolutionModule(self.model, list(self.bounds.values()))


def _tensor(value: Any, device: torch.device) -> Tensor:
    found = value if isinstance(value, Tensor) else torch.tensor(np.array(value, dtype=float))
    return found.to(device, torch.float64)


def _refuse_outside(name: str, values: np.ndarray, low: float, high: float) -> None:
    slack = 1e-12 * (high - low)
    outside = values[~((low - slack <= values) & (values <= high + slack))]
    if len(outside):
        raise InputError(f"{name} = {outside[0]:.10g} is outside what was solved, [{low:.10g}, {high:.10g}]")


class SolutionModule(nn.Module):
    """Takes tensors [n] in the order of `Solution.bounds`, and returns [n, variables]; NaN outside the bounds."""

    def __init__(self, model: PINN, bounds: list[tuple[float, float]]) -> None:
        super().__init__()
        self.model, self.bounds = copy.deepcopy(model).requires_grad_(False), bounds

    def forward(self, *coordinates: Tensor) -> Tensor:
        points = torch.stack(torch.broadcast_tensors(*coordinates)).double().reshape(len(self.bounds), -1)
        low, high = points.new_tensor(self.bounds).T[..., None]
        return torch.where(((low <= points) & (points <= high)).all(0), self.model(points), torch.nan).T


def load(path: str | os.PathLike[str], trust: bool = False) -> Solution:
    """The solution in a run folder or checkpoint. It warns if the fit failed or did not finish.

    Args:
        path: The folder, or a checkpoint.
        trust: Let the checkpoint import classes that are not ours.
    """
    model = checkpoint.rebuild(checkpoint.read(path), PINN, trust)
    if warning := warning_about(model, path):
        warnings.warn(warning, stacklevel=2)
    return Solution(model.requires_grad_(False))


def warning_about(model: PINN, path: str | os.PathLike[str]) -> str | None:
    if model.progress.verdict in PASSING:
        return None
    return f"the fit in {path} ended {model.progress.verdict}, so its values may be wrong"
