"""Result tables on disk."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gbrank.data.readers import PARQUET_SUFFIXES

_FORMULA = r"^[=+\-@\t\r]"


def id_column(ids: np.ndarray) -> Any:
    return ids if ids.dtype.kind in "iu" else [None if id_ is None else str(id_) for id_ in ids.tolist()]


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Parquet, TSV or CSV, by the name. In text, an apostrophe keeps a spreadsheet from running an id as a formula."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        frame.write_parquet(encoded := io.BytesIO())
        path.write_bytes(encoded.getbuffer())  # Polars would hide a full disk behind an error of its own.
        return
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ""):
        raise ValueError(f"Cannot write a {path.suffix} file. End the name in .csv, .tsv or .parquet.")
    texts = (pl.col(name).str.replace(_FORMULA, "'$0") for name, kind in frame.schema.items() if kind == pl.String)
    frame.with_columns(texts).write_csv(path, separator="\t" if path.suffix.lower() == ".tsv" else ",")
