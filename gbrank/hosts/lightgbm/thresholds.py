"""Moving thresholds onto float32 values.

LightGBM's thresholds are float64, and ONNX rounds them to the nearest float32. One that rounds up sends a float32 at
that very value the other way. Rounding down beforehand changes nothing for float32 input.
"""

import re

import numpy as np
from scipy import sparse

from gbrank.data.schema import Matrix

_SAMPLED_ROWS = 200_000  # As many as LightGBM looks at to place its thresholds.
_SPLITS = re.compile(r"^split_feature=(.+)\n(?:.*\n)*?threshold=(.+)$", re.MULTILINE)


def with_float32_thresholds(model: str, features: Matrix) -> str:
    """The model's text. A threshold stays where moving it would send a training row the other way."""
    trees = list(_SPLITS.finditer(model))
    if not trees:
        return model
    columns = np.array([value for tree in trees for value in tree[1].split()], int)
    thresholds = np.array([value for tree in trees for value in tree[2].split()], float)
    nearest = thresholds.clip(-3e38, 3e38).astype(np.float32)
    lowered = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest).astype(float)
    lowered = np.where(np.abs(thresholds) < 3e38, lowered, thresholds)
    if features.dtype != np.float32:
        sample = features[:: -(-features.shape[0] // _SAMPLED_ROWS)]
        sample = sample.tocsc() if sparse.issparse(sample) else sample
        for column in np.unique(columns):
            values = np.sort(sample[:, column].data if sparse.issparse(sample) else sample[:, column])
            old, new = thresholds[columns == column], lowered[columns == column]
            moves_a_row = np.searchsorted(values, new, "right") < np.searchsorted(values, old, "right")
            lowered[columns == column] = np.where(moves_a_row, old, new)
    texts = map(repr, lowered.tolist())
    model = _SPLITS.sub(
        lambda tree: tree[0].removesuffix(tree[2]) + " ".join(next(texts) for _ in tree[2].split()), model
    )
    return re.sub(r"\ntree_sizes=.*", "", model, count=1)  # They are stale now, and optional.
