"""Running one kernel on several threads.

Every thread enters the kernel once and takes chunks of queries from a shared counter until none is left, so a thread
that starts late costs nothing. Chunks do not depend on the number of threads, and neither do results.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gbrank.simd.scratch import scratch

Result = TypeVar("Result")

_ROWS_PER_THREAD = 20_000  # With fewer, waking a thread costs more than it saves.
_OpenMPTask = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def usable_threads(asked: int | None = None) -> int:
    """`asked`, or every core if that is None or below 1; never more than the cores or OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(count for count in (cores, asked or 0, int(limit) if limit.isdigit() else 0) if count > 0)


class Team(NamedTuple):
    """The threads that a kernel may use: those of a host's OpenMP runtime, or else gbrank's own pool.

    After a tree, a host's workers spin for milliseconds on the cores that a pool would need. Given the work, they
    start at once.
    """

    size: int
    openmp: Any = None

    @classmethod
    def of(cls, threads: int | None = None, host_library: ctypes.CDLL | None = None) -> "Team":
        # Asking the host's library finds the runtime that it links to, among the several that may be loaded.
        return cls(usable_threads(threads), getattr(host_library, "GOMP_parallel", None))

    def run(self, task: Callable[[np.ndarray, np.ndarray], Result], rows: int, floats: int) -> list[Result]:
        """Call `task(counter, work)` on as many threads as `rows` is worth, each with `floats` of working memory."""
        counter, size = np.zeros(1, np.int64), max(min(self.size, rows // _ROWS_PER_THREAD), 1)
        with scratch(floats, size) as shares:
            works = list(shares)

            def member() -> Result:
                return task(counter, works.pop())

            if size == 1:
                return [member()]
            return _in_pool(member, size) if self.openmp is None else _in_openmp(self.openmp, member, size)


def _in_openmp(parallel: Any, member: Callable[[], Result], size: int) -> list[Result]:
    """ctypes drops what a callback raises, and Ctrl-C can strike a function before it has entered its `try`.

    So the callback is made of built-ins alone, and resumes a generator that already waits inside the `try`.
    """
    results, errors = [], []

    def guarded() -> Iterator[None]:
        try:
            yield
            results.append(member())
        except BaseException as error:
            errors.append(error)

    members = [guarded() for _ in range(size)]
    for waiting in members:
        next(waiting)
    parallel(_OpenMPTask(partial(next, map(next, members))), None, size, 0)
    for waiting in members:  # OpenMP may have granted fewer threads.
        next(waiting, None)
    if errors:
        raise errors[0]
    return results


def _in_pool(member: Callable[[], Result], size: int) -> list[Result]:
    futures = [_pool().submit(member) for _ in range(size - 1)]
    try:
        own = member()
    finally:
        others = [future.result() for future in futures if not future.cancel()]
    return [own, *others]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gbrank")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
