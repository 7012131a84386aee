"""A native booster, and what it takes to feed it and read it."""

import dataclasses
import hashlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from gbrank.clicks.calibration import Calibrator
from gbrank.core.checks import as_numbers
from gbrank.core.gains import Gain
from gbrank.core.query_ids import Grouping
from gbrank.core.targets import offsets_of
from gbrank.data.query_features import QueryFeatures, relative_sources, with_query_features
from gbrank.data.schema import Encoded, Matrix, Schema
from gbrank.hosts.base import Host
from gbrank.hosts.registry import get_host, host_threads
from gbrank.model.outputs import read_json, write_json
from gbrank.serving.scorer import Scorer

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
    chosen: dict[str, Any] | None = None  # What the fit settled from the data, as JSON.
    id_memory: dict[str, Any] | None = None  # For a later fit that goes on from this one.
    needs_init_score: bool = False
    label_shares: tuple[float, ...] | None = None
    too_fine: tuple[str, ...] = ()  # The features whose values float32 merges.
    sparse_gaps: tuple[str, ...] = ()  # Those whose NaN and absent entries a sparse matrix held, and the host confuses.

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in dataclasses.fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.prepared()

    def prepared(self) -> Self:
        """Do now what the first `predict` would wait for: the tables, the lookups and the compiled kernel."""
        self.schema.prepare()
        if self._scorer is not None:
            self._scorer(np.broadcast_to(np.float32(0), (1, self._width)), 1)
        return self

    @property
    def _width(self) -> int:
        return len(self.schema.names) + len(relative_sources(self.schema, self.query_features))

    @cached_property
    def _scorer(self) -> Scorer | None:
        """None where only the host can score the model."""
        forest = get_host(self.host).forest(self.booster)
        return None if forest is None or forest.obstacle else Scorer(forest, self._width)

    @cached_property
    def _unused_categories(self) -> set[str]:
        if self._scorer is None:
            return set()
        names, used = self.schema.names, self._scorer.features
        return self.schema.categories.keys() - {names[feature] for feature in used[used < len(names)].tolist()}

    def _scores(self, matrix: Matrix, threads: int | None) -> np.ndarray:
        if self._scorer is not None:
            return self._scorer(matrix, threads)
        return get_host(self.host).predict(self.booster, matrix, host_threads(threads))

    def predict(self, table: Any, qid: Any = None, threads: int | None = None, init_score: Any = None) -> np.ndarray:
        if self.query_features is None:
            batches = self.schema.batches(table, self._unused_categories)
            parts = [self._scores(batch, threads) for batch in batches if batch.shape[0]]
            scores = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])
        else:
            scores = self.over_host_columns(lambda matrix: self._scores(matrix, threads), table, qid, np.empty(0))
        return self.with_init_score(scores, init_score)

    def over_host_columns(self, work: Callable[[Matrix], np.ndarray], table: Any, qid: Any, empty: Any) -> np.ndarray:
        """The result of `work` for each row, given the rows with any query-relative features."""
        matrix = self.schema.encode(table)
        if matrix.shape[0] == 0 or self.query_features is None:
            return work(matrix) if matrix.shape[0] else empty
        if qid is None:
            raise ValueError("This model uses query-relative features, so it needs qid=.")
        grouping = Grouping.of(qid, matrix.shape[0])
        grouped, offsets = Encoded(grouping.grouped(matrix), self.schema), offsets_of(grouping.sizes, matrix.shape[0])
        return grouping.ungrouped(work(with_query_features(grouped, offsets, self.query_features).matrix))

    def with_init_score(self, scores: np.ndarray, init_score: Any) -> np.ndarray:
        if self.needs_init_score != (init_score is not None):
            raise ValueError(
                "This model was trained on top of a first-stage score, so it needs init_score=."
                if self.needs_init_score
                else "This model was trained without init_score=, so it takes none."
            )
        return scores if init_score is None else scores + as_numbers(init_score, "init_score", len(scores))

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
        rows = np.add.outer(np.arange(_CHECK_ROWS, dtype=np.float32), np.arange(self._width, dtype=np.float32) % 7) % 5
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
                "booster": _booster_in(folder / host.MODEL_FILE, host),
                "schema": Schema(**manifest["schema"]),
                "calibrator": manifest["calibrator"] and Calibrator(**manifest["calibrator"]),
                "position_bias": {int(position): offset for position, offset in manifest["position_bias"].items()},
            }
            model = cls(**stored).prepared()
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


def _booster_in(path: Path, host: Host) -> Any:
    try:
        return host.load(path)
    except Exception as error:  # Each host has errors of its own.
        raise ValueError(f"{path} is damaged, or is from a later version of its host. {error!r:.300}") from error


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
