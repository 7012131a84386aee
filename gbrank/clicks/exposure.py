"""Each item's chance of being shown and examined under a random policy. Both are computed, not sampled."""

import numpy as np

from gbrank.simd.jit import entry, jit
from gbrank.simd.lane_math import exp
from gbrank.simd.lanes import LANES, Vector, counting, floats, total
from gbrank.simd.memory import Pointer, at, load, store

_EARLIEST, _LATEST = -11.0, 3.5  # In log time from an item's own rate, outside which it next to never arrives.


def epsilon_greedy_exposure(n: int, epsilon: float, looks: np.ndarray) -> np.ndarray:
    """For ranks 0 to len(looks), by following the number of better items that each still has ahead of it.

    Lower ranks can never become the best that is left, so they all fare like the last of these.
    """
    slots = min(len(looks), n)
    ranks, gone = np.arange(len(looks) + 1)[:, None], np.arange(slots + 1)
    ahead, waiting, exposure = ranks - gone, (gone == 0) * np.ones((len(ranks), 1)), np.zeros(len(ranks))
    for slot in range(slots):
        by_chance = epsilon / (n - slot)
        chosen = by_chance + (1 - epsilon) * (ahead == 0)
        advances = waiting * np.where(ahead > 0, 1 - epsilon + by_chance * ahead, 0)
        exposure += looks[slot] * (waiting * chosen).sum(axis=1)
        waiting = waiting * (1 - chosen) - advances + np.roll(advances, 1, axis=1)
    return exposure


def plackett_luce_exposure(logits: np.ndarray, offsets: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """Plackett-Luce is a race in which item i arrives after an exponential time at rate exp(logit_i).

    Its exposure is an integral over its log arrival time t, of the chance that exactly k of the others came earlier,
    times looks[k]. The integrand is smooth, so a plain grid is good to about 1e-4.
    """
    step = min(0.5, 1.0 / np.sqrt(len(looks)))  # The k-th arrival's time is known to about 1 / sqrt(k).
    exposure = np.zeros(len(logits))
    work = np.empty((int(np.diff(offsets).max()) + 2) * len(looks) * LANES, np.float32)
    _race(logits, offsets, looks, step, exposure, work)
    return exposure


@entry
def _race(
    logits: np.ndarray, offsets: np.ndarray, looks: np.ndarray, step: float, exposure: np.ndarray, work: np.ndarray
) -> None:
    for query in range(len(offsets) - 1):
        start, n = offsets[query], offsets[query + 1] - offsets[query]
        own, slots, time = at(logits, start), min(len(looks), n), -np.inf
        while True:
            # Skip ahead to the next time at which anything happens, and stop once the slate is surely full.
            next_time, arrived = np.inf, 0
            for item in range(n):
                if own[item] + time > _LATEST:
                    arrived += 1
                else:
                    next_time = min(next_time, max(time, _EARLIEST - own[item]))
            if arrived >= slots:
                break
            _add_times(own, n, at(looks, 0), slots, next_time, step, at(exposure, start), at(work, 0))
            time = next_time + LANES * step


@jit
def _add_times(
    logits: Pointer, n: int, looks: Pointer, slots: int, time: float, step: float, exposure: Pointer, work: Pointer
) -> None:
    """A lane for each of 16 grid times. `work` holds, by item, the chances that k of those before it have arrived."""
    times, row = floats(counting(0)) * step, slots * LANES
    for k in range(slots):
        store(work, k * LANES, k == 0)
    for item in range(n):
        waits, fewer = exp(-exp(times + (logits[item] + time))), floats(0.0)
        for k in range(slots):
            before = load(work, item * row + k * LANES)
            store(work, (item + 1) * row + k * LANES, _flushed(before * waits + fewer * (1.0 - waits)))
            fewer = before
    worth = at(work, n * row)  # What arriving after k earlier items is worth, given the later items.
    for k in range(slots):
        store(worth, k * LANES, looks[k])
    for item in range(n - 1, -1, -1):
        rate = exp(times + (logits[item] + time))
        waits, expected, next_worth = exp(-rate), floats(0.0), floats(0.0)
        for k in range(slots - 1, -1, -1):
            own_worth = load(worth, k * LANES)
            expected += load(work, item * row + k * LANES) * own_worth
            store(worth, k * LANES, _flushed(own_worth * waits + next_worth * (1.0 - waits)))
            next_worth = own_worth
        exposure[item] += step * total(np.where(rate < 40.0, expected * rate * waits, 0.0))


@jit
def _flushed(chance: Vector) -> Vector:
    return np.where(chance > 1e-12, chance, 0.0)  # Subnormal numbers are slow.
