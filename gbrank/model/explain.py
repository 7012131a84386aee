"""A score's parts, by input column."""

from typing import Any

import numpy as np

from gbrank.core.query_ids import Grouping
from gbrank.core.targets import offsets_of
from gbrank.data.query_features import relative_sources, with_query_features
from gbrank.data.schema import Encoded, Matrix
from gbrank.hosts.registry import get_host, host_threads
from gbrank.model.model import Model

MAX_CELLS = 2**30
_BATCH_CELLS = 2**22


def explain(model: Model, table: Any, qid: Any = None, threads: int | None = None) -> np.ndarray:
    """The host's SHAP values for each of the model's columns, and then its expected score."""
    matrix = model.schema.encode(table)
    if model.query_features is None or matrix.shape[0] == 0:
        return _by_column(model, matrix, threads)
    if qid is None:
        raise ValueError("This model uses query-relative features, so explaining needs qid=.")
    grouping = Grouping.of(qid, matrix.shape[0])
    grouped, offsets = Encoded(grouping.grouped(matrix), model.schema), offsets_of(grouping.sizes, matrix.shape[0])
    matrix = with_query_features(grouped, offsets, model.query_features).matrix
    return grouping.ungrouped(_by_column(model, matrix, threads))


def _by_column(model: Model, matrix: Matrix, threads: int | None) -> np.ndarray:
    rows, width = matrix.shape[0], len(model.schema.names)
    if rows * (width + 1) > MAX_CELLS:
        raise ValueError(
            f"Explaining {rows:,} rows of {width:,} features passes the limit of {MAX_CELLS:,} values. "
            "Explain fewer rows at a time."
        )
    parts, step = np.empty((rows, width + 1)), max(1, _BATCH_CELLS // matrix.shape[1])
    for batch in (slice(start, start + step) for start in range(0, rows, step)):
        values = get_host(model.host).contributions(model.booster, matrix[batch], host_threads(threads))
        parts[batch, :width], parts[batch, -1] = values[:, :width], values[:, -1]
        parts[batch, relative_sources(model.schema, model.query_features)] += values[:, width:-1]
    return parts
