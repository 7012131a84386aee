"""CSV and TSV files."""

import codecs
import csv
import io
import operator
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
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
_UNNAMED = "\0"  # Starts the stand-in for a name that the header leaves out.
Picker = Callable[[list[str]], Collection[str]]


def find_header(lines: list[str], columns: Columns) -> tuple[str, int] | None:
    """The separator and the index of the first line that names the query column. Lines above it are titles."""
    wanted = {plain(columns.qid)} if columns.qid else {name for group in USUAL_NAMES["qid"] for name in group}
    best, most = None, 1
    for index, line in enumerate(lines[:_TITLE_LINES]):
        for separator in SEPARATORS:
            names = {plain(name).strip('"') for name in line.split(separator)} - {""}
            if len(names) > most and wanted & names:  # A title such as "Query,shoes" is narrower than the header.
                best, most = (separator, index), len(names)
        if best and most > 2 and not _is_wider(lines[best[1] + 1 :], lines[best[1]], best[0]):
            break
    return best


def _is_wider(following: list[str], line: str, separator: str) -> bool:
    return next((other for other in following if other.strip()), "").count(separator) > line.count(separator)


def read_delimited(
    path: Path, separator: str, first_line: int, has_header: bool = True, numeric: Picker = lambda names: ()
) -> Table:
    """The columns that `numeric` picks from the header come as floats if all their cells are plain. Others are text."""
    source = _source(path)
    try:
        cells = _parse(source, separator, first_line, has_header, numeric)
    except pl.exceptions.PolarsError:
        # Python's reader names the faulty line, and also takes a quote inside an unquoted cell, as in: tv 40"
        requoted = io.StringIO()
        csv.writer(requoted, delimiter=separator).writerows(
            _rows(_content(source, first_line), separator, first_line, has_header)
        )
        if not has_header:
            raise
        cells = _parse(requoted.getvalue().encode(), separator, 0, has_header, numeric)
    if cells[:, -1].has_nulls():  # polars pads a short row, as in a truncated file.
        content, separators = _content(source, first_line), (cells.height + has_header) * (cells.width - 1)
        if b'"' in content or content.count(separator.encode()) != separators:
            deque(_rows(content, separator, first_line, has_header), maxlen=0)
    lines = _line_numbers(cells, separator, first_line + 1 + has_header)
    cells = _without_margins(cells)
    if not _filled(cells[:, 0]).all():
        filled = reduce(operator.or_, map(_filled, cells))
        cells, lines = cells.filter(filled), lines[filled.to_numpy()]
    return Table(cells, lines, separator)


def _parse(source: Path | bytes, separator: str, first_line: int, has_header: bool, numeric: Picker) -> pl.DataFrame:
    quote = '"' if has_header else None  # CatBoost's and LightGBM's files are never quoted.
    read = partial(
        pl.read_csv,
        source,
        separator=separator,
        skip_lines=first_line,
        quote_char=quote,
        glob=False,
        infer_schema=False,
    )
    first = read(has_header=False, n_rows=1)
    names = _names(first.row(0)) if has_header else first.columns
    # Beside semicolons, even 1.234 may be a whole number.
    floats = numeric([name for name in names if not name.startswith(_UNNAMED)]) if separator != ";" else ()
    cells = None
    if floats:
        with suppress(pl.exceptions.ComputeError):
            cells = read(schema_overrides=[pl.Float64 if name in floats else pl.String for name in names])
    cells = read(has_header=has_header) if cells is None else cells
    cells.columns = names
    return cells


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


def _filled(column: pl.Series) -> pl.Series:
    return column.str.strip_chars().fill_null("") != "" if column.dtype == pl.String else column.is_not_null()


def _names(header: tuple[str | None, ...]) -> list[str]:
    names = [(name or "").strip().removeprefix("# ") or f"{_UNNAMED}{index}" for index, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two columns are named {repeated[0]!r}.")
    return names


def _without_margins(cells: pl.DataFrame) -> pl.DataFrame:
    """Leaves out a first column with no name, which is pandas' index, and a spreadsheet's empty margins."""
    for index, column in enumerate(cells):
        if column.name.startswith(_UNNAMED) and index > 0 and _filled(column).any():
            raise ValueError(f"column {index + 1} holds values but has no name in the header.")
    return cells[[name for name in cells.columns if not name.startswith(_UNNAMED)]]


def _line_numbers(cells: pl.DataFrame, separator: str, first: int) -> np.ndarray:
    """A quoted cell may span lines, but not lines that each look like a row: those two stray quotes have swallowed."""
    spans, swallowing = np.ones(cells.height, np.int64), []
    for index, column in enumerate(cells):
        if column.dtype == pl.String:
            for row in column.str.contains("\n", literal=True).arg_true():
                lines = (separator * index + column[row] + separator * (cells.width - 1 - index)).split("\n")
                spans[row] += len(lines) - 1
                swallowing += [row] * all(line.count(separator) == cells.width - 1 for line in lines)
    numbers = first + np.cumsum(spans) - spans
    if swallowing:
        raise ValueError(
            f"line {numbers[min(swallowing)]} has a stray or unclosed quote: the cell that it opens holds whole rows. "
            "Quote that cell properly, or remove the quote."
        )
    return numbers


def _rows(content: bytes, separator: str, first_line: int, quoted: bool) -> Iterator[list[str]]:
    """Checks that every row that is not blank has the first one's width."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(content), 2**31 - 1)))
    text = io.StringIO(content.decode(), newline="")
    rows, width = csv.reader(text, delimiter=separator, quotechar='"' if quoted else None, strict=True), 0
    try:
        for row in rows:
            width = width or len(row)
            if len(row) != width and (len(row) > width or "".join(row).strip()):
                cause = "Is the file truncated?" if len(row) < width else f"Quote values that hold {separator!r}."
                raise ValueError(f"line {first_line + rows.line_num} has {len(row)} fields, not {width}. {cause}")
            yield row
    except csv.Error as error:
        raise ValueError(f"line {first_line + rows.line_num} has a stray or unclosed quote ({error}).") from error
