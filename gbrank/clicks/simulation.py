"""Synthetic clicks over any labelled set."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbrank.clicks.exploration import Slates, epsilon_greedy
from gbrank.core.checks import as_numbers, check_count
from gbrank.core.gains import gains_of
from gbrank.core.targets import Targets, query_of_rows
from gbrank.data.ranking_data import RankingData


def simulate_clicks(
    data: RankingData,
    scores: Any,
    *,
    sessions: int = 10,
    size: int = 20,
    bias: float = 1.0,
    noise: float = 0.1,
    policy: Callable[..., Slates] | None = None,
    seed: int = 0,
) -> RankingData:
    """Show each query's top rows in several slates, and draw synthetic clicks.

    A row is examined with chance position^-bias, and then clicked with chance noise + (1 - noise) x its gain over the
    highest gain.

    Parameters
    ----------
    data : RankingData
        Queries with graded labels.
    scores : array
        A score for each row of `data`, from the ranker that chooses what is shown.
    sessions : int, default 10
        The slates for each query.
    size : int, default 20
        The positions of a slate, up to 100.
    bias : float, default 1.0
        How fast attention falls with position, from 0 to 10.
    noise : float, default 0.1
        The chance that an examined row with the label 0 is clicked.
    policy : callable, optional
        `plackett_luce` or `epsilon_greedy`, perhaps through functools.partial. By default the best rows are shown.
    seed : int, default 0
        For the slates and the clicks.

    Returns
    -------
    RankingData
        A query for each slate, in display order, with clicks as labels. Its `columns` hold position, propensity and,
        as split_by, the original query id. Its `source_rows` index the rows of `data`. Under a policy, a slate ends
        with the candidates that could have been shown and were not, at position 0: the policy's propensities are right
        only for the full list.

    Examples
    --------
    >>> import gbrank
    >>> data = gbrank.synthetic(queries=5)
    >>> log = gbrank.simulate_clicks(data, data.features[:, 0], sessions=3, size=4)
    >>> len(log.group), log.columns["propensity"][:4].round(2).tolist()
    (15, [1.0, 0.5, 0.33, 0.25])
    """
    check_count("sessions", sessions)
    if not (0 <= noise < 1 and 0 <= bias <= 10):
        raise ValueError(f"noise must be from 0 to below 1, and bias from 0 to 10, got {noise!r} and {bias!r}.")
    scores, gains = as_numbers(scores, "scores", len(data.labels)), gains_of(data.labels, "exponential")
    appeal = noise + (1 - noise) * gains / (gains.max() or 1)
    rng, looks = np.random.default_rng(seed), np.arange(1.0, size + 1) ** -bias
    queries, parts = query_of_rows(data.group), []
    for session in range(sessions):
        options: dict[str, Any] = {"size": size, "examination": looks, "seed": rng}
        slates = policy(scores, queries, **options) if policy else epsilon_greedy(scores, queries, epsilon=0, **options)
        rows = np.flatnonzero(slates.propensity > 0)
        rows = rows[np.lexsort((slates.position[rows], ~slates.shown[rows], queries[rows]))]
        parts.append((rows, session * len(data.group) + queries[rows], slates.position[rows], slates.propensity[rows]))
    rows, slate, position, propensity = map(np.concatenate, zip(*parts, strict=True))
    clicks = (rng.random(len(rows)) < np.append(0, looks)[position] * appeal[rows]).astype(np.float32)
    columns = {"position": position, "propensity": propensity, "split_by": data.qid[rows]}
    targets = Targets(clicks, np.append(0, np.cumsum(np.bincount(slate))), columns)
    return RankingData(data.features[rows], data.schema, targets, slate, rows)
