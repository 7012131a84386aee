"""The options of a training, checked once for `Ranker` and for configs."""

import dataclasses
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from gbrank.core.checks import check_choice, check_count, check_positive
from gbrank.core.gains import gain_for
from gbrank.core.targets import Targets
from gbrank.data.ranking_data import RankingData
from gbrank.hosts.presets import GOING_ON, Schedule, schedule_for
from gbrank.hosts.registry import get_host, host_threads
from gbrank.hosts.settings import Use
from gbrank.losses import LambdaLoss, LambdaRank, Loss, as_loss
from gbrank.metrics import Empty, Metric, as_metric
from gbrank.model.blend import Blend, Shares, shares_of
from gbrank.model.cores import threads_for
from gbrank.model.evidence import Evidence
from gbrank.model.options import Options, as_json, options_of


@dataclass(kw_only=True)
class Recipe(Options):
    """With what only a config or a call to `fit` can ask for."""

    objective: str | None = None  # One of the host's own, in place of the loss.
    preset: bool = True
    empty: Empty = "skip"
    random_state: int = 0
    init_model: Any = None
    label_weights: Any = None
    shares: Shares | None = None  # The label weights, once they are checked against the labels.

    def __post_init__(self) -> None:
        check_count("max_trees", self.max_trees)
        stopping = [name for name in ("min_trees", "patience") if getattr(self, name) is not None]
        for name in stopping:
            check_count(name, getattr(self, name))
        if self.validation_fraction != 0:
            check_positive("validation_fraction", self.validation_fraction, 0.5)
        check_choice("refit", self.refit, (True, False))
        check_choice("query_features", self.query_features, ("zscore", "rank", None))
        check_choice("calibration", self.calibration, ("sigmoid", "isotonic", None))
        check_count("The seed", self.random_state, 0)
        if self.n_jobs is not None:
            check_count("n_jobs", self.n_jobs, -(2**31))
        host = get_host(self.host)
        if self.objective is None and host.DEFAULT_OBJECTIVE:
            raise ValueError(
                f"host {self.host!r} cannot run gbrank's losses. A config can name one of its own, as objective: "
                f"{host.DEFAULT_OBJECTIVE}."
            )
        self.stopping_metric()
        if stopping and self.validation_fraction == 0 and self.objective is None:
            warnings.warn(f"{stopping[0]} does nothing: validation_fraction=0 trains max_trees trees.", stacklevel=5)
        if host.rewrites_trees(self.given_params("cluster")) and self.validation_fraction != 0:
            raise ValueError(
                "Dropout changes earlier trees, so it cannot stop early. Set validation_fraction=0 and max_trees."
            )

    @cached_property
    def own_loss(self) -> Loss | None:
        if self.objective:
            return None
        return as_loss(self.loss) if self.shares is None else Blend(as_loss(self.loss), self.shares)

    @property
    def calibrated_loss(self) -> bool:
        return self.own_loss is not None and self.own_loss.calibrated

    @property
    def is_plain_sum(self) -> bool:
        return get_host(self.host).is_plain_sum(self.given_params("cluster"))

    @property
    def threads(self) -> int:
        return host_threads(self.n_jobs)

    def for_data(self, data: RankingData) -> Self:
        recipe = self.for_labels(data.targets)
        if self.n_jobs is None and self.objective is None:
            recipe.n_jobs = threads_for(data.features.size)
        return recipe

    def for_labels(self, targets: Targets) -> Self:
        """With the gain that suits them, unless one was given. On amounts, a loss that was only named takes it too."""
        shares = shares_of(self.label_weights, targets)
        for name, given in {"label_weights": shares, "init_score": targets.side.get("init_score")}.items():
            if given is not None and self.objective:
                raise ValueError(f"{name} needs one of gbrank's losses, not the host's own {self.objective}.")
        if shares and self.calibration:
            raise ValueError("calibration gives the chance of one label, so it cannot go with label_weights.")
        suited, loss = gain_for(targets.highest_label), self.loss
        gain = self.gain or suited
        if gain == suited == "linear" and isinstance(loss, str) and isinstance(self.own_loss, LambdaRank | LambdaLoss):
            loss = dataclasses.replace(self.own_loss, gain=gain)
        return dataclasses.replace(self, gain=gain, loss=loss, shares=shares)

    def given_params(self, *also: Use) -> dict[str, Any]:
        if not isinstance(self.params, dict | None):
            raise ValueError(f"params must be a dict of the host's parameters, got {self.params!r}.")
        uses: tuple[Use, ...] = ("tree", "objective") if self.objective else ("tree",)
        return get_host(self.host).check_params(self.params or {}, (*uses, *also))

    def host_params(self, evidence: Evidence, *also: Use) -> dict[str, Any]:
        host = get_host(self.host)
        preset = host.preset(evidence.rows, evidence.queries) if self.preset else {}
        if host.L2 in preset:
            preset[host.L2] *= evidence.overstatement
        return preset | self.given_params(*also)

    def schedule(self, evidence: Evidence) -> Schedule:
        usual = schedule_for(evidence.queries) if self.init_model is None else GOING_ON
        return Schedule(min(self.min_trees or usual.min_trees, self.max_trees), self.patience or usual.patience)

    def stopping_metric(self) -> Metric:
        name = self.metric or ("logloss" if self.calibrated_loss else "ndcg@10")
        return as_metric(name, self.gain or "exponential", self.empty, self.max_label)

    def stored_options(self) -> dict[str, Any]:
        own = {"loss": f"the host's own {self.objective}"} if self.objective else {}
        stored, usual = as_json(options_of(self) | own), as_json(options_of(Options()))
        return {name: value for name, value in stored.items() if value != usual[name]}
