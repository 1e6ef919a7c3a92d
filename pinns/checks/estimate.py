"""The check of an estimate. Nobody knows the truth, so it rests on the measurements, in two ways.

Sensors are left out, and must be predicted, within the band. And the law alone, with what was estimated, is solved by
finite volumes, which share nothing with the spline.
"""

from functools import partial

import numpy as np

from pinns.ansatz.estimate.bands import Bands
from pinns.ansatz.estimate.problem import Estimation
from pinns.checks import estimate_plots, fitting_plots
from pinns.checks.law_comparison import Reference
from pinns.checks.law_readings import by_finite_volumes
from pinns.checks.outcome import Outcome
from pinns.checks.uncertainty import facts_of
from pinns.errors import InputError
from pinns.io.folders import ESTIMATES

FINER = 4  # times as many cells for the finite volumes as the spline has
TIMES = 101  # of the table and the picture
FAR = 0.3  # of the readings' spread: the law alone does not explain them
UNSETTLED = 0.5  # a gain in the cost, for each reading, that is too large to stop at
TOO_NARROW = 2.0  # a band that must be widened by more than this is not just a little off
AT_BOUND = 0.02  # of the bounds' span. The prior keeps a constant from the very end


def check_estimate(estimation: Estimation, bands: Bands, gain: float, predict: fitting_plots.Predict) -> Outcome:
    """`gain` is what the last stage won, for each reading."""
    data, sizes = estimation.data, bands.field.sizes
    errors = _beyond_noise(bands, bands.misfits)
    left = "sensors" if estimation.has_spare_sensors else "spans of time"
    outcome = Outcome(max(errors.values()), f"at {left} that were left out, relative to the spread of the measurements")
    outcome.errors = {f"left_out_{name}": error for name, error in errors.items()}
    outcome.remedy = "Check the law, its constants and the units, give better first guesses, or add sensors."
    outcome.warnings = data.warnings(~bands.sound)
    covered = float(np.mean(bands.scores < 2))
    outcome.facts = {
        "noise": bands.noise,
        "drift": {name: sizes[f"drift.{name}"] for name in estimation.statement.quantities},
        "viscosity": bands.posterior.rows.viscosity,
        "left_out_within_band": covered,
        "band_widening": bands.widening,
    }
    widened = f", so all bands are widened {bands.widening:.2f} times" if bands.widening > 1.005 else ""
    outcome.lines = [
        "noise: " + ", ".join(f"{size:.2g} in {name}" for name, size in bands.noise.items()),
        f"{covered:.0%} of the values left out lay within two standard errors{widened}",
    ]
    if not gain < UNSETTLED:
        outcome.objections.append("the estimate did not settle; give first guesses, as in unknown(0.5)")
    if not bands.widening < TOO_NARROW:
        outcome.objections.append("the values left out lie far outside the band, so it cannot be trusted")
    _describe_functions(bands, outcome)
    _describe_constants(estimation, bands, outcome)
    _hold_against_the_law(estimation, bands, outcome)
    _add_results(estimation, bands, predict, outcome)
    return outcome


def _beyond_noise(bands: Bands, misfits: np.ndarray) -> dict[str, float]:
    """For each quantity, the root mean square of the misfits that noise does not account for, over its spread."""
    found, estimation = {}, bands.estimation
    for (name, own), spread in zip(estimation.data.columns.items(), estimation.spreads(bands.sound), strict=True):
        excess = np.mean(misfits[own & bands.sound] ** 2) - min(bands.noise[name], spread) ** 2
        found[name] = float(np.sqrt(max(excess, 0)) / spread)
    return found


