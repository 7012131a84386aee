"""A model's feature columns, and turning any table or array into the matrix that a host takes."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gbrank.core.checks import suggestion
from gbrank.data.categories import EXACT_IN_FLOAT32, FEW_VALUES, Codebook, categories_of, likely_spelling
from gbrank.data.column_views import ColumnView, Distinct, Matrix, as_floats, view_of

_BATCH_CELLS = 2**21
_FLOAT32_MAX = float(np.finfo(np.float32).max)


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

    def prepare(self) -> None:
        """Build the lookups now, so that the first table does not wait for them."""
        _ = self._codebooks

    def encode(self, table: Any) -> Matrix:
        """Match columns by name where both sides have names. Categories not seen before become missing values."""
        return self._encoded(_view(table))

    def batches(self, table: Any, unused: Collection[str] = ()) -> Iterator[Matrix]:
        """As `encode`, some rows at a time unless no copy is needed. The `unused` categories are not looked up."""
        if isinstance(table, list) and not table:  # No rows, and so no columns to check.
            return
        view = _view(table)
        sources = self._sources(view)
        if (matrix := self._whole(view, sources, convert=False)) is not None:
            yield matrix
            return
        columns, step = self._columns(view, sources, unused), max(_BATCH_CELLS // len(self.names), 256)
        kind = np.float32 if all(column.dtype == np.float32 for column in columns) else np.float64
        for start in range(0, view.shape[0], step):
            some = columns if view.shape[0] <= step else [column[start : start + step] for column in columns]
            yield _within_range(np.array(some, kind).T, self.names, start)

    def _encoded(self, view: ColumnView) -> Matrix:
        sources = self._sources(view)
        if (matrix := self._whole(view, sources, convert=True)) is not None:
            return matrix
        columns = self._columns(view, sources)
        narrow = all(map(_fits_float32, columns))
        matrix = np.empty((view.shape[0], len(columns)), np.float32 if narrow else np.float64, order="F")
        for index in reversed(range(len(columns))):
            matrix[:, index] = columns.pop()  # Each converted column is freed as the matrix fills.
        return _within_range(matrix, self.names)

    def _whole(self, view: ColumnView, sources: list[int] | None, convert: bool) -> Matrix | None:
        """The matrix, unless it must be built from columns, as an array of integers is without `convert`."""
        if isinstance(view, _EncodedView) and sources is None and view.schema.categories == self.categories:
            return _within_range(view.table, self.names)
        if self.categories or (matrix := view.matrix()) is None:
            return None
        if not convert and matrix.dtype.kind in "biu" and not sparse.issparse(matrix):
            return None
        return _within_range(as_floats(matrix if sources is None else matrix[:, sources], self.names), self.names)

    def _columns(self, view: ColumnView, sources: list[int] | None, unused: Collection[str] = ()) -> list[np.ndarray]:
        return [
            self._codes(name, view, source, name in unused) if name in self.categories else view.numbers(source)
            for name, source in zip(self.names, sources or range(len(self.names)), strict=True)
        ]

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

    def _codes(self, name: str, view: ColumnView, source: int, unused: bool) -> np.ndarray:
        categories, codebook = self.categories[name], self._codebooks[name]
        takes_numbers = codebook.own_codes or (codebook.has_numbers and not self.from_codes)
        in_floats = not takes_numbers and view.names is None and view.table.dtype.kind == "f"
        if in_floats and view.distinct(source).values:
            raise ValueError(
                f"The array holds numbers for {name!r}, whose categories are like {categories[:3]}. They may be "
                "codes, which depend on the file. Pass a dataframe or, for data from gbrank.read, its .table."
            )
        if unused:
            return np.zeros(view.shape[0], np.float32)
        try:
            codes = view.codes(source, codebook)
        except TypeError as error:
            raise ValueError(f"Column {name!r} holds a value that cannot be a category: {error}.") from error
        # New ids are usual, but a short list of values rarely changes.
        if (
            0 < len(categories) <= FEW_VALUES
            and len(codes) >= 20
            and (known := np.count_nonzero(codes >= 0)) < len(codes) / 10
        ):
            values, indices = view.distinct(source)
            if (present := np.count_nonzero(indices >= 0)) >= 20 and known < present / 10:
                warnings.warn(
                    f"Nearly all values of {name!r}, such as {values[indices.max()]!r}, count as missing: "
                    f"training had values like {categories[:3]}.",
                    stacklevel=2,
                )
        return codes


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

    def _plain_numbers(self, index: int) -> np.ndarray | None:
        return None if self.name(index) in self.schema.categories else super()._plain_numbers(index)

    def _cells(self, index: int) -> None:
        return None


def _view(table: Any) -> ColumnView:
    return _EncodedView(table) if isinstance(table, Encoded) else view_of(table)


def _fits_float32(column: np.ndarray) -> bool:
    if column.dtype.kind in "iu" and column.itemsize > 2 and len(column):
        return column.min() >= -EXACT_IN_FLOAT32 and column.max() <= EXACT_IN_FLOAT32
    return column.dtype != np.float64


def merged_by_float32(table: Encoded) -> list[str]:
    """The features whose whole numbers, such as timestamps, lie too close for float32 to keep most of them apart."""
    if table.matrix.dtype == np.float32:
        return []
    sample, merged = table.matrix[:50_000], []
    columns = sample.indices[abs(sample.data) > EXACT_IN_FLOAT32] if sparse.issparse(sample) else None
    if columns is None:
        columns = np.flatnonzero(np.fmax.reduce(abs(sample), axis=0) > EXACT_IN_FLOAT32)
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


def _within_range(matrix: Matrix, names: list[str], first_row: int = 0) -> Matrix:
    """XGBoost and the export formats work in float32, so its range is the limit."""
    values, limit = matrix.data if sparse.issparse(matrix) else matrix, _FLOAT32_MAX
    if values.size and (np.fmax.reduce(values, axis=None) > limit or np.fmin.reduce(values, axis=None) < -limit):
        row, column = (int(found[0]) for found in (abs(matrix) > limit).nonzero())
        raise ValueError(
            f"Feature {names[column]!r} holds {matrix[row, column]} at row {first_row + row}. "
            "Use NaN for a missing value."
        )
    return matrix
