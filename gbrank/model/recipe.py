"""The options of a training, checked once for `Ranker` and for configs."""

from dataclasses import dataclass, field
from typing import Any

from gbrank.clicks.calibration import CalibrationMethod
from gbrank.core.checks import check_choice, check_count, check_positive
from gbrank.data.query_features import QueryFeatures
from gbrank.data.ranking_data import RankingData
from gbrank.hosts.base import Job, get_host
from gbrank.losses import Loss, YetiRank
from gbrank.metrics import Metric, as_metric
from gbrank.model.evidence import Evidence
from gbrank.simd.threads import usable_threads


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train. `Ranker` documents the fields."""

    objective: Loss | str = field(default_factory=YetiRank)  # Text names one of the host's own objectives.
    host: str = "lightgbm"
    params: dict[str, Any] = field(default_factory=dict)
    preset: bool = True
    metric: Metric | None = None
    max_trees: int = 2000
    min_trees: int = 400
    patience: int = 100
    validation_fraction: float = 0.2
    refit: bool = True
    query_features: QueryFeatures | None = None
    calibration: CalibrationMethod | None = None
    seed: int = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        for name in ("max_trees", "min_trees", "patience"):
            check_count(name, getattr(self, name))
        if self.validation_fraction != 0:
            check_positive("validation_fraction", self.validation_fraction, 0.5)
        check_choice("refit", self.refit, (True, False))
        check_choice("query_features", self.query_features, ("zscore", "rank", None))
        check_choice("calibration", self.calibration, ("sigmoid", "isotonic", None))
        check_count("The seed", self.seed, 0)
        self._check_params(get_host(self.host).check_params(self.params))

    def _check_params(self, params: dict[str, Any]) -> None:
        if lengths := params.keys() & {"num_iterations", "early_stopping_round"}:
            raise ValueError(f"params cannot set {lengths.pop()} or its aliases. Use max_trees and patience.")
        for name, value in params.items():
            if isinstance(value, dict):
                raise ValueError(f"params cannot set {name} to a mapping, {value!r}. List a value for each feature.")
            if name in ("num_class", "num_target") or str(value) == "gblinear":
                raise ValueError(f"params cannot set {name} to {value!r}: a ranker is one sum of trees.")
        if "dart" in (params.get("boosting"), params.get("booster")) and self.validation_fraction != 0:
            raise ValueError(
                "dart changes earlier trees, so it cannot stop early. Set validation_fraction=0 and max_trees."
            )

    @property
    def loss(self) -> Loss | None:
        return None if isinstance(self.objective, str) else self.objective

    @property
    def calibrated_loss(self) -> bool:
        return self.loss is not None and self.loss.calibrated

    def host_params(self, evidence: Evidence) -> dict[str, Any]:
        host = get_host(self.host)
        preset = host.preset(self.loss, evidence.rows, evidence.queries) if self.preset else {}
        if host.L2 in preset:
            preset[host.L2] *= evidence.overstatement
        return preset | host.check_params(self.params)

    def mixes_trees(self, params: dict[str, Any]) -> bool:
        """Whether `extra_trees` is on in these host parameters because the preset, not the caller, chose it."""
        return bool(params.get("extra_trees")) and "extra_trees" not in get_host(self.host).check_params(self.params)

    def job(self, data: RankingData) -> Job:
        """A run of `max_trees` trees on all of `data`."""
        params, threads = self.host_params(Evidence.of(data)), usable_threads(self.threads)
        return Job(data, self.objective, params, self.max_trees, threads, self.seed, mix_trees=self.mixes_trees(params))

    def stopping_metric(self) -> Metric:
        return self.metric or as_metric("logloss" if self.calibrated_loss else "ndcg@10")
