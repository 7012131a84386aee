"""Everything but the features that a loss or a metric knows about a dataset, checked once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from gbrank.core.checks import as_numbers, require
from gbrank.core.gains import Gain, gains_of
from gbrank.core.roles import checked_side

MAX_QUERY_ROWS = 2**26
MAX_PROPENSITY_RATIO = 100  # Lower propensities are clipped, or one lucky click would outweigh all the others.
HIGHEST_PROPENSITY = "highest_propensity"  # Side data of a part of a table: the whole table's, for each row.
_CHUNK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Targets:
    """Labels and side data of rows that lie query after query. Query q is rows `offsets[q] : offsets[q + 1]`.

    `side` holds an array for each role that was given: `query_weight` by query, and the others by row.
    """

    labels: np.ndarray
    offsets: np.ndarray
    side: dict[str, np.ndarray] = field(default_factory=dict)
    label_columns: dict[str, np.ndarray] | None = None  # Where there are several labels. `labels` is then the first.

    @classmethod
    def checked(cls, labels: Any, group: Any, **side: Any) -> "Targets":
        labels = as_numbers(labels, "labels")
        offsets = offsets_of(group, len(labels))
        return cls(labels, offsets, checked_side(side, len(labels), len(offsets) - 1))

    def replacing(self, **side: np.ndarray | None) -> "Targets":
        """A copy with these roles replaced, or removed where None."""
        return replace(self, side={role: values for role, values in (self.side | side).items() if values is not None})

    def take(self, queries: np.ndarray | slice, rows: np.ndarray | slice) -> "Targets":
        """Some queries, and their rows."""
        side = {role: values[queries if role == "query_weight" else rows] for role, values in self.side.items()}
        columns = self.label_columns and {name: values[rows] for name, values in self.label_columns.items()}
        return Targets(self.labels[rows], np.append(0, np.cumsum(self.sizes[queries])), side, columns or None)

    def of_label(self, name: str) -> "Targets":
        assert self.label_columns is not None
        return Targets(self.label_columns[name], self.offsets, self.side)

    @property
    def highest_label(self) -> float:
        return max(float(values.max()) for values in (self.label_columns or {"": self.labels}).values())

    @property
    def query_weights(self) -> np.ndarray | None:
        return self.side.get("query_weight")

    @property
    def propensity(self) -> np.ndarray | None:
        return self.side.get("propensity")

    @property
    def sampling_probability(self) -> np.ndarray | None:
        return self.side.get("sampling_probability")

    @cached_property
    def query_times(self) -> np.ndarray | None:
        """Each query's earliest row's time."""
        return self.per_query(np.minimum, self.side["time"]) if "time" in self.side else None

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def longest(self) -> int:
        return int(self.sizes.max())

    @cached_property
    def chunks(self) -> np.ndarray:
        """Query indices that cut the rows into threads' tasks of similar size."""
        firsts = np.searchsorted(self.offsets, np.arange(0, self.offsets[-1], _CHUNK_ROWS))
        return np.unique(np.append(firsts, len(self.sizes)))

    @cached_property
    def relevance(self) -> np.ndarray:
        """1 where the label is above 0. Shared, like `gains`, so never change it in place."""
        require(self.labels >= 0, self.labels, "labels", "0 or more")
        return (self.labels > 0).astype(np.float64)

    @cached_property
    def gains(self) -> Callable[[Gain], np.ndarray]:
        return cache(partial(gains_of, self.labels))

    def per_query(self, reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        return reduction.reduceat(values, self.offsets[:-1])

    def per_row(self, query_values: np.ndarray) -> np.ndarray:
        return np.repeat(query_values, self.sizes)

    def shared(self, values: np.ndarray, name: str) -> np.ndarray:
        """Each query's value, from a column that must not change within a query."""
        firsts = values[self.offsets[:-1]]
        require(values == self.per_row(firsts), values, name, "the same in all rows of a query")
        return firsts

    def varies(self, values: np.ndarray) -> np.ndarray:
        """For each query, whether it holds two different values."""
        return self.per_query(np.maximum, values) > self.per_query(np.minimum, values)

    def weights(self) -> np.ndarray | None:
        """Each row's weight times its query's, or None if there are neither."""
        factors = [self.side["weight"]] if "weight" in self.side else []
        if self.query_weights is not None:
            factors.append(self.per_row(self.query_weights))
        return np.prod(factors, axis=0) if factors else None

    def debiased(self, values: np.ndarray) -> np.ndarray:
        """`values` over each row's propensity: on average, what they would be had every row been examined."""
        if self.propensity is None:
            return values
        highest = self.side.get(HIGHEST_PROPENSITY, self.propensity).max()
        return values / np.maximum(self.propensity, highest / MAX_PROPENSITY_RATIO)


def query_of_rows(sizes: np.ndarray) -> np.ndarray:
    """Each row's query index."""
    return np.repeat(np.arange(len(sizes)), sizes)


def offsets_of(group: Any, rows: int) -> np.ndarray:
    if rows == 0:
        raise ValueError("There are no rows.")
    if group is None:
        raise ValueError("The data has no query groups. Give the queries' sizes as group=, or their ids as qid=.")
    sizes = as_numbers(np.asarray(group, np.float64), "group sizes", unit="query")
    good = (sizes >= 1) & (sizes <= MAX_QUERY_ROWS) & (sizes == np.floor(sizes))
    require(good, np.asarray(group), "group sizes", f"whole numbers from 1 to {MAX_QUERY_ROWS:,}", "query")
    if sizes.sum() != rows:
        raise ValueError(f"The group sizes add up to {sizes.sum():.0f}, but there are {rows} rows.")
    return np.concatenate([[0], np.cumsum(sizes.astype(np.int64))])
