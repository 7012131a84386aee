"""CSV and TSV files."""

import csv
import io
import operator
import re
import threading
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gbrank.data.readers.columns import USUAL_NAMES, Columns, plain
from gbrank.data.readers.files import blocks, is_compressed
from gbrank.data.readers.table import Table

_SEPARATORS = ",\t;|"
_TITLE_LINES = 100
_LETOR_ROW = re.compile(r"\s*[-+.\d]*\s*qid:\S+\s+\d+:", re.IGNORECASE)
_UNNAMED = "\0"  # Starts the stand-in for a name that the header leaves out.
_CSV_LIMIT_LOCK = threading.Lock()
Picker = Callable[[list[str]], Collection[str]]


class Header(NamedTuple):
    separator: str
    line: int
    query_columns: list[int]


def find_header(lines: list[str], columns: Columns) -> Header | None:
    """The first line that names the query column. Lines above it are titles."""
    wanted = {plain(columns.qid)} if columns.qid else {name for group in USUAL_NAMES["qid"] for name in group}
    best, most = None, 1
    for index, line in enumerate(lines[:_TITLE_LINES]):
        if _LETOR_ROW.match(line):
            return None
        for separator in _SEPARATORS:
            names = [plain(name).strip('"') for name in line.split(separator)]
            width, found = len(set(names) - {""}), [place for place, name in enumerate(names) if name in wanted]
            if found and width > most:  # A title such as "Query,shoes" is narrower than the header.
                best, most = Header(separator, index, found), width
        if best and most > 2:
            following = next(filter(str.strip, lines[best.line + 1 :]), "")
            if following.count(best.separator) <= lines[best.line].count(best.separator):
                break
    return best


def separator_of(line: str) -> str:
    return "\t" if "\t" in line else max(_SEPARATORS, key=line.count)


def read_delimited(
    path: Path, separator: str, first_line: int, has_header: bool = True, numeric: Picker = lambda names: ()
) -> Table:
    """The columns that `numeric` picks from the header come as floats if all their cells are plain. Others are text."""
    source, cells, lines = _source(path), None, None
    quote = '"' if has_header else None  # CatBoost's and LightGBM's files are never quoted.
    with suppress(pl.exceptions.PolarsError):
        cells = _parse(source, separator, first_line, quote, has_header, numeric)
    if cells is None or cells[:, -1].has_nulls():  # polars pads a short row, as in a truncated file.
        content = (source if isinstance(source, bytes) else b"".join(blocks(path))).split(b"\n", first_line)[-1]
        separators = cells is not None and (cells.height + has_header) * (cells.width - 1)
        if cells is None or b'"' in content or content.count(separator.encode()) != separators:
            content, lines = _rewritten(content, separator, first_line, quote)
            cells, lines = _parse(content, separator, 0, '"', has_header, numeric), lines[has_header:]
    assert cells is not None
    lines = _line_numbers(cells, separator, first_line + 1 + has_header, lines)
    cells = _without_margins(cells)
    if not _filled(cells[:, 0]).all():
        filled = reduce(operator.or_, map(_filled, cells))
        cells, lines = cells.filter(filled), lines[filled.to_numpy()]
    return Table(cells, lines, separator)


def _parse(
    source: Path | bytes, separator: str, first_line: int, quote: str | None, has_header: bool, numeric: Picker
) -> pl.DataFrame:
    options: dict[str, Any] = {"separator": separator, "skip_lines": first_line, "quote_char": quote, "glob": False}
    read = partial(pl.read_csv, source, infer_schema=False, **options)
    first = read(has_header=False, n_rows=1)
    # Each cell takes at least a byte, but polars would pad every blank line to the header's width.
    rows = pl.scan_csv(source, has_header=False, infer_schema=False, **options).select(pl.len()).collect().item()
    if rows * first.width > 1 + (len(source) if isinstance(source, bytes) else source.stat().st_size):
        raise pl.exceptions.ShapeError("The file has blank or short lines.")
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
    if re.search(rb"\r[^\n]", next(blocks(path, 1 << 20))):
        return re.sub(rb"\r\r?\n|\r", b"\n", b"".join(blocks(path)))
    return b"".join(blocks(path)) if is_compressed(path) else path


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


def _line_numbers(cells: pl.DataFrame, separator: str, first: int, known: np.ndarray | None) -> np.ndarray:
    """A quoted cell may span lines, but not lines that each look like a row: those two stray quotes have swallowed."""
    spans, swallowing = np.ones(cells.height, np.int64), []
    for index, column in enumerate(cells):
        if column.dtype == pl.String:
            for row in column.str.contains("\n", literal=True).arg_true():
                lines = (separator * index + column[row] + separator * (cells.width - 1 - index)).split("\n")
                spans[row] += len(lines) - 1
                swallowing += [row] * all(line.count(separator) == cells.width - 1 for line in lines)
    numbers = first + np.cumsum(spans) - spans if known is None else known
    if swallowing:
        raise ValueError(
            f"line {numbers[min(swallowing)]} has a stray or unclosed quote: the cell that it opens holds whole rows. "
            "Quote that cell properly, or remove the quote."
        )
    return numbers


def _rewritten(content: bytes, separator: str, first_line: int, quote: str | None) -> tuple[bytes, np.ndarray]:
    """The rows that are not blank, properly quoted, and the line of each.

    Unlike polars, Python's reader names a faulty line, and takes a quote inside an unquoted cell, as in: tv 40"
    """
    rows = csv.reader(io.StringIO(content.decode(), newline=""), delimiter=separator, quotechar=quote, strict=True)
    writer = csv.writer(text := io.StringIO(), delimiter=separator)
    lines, width, line = [], 0, first_line + 1
    with _CSV_LIMIT_LOCK:
        limit = csv.field_size_limit(2**31 - 1)  # It holds for the whole process.
        try:
            for row in rows:
                width = width or len(row)
                if len(row) == width > 0:
                    writer.writerow(row)
                    lines.append(line)
                elif row and (len(row) > width or "".join(row).strip()):
                    cause = "Is the file truncated?" if len(row) < width else f"Quote values that hold {separator!r}."
                    raise ValueError(f"line {line} has {len(row)} fields, not {width}. {cause}")
                line = first_line + rows.line_num + 1
        except csv.Error as error:
            raise ValueError(f"line {line} has a stray or unclosed quote ({error}).") from error
        finally:
            csv.field_size_limit(limit)
    return text.getvalue().encode(), np.array(lines)
