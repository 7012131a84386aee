"""A model's feature columns, and turning any table or array into the matrix that a host takes."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from gbrank.core.checks import is_present, suggestion

Matrix = Any  # A float32 or float64 array, or a CSR matrix whose absent entries are 0.
_OWN_CODE_LIMIT = 10_000  # Whole-number categories below this are their own codes, so a native model takes them raw.
_EXACT_IN_FLOAT32 = (nw.Float32, nw.Boolean, nw.Int8, nw.Int16, nw.UInt8, nw.UInt16)


@dataclass(frozen=True)
class Schema:
    """Column names, and each categorical column's values as text: a value's code is its index.

    `named` is False where the names were made up for an array, whose columns then match by position.
    """

    names: list[str]
    categories: dict[str, list[str]] = field(default_factory=dict)
    named: bool = True

    @classmethod
    def infer(cls, table: Any, categorical: Iterable[str | int] = ()) -> "Schema":
        """Columns of text or of a categorical type are categorical, as are those listed by name or index."""
        columns = _Columns(table)
        names = columns.names or [f"f{index}" for index in range(columns.shape[1])]
        if not names:
            raise ValueError("The data has no feature columns.")
        listed = {
            _resolve(column, names) for column in ([categorical] if isinstance(categorical, str) else categorical)
        }
        chosen = sorted(listed | columns.text_columns())
        if chosen and sparse.issparse(columns.table):
            raise ValueError("A sparse matrix cannot have categorical columns. Pass a dense array or a dataframe.")
        return cls(names, {names[i]: _categories(columns.texts(i)[0]) for i in chosen}, columns.names is not None)

    @property
    def categorical(self) -> list[int]:
        return [index for index, name in enumerate(self.names) if name in self.categories] if self.categories else []

    def encode(self, table: Any) -> Matrix:
        """Match columns by name where both sides have names. Categories not seen before become missing values."""
        columns = _Columns(table)
        sources = self._sources(columns)
        if columns.frame is None and columns.categories == self.categories == {}:
            same = sources == list(range(columns.shape[1]))
            matrix = _as_floats(columns.table if same else columns.table[:, sources], self.names)
        else:
            narrow = all(
                name in self.categories or columns.is_narrow(i) for name, i in zip(self.names, sources, strict=True)
            )
            matrix = np.empty((columns.shape[0], len(sources)), np.float32 if narrow else np.float64, order="F")
            for index, (name, source) in enumerate(zip(self.names, sources, strict=True)):
                matrix[:, index] = (
                    self._codes(name, columns, source) if name in self.categories else columns.numbers(source)
                )
        _refuse_infinities(matrix, self.names)
        return matrix

    def _sources(self, columns: "_Columns") -> list[int]:
        if not self.named or columns.names is None:
            if columns.shape[1] != len(self.names):
                raise ValueError(
                    f"The model has {len(self.names)} features, but the data has {columns.shape[1]} columns."
                )
            return list(range(len(self.names)))
        index_of = {name: index for index, name in enumerate(columns.names)}
        if missing := [name for name in self.names if name not in index_of]:
            raise ValueError(f"The data lacks the model's feature columns {missing[:10]}.")
        return [index_of[name] for name in self.names]

    def _codes(self, name: str, columns: "_Columns", source: int) -> np.ndarray:
        values, indices = columns.texts(source)
        code_of = {value: code for code, value in enumerate(self.categories[name])}
        # "007" turns into 7 wherever its column is read as numbers.
        spellings = Counter(map(_unpadded, code_of))
        by_number = {_unpadded(value): code for value, code in code_of.items() if spellings[_unpadded(value)] == 1}
        found = (code_of.get(value, by_number.get(_unpadded(value), np.nan)) for value in values)
        codes = np.array([*found, np.nan])[indices]
        if (present := np.count_nonzero(indices >= 0)) >= 20 and np.count_nonzero(codes >= 0) < present / 10:
            warnings.warn(
                f"Nearly all values of {name!r}, such as {values[indices.max()]!r}, count as missing: "
                f"training had values like {self.categories[name][:3]}. "
                "For data from gbrank.read, pass its .table.",
                stacklevel=2,
            )
        return codes


@dataclass(frozen=True)
class Encoded:
    """A matrix that knows its columns."""

    matrix: Matrix
    schema: Schema


class _Columns:
    """One view of dataframes, arrays, sparse matrices and `Encoded`."""

    def __init__(self, table: Any) -> None:
        self.frame: Any = None
        self.names: list[str] | None = None
        self.categories: dict[str, list[str]] = {}
        if isinstance(table, Encoded):
            self.names, self.categories, table = table.schema.names, table.schema.categories, table.matrix
        elif nw.dependencies.is_into_dataframe(table):
            self.frame = table = nw.from_native(table, eager_only=True)
            self.names = [str(name) for name in table.columns]
            self.types = list(table.schema.values())
            if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
                raise ValueError(f"Two columns are named {repeated[0]!r}.")
        else:
            table = sparse.csr_matrix(table) if sparse.issparse(table) else np.asarray(table)
        if len(table.shape) != 2:
            raise ValueError(
                f"Features must have a row for each item and a column for each feature, got shape {table.shape}."
            )
        self.table, self.shape = table, table.shape

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"f{index}"

    def text_columns(self) -> set[int]:
        if self.frame is None:
            return {index for index, name in enumerate(self.names or ()) if name in self.categories}
        return {index for index, kind in enumerate(self.types) if kind in (nw.String, nw.Categorical, nw.Enum)}

    def is_narrow(self, index: int) -> bool:
        return self.table.dtype == np.float32 if self.frame is None else self.types[index] in _EXACT_IN_FLOAT32

    def _array(self, index: int) -> np.ndarray:
        return self.table[:, index].toarray()[:, 0] if sparse.issparse(self.table) else self.table[:, index]

    def numbers(self, index: int) -> np.ndarray:
        name = self.name(index)
        if self.frame is None and name not in self.categories:
            return _as_floats(self._array(index)[:, None], [name])[:, 0]
        if self.frame is not None:
            series, kind = self.frame.get_column(self.frame.columns[index]), self.types[index]
            if kind.is_numeric() or kind == nw.Boolean:
                return series.cast(nw.Float32 if self.is_narrow(index) else nw.Float64).to_numpy()
            missing = series.is_null().to_numpy()
            if kind == nw.Object or missing.all():
                return _as_floats(np.where(missing, np.nan, series.to_numpy())[:, None], [name])[:, 0]
        held = "categories" if self.frame is None else self.types[index]
        raise ValueError(f"Column {name!r} holds {held}, where numbers are needed. Convert it or drop it.")

    def texts(self, index: int) -> tuple[list[str], np.ndarray]:
        """A column's distinct values as text, and each row's index among them; -1 where it is missing."""
        if self.frame is not None:
            series = self.frame.get_column(self.frame.columns[index])
            present = ~series.is_null().to_numpy()
            values = series.drop_nulls().to_numpy()
        else:
            values = self._array(index)
            present = is_present(values)
            values = values[present]
        indices = np.full(self.shape[0], -1)
        if self.name(index) in self.categories:
            indices[present] = values
            return self.categories[self.name(index)], indices
        seen: dict[Any, int] = {}
        if values.dtype == object:
            indices[present] = [seen.setdefault(value, len(seen)) for value in values]
            return [_as_text(value) for value in seen], indices
        distinct, indices[present] = np.unique(values, return_inverse=True)
        return [_as_text(value) for value in distinct], indices


def _as_text(value: Any) -> str:
    """3, 3.0 and "3.0" are one category, since a missing value turns integers into floats. So are True and "true"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = str(value)
    return text.capitalize() if text.lower() in ("true", "false") else re.sub(r"^(-?[0-9]+)\.0$", r"\1", text)


