"""The data that a config names, and the train, stop and test queries that all of its models share."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gbrank.data.folds import latest, query_folds, time_blocks
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import read_columns, read_like
from gbrank.data.synthetic import synthetic
from gbrank.experiment.config import Config, ModelConfig
from gbrank.model.pilot import with_learned_propensity

_UNTESTED_BLOCKS = 2  # In time order, the first fold needs a block to train on and one to stop on.
_UNSEEN_PARTS = 5


class Datasets(NamedTuple):
    main: RankingData
    validation: RankingData | None
    test: RankingData | None

    @property
    def in_time_order(self) -> bool:
        return "time" in self.main.columns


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
    datasets = Datasets(main, *others)
    if datasets.in_time_order:
        _check_time_order(
            {key: data for key, data in zip(("path", "validation", "test"), datasets, strict=True) if data}
        )
    return datasets


def _check_time_order(parts: dict[str, RankingData]) -> None:
    for (before, earlier), (key, later) in pairwise(parts.items()):
        if earlier.targets.query_times is None or later.targets.query_times is None:
            raise ValueError(f"data.{key} needs the time column too, to show that it is later than the training data.")
        end, start = earlier.targets.query_times.max(), later.targets.query_times.min()
        found = f"data.{key} starts at {_shown(start)}, and the last query of data.{before} is at {_shown(end)}."
        if isinstance(start, np.datetime64) != isinstance(end, np.datetime64):
            raise ValueError(f"{found} Write the times of both files in the same way.")
        if start <= end:
            raise ValueError(f"{found} With time, all of its queries must be later. Split the files at one time.")


def _shown(time: np.generic) -> str:
    return str(np.datetime_as_string(time, "auto") if isinstance(time, np.datetime64) else time)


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


def _blocks_of(data: RankingData, n_folds: int) -> np.ndarray:
    """Each query's fold in time order. It is negative for the earliest queries, which are never tested."""
    assert data.targets.query_times is not None
    useful = data.targets.varies(data.labels)
    return time_blocks(data.targets.query_times, n_folds + _UNTESTED_BLOCKS, useful) - _UNTESTED_BLOCKS


def _refuse_later_stopping(datasets: Datasets) -> None:
    if datasets.validation is not None:
        raise ValueError(
            "With time, tested queries must be later than those of data.validation. Give a later file as data.test, "
            "or give this one as data.test instead."
        )


def with_test(config: Config, datasets: Datasets) -> Datasets:
    """Without a test file, a fifth of the queries takes its place: the latest, if they have times."""
    main, validation, test = datasets
    if test is not None:
        return datasets
    if (times := main.targets.query_times) is None:
        tested = folds_of(main, _UNSEEN_PARTS, config.seed) == 0
    else:
        _refuse_later_stopping(datasets)
        if (tested := latest(times, 1 / _UNSEEN_PARTS, main.targets.varies(main.labels))) is None:
            raise ValueError("Testing in time order needs queries whose labels differ at two distinct times or more.")
    return Datasets(main.take(~tested), validation, main.take(tested))


def judged_data(config: Config, datasets: Datasets) -> RankingData:
    """The queries that `splits` test."""
    data = datasets.test or datasets.main
    if datasets.in_time_order and datasets.test is None:
        _refuse_later_stopping(datasets)
        data = data.take(_blocks_of(data, config.folds) >= 0)
    return for_judging(data, datasets.main, config)


def splits(config: Config, datasets: Datasets) -> Iterator[Split]:
    """Each fold is tested in turn, and the next one stops early. A test file makes one split for each repeat.

    In time order, the block before the tested one stops early, and only those before it train.
    """
    main, validation, test = datasets
    for repeat in range(config.repeats):
        data = main.shuffled(config.seed + repeat)
        if test is not None:
            yield Split(repeat, 0, data, validation, np.ones(len(test.group), bool))
            continue
        if datasets.in_time_order:
            blocks = _blocks_of(main, config.folds)
            for fold in range(config.folds):
                seen = blocks < fold
                yield Split(repeat, fold, data.take(seen), blocks[seen] == fold - 1, blocks[blocks >= 0] == fold)
            continue
        folds = folds_of(main, config.folds, config.seed + repeat)
        for fold in range(config.folds):
            tested = folds == fold
            yield Split(
                repeat, fold, data.take(~tested), validation or (folds == (fold + 1) % config.folds)[~tested], tested
            )


def count_splits(config: Config, datasets: Datasets) -> int:
    return config.repeats * (config.folds if datasets.test is None else 1)
