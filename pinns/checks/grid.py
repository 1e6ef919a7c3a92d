"""The check for a problem of the user's own: its `reference` on an even grid."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np
import torch

from pinns.checks.outcome import Outcome, worst_case
from pinns.numerics.piecewise import in_chunks
from pinns.problems.constants import Constants

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Protocol):
    """What a check may know of a model."""

    domain: dict[str, tuple[float, float]]
    variables: list[str]
    constants: Constants
    tolerance: float

    @property
    def device(self) -> torch.device: ...

    def __call__(self, points: torch.Tensor) -> torch.Tensor: ...

    def solved(self) -> dict[str, tuple[float, float]]: ...

    def reference(self, points: np.ndarray, constants: dict[str, float]) -> np.ndarray | None: ...


def grid(model: Fit, constants: dict[str, float]) -> np.ndarray:
    """Even points [coordinates, then ranging constants; n] over what was solved."""
    ends = model.solved().values()
    size = 2001 if len(ends) == 1 else 1 + 2 * round(40_000 ** (1 / len(ends)) / 2)
    axes = [*(np.linspace(low, high, size) for low, high in ends), *([constants[k]] for k in model.constants.ranges)]
    return np.stack(np.meshgrid(*axes, indexing="ij")).reshape(len(axes), -1)


def evaluate(model: Fit, points: np.ndarray) -> np.ndarray:
    return in_chunks(model, torch.from_numpy(points).to(model.device)).cpu().numpy()


def relative_l2(found: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Of each row; absolute where the reference is zero."""
    size = np.sqrt(np.mean(reference**2, -1))
    return np.sqrt(np.mean((found - reference) ** 2, -1)) / np.where(size > 0, size, 1)


def check_on_grid(model: Fit) -> Outcome:
    outcome, _, among = worst_case(model.constants, partial(_check, model), lambda found: found.error or 0)
    if outcome.error is not None:
        outcome.measure += among
    return outcome


def _check(model: Fit, constants: dict[str, float]) -> Outcome:
    points, names = grid(model, constants), [*model.domain, *model.constants.ranges]
    found, reference = evaluate(model, points), model.reference(points[: len(model.domain)], constants)
    table = dict(zip([*names, *model.variables], [*points, *found], strict=True))
    if reference is None:
        return Outcome(None, table=table, draw=partial(_draw, model, points, found, None))
    reference = np.reshape(reference, found.shape)
    errors = relative_l2(found, reference)
    named = {f"l2_{name}": float(error) for name, error in zip(model.variables, errors, strict=True)}
    draw = partial(_draw, model, points, found, reference)
    return Outcome(float(errors.max()), "relative L2 against the reference", errors=named, table=table, draw=draw)


def _draw(model: Fit, points: np.ndarray, found: np.ndarray, reference: np.ndarray | None, figure: Figure) -> None:
    """Each variable, and beside it its error: as curves, or as a map over the first two coordinates."""
    figure.set_size_inches(11, 3.2 * len(found))
    figure.set_layout_engine("constrained")
    first, second = [*model.domain, ""][:2]
    rows = figure.subplots(len(found), 1 if reference is None else 2, squeeze=False)
    for k, (name, row) in enumerate(zip(model.variables, rows, strict=True)):
        panels = {name: found[k]} | ({} if reference is None else {f"error of {name}": found[k] - reference[k]})
        for axes, (label, values) in zip(row, panels.items(), strict=True):
            if second:
                across, up = np.unique(points[0]), np.unique(points[1])
                layers = values.reshape(len(across), len(up), -1)
                figure.colorbar(axes.pcolormesh(across, up, layers[..., layers.shape[2] // 2].T), label=label)
            else:
                axes.plot(points[0], values, label="fit")
            axes.set(xlabel=first, ylabel=second or label)
        if reference is not None and not second:
            row[0].plot(points[0], reference[k], "k:", label="reference")
            row[0].legend()
