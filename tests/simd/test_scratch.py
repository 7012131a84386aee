"""Kernels check no bounds. Each must stay inside its scratch, and take nothing from what was left there."""

from contextlib import contextmanager

import numpy as np
import pytest

import gbrank
from gbrank.losses import LOSSES
from gbrank.metrics.base import METRICS
from gbrank.simd.scratch import column_stride
from tests.support import random_queries

FENCE, SENTINEL = 4096, 12345.0
VARIANTS = [
    gbrank.BPR(max_pairs_per_row=16),
    gbrank.LambdaRank("err", truncation=None),
    gbrank.LambdaRank("map"),
    gbrank.YetiRank(16, discount="reciprocal", neighbors=3),
    gbrank.YetiRank(17, metric="err@20"),
    gbrank.YetiRank(noise=None, metric="map", neighbors=None),
    gbrank.YetiRank(confusion=gbrank.neighbor_confusion(2, 0.1), neighbors=2),
]


def all_results(longest, spread):
    scores, labels, group = random_queries([longest, *range(1, min(longest, 35))], grades=2, spread=spread)
    labels[:2] = 1, 0
    losses = [loss() for name, loss in LOSSES.items() if name != "sum"] + VARIANTS
    qid, metrics = np.repeat(np.arange(len(group)), group), [*METRICS, "ndcg@10", "err@3"]
    metrics = [name for name in metrics if not gbrank.metrics.as_metric(name).takes_probabilities]
    values = gbrank.evaluate(scores.round(1), labels, qid, metrics)
    return values | {repr(loss): np.array(loss.grad_hess(scores, labels, group)) for loss in losses}


@pytest.mark.parametrize("longest", [2, 16, 17, 32, 33, 48, 256, 257, 528, 1025])
@pytest.mark.parametrize("spread", [0, 1, 1e7])
def test_kernels_stay_inside_their_scratch(monkeypatch, longest, spread):
    fenced_sizes = []

    @contextmanager
    def fenced(floats, shares=1):
        memory = np.full((shares, FENCE + floats + FENCE), SENTINEL, np.float32)
        memory[:, FENCE:-FENCE] = np.nan
        yield memory[:, FENCE:-FENCE]
        assert (memory[:, :FENCE] == SENTINEL).all() and (memory[:, -FENCE:] == SENTINEL).all()
        fenced_sizes.append(floats)

    with monkeypatch.context() as roomy:  # Columns this far apart cannot run into each other.
        for module in ("losses.drivers.queries", "metrics.rankings", "core.best_order"):
            roomy.setattr(f"gbrank.{module}.column_stride", lambda rows: 3 * column_stride(rows) + FENCE)
        expected = all_results(longest, spread)
    for module in ("simd.threads", "core.best_order"):
        monkeypatch.setattr(f"gbrank.{module}.scratch", fenced)
    np.testing.assert_equal(all_results(longest, spread), expected)
    assert len(fenced_sizes) > len(LOSSES)
