"""Tensors that never change, for objects that are not modules and so do not move with the model."""

from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

_copies = WeakTensorKeyDictionary()


def on_device_of(like: Tensor, fixed: Tensor) -> Tensor:
    """`fixed` is copied only once, since a copy from the host cannot be part of a CUDA graph."""
    if fixed.device == like.device:
        return fixed
    copies = _copies.setdefault(fixed, {})
    if like.device not in copies:
        copies[like.device] = fixed.to(like.device)
    return copies[like.device]
