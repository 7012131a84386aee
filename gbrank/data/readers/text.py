"""Telling the text formats apart."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.catboost import Description, read_pool
from gbrank.data.readers.columns import Columns, Layout
from gbrank.data.readers.delimited import find_header, read_delimited, separator_of
from gbrank.data.readers.files import first_lines, require_polars
from gbrank.data.readers.letor import looks_like_letor, read_letor
from gbrank.data.readers.side_files import beside, read_groups
from gbrank.data.readers.table import from_table


def read_text(path: Path, columns: Columns, optional: Collection[str]) -> RankingData:
    lines = first_lines(path)
    header, description = find_header(lines, columns), Description.find(path, columns)
    if header is None and all(line.lstrip()[:1] in "#" for line in lines):
        raise ValueError("the file is empty: it holds no rows.")
    if header is None and looks_like_letor(lines):
        return read_letor(path, description, columns, optional)
    require_polars()
    top = next(index for index, line in enumerate(lines) if line.strip())
    separator = separator_of(lines[top])
    if header is None and beside(path, ".query"):  # LightGBM's dense text: the label, then the features.
        table = read_delimited(path, separator, top, has_header=False)
        table.frame.columns = ["label", *(f"f{index}" for index in range(1, table.frame.width))]
        table.frame.insert_column(0, pl.Series("qid", read_groups(path, table.frame.height).codes()).cast(pl.String))
        return from_table(table, columns, optional)
    has_header = description is None or not description.is_row(lines[top].split(separator), header)
    if description and (not has_header or description.fits(header)):
        start = header[:2] if header and has_header else (separator, top)
        return read_pool(read_delimited(path, *start, has_header), has_header, description, columns, optional)
    if header is None:
        wanted = f"the query column {columns.qid!r}" if columns.qid else "a query column (give its name as qid=)"
        raise ValueError(
            f"found no features to read. No header names {wanted}, no line holds index:value features, and no .cd or "
            f".query file lies beside it. Qrels and run files hold no features: they are for "
            "`gbrank evaluate QRELS --scores RUN`. "
            f"The first line is {lines[top][:120]!r}."
        )

    def plain_numbers(names: list[str]) -> set[str]:
        return set() if columns.decimal == "," else Layout.of(names, columns, optional).only_numeric()

    return from_table(read_delimited(path, header.separator, header.line, numeric=plain_numbers), columns, optional)
