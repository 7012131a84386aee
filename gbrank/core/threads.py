"""Running one kernel on several threads, beside a host's OpenMP workers.

Every thread enters the kernel once and takes chunks of queries from a shared counter until none is left, so a thread
that starts late costs nothing. Chunks do not depend on the number of threads, and neither do results.
"""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from gbrank.core.lanes import LANES

Result = TypeVar("Result")

_CHUNK_ROWS = 4096
_ROWS_PER_THREAD = 20_000  # With fewer, waking a thread costs more than it saves.
_SHARED_SECONDS = 5.0

_local = threading.local()
_last_caller = 0
_shared_until = 0.0


def chunk_edges(offsets: np.ndarray) -> np.ndarray:
    """Query indices that cut the rows into chunks of similar size."""
    return np.unique(np.append(np.searchsorted(offsets, np.arange(0, offsets[-1], _CHUNK_ROWS)), len(offsets) - 1))


def usable_threads(asked: int | None = None) -> int:
    """`asked`, or every core if that is None or below 1; never more than the cores or OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(count for count in (cores, asked or 0, int(limit) if limit.isdigit() else 0) if count > 0)


def column_stride(rows: int) -> int:
    """The length of a scratch column: whole lanes, room to overrun, and no multiple of the cache's page size."""
    return (-(-rows // LANES) + 2 | 1) * LANES


def scratch(floats: int) -> np.ndarray:
    """This thread's working memory, aligned to a cache line."""
    held = getattr(_local, "scratch", None)
    if held is None or not floats <= len(held) <= max(4 * floats, 1 << 20):
        raw = np.zeros(floats + LANES, np.float32)
        held = _local.scratch = raw[-raw.ctypes.data % (4 * LANES) // 4 :]
    return held


def run_shared(task: Callable[[np.ndarray], Result], rows: int, threads: int | None) -> list[Result]:
    """Call `task(counter)` on this thread, and on as many others as `rows` is worth."""
    counter = np.zeros(1, np.int64)
    helpers = min(usable_threads(threads), rows // _ROWS_PER_THREAD) - 1 if rows >= 2 * _ROWS_PER_THREAD else 0
    if helpers == 0:
        return [task(counter)]
    _pause_host_workers()
    futures = [_pool().submit(task, counter) for _ in range(helpers)]
    try:
        own = task(counter)
    finally:
        others = [future.result() for future in futures if not future.cancel()]
    return [own, *others]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gbrank")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@cache
def openmp_runtimes() -> list[Any]:
    """The loaded runtimes that are known to pause safely. Clear this cache after loading a host."""
    loaded = ThreadpoolController().select(prefix="libgomp").lib_controllers
    return [runtime.dynlib for runtime in loaded if hasattr(runtime.dynlib, "omp_pause_resource_all")]


def _pause_host_workers() -> None:
    """After a tree, OpenMP workers spin for milliseconds on the cores that the kernel needs."""
    global _last_caller, _shared_until
    caller, now = threading.get_ident(), time.monotonic()
    if _last_caller not in (0, caller):  # Beside another training, restarting the workers costs more than it saves.
        _shared_until = now + _SHARED_SECONDS
    _last_caller = caller
    if now >= _shared_until:
        for runtime in openmp_runtimes():
            runtime.omp_pause_resource_all(1)
