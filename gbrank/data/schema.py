"""A model's feature columns, and turning any table or array into the matrix that a host takes."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gbrank.core.checks import suggestion
from gbrank.data.categories import FEW_VALUES, Codebook, are_own_codes, categories_of, likely_spelling
from gbrank.data.column_views import ColumnView, Distinct, Matrix, as_floats, view_of

_EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True)
class Schema:
    """Column names, and each categorical column's values as text: a value's code is its index."""

    names: list[str]
    categories: dict[str, list[str]] = field(default_factory=dict)
    named: bool = True  # False where the names were made up for an array, whose columns then match by position.
    spellings: dict[str, list[Any] | None] | None = None  # The categories in their own types, if the table had types.
    from_codes: bool = False  # Whether it was learned from a `table`, which has a twin of codes in `features`.

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @classmethod
    def infer(cls, table: Any, categorical: Iterable[str | int] = ()) -> "Schema":
        """Columns of text or of a categorical type are categorical, as are those listed by name or index."""
        return cls._inferred(_view(table), categorical)

    @classmethod
    def learn(cls, table: Any, categorical: Iterable[str | int] = ()) -> "Encoded":
        """As `infer` and then `encode`, with one pass over each categorical column."""
        view = _view(table)
        view.distinct = cache(view.distinct)  # type: ignore[method-assign]
        schema = cls._inferred(view, categorical)
        matrix = schema._encoded(view)
        del view.distinct  # It refers back to the view.
        return Encoded(matrix, schema)

    @classmethod
    def _inferred(cls, view: ColumnView, categorical: Iterable[str | int]) -> "Schema":
        names = view.names or [f"f{index}" for index in range(view.shape[1])]
        if not names:
            raise ValueError("The data has no feature columns.")
        listed = {_resolve(one, names) for one in ([categorical] if isinstance(categorical, str) else categorical)}
        chosen = sorted(listed | view.categorical())
        if chosen and sparse.issparse(view.table):
            raise ValueError("A sparse matrix cannot have categorical columns. Pass a dense array or a dataframe.")
        known = view.schema if isinstance(view, _EncodedView) else cls([])
        categories, spellings = {}, {}
        for name, index in ((names[index], index) for index in chosen):
            if name in known.categories:
                categories[name], spellings[name] = known.categories[name], known.spelling(name)
            else:
                categories[name], spellings[name] = categories_of(view.distinct(index).values)
        return cls(names, categories, view.names is not None, spellings, bool(known.categories))

    @property
    def categorical(self) -> list[int]:
        return [index for index, name in enumerate(self.names) if name in self.categories] if self.categories else []

    def spelling(self, name: str) -> list[Any] | None:
        """A column's categories as its table held them, or None if no model file could list them so."""
        return likely_spelling(self.categories[name]) if self.spellings is None else self.spellings[name]

    def selecting(self, columns: np.ndarray) -> "Schema":
        names = [self.names[column] for column in columns]
        return replace(self, names=names, categories={n: self.categories[n] for n in names if n in self.categories})

    @cached_property
    def _codebooks(self) -> dict[str, Codebook]:
        return {name: Codebook(categories) for name, categories in self.categories.items()}

    def encode(self, table: Any) -> Matrix:
        """Match columns by name where both sides have names. Categories not seen before become missing values."""
        return self._encoded(_view(table))

    def _encoded(self, view: ColumnView) -> Matrix:
        sources, matrix = self._sources(view), view.matrix()
        if isinstance(view, _EncodedView) and sources is None and view.schema.categories == self.categories:
            matrix = view.table
        elif matrix is not None and not self.categories:
            matrix = as_floats(matrix if sources is None else matrix[:, sources], self.names)
        else:
            columns = [
                self._codes(name, view, source) if name in self.categories else view.numbers(source)
                for name, source in zip(self.names, sources or range(len(self.names)), strict=True)
            ]
            narrow = all(map(_fits_float32, columns))
            matrix = np.empty((view.shape[0], len(columns)), np.float32 if narrow else np.float64, order="F")
            for index, column in enumerate(columns):
                matrix[:, index] = column
        _refuse_infinities(matrix, self.names)
        return matrix

    def _sources(self, view: ColumnView) -> list[int] | None:
        """The table's column for each feature, or None if they are all in order."""
        if not self.named or view.names is None:
            if view.shape[1] != len(self.names):
                raise ValueError(f"The model has {len(self.names)} features, but the data has {view.shape[1]} columns.")
            return None
        if view.names == self.names:
            return None
        index_of = {name: index for index, name in enumerate(view.names)}
        if missing := [name for name in self.names if name not in index_of]:
            raise ValueError(f"The data lacks the model's feature columns {missing[:10]}.")
        return [index_of[name] for name in self.names]

    def _codes(self, name: str, view: ColumnView, source: int) -> np.ndarray:
        categories, (values, indices) = self.categories[name], view.distinct(source)
        if view.names is None and view.table.dtype.kind == "f" and values and self._cannot_be_numbers(name):
            raise ValueError(
                f"The array holds numbers for {name!r}, whose categories are like {categories[:3]}. They may be "
                "codes, which depend on the file. Pass a dataframe or, for data from gbrank.read, its .table."
            )
        kind = np.float32 if len(categories) <= _EXACT_IN_FLOAT32 else np.float64
        codes = np.array([*map(self._codebooks[name].code, values), np.nan], kind)[indices]
        # New ids are usual, but a short list of values rarely changes.
        present = np.count_nonzero(indices >= 0) if len(categories) <= FEW_VALUES else 0
        if present >= 20 and np.count_nonzero(codes >= 0) < present / 10:
            warnings.warn(
                f"Nearly all values of {name!r}, such as {values[indices.max()]!r}, count as missing: "
                f"training had values like {categories[:3]}.",
                stacklevel=2,
            )
        return codes

    def _cannot_be_numbers(self, name: str) -> bool:
        if are_own_codes(categories := self.categories[name]):
            return False
        return self.from_codes or not any(text.lstrip("-")[:1].isdecimal() for text in categories)


