"""Pictures of a fitted law."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass
class Profile:
    """The conserved quantities [variables, n] of the fit and the reference, on cells at one time."""

    t: float
    x: Tensor
    dx: Tensor
    fit: Tensor
    reference: Tensor


def stage(profile: Profile, settings: dict[str, float], figure: Figure) -> None:
    figure.set_size_inches(5, 3)
    axes = figure.subplots()
    axes.plot(profile.x, profile.fit[0], "C0", profile.x, profile.reference[0], "k:")
    axes.set_title(f"ε = {settings['epsilon']:.2g}, t = {profile.t:.3g} (dotted: reference)", y=1)
    axes.locator_params(nbins=4)


def solution(
    variables: Sequence[str],
    profiles: Sequence[Profile],
    primitive: Callable[[Tensor], Tensor],
    evaluate: Callable[[Tensor, Tensor], Tensor],
    stages: Sequence[dict[str, float]],
    rate: dict[str, float],
    figure: Figure,
) -> None:
    """A row for each variable, with its profiles and its x-t diagram; then the error, along x and against epsilon."""
    figure.set_size_inches(11, 3 * len(variables) + 3)
    figure.set_layout_engine("constrained")
    *rows, (along, against) = figure.subplots(len(variables) + 1, 2)
    last = profiles[-1]
    extent = (float(last.x[0] - last.dx[0] / 2), float(last.x[-1] + last.dx[-1] / 2), 0.0, last.t)
    x, t = (torch.linspace(*ends, size, dtype=torch.float64) for ends, size in ((extent[:2], 300), (extent[2:], 120)))
    field = evaluate(*torch.cartesian_prod(t, x).T).view(-1, len(t), len(x))
    for k, (name, (left, right)) in enumerate(zip(variables, rows, strict=True)):
        for profile in profiles[1::2]:
            left.plot(profile.x, primitive(profile.fit)[k], linewidth=2, label=f"t = {profile.t:.4g}")
            left.plot(profile.x, primitive(profile.reference)[k], "k:", label="reference" if profile is last else None)
        left.set(xlabel="x", ylabel=name)
        figure.colorbar(right.imshow(field[k], origin="lower", extent=extent, aspect="auto"), label=name)
        right.set(xlabel="x", ylabel="t")
    rows[0][0].legend()
    along.plot(last.x, ((last.fit - last.reference)[0].abs() * last.dx).cumsum(0))
    along.set(xlabel="x", ylabel=f"L1 error of {variables[0]} up to x, at t = {last.t:.4g}")
    _rate(against, stages, rate)


def _rate(axes: Axes, stages: Sequence[dict[str, float]], rate: dict[str, float]) -> None:
    if not rate:
        axes.set_axis_off()
        return
    epsilon = np.array([each["epsilon"] for each in stages])
    for name, slope in rate.items():
        axes.loglog(epsilon, [each[name] for each in stages], "o-", label=f"{name.upper()}, last slope {slope:.2f}")
    axes.loglog(epsilon, stages[0]["l2"] * (epsilon / epsilon[0]) ** 0.25, "k--", label="ε^(1/4)")
    axes.set(xlabel="ε", ylabel="error")
    axes.minorticks_off()
    axes.legend()
