"""Writing a model that serves without gbrank."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gbrank.clicks.calibration import Calibrator
from gbrank.core.checks import check_choice
from gbrank.data.schema import Schema
from gbrank.hosts.registry import adopt, get_host
from gbrank.model.model import Model
from gbrank.model.outputs import new_file
from gbrank.serving.elasticsearch import tree_json
from gbrank.serving.forest import Forest


@dataclass(frozen=True)
class Exported:
    """What serving must know besides the file. Exported scores are the model's plus `shift`."""

    path: Path
    features: list[str]
    categories: dict[str, list[str]]
    calibrator: Calibrator | None
    shift: float = 0.0

    def __str__(self) -> str:
        listed = ", ".join(self.features[:20]) + (", ..." if len(self.features) > 20 else "")
        lines = [f"Wrote {self.path}, which takes {len(self.features)} features in this order: {listed}"]
        if self.shift:
            lines.append(f"Every score is higher by {self.shift:.9g}, so that none is negative.")
        if self.categories:
            lines.append(
                f"The columns {list(self.categories)} take codes: see schema.categories in the run's manifest.json."
            )
        if self.calibrator is not None:
            lines.append("The file gives scores. For probabilities, apply the run's calibrator to them.")
        return "\n".join(lines)


def export(
    source: Any,
    path: str | Path,
    format: Literal["native", "elasticsearch"] | str = "native",
    *,
    overwrite: bool = False,
) -> Exported:
    """Write a model to one file, which serves without gbrank.

    Parameters
    ----------
    source : Ranker, path, or a host's booster or estimator
        A fitted model, or the folder of a run.
    path : path
        The file to write.
    format : {"native", "elasticsearch"}
        The host's own file, or a model of the Elasticsearch and OpenSearch learning-to-rank plugins.
    overwrite : bool
        Whether to replace an existing file.

    Returns
    -------
    What serving must know besides the file: its `features` in order, the `categories` whose indices are a column's
    codes, any `calibrator`, and the `shift` that was added to every score.

    Examples
    --------
    >>> import gbrank
    >>> data = gbrank.synthetic(50, features=2)
    >>> ranker = gbrank.Ranker(max_trees=5).fit(data.table, data.labels, data.qid)
    >>> gbrank.export(ranker, "model.txt").features
    ['f1', 'f2']
    """
    check_choice("format", format, ("native", "elasticsearch"))
    path, model = Path(path), _as_model(source)
    if path.suffix.lower() in (".onnx", ".gz", ".zip", ".pkl", ".joblib"):
        raise ValueError(f"gbrank writes no {path.suffix} file. Export to .txt or .json, and convert that.")
    if model.query_features is not None:
        raise ValueError(
            f"This model needs query-relative features (query_features={model.query_features!r}), which an "
            "exported file cannot compute. Serve it with Ranker.predict or `gbrank predict`, or train without."
        )
    host, shift = get_host(model.host), 0.0
    with new_file(path, overwrite) as draft:
        if format == "native":
            host.check_native(model.schema)
            host.save(model.booster, draft)
        else:
            trees, shift = tree_json(_engine_forest(model), model.schema.names)
            draft.write_text(json.dumps(trees, separators=(",", ":"), allow_nan=False), "utf-8")
    return Exported(path, model.schema.names, model.schema.categories, model.calibrator, shift)


def _as_model(source: Any) -> Model:
    if isinstance(source, str | Path):
        return Model.load(Path(source))
    if isinstance(model := getattr(source, "model_", source), Model):
        return model
    if (adopted := adopt(source)) is None:
        raise ValueError(f"Expected a fitted Ranker, a run folder, or a LightGBM or XGBoost booster, got {source!r}.")
    host, booster, names = adopted
    return Model(host, booster, 0, Schema(names))


def _engine_forest(model: Model) -> Forest:
    """The trees, if an engine that adds up leaves and reads float32 features would score them right."""
    host = get_host(model.host)
    if (forest := host.forest(model.booster)) is None:
        raise ValueError(f"A {model.host} model cannot be exported in this format.")
    if forest.obstacle:
        raise ValueError(f"This format cannot hold {forest.obstacle}.")
    used = {model.schema.names[feature] for feature in forest.feature[forest.feature >= 0]}
    if not host.IN_FLOAT32 and (merged := sorted(used & set(model.too_fine))):
        raise ValueError(
            f"The engine reads features as float32, which merges the values of {merged}. Subtract a recent value from "
            "each such column, and train again."
        )
    return forest
