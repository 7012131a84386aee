"""Working memory for kernels, which cannot allocate. A kernel divides its share into columns of equal length."""

import threading

import numpy as np

from gbrank.core.lanes import LANES

_local = threading.local()


def column_stride(rows: int) -> int:
    """The length of a scratch column: whole lanes, room to overrun, and no multiple of the cache's page size."""
    return (-(-rows // LANES) + 2 | 1) * LANES


def scratch(floats: int, shares: int = 1) -> np.ndarray:
    """`shares` rows of `floats`, aligned to cache lines. This thread's next call reuses them."""
    needed, held = floats * shares, getattr(_local, "held", None)
    if held is None or not needed <= len(held) <= max(4 * needed, 1 << 20):
        raw = np.zeros(needed + LANES, np.float32)
        held = _local.held = raw[-raw.ctypes.data % (4 * LANES) // 4 :]
    return held[:needed].reshape(shares, floats)
