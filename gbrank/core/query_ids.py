"""From query ids of any type, in any row order, to rows that lie query after query."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbrank.core.checks import as_numbers, require
from gbrank.core.targets import Targets, as_weights, checked_side_data, offsets_of, query_of_rows


@dataclass(frozen=True, eq=False)
class Grouping:
    """Queries in the order of their first rows. `order` is None if the rows are grouped already."""

    ids: np.ndarray
    sizes: np.ndarray
    order: np.ndarray | None

    @classmethod
    def of(cls, qid: Any, rows: int | None = None, name: str = "qid") -> "Grouping":
        qid = as_ids(qid, rows, name)
        starts, run_sizes = _runs(qid)
        run_codes, firsts = _number(qid[starts])
        if len(firsts) == len(starts):
            return cls(qid[starts], run_sizes, None)
        codes = np.repeat(run_codes, run_sizes)
        return cls(qid[starts[firsts]], np.bincount(codes), _sorted_with_rows(codes)[1])

    @classmethod
    def given(cls, qid: Any, group: Any, rows: int) -> "Grouping":
        """From whichever of ids and sizes the caller gave."""
        if qid is not None and group is not None:
            raise ValueError("Give qid= or group=, not both.")
        if qid is not None:
            return cls.of(qid, rows)
        sizes = np.diff(offsets_of(group, rows))
        return cls(np.arange(len(sizes)), sizes, None)

    def grouped(self, values: Any) -> Any:
        return values if self.order is None or values is None else values[self.order]

    def ungrouped(self, values: np.ndarray) -> np.ndarray:
        """Grouped rows, back in the caller's order."""
        if self.order is None:
            return values
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def codes(self) -> np.ndarray:
        """The index of each row's query, in the caller's order."""
        return self.ungrouped(query_of_rows(self.sizes))

    def targets(self, labels: Any, query_weights: Any = None, row_weights: Any = None, **side: Any) -> Targets:
        """Check per-row values while errors can still name the caller's rows, then group them."""
        rows = int(self.sizes.sum())
        columns = {"labels": as_numbers(labels, "labels", rows), **checked_side_data(side, rows)}
        if row_weights is not None:
            columns["row_weights"] = as_weights(row_weights, "row weights", rows, "row")
        if hasattr(query_weights, "keys"):  # A mapping, or a pandas Series by its index.
            ids = self.ids.tolist()
            if missing := [id_ for id_ in ids if id_ not in query_weights]:
                raise ValueError(f"query_weights has no weight for query {missing[0]!r}.")
            query_weights = [query_weights[id_] for id_ in ids]
        grouped = {name: self.grouped(values) for name, values in columns.items()}
        return Targets.checked(group=self.sizes, query_weights=query_weights, **grouped)


def as_ids(qid: Any, rows: int | None, name: str) -> np.ndarray:
    # NumPy would turn a mixed list into text or floats, and so merge 1 with "1" or large integers with each other.
    ids = np.fromiter(qid, object, len(qid)) if isinstance(qid, list | tuple) else np.asarray(qid)
    if ids.ndim == 2 and ids.shape[1] == 1:
        ids = ids[:, 0]
    if ids.ndim != 1 or len(ids) != (len(ids) if rows is None else rows):
        raise ValueError(f"{name} must hold one id for each of the {rows} rows, but has shape {ids.shape}.")
    if len(ids) == 0:
        raise ValueError("There are no rows.")
    require(is_present(ids), ids, name, "present in every row")
    return ids


def is_present(values: Any) -> np.ndarray:
    """False for None, NaN, NaT and pandas' NA."""
    try:
        return (values == values) & (values != None) if values.dtype == object else values == values  # noqa: E711
    except TypeError:  # NA refuses to be compared.
        return np.array([value is not None and str(value == value) == "True" for value in values])


def _sorted_with_rows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys, less their highest bits, in stable order, and the row of each.

    NumPy sorts numbers ten times as fast as it argsorts them stably, so each row rides in the low bits.
    """
    bits = len(keys).bit_length()
    packed = np.sort(keys << bits | np.arange(len(keys)))
    return packed >> bits, packed & ((1 << bits) - 1)


def _number(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes by first appearance, and where each code first appears.

    Sorting hashes stays fast on millions of shuffled ids, where a dict of them all would leave the cache.
    """
    if ids.dtype.kind in "iu":
        hashes = ids.astype(np.int64)
    else:
        hashes = np.fromiter(map(hash, ids.astype(object, copy=False)), np.int64, len(ids))
    keys, rows = _sorted_with_rows(hashes ^ hashes >> 32)  # Some ids differ only in their high bits.
    starts, sizes = _runs(keys)
    first_row = np.empty_like(rows)
    first_row[rows] = np.repeat(rows[starts], sizes)
    collided = np.flatnonzero(ids != ids[first_row])
    first_row[collided] = list(map(dict[Any, int]().setdefault, ids[collided].tolist(), collided.tolist()))
    is_first = first_row == np.arange(len(ids))
    return np.cumsum(is_first)[first_row] - 1, np.flatnonzero(is_first)


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and the length of each run of equal values."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return starts, np.diff(starts, append=len(values))
