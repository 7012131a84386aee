"""Seeded synthetic ranking data, for demos, tests and benchmarks."""

import numpy as np

from gbrank.core.checks import check_count
from gbrank.core.query_ids import Grouping
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Schema
from gbrank.data.synthetic_ids import ID_COLUMNS, MAX_ITEMS, draw_ids

_GRADE_SHARES = (0.52, 0.84, 0.97, 0.99)  # Cumulative, as in MSLR-WEB.
_STRUCTURED = 12
_MAX_CELLS = 2**31
_FIRST_DAY, _MAX_DAYS, _DAY_SECONDS = np.datetime64("2026-01-01", "s"), 36_500, 86_400


def synthetic(
    queries: int = 500,
    rows_per_query: tuple[int, int] = (10, 40),
    features: int = 20,
    seed: int = 0,
    *,
    items: int | None = None,
    days: int | None = None,
) -> RankingData:
    """Make synthetic ranking data, with grades 0 to 4 in the shares of MSLR-WEB.

    The grades come from smooth effects, steps and interactions of up to 12 features, weak linear effects of any further
    ones, a query effect and noise.

    Parameters
    ----------
    queries : int, default 500
        The number of queries.
    rows_per_query : (int, int), default (10, 40)
        The least and the most rows of a query.
    features : int, default 20
        The number of features. Rows times features may reach 2^31.
    seed : int, default 0
        For the rows and the noise. The true function is the same for every seed, so another seed gives a test set.
    items : int, optional
        Adds the id columns user, item and shop, for a catalogue of this many items: from four times the most rows of a
        query up to 2^24. There is a user for every 2 items, and a shop for every 50. Each id has a hidden effect on the
        grades. Popularity follows Zipf's law, and a fifth of the items appear only in later queries.
    days : int, optional
        Gives the queries rising times over this many days from 1 January 2026, as `columns["time"]`.

    Returns
    -------
    RankingData
        With standard normal features named f1, f2 and so on.

    Examples
    --------
    >>> import gbrank
    >>> gbrank.synthetic(queries=50, rows_per_query=(8, 8), features=3)
    RankingData(400 rows, 50 queries, 3 features)
    >>> log = gbrank.synthetic(queries=50, features=2, items=500, days=30)
    >>> log.feature_names, list(log.columns)
    (['f1', 'f2', 'user', 'item', 'shop'], ['time'])
    """
    if np.shape(rows_per_query) != (2,):
        raise ValueError(f"rows_per_query must be a pair, (least, most), got {rows_per_query!r}.")
    low, high = rows_per_query
    check_count("queries", queries)
    check_count("features", features)
    check_count("The least rows_per_query", low)
    check_count("The most rows_per_query", high, low)
    check_count("queries x rows x features", queries * (low + high) // 2 * features, 1, _MAX_CELLS)
    if items is not None:
        check_count("items", items, 4 * high, MAX_ITEMS)
    if days is not None:
        check_count("days", days, 1, _MAX_DAYS)
    names = [f"f{index + 1}" for index in range(features)] + ([] if items is None else ID_COLUMNS)
    rng = np.random.default_rng(seed)
    sizes = rng.integers(low, high + 1, queries)
    matrix = rng.standard_normal((sizes.sum(), len(names)), np.float32)
    x = [matrix[:, index] if index < features else 0.0 for index in range(_STRUCTURED)]
    smooth = 0.7 * x[0] + 0.6 * np.sin(2 * x[1]) + 0.5 * np.tanh(2 * x[2]) - 0.25 * x[3] ** 2
    steps = 0.8 * (x[4] > 0.7) - 0.7 * (np.abs(x[5]) < 0.3) + 1.5 * (x[6] > 2.2)
    interactions = 0.4 * x[0] * x[7] + 0.9 * ((x[8] > 0) & (x[9] > 0.5)) + 0.5 * np.where(x[10] > 0, x[11], -x[11])
    weak = matrix[:, _STRUCTURED:features] @ (0.2 / np.arange(1, features - _STRUCTURED + 1)).astype(np.float32)
    noise = np.repeat(rng.normal(0, 0.5, queries), sizes) + rng.normal(0, 1, len(matrix))
    relevance = smooth + steps + interactions + weak + noise
    categories: dict[str, list[str]] = {}
    if items is not None:
        matrix[:, features:], categories, effects = draw_ids(rng, items, sizes, matrix[:, 0])
        relevance += effects
    columns = {}
    if days is not None:
        columns["time"] = np.repeat(_FIRST_DAY + np.sort(rng.integers(0, days * _DAY_SECONDS, queries)), sizes)
    labels = np.digitize(relevance, np.quantile(relevance, _GRADE_SHARES)).astype(np.float32)
    schema = Schema(names, categories)
    return RankingData.from_rows(matrix, labels, Grouping(np.arange(queries), sizes, None), schema, columns)
