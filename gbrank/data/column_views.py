"""One view of the columns of dataframes, dicts, arrays and sparse matrices."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from gbrank.core.checks import as_array, is_present
from gbrank.data.categories import Codebook

Matrix = Any  # A float32 or float64 array, or a CSR matrix whose absent entries are 0.
_PLAIN_TYPES = {float, int, bool, type(None), np.float64}
_SLATE_ROWS = 500  # Up to here, looking up every cell is quicker than finding the distinct ones first.


class Distinct(NamedTuple):
    values: list[Any]
    indices: np.ndarray  # Each row's index among them; -1 where it is missing.


class ColumnView:
    """Of an array or a sparse matrix."""

    names: list[str] | None = None

    def __init__(self, table: Any) -> None:
        self.table: Any = sparse.csr_matrix(table) if sparse.issparse(table) else as_array(table)
        self.shape = self.table.shape
        if len(self.shape) != 2:
            raise ValueError(
                f"Features must have a row for each item and a column for each feature, got shape {self.shape}."
            )

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"f{index}"

    def matrix(self) -> Matrix | None:
        """The whole table, if it is one array of numbers as they stand."""
        return self.table

    def categorical(self) -> set[int]:
        """The columns whose type says that they hold categories."""
        return set()

    def _array(self, index: int) -> Any:
        return self.table[:, index].toarray()[:, 0] if sparse.issparse(self.table) else self.table[:, index]

    def numbers(self, index: int) -> np.ndarray:
        """Of any numeric type, with NaN for a missing value."""
        values = self._array(index)
        return values if values.dtype.kind in "biuf" else as_floats(values[:, None], [self.name(index)])[:, 0]

    def distinct(self, index: int) -> Distinct:
        values = self._array(index)
        present, indices = is_present(values), np.full(len(values), -1)
        if values.dtype == object:
            seen: dict[Any, int] = {}
            indices[present] = [seen.setdefault(value, len(seen)) for value in values[present]]
            return Distinct(list(seen), indices)
        distinct, indices[present] = np.unique(values[present], return_inverse=True)
        return Distinct(list(distinct), indices)

    def codes(self, index: int, codebook: Codebook) -> np.ndarray:
        """Floats, with NaN for a value that is missing or new."""
        if codebook.own_codes and (numbers := self._plain_numbers(index)) is not None:
            return codebook.own(numbers)
        if self.shape[0] <= _SLATE_ROWS and (cells := self._cells(index)) is not None:
            return codebook.codes(cells)
        values, indices = self.distinct(index)
        return codebook.codes([*values, None])[indices]

    def _plain_numbers(self, index: int) -> np.ndarray | None:
        """The column, if its type is one of integers or floats."""
        values = self._array(index)
        return values if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" else None

    def _cells(self, index: int) -> Sequence[Any] | None:
        """The column as Python's values, if they read as its own do. A float32 or a date does not."""
        values = self._array(index)
        return values.tolist() if values.dtype.kind in "biuUO" or values.dtype == np.float64 else None

    def _not_numbers(self, index: int, held: Any) -> ValueError:
        fix = "Give it as time=, convert it or drop it" if held in (nw.Date, nw.Datetime) else "Convert it or drop it"
        return ValueError(f"Column {self.name(index)!r} holds {held}, where numbers are needed. {fix}.")


class _FrameView(ColumnView):
    def __init__(self, frame: Any, labels: list[Any], rows: int) -> None:
        self.table, self.shape, self._labels = frame, (rows, len(labels)), labels
        self.names = list(map(str, labels))
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"Two columns are named {Counter(self.names).most_common(1)[0][0]!r}.")

    def matrix(self) -> None:
        return None


