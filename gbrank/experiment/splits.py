"""The train, stop and test queries that every model of an experiment shares."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gbrank.data.folds import query_folds, split_units
from gbrank.data.ranking_data import RankingData
from gbrank.experiment.config import Config
from gbrank.experiment.datasets import Datasets


class Split(NamedTuple):
    repeat: int
    fold: int
    fitted: RankingData  # What a model may see,
    validation: RankingData | np.ndarray | None  # and what it stops on, as `fit` takes it.
    tested: np.ndarray  # A mask of the judged data's queries.


def folds_of(data: RankingData, n_folds: int, seed: int) -> np.ndarray:
    units = split_units(data.offsets, data.columns.get("split_by"))
    return query_folds(units, n_folds, seed, data.targets.varies(data.labels))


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
