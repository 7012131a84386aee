"""Whether a known confusion matrix helps, on synthetic data.

python scripts/quality_synthetic.py
"""

import numpy as np
from timing import THREADS, print_table

import gbrank
from gbrank.metrics.significance import paired_difference


def per_query(scores, data):
    return gbrank.evaluate(scores, data.labels, data.qid).per_query["ndcg@10"]


def row(name, values, reference):
    gap = paired_difference(values, reference)
    return [name, f"{np.nanmean(values):.4f}", "" if values is reference else f"{gap.mean:+.4f} ± {gap.margin():.4f}"]


def confusion():
    """Training labels are corrupted by a known matrix, and test labels are clean."""
    test, errors, scores = gbrank.synthetic(2000, seed=99), gbrank.neighbor_confusion(5, 0.4), {}
    for seed in range(8):
        train, rng = gbrank.synthetic(500, seed=seed), np.random.default_rng(seed)
        truth = train.labels.astype(int)
        labels = (rng.random((len(truth), 1)) > errors.cumsum(axis=1)[truth]).sum(axis=1)
        joint = errors.T * np.bincount(truth)  # The loss wants P(truth | label), and `errors` is P(label | truth).
        for name, matrix in {
            "Label gap": None,
            "Identity matrix": np.eye(5),
            "True matrix": joint / joint.sum(axis=1, keepdims=True),
        }.items():
            ranker = gbrank.Ranker(gbrank.YetiRank(confusion=matrix), n_jobs=THREADS).fit(
                train.features, labels, train.qid
            )
            scores.setdefault(name, []).append(np.nanmean(per_query(ranker.predict(test.features), test)))
    values = {name: np.array(means) for name, means in scores.items()}
    rows = [row(name, means, values["Label gap"]) for name, means in values.items()]
    print_table("40% of labels off by one, paired over 8 training sets", ["Pair factor", "NDCG@10", "Difference"], rows)


if __name__ == "__main__":
    confusion()
