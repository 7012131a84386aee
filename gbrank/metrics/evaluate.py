"""The one evaluator."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gbrank.core.checks import as_ids, as_numbers, check_positive, naming_rows, require
from gbrank.core.gains import Gain
from gbrank.core.query_ids import Grouping
from gbrank.core.targets import Targets
from gbrank.metrics.base import Empty, as_metric
from gbrank.simd.threads import Team


class Evaluation(dict[str, float]):
    """Each metric's mean, by name.

    `per_query[name]` and `weights[name]` follow `qid`. A query that is left out has the value NaN, and
    `skipped[name]` counts them.
    """

    def __init__(self, qid: np.ndarray) -> None:
        super().__init__()
        self.qid = qid
        self.per_query: dict[str, np.ndarray] = {}
        self.weights: dict[str, np.ndarray] = {}
        self.skipped: dict[str, int] = {}


def evaluate(
    scores: Any,
    labels: Any,
    qid: Any = None,
    metrics: str | Iterable[str] = ("ndcg@10",),
    *,
    group: Any = None,
    query_weights: Any = None,
    propensity: Any = None,
    missed: tuple[Any, Any] | None = None,
    gain: Gain = "exponential",
    empty: Empty = "skip",
    max_label: float = 4,
    least_relevant: float | None = None,
) -> Evaluation:
    """Measure rankings. Rows may come in any order, and tied scores are averaged over their orders.

    Parameters
    ----------
    scores : array
        Each row's score; a higher one ranks first. For "logloss" and "ece", its probability.
    labels : array
        Each row's grade, 0 or more. A row is relevant if its label is above 0.
    qid : array, optional
        Each row's query id. Give this or `group`.
    metrics : str or list of str, default "ndcg@10"
        Of "dcg", "ndcg", "map", "map_cut", "mrr", "err", "precision" and "recall", each with an optional cut-off such
        as "@5"; and "auc", "logloss" and "ece".
    group : array, optional
        The queries' sizes, for rows that lie query after query.
    query_weights : mapping or array, optional
        A mapping from id to weight, or a weight for each query in the order of their first rows.
    propensity : array, optional
        Each row's chance of being examined, to debias clicks.
    missed : (labels, qid), optional
        Judged rows that retrieval did not return. Without them, metrics are relative to the given rows.
    gain : {"exponential", "linear"}, default "exponential"
        What a row is worth: 2^label - 1, or its label.
    empty : {"skip", "zero", "one"}, default "skip"
        Whether a query with no relevant row is left out, or scores 0 or 1.
    max_label : float, default 4
        The top grade, for ERR.
    least_relevant : float, optional
        The lowest label that counts as relevant. DCG, NDCG and ERR still use every grade.

    Returns
    -------
    Evaluation
        A dict of each metric's mean. Its `per_query[name]` and `weights[name]` follow its `qid`, and `skipped[name]`
        counts the queries that were left out.

    Examples
    --------
    >>> import gbrank
    >>> result = gbrank.evaluate([0.9, 0.2, 0.4, 0.1], [1, 0, 0, 1], qid=["a", "a", "b", "b"], metrics="mrr")
    >>> result["mrr"], result.per_query["mrr"].tolist()
    (0.75, [1.0, 0.5])
    """
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    chosen = {name: as_metric(name, gain, empty, max_label) for name in names}
    labels = as_numbers(labels, "labels")
    require(labels >= 0, labels, "labels", "0 or more")
    scores = as_numbers(scores, "scores", len(labels)).astype(np.float64, copy=False)
    grouping = everything = Grouping.given(qid, group, len(labels))
    targets = grouping.targets(labels, query_weight=query_weights if missed is None else None, propensity=propensity)
    judged = None
    if missed is not None:
        if propensity is not None or any(metric.takes_probabilities for metric in chosen.values()):
            raise ValueError("missed= is for ranking metrics on judged labels: leave out propensity=, logloss and ece.")
        everything, judged = _with_missed(grouping, targets, missed, query_weights)
    binary = targets, judged
    if least_relevant is not None:
        check_positive("least_relevant", least_relevant)
        binary = _binary(targets, least_relevant), judged and _binary(judged, least_relevant)
    result, grouped_scores = Evaluation(everything.ids), grouping.grouped(scores)
    for name, metric in chosen.items():
        if metric.takes_probabilities:
            require((scores >= 0) & (scores <= 1), scores, "scores", f"probabilities for {name}, as from predict_proba")
        with naming_rows(grouping.order if missed is None else None):
            scorer = metric.bind(targets, judged) if metric.graded else metric.bind(*binary)
        values = result.per_query[name] = scorer.per_query(grouped_scores, Team.of())
        result[name], result.weights[name] = scorer.mean(values), scorer.weights
        result.skipped[name] = int(np.isnan(values).sum())
    return result


def _binary(targets: Targets, least_relevant: float) -> Targets:
    return replace(targets, labels=(targets.labels >= least_relevant).astype(np.float64))


def _with_missed(
    grouping: Grouping, targets: Targets, missed: tuple[Any, Any], query_weights: Mapping[Any, float] | Any
) -> tuple[Grouping, Targets]:
    labels = as_numbers(missed[0], "the missed labels")
    require(labels >= 0, labels, "the missed labels", "0 or more")
    ids = as_ids(missed[1], len(labels), "the missed qid").astype(object) if len(labels) else np.empty(0, object)
    if len(labels) and isinstance(ids[0], str) != isinstance(grouping.ids[0], str):
        raise ValueError(f"The missed qid {ids[0]!r} and the qid {grouping.ids[0]!r} must both be text, or neither.")
    everything = Grouping.of(np.concatenate([targets.per_row(grouping.ids.astype(object)), ids]))
    return everything, everything.targets(np.concatenate([targets.labels, labels]), query_weight=query_weights)
