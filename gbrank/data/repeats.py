"""Finding the slates that hold the same rows. Split apart, they would let a model pass a test by its memory."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from gbrank.core.query_ids import Grouping
from gbrank.data.schema import Matrix

_LEAST_DISTINCT = 20  # With fewer, the features are coarse, and new queries will repeat these too.
_ODD = np.uint64(0x9E3779B97F4A7C15)


def repeated_slates(features: Matrix, offsets: np.ndarray) -> np.ndarray:
    """A code for each query, shared by those whose rows are the same in any order."""
    if sparse.issparse(features):
        features = (features @ np.random.default_rng(0).random(features.shape[1]))[:, None]
    own, codes = np.arange(len(offsets) - 1), None
    for hashes in slate_hashes(list(features.T), offsets):
        if len((slates := Grouping.of(hashes)).ids) == len(own):
            return own
        codes = slates.codes() if len(slates.ids) >= _LEAST_DISTINCT else None
    return own if codes is None else codes


def slate_hashes(columns: list[np.ndarray], offsets: np.ndarray) -> Iterator[np.ndarray]:
    """A hash of each query's rows, in any order: of 1, 2, 4, ... columns, which are often enough, and then of all."""
    hashes = np.zeros(offsets[-1], np.uint64)
    for done, column in enumerate(columns, 1):
        hashes = (hashes + np.nan_to_num(column + np.float64(0), nan=np.inf).view(np.uint64)) * _ODD
        hashes ^= hashes >> np.uint64(29)
        if done.bit_count() == 1 or done == len(columns):
            yield np.add.reduceat(hashes * (hashes | _ODD), offsets[:-1])
