"""Slates of one positive and sampled negatives, for `Softmax` with the LogQ correction."""

from typing import Any, Literal, NamedTuple

import numpy as np

from gbrank.core.checks import as_ids, check_choice, check_count
from gbrank.core.query_ids import Grouping
from gbrank.simd.jit import entry, jit


class SampledSlates(NamedTuple):
    """One entry for each row. `qid` is the index of the interaction that the slate was drawn for."""

    qid: np.ndarray
    users: np.ndarray
    items: np.ndarray
    labels: np.ndarray
    sampling_probability: np.ndarray


def sample_negatives(
    users: Any, items: Any, negatives: int = 20, *, by: Literal["popularity", "uniform"] = "popularity", seed: int = 0
) -> SampledSlates:
    """For each (user, item) interaction, that item and `negatives` items that the user has no interaction with.

    A slate's negatives are distinct, and come from all the items seen. A user who lacks too few gets shorter slates.

    Parameters
    ----------
    users, items : array-like
        The user and the item of each interaction, as ids of any type.
    negatives : int, default 20
        The number of items drawn for each interaction.
    by : {"popularity", "uniform"}, default "popularity"
        Whether an item's chance follows its number of interactions, or is the same for all.
    seed : int, default 0
        The same seed gives the same draws.

    Returns
    -------
    SampledSlates
        The arrays `qid`, `users`, `items`, `labels` and `sampling_probability`, with an entry for each row. `qid` is
        the interaction's index. Each slate starts with its positive, whose label is 1. `sampling_probability`
        is the item's chance to be among the slate's negatives, were it no positive. It makes the LogQ correction exact.

    Examples
    --------
    >>> import gbrank
    >>> slates = gbrank.sample_negatives(["ann", "ann", "bob"], ["hat", "shoe", "belt"], negatives=1)
    >>> slates.qid.tolist(), slates.labels.tolist()
    ([0, 0, 1, 1, 2, 2], [1.0, 0.0, 1.0, 0.0, 1.0, 0.0])
    >>> slates.items[:4].tolist()
    ['hat', 'belt', 'shoe', 'belt']
    """
    check_count("negatives", negatives)
    check_choice("by", by, ("popularity", "uniform"))
    catalog = Grouping.of(items, name="items")
    positives, rng = catalog.codes(), np.random.default_rng(seed)
    users = as_ids(users, len(positives), "users")
    weights = catalog.sizes if by == "popularity" else np.ones(len(catalog.sizes), np.int64)
    by_user, width = Grouping.of(users, name="users"), min(negatives + 1, len(weights))
    codes, left = np.full((len(users), width), -1), np.zeros((len(users), width))
    codes[:, 0] = positives
    rows, offsets = by_user.grouped(np.arange(len(users))), np.append(0, np.cumsum(by_user.sizes))
    urn = _Urn(weights, np.zeros_like(weights), np.zeros(1 + (1 << len(weights).bit_length()), np.int64))
    _draw(urn, rows, offsets, rng.random(codes.shape), codes, left)
    # Such draws are a race in which each item arrives at the rate of its weight. Given the time at which one more would
    # have arrived, items got in independently. Any of them could then have been the positive, so LogQ is exact.
    waits = np.divide(rng.exponential(size=left.shape), left, out=np.full(left.shape, np.inf), where=left > 0)
    qid, column = np.nonzero(codes >= 0)
    drawn, labels = codes[qid, column], (column == 0).astype(np.float32)
    chances = -np.expm1(-weights[drawn] * waits.sum(axis=1)[qid])
    return SampledSlates(qid, users[qid], catalog.ids[drawn], labels, chances)


class _Urn(NamedTuple):
    """Items leave and return in logarithmic time, so no draw is ever rejected."""

    weights: np.ndarray
    held: np.ndarray  # An item's weight, or 0 while it is out.
    sums: np.ndarray  # A Fenwick tree over `held`. Its last entry is the total.


@jit
def _hold(urn: _Urn, item: int, weight: int) -> None:
    change, node = weight - urn.held[item], item + 1
    urn.held[item] = weight
    while node < len(urn.sums):
        urn.sums[node] += change
        node += node & -node


@jit
def _take(urn: _Urn, uniform: float) -> int:
    item, point, step = 0, int(uniform * urn.sums[-1]), len(urn.sums) // 2
    while step:
        below = urn.sums[item + step]
        passes = below <= point
        item, point, step = item + passes * step, point - passes * below, step // 2
    _hold(urn, item, 0)
    return item


@entry
def _draw(
    urn: _Urn, rows: np.ndarray, offsets: np.ndarray, uniforms: np.ndarray, codes: np.ndarray, left: np.ndarray
) -> None:
    """Fill each row of `codes` after its positive. `left` gets the weight that remains after each number of draws."""
    for item in range(len(urn.weights)):
        _hold(urn, item, urn.weights[item])
    for user in range(len(offsets) - 1):
        for index in range(offsets[user], offsets[user + 1]):
            _hold(urn, codes[rows[index], 0], 0)
        for index in range(offsets[user], offsets[user + 1]):
            row, drawn = rows[index], 0
            left[row, 0] = urn.sums[-1]
            while drawn + 1 < codes.shape[1] and urn.sums[-1] > 0:
                drawn += 1
                codes[row, drawn] = _take(urn, uniforms[row, drawn])
                left[row, drawn] = urn.sums[-1]
            for column in range(1, drawn + 1):
                _hold(urn, codes[row, column], urn.weights[codes[row, column]])
        for index in range(offsets[user], offsets[user + 1]):
            _hold(urn, codes[rows[index], 0], urn.weights[codes[rows[index], 0]])
