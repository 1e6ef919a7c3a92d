"""Code that runs on torch tensors and on NumPy arrays alike.

The deep forms need tensors, for autograd and GPUs. The moving form and the finite volumes work on many small
arrays, where a NumPy call costs a third of a torch call.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

Array: TypeAlias = Any  # a tensor or an ndarray; a result is of the same kind as the arguments


def stack(rows: Sequence[Array]) -> Array:
    if isinstance(rows[0], torch.Tensor):
        return torch.stack(list(rows))
    return np.array(rows)


def where(test: Array, yes: Array, no: Array) -> Array:
    if isinstance(test, torch.Tensor):
        return torch.where(test, yes, no)
    return np.where(test, yes, no)
