"""The data that a config names."""

from typing import NamedTuple

from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import read_columns, read_like
from gbrank.data.synthetic import synthetic
from gbrank.experiment.config import Config, ModelConfig
from gbrank.model.pilot import with_learned_propensity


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
    given = [path for path in (files.path, files.validation, files.test) if path is not None]
    if twice := [path for path in given if given.count(path) > 1]:
        raise ValueError(f"{twice[0]} is given twice. Training, validation and test data must be different files.")
    main = read_columns(files.path, columns) if files.path else synthetic(**dict(files.synthetic or {}))
    others = [
        None if path is None else read_like(path, columns, main.schema) for path in (files.validation, files.test)
    ]
    return Datasets(main, *others)


def as_seen_by(model: ModelConfig, data: RankingData) -> RankingData:
    return data if model.debias else data.with_columns(position=None, propensity=None)


def for_judging(data: RankingData, source: RankingData, config: Config) -> RankingData:
    """Positions become propensities, learned once from `source`, so that every model is judged alike."""
    return with_learned_propensity(data, source, config.seed, config.threads)
