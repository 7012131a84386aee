"""`gbrank evaluate`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gbrank.core.checks import as_numbers
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import PARQUET_SUFFIXES, Columns, naming, read_columns
from gbrank.data.readers.files import first_lines
from gbrank.data.readers.side_files import read_numbers
from gbrank.experiment.console import show_table
from gbrank.experiment.judging import corrections
from gbrank.experiment.tables import id_column, write_table
from gbrank.metrics import Evaluation, as_metric, evaluate
from gbrank.model.outputs import new_file


def evaluate_file(
    path: Path,
    sources: list[str],
    metrics: list[str],
    roles: dict[str, Any],
    missed: Path | None,
    per_query: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Each source of scores is a column, `predict`'s output or a file of numbers."""
    inputs, rows, tables = (path, missed or path, *map(Path, sources)), [], []
    with new_file(per_query, overwrite, *inputs) if per_query else nullcontext() as draft:
        if missed is not None:
            shared = {role: roles[role] for role in ("qid", "label", "decimal")}
            rows_missed = read_columns(missed, Columns.checked({"features": [], **shared}))
            options["missed"] = rows_missed.labels, rows_missed.qid
        for source in sources:
            results, data = _measure(path, source, metrics, roles, options)
            named = {"scores": source} if len(sources) > 1 else {}
            table: dict[str, Any] = named | {"qid": id_column(results[metrics[0]].qid)}
            for name, result in results.items():
                left_out, table[name] = result.skipped[name], result.per_query[name]
                counts = f"{len(result.qid) - left_out:,}", f"{left_out:,}"
                rows.append([*named.values(), name, f"{result[name]:.6f}", *counts])
            tables.append(pl.DataFrame(table, nan_to_null=True))
        if draft is not None:
            write_table(pl.concat(tables), draft)
    show_table([*map(str.title, named), "Metric", f"Value{corrections(data)}", "Queries", "Left out"], rows)


def _measure(
    path: Path, source: str, metrics: list[str], roles: dict[str, Any], options: dict[str, Any]
) -> tuple[dict[str, Evaluation], RankingData]:
    """Metrics of probabilities read `predict`'s probabilities, and the others its scores."""
    results: dict[str, Evaluation] = {}
    for column, probabilities in (("score", False), ("probability", True)):
        if chosen := [name for name in metrics if as_metric(name).takes_probabilities == probabilities]:
            values, data = _read(path, source, column, roles)
            side: dict[str, Any] = {"query_weights": data.targets.query_weights, "propensity": data.targets.propensity}
            results |= dict.fromkeys(chosen, evaluate(values, data.labels, data.qid, chosen, **side, **options))
    return results, data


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
