"""The table of a comparison."""

from typing import Any

import numpy as np
import polars as pl

from gbrank.experiment.cross_validation import Comparison, Outcome
from gbrank.experiment.judging import corrections
from gbrank.experiment.tables import id_column
from gbrank.metrics import Metric
from gbrank.metrics.significance import paired_rows


def summarize(comparison: Comparison, reference: Outcome) -> pl.DataFrame:
    """A row for each metric and model. `margin` is half the 95% interval, corrected for the number of models."""
    rows = []
    for metric, scorer in comparison.judge.scorers.items():
        values = {outcome.name: outcome.per_query.get(metric) for outcome in comparison.outcomes}
        figures = paired_rows(values, reference.name, scorer.weights, comparison.judged.units)
        for outcome in comparison.outcomes:
            costs = {key: outcome.mean(key) for key in ("trees", "seconds", "predict_seconds_per_row")}
            rows.append({"metric": str(metric), "model": outcome.name, **figures[outcome.name], **costs})
    return pl.DataFrame(rows, infer_schema_length=None)


def printed_difference(row: dict[str, Any], reference: str) -> str:
    if row["difference"] is None:
        return "reference" if row["model"] == reference else "-"
    mark = "*" if abs(row["difference"]) > row["margin"] else " "
    return f"{row['difference']:+.4f} ± {row['margin']:.4f} {mark}"


def printed_rows(summary: pl.DataFrame, metric: Metric, reference: Outcome) -> tuple[list[str], list[list[str]]]:
    rows = []
    for row in summary.filter(metric=str(metric)).iter_rows(named=True):
        difference = printed_difference(row, reference.name)
        value = "-" if row["value"] is None else f"{row['value']:.4f}"
        costs = f"{row['trees']:.0f}", f"{row['seconds']:.1f}", f"{row['predict_seconds_per_row'] * 1e6:.2f}"
        rows.append([row["model"], value, difference, *costs])
    return ["Model", str(metric), "Difference (95%)", "Trees", "Seconds", "Scoring"], rows


def footnote(comparison: Comparison) -> str:
    metric, scorer = next(iter(comparison.judge.scorers.items()))
    counted = int(np.count_nonzero(scorer.weights))
    of_label = "" if metric.label is None else f" for {metric.label}"
    return (
        f"{counted:,} queries, {len(comparison.judged.group) - counted:,} left out{of_label}; "
        f"{metric.gain} gain, ties averaged{corrections(comparison.judged)}. Intervals are paired by query and "
        f"corrected for the number of models; * excludes 0. Trees and seconds are per fit. "
        "Scoring is in microseconds a row, for all of a fit's test rows in one call, after a warm-up. "
        f"{_time_order(comparison)}{_rows_seen(comparison)}"
    )


def _time_order(comparison: Comparison) -> str:
    order = "Each model is tested only on queries later than those it trained and stopped on"
    earliest = f", so the earliest {comparison.untested:,} queries are never tested" * bool(comparison.untested)
    return f"{order}{earliest}. " * comparison.in_time_order


def _rows_seen(comparison: Comparison) -> str:
    if len({outcome.trained_on for outcome in comparison.outcomes}) == 1:
        return "Every model trained on the same rows."
    each = "; ".join(f"{outcome.name} had {outcome.trained_on}" for outcome in comparison.outcomes)
    return (
        "The models trained on different rows, as the config sets refit or validation_fraction. "
        f"Of the training queries, {each}."
    )


def per_query_table(comparison: Comparison) -> pl.DataFrame:
    ids = id_column(comparison.judged.query_ids)
    frames = [
        pl.DataFrame({"qid": ids} | {str(m): v for m, v in outcome.per_query.items()}, nan_to_null=True).select(
            pl.lit(outcome.name).alias("model"), pl.all()
        )
        for outcome in comparison.outcomes
    ]
    return pl.concat(frames, how="diagonal")