def _unpadded(text: str) -> str:
    return text.lstrip("0") or "0" if text.isdecimal() else text


def _categories(values: Sequence[str]) -> list[str]:
    distinct = set(values) - {"nan"}
    if distinct and all(
        v.isdecimal() and len(v) < 9 and v == str(int(v)) and int(v) < _OWN_CODE_LIMIT for v in distinct
    ):
        return [str(code) for code in range(max(map(int, distinct)) + 1)]
    return sorted(distinct)


def _resolve(column: str | int, names: list[str]) -> int:
    if str(column) in names:
        return names.index(str(column))
    if isinstance(column, int | np.integer) and not isinstance(column, bool) and 0 <= column < len(names):
        return int(column)
    raise ValueError(f"The categorical column {column!r} is not among the features.{suggestion(column, names)}")


def _as_floats(matrix: Matrix, names: list[str]) -> Matrix:
    if matrix.dtype in (np.float32, np.float64):
        return matrix
    try:
        return matrix.astype(np.float64)
    except (TypeError, ValueError):
        for (row, column), value in np.ndenumerate(matrix):
            try:
                np.float64(value)
            except (TypeError, ValueError):
                raise ValueError(
                    f"Feature {names[column]!r} holds {value!r} at row {row}. Convert it, or list it as categorical."
                ) from None
        raise


def _refuse_infinities(matrix: Matrix, names: list[str]) -> None:
    """XGBoost and the export formats work in float32, so its range is the limit."""
    values, limit = matrix.data if sparse.issparse(matrix) else matrix, np.finfo(np.float32).max
    if values.size and (np.fmax.reduce(values, axis=None) > limit or np.fmin.reduce(values, axis=None) < -limit):
        row, column = (int(found[0]) for found in (abs(matrix) > limit).nonzero())
        raise ValueError(
            f"Feature {names[column]!r} holds {matrix[row, column]} at row {row}. Use NaN for a missing value."
        )
