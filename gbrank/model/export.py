"""Writing a model that serves without gbrank."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gbrank.clicks.calibration import Calibrator
from gbrank.core.checks import check_choice
from gbrank.data.schema import Schema
from gbrank.hosts.base import get_exporter
from gbrank.model.model import Model
from gbrank.model.outputs import new_file
from gbrank.serving.elasticsearch import tree_json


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
    """Write a `Ranker`, a run folder, or a LightGBM or XGBoost booster to one file."""
    check_choice("format", format, ("native", "elasticsearch"))
    path, model = Path(path), _as_model(source)
    if path.suffix.lower() in (".onnx", ".gz", ".zip", ".pkl", ".joblib"):
        raise ValueError(f"gbrank writes no {path.suffix} file. Export to .txt or .json, and convert that.")
    if model.query_features is not None:
        raise ValueError(
            f"This model needs query-relative features (query_features={model.query_features!r}), which an "
            "exported file cannot compute. Serve it with Ranker.predict or `gbrank predict`, or train without."
        )
    host, shift = get_exporter(model.host), 0.0
    with new_file(path, overwrite) as draft:
        if format == "native":
            host.save(model.booster, draft)
        else:
            trees, shift = tree_json(host.trees(model.booster, model.schema.names), model.schema.names)
            draft.write_text(json.dumps(trees, separators=(",", ":"), allow_nan=False), "utf-8")
    return Exported(path, model.schema.names, model.schema.categories, model.calibrator, shift)


def _as_model(source: Any) -> Model:
    if isinstance(source, str | Path):
        return Model.load(Path(source))
    if isinstance(model := getattr(source, "model_", source), Model):
        return model
    booster = getattr(source, "booster_", source)  # An LGBMRanker's.
    host = type(booster).__module__.partition(".")[0]
    if host not in ("lightgbm", "xgboost") or type(booster).__name__ != "Booster":
        raise ValueError(f"Expected a fitted Ranker, a run folder, or a LightGBM or XGBoost booster, got {source!r}.")
    booster, names = get_exporter(host).adopt(booster)
    return Model(host, booster, 0, Schema(names))
