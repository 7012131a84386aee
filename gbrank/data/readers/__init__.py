"""`read`: one way in for every file format."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.columns import Columns, Table, from_table
from gbrank.data.readers.delimited import find_header, read_delimited
from gbrank.data.readers.files import beside, first_lines
from gbrank.data.readers.headerless import find_description, read_catboost, read_lightgbm
from gbrank.data.readers.letor import looks_like_letor, read_letor

__all__ = ["Columns", "naming", "read", "read_columns"]


def read(path: str | Path, **columns: Any) -> RankingData:
    """Read LETOR, SVMrank, RankLib, LightGBM or CatBoost text, CSV, TSV or Parquet. Text may be gzipped.

    The keywords name a table's columns (`qid`, `label`, `features`, `drop`, `categorical`, ...); see `Columns`.
    """
    return read_columns(Path(path), Columns.checked(columns))


def read_columns(path: Path, columns: Columns, need_labels: bool = True) -> RankingData:
    """Without `need_labels`, a table that has none gets NaN."""
    with naming(path):
        data = _read(path, columns, need_labels)
        if need_labels:
            _ = data.targets
        return data


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file into one ValueError that names it."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"{path}: the file is not UTF-8 text. Save it as UTF-8. ({error})") from error
    except (EOFError, zlib.error) as error:
        raise ValueError(f"{path}: the compressed file is truncated or damaged.") from error
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{path}: {error}") from error


def _read(path: Path, columns: Columns, need_labels: bool) -> RankingData:
    if path.is_dir():
        return from_table(
            Table(pl.read_parquet(path / "**" / "*.parquet", hive_partitioning=False)), columns, need_labels
        )
    if path.stat().st_size == 0:
        raise ValueError("the file is empty.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return from_table(Table(pl.read_parquet(path, glob=False)), columns, need_labels)
    lines = first_lines(path)
    if columns.column_description is None and (header := find_header(lines, columns)):
        return from_table(read_delimited(path, *header), columns, need_labels)
    if looks_like_letor(lines):
        return read_letor(path, columns)
    if beside(path, ".query"):
        return read_lightgbm(path, lines, columns)
    if description := find_description(path, columns):
        return read_catboost(path, description, columns, need_labels)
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
