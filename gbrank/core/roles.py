"""The roles that a column can play besides a feature. Readers, configs, `fit` and clusters all follow this table."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from gbrank.core.checks import as_ids, as_numbers, require
from gbrank.core.times import as_times


class Role(NamedTuple):
    kind: Literal["number", "id", "time"] = "number"
    keyword: str | None = None  # Its name in `Ranker.fit`, if it is side data of a training.
    rule: str = "a finite number"
    holds: Callable[[np.ndarray], np.ndarray] = np.isfinite
    dtype: type | None = None


_NOT_NEGATIVE = "0 or more", lambda values: values >= 0
_CHANCE = "above 0 and at most 1", lambda values: (values > 0) & (values <= 1)
_COUNT = "a whole number, 0 or more", lambda values: (values >= 0) & (values < 2**31) & (values % 1 == 0)

ROLES = {
    "qid": Role("id"),
    "label": Role(),
    "weight": Role("number", "sample_weight", *_NOT_NEGATIVE),
    "query_weight": Role("number", "query_weights", *_NOT_NEGATIVE),
    "propensity": Role("number", "propensity", *_CHANCE),
    "position": Role("number", "position", *_COUNT, np.int32),
    "sampling_probability": Role("number", "sampling_probability", *_CHANCE),
    "split_by": Role("id", "split_by"),
    "time": Role("time", "time"),
    "init_score": Role("number", "init_score"),
    "value": Role("number", None, *_NOT_NEGATIVE),
    "score": Role(),
    "doc_id": Role("id"),
}
SIDE_ROLES = {role.keyword: name for name, role in ROLES.items() if role.keyword}  # By their keywords.


def as_role(role: str, values: Any, name: str, length: int | None, unit: str = "row") -> np.ndarray:
    """`values` as an array that keeps the rule for `role`. Errors call it `name`."""
    kind, _, rule, holds, dtype = ROLES[role]
    if kind == "id":
        return as_ids(values, length, name)
    if kind == "time":
        return as_times(values, length, name)
    numbers = as_numbers(values, name, length, unit)
    require(holds(numbers), numbers, name, rule, unit)
    return numbers.astype(dtype or numbers.dtype, copy=False)


def checked_side(side: dict[str, Any], rows: int | None, queries: int | None = None) -> dict[str, np.ndarray]:
    """The side data that is not None, by role. `query_weight` has a value for each query, and the rest for each row."""
    checked = {}
    for role, values in side.items():
        if values is not None:
            length, unit = (queries, "query") if role == "query_weight" else (rows, "row")
            checked[role] = as_role(role, values, ROLES[role].keyword or role, length, unit)
    refuse_conflicts(checked)
    return checked


def refuse_conflicts(side: dict[str, np.ndarray]) -> None:
    """What no single value shows."""
    if "position" in side and "propensity" in side:
        raise ValueError("Give propensity= or position=, not both: each of them corrects the whole position bias.")
    for role in ("weight", "query_weight"):
        if role in side and not side[role].any():
            raise ValueError(f"The weights in {ROLES[role].keyword} are all 0.")
