"""`read`: one way in for every file format."""

import dataclasses
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from gbrank.core.roles import SIDE_ROLES
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.columns import Columns, Layout
from gbrank.data.readers.delimited import find_header, read_delimited
from gbrank.data.readers.files import beside, first_lines
from gbrank.data.readers.headerless import find_description, read_catboost, read_lightgbm
from gbrank.data.readers.letor import looks_like_letor, read_letor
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


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file into one ValueError that names it."""
    try:
        yield
    except UnicodeError as error:
        advice = "Save it as UTF-8 or, if it is gzipped, end its name in .gz."
        raise ValueError(f"{path}: the file is not UTF-8 text. {advice} ({error})") from error
    except (EOFError, zlib.error) as error:
        raise ValueError(f"{path}: the compressed file is truncated or damaged.") from error
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{path}: {error}") from error


def _read(path: Path, columns: Columns, optional: Collection[str]) -> RankingData:
    if path.is_dir():
        return from_table(Table(pl.read_parquet(path / "**" / "*.parquet", hive_partitioning=True)), columns, optional)
    if path.stat().st_size == 0:
        raise ValueError("the file is empty.")
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return from_table(Table(pl.read_parquet(path, glob=False)), columns, optional)
    lines = first_lines(path)
    if columns.column_description is None and (header := find_header(lines, columns)):

        def plain_numbers(names: list[str]) -> set[str]:
            return set() if columns.decimal == "," else Layout.of(names, columns, optional).only_numeric()

        return from_table(read_delimited(path, *header, numeric=plain_numbers), columns, optional)
    if looks_like_letor(lines):
        return read_letor(path, columns)
    if beside(path, ".query"):
        return read_lightgbm(path, lines, columns)
    if description := find_description(path, columns):
        return read_catboost(path, description, columns, optional)
    first = next((line for line in lines if line.strip() and not line.startswith("#")), None)
    if first is None:
        raise ValueError("the file is empty: it holds no rows.")
    wanted = (
        f"the query column {columns.qid!r}" if columns.qid else "a query column such as 'qid' (give its name as qid=)"
    )
    raise ValueError(
        f"found no features to read. No header names {wanted}, no line holds index:value features, and no .cd or "
        f".query file lies beside it. Qrels and run files hold no features. The first line is {first[:120]!r}."
    )
