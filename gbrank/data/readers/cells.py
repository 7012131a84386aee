"""From a text file's cells to numbers and ids, as people and spreadsheets write them."""

import re

import polars as pl

from gbrank.data.readers.columns import Place

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "\\n", "-nan", "#na", "#n/a n/a"]
_MISSING += ["1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"]  # NaN as Windows prints it.
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def is_number(cell: str) -> bool:
    return cell.lower() in _WORDS or re.fullmatch(r"\s*[-+]?\.?\d[\d.,]*([eE][-+]?\d+)?\s*", cell) is not None


def strip_cells(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))


def parse_numbers(cells: pl.DataFrame, place: Place, separator: str, decimal: str | None) -> pl.DataFrame:
    numbers = cells.select(pl.all().cast(pl.Float64, strict=False))
    unread = [read.name for read, text in zip(numbers, cells, strict=True) if read.null_count() > text.null_count()]
    if unread or separator == ";" or decimal == ",":
        decimal = decimal or _decimal_mark(cells, unread, place, separator)
        numbers = numbers.with_columns(
            _parse(text, place, decimal) for text in (cells if decimal == "," else cells.select(unread))
        )
    return numbers


def _thousands(mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+"


def _first(cells: pl.DataFrame, pattern: str, but_not: str = "$^x") -> tuple[str, int] | None:
    for column in cells:
        rows = (column.str.contains(pattern) & ~column.str.contains(but_not)).arg_true()
        if len(rows):
            return column.name, rows[0]
    return None


def _decimal_mark(cells: pl.DataFrame, unread: list[str], place: Place, separator: str) -> str:
    """One mark for the whole file, told by a cell that cannot be a number with grouped thousands."""
    with_comma, with_point = r"^[-+]?[\d.\s]*,\d+([eE][-+]?\d+)?$", r"^[-+]?[\d,\s]*\.\d+([eE][-+]?\d+)?$"
    comma = _first(cells.select(unread), with_comma, _thousands(",") + "$")
    point = _first(cells, with_point, _thousands(".") + "$")
    if comma and point:
        shown = [f"{cells[name][row]!r} in column {name!r} on {place(row)}" for name, row in (comma, point)]
        raise ValueError(f"the file mixes decimal commas and points: {shown[0]}, and {shown[1]}.")
    if comma or point:
        return "," if comma else "."
    doubtful = _first(cells.select(unread), with_comma) or (separator == ";" and _first(cells, with_point))
    if doubtful:
        name, row = doubtful
        raise ValueError(
            f"{cells[name][row]!r} in column {name!r} on {place(row)} could hold a decimal mark or grouped thousands. "
            'Say which mark the file uses for decimals: decimal="," or decimal=".".'
        )
    return "."


def _parse(column: pl.Series, place: Place, decimal: str) -> pl.Series:
    grouping = "," if decimal == "." else "."
    text = column.str.to_lowercase().str.replace("\u2212", "-").replace(_WORDS)
    text = text.set(text.is_in(_MISSING).fill_null(False), None)
    text = text.str.replace_all(r"[ \x{a0}\x{202f}](\d{3})\b", grouping + "$1")  # Spaces group thousands too.
    grouped = text.str.contains(_thousands(grouping) + rf"([{decimal}]\d*)?$").fill_null(False)
    text = text.str.replace_all(grouping, "", literal=True).zip_with(grouped, text)
    numbers = text.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)
    bad = ((numbers.is_null() | text.str.contains(grouping, literal=True)) & text.is_not_null()).arg_true()
    if len(bad) and column[bad[0]] == column.name:
        raise ValueError(f"{place(bad[0])} repeats the header, as when files are joined. Remove it.")
    if len(bad):
        raise ValueError(
            f"{place(bad[0])} holds {column[bad[0]][:60]!r} in column {column.name!r}, which is not a number. "
            "Correct it or, if the column holds text, list it in categorical= or drop=. If it holds dates, give it as "
            "time= or drop it."
        )
    return numbers


def refuse_rounded(column: pl.Series, place: Place, kind: str) -> None:
    if rounded := _first(column.to_frame(), r"^\d([.,]\d+)?E\+\d\d$"):
        raise ValueError(
            f"{place(rounded[1])} holds the {kind} {column[rounded[1]]!r} in column {column.name!r}. A spreadsheet has "
            f"rounded it, which merges different {kind}s. Save the column as text."
        )


def parse_ids(column: pl.Series, place: Place) -> pl.Series:
    """Integers if that loses nothing; otherwise text, so that 007 and 7 stay apart."""
    whole = column.cast(pl.Int64, strict=False)
    if whole.cast(pl.String).equals(column):
        return whole
    refuse_rounded(column, place, "id")
    last = (column[-1] or "").lower().strip(":")
    if last in ("total", "totals", "sum", "grand total") and not (column[:-1] == column[-1]).any():
        raise ValueError(f"{place(len(column) - 1)} is a row of totals. Remove it.")
    return column
