"""Measuring a TREC run by trec_eval's rules."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gbrank.core.checks import check_count
from gbrank.data.readers.trec import read_run
from gbrank.metrics import Evaluation, as_metric, evaluate

_RULES: dict[str, Any] = {"gain": "linear", "empty": "zero"}


def measure_run(
    qrels: pl.DataFrame,
    path: Path,
    metrics: list[str],
    all_queries: bool = False,
    depth: int | None = None,
    **options: Any,
) -> Evaluation:
    """The result lists every judged query, so that runs line up. Those that do not count have the value NaN."""
    if chances := [name for name in metrics if as_metric(name).takes_probabilities]:
        raise ValueError(f"{chances[0]} needs probabilities, which a TREC run does not hold.")
    run, queries = read_run(path), qrels.select(pl.col("qid").unique().sort())
    if depth is not None:
        check_count("--depth", depth)
        run = run.filter(pl.col("rank") < depth)
    # A query that the run lacks gets one row with no document, which earns nothing.
    rows = queries.join(run, "qid", "left").join(qrels, ["qid", "doc_id"], "left").sort("qid")
    answered = queries["qid"].is_in(run["qid"].unique().implode()).to_numpy()
    if not answered.any():
        raise ValueError(
            f"{path} has no judged query: it has ids like {run['qid'][0]!r}, the qrels {qrels['qid'][0]!r}."
        )
    missed, counted = qrels.join(run, ["qid", "doc_id"], "anti"), answered | all_queries
    result = evaluate(
        -rows["rank"].fill_null(0).to_numpy(),
        rows["label"].fill_null(0).to_numpy(),
        rows["qid"].to_numpy(),
        [re.sub(r"(?i)^\s*map@", "map_cut@", name) for name in metrics],
        query_weights=counted,
        missed=(missed["label"].to_numpy(), missed["qid"].to_numpy()),
        **_RULES | options,
    )
    for name, values in result.per_query.items():
        values[~counted] = np.nan
        result.skipped[name] = int(np.isnan(values).sum())
    return result