class _PandasView(_FrameView):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.columns.tolist(), len(frame))

    def _array(self, index: int) -> Any:
        return self.table._get_column_array(index)  # Making a Series of each column would take longer than the trees.

    def categorical(self) -> set[int]:
        from pandas.api.types import infer_dtype

        others = [index for index, kind in enumerate(self.table.dtypes) if kind.kind not in "biuf"]
        columns = {index: self.table.iloc[:, index] for index in others}
        return {
            index
            for index, column in columns.items()
            if infer_dtype(column) in ("string", "categorical") or "dictionary" in column.dtype.name
        }

    def numbers(self, index: int) -> np.ndarray:
        array = self._array(index)
        if array.dtype.kind in "biuf":
            return array if isinstance(array, np.ndarray) else array.to_numpy(np.float64, na_value=np.nan)
        column = self.table.iloc[:, index]
        missing = column.isna().to_numpy()
        if not missing.all() and (column.dtype != object or isinstance(column[~missing].iloc[0], str)):
            raise self._not_numbers(index, nw.from_native(column, series_only=True).dtype)
        return as_floats(np.where(missing, np.nan, column.to_numpy(object))[:, None], [self.name(index)])[:, 0]

    def distinct(self, index: int) -> Distinct:
        indices, values = self.table.iloc[:, index].factorize()
        return Distinct(_listed(values), indices)

    def codes(self, index: int, codebook: Codebook) -> np.ndarray:
        array = self._array(index)
        if hasattr(array, "categories"):
            return codebook.codes_of_levels(array.categories, array.codes, _listed)
        return super().codes(index, codebook)

    def _cells(self, index: int) -> Sequence[Any] | None:
        array = self._array(index)
        if isinstance(array, np.ndarray):
            return super()._cells(index)
        if (kind := array.dtype).type is str and kind.storage == "pyarrow":
            return array.__arrow_array__().to_numpy().tolist()  # With None for a gap, which is quick to look up.
        return array.tolist() if kind.type is str or kind.kind in "iu" else None


def _listed(values: Any) -> list[Any]:
    array = np.asarray(values)
    return list(array) if array.dtype.kind in "fM" else array.tolist()


class _NarwhalsView(_FrameView):
    def __init__(self, frame: Any) -> None:
        frame = nw.from_native(frame, eager_only=True)
        super().__init__(frame, frame.columns, len(frame))

    def _array(self, index: int) -> None:
        return None

    def _cells(self, index: int) -> Sequence[Any] | None:
        return None

    def categorical(self) -> set[int]:
        kinds = self.table.schema.values()
        return {index for index, kind in enumerate(kinds) if kind in (nw.String, nw.Categorical, nw.Enum)}

    def numbers(self, index: int) -> np.ndarray:
        column = self.table.get_column(self._labels[index])
        if (kind := column.dtype) == nw.Decimal or (kind == nw.Boolean and column.null_count()):
            return column.cast(nw.Float64).to_numpy()
        if kind.is_numeric() or kind == nw.Boolean:
            return column.to_numpy()
        if column.null_count() < len(column):
            raise self._not_numbers(index, kind)
        return np.full(len(column), np.nan, np.float32)

    def distinct(self, index: int) -> Distinct:
        column = self.table.get_column(self._labels[index])
        column = column.cast(nw.String) if column.dtype in (nw.Categorical, nw.Enum) else column
        values = column.drop_nulls().unique(maintain_order=True)
        if len(values) == 0:
            return Distinct([], np.full(len(column), -1))
        codes = column.replace_strict(values.to_list(), list(range(len(values))), return_dtype=nw.Int64)
        listed = list(values.to_numpy()) if column.dtype.is_float() or column.dtype.is_temporal() else values.to_list()
        return Distinct(listed, codes.fill_null(-1).to_numpy())


class _PolarsView(_NarwhalsView):
    """It reads the usual types directly, since Narwhals adds microseconds to every step."""

    def __init__(self, frame: Any) -> None:
        super().__init__(frame)
        self._columns = frame.get_columns()

    def _plain_numbers(self, index: int) -> np.ndarray | None:
        column = self._columns[index]
        return column.to_numpy() if (kind := column.dtype).is_float() or kind.is_integer() else None

    def numbers(self, index: int) -> np.ndarray:
        numbers = self._plain_numbers(index)
        return super().numbers(index) if numbers is None else numbers

    def _cells(self, index: int) -> Sequence[Any] | None:
        column = self._columns[index]
        plain = (kind := column.dtype).is_integer() or type(kind).__name__ in ("String", "Categorical", "Enum")
        return column.to_list() if plain else None


