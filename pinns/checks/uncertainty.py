"""What the measurements say of the unknown constants: their errors and correlations, and whether they are explained.

All of it follows from the misfit and from its Jacobian by the constants, whichever way that was found.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from pinns.checks.outcome import Outcome
from pinns.problems.constants import Constants
from pinns.problems.inverse import Inverse
from pinns.problems.measurements import Measurements
from pinns.training.objective import Batch, Linearised, Objective, Points
from pinns.training.search import Estimate

BLIND = 2e-3  # a combination of constants with less than this share of the strongest one's effect is not seen
AT_BOUND = 1e-3  # of the bounds' span
FAR = 0.1  # a relative misfit that is more than a model's usual imperfection
CORRELATED = 0.9  # from here on, the summary names the pair
RIDGE = 1e-13


def describe_unknowns(
    inverse: Inverse, constants: Mapping[str, float], misfit: np.ndarray, estimate: Estimate, tolerance: float
) -> Outcome:
    """`misfit` [values] is in the measurements' own units."""
    names, data, jacobian = list(inverse.bounds), inverse.measurements, estimate.jacobian
    fitted = {name: constants[name] for name in names}
    if not np.isfinite(misfit).all():
        return Outcome(None, facts={"fitted": fitted}, objections=["the solution does not reach all the measurements"])
    shares, wild = inverse.shares(fitted), np.broadcast_to(estimate.wild, data.count)
    misfit = np.where(wild, 0, misfit)
    noise = np.maximum(data.noise(misfit, len(names)), 1e-15 * data.sizes)
    has_effect = np.abs(jacobian * inverse.slopes(shares) / data.sizes[:, None]).max(0) > 1e-6
    covariance = _covariance(jacobian * has_effect / noise[:, None], misfit / noise) * data.dependence(misfit)
    errors = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(errors, errors)
    if estimate.bracket is not None:
        errors[0] = estimate.bracket / 2
    errors = np.hypot(errors, estimate.shortfall)
    unseen = [name for name, error in zip(names, errors, strict=True) if np.isnan(error)]
    distance = float(np.sqrt(np.mean((misfit / data.sizes) ** 2)))

    outcome = Outcome(None)
    outcome.lines = [f"{name} = {fitted[name]:.6g} +- {error:.2g}" for name, error in zip(names, errors, strict=True)]
    for (i, first), (j, second) in itertools.combinations(enumerate(names), 2):
        if abs(correlations[i, j]) > CORRELATED:
            outcome.lines.append(f"{first} and {second} have a correlation of {correlations[i, j]:.4f}")
    outcome.lines.append(f"the measurements lie {distance:.2g} from the fit (relative root mean square)")
    outcome.warnings = data.warnings(wild) + _warnings(data, misfit, unseen, tolerance)
    for name, share in zip(names, shares, strict=True):
        if not AT_BOUND < share < 1 - AT_BOUND:
            outcome.objections.append(f"{name} ended at one of its bounds; widen them")
    if unexplained := data.unexplained(misfit, FAR):
        outcome.objections.append(
            f"the measurements of {' and '.join(unexplained)} are not explained: they lie far from the fit, and not "
            "by noise. Check their units, the other constants and the bounds"
        )
    outcome.facts = facts_of(fitted, errors, correlations) | {
        "undetermined": unseen,
        "misfit": distance,
        "noise": {name: float(np.sqrt(np.mean(misfit[own] ** 2))) for name, own in data.columns.items()},
        "explained": not unexplained,
    }
    return outcome


def facts_of(fitted: dict[str, float], errors: np.ndarray, correlations: np.ndarray) -> dict[str, Any]:
    """For metrics.json."""

    def named(values: list[Any]) -> dict[str, Any]:
        return dict(zip(fitted, values, strict=True))

    rows = [named(row) for row in correlations.tolist()]
    return {"fitted": fitted, "standard_errors": named(errors.tolist()), "correlations": named(rows)}


def _warnings(data: Measurements, misfit: np.ndarray, unseen: list[str], tolerance: float) -> list[str]:
    warnings = []
    if len(unseen) > 1:
        warnings.append(f"the measurements cannot tell {' and '.join(unseen)} apart: fix one of them")
    elif unseen:
        warnings.append(f"the measurements cannot determine {unseen[0]}")
    if systematic := data.unexplained(misfit, tolerance):
        warnings.append(
            f"the misfit of {' and '.join(systematic)} is more than noise; the error bars allow for that only roughly"
        )
    return warnings


def _covariance(jacobian: np.ndarray, misfit: np.ndarray) -> np.ndarray:
    """NaN for constants that the measurements do not determine. Both arguments are in units of the noise."""
    count, unknowns = jacobian.shape
    lengths = np.linalg.norm(jacobian, axis=0).clip(1e-150)
    strengths, directions = np.linalg.eigh((jacobian / lengths).T @ (jacobian / lengths))
    seen = strengths > BLIND**2 * strengths.max()
    hidden = (np.abs(directions[:, ~seen]) > 0.05).any(1) | (count <= unknowns)
    root = directions[:, seen] / np.sqrt(strengths[seen]) / lengths[:, None]
    influence = root @ root.T @ jacobian.T  # of each value on each constant
    leverage = (jacobian * influence.T).sum(1)
    # One noise for a whole column is the better guess from few values. Each value's own, as in the sandwich estimate
    # HC3, is right where noise grows with the value. The larger error of the two is given.
    pooled = root @ root.T * (misfit @ misfit) / max(count - seen.sum(), 1)
    each = influence * misfit / (1 - leverage).clip(0.1)
    sandwich = each @ each.T
    unfinished = influence @ misfit  # the step that is still to go, if the search stopped short of the minimum
    variances = np.maximum(sandwich.diagonal(), pooled.diagonal()) + unfinished**2
    widening = np.sqrt(variances / pooled.diagonal().clip(1e-300))
    widening[hidden] = np.nan
    return pooled.clip(-1e300, 1e300) * np.outer(widening, widening)


def jacobian_of_trained(
    constants: Constants, data: Measurements, physics: Objective, objective: Callable[[Batch], Objective]
) -> np.ndarray:
    """The Jacobian [values, unknowns] where the constants were trained with the weights. All ranks call this together.

    The physics residuals say how the weights must follow a change of the constants.
    """
    own = torch.cat([torch.full((p.numel(),), p is constants.weights) for p in physics.parameters])
    gram = Linearised(physics).gram.cpu().tril()
    gram = gram + gram.tril(-1).T
    free = gram[~own][:, ~own]
    ridge = RIDGE * (free.diagonal() + 1e-3 * free.diagonal().mean())
    follow = -torch.linalg.solve(free + ridge.diag(), gram[~own][:, own])
    at = data.points(1.0).at.to(constants.weights.device)
    chunks = objective({"measurements": Points(at, torch.ones_like(at[0]))}).jacobians()
    effects = [(part.cpu()[own] + follow.T @ part.cpu()[~own]).unflatten(1, (len(data.rows), -1)) for _, part in chunks]
    effect = torch.cat(effects, 2)[:, data.present[data.rows]].T.numpy()
    shares = constants.weights.detach().sigmoid().cpu().numpy()
    spans = np.array([high - low for low, high in constants.unknown.values()])
    return effect * data.sizes[:, None] / (spans * shares * (1 - shares))
