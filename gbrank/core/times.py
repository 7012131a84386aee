"""Numbers, dates and datetimes of any library, as one array that keeps their order."""

from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from gbrank.core.checks import as_array, is_present, require


def as_times(values: Any, length: int | None, name: str) -> np.ndarray:
    """Integers, floats or datetime64. Times with a zone become UTC."""
    if getattr(getattr(values, "dtype", None), "tz", None):  # pandas would make an object of each.
        values = np.asarray(values, values.dtype.base)
    times = np.fromiter(values, object, len(values)) if isinstance(values, list | tuple) else as_array(values)
    if times.ndim == 2 and times.shape[1] == 1:
        times = times[:, 0]
    if times.ndim != 1 or length not in (None, len(times)):
        raise ValueError(f"{name} must hold one time for each of the {length} rows, but has shape {times.shape}.")
    require(is_present(times), times, name, "present in every row")
    if times.dtype.kind not in "iufmM":
        times = _from_objects(times.astype(object), name)
    require(np.isfinite(times), times, name, "finite")
    return times.astype(np.int64) if times.dtype.kind == "m" else times


def _from_objects(objects: np.ndarray, name: str) -> np.ndarray:
    runs = np.cumsum(np.append(0, objects[1:] != objects[:-1]))  # A query's rows usually share their time.
    read = [_read(value) for value in objects[np.flatnonzero(np.diff(runs, prepend=-1))]]
    kinds = np.array([kind for kind, _ in read])
    require((kinds != "")[runs], objects, name, "numbers, dates, datetimes or ISO text such as 2026-01-31")
    require((kinds == kinds[0])[runs], objects, name, f"{kinds[0]} in every row, as in the first")
    times = np.array([time for _, time in read])[runs]
    return times.astype(np.float64) if times.dtype == object else times  # Integers beyond 64 bits.


def _read(value: Any) -> tuple[str, Any]:
    """What kind of time it is, if any, and its value for NumPy."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            return "", None
    if isinstance(value, datetime) and value.tzinfo:
        return "a time with a zone", _datetime64(value.astimezone(UTC).replace(tzinfo=None))
    if isinstance(value, date | np.datetime64):
        return "a time without a zone", _datetime64(value)
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return "a number", int(str(value)) if str(value).removeprefix("-").isdecimal() else float(value)
    return "", None


def _datetime64(value: date | np.datetime64) -> np.datetime64:
    return np.datetime64(getattr(value, "asm8", value))  # pandas keeps its nanoseconds there.
