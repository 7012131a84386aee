"""`gbrank evaluate`."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gbrank.core.checks import as_numbers
from gbrank.core.outputs import refuse_existing, whole
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import Columns, naming, read_columns
from gbrank.data.readers.files import read_numbers
from gbrank.experiment.console import show_table
from gbrank.experiment.tables import id_column, write_table
from gbrank.metrics import Evaluation, as_metric, evaluate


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
    """`scores` is a file with a number for each row, or a column. Log loss reads `predict`'s probability column."""
    if per_query is not None:
        refuse_existing(per_query, overwrite)
    if missed is not None:
        rows_missed = read_columns(
            missed, Columns.checked({"features": [], "qid": roles["qid"], "label": roles["label"]})
        )
        options["missed"] = rows_missed.labels, rows_missed.qid
    results: dict[str, Evaluation] = {}
    for probabilities in (False, True):
        if chosen := [name for name in metrics if as_metric(name).takes_probabilities == probabilities]:
            values, data = _read(path, "probability" if probabilities and scores == "score" else scores, roles)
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


def _read(path: Path, scores: str, roles: dict[str, Any]) -> tuple[np.ndarray, RankingData]:
    if not Path(scores).is_file():
        data = read_columns(path, Columns.checked({"features": [], "score": scores, **roles}))
        return data.columns["score"], data
    data = read_columns(path, Columns.checked({"features": [], **roles}))
    with naming(Path(scores)):
        return as_numbers(read_numbers(Path(scores)), "scores", len(data.labels))[data.source_rows], data
