"""How a fit uses several cores.

A step is thousands of small operations. OpenMP gains nothing on those, and its threads spin while they wait, so two
fits that share the cores all but stop each other. So the libraries get one thread, and the few large jobs are shared
out among threads that sleep while they wait. A result then does not depend on the number of cores either.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

Job = TypeVar("Job")
Result = TypeVar("Result")
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def sleeping_threads() -> Iterator[None]:
    """Within this, `share_out` has as many threads as PyTorch had."""
    import scipy.linalg  # noqa: F401  Only a library that is loaded can be limited.

    threads = torch.get_num_threads()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, threads)
        stack.enter_context(threadpool_limits(1, "blas"))
        torch.set_num_threads(1)
        if threads > 1:
            pool = stack.enter_context(ThreadPoolExecutor(threads, "pinns", torch.set_num_threads, (1,)))
            stack.callback(_pool.reset, _pool.set(pool))
        yield


def share_out(work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    pool, jobs = _pool.get(), list(jobs)
    if pool is None or len(jobs) == 1:
        return [work(job) for job in jobs]
    return list(pool.map(work, jobs))
