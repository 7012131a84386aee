"""`gbrank predict`."""

from pathlib import Path

import numpy as np
import polars as pl

from gbrank.data.readers import Columns, read_like
from gbrank.experiment.config import CONFIG_FILE
from gbrank.experiment.console import say
from gbrank.experiment.tables import id_column, write_table
from gbrank.experiment.yaml_files import read_yaml
from gbrank.model.model import Model
from gbrank.model.outputs import new_file

_KEPT_FROM_TRAINING = ("qid", "label", "doc_id", "value", "init_score", "decimal", "column_description")


def predict(run: Path, path: Path, out: Path, overwrite: bool = False, **given: str | None) -> None:
    """Write each row's score and its rank in its query, in the file's row order."""
    with new_file(out, overwrite, path) as draft:
        frame, ranked_by = _ranked(run, path, given)
        write_table(frame.sort("row"), draft)
    say(f"Wrote {len(frame):,} rows, ranked by {ranked_by}, to {out}.")


def columns_for(run: Path, given: dict[str, str | None]) -> Columns:
    """The roles that are given, or else those that the run was trained with."""
    trained_with = read_yaml(run / CONFIG_FILE).get("data", {}) if (run / CONFIG_FILE).exists() else {}
    return Columns.checked({key: given.get(key) or trained_with.get(key) for key in _KEPT_FROM_TRAINING})


def _ranked(run: Path, path: Path, given: dict[str, str | None]) -> tuple[pl.DataFrame, str]:
    model, columns = Model.load(run), columns_for(run, given)
    if model.calibrator is None and not given.get("value"):
        columns = columns.without("value")
    data = read_like(path, columns, model.schema, optional=("label",))
    scores = model.predict(data.table, data.qid, init_score=data.columns.get("init_score"))
    table = {"qid": id_column(data.qid), "row": data.source_rows, "score": scores}
    if "doc_id" in data.columns:
        table["doc_id"] = id_column(data.columns["doc_id"])
    if model.calibrator is not None or columns.value is not None:
        table["probability"] = model.probabilities(scores)
    if columns.value is not None:
        table["expected_value"] = table["probability"] * data.columns["value"]
    ranked_by = "score" if columns.value is None else "expected_value"
    frame = pl.DataFrame(table).with_columns(rank=pl.col(ranked_by).rank("ordinal", descending=True).over("qid"))
    if not np.isnan(data.labels).any():
        frame = frame.with_columns(label=data.labels)
    return frame, ranked_by
