"""The query driver: every loss is a function of one query, which this loop runs over a dataset."""

from collections.abc import Callable
from functools import lru_cache, partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from gbrank.core.checks import require
from gbrank.core.targets import Targets
from gbrank.simd.jit import Compiled, driver, entry, jit
from gbrank.simd.lanes import LANES, floats, total
from gbrank.simd.memory import Pointer, at, load_until, store_until, take_ticket
from gbrank.simd.noise import scramble
from gbrank.simd.scratch import column_stride, columns
from gbrank.simd.threads import Team

Gradients = Callable[[np.ndarray, int, Team], tuple[np.ndarray, np.ndarray]]
"""(float64 scores, round, team) -> gradient and Hessian, for one dataset."""

NO_VALUES = np.empty(0, np.float32)
SHORT_ROWS = 2 * LANES  # Queries up to this size lead each chunk's schedule, in order of size.


def as_floats(values: np.ndarray | None) -> np.ndarray:
    """The one array type that kernels are compiled for. None becomes an empty array."""
    return NO_VALUES if values is None else values.astype(np.float32, copy=False)


class Batch(NamedTuple):
    scores: np.ndarray
    grad: np.ndarray
    hess: np.ndarray
    offsets: np.ndarray
    chunks: np.ndarray
    schedule: np.ndarray
    weights: np.ndarray
    hessian_floor: float
    stride: int
    seed: int
    round: int


class Query(NamedTuple):
    """One query's rows. `grad` and `hess` start at 0."""

    start: int
    n: int
    scores: Pointer
    grad: Pointer
    hess: Pointer
    work: Pointer
    stride: int
    seed: int


@driver
def _whole_query(formula: Compiled, params: Any, query: Query) -> None:
    formula(params, query)


@driver
def _none_bundled(formula: Compiled, params: Any, batch: Batch, work: np.ndarray, first: int, last: int) -> int:
    return first


class Kernel(NamedTuple):
    """A loss made ready for one dataset. Under the default drivers, `formula(params, query)` does a whole query."""

    formula: Compiled
    params: Any
    scratch: Any = None  # The layout that the kernel carves,
    scratch_rows: int = 0  # and the rows of its columns, if a query's are too few.
    seed: int = 0
    bundled: Compiled = _none_bundled  # May take a chunk's short queries, and returns the first slot that it leaves.
    alone: Compiled = _whole_query  # Takes each other query.
    compiler: Callable[[Compiled], Compiled] = entry


formula: Any = None
bundled = alone = formula  # Stand-ins, which `entry_of` replaces.


@lru_cache(maxsize=128)
def entry_of(formula: Compiled, bundled: Compiled, alone: Compiled, compiler: Callable[..., Compiled]) -> Compiled:
    """`_over_queries` with these three as globals. As arguments or a closure, they would defeat the cache."""
    copy = FunctionType(_over_queries.__code__, globals() | {"formula": formula, "bundled": bundled, "alone": alone})
    copy.__qualname__ = f"{formula.__module__}.{formula.__name__}"
    return compiler(copy)


def _over_queries(params: Any, batch: Batch, counter: np.ndarray, work: np.ndarray) -> bool:
    """Take chunks of queries until none is left. False if a number was not finite."""
    while True:
        chunk = take_ticket(counter)
        if chunk >= len(batch.chunks) - 1:
            return True
        first, last = batch.chunks[chunk], batch.chunks[chunk + 1]
        if not _begin(batch, batch.offsets[first], batch.offsets[last]):
            return False
        for slot in range(bundled(formula, params, batch, work, first, last), last):
            if batch.schedule[slot] >= 0:
                alone(formula, params, _open(batch, work, batch.schedule[slot]))
        if not _finish(batch, batch.offsets[first], batch.offsets[last]):
            return False


@jit
def _begin(batch: Batch, start: int, stop: int) -> bool:
    """Going through a chunk in order also brings it into the cache, which the host's tree has just emptied."""
    poison = floats(0.0)
    for row in range(start, stop, LANES):
        poison += floats(load_until(batch.scores, row, stop, 0.0)) * 0.0
        store_until(batch.grad, row, stop, 0.0)
        store_until(batch.hess, row, stop, 0.0)
    return total(poison) == 0


@jit
def _open(batch: Batch, work: np.ndarray, index: int) -> Query:
    start, stop = batch.offsets[index], batch.offsets[index + 1]
    scores, grad, hess = at(batch.scores, start), at(batch.grad, start), at(batch.hess, start)
    return Query(start, stop - start, scores, grad, hess, at(work, 0), batch.stride, seed_of(batch, index))


@jit
def seed_of(batch: Batch, index: int) -> int:
    return scramble(scramble(batch.seed, batch.round), index)


@jit
def _finish(batch: Batch, start: int, stop: int) -> bool:
    poison = floats(0.0)
    for row in range(start, stop, LANES):
        grad, hess = load_until(batch.grad, row, stop, 0.0), load_until(batch.hess, row, stop, 0.0)
        poison += (grad + np.sqrt(hess)) * 0.0  # The root also catches a negative Hessian.
        hess = np.where(hess >= 0.0, np.maximum(hess, abs(grad) * batch.hessian_floor), hess)
        if len(batch.weights):
            weight = load_until(batch.weights, row, stop, 0.0)
            grad, hess = grad * weight, hess * weight
            poison += (grad + hess) * 0.0
            store_until(batch.grad, row, stop, grad)
        store_until(batch.hess, row, stop, hess)
    return total(poison) == 0


def bind_kernel(kernel: Kernel, targets: Targets, useful: np.ndarray, hessian_floor: float) -> Gradients:
    """Queries that are not `useful` get zeros, and never reach the kernel."""
    rows, stride = len(targets.labels), column_stride(max(targets.longest, kernel.scratch_rows))
    scratch_floats = columns(kernel.scratch) * stride if kernel.scratch else 0
    schedule, weights = _schedule(targets, useful), as_floats(targets.weights())
    shared = targets.offsets, targets.chunks, schedule, weights, hessian_floor, stride, kernel.seed
    run = entry_of(kernel.formula, kernel.bundled, kernel.alone, kernel.compiler)

    def gradients(scores: np.ndarray, round: int, team: Team) -> tuple[np.ndarray, np.ndarray]:
        grad, hess = np.empty(rows, np.float32), np.empty(rows, np.float32)
        batch = Batch(scores, grad, hess, *shared, round)
        if not all(team.run(partial(run, kernel.params, batch), rows, scratch_floats)):
            _explain_failure(scores, grad, hess)
        return grad, hess

    return gradients


def _schedule(targets: Targets, useful: np.ndarray) -> np.ndarray:
    """Each chunk's short queries by size, so that the processor can predict loop lengths. -1 stands for one to skip."""
    chunk = np.repeat(np.arange(len(targets.chunks) - 1), np.diff(targets.chunks))
    order = np.lexsort((targets.sizes.clip(0, SHORT_ROWS + 1) * useful, chunk))
    return np.where(useful[order], order, -1)


def _explain_failure(scores: np.ndarray, grad: np.ndarray, hess: np.ndarray) -> None:
    require(np.abs(scores) <= np.finfo(np.float32).max, scores, "scores", "finite in float32")
    # Chunks are taken in order and finished whole, so the first bad row was written, though later ones may not be.
    good = np.isfinite(grad) & np.isfinite(hess) & (hess >= 0)
    row = int(np.argmin(good))
    raise ValueError(
        f"The loss gave gradient {grad[row]} and Hessian {hess[row]} at row {row}. "
        "Both must be finite in float32, and the Hessian 0 or more."
    )
