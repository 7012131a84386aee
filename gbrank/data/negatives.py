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
    """For each (user, item) interaction, that item and `negatives` others drawn from all the items seen.

    Draws are with replacement and may hit the positive: the correction is exact for just this scheme.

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
        the interaction's index. Each slate starts with its positive, whose label is 1.

    Examples
    --------
    >>> import gbrank
    >>> slates = gbrank.sample_negatives(["ann", "bob"], ["hat", "shoe"], negatives=2)
    >>> slates.qid.tolist(), slates.labels.tolist()
    ([0, 0, 0, 1, 1, 1], [1.0, 0.0, 0.0, 1.0, 0.0, 0.0])
    >>> slates.items[::3].tolist(), slates.sampling_probability[::3].tolist()
    (['hat', 'shoe'], [0.5, 0.5])
    """
    check_count("negatives", negatives)
    check_choice("by", by, ("popularity", "uniform"))
    catalog = Grouping.of(items, name="items")
    positives, slate = catalog.codes(), negatives + 1
    users = as_ids(users, len(positives), "users")
    weights = catalog.sizes if by == "popularity" else np.ones(len(catalog.sizes))
    chances = weights / weights.sum()
    drawn = np.random.default_rng(seed).choice(len(chances), (len(positives), negatives), p=chances)
    codes, qid = np.column_stack([positives, drawn]).ravel(), np.repeat(np.arange(len(positives)), slate)
    labels = (np.arange(len(codes)) % slate == 0).astype(np.float32)
    return SampledSlates(qid, users[qid], catalog.ids[codes], labels, chances[codes])
