"""The data that a config names, and the train, stop and test queries that all of its models share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gbrank.data.folds import query_folds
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
    if files.synthetic is not None and not (files.validation or files.test):
        files.refuse(*vars(columns), reason="synthetic data has no columns to name")
    _check_validation(config)
    given = [path for path in (files.path, files.validation, files.test) if path is not None]
    if twice := [path for path in given if given.count(path) > 1]:
        raise ValueError(f"{twice[0]} is given twice. Training, validation and test data must be different files.")
    main = read_columns(files.path, columns) if files.path else synthetic(**dict(files.synthetic or {}))
    others = [
        None if path is None else read_like(path, columns, main.schema) for path in (files.validation, files.test)
    ]
    return Datasets(main, *others)


def _check_validation(config: Config) -> None:
    if config.data.validation is not None:
        models = config.models or [config.single_model()]
        for model in (model for model in models if model.validation_fraction):
            model.refuse("validation_fraction", reason="data.validation holds the stopping queries")
        if not any(model.validation_fraction or model.calibration for model in models):
            config.data.refuse("validation", reason="with validation_fraction: 0, training does not stop early")


def as_seen_by(model: ModelConfig, data: RankingData) -> RankingData:
    return data if model.debias else data.with_columns(position=None, propensity=None)


def for_judging(data: RankingData, source: RankingData, config: Config) -> RankingData:
    """Positions become propensities, learned once from `source`, so that every model is judged alike."""
    return with_learned_propensity(data, source, config.seed, config.threads)


class Split(NamedTuple):
    repeat: int
    fold: int
    fitted: RankingData  # What a model may see,
    validation: RankingData | np.ndarray | None  # and what it stops on, as `fit` takes it.
    tested: np.ndarray  # A mask of the judged data's queries.


def folds_of(data: RankingData, n_folds: int, seed: int) -> np.ndarray:
    return query_folds(data.units, n_folds, seed, data.targets.varies(data.labels))


def splits(config: Config, datasets: Datasets) -> Iterator[Split]:
    """Each fold is tested in turn, and the next one stops early. A test file makes one split for each repeat."""
    main, validation, test = datasets
    for repeat in range(config.repeats):
        data = main.shuffled(config.seed + repeat)
        if test is not None:
            yield Split(repeat, 0, data, validation, np.ones(len(test.group), bool))
            continue
        folds = folds_of(main, config.folds, config.seed + repeat)
        for fold in range(config.folds):
            tested = folds == fold
            yield Split(
                repeat, fold, data.take(~tested), validation or (folds == (fold + 1) % config.folds)[~tested], tested
            )


def count_splits(config: Config, datasets: Datasets) -> int:
    return config.repeats * (config.folds if datasets.test is None else 1)
