"""The top of a query's ranking under noise, for up to 16 draws at once.

Each lane holds one draw. A key packs the noisy score, in fixed point, above the row's index, so that sorting the keys
sorts the rows. Where 32 bits are too few for both, one draw at a time is ranked exactly.

The 16 draws share one pool of noise. Each row reads 16 neighbouring numbers from a place of its own, so within a draw
the rows' noises are independent, and so are a row's noises across the draws. Two draws hand out the same numbers, but
to different rows.
"""

from typing import Annotated, NamedTuple

from gbrank.losses.drivers.queries import Query
from gbrank.simd.jit import apart, jit
from gbrank.simd.lane_sort import BLOCK, Network, network, sort_group
from gbrank.simd.lanes import LANES, counting, floats, ints
from gbrank.simd.memory import Pointer, at, load, load_until, store
from gbrank.simd.noise import NO_NOISE, NOISE_BOUND, draw
from gbrank.simd.ranking import Ranked, rank_rows
from gbrank.simd.scratch import Doubles, Floats, Ints

_MAX_PACKED_DEPTH = 4096
_LOWEST_KEY = -(2**31)


class Draws(NamedTuple):
    ranked: Ranked  # The row at rank r of draw l is `ranked.order[r * lists + l]`.
    plain_keys: Ints
    keys: Annotated[Ints, 2]  # The best rows so far, and the group that is merged into them.
    noise: Annotated[Floats, 2]  # The pool's size is rounded up to a power of two.
    key_noise: Annotated[Ints, 2]
    noisy_scores: Doubles


class Sampler(NamedTuple):
    noise: int
    scale: float
    depth: int  # The ranks that matter.
    network: Network


class Packing(NamedTuple):
    """key = (score - middle + noise) * factor, with the low bits replaced."""

    middle: float
    factor: float
    row_mask: int
    usable: bool


def sampler(noise: int, scale: float, depth: int) -> tuple[Sampler, int]:
    """A sampler, and the rows that its packed keys need in each scratch column."""
    blocks = -(-min(depth, _MAX_PACKED_DEPTH) // BLOCK)
    return Sampler(noise, scale, depth, network(blocks)), blocks * BLOCK * LANES


@jit
def packing_of(sampler: Sampler, n: int, bottom: float, top: float) -> Packing:
    span = top - bottom + 2 * NOISE_BOUND * sampler.scale
    slots = 256  # At least, since float32 keeps no more than 24 bits.
    while slots < n:
        slots *= 2
    # Rows whose keys tie are ranked by their index. Keep that rare: neighbours near rank r lie about scale / r apart.
    depth = min(sampler.depth, n)
    fine_enough = span * slots * max(depth, 64) < 0.1 * 2.0**32 * sampler.scale
    usable = fine_enough & (sampler.noise != NO_NOISE) & (depth <= _MAX_PACKED_DEPTH)
    return Packing((top + bottom) / 2, 2.0**32 / span, slots - 1, usable)


@apart
def draw_packed(sampler: Sampler, query: Query, packing: Packing, seed: int, lists: int, draws: Draws) -> None:
    keys, plain_keys = draws.keys, draws.plain_keys
    for row in range(0, query.n, LANES):
        centred = floats((load_until(query.scores, row, query.n, packing.middle) - packing.middle) * packing.factor)
        store(plain_keys, row, (ints(centred) & ~packing.row_mask) | counting(row))
    places = _fill_pool(sampler, packing, seed, query.n, draws)
    # Odd multiples of the triangular numbers visit no place twice, and follow no pattern that labels could share.
    place, step, odd = 0, 0, (seed >> 40) | 1
    row, first, group = 0, 0, len(sampler.network.ends) - 1
    while row < query.n:  # The first group keeps the best rows so far, and each further group is merged into it.
        count, slots = min(group * BLOCK, query.n - row), at(keys, first * BLOCK * LANES)
        pad_last_block(slots, count)
        for slot in range(count):
            store(slots, slot * LANES, load(draws.key_noise, place & (places - 1)) + plain_keys[row + slot])
            step += odd
            place += step
        sort_group(keys, first, first + (count + BLOCK - 1) // BLOCK, sampler.network)
        row, first = row + count, group
    for rank in range(min(sampler.depth, query.n)):
        store(draws.ranked.order, rank * lists, load(keys, rank * LANES) & packing.row_mask)


@jit
def _fill_pool(sampler: Sampler, packing: Packing, seed: int, n: int, draws: Draws) -> int:
    """Write noise in the keys' units. Returns the number of places to read from, a power of two."""
    places = LANES
    while places < n:
        places *= 2
    draw(sampler.noise, seed, draws.noise, places + LANES)
    for place in range(0, places + LANES, LANES):
        noise = load(draws.noise, place) * (sampler.scale * packing.factor)
        store(draws.key_noise, place, ints(noise) & ~packing.row_mask)
    return places


@jit
def pad_last_block(slots: Pointer, count: int) -> None:
    last_block = (count - 1) & -BLOCK
    for slot in range(BLOCK):
        store(slots, (last_block + slot) * LANES, _LOWEST_KEY)


@jit
def draw_exact(sampler: Sampler, query: Query, seed: int, draws: Draws) -> None:
    scores = query.scores
    if sampler.noise != NO_NOISE:
        scores = draws.noisy_scores
        draw(sampler.noise, seed, draws.noise, query.n)
        for row in range(0, query.n, LANES):
            store(scores, row, load_until(query.scores, row, query.n, 0.0) + load(draws.noise, row) * sampler.scale)
    rank_rows(scores, query.n, draws.ranked)
