"""Input checks. Each error names the value and where it stands."""

import difflib
import importlib
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from decimal import Decimal
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np


class BadEntry(ValueError):
    """Its args are what is wrong, the kind of entry, the entry's index and its value."""

    def __str__(self) -> str:
        return "{}, but {} {} holds {}.".format(*self.args)


def require(good: np.ndarray, values: Any, name: str, rule: str, unit: str = "row") -> None:
    """Raise for the first entry of `values` that is not `good`."""
    if not good.all():
        index = int(np.argmin(good))
        raise BadEntry(f"{name} must be {rule}", unit, index, values[index])


@contextmanager
def naming_rows(source_rows: np.ndarray | None) -> Iterator[None]:
    """Errors about rows that were reordered name them as the caller knows them."""
    try:
        yield
    except BadEntry as error:
        problem, unit, index, value = error.args
        if unit == "row" and source_rows is not None:
            error.args = problem, unit, int(source_rows[index]), value
        raise


def as_array(values: Any) -> np.ndarray:
    """As `np.asarray`, but masked cells become missing, where NumPy would show what lies under the mask."""
    if not (isinstance(values, np.ma.MaskedArray) and values.mask.any()):
        return np.asarray(values)
    return np.where(values.mask, np.nan if values.dtype.kind == "f" else np.array(None), values.data)


def as_numbers(values: Any, name: str, length: int | None = None, unit: str = "row") -> np.ndarray:
    """`values` as a contiguous, writable vector of finite floats. float32 stays float32."""
    array = as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must hold one number for each {unit}, but has shape {array.shape}.")
    if length is not None and len(array) != length:
        raise ValueError(f"{name} must hold one number for each {unit}: expected {length}, got {len(array)}.")
    if array.dtype.kind not in "biuf":
        require(
            np.array([isinstance(value, Real | Decimal | np.bool_) for value in array], bool),
            array,
            name,
            "numbers",
            unit,
        )
    array = np.require(array, np.float32 if array.dtype == np.float32 else np.float64, ["C", "W"])
    require(np.isfinite(array), array, name, "finite", unit)
    return array


def as_ids(qid: Any, rows: int | None, name: str) -> np.ndarray:
    # NumPy would turn a mixed list into text or floats, and so merge 1 with "1" or large integers with each other.
    ids = np.fromiter(qid, object, len(qid)) if isinstance(qid, list | tuple) else as_array(qid)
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


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(value is choice or (isinstance(value, str) and value == choice) for choice in choices):
        raise ValueError(f"Unknown {name} {value!r}.{suggestion(value, choices)}")


def suggestion(value: Any, choices: Collection[Any]) -> str:
    names = [str(choice) for choice in choices]
    close = difflib.get_close_matches(str(value).lower(), names, n=1)
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return (f" Did you mean {close[0]!r}?" if close else "") + (f" Available: {listed}." if names else "")


def check_count(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, got {value!r}.")


def check_positive(name: str, value: Any, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most or math.isinf(value):
        raise ValueError(f"{name} must be above 0{f' and at most {most:g}' if most < math.inf else ''}, got {value!r}.")


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}. In your clone of gbrank, run: pip install ".[{extra}]"', name=error.name
        ) from error
