"""Working memory for kernels, which cannot allocate.

A kernel declares a layout: a NamedTuple whose fields are columns, or other layouts. A column has an entry for each row,
or two if it is `Annotated[..., 2]`. `columns` gives a layout's size, and `carve` gives its pointers.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Annotated, Any, get_type_hints

import numpy as np
from numba import types
from numba.extending import intrinsic

from gbrank.simd.lanes import LANES
from gbrank.simd.memory import Pointer, address

Floats = Annotated[Pointer, types.float32]
Ints = Annotated[Pointer, types.int32]
Doubles = Annotated[Pointer, types.float64]
FloatPairs = Annotated[Floats, 2]

_local = threading.local()


def _fields(layout: Any) -> list[Any]:
    return list(get_type_hints(layout, include_extras=True).values()) if isinstance(layout, type) else []


def columns(layout: Any) -> int:
    """The floats that a layout takes for each row."""
    if fields := _fields(layout):
        return sum(map(columns, fields))
    dtype, *entries = layout.__metadata__
    return dtype.bitwidth // 32 * math.prod(entries)


def _type_of(layout: Any) -> Any:
    if fields := _fields(layout):
        return types.BaseTuple.from_types(list(map(_type_of, fields)), layout)
    return types.CPointer(layout.__metadata__[0])


@intrinsic
def carve(_: Any, layout: Any, work: Any, stride: Any) -> Any:
    """A `layout` whose columns lie one after another in `work`, with `stride` rows each."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def place(part: Any, first: int) -> Any:
            if fields := _fields(part):
                firsts = accumulate(map(columns, fields), initial=first)
                return context.make_tuple(builder, _type_of(part), list(map(place, fields, firsts)))
            start = address(context, builder, work, args[1], builder.mul(args[2], args[2].type(first)))
            return builder.bitcast(start, context.get_value_type(_type_of(part)))

        return place(layout.instance_class, 0)

    return _type_of(layout.instance_class)(layout, work, types.intp), emit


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
