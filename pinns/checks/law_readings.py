"""What finite volumes give at the measurements of a law."""

from collections.abc import Mapping

import numpy as np

from pinns.checks.law_comparison import Reference
from pinns.errors import InputError
from pinns.problems.inverse import Inverse
from pinns.problems.laws.statement import Statement
from pinns.problems.measurements import Measurements, Observed
from pinns.training.search import Estimate, Search

MOST_TIMES = 1000  # at which the solver stops. Measurements at more are interpolated in time


def by_finite_volumes(reference: Reference, observed: Observed, data: Measurements, cells: int) -> np.ndarray:
    """A value for each measured one."""
    from scipy.interpolate import RegularGridInterpolator

    (t, x), balance = data.places, reference.survey.balance
    times = np.union1d(t, [0, data.last or balance.t_end])
    if len(times) > MOST_TIMES:
        times = np.linspace(0, data.last, MOST_TIMES)
    means = reference.volumes(times, cells).means.transpose(0, 2, 1)
    centres = np.linspace(*balance.x_range, 2 * cells + 1)[1::2]
    q = RegularGridInterpolator((times, centres), means)((t, x.clip(centres[0], centres[-1]))).T
    return data.pick(observed.of_law(balance, balance.hold(q), x, t))


def search_by_finite_volumes(
    statement: Statement, observed: Observed, inverse: Inverse, fitted: Mapping[str, float]
) -> Estimate:
    """The error bars of constants that trained with a deep network, whose own slopes at a shock vary with its seed."""
    data = inverse.measurements
    cells = Reference(statement, dict(fitted)).first_cells(statement.t_end)

    def predict(values: Mapping[str, float], cells: int = cells) -> np.ndarray:
        try:
            return by_finite_volumes(Reference(statement, {**fitted, **values}), observed, data, cells)
        except (InputError, FloatingPointError):
            return np.full(data.count, np.nan)

    best, estimate = Search(inverse, dict(fitted)).by(predict)
    # The volumes have an error too, which is about what half as many cells would change.
    change = np.nan_to_num(predict(best, 4 * (cells // 8)) - predict(best)) / data.sizes
    slopes = inverse.slopes(inverse.shares(best))
    doubt = slopes * np.linalg.lstsq(estimate.jacobian * slopes / data.sizes[:, None], change)[0]
    return estimate._replace(shortfall=np.abs([best[name] - fitted[name] for name in best]) + np.abs(doubt))
