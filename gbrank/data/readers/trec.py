"""TREC's qrels (query, round, document, grade) and runs (query, Q0, document, rank, score, name)."""

import re
from pathlib import Path

import polars as pl

from gbrank.data.readers.files import first_lines, naming, numbered_lines

# Q0 alone also marks a run, so that one saved with commas is refused for what it is.
_RUN_LINE = re.compile(r'\s*(([^\s,]+\s+){2}\S+\s+\d+\s+[-+.\d]\S*\s+\S|[^\s,;]+[\s,;"]+Q0\b)')


def is_run(path: Path) -> bool:
    with naming(path):
        return any(map(_RUN_LINE.match, [line for line in first_lines(path) if line.lstrip()[:1] not in "#"][:100]))


def read_qrels(path: Path) -> pl.DataFrame:
    """qid, doc_id and label. A negative grade marks a document that was not judged, or is junk, and counts as 0."""
    rows = _read(path, "query, round, document and grade", r"(?<label>\S+)$", "label")
    return rows.with_columns(pl.col("label").clip(0))


def read_run(path: Path) -> pl.DataFrame:
    """qid, doc_id and rank, from 0. As in trec_eval, the score alone ranks, and the later name wins a tie."""
    rows = _read(path, "query, Q0, document, rank, score and name", r"\S+\s+(?<score>\S+)\s+\S", "score")
    ranked = rows.sort("score", "doc_id", descending=True)
    return ranked.select("qid", "doc_id", rank=pl.int_range(pl.len()).over("qid"))


def _read(path: Path, fields: str, after_document: str, number: str) -> pl.DataFrame:
    with naming(path):
        lines = numbered_lines(path).filter(~pl.col("text").str.starts_with("#"))
        cells = (
            pl.col("text")
            .str.replace_all('"', "")
            .str.extract_groups(rf"^(?<qid>\S+)\s+\S+\s+(?<doc_id>\S+)\s+{after_document}")
        )
        rows = lines.with_columns(cells.struct.unnest()).with_columns(pl.col(number).cast(pl.Float64, strict=False))
        for row in rows.filter(~pl.col(number).is_finite().fill_null(False)).head(1).to_dicts():
            problem = f"line {row['line']} must hold the {fields}, parted by spaces or tabs"
            raise ValueError(f"{problem}, with a finite number as the {number}, not {row['text'][:120]!r}.")
        for row in rows.filter(~pl.struct("qid", "doc_id").is_first_distinct()).head(1).to_dicts():
            raise ValueError(f"line {row['line']} repeats document {row['doc_id']!r} of query {row['qid']!r}.")
        return rows.select("qid", "doc_id", number)
