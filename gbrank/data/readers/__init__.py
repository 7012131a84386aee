"""`read`: one way in for every file format."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from gbrank.core.roles import SIDE_ROLES
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.catboost import Description, read_pool
from gbrank.data.readers.columns import Columns, Layout
from gbrank.data.readers.delimited import find_header, read_delimited, separator_of
from gbrank.data.readers.files import first_lines, naming, require_polars
from gbrank.data.readers.letor import looks_like_letor, read_letor
from gbrank.data.readers.side_files import beside, read_groups, with_side_files
from gbrank.data.readers.table import Table, from_table
from gbrank.data.schema import Encoded, Schema

__all__ = ["PARQUET_SUFFIXES", "Columns", "naming", "read", "read_columns", "read_like"]

PARQUET_SUFFIXES = (".parquet", ".pq")
_SIDE_ROLES = (*SIDE_ROLES.values(), "doc_id")


def read(path: str | Path, *, like: RankingData | None = None, **columns: Any) -> RankingData:
    """Read LETOR, SVMrank, RankLib, LightGBM or CatBoost text, CSV, TSV or Parquet. Text may be gzipped.

    The keywords name a table's columns (`qid`, `label`, `features`, `drop`, `categorical`, ...); see `Columns`.
    With `like`, the result has the features and category codes of that data.
    """
    chosen = Columns.checked(columns)
    return read_columns(Path(path), chosen) if like is None else read_like(Path(path), chosen, like.schema, ())


def read_columns(path: Path, columns: Columns, optional: Collection[str] = ()) -> RankingData:
    """The `optional` roles may be absent. Absent labels are NaN."""
    with naming(path):
        return _read(path, columns, optional)


def read_like(path: Path, columns: Columns, schema: Schema, optional: Collection[str] = _SIDE_ROLES) -> RankingData:
    """A file with the features and category codes of `schema`."""
    if schema.named:
        columns = dataclasses.replace(columns, features=schema.names, drop=(), categorical=list(schema.categories))
    data = read_columns(path, columns, optional)
    table = data.table
    if schema.named:  # The reader has matched names in any letter case, and put the columns in the order asked for.
        new_name = dict(zip(data.feature_names, schema.names, strict=True))
        table = Encoded(
            data.features, Schema(schema.names, {new_name[n]: v for n, v in data.schema.categories.items()})
        )
    with naming(path):
        return dataclasses.replace(data, features=schema.encode(table), schema=schema)


def _read(path: Path, columns: Columns, optional: Collection[str]) -> RankingData:
    if not path.is_dir() and path.stat().st_size == 0:
        raise ValueError("the file is empty.")
    if not path.is_dir() and path.suffix.lower() not in PARQUET_SUFFIXES:
        return with_side_files(_read_text(path, columns, optional), path)
    require_polars()
    source = path / "**" / "*.parquet" if path.is_dir() else path
    frame = pl.read_parquet(source, glob=path.is_dir(), hive_partitioning=path.is_dir())
    return from_table(Table(frame), columns, optional)


def _read_text(path: Path, columns: Columns, optional: Collection[str]) -> RankingData:
    lines = first_lines(path)
    top = next((index for index, line in enumerate(lines) if line.strip() and not line.startswith("#")), None)
    if top is None:
        raise ValueError("the file is empty: it holds no rows.")
    header, description = find_header(lines, columns), Description.find(path, columns)
    if header is None and looks_like_letor(lines):
        return read_letor(path, description, columns, optional)
    require_polars()
    separator = separator_of(lines[top])
    if header is None and beside(path, ".query"):  # LightGBM's dense text: the label, then the features.
        table = read_delimited(path, separator, top, has_header=False)
        table.frame.columns = ["label", *(f"f{index}" for index in range(1, table.frame.width))]
        table.frame.insert_column(0, pl.Series("qid", read_groups(path, table.frame.height).codes()).cast(pl.String))
        return from_table(table, columns, optional)
    if description and description.fits(header, has_header := not description.is_row(lines[top].split(separator))):
        start = header[:2] if header and has_header else (separator, top)
        return read_pool(read_delimited(path, *start, has_header), has_header, description, columns, optional)
    if header is None:
        wanted = f"the query column {columns.qid!r}" if columns.qid else "a query column (give its name as qid=)"
        raise ValueError(
            f"found no features to read. No header names {wanted}, no line holds index:value features, and no .cd or "
            f".query file lies beside it. Qrels and run files hold no features. The first line is {lines[top][:120]!r}."
        )

    def plain_numbers(names: list[str]) -> set[str]:
        return set() if columns.decimal == "," else Layout.of(names, columns, optional).only_numeric()

    return from_table(read_delimited(path, header.separator, header.line, numeric=plain_numbers), columns, optional)
