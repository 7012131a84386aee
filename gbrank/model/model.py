"""A native booster, and what it takes to feed it and read it."""

import dataclasses
import hashlib
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gbrank.clicks.calibration import Calibrator
from gbrank.core.query_ids import Grouping
from gbrank.data.query_features import QueryFeatures, with_query_features
from gbrank.data.schema import Encoded, Schema
from gbrank.hosts.base import get_host
from gbrank.model.outputs import read_json, write_json
from gbrank.simd.threads import usable_threads

FORMAT = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True, eq=False)
class Model:
    host: str
    booster: Any
    trees: int
    schema: Schema
    query_features: QueryFeatures | None = None
    calibrator: Calibrator | None = None
    position_bias: dict[int, float] = field(default_factory=dict)

    def predict(self, table: Any, qid: Any = None, threads: int | None = None) -> np.ndarray:
        matrix = self.schema.encode(table)
        if matrix.shape[0] == 0:
            return np.empty(0)
        if self.query_features is not None:
            if qid is None:
                raise ValueError("This model uses query-relative features, so predicting needs qid=.")
            codes = Grouping.of(qid, matrix.shape[0]).codes()
            matrix = with_query_features(Encoded(matrix, self.schema), codes, self.query_features).matrix
        return get_host(self.host).predict(self.booster, matrix, usable_threads(threads))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.calibrator is None:
            raise ValueError(
                "This model's scores give an order, not probabilities. Train it with calibration='sigmoid' or "
                "'isotonic', or with loss='bce' or 'rcr'."
            )
        return self.calibrator(scores)

    def warn_if_constant(self) -> None:
        if not get_host(self.host).importances(self.booster).any():
            warnings.warn(
                "No tree made a split, so every row gets the same score. Add data, or lower min_data_in_leaf "
                "(LightGBM) or min_child_weight (XGBoost) in params.",
                stacklevel=4,
            )

    def save(self, folder: Path) -> None:
        """Into a new folder: the native model, and the rest as JSON."""
        host = get_host(self.host)
        folder.mkdir()
        host.save(self.booster, folder / host.MODEL_FILE)
        described = dataclasses.asdict(dataclasses.replace(self, booster=None))
        del described["booster"]
        write_manifest(folder, "model", sha256=_digest(folder / host.MODEL_FILE), **described)

    @classmethod
    def load(cls, folder: Path) -> "Model":
        manifest = read_manifest(folder)
        if manifest["kind"] != "model":
            raise ValueError(f"{folder} is the run of `gbrank {manifest['kind']}`, which holds no single model.")
        try:
            host = get_host(manifest["host"])
            if _digest(folder / host.MODEL_FILE) != manifest["sha256"]:
                raise ValueError(f"{folder / host.MODEL_FILE} is damaged, or is not the model that this run saved.")
            return cls(
                manifest["host"],
                host.load(folder / host.MODEL_FILE),
                manifest["trees"],
                Schema(**manifest["schema"]),
                manifest["query_features"],
                manifest["calibrator"] and Calibrator(**manifest["calibrator"]),
                {int(position): offset for position, offset in manifest["position_bias"].items()},
            )
        except (KeyError, TypeError) as error:
            raise ValueError(f"{folder / MANIFEST} is damaged: {error!r}.") from error


def write_manifest(folder: Path, kind: str, **content: Any) -> None:
    write_json(folder / MANIFEST, {"gbrank_format": FORMAT, "kind": kind, **content})


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = read_json(folder / MANIFEST)
        version, _ = int(manifest["gbrank_format"]), manifest["kind"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder} is no finished gbrank run: it has no readable {MANIFEST} of gbrank's.") from error
    if version > FORMAT:
        raise ValueError(
            f"{folder} has format {version}, and this gbrank reads formats up to {FORMAT}. Upgrade gbrank."
        )
    return manifest


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
