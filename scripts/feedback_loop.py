"""Rank, log clicks, retrain, and again, with and without exploration. The data and the clicks are synthetic.

python scripts/feedback_loop.py [PLOT.png]
"""

import functools
import sys

import numpy as np

import gbrank
from gbrank.experiment.plots import new_axes

SLATE = 5
POLICIES = {
    "greedy": functools.partial(gbrank.epsilon_greedy, epsilon=0),
    "epsilon-greedy, 0.2": functools.partial(gbrank.epsilon_greedy, epsilon=0.2),
    "Plackett-Luce, 0.5": functools.partial(gbrank.plackett_luce, temperature=0.5),
}


def catalog(queries=300, seed=0):
    """Grades follow the first feature. But a fifth of the items are new: the best, though they look like the worst."""
    data, rng = gbrank.synthetic(queries, (30, 30), 4, seed), np.random.default_rng(seed)
    new = rng.random(len(data.labels)) < 0.2
    data.features[:, 3], data.features[new, 0] = new, -3
    data.labels[:] = np.where(new, 4, np.digitize(data.features[:, 0], [-0.5, 0.3, 1]))
    return data, new


def run(policy, data, new, rounds=6):
    """For each round, the NDCG@5 of the ranking served and the share of new items ever shown."""
    scores, logs, seen, history = data.features[:, 1] - 10.0 * new, [], np.zeros(len(new), bool), []
    for number in range(rounds):
        log = gbrank.simulate_clicks(data, scores, sessions=5, size=SLATE, policy=policy, seed=number)
        seen[log.source_rows[log.columns["position"] > 0]] = True
        history.append((gbrank.evaluate(scores, data.labels, data.qid, "ndcg@5")["ndcg@5"], seen[new].mean()))
        logs.append((log.source_rows, log.labels, log.qid + number * len(log.group), log.columns["propensity"]))
        rows, clicks, slates, propensity = map(np.concatenate, zip(*logs, strict=True))
        ranker = gbrank.Ranker(max_trees=60, validation_fraction=0, params={"learning_rate": 0.2})
        scores = ranker.fit(
            data.features[rows], clicks, slates, propensity=propensity, split_by=data.qid[rows]
        ).predict(data.features)
    return np.array(history)


if __name__ == "__main__":
    axes = new_axes("Round of rank, log and retrain", "NDCG@5 of the ranker, on synthetic data", (6.5, 3.6))
    for name, policy in POLICIES.items():
        history = run(policy, *catalog())
        axes.plot(np.arange(1, len(history) + 1), history[:, 0], marker="o", label=name)
        print(
            f"{name}: NDCG@5 {history[0, 0]:.3f} to {history[-1, 0]:.3f}, {history[-1, 1]:.0%} of the new items shown"
        )
    axes.legend(frameon=False)
    axes.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "feedback_loop.png", dpi=110)
