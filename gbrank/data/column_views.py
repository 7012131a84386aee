"""One view of the columns of dataframes, arrays and sparse matrices."""

from collections import Counter
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from gbrank.core.checks import as_array, is_present

Matrix = Any  # A float32 or float64 array, or a CSR matrix whose absent entries are 0.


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

    def _array(self, index: int) -> np.ndarray:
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

    def _not_numbers(self, index: int, held: Any) -> ValueError:
        fix = "Give it as time=, convert it or drop it" if held in (nw.Date, nw.Datetime) else "Convert it or drop it"
        return ValueError(f"Column {self.name(index)!r} holds {held}, where numbers are needed. {fix}.")


class _FrameView(ColumnView):
    def __init__(self, frame: Any) -> None:
        self.table, self.shape, self._labels = frame, frame.shape, list(frame.columns)
        self.names = [str(name) for name in self._labels]
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"Two columns are named {Counter(self.names).most_common(1)[0][0]!r}.")

    def matrix(self) -> None:
        return None


class _PandasView(_FrameView):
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
        column = self.table[self._labels[index]]
        if column.dtype.kind in "biuf":
            plain = isinstance(column.dtype, np.dtype)
            return column.to_numpy() if plain else column.to_numpy(np.float64, na_value=np.nan)
        missing = column.isna().to_numpy()
        if not missing.all() and (column.dtype != object or isinstance(column[~missing].iloc[0], str)):
            raise self._not_numbers(index, nw.from_native(column, series_only=True).dtype)
        return as_floats(np.where(missing, np.nan, column.to_numpy(object))[:, None], [self.name(index)])[:, 0]

    def distinct(self, index: int) -> Distinct:
        indices, values = self.table[self._labels[index]].factorize()
        array = np.asarray(values)
        return Distinct(list(array) if array.dtype.kind in "fM" else array.tolist(), indices)


class _NarwhalsView(_FrameView):
    def __init__(self, frame: Any) -> None:
        super().__init__(nw.from_native(frame, eager_only=True))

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


def view_of(table: Any) -> ColumnView:
    if nw.dependencies.is_pandas_dataframe(table):
        return _PandasView(table)
    return _NarwhalsView(table) if nw.dependencies.is_into_dataframe(table) else ColumnView(table)


def as_floats(matrix: Matrix, names: list[str]) -> Matrix:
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
