"""CSV and TSV files."""

import codecs
import csv
import io
import operator
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path

import numpy as np
import polars as pl

from gbrank.data.readers.columns import USUAL_NAMES, Columns, plain
from gbrank.data.readers.files import is_compressed, open_bytes
from gbrank.data.readers.table import Table

SEPARATORS = ",\t;|"
_TITLE_LINES = 100


def find_header(lines: list[str], columns: Columns) -> tuple[str, int] | None:
    """The separator and the index of the first line that names the query column. Lines above it are titles."""
    wanted = {plain(columns.qid)} if columns.qid else {name for group in USUAL_NAMES["qid"] for name in group}
    best, most = None, 1
    for index, line in enumerate(lines[:_TITLE_LINES]):
        for separator in SEPARATORS:
            names = {plain(name).strip('"') for name in line.split(separator)} - {""}
            if len(names) > most and wanted & names:  # A title such as "Query,shoes" is narrower than the header.
                best, most = (separator, index), len(names)
        if best and most > 2:
            break
    return best


def read_delimited(
    path: Path,
    separator: str,
    first_line: int,
    has_header: bool = True,
    numeric: Callable[[list[str]], Collection[str]] = lambda names: (),
) -> Table:
    """The columns that `numeric` picks from the header come as floats if all their cells are plain. Others are text."""
    source, quote = _source(path), '"' if has_header else None  # CatBoost's and LightGBM's files are never quoted.
    read = partial(
        pl.read_csv,
        source,
        separator=separator,
        skip_lines=first_line,
        quote_char=quote,
        glob=False,
        infer_schema=False,
    )
    try:
        first = read(has_header=False, n_rows=1)
        names = _names(first.row(0)) if has_header else first.columns
        # Beside semicolons, even 1.234 may be a whole number.
        floats = numeric([name for name in names if name]) if separator != ";" else ()
        cells = _cells(partial(read, has_header=has_header), [name in floats for name in names])
    except pl.exceptions.PolarsError:
        _check_widths(_content(source, first_line), separator, first_line, has_header)
        raise
    if cells[:, -1].has_nulls():  # polars pads a short row, as in a truncated file.
        content = _content(source, first_line)
        if content.count(separator.encode()) != (cells.height + has_header) * (cells.width - 1):
            _check_widths(content, separator, first_line, has_header)
    cells, lines = _named(cells, names), np.arange(cells.height) + first_line + 1 + has_header
    if not _filled(cells[:, 0]).all():
        filled = reduce(operator.or_, map(_filled, cells))
        cells, lines = cells.filter(filled), lines[filled.to_numpy()]
    return Table(cells, lines, separator)


def _source(path: Path) -> Path | bytes:
    """polars maps a plain file, which is faster than a copy. It takes only LF and CRLF for line ends."""
    with open_bytes(path) as file:
        head = file.read(1 << 20)
        if re.search(rb"\r[^\n]", head):
            return re.sub(rb"\r\r?\n|\r", b"\n", head + file.read())
        return head + file.read() if is_compressed(path) else path


def _content(source: Path | bytes, first_line: int) -> bytes:
    content = source if isinstance(source, bytes) else source.read_bytes()
    return content.removeprefix(codecs.BOM_UTF8).split(b"\n", first_line)[-1]


def _cells(read: Callable[..., pl.DataFrame], as_float: list[bool]) -> pl.DataFrame:
    if any(as_float):
        with suppress(pl.exceptions.ComputeError):
            return read(schema_overrides=[pl.Float64 if is_float else pl.String for is_float in as_float])
    return read()


def _filled(column: pl.Series) -> pl.Series:
    return column.str.strip_chars().fill_null("") != "" if column.dtype == pl.String else column.is_not_null()


def _names(header: tuple[str | None, ...]) -> list[str]:
    names = [(name or "").strip().removeprefix("# ") for name in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"two columns are named {repeated[0]!r}.")
    return names


def _named(cells: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Leaves out a first column with no name, which is pandas' index, and a spreadsheet's empty margins."""
    for index, name in enumerate(names):
        if not name and index > 0 and _filled(cells[:, index]).any():
            raise ValueError(f"column {index + 1} holds values but has no name in the header.")
    return pl.DataFrame([column.alias(name) for column, name in zip(cells, names, strict=True) if name])


def _check_widths(content: bytes, separator: str, first_line: int, quoted: bool) -> None:
    text = io.StringIO(content.decode(), newline="")
    rows, width = csv.reader(text, delimiter=separator, quotechar='"' if quoted else None, strict=True), 0
    try:
        for row in rows:
            width = width or len(row)
            if len(row) != width and (len(row) > width or "".join(row).strip()):
                cause = "Is the file truncated?" if len(row) < width else f"Quote values that hold {separator!r}."
                raise ValueError(f"line {first_line + rows.line_num} has {len(row)} fields, not {width}. {cause}")
    except csv.Error as error:
        raise ValueError(f"line {first_line + rows.line_num} has a stray or unclosed quote ({error}).") from error
