"""CUDA graphs. A step is thousands of tiny kernels, and Python launches them far slower than a GPU runs them.

So a function is recorded once for each shape of its arguments, and then replayed in one launch. A replay sees
new arguments and weights that changed in place; every Python number stays as it was when recorded.
"""

import copy
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

Result = TypeVar("Result")
_copies = WeakTensorKeyDictionary()


class Player(Protocol):
    def __call__(self, name: Hashable, function: Callable[..., Result], *arguments: Tensor) -> Result:
        """function(*arguments). All functions that are given under one name must do the same."""


def direct(name: Hashable, function: Callable[..., Result], *arguments: Tensor) -> Result:
    return function(*arguments)


def beside(fixed: Tensor, like: Tensor) -> Tensor:
    """`fixed` on the device of `like`. It is copied only once, since a copy from the host cannot be recorded."""
    if fixed.device == like.device:
        return fixed
    copies = _copies.setdefault(fixed, {})
    if like.device not in copies:
        copies[like.device] = fixed.to(like.device)
    return copies[like.device]


class Recordings:
    """The graphs that hold as long as `key` does."""

    def __init__(self, key: object = None) -> None:
        self.key = key
        self._played: dict[Hashable, Callable[..., Any] | None] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Recordings, ()

    def play(self, name: Hashable, function: Callable[..., Result], *arguments: Tensor) -> Result:
        if (entry := (name, *(argument.shape for argument in arguments))) not in self._played:
            self._played[entry] = _record(function, [argument.clone() for argument in arguments])
        return (self._played[entry] or function)(*arguments)


def _record(function: Callable[..., Result], inputs: Sequence[Tensor]) -> Callable[..., Result] | None:
    """None if the function waits for the GPU, as a user's flux does when it branches on a value."""
    function(*inputs)  # what is set up on first use may wait
    if _waits(lambda: function(*inputs)):
        return None
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):  # NCCL has threads of its own
        outputs = function(*inputs)

    def replay(*arguments: Tensor) -> Result:
        for recorded, argument in zip(inputs, arguments, strict=True):
            recorded.copy_(argument)
        graph.replay()
        return copy.deepcopy(outputs)

    return replay


def _waits(work: Callable[[], object]) -> bool:
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            work()
        except RuntimeError:
            return True
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    return False