def _describe_functions(bands: Bands, outcome: Outcome) -> None:
    curves = {label: bands.curve(label) for label in bands.functions}
    outcome.facts["undetermined"] = []
    for label, (at, value, error) in curves.items():
        if np.median(error) > max(np.ptp(value), bands.functions[label].size):
            outcome.facts["undetermined"].append(label)
            outcome.warnings.append(f"the measurements cannot determine {label}")
        else:
            worst = f"+- {error.max():.2g} at {bands.functions[label].axis} = {at[error.argmax()]:.4g}"
            span = f"from {value.min():.4g} to {value.max():.4g}"
            outcome.lines.append(f"{label}: {span}, typically +- {np.median(error):.2g}, and at worst {worst}")
    if curves:
        columns = [np.concatenate(column) for column in zip(*curves.values(), strict=True)]
        names = np.concatenate([[label] * len(curve.at) for label, curve in curves.items()])
        axes = np.array([bands.functions[label].axis for label in names])
        headings = "function", "of", "at", "value", "standard_error"
        outcome.tables[ESTIMATES] = dict(zip(headings, [names, axes, *columns], strict=True))


def _describe_constants(estimation: Estimation, bands: Bands, outcome: Outcome) -> None:
    covariance, fitted = bands.of_constants(), {name: each.value for name, each in estimation.constants.items()}
    errors = np.sqrt(covariance.diagonal())
    outcome.facts |= facts_of(fitted, errors, covariance / np.outer(errors, errors))
    for (name, constant), error in zip(estimation.constants.items(), errors, strict=True):
        outcome.lines.append(f"{name} = {constant.value:.6g} +- {error:.2g}")
        if not AT_BOUND < constant.share[0] < 1 - AT_BOUND:
            outcome.objections.append(f"{name} ended at one of its bounds; widen them")
        elif error > abs(constant.slope):  # it is known hardly better than its bounds say
            outcome.facts["undetermined"].append(name)
            outcome.warnings.append(f"the measurements cannot determine {name}")


def _hold_against_the_law(estimation: Estimation, bands: Bands, outcome: Outcome) -> None:
    """A state can be estimated with a law that holds only loosely. A function inside that law cannot."""
    estimation.take(bands.field)
    data, cells = estimation.data, FINER * bands.field.mesh.cells
    try:
        reference = Reference(estimation.statement, dict(estimation.balance.constants))
        misfits = by_finite_volumes(reference, estimation.observed, data, cells) - data.measured
        distance = max(_beyond_noise(bands, misfits).values())
        finding = f"lies {distance:.2g} of their spread from the measurements"
    except (InputError, FloatingPointError) as error:
        distance, finding = np.nan, f"cannot be solved ({error})"
    outcome.facts |= {"law_alone": distance, "explained": bool(distance < FAR)}
    finding = f"the law alone, by finite volumes with the estimates, {finding}"
    if distance < FAR:
        outcome.lines.append(finding)
    elif inside := [label for label in bands.functions if "." not in label]:
        outcome.objections.append(
            f"{finding}, so {' and '.join(inside)} cannot be trusted; check the law and the edges"
        )
    elif not estimation.has_spare_sensors:
        outcome.objections.append(f"{finding}, and there are too few sensors to check the estimate between them")
    else:
        outcome.warnings.append(f"{finding}: it only guides the estimate between the sensors")


def _add_results(estimation: Estimation, bands: Bands, predict: fitting_plots.Predict, outcome: Outcome) -> None:
    mesh, variables = bands.field.mesh, estimation.statement.law.variables
    times = np.linspace(0, mesh.t_end, TIMES)
    t, x = (each.ravel() for each in np.meshgrid(times, mesh.faces, indexing="ij"))
    values, errors = predict(np.array([t, x]))[: len(variables)], bands.of_state(t, x)
    outcome.table = {"t": t, "x": x, **dict(zip(variables, values, strict=True))}
    outcome.table |= {f"{name}_standard_error": row for name, row in zip(variables, errors, strict=True)}
    maps = {name: np.reshape(pair, (2, TIMES, -1)) for name, *pair in zip(variables, values, errors, strict=True)}
    outcome.draw = partial(estimate_plots.estimate, bands, maps)
    domain = {"t": (0.0, mesh.t_end), "x": mesh.x_range}
    outcome.draw_measurements = partial(fitting_plots.measurements, estimation.data, predict, domain)
