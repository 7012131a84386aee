"""The schema of config files."""

import dataclasses
import reprlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model, field_validator, model_validator

from gbrank.core.checks import check_choice
from gbrank.core.gains import Gain, gain_for
from gbrank.core.targets import Targets
from gbrank.data.readers import Columns, naming
from gbrank.experiment.yaml_files import read_yaml
from gbrank.hosts.registry import DEFAULT_HOST, HostName, get_host
from gbrank.metrics import Empty, Metric, as_metric
from gbrank.model.options import Options
from gbrank.model.recipe import Recipe

CONFIG_FILE = "config.yaml"
Count = Annotated[int, Field(ge=1, strict=True)]
SEARCH_KEYS = ("folds", "repeats", "trials")
_AS_THE_HOSTS_USERS = {"preset": False, "max_trees": 1000, "min_trees": 1, "patience": 200}
_SET_ELSEWHERE = (
    "metric",
    "gain",
    "max_label",
    "categorical",
    "random_state",
    "n_jobs",
)  # For all of a config's models.
_PATH_KEYS = ("path", "validation", "test", "column_description")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        for key in content if isinstance(content, dict) else ():
            check_choice("key", key, cls.model_fields)
        return content

    def changed(self, *keys: str) -> list[str]:
        """Those of `keys` that differ from their defaults. A stored config spells those out, which asks for nothing."""
        usual = type(self)()
        return [key for key in keys if getattr(self, key) not in (getattr(usual, key), [])]

    def refuse(self, *keys: str, reason: str) -> None:
        if given := self.changed(*keys):
            raise ValueError(f"{given[0]} would do nothing: {reason}. Remove it from the config.")


class Synthetic(Section):
    queries: Count = 500
    rows_per_query: tuple[Count, Count] = (10, 40)
    features: Count = 20
    seed: Annotated[int, Field(ge=0)] = 0
    items: Count | None = None
    days: Count | None = None


class Files(Section):
    path: Path | None = None
    validation: Path | None = None
    test: Path | None = None
    synthetic: Synthetic | None = None

    def columns(self) -> Columns:
        return Columns(**{key: getattr(self, key) for key in _COLUMN_KEYS})


_COLUMN_KEYS: dict[str, Any] = {field.name: (field.type, field.default) for field in dataclasses.fields(Columns)}
if TYPE_CHECKING:
    Data = Files
else:
    Data = create_model("Data", __base__=Files, **_COLUMN_KEYS)  # The files, and every keyword of `read`.


class _Model(Section):
    """One of gbrank's losses, or one of the host's own objectives, which by default trains as its host would."""

    name: str | None = None
    host: HostName = DEFAULT_HOST
    loss: str | dict[str, Any] | None = None
    objective: str | None = None
    params: dict[str, Any] = {}
    preset: bool | None = None
    debias: bool = True
    init_model: Path | None = None
    label_weights: list[float] | dict[str, float] | None = None

    @model_validator(mode="after")
    def _fill_in(self) -> Self:
        if self.loss is not None and self.objective is not None:
            raise ValueError("Give loss (gbrank's) or objective (the host's own), not both.")
        objective = self.objective or (None if self.loss else get_host(self.host).DEFAULT_OBJECTIVE)
        own = {"objective": objective, **_AS_THE_HOSTS_USERS}
        defaults = own if objective else {key: getattr(Recipe, key) for key in ("loss", *_AS_THE_HOSTS_USERS)}
        vars(self).update({key: value for key, value in defaults.items() if getattr(self, key) is None})
        try:
            loss = self.recipe().own_loss
        except TypeError as error:
            raise ValueError(str(error)) from error
        usual = f"gbrank {loss.name} in {self.host}" if loss else f"{self.host} {objective}"
        if weights := self.label_weights:
            named = weights.items() if isinstance(weights, dict) else [("", weight) for weight in weights]
            usual += ", " + " : ".join(f"{label} {weight:g}".strip() for label, weight in named)
        vars(self)["name"] = self.name or usual
        return self

    def recipe(self, **settings: Any) -> Recipe:
        given = {key: value for key, value in self if value is not None and key not in ("name", "debias")}
        # refit is left open in the config, so that a comparison can tell that it was not asked for.
        given.setdefault("refit", self.objective is None)
        return Recipe(**given, **settings)


def _model_key(option: dataclasses.Field) -> tuple[Any, Any]:
    kind: Any = Count if option.type in (int, int | None) else option.type
    return (kind | None, None) if option.name in (*_AS_THE_HOSTS_USERS, "refit") else (kind, option.default)


if TYPE_CHECKING:

    class ModelConfig(_Model):
        def __init__(self, **keys: Any) -> None: ...
        def __getattr__(self, option: str) -> Any: ...

else:
    _OPTIONS = [one for one in dataclasses.fields(Options) if one.name not in (*_Model.model_fields, *_SET_ELSEWHERE)]
    ModelConfig = create_model("ModelConfig", __base__=_Model, **{one.name: _model_key(one) for one in _OPTIONS})


