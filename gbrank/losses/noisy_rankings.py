"""The top of a query's ranking under noise, for up to 16 draws at once.

Each lane holds one draw. A key packs the noisy score, in fixed point, above the row's index, so that sorting the keys
sorts the rows. Where 32 bits are too few for both, one draw at a time is ranked exactly.
"""

from typing import NamedTuple

from gbrank.core.jit import jit
from gbrank.core.lane_sort import BLOCK, Network, network, sort_group
from gbrank.core.lanes import LANES, Vector, floats, ints
from gbrank.core.memory import Pointer, as_doubles, as_ints, at, load, load_until, store
from gbrank.core.noise import NO_NOISE, NOISE_BOUND, draw
from gbrank.core.ranking import RANKING_COLUMNS, rank_rows, score_range
from gbrank.losses.queries import Query

NOISY_COLUMNS = 4 + RANKING_COLUMNS
_MAX_PACKED_DEPTH = 4096
_LOWEST_KEY = -(2**31)


class Sampler(NamedTuple):
    noise: int
    scale: float
    depth: int  # The ranks that matter.
    network: Network


class Packing(NamedTuple):
    """key = (score - middle + noise) * factor, with the low bits replaced. A factor of 0 says that this won't do."""

    middle: float
    factor: float
    row_mask: int


def sampler(noise: int, scale: float, depth: int) -> tuple[Sampler, int]:
    """A sampler, and the floats that its packed keys need in each scratch column."""
    blocks = -(-min(depth, _MAX_PACKED_DEPTH) // BLOCK)
    return Sampler(noise, scale, depth, network(blocks)), blocks * BLOCK * LANES


@jit
def packing_of(sampler: Sampler, query: Query) -> Packing:
    bottom, top = score_range(query.scores, query.n)
    span = top - bottom + 2 * NOISE_BOUND * sampler.scale
    slots = 256  # At least, since float32 keeps no more than 24 bits.
    while slots < query.n:
        slots *= 2
    # Rows whose keys tie follow row order. Keep that rare: neighbours near rank r lie about scale / r apart.
    depth = min(sampler.depth, query.n)
    fine_enough = span * slots * max(depth, 64) < 0.1 * 2.0**32 * sampler.scale
    usable = fine_enough & (sampler.noise != NO_NOISE) & (depth <= _MAX_PACKED_DEPTH)
    return Packing((top + bottom) / 2, 2.0**32 / span if usable else 0.0, slots - 1)


@jit
def draw_packed(
    sampler: Sampler, query: Query, packing: Packing, state: Vector, lists: int, rows: Pointer, scratch: Pointer
) -> Vector:
    """Write the row at rank r of draw l to `rows[r * lists + l]`, and return the generators' next state."""
    keys, group = as_ints(scratch), len(sampler.network.ends) - 1
    noise_factor = floats(sampler.scale * packing.factor)
    row, first = 0, 0
    while row < query.n:  # The first group keeps the best rows so far, and each further group is merged into it.
        count, slots = min(group * BLOCK, query.n - row), at(keys, first * BLOCK * LANES)
        _pad_last_block(slots, count)
        for slot in range(count):
            noise, state = draw(sampler.noise, state)
            key = ints(noise * noise_factor + (query.scores[row + slot] - packing.middle) * packing.factor)
            store(slots, slot * LANES, (key & ~packing.row_mask) | (row + slot))
        sort_group(keys, first, first + (count + BLOCK - 1) // BLOCK, sampler.network)
        row, first = row + count, group
    for rank in range(min(sampler.depth, query.n)):
        store(rows, rank * lists, load(keys, rank * LANES) & packing.row_mask)
    return state


@jit
def _pad_last_block(slots: Pointer, count: int) -> None:
    last_block = (count - 1) & -BLOCK
    for slot in range(BLOCK):
        store(slots, (last_block + slot) * LANES, _LOWEST_KEY)


@jit
def draw_exact(sampler: Sampler, query: Query, state: Vector, rows: Pointer, scratch: Pointer) -> Vector:
    """As `draw_packed`, for one draw."""
    noisy, ranked = as_doubles(scratch), as_doubles(at(scratch, 2 * query.stride))
    for row in range(0, query.n, LANES):
        noise, state = draw(sampler.noise, state)
        scale = 0.0 if sampler.noise == NO_NOISE else sampler.scale
        store(noisy, row, load_until(query.scores, row, query.n, 0.0) + noise * scale)
    rank_rows(noisy, query.n, rows, ranked, at(scratch, 4 * query.stride), query.stride)
    return state
