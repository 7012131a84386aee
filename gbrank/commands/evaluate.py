"""`gbrank evaluate`."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gbrank.commands.trec import measure_run
from gbrank.core.checks import as_numbers, naming_rows
from gbrank.core.query_ids import Grouping
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import Columns, is_table, naming, read_columns
from gbrank.data.readers.files import first_lines
from gbrank.data.readers.side_files import read_numbers
from gbrank.data.readers.trec import is_run, read_qrels
from gbrank.experiment.console import say, show_table
from gbrank.experiment.judging import corrections
from gbrank.experiment.summary import printed_difference
from gbrank.experiment.tables import id_column, write_table
from gbrank.metrics import Evaluation, as_metric, evaluate
from gbrank.metrics.compare import differences, query_keys
from gbrank.model.outputs import new_file


def evaluate_file(
    path: Path,
    sources: list[str],
    metrics: list[str],
    roles: dict[str, Any],
    per_query: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Each source of scores is a column, `predict`'s output, a file of numbers or a TREC run. None means not given."""
    roles, options = ({key: value for key, value in given.items() if value is not None} for given in (roles, options))
    if repeated := [source for source in sources if sources.count(source) > 1]:
        raise ValueError(f"--scores {repeated[0]} is given twice.")
    for empty in (file for file in map(Path, sources) if file.is_file() and not file.stat().st_size):
        raise ValueError(f"{empty}: the file is empty.")
    inputs = path, options.get("missed", path), *map(Path, sources)
    with new_file(per_query, overwrite, *inputs) if per_query else nullcontext() as draft:
        is_trec = any(file.is_file() and not is_table(file) and is_run(file) for file in map(Path, sources))
        measured = (_measure_runs if is_trec else _measure_rows)(path, sources, metrics, roles, options)
        tables = [differences(measured.results, None, measured.units)]
        if measured.segments is not None:
            tables.append(differences(measured.results, measured.segments, measured.units))
        if draft is not None:
            write_table(_per_query_table(measured.results), draft)
    _show(measured, *tables)


class _Measured(NamedTuple):
    results: dict[str, Evaluation]
    corrections: str
    segments: Grouping | None = None
    units: Grouping | None = None


def _measure_runs(
    path: Path, sources: list[str], metrics: list[str], roles: dict[str, Any], options: dict[str, Any]
) -> _Measured:
    _refuse([*roles, *options.keys() & {"missed"}], "does not apply to TREC runs and qrels")
    qrels = read_qrels(path)
    return _Measured({source: measure_run(qrels, Path(source), metrics, **options) for source in sources}, "")


def _measure_rows(
    path: Path, sources: list[str], metrics: list[str], roles: dict[str, Any], options: dict[str, Any]
) -> _Measured:
    _refuse(options.keys() & {"all_queries", "depth"}, "applies only to TREC runs")
    if len(sources) == 1:
        _refuse(roles.keys() & {"split_by"}, "applies only to the differences between several --scores")
    shared: dict[str, Any] = {"features": []}
    shared |= {role: roles[role] for role in roles.keys() & {"qid", "label", "decimal"}}
    if "missed" in options:
        missed = read_columns(options["missed"], Columns.checked(shared))
        options["missed"] = missed.labels, missed.qid
    keys = []
    for option in ("by", "split_by"):
        column = roles.pop(option, None)
        keys.append(None if column is None else _query_keys(path, column, shared))
    results = {}
    for source in sources:
        results[source], data = _measure(path, source, metrics, roles, options)
    return _Measured(results, corrections(data), *keys)


def _refuse(options: Iterable[str], reason: str) -> None:
    for option in sorted(options):
        raise ValueError(f"--{option.replace('_', '-')} {reason}.")


def _query_keys(path: Path, column: str, shared: dict[str, Any]) -> Grouping | None:
    data = read_columns(path, Columns.checked(shared | {"split_by": column}))
    with naming(path), naming_rows(data.source_rows):
        return query_keys(data.columns["split_by"], Grouping.of(data.qid), f"the column {column!r}")


def _per_query_table(results: dict[str, Evaluation]) -> pl.DataFrame:
    table = pl.concat(
        pl.DataFrame({"scores": source, "qid": id_column(result.qid), **result.per_query}, nan_to_null=True)
        for source, result in results.items()
    )
    return table if len(results) > 1 else table.drop("scores")


def _show(measured: _Measured, overall: pl.DataFrame, by_segment: pl.DataFrame | None = None) -> None:
    results, value = measured.results, f"Value{measured.corrections}"
    several, reference = len(results) > 1, next(iter(results))

    def show(table: pl.DataFrame, titles: list[str], cells: Callable[[dict[str, Any]], list[str]]) -> None:
        rows = [
            [row["model"]] * several + [row["metric"], *cells(row)] + [printed_difference(row, reference)] * several
            for row in table.to_dicts()
        ]
        show_table(["Scores"] * several + ["Metric", *titles] + ["Difference (95%)"] * several, rows)

    def counted(row: dict[str, Any]) -> list[str]:
        left_out = (result := results[row["model"]]).skipped[row["metric"]]
        return [f"{row['value']:.6f}", f"{len(result.qid) - left_out:,}", f"{left_out:,}"]

    def segmented(row: dict[str, Any]) -> list[str]:
        segment = "(none retrieved)" if row["segment"] is None else str(row["segment"])
        return [segment, "-" if row["value"] is None else f"{row['value']:.6f}"]

    show(overall, [value, "Queries", "Left out"], counted)
    if by_segment is not None:
        say("")
        show(by_segment, ["Segment", value], segmented)


def _measure(
    path: Path, source: str, metrics: list[str], roles: dict[str, Any], options: dict[str, Any]
) -> tuple[Evaluation, RankingData]:
    """Metrics of probabilities read `predict`'s probabilities, and the others its scores."""
    results = []
    for column, probabilities in (("score", False), ("probability", True)):
        if chosen := [name for name in metrics if as_metric(name).takes_probabilities == probabilities]:
            values, data = _read(path, source, column, roles)
            side: dict[str, Any] = {"query_weights": data.targets.query_weights, "propensity": data.targets.propensity}
            results.append(evaluate(values, data.labels, data.qid, chosen, **side, **options))
    joined = Evaluation(results[0].qid)
    for name in metrics:
        result = results[0] if name in results[0] else results[1]
        joined[name], joined.skipped[name] = result[name], result.skipped[name]
        joined.per_query[name], joined.weights[name] = result.per_query[name], result.weights[name]
    return joined, data


def _read(path: Path, scores: str, predicted: str, roles: dict[str, Any]) -> tuple[np.ndarray, RankingData]:
    """`predicted` is the column to take from what `predict` wrote."""
    if not (file := Path(scores)).is_file():
        column = predicted if scores == "score" else scores
        data = read_columns(path, Columns.checked({"features": [], "score": column, **roles}))
        return data.columns["score"], data
    data = read_columns(path, Columns.checked({"features": [], **roles}))
    with naming(file):
        if not is_table(file) and not first_lines(file)[0].startswith("qid"):
            return as_numbers(read_numbers(file), "scores", len(data.labels))[data.source_rows], data
    scored = read_columns(file, Columns(features=[], score=predicted), optional=("label",))
    if not (np.array_equal(scored.group, data.group) and np.array_equal(scored.source_rows, data.source_rows)):
        raise ValueError(f"{file} does not hold the queries of {path}, row for row.")
    return scored.columns["score"], data