class Cluster(Section):
    address: str | None = None
    workers: Count | None = None  # Only so that stored configs load: `train` refuses it.

    @model_validator(mode="after")
    def _one_of(self) -> Self:
        if (self.address is None) == (self.workers is None):
            raise ValueError("Give the address of a Dask scheduler, and nothing else.")
        return self


class Config(Section):
    data: Data = Field(default_factory=Data)
    model: ModelConfig | None = None
    models: list[ModelConfig] | None = Field(None, min_length=1)
    reference: str | None = None
    metrics: list[str] = Field(["ndcg@10"], min_length=1)
    gain: Gain | None = None
    empty: Empty = "skip"
    max_label: float = 4
    folds: Annotated[int, Field(ge=3, le=100)] = 5
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    trials: Count = 30
    seed: Annotated[int, Field(ge=0, lt=2**30)] = 0
    threads: Count | None = None
    cluster: Cluster | None = None
    out: Path | None = None

    @field_validator("metrics", mode="before")
    @classmethod
    def _listed(cls, metrics: Any) -> Any:
        return [metrics] if isinstance(metrics, str) else metrics

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.model is not None and self.models is not None:
            raise ValueError("Give model (for train and tune) or models (for compare), not both.")
        names = [model.name for model in self.models or ()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"Two models are named {repeated[0]!r}. Give each its own name.")
        if self.reference is not None:
            check_choice("reference", self.reference, names)
        self.chosen_metrics()
        return self

    def chosen_metrics(self) -> list[Metric]:
        options = self.gain or "exponential", self.empty, self.max_label
        return list(dict.fromkeys(as_metric(name, *options) for name in self.metrics))

    def for_labels(self, targets: Targets) -> Self:
        """With linear gain, if the config leaves the gain open and these labels are amounts."""
        amounts = self.gain is None and gain_for(targets.highest_label) == "linear"
        return self.model_copy(update={"gain": "linear"}) if amounts else self

    def single_model(self) -> ModelConfig:
        if self.models is not None and len(self.models) > 1:
            raise ValueError(
                "This command takes one model, but the config lists several. Use model:, or `gbrank compare`."
            )
        return self.models[0] if self.models else self.model or ModelConfig()

    def with_model(self, model: ModelConfig) -> Self:
        """A config for `train`."""
        unused = {key: Config.model_fields[key].default for key in ("models", "reference", *SEARCH_KEYS)}
        return self.model_copy(update={"model": model} | unused)

    def recipe(self, model: ModelConfig, seed_offset: int = 0) -> Recipe:
        """Early stopping follows the first ranking metric, but a calibrated loss stops on log loss."""
        shared = {"gain": self.gain, "empty": self.empty, "max_label": self.max_label, "n_jobs": self.threads}
        recipe = model.recipe(random_state=self.seed + seed_offset, **shared)
        ranking = [str(metric) for metric in self.chosen_metrics() if not metric.takes_probabilities]
        return recipe if recipe.calibrated_loss or not ranking else dataclasses.replace(recipe, metric=ranking[0])

    def write(self, path: Path) -> None:
        content = self.model_dump(mode="json", exclude={"out"})
        path.write_text(yaml.safe_dump(_without_nulls(content), sort_keys=False, allow_unicode=True), "utf-8")


def _without_nulls(content: Any) -> Any:
    """A null means the default, except among a loss's options and a host's parameters."""
    if isinstance(content, list):
        return [_without_nulls(item) for item in content]
    if not isinstance(content, dict):
        return content
    return {
        key: value if key in ("loss", "params") else _without_nulls(value)
        for key, value in content.items()
        if value is not None
    }


def load_config(path: Path, data: Path | None = None, out: Path | None = None) -> tuple[Config, Path]:
    """The config and its run's folder. Paths in the file are relative to it; `out` is relative to the caller."""
    content = read_yaml(path)
    with naming(path):
        config = checked_config(content)
    files = {
        key: (path.parent / file.expanduser()).resolve() for key in _PATH_KEYS if (file := getattr(config.data, key))
    }
    if data is not None:
        files |= {"path": data.resolve(), "synthetic": None}

    def located(model: Any) -> Any:
        folder = model and model.init_model and (path.parent / model.init_model.expanduser()).resolve()
        return model.model_copy(update={"init_model": folder}) if folder else model

    models = {"model": located(config.model), "models": config.models and list(map(located, config.models))}
    config = config.model_copy(update={"data": config.data.model_copy(update=files)} | models)
    return config, out or config.out or Path("runs") / path.stem


def checked_config(content: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place, message = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        value = "" if first["type"] == "value_error" else f", got {reprlib.repr(first['input'])}."
        raise ValueError(f"{place + ': ' if place else ''}{message}{value}") from None
