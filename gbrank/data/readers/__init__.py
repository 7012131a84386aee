"""`read`: one way in for every file format."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from gbrank.core.roles import SIDE_ROLES
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.columns import Columns
from gbrank.data.readers.files import naming, require_polars
from gbrank.data.readers.json_lines import read_json_lines
from gbrank.data.readers.side_files import with_side_files
from gbrank.data.readers.table import Table, from_table
from gbrank.data.readers.text import read_text
from gbrank.data.schema import Encoded, Schema

__all__ = [
    "PARQUET_SUFFIXES",
    "Columns",
    "is_table",
    "naming",
    "read",
    "read_columns",
    "read_features_of",
    "read_like",
    "recoded",
]

PARQUET_SUFFIXES = (".parquet", ".pq")
_ARROW_SUFFIXES = (".arrow", ".feather", ".ipc")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")
_SIDE_ROLES = (*SIDE_ROLES.values(), "doc_id")


def read(path: str | Path, *, like: RankingData | None = None, **columns: Any) -> RankingData:
    """Read LETOR, SVMrank, RankLib, LightGBM or CatBoost text, CSV, TSV, JSON Lines, Parquet or Arrow.

    Text may be gzipped. A column's name matches in any letter case, with or without spaces and underscores.

    Parameters
    ----------
    path : str or Path
        A file, or a folder of Parquet files.
    like : RankingData, optional
        Data whose features and category codes the result is to have, such as the training set.
    **columns
        The keywords below, which say what each column is.
    qid : str, optional
        The column of query ids. Usual names, such as query_id, are found unasked.
    label : str or list of str, optional
        The column of labels. Usual names, such as relevance, are found unasked. Several columns, such as clicks and
        purchases, come by name in the result's `targets.label_columns`, and the first is its `labels`.
    features : str or list of str, optional
        The columns to use as features. By default, every column that has no role.
    drop : str or list of str, optional
        Columns to leave out.
    categorical : str or list of str, optional
        Features that hold categories. The text columns of Parquet and Arrow always do.
    weight, query_weight : str, optional
        A column with a weight for each row, and one whose weight is the same throughout a query.
    position, propensity : str, optional
        For click logs, either where each row was shown or the chance that it was seen.
    sampling_probability : str, optional
        The chance that each row was drawn as a negative, for the LogQ correction.
    split_by : str, optional
        Queries with the same value in this column stay on one side of every split.
    time : str, optional
        When each row happened: numbers, dates or datetimes. Splits then follow time. The column is no feature.
    init_score : str, optional
        A first-stage score to learn on top of.
    value : str, optional
        What a click on the row is worth. The column stays a feature too.
    score : str, optional
        A model's scores.
    doc_id : str, optional
        Each row's id, kept as text. Usual names, such as item_id, and ids in LETOR comments are found unasked.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only if every number could also be grouped thousands.
    column_description : str or Path, optional
        CatBoost's .cd file, if it does not lie beside the data.

    Returns
    -------
    RankingData
        The rows, query after query, in the order of each query's first row.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous. The message names the line or the column.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import gbrank
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "judgments.csv")
    ...     _ = path.write_text("query,stars,bm25\\nshoes,2,7.5\\nhats,1,3.0\\nshoes,0,1.5\\n")
    ...     data = gbrank.read(path, label="stars")
    >>> data.qid.tolist(), data.labels.tolist(), data.feature_names
    (['shoes', 'shoes', 'hats'], [2.0, 0.0, 1.0], ['bm25'])
    """
    chosen = Columns.checked(columns)
    return read_columns(Path(path), chosen) if like is None else read_like(Path(path), chosen, like.schema, ())


def read_columns(path: Path, columns: Columns, optional: Collection[str] = ()) -> RankingData:
    """The `optional` roles may be absent. Absent labels are NaN."""
    with naming(path):
        if not path.is_dir() and path.stat().st_size == 0:
            raise ValueError("the file is empty.")
        if not is_table(path):
            return with_side_files(read_text(path, columns, optional), path)
        require_polars()
        if path.name.lower().endswith(_JSON_SUFFIXES):
            return with_side_files(from_table(read_json_lines(path, columns, optional), columns, optional), path)
        return from_table(_typed_table(path), columns, optional)


def is_table(path: Path) -> bool:
    """Whether the name tells the format. Other files are text, and their lines tell it."""
    return path.is_dir() or path.name.lower().endswith(PARQUET_SUFFIXES + _ARROW_SUFFIXES + _JSON_SUFFIXES)


def _typed_table(path: Path) -> Table:
    if path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES:
        source = path / "**" / "*.parquet" if path.is_dir() else path
        scan = pl.scan_parquet(source, glob=path.is_dir(), hive_partitioning=path.is_dir())
        return Table(pl.DataFrame(schema=scan.collect_schema()), scan=scan)
    content = path.read_bytes()
    if not content.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        raise ValueError("the file is not Arrow (Feather 2), as its name says.")
    try:
        return Table(pl.read_ipc(content) if content.startswith(b"ARROW1") else pl.read_ipc_stream(content))
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"the file is truncated or damaged. ({error})") from error


def read_features_of(path: Path, columns: Columns, schema: Schema, optional: Collection[str]) -> RankingData:
    """A file's columns for the features of `schema`, with the file's own categories."""
    if schema.named:
        columns = dataclasses.replace(columns, features=schema.names, drop=(), categorical=list(schema.categories))
    return read_columns(path, columns, optional)


def read_like(path: Path, columns: Columns, schema: Schema, optional: Collection[str] = _SIDE_ROLES) -> RankingData:
    """A file with the features and category codes of `schema`."""
    return recoded(read_features_of(path, columns, schema, optional), schema, path)


def recoded(data: RankingData, schema: Schema, path: Path) -> RankingData:
    """What `read_features_of` gave, with the category codes of `schema`."""
    if (data.schema.names, data.schema.categories) == (schema.names, schema.categories):
        return dataclasses.replace(data, schema=schema)
    table = data.table
    if schema.named:  # The reader has matched names in any letter case, and put the columns in the order asked for.
        new_name = dict(zip(data.feature_names, schema.names, strict=True))
        table = Encoded(
            data.features, Schema(schema.names, {new_name[n]: v for n, v in data.schema.categories.items()})
        )
    with naming(path):
        return dataclasses.replace(data, features=schema.encode(table), schema=schema)
