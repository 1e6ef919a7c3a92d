"""A rough look ahead along y' = rates(t, y). It only sets the scales of a fit, which then needs none from the user."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Rates = Callable[[Tensor, Tensor], Tensor]  # t [n] and y [variables, n] -> [variables, n]

MOST_GROWTH = 3.0  # the exponent of one step: the linearisation does not hold for longer
IMPLICIT_SHARE = 1 / 8  # of the span: a mode that decays faster counts as stiff


class Forecast(NamedTuple):
    path: Tensor  # [variables, steps + 1]
    jacobian: Tensor  # of the rates, at the end


def forecast(rates: Rates, start: float, state: Tensor, span: float, steps: int) -> Forecast:
    """By the exponential Euler method, which is stable however stiff the rates are, and exact if they are linear."""
    size, path, step = len(state), [state], span / steps
    augmented = state.new_zeros(size + 1, size + 1)
    for k in range(steps):
        rate, jacobian = _linearised(rates, start + (k + 0.5) * step, path[-1])
        length = min(step, MOST_GROWTH / _growth(jacobian))
        augmented[:size] = length * torch.cat([jacobian, rate[:, None]], 1)
        path.append(path[-1] + torch.linalg.matrix_exp(augmented)[:size, size].nan_to_num(0, 0, 0))
    return Forecast(torch.stack(path, 1), jacobian)


def stiff_filter(jacobian: Tensor, span: float) -> Tensor | None:
    """The matrix that turns a residual into the error that it causes, per unit of time; None if nothing is stiff.

    A mode that decays at once forgets its residual, and its rate is a small difference of large terms.
    """
    memory = min(IMPLICIT_SHARE * span, 0.5 / _growth(jacobian))
    if memory * float(-torch.linalg.eigvals(jacobian).real.min()) < 1:
        return None
    return torch.linalg.inv(torch.eye(len(jacobian)).to(jacobian) - memory * jacobian)


def _growth(jacobian: Tensor) -> float:
    return max(float(torch.linalg.eigvals(jacobian).real.max()), 1e-300)


def _linearised(rates: Rates, t: float, y: Tensor) -> tuple[Tensor, Tensor]:
    with torch.inference_mode(False), torch.enable_grad():
        copies = y[:, None].repeat(1, len(y)).requires_grad_()  # one for each row of the Jacobian
        found = rates(y.new_full(y.shape, t), copies)
        (transposed,) = torch.autograd.grad(found.diagonal().sum() + 0 * copies.sum(), copies)
    return found[:, 0].detach().nan_to_num(0, 0, 0), transposed.T.nan_to_num(0, 0, 0)
