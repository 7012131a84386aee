"""Working memory for kernels, which cannot allocate. A kernel divides its share into columns of equal length."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gbrank.simd.lanes import LANES

_local = threading.local()


def column_stride(rows: int) -> int:
    """The length of a scratch column: whole lanes, room to overrun, and no multiple of the cache's page size."""
    return (-(-rows // LANES) + 2 | 1) * LANES


@contextmanager
def scratch(floats: int, shares: int = 1) -> Iterator[np.ndarray]:
    """`shares` rows of `floats`, aligned to cache lines. This thread's next call reuses them, unless the block fails.

    After an interrupt, another thread may still be writing there.
    """
    needed, held = floats * shares, vars(_local).pop("held", None)
    if held is None or not needed <= len(held) <= max(4 * needed, 1 << 20):
        raw = np.zeros(needed + LANES, np.float32)
        held = raw[-raw.ctypes.data % (4 * LANES) // 4 :]
    yield held[:needed].reshape(shares, floats)
    _local.held = held