class _DictView(_FrameView):
    """Of a mapping from names to lists or arrays."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        labels, values = list(columns), list(columns.values())
        for label, column in zip(labels, values, strict=True):
            if not isinstance(column, list | tuple) and len(getattr(column, "shape", ())) != 1:
                raise ValueError(
                    f"Column {label!r} must be a list or an array with a value for each row, got {column!r:.60}. "
                    "To give rows as dicts, put them in a list."
                )
            if len(column) != len(values[0]):
                raise ValueError(f"Column {label!r} has {len(column)} rows, but {labels[0]!r} has {len(values[0])}.")
        super().__init__(values, labels, len(values[0]) if values else 0)

    def _array(self, index: int) -> np.ndarray:
        column = self.table[index]  # NumPy would turn a mixed list into text, or its large integers into floats.
        return np.fromiter(column, object, len(column)) if isinstance(column, list | tuple) else as_array(column)

    def categorical(self) -> set[int]:
        return set(filter(self._holds_categories, range(self.shape[1])))

    def _holds_categories(self, index: int) -> bool:
        if getattr(getattr(self.table[index], "dtype", None), "name", None) == "category":
            return True
        values = self._array(index)
        if values.dtype != object:
            return values.dtype.kind in "UT"
        kinds = set(map(type, values[is_present(values)]))
        return bool(kinds) and all(issubclass(kind, str) for kind in kinds)

    def numbers(self, index: int) -> np.ndarray:
        column = self.table[index]
        if isinstance(column, list | tuple) and set(map(type, column)) <= _PLAIN_TYPES:
            with suppress(OverflowError):
                return np.array(column, np.float64)
        values = self._array(index)
        if values.dtype.kind in "biuf":
            return values
        if values.dtype != object:
            raise self._not_numbers(index, values.dtype)
        for row, value in enumerate(values):
            if isinstance(value, str | bytes) or np.ndim(value):
                raise self._not_numbers(index, f"{value!r:.60} at row {row}")
        return as_floats(np.where(is_present(values), values, np.nan)[:, None], [self.name(index)])[:, 0]


def _columns_of(rows: Sequence[Any]) -> dict[Any, Sequence[Any]]:
    """A key that a row lacks is a missing value."""
    if set(map(type, rows)) == {dict} and len(labels := list(rows[0])) > 1 and set(map(len, rows)) == {len(labels)}:
        with suppress(KeyError):
            return dict(zip(labels, zip(*map(itemgetter(*labels), rows), strict=True), strict=True))
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise ValueError(f"Row 0 is a dict, but row {index} is {row!r:.60}.")
    return {label: [row.get(label) for row in rows] for label in dict.fromkeys(chain.from_iterable(rows))}


def view_of(table: Any) -> ColumnView:
    if isinstance(table, np.ndarray) or sparse.issparse(table):  # A DOK matrix is a mapping too.
        return ColumnView(table)
    if nw.dependencies.is_pandas_dataframe(table):
        return _PandasView(table)
    if nw.dependencies.is_polars_dataframe(table):
        return _PolarsView(table)
    if isinstance(table, Mapping):
        return _DictView(table)
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        return _DictView(_columns_of(table))
    return _NarwhalsView(table) if nw.dependencies.is_into_dataframe(table) else ColumnView(table)


def as_floats(matrix: Matrix, names: list[str]) -> Matrix:
    if matrix.dtype in (np.float32, np.float64):
        return matrix
    if matrix.dtype.kind == "c":
        raise ValueError(f"Features must be real numbers, got {matrix.dtype}.")
    try:
        return matrix.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        for (row, column), value in np.ndenumerate(matrix):
            try:
                np.float64(value)
            except (TypeError, ValueError, OverflowError):
                raise ValueError(
                    f"Feature {names[column]!r} holds {value!r} at row {row}. Convert it, or list it as categorical."
                ) from None
        raise
