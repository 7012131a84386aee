"""Slates of one positive and sampled negatives, for `Softmax` with the LogQ correction."""

from typing import Any, Literal, NamedTuple

import numpy as np

from gbrank.core.checks import as_ids, check_choice, check_count
from gbrank.core.query_ids import Grouping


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

    Draws are with replacement, from all the items seen. A user who has them all gets slates without negatives.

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
        is the q that makes the LogQ correction exact. In a large catalog, it is close to the item's chance in a draw.

    Examples
    --------
    >>> import gbrank
    >>> slates = gbrank.sample_negatives(["ann", "bob"], ["hat", "shoe"], negatives=2)
    >>> slates.qid.tolist(), slates.labels.tolist()
    ([0, 0, 0, 1, 1, 1], [1.0, 0.0, 0.0, 1.0, 0.0, 0.0])
    >>> slates.items.tolist()
    ['hat', 'shoe', 'shoe', 'shoe', 'hat', 'hat']
    """
    check_count("negatives", negatives)
    check_choice("by", by, ("popularity", "uniform"))
    catalog = Grouping.of(items, name="items")
    positives, rng = catalog.codes(), np.random.default_rng(seed)
    users = as_ids(users, len(positives), "users")
    weights = catalog.sizes if by == "popularity" else np.ones(len(catalog.sizes), np.int64)
    drawn, unknown = _draw_unknown(Grouping.of(users, name="users").codes(), positives, weights, negatives, rng)
    # LogQ is exact if every item of a slate could have been its positive, under one rule for drawing. So a draw may
    # hit the positive, though not all of them. A hit adds to the positive's row, and a negative's copy takes its place.
    pool = (unknown + weights[positives])[:, None]
    misses = _misses(weights[positives] / pool[:, 0], negatives, rng)[:, None]
    sources = np.arange(negatives) % misses
    codes = np.column_stack([positives, np.take_along_axis(drawn, sources, 1)])
    chances = weights[codes] / pool
    q = chances * np.where(chances < 1, 1 - chances**negatives, 1)  # The chance that not all hit differs by item.
    q *= np.column_stack([1 / (1 + negatives - misses), (negatives - 1 - sources) // misses + 1])
    q /= q.max(axis=1, keepdims=True).clip(1)  # Only ratios within a slate matter.
    qid, column = np.nonzero((unknown > 0)[:, None] | (np.arange(negatives + 1) == 0))
    labels = (column == 0).astype(np.float32)
    return SampledSlates(qid, users[qid], catalog.ids[codes[qid, column]], labels, q[qid, column])


def _draw_unknown(
    users: np.ndarray, items: np.ndarray, weights: np.ndarray, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each interaction, draws among the items that its user lacks, and the total weight of those.

    The items lie end to end on a line. A draw is a point on it once the user's items are cut out, so none is rejected.
    """
    line, starts = np.repeat(np.arange(len(weights)), weights), np.cumsum(weights) - weights
    owners, known = np.divmod(np.unique(users * len(weights) + items), len(weights))
    cut, firsts = np.append(0, np.cumsum(weights[known])), np.searchsorted(owners, np.arange(owners[-1] + 2))
    cut_before = cut[firsts]  # By earlier users.
    unknown = (len(line) - np.diff(cut_before))[users]
    cuts_at = owners * (len(line) + 1) + starts[known] - (cut[:-1] - cut_before[owners])
    points = rng.integers(unknown.clip(1)[:, None], size=(len(users), draws))
    passed = np.searchsorted(cuts_at, points + (users * (len(line) + 1))[:, None], "right")
    return line.take(points + cut[passed] - cut_before[users, None], mode="clip"), unknown


def _misses(hit: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """How many of the draws miss, given that one does."""
    hit = hit.clip(max=1 - 1e-12)
    before_first = (np.log1p(-rng.random(len(hit)) * (1 - hit**draws)) / np.log(hit)).astype(np.int64)
    return 1 + rng.binomial((draws - 1 - before_first).clip(0), 1 - hit)
