"""A score's parts, by input column."""

from typing import Any

import numpy as np

from gbrank.data.query_features import relative_sources
from gbrank.data.schema import Matrix
from gbrank.hosts.registry import get_host, host_threads
from gbrank.model.model import Model

MAX_CELLS = 2**30
_BATCH_CELLS = 2**22


def explain(
    model: Model, table: Any, qid: Any = None, threads: int | None = None, init_score: Any = None
) -> np.ndarray:
    """The host's SHAP values for each of the model's columns, and then its expected score plus any `init_score`."""
    empty = np.empty((0, len(model.schema.names) + 1))
    parts = model.over_host_columns(lambda matrix: _by_column(model, matrix, threads), table, qid, empty)
    parts[:, -1] = model.with_init_score(parts[:, -1], init_score)
    return parts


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
