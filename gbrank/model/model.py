"""A native booster, and what it takes to feed it and read it."""

import dataclasses
import hashlib
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gbrank.clicks.calibration import Calibrator
from gbrank.core.gains import Gain
from gbrank.core.query_ids import Grouping
from gbrank.core.targets import offsets_of
from gbrank.data.query_features import QueryFeatures, relative_sources, with_query_features
from gbrank.data.schema import Encoded, Schema
from gbrank.hosts.registry import get_host, host_threads
from gbrank.model.outputs import read_json, write_json

FORMAT = 2
MANIFEST = "manifest.json"
_CHECK_ROWS = 6


@dataclass(frozen=True, eq=False)
class Model:
    """A field that a release adds needs a plain default, which the pickles of earlier releases then take."""

    host: str
    booster: Any
    trees: int
    schema: Schema
    query_features: QueryFeatures | None = None
    calibrator: Calibrator | None = None
    position_bias: dict[int, float] = field(default_factory=dict)
    options: dict[str, Any] | None = None  # Those of its training that differ from the defaults, as JSON.
    gain: Gain | None = None
    too_fine: tuple[str, ...] = ()  # The features whose values float32 merges.

    def predict(self, table: Any, qid: Any = None, threads: int | None = None) -> np.ndarray:
        matrix = self.schema.encode(table)
        if matrix.shape[0] == 0:
            return np.empty(0)
        if self.query_features is None:
            return get_host(self.host).predict(self.booster, matrix, host_threads(threads))
        if qid is None:
            raise ValueError("This model uses query-relative features, so predicting needs qid=.")
        grouping = Grouping.of(qid, matrix.shape[0])
        grouped, offsets = Encoded(grouping.grouped(matrix), self.schema), offsets_of(grouping.sizes, matrix.shape[0])
        matrix = with_query_features(grouped, offsets, self.query_features).matrix
        return grouping.ungrouped(get_host(self.host).predict(self.booster, matrix, host_threads(threads)))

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
                stacklevel=5,
            )

    def _check_scores(self) -> np.ndarray:
        """The host's scores for a few made-up rows. Another version of a host can misread a file without a word."""
        width = len(self.schema.names) + len(relative_sources(self.schema, self.query_features))
        rows = np.add.outer(np.arange(_CHECK_ROWS, dtype=np.float32), np.arange(width, dtype=np.float32) % 7) % 5
        return get_host(self.host).predict(self.booster, rows, 1)

    def save(self, folder: Path) -> None:
        """Into a new folder: the native model, and the rest as JSON."""
        host = get_host(self.host)
        folder.mkdir()
        host.save(self.booster, folder / host.MODEL_FILE)
        described = {one.name: getattr(self, one.name) for one in dataclasses.fields(self) if one.name != "booster"}
        described |= {"schema": self.schema.__getstate__(), "calibrator": self.calibrator and vars(self.calibrator)}
        checks = {"sha256": _digest(folder / host.MODEL_FILE), "check_scores": self._check_scores().tolist()}
        write_manifest(folder, "model", **checks, **described)

    @classmethod
    def load(cls, folder: Path) -> "Model":
        manifest = read_manifest(folder)
        if manifest["kind"] != "model":
            raise ValueError(f"{folder} is the run of `gbrank {manifest['kind']}`, which holds no single model.")
        try:
            host = get_host(manifest["host"])
            if _digest(folder / host.MODEL_FILE) != manifest["sha256"]:
                raise ValueError(f"{folder / host.MODEL_FILE} is damaged, or is not the model that this run saved.")
            stored = {one.name: manifest[one.name] for one in dataclasses.fields(cls) if one.name in manifest}
            stored |= {
                "booster": host.load(folder / host.MODEL_FILE),
                "schema": Schema(**manifest["schema"]),
                "calibrator": manifest["calibrator"] and Calibrator(**manifest["calibrator"]),
                "position_bias": {int(position): offset for position, offset in manifest["position_bias"].items()},
            }
            model = cls(**stored)
        except (KeyError, TypeError) as error:
            raise ValueError(f"{folder / MANIFEST} is damaged: {error!r}.") from error
        if "check_scores" in manifest and not np.allclose(model._check_scores(), manifest["check_scores"], 1e-4, 1e-5):
            raise ValueError(
                f"The installed {model.host} gives other scores for {folder} than the one that saved it. Install the "
                "version that is named in the run's versions.json."
            )
        return model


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
