"""`gbrank evaluate`."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gbrank.core.checks import as_numbers
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import PARQUET_SUFFIXES, Columns, naming, read_columns
from gbrank.data.readers.files import first_lines, read_numbers
from gbrank.experiment.console import show_table
from gbrank.experiment.tables import id_column, write_table
from gbrank.metrics import Evaluation, as_metric, evaluate
from gbrank.model.outputs import check_file_destination, whole


def evaluate_file(
    path: Path,
    scores: str,
    metrics: list[str],
    roles: dict[str, Any],
    missed: Path | None,
    per_query: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """`scores` is a column, `predict`'s output or a file of numbers. Log loss reads `predict`'s probabilities."""
    if per_query is not None:
        check_file_destination(per_query, overwrite, path, Path(scores), missed or path)
    if missed is not None:
        rows_missed = read_columns(
            missed, Columns.checked({"features": [], "qid": roles["qid"], "label": roles["label"]})
        )
        options["missed"] = rows_missed.labels, rows_missed.qid
    results: dict[str, Evaluation] = {}
    for probabilities in (False, True):
        if chosen := [name for name in metrics if as_metric(name).takes_probabilities == probabilities]:
            values, data = _read(path, scores, "probability" if probabilities else "score", roles)
            side: dict[str, Any] = {"query_weights": data.targets.query_weights, "propensity": data.targets.propensity}
            results |= dict.fromkeys(chosen, evaluate(values, data.labels, data.qid, chosen, **side, **options))
    rows = [
        [name, f"{r[name]:.6f}", f"{len(r.qid) - r.skipped[name]:,}", f"{r.skipped[name]:,}"]
        for name, r in results.items()
    ]
    show_table(["Metric", "Value", "Queries", "Left out"], rows)
    if per_query is not None:
        table = {"qid": id_column(data.query_ids)} | {name: result.per_query[name] for name, result in results.items()}
        with whole(per_query) as draft:
            write_table(pl.DataFrame(table, nan_to_null=True), draft)


def _read(path: Path, scores: str, predicted: str, roles: dict[str, Any]) -> tuple[np.ndarray, RankingData]:
    """`predicted` is the column to take from what `predict` wrote."""
    if not (file := Path(scores)).is_file():
        column = predicted if scores == "score" else scores
        data = read_columns(path, Columns.checked({"features": [], "score": column, **roles}))
        return data.columns["score"], data
    data = read_columns(path, Columns.checked({"features": [], **roles}))
    with naming(file):
        if file.suffix.lower() not in PARQUET_SUFFIXES and not first_lines(file)[0].startswith("qid"):
            return as_numbers(read_numbers(file), "scores", len(data.labels))[data.source_rows], data
    scored = read_columns(file, Columns(features=[], score=predicted), optional=("label",))
    if not (np.array_equal(scored.group, data.group) and np.array_equal(scored.source_rows, data.source_rows)):
        raise ValueError(f"{file} does not hold the queries of {path}, row for row.")
    return scored.columns["score"], data
