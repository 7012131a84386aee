"""Everything but the features that a loss or a metric knows about a dataset, checked once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from gbrank.core.checks import as_numbers, require
from gbrank.core.gains import Gain, gains_of

MAX_QUERY_ROWS = 2**26
MAX_PROPENSITY_RATIO = 100  # Lower propensities are clipped, or one lucky click would outweigh all the others.
SIDE_DATA = ("propensity", "position", "sampling_probability")

_CHUNK_ROWS = 4096
_NOT_NEGATIVE = "0 or more", lambda values: values >= 0
_CHANCE = "above 0 and at most 1", lambda values: (values > 0) & (values <= 1)
RULES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "weight": _NOT_NEGATIVE,
    "query_weight": _NOT_NEGATIVE,
    "value": _NOT_NEGATIVE,
    "propensity": _CHANCE,
    "sampling_probability": _CHANCE,
    "position": ("a whole number, 0 or more", lambda values: (values >= 0) & (values < 2**31) & (values % 1 == 0)),
}


@dataclass(frozen=True, eq=False)
class Targets:
    """Labels and side data of rows that lie query after query. Query q is rows `offsets[q] : offsets[q + 1]`."""

    labels: np.ndarray
    offsets: np.ndarray
    query_weights: np.ndarray | None = None
    row_weights: np.ndarray | None = None
    propensity: np.ndarray | None = None
    position: np.ndarray | None = None
    sampling_probability: np.ndarray | None = None

    @classmethod
    def checked(
        cls, labels: Any, group: Any, query_weights: Any = None, row_weights: Any = None, **side: Any
    ) -> "Targets":
        labels = as_numbers(labels, "labels")
        offsets = offsets_of(group, len(labels))
        if query_weights is not None:
            query_weights = as_weights(query_weights, "query_weights", len(offsets) - 1, "query")
        if row_weights is not None:
            row_weights = as_weights(row_weights, "row weights", len(labels), "row")
        return cls(labels, offsets, query_weights, row_weights, **checked_side_data(side, len(labels)))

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

    def varies(self, values: np.ndarray) -> np.ndarray:
        """For each query, whether it holds two different values."""
        return self.per_query(np.maximum, values) > self.per_query(np.minimum, values)

    def weights(self) -> np.ndarray | None:
        """Each row's weight times its query's, or None if there are neither."""
        factors = [] if self.row_weights is None else [self.row_weights]
        if self.query_weights is not None:
            factors.append(self.per_row(self.query_weights))
        return np.prod(factors, axis=0) if factors else None

    def debiased(self, values: np.ndarray) -> np.ndarray:
        """`values` over each row's propensity: on average, what they would be had every row been examined."""
        if self.propensity is None:
            return values
        return values / np.maximum(self.propensity, self.propensity.max() / MAX_PROPENSITY_RATIO)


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


def as_role(role: str, values: Any, name: str, length: int | None, unit: str = "row") -> np.ndarray:
    """`values` as finite numbers that keep the rule for `role`."""
    numbers, (rule, holds) = as_numbers(values, name, length, unit), RULES[role]
    require(holds(numbers), numbers, name, rule, unit)
    return numbers.astype(np.int32) if role == "position" else numbers


def as_weights(values: Any, name: str, length: int, unit: str) -> np.ndarray:
    weights = as_role("weight", values, name, length, unit)
    if not weights.any():
        raise ValueError(f"{name} are all 0.")
    return weights


def checked_side_data(side: dict[str, Any], rows: int | None) -> dict[str, np.ndarray]:
    """The per-row side data that is not None, as arrays."""
    checked = {name: as_role(name, values, name, rows) for name, values in side.items() if values is not None}
    if "position" in checked and "propensity" in checked:
        raise ValueError("Give propensity= or position=, not both: each of them corrects the whole position bias.")
    return checked
