"""CSV and TSV files, as tables of text."""

import csv
import io
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from gbrank.data.readers.columns import USUAL_NAMES, Columns, Table, plain
from gbrank.data.readers.files import open_bytes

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


def read_delimited(path: Path, separator: str, first_line: int, has_header: bool = True) -> Table:
    with open_bytes(path) as file:
        content = file.read().removeprefix(b"\xef\xbb\xbf")
    if content.count(b"\r") != content.count(b"\r\n") or b"\r\r" in content[:65536]:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = content.split(b"\n", first_line)[-1]
    quote = '"' if has_header else None  # CatBoost's and LightGBM's files are never quoted.
    try:
        cells = pl.read_csv(content, separator=separator, has_header=False, infer_schema=False, quote_char=quote)
    except pl.exceptions.PolarsError:
        _check_widths(content, separator, first_line, has_header)
        raise
    if cells[:, -1].has_nulls() and content.count(separator.encode()) != cells.height * (cells.width - 1):
        _check_widths(content, separator, first_line, has_header)  # polars pads a short row, as in a truncated file.
    lines = np.arange(cells.height) + first_line + 1
    if has_header:
        cells, lines = _named(cells), lines[1:]
    filled = cells[:, 0].str.strip_chars().str.len_bytes().fill_null(0) > 0
    if not filled.all():
        filled = cells.select(
            pl.any_horizontal(pl.all().str.strip_chars().str.len_bytes().fill_null(0) > 0)
        ).to_series()
        cells, lines = cells.filter(filled), lines[filled.to_numpy()]
    return Table(cells, lines, separator)


def _named(cells: pl.DataFrame) -> pl.DataFrame:
    """Leaves out a first column with no name, which is pandas' index, and a spreadsheet's empty margins."""
    names, body = [(name or "").strip().removeprefix("# ") for name in cells.row(0)], cells[1:]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"two columns are named {repeated[0]!r}.")
    for index, name in enumerate(names):
        if not name and index > 0 and body[:, index].str.strip_chars().str.len_bytes().sum():
            raise ValueError(f"column {index + 1} holds values but has no name in the header.")
    return pl.DataFrame([body[:, index].alias(name) for index, name in enumerate(names) if name])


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
