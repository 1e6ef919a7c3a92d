"""CUDA graphs. A step is thousands of tiny kernels, and Python launches them far slower than a GPU runs them.

So a function is recorded once for each shape of its arguments, and then replayed in one launch. A replay sees
new arguments and weights that changed in place; every Python number stays as it was when recorded.
"""

import copy
import gc
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


class Player(Protocol):
    def __call__(self, name: Hashable, function: Callable[..., Result], *arguments: Tensor) -> Result:
        """function(*arguments). All functions that are given under one name must do the same."""


def direct(name: Hashable, function: Callable[..., Result], *arguments: Tensor) -> Result:
    return function(*arguments)


class Recordings:
    """The graphs that hold as long as `key` does. They run one at a time, so they share their memory."""

    def __init__(self, key: object, device: torch.device) -> None:
        self.key, self.stream, self.pool = key, torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self.graphs: dict[Hashable, Callable[..., Any] | None] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()  # a copy of a model has other addresses

    def play(self, name: Hashable, function: Callable[..., Result], *arguments: Tensor) -> Result:
        if (entry := (name, *(argument.shape for argument in arguments))) not in self.graphs:
            inputs = [argument.clone() for argument in arguments]
            torch.cuda.synchronize(self.stream.device)
            with torch.cuda.device(self.stream.device), torch.cuda.stream(self.stream):
                self.graphs[entry] = self._record(partial(function, *inputs), inputs)
            torch.cuda.synchronize(self.stream.device)
        return (self.graphs[entry] or function)(*arguments)

    def _record(self, work: Callable[[], Result], inputs: Sequence[Tensor]) -> Callable[..., Result] | None:
        """None if the work waits for the GPU, as a user's flux does when it branches on a value."""
        work()  # what is set up on first use may wait
        if _waits(work):
            return None
        graph = torch.cuda.CUDAGraph()
        with ExitStack() as stack:
            if gc.isenabled():  # to free an older graph would spoil the recording
                gc.disable()
                stack.callback(gc.enable)
            # NCCL has threads of its own, which must stay free to use the GPU.
            stack.enter_context(torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"))
            outputs = work()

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
        except RuntimeError as error:
            if "synchroniz" not in str(error):
                raise
            return True
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    return False
