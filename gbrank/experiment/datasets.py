"""The data that a config names."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import Columns, naming, read_columns
from gbrank.data.schema import Schema
from gbrank.data.synthetic import synthetic
from gbrank.experiment.config import Config, ModelConfig
from gbrank.model.training import with_learned_propensity


class Datasets(NamedTuple):
    main: RankingData
    validation: RankingData | None
    test: RankingData | None


def load_datasets(config: Config) -> Datasets:
    if config.cluster is not None:
        raise ValueError("Only `gbrank train` runs on a cluster. Remove cluster: from the config.")
    files, columns = config.data, config.data.columns()
    if (files.path is None) == (files.synthetic is None):
        raise ValueError("Give the data as data.path in the config or as --data FILE, or else ask for data.synthetic.")
    main = read_columns(files.path, columns) if files.path else synthetic(**dict(files.synthetic or {}))
    others = [
        None if path is None else read_like(path, columns, main.schema) for path in (files.validation, files.test)
    ]
    if files.path is not None and files.path in (files.validation, files.test):
        raise ValueError(f"{files.path} is both the training data and the data that judges it.")
    return Datasets(main, *others)


def read_like(path: Path, columns: Columns, schema: Schema, need_labels: bool = True) -> RankingData:
    """A file with the features and category codes of `schema`."""
    if schema.named:
        columns = dataclasses.replace(columns, features=schema.names, drop=(), categorical=list(schema.categories))
    data = read_columns(path, columns, need_labels)
    with naming(path):
        # The reader has matched names in any letter case, and put the columns in the order asked for.
        return dataclasses.replace(data, features=schema.encode(_renamed(data, schema).table), schema=schema)


def _renamed(data: RankingData, schema: Schema) -> RankingData:
    if not schema.named:
        return data
    new_name = dict(zip(data.feature_names, schema.names, strict=True))
    categories = {new_name[name]: values for name, values in data.schema.categories.items()}
    return dataclasses.replace(data, schema=Schema(schema.names, categories))


def as_seen_by(model: ModelConfig, data: RankingData) -> RankingData:
    return data if model.debias else data.with_columns(position=None, propensity=None)


def for_judging(data: RankingData, source: RankingData, config: Config) -> RankingData:
    """Positions become propensities, learned once from `source`, so that every model is judged alike."""
    return with_learned_propensity(data, source, config.seed, config.threads) if "position" in data.columns else data