@dataclass(frozen=True)
class Encoded:
    """A matrix that knows its columns."""

    matrix: Matrix
    schema: Schema


class _EncodedView(ColumnView):
    def __init__(self, table: Encoded) -> None:
        super().__init__(table.matrix)
        self.schema, self.names = table.schema, table.schema.names

    def matrix(self) -> Matrix | None:
        return None if self.schema.categories else self.table

    def categorical(self) -> set[int]:
        return set(self.schema.categorical)

    def numbers(self, index: int) -> np.ndarray:
        if self.name(index) in self.schema.categories:
            raise self._not_numbers(index, "categories")
        return super().numbers(index)

    def distinct(self, index: int) -> Distinct:
        if self.name(index) not in self.schema.categories:
            return super().distinct(index)
        codes = np.nan_to_num(self.table[:, index], nan=-1).astype(np.int64)
        return Distinct(self.schema.categories[self.name(index)], codes)


def _view(table: Any) -> ColumnView:
    return _EncodedView(table) if isinstance(table, Encoded) else view_of(table)


def _fits_float32(column: np.ndarray) -> bool:
    if column.dtype.kind in "iu" and column.itemsize > 2 and len(column):
        return column.min() >= -_EXACT_IN_FLOAT32 and column.max() <= _EXACT_IN_FLOAT32
    return column.dtype != np.float64


def merged_by_float32(table: Encoded) -> list[str]:
    """The features whose whole numbers, such as timestamps, lie too close for float32 to keep most of them apart."""
    if table.matrix.dtype == np.float32:
        return []
    sample, merged = table.matrix[:50_000], []
    columns = sample.indices[abs(sample.data) > _EXACT_IN_FLOAT32] if sparse.issparse(sample) else None
    if columns is None:
        columns = np.flatnonzero(np.fmax.reduce(abs(sample), axis=0) > _EXACT_IN_FLOAT32)
    for column in np.unique(columns):
        values = np.unique(sample[:, column].data if sparse.issparse(sample) else sample[:, column])
        if len(np.unique(values.astype(np.float32))) < 0.9 * len(values):
            merged.append(table.schema.names[column])
    return merged


def _resolve(column: str | int, names: list[str]) -> int:
    if str(column) in names:
        return names.index(str(column))
    if isinstance(column, int | np.integer) and not isinstance(column, bool) and 0 <= column < len(names):
        return int(column)
    raise ValueError(f"The categorical column {column!r} is not among the features.{suggestion(column, names)}")


def _refuse_infinities(matrix: Matrix, names: list[str]) -> None:
    """XGBoost and the export formats work in float32, so its range is the limit."""
    values, limit = matrix.data if sparse.issparse(matrix) else matrix, np.finfo(np.float32).max
    if values.size and (np.fmax.reduce(values, axis=None) > limit or np.fmin.reduce(values, axis=None) < -limit):
        row, column = (int(found[0]) for found in (abs(matrix) > limit).nonzero())
        raise ValueError(
            f"Feature {names[column]!r} holds {matrix[row, column]} at row {row}. Use NaN for a missing value."
        )
