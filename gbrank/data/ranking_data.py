"""A dataset in memory."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gbrank.core.query_ids import Grouping
from gbrank.core.targets import SIDE_DATA, Targets, query_of_rows
from gbrank.data.schema import Encoded, Matrix, Schema


@dataclass(frozen=True, eq=False)
class RankingData:
    """Rows that lie query after query, in the order of each query's first row.

    `columns` holds other per-row data by role: weight, query_weight, propensity, position, sampling_probability,
    split_by, value and doc_id. `source_rows` gives each row's index in the file or array that it came from.
    """

    features: Matrix
    labels: np.ndarray
    qid: np.ndarray
    group: np.ndarray
    schema: Schema
    source_rows: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_rows(
        cls, features: Matrix, labels: np.ndarray, grouping: Grouping, schema: Schema, columns: dict[str, np.ndarray]
    ) -> "RankingData":
        qid, rows = np.repeat(grouping.ids, grouping.sizes), grouping.grouped(np.arange(len(labels)))
        columns = {role: grouping.grouped(values) for role, values in columns.items()}
        return cls(grouping.grouped(features), grouping.grouped(labels), qid, grouping.sizes, schema, rows, columns)

    def __repr__(self) -> str:
        return (
            f"RankingData({len(self.labels):,} rows, {len(self.group):,} queries, {len(self.feature_names):,} features)"
        )

    @property
    def feature_names(self) -> list[str]:
        return self.schema.names

    @property
    def table(self) -> Encoded:
        """The features with their names and categories, for `Ranker`."""
        return Encoded(self.features, self.schema)

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.group)])

    @property
    def query_ids(self) -> np.ndarray:
        return self.qid[self.offsets[:-1]]

    @cached_property
    def targets(self) -> Targets:
        side = {name: self.columns.get(name) for name in SIDE_DATA}
        return Targets.checked(self.labels, self.group, self._query_weights(), self.columns.get("weight"), **side)

    def take(self, queries: np.ndarray) -> "RankingData":
        """The queries where the mask is true."""
        return self._rows(np.repeat(queries, self.group), self.group[queries])

    def shuffled(self, seed: int) -> "RankingData":
        """Rows in random order within each query, so that no tie rule can read a label from the order."""
        queries = query_of_rows(self.group)
        return self._rows(np.lexsort((np.random.default_rng(seed).random(len(queries)), queries)), self.group)

    def with_columns(self, **changes: Any) -> "RankingData":
        """A copy with these roles replaced, or removed where None."""
        columns = {role: values for role, values in (self.columns | changes).items() if values is not None}
        return RankingData(self.features, self.labels, self.qid, self.group, self.schema, self.source_rows, columns)

    def _rows(self, rows: np.ndarray, group: np.ndarray) -> "RankingData":
        columns = {role: values[rows] for role, values in self.columns.items()}
        features, labels, qid, source_rows = (a[rows] for a in (self.features, self.labels, self.qid, self.source_rows))
        return RankingData(features, labels, qid, group, self.schema, source_rows, columns)

    def _query_weights(self) -> np.ndarray | None:
        per_row = self.columns.get("query_weight")
        if per_row is None:
            return None
        weights = per_row[self.offsets[:-1]]
        if len(mixed := np.flatnonzero(per_row != np.repeat(weights, self.group))):
            row = mixed[0]
            raise ValueError(f"Query {self.qid[row]} has two query weights: {per_row[row - 1]} and {per_row[row]}.")
        return weights
