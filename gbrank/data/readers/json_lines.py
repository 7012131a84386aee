"""JSON Lines: an object on each line, whose keys are the columns."""

import json
from collections.abc import Collection
from pathlib import Path

import polars as pl

from gbrank.data.readers.columns import Columns, Layout
from gbrank.data.readers.files import numbered_lines
from gbrank.data.readers.table import Table


def read_json_lines(path: Path, columns: Columns, optional: Collection[str]) -> Table:
    """A text table: as in CSV, a stray word among numbers is an error, and does not make them categories."""
    lines = numbered_lines(path)
    try:
        frame = _parse(lines["text"])
    except pl.exceptions.PolarsError:
        frame = _parse(pl.Series([_standard(text, line) for line, text in lines.iter_rows()]))
    layout = Layout.of(frame.columns, columns, optional)
    numeric, types = layout.only_numeric(), frame.schema
    used = layout.used()
    for name in used:
        if types[name].is_nested():
            line = lines["line"][frame[name].is_not_null().arg_true()[0]]
            raise ValueError(
                f"line {line} holds a list or an object in {name!r}. Give each value its own key, or drop it."
            )
    spelled = (frame[name].cast(pl.String) for name in used if name not in numeric or not types[name].is_numeric())
    return Table(frame.with_columns(spelled), lines["line"].to_numpy())


def _parse(texts: pl.Series) -> pl.DataFrame:
    if not (texts.str.starts_with("{") & texts.str.ends_with("}")).all():
        raise pl.exceptions.ComputeError("a line holds no object")
    frame = pl.read_ndjson(texts.str.join("\n").item().encode(), infer_schema_length=None)
    if frame.height != len(texts):
        raise pl.exceptions.ComputeError("the lines do not each hold one object")
    return frame


def _standard(text: str, line: int) -> str:
    """Unlike polars, Python's reader names a faulty line, and takes the NaN that Python writes."""
    try:
        row = json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)
    except (json.JSONDecodeError, RecursionError) as error:
        problem = getattr(error, "msg", "nested too deeply")
        raise ValueError(f"line {line} is not one JSON object ({problem}): {text[:60]!r}. Is it cut short?") from None
    if not isinstance(row, dict):
        raise ValueError(f"line {line} must hold a JSON object, not {text[:60]!r}.")
    return json.dumps(row)
