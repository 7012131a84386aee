"""Finding the slates that hold the same rows. Split apart, they would let a model pass a test by its memory."""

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
    own, hashes = np.arange(len(offsets) - 1), np.zeros(features.shape[0], np.uint64)
    for done, column in enumerate(features.T, 1):
        hashes = (hashes + np.nan_to_num(column + np.float64(0), nan=np.inf).view(np.uint64)) * _ODD
        hashes ^= hashes >> np.uint64(29)
        if done.bit_count() == 1 or done == features.shape[1]:  # The first columns usually tell all queries apart.
            slates = Grouping.of(np.add.reduceat(hashes * (hashes | _ODD), offsets[:-1]))
            if len(slates.ids) == len(own):
                return own
    return slates.codes() if features.shape[1] and len(slates.ids) >= _LEAST_DISTINCT else own
