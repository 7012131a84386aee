"""From query ids of any type, in any row order, to rows that lie query after query."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbrank.core.checks import as_array, as_ids, as_numbers
from gbrank.core.roles import checked_side
from gbrank.core.targets import Targets, offsets_of, query_of_rows

_MOST_LABELS = 100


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

    def targets(self, labels: Any, **side: Any) -> Targets:
        """Check side data, by role, while errors can still name the caller's rows, and then group it."""
        rows = int(self.sizes.sum())
        columns = as_label_columns(labels, rows)
        if hasattr(side.get("query_weight"), "keys"):
            side["query_weight"] = self._look_up(side["query_weight"], rows)
        checked = checked_side(side, rows, len(self.sizes))
        grouped = {role: values if role == "query_weight" else self.grouped(values) for role, values in checked.items()}
        return self.checked_targets(columns, grouped)

    def checked_targets(self, labels: np.ndarray | dict[str, np.ndarray], grouped_side: dict[str, Any]) -> Targets:
        """From one label or several, in the caller's order."""
        columns = {
            name: self.grouped(one) for name, one in (labels if isinstance(labels, dict) else {"": labels}).items()
        }
        first = next(iter(columns.values()))
        return Targets(first, offsets_of(self.sizes, len(first)), grouped_side, columns if len(columns) > 1 else None)

    def _look_up(self, weights: Any, rows: int) -> list[Any]:
        """Each query's weight, from a mapping or from a pandas Series by its index."""
        if hasattr(weights, "iloc") and (len(weights) == rows > len(self.ids) or not weights.index.is_unique):
            raise ValueError(
                f"query_weights has {len(weights)} entries for {len(self.ids)} queries, as a column of the rows would. "
                "Give one weight for each id, such as frame.groupby(qid)[column].first(), or use sample_weight=."
            )
        by_id = dict(weights.items())
        if self.ids.dtype.kind == "M":  # Python's, pandas' and NumPy's times do not hash alike.
            keys = np.array([getattr(key, "asm8", key) for key in by_id], self.ids.dtype)
            by_id = dict(zip(keys.tolist(), by_id.values(), strict=True))
        ids = self.ids.tolist()
        if missing := [index for index, id_ in enumerate(ids) if id_ not in by_id]:
            raise ValueError(f"query_weights has no weight for query {str(self.ids[missing[0]])!r}.")
        return [by_id[id_] for id_ in ids]


def as_label_columns(labels: Any, rows: int) -> dict[str, np.ndarray]:
    """From a vector, or from a matrix, dataframe or mapping with a column for each label."""
    if hasattr(labels, "columns") or isinstance(labels, dict):
        columns = {str(name): labels[name] for name in getattr(labels, "columns", labels)}
    else:
        array = as_array(labels)
        columns = dict(zip(map(str, range(array.shape[1])), array.T, strict=True)) if array.ndim == 2 else {"": array}
    if not 0 < len(columns) <= _MOST_LABELS:
        raise ValueError(f"labels must hold one number for each row, or up to {_MOST_LABELS}, but has {len(columns)}.")
    named = "labels" if len(columns) == 1 else "the label {!r}"
    return {name: as_numbers(values, named.format(name), rows) for name, values in columns.items()}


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
