"""How many threads a fit takes when it is not told.

A host's threads meet hundreds of times in each tree. If one of them shares its core, all the others wait for it, and
the fit is several times slower than on one thread.
"""

import time

import psutil

from gbrank.simd.threads import usable_threads

_LEAST_CELLS = 1_000_000  # Below this, a second thread gains next to nothing.
_LOOK_SECONDS = 0.04


def threads_for(cells: int) -> int:
    """The cores that other processes leave idle, if the data is large enough to use them."""
    if cells < _LEAST_CELLS or usable_threads() == 1:
        return 1
    own = time.process_time()
    busy = psutil.cpu_percent(_LOOK_SECONDS, percpu=True)
    others = sum(busy) / 100 - (time.process_time() - own) / _LOOK_SECONDS
    return usable_threads(max(round(len(busy) - others), 1))
