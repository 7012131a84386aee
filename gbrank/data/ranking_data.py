"""A dataset in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gbrank.core.checks import naming_rows
from gbrank.core.query_ids import Grouping
from gbrank.core.roles import ROLES, refuse_conflicts
from gbrank.core.targets import Targets, query_of_rows
from gbrank.data.folds import split_units
from gbrank.data.repeats import repeated_slates
from gbrank.data.schema import Encoded, Matrix, Schema


@dataclass(frozen=True, eq=False)
class RankingData:
    """Rows that lie query after query, in the order of each query's first row.

    `read`, `synthetic` and `simulate_clicks` make one. It also has `labels`, `group` (the queries' sizes), `table` (the
    features with their names and categories, for `Ranker`) and `columns` (other per-row data, by role).

    Parameters
    ----------
    features : array or sparse matrix
        A row for each item. A categorical column holds codes.
    schema : Schema
        The features' names and categories.
    targets : Targets
        The labels and side data, checked.
    qid : array
        Each row's query id.
    source_rows : array
        Each row's index in the file or array that it came from.
    roles : dict
        The name of the file's column that took each role.

    Examples
    --------
    >>> import gbrank
    >>> data = gbrank.synthetic(queries=3, rows_per_query=(4, 4), features=2)
    >>> data.features.shape, data.group.tolist()
    ((12, 2), [4, 4, 4])
    """

    features: Matrix
    schema: Schema
    targets: Targets
    qid: np.ndarray
    source_rows: np.ndarray
    roles: dict[str, str] = field(default_factory=dict)

    @classmethod
    def grouped(cls, features: Matrix, schema: Schema, targets: Targets, grouping: Grouping) -> "RankingData":
        """From features in the caller's order, and targets that are grouped already."""
        qid, rows = np.repeat(grouping.ids, grouping.sizes), grouping.grouped(np.arange(len(targets.labels)))
        return cls(grouping.grouped(features), schema, targets, qid, rows)

    @classmethod
    def from_rows(
        cls,
        features: Matrix,
        labels: np.ndarray | dict[str, np.ndarray],
        grouping: Grouping,
        schema: Schema,
        columns: dict[str, np.ndarray],
        roles: dict[str, str] | None = None,
    ) -> "RankingData":
        """From a reader's columns, each of whose values keeps its role's rule."""
        refuse_conflicts(columns)
        targets = grouping.checked_targets(labels, {})
        data = replace(cls.grouped(features, schema, targets, grouping), roles=roles or {})
        return data.with_columns(**{role: grouping.grouped(values) for role, values in columns.items()})

    @classmethod
    def joined(cls, parts: Sequence["RankingData"]) -> "RankingData":
        """The queries of parts that have one schema, and dense features."""
        if len(parts) == 1:
            return parts[0]

        def join(dicts: list[Any]) -> dict[str, np.ndarray]:
            return {key: np.concatenate([one[key] for one in dicts]) for key in dicts[0] or ()}

        names = ("features", "labels", "group", "qid", "source_rows")
        features, labels, sizes, qid, rows = (np.concatenate([getattr(one, name) for one in parts]) for name in names)
        side, columns = join([one.targets.side for one in parts]), join([one.targets.label_columns for one in parts])
        targets = Targets(labels, np.append(0, np.cumsum(sizes)), side, columns or None)
        return cls(features, parts[0].schema, targets, qid, rows, parts[0].roles)

    def __repr__(self) -> str:
        return (
            f"RankingData({len(self.labels):,} rows, {len(self.group):,} queries, {len(self.feature_names):,} features)"
        )

    @property
    def labels(self) -> np.ndarray:
        return self.targets.labels

    @property
    def group(self) -> np.ndarray:
        return self.targets.sizes

    @property
    def offsets(self) -> np.ndarray:
        return self.targets.offsets

    @property
    def query_ids(self) -> np.ndarray:
        return self.qid[self.offsets[:-1]]

    @property
    def feature_names(self) -> list[str]:
        return self.schema.names

    @property
    def table(self) -> Encoded:
        return Encoded(self.features, self.schema)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        side = self.targets.side
        return {role: self.targets.per_row(side[role]) if role == "query_weight" else side[role] for role in side}

    @cached_property
    def units(self) -> np.ndarray:
        """A code for each query, shared by slates of one query: by `split_by`, or else by holding the same rows."""
        if "split_by" in self.targets.side:
            return split_units(self.offsets, self.targets.side["split_by"])
        return repeated_slates(self.features, self.offsets)

    def take(self, queries: np.ndarray) -> "RankingData":
        """The queries where the mask is true."""
        return self._part(queries, np.repeat(queries, self.group))

    def shuffled(self, seed: int) -> "RankingData":
        """Rows in random order within each query, so that no tie rule can read a label from the order."""
        queries = query_of_rows(self.group)
        return self._part(slice(None), np.lexsort((np.random.default_rng(seed).random(len(queries)), queries)))

    def with_columns(self, **changes: Any) -> "RankingData":
        """A copy with these roles replaced by a value for each row, or removed where None."""
        for role, values in changes.items():
            if role == "query_weight" and values is not None:
                with naming_rows(self.source_rows):
                    changes[role] = self.targets.shared(values, "The query weight")
            elif values is not None and ROLES[role].dtype:
                changes[role] = values.astype(ROLES[role].dtype, copy=False)
        return replace(self, targets=self.targets.replacing(**changes))

    def _part(self, queries: np.ndarray | slice, rows: np.ndarray) -> "RankingData":
        features, qid, source_rows = (values[rows] for values in (self.features, self.qid, self.source_rows))
        return RankingData(features, self.schema, self.targets.take(queries, rows), qid, source_rows, self.roles)
