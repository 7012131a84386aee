"""The compiled passes behind the statistics of ids."""

import numpy as np

from gbrank.simd.jit import entry


@entry
def add_up_in_order(
    codes: np.ndarray,
    residuals: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    blocks: np.ndarray,
    totals: np.ndarray,
    means: np.ndarray,
) -> None:
    """Give each row its code's mean over the earlier blocks, and then add its own block to `totals`.

    Block b is the queries `blocks[b] : blocks[b + 1]` of `starts` and `stops`. A code of -1 is missing, and has mean 0.
    """
    for block in range(len(blocks) - 1):
        for query in range(blocks[block], blocks[block + 1]):
            for row in range(starts[query], stops[query]):
                means[row] = totals[codes[row], 0] / totals[codes[row], 1] if codes[row] >= 0 else 0.0
        for query in range(blocks[block], blocks[block + 1]):
            for row in range(starts[query], stops[query]):
                if codes[row] >= 0:
                    totals[codes[row], 0] += residuals[row]
                    totals[codes[row], 1] += counts[row]


@entry
def correlate(values: np.ndarray, residuals: np.ndarray, offsets: np.ndarray, correlations: np.ndarray) -> None:
    """Within each query, of a feature with residuals that add up to 0. A missing value counts as the query's mean."""
    for query in range(len(correlations)):
        total, present = 0.0, 0
        for row in range(offsets[query], offsets[query + 1]):
            if values[row] == values[row]:
                total, present = total + values[row], present + 1
        mean, both, own, other = total / max(present, 1), 0.0, 0.0, 0.0
        for row in range(offsets[query], offsets[query + 1]):
            gap = values[row] - mean if values[row] == values[row] else 0.0
            both, own, other = both + gap * residuals[row], own + gap * gap, other + residuals[row] * residuals[row]
        correlations[query] = both / np.sqrt(own * other) if own > 1e-20 * mean * mean and own * other > 0 else 0.0
