"""Tables of paired differences between rankings."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from gbrank.core.checks import as_ids, as_numbers, naming_rows
from gbrank.core.query_ids import Grouping
from gbrank.core.targets import Targets, offsets_of
from gbrank.metrics.evaluate import Evaluation, evaluate
from gbrank.metrics.significance import paired_rows

_FIGURES = dict.fromkeys(("value", "difference", "margin"), pl.Float64)


def compare(
    scores: Mapping[str, Any],
    labels: Any,
    qid: Any = None,
    metrics: str | Iterable[str] = ("ndcg@10",),
    *,
    by: Any = None,
    split_by: Any = None,
    group: Any = None,
    **options: Any,
) -> pl.DataFrame:
    """Compare rankings of the same rows with the first one, query by query.

    Parameters
    ----------
    scores : mapping
        From each model's name to its score for each row. The first model is the reference.
    labels, qid, metrics, group
        As in `evaluate`.
    by : array, optional
        Each row's segment, such as a country. It must be the same throughout a query.
    split_by : array, optional
        A key for each row, such as a user id. Queries that share one count as one observation in the margin.
    **options
        The other options of `evaluate`, such as `query_weights`, `propensity` and `gain`.

    Returns
    -------
    polars.DataFrame
        A row for each model and metric: `model`, `metric`, `value`, `difference` and `margin`. With `by`, there are
        such rows for each `segment`. `margin` is half the 95% interval of the difference, widened for the number of
        models but not of segments. The first model has no difference and no margin.

    Examples
    --------
    >>> import gbrank
    >>> scores = {"old": [0.2, 0.9, 0.4, 0.1], "new": [0.9, 0.2, 0.4, 0.1]}
    >>> table = gbrank.compare(scores, [1, 0, 1, 0], qid=["a", "a", "b", "b"], metrics="mrr")
    >>> table.select("model", "value", "difference").rows()
    [('old', 0.75, None), ('new', 1.0, 0.25)]
    """
    if not isinstance(scores, Mapping) or not scores:
        raise ValueError('scores must map each model\'s name to its scores, as in {"old": a, "new": b}.')
    metrics = [metrics] if isinstance(metrics, str) else list(metrics)
    if not metrics:
        raise ValueError("metrics must name at least one metric.")
    rows, results = len(as_numbers(labels, "labels")), {}
    for name, values in scores.items():
        checked = as_numbers(values, f"the scores of {name!r}", rows)
        results[name] = evaluate(checked, labels, qid, metrics, group=group, **options)
    grouping = Grouping.given(qid, group, rows)
    return differences(results, query_keys(by, grouping, "by"), query_keys(split_by, grouping, "split_by"))


def query_keys(values: Any, grouping: Grouping, name: str) -> Grouping | None:
    """The queries, grouped by a column that must not change within a query."""
    if values is None:
        return None
    rows = int(grouping.sizes.sum())
    keys = grouping.grouped(as_ids(values, rows, name))
    with naming_rows(grouping.order):
        return Grouping.of(Targets(np.empty(rows), offsets_of(grouping.sizes, rows)).shared(keys, name), name=name)


def differences(
    results: Mapping[str, Evaluation], segments: Grouping | None = None, units: Grouping | None = None
) -> pl.DataFrame:
    """The table of `compare`. Queries past those of the groupings had no row retrieved, and so have no key."""
    first, *_ = results.values()
    queries = np.arange(len(first.qid))
    clusters = queries if units is None else np.append(units.codes(), queries[units.sizes.sum() :])
    parts: list[tuple[Any, np.ndarray]] = [(None, queries)]
    if segments is not None:
        if "ece" in first:
            raise ValueError("ece cannot be split by segment, as its bins span all the rows. Use logloss.")
        *members, unretrieved = np.split(queries, np.cumsum(segments.sizes))
        order = segments.grouped(queries)
        parts = [(key, order[part]) for key, part in zip(segments.ids.tolist(), members, strict=True)]
        parts += [(None, unretrieved)] * bool(len(unretrieved))
    rows, keys = [], []
    for metric in first:
        weights = np.max([result.weights[metric] for result in results.values()], axis=0)
        for key, part in parts:
            values = {name: result.per_query[metric][part] for name, result in results.items()}
            codes = np.unique(clusters[part], return_inverse=True)[1]
            for name, figures in paired_rows(values, next(iter(values)), weights[part], codes).items():
                rows.append({"model": str(name), "metric": metric, **figures})
                keys.append(key)
    table = pl.DataFrame(rows, {"model": pl.String, "metric": pl.String, **_FIGURES})
    return table if segments is None else table.insert_column(2, pl.Series("segment", keys, strict=False))
