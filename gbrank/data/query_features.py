"""Features relative to the query's other rows. Serving must compute them too, from the same candidates."""

from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import sparse

from gbrank.core.best_order import best_order
from gbrank.core.targets import Targets
from gbrank.data.schema import Encoded, Schema

QueryFeatures = Literal["zscore", "rank"]


def relative_sources(schema: Schema, kind: QueryFeatures | None) -> list[int]:
    """The features that get a relative column."""
    return [index for index, name in enumerate(schema.names) if name not in schema.categories] if kind else []


def with_query_features(table: Encoded, offsets: np.ndarray, kind: QueryFeatures) -> Encoded:
    """Append a column "NAME_zscore" or "NAME_rank" for each numeric feature of rows that lie query after query.

    The z-score uses the population deviation, and is 0 for a constant. The rank is (mean rank - 0.5) / count, rising.
    Missing values stay missing.
    """
    if sparse.issparse(table.matrix):
        raise ValueError("Query-relative features need a dense matrix.")
    names, sources = table.schema.names, relative_sources(table.schema, kind)
    added = [f"{names[index]}_{kind}" for index in sources]
    if taken := sorted(set(added) & set(names)):
        raise ValueError(f"query_features={kind!r} would add the column {taken[0]!r}, which the data already has.")
    matrix = np.empty((len(table.matrix), len(names) + len(added)), table.matrix.dtype, order="F")
    matrix[:, : len(names)] = table.matrix
    queries, relative = Targets(matrix[:, 0], offsets), _zscores if kind == "zscore" else _ranks
    for target, source in enumerate(sources, len(names)):
        values = matrix[:, source].astype(np.float64)
        present = values == values
        counts = queries.per_query(np.add, present.astype(np.float64)).clip(1)
        # Rounded to float32, so that the order of a sum cannot move a row across a threshold.
        matrix[:, target] = np.where(present, relative(queries, values, counts), np.nan).round(9).astype(np.float32)
    return Encoded(matrix, replace(table.schema, names=names + added))


def _zscores(queries: Targets, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    def mean(of: np.ndarray) -> np.ndarray:
        return queries.per_query(np.add, np.where(of == of, of, 0)) / counts

    centred = values - queries.per_row(mean(values))
    varies = queries.per_query(np.fmax, values) > queries.per_query(np.fmin, values)
    return centred / queries.per_row(np.where(varies, np.sqrt(mean(centred**2)), np.inf))


def _ranks(queries: Targets, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    starts, lowest = queries.per_row(queries.offsets[:-1]), np.fmin.reduce(values, initial=0)
    values = np.where(values == values, values, 2 * lowest - 1)  # Missing values come last.
    order = starts + best_order(queries, values)
    opens_tie = np.append(True, values[order][1:] != values[order][:-1])
    opens_tie[queries.offsets[:-1]] = True
    ties = np.append(np.flatnonzero(opens_tie), len(values))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat((ties[:-1] + ties[1:]) / 2, np.diff(ties)) - starts
    return 1 - ranks / queries.per_row(counts)
