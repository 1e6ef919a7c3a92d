"""Standard errors of fitted constants, from the Gauss-Newton matrix.

The physics residuals say how the weights must follow a change of the constants. With that, the
measurements' Jacobian D becomes one in the constants alone, and the covariance is noise² (DᵀD)⁻¹.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from pinns.checks.outcome import Outcome
from pinns.problems.constants import Constants
from pinns.problems.measurements import Measurements
from pinns.training.objective import Batch, Linearised, Objective, Points

BLIND = 2e-3  # a combination of constants with less than this share of the strongest one's effect is not seen
POOR = 0.1
RIDGE = 1e-13


def describe_unknowns(
    constants: Constants, measurements: Measurements, physics: Objective, objective: Callable[[Batch], Objective]
) -> Outcome:
    """`fitted`, `standard_errors` and what to tell the user. All ranks call this together."""
    names, values = list(constants.unknown), constants.values()
    effect, misfit = _sensitivity(constants, measurements, physics, objective)
    share = constants.weights.detach().sigmoid().cpu()
    spans = share.new_tensor([high - low for low, high in constants.unknown.values()])
    effect = effect / (spans * share * (1 - share))[:, None]
    size = effect.norm(dim=1).clamp_min(1e-300)
    strengths, directions = torch.linalg.eigh((effect / size[:, None]) @ (effect / size[:, None]).T)
    blind = strengths < BLIND**2 * strengths.max()
    hidden = (directions[:, blind].abs() > 0.05).any(1) | (size * spans < 1e-6)
    # Each value may have its own noise, as when it is a share of the value: the sandwich estimate (HC3).
    whitened = (directions[:, ~blind] / strengths[~blind].sqrt()).T @ (effect / size[:, None])
    influence = (directions[:, ~blind] / strengths[~blind].sqrt()) @ whitened / size[:, None]
    errors = (influence * misfit / (1 - whitened.square().sum(0)).clamp_min(1e-6)).norm(dim=1)
    errors[hidden | (measurements.count <= len(names))] = torch.nan
    lines = [f"{name} = {values[name]:.6g} +- {error:.2g}" for name, error in zip(names, errors, strict=True)]
    lines.append(f"the measurements lie {float(misfit.norm()):.2g} from the fit (relative root mean square)")
    warnings = [f"the measurements' column {name!r} was left out" for name in measurements.left_out]
    if misfit.norm() > POOR:
        warnings.append(
            "the measurements lie far from the fit. Check the measurements' units, the other constants and the bounds"
        )
    unseen = [name for name, flag in zip(names, hidden, strict=True) if flag]
    if unseen:
        what = f"tell {' and '.join(unseen)} apart: fix one of them" if len(unseen) > 1 else f"determine {unseen[0]}"
        warnings.append(f"the measurements cannot {what}")
    bounded = [name for name, s in zip(names, share, strict=True) if not 1e-3 < s < 1 - 1e-3]
    objections = [f"{name} ended at one of its bounds; widen them" for name in bounded]
    facts = {
        "fitted": {name: values[name] for name in names},
        "standard_errors": dict(zip(names, errors.tolist(), strict=True)),
        "undetermined": unseen,
        "misfit": float(misfit.norm()),
    }
    return Outcome(None, facts=facts, lines=lines, warnings=warnings, objections=objections)


def _sensitivity(
    constants: Constants, measurements: Measurements, physics: Objective, objective: Callable[[Batch], Objective]
) -> tuple[Tensor, Tensor]:
    """The change [unknowns, values] of the measurements' residuals with each unknown's weight, and those residuals."""
    own = torch.cat([torch.full((p.numel(),), p is constants.weights) for p in physics.parameters])
    gram = Linearised(physics).gram.cpu().tril()
    gram = gram + gram.tril(-1).T
    free = gram[~own][:, ~own]
    ridge = RIDGE * (free.diagonal() + 1e-3 * free.diagonal().mean())
    follow = -torch.linalg.solve(free + ridge.diag(), gram[~own][:, own])
    at, weight = measurements.points(1.0)
    batch = {"measurements": Points(at.to(constants.weights.device), weight.to(constants.weights.device))}
    parts = [(r.cpu(), j[own].cpu() + follow.T @ j[~own].cpu()) for r, j in objective(batch).jacobians()]
    return torch.cat([effect for _, effect in parts], 1), torch.cat([misfit for misfit, _ in parts])
