"""From a table whose columns have roles to a dataset."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from gbrank.core.query_ids import Grouping
from gbrank.core.times import as_times
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.cells import parse_ids, parse_numbers, refuse_rounded, strip_cells
from gbrank.data.readers.columns import ID_ROLES, Columns, Layout, checked_values, plain, unclear_y
from gbrank.data.readers.times import parse_times
from gbrank.data.schema import Encoded, Schema

_BATCH_CELLS = 2**24
_NUMBER = re.compile(r"[-+]?(\d*|\d{1,3}([,.\s]\d{3})+)([.,]\d+)?([eE][-+]?\d+)?")  # But not 31.01.2026.


@dataclass(frozen=True)
class Table:
    """A Parquet file's columns, or a text file's with each row's line number."""

    frame: pl.DataFrame
    lines: np.ndarray | None = None
    separator: str = ""
    scan: pl.LazyFrame | None = None  # If set, the rows are still on disk, and `frame` has only the columns' names.

    @property
    def is_text(self) -> bool:
        return self.lines is not None

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


def from_table(table: Table, columns: Columns, optional: Collection[str] = ()) -> RankingData:
    if (table.frame.height if table.scan is None else table.scan.select(pl.len()).collect().item()) == 0:
        raise ValueError("the file holds no rows.")
    layout = Layout.of(table.frame.columns, columns, optional)
    if table.scan is not None:
        table = replace(table, frame=_collected(table.scan, list({*layout.roles.values(), *layout.more_labels})))
    label = layout.roles.get("label") if "label" in optional else None
    if label and table.frame[label].cast(pl.Float64, strict=False).has_nulls():
        del layout.roles["label"]
    if "label" in optional:  # Rows that are only scored need no time.
        layout.roles.pop("time", None)
    frame = table.frame[layout.used()] if table.scan is None else table.frame
    frame = strip_cells(frame) if table.is_text else frame
    types = frame.schema
    texts = [name for name in layout.numeric(table.is_text) if types[name] == pl.String]
    parsed = frame.with_columns(parse_numbers(frame[:, texts], table.place, table.separator, columns.decimal))
    features = parsed.lazy() if table.scan is None else table.scan
    guessed = layout.roles["label"] if columns.label is None and "label" not in optional else ""
    if plain(guessed) == "y" and not _holds_grades(parsed[guessed]):
        for rival in filter(_holds_grades, _collected(features, layout.features)):
            raise unclear_y(rival.name)
    values = {
        role: _times(frame[name], table, columns.decimal)
        if role == "time"
        else _role_values(role, (frame if role in ID_ROLES else parsed)[name], table)
        for role, name in layout.roles.items()
    }
    wants_features = columns.features is None or len(columns.features) > 0
    encoded = (
        _encoded(features, layout, frame.height) if wants_features else Encoded(np.empty((frame.height, 0)), Schema([]))
    )
    schema = replace(encoded.schema, spellings=None) if table.is_text else encoded.schema
    labels = {layout.roles.get("label", ""): values.pop("label", np.full(frame.height, np.nan))}
    labels |= {name: _role_values("label", parsed[name], table) for name in layout.more_labels}
    roles = layout.roles | ({"label": ", ".join(labels)} if layout.more_labels else {})
    grouping = Grouping.of(values.pop("qid"))
    return RankingData.from_rows(encoded.matrix, labels, grouping, schema, values, roles)


def _collected(scan: pl.LazyFrame, names: list[str]) -> pl.DataFrame:
    place = {name: index for index, name in enumerate(scan.collect_schema())}  # A name could read as a pattern.
    return scan.select(pl.nth([place[name] for name in names])).collect()


def _encoded(scan: pl.LazyFrame, layout: Layout, rows: int) -> Encoded:
    """A large file's features are read a few columns at a time, so that memory holds little but the matrix."""
    names, step = layout.features, max(_BATCH_CELLS // rows, 1)
    if len(names) <= step or not set(layout.categorical) <= set(names):
        return Schema.learn(_collected(scan, names), layout.categorical)
    matrix: np.ndarray = np.empty((rows, len(names)), np.float32, order="F")
    categories, spellings = dict[str, Any](), dict[str, Any]()
    for start in range(0, len(names), step):
        some = names[start : start + step]
        part = Schema.learn(_collected(scan, some), [name for name in some if name in layout.categorical])
        if part.matrix.dtype != np.float32 and matrix.dtype == np.float32:
            narrow, matrix = matrix[:, :start], np.empty(matrix.shape, order="F")
            matrix[:, :start] = narrow
            del narrow
        matrix[:, start : start + step] = part.matrix
        categories |= part.schema.categories
        spellings |= part.schema.spellings or {}
    return Encoded(matrix, Schema(names, categories, True, spellings))


def _holds_grades(column: pl.Series) -> bool:
    values = column.cast(pl.Float64, strict=False)
    return values.n_unique() > 1 and values.is_in(np.arange(11.0)).all(ignore_nulls=False) is True


def _refuse_gaps(role: str, series: pl.Series, table: Table) -> None:
    if len(gaps := (series.fill_nan(None) if series.dtype.is_float() else series).is_null().arg_true()):
        place = table.place(gaps[0])
        raise ValueError(f"the {role} must be present, but {place} holds nothing in column {series.name!r}.")


def _times(series: pl.Series, table: Table, decimal: str | None) -> np.ndarray:
    _refuse_gaps("time", series, table)
    if series.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return as_times(series, None, f"the time column {series.name!r}")
    cells = series.cast(pl.String).str.strip_chars()
    if not (whole := cells.cast(pl.Int64, strict=False)).has_nulls():  # Floats would merge nanoseconds.
        return whole.to_numpy()
    if not _NUMBER.fullmatch(cells[0]):
        return parse_times(cells, table.place)
    refuse_rounded(cells, table.place, "time")
    return _role_values("time", parse_numbers(cells.to_frame(), table.place, table.separator, decimal)[:, 0], table)


def _role_values(role: str, series: pl.Series, table: Table) -> np.ndarray:
    if role == "doc_id":  # Only ever written out again, so it stays as it came, gaps included.
        return series.cast(pl.String).to_numpy()
    if role in ID_ROLES:
        _refuse_gaps(role, series, table)
        return (parse_ids(series, table.place) if table.is_text else series).to_numpy()
    if not (series.dtype.is_numeric() or series.dtype == pl.Boolean):
        raise ValueError(f"the {role} column {series.name!r} holds {series.dtype}, not numbers.")
    values = series.cast(pl.Float32 if series.dtype == pl.Float32 else pl.Float64).to_numpy(writable=True)
    return checked_values(role, values, f"column {series.name!r}", table.place)
