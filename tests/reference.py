"""Slow float64 versions of the metrics and losses, written from their formulas. Each takes one query."""

import itertools

import numpy as np
from scipy.special import expit, log_softmax


def ranked_metric(metric, labels, gain="exponential", max_label=4):
    """The metric of labels that are in ranked order."""
    name, _, k = metric.partition("@")
    y = np.asarray(labels, float)
    k = int(k) if k else None
    gains, relevant, ranks = 2**y - 1 if gain == "exponential" else y, y > 0, np.arange(1, len(y) + 1)
    if name in ("dcg", "ndcg"):
        dcg, ideal = ((g / np.log2(ranks + 1))[:k].sum() for g in (gains, np.sort(gains)[::-1]))
        return dcg if name == "dcg" else dcg / ideal
    if name == "map":
        return (relevant * np.cumsum(relevant) / ranks)[:k].sum() / min(relevant.sum(), k or len(y))
    if name == "mrr":
        return max((relevant / ranks)[:k])
    if name == "err":
        stop = gains / (2**max_label if gain == "exponential" else max_label)
        return (np.cumprod(np.r_[1, 1 - stop[:-1]]) * stop / ranks)[:k].sum()
    if name == "auc":
        return np.mean([i < j for i in ranks[relevant] for j in ranks[~relevant]])
    return relevant[:k].sum() / {"precision": k or len(y), "recall": relevant.sum()}[name]


def tie_averaged(metric, scores, labels):
    orders = [list(p) for p in itertools.permutations(range(len(scores))) if (np.diff(scores[list(p)]) <= 0).all()]
    return np.mean([ranked_metric(metric, labels[order]) for order in orders])


def swap_change(metric, ranked_labels, a, b, **options):
    swapped = ranked_labels.copy()
    swapped[[a, b]] = swapped[[b, a]]
    return abs(ranked_metric(metric, ranked_labels, **options) - ranked_metric(metric, swapped, **options))


def pair_loss(weights, scores):
    """weights[i, j] is that of the pair that i should win."""
    return (weights * np.logaddexp(0, scores[None, :] - scores[:, None])).sum()


def pair_logit(weights, scores):
    wrong = expit(scores[None, :] - scores[:, None])
    slope, curvature = weights * wrong, weights * wrong * (1 - wrong)
    return slope.sum(0) - slope.sum(1), curvature.sum(0) + curvature.sum(1)


def bpr_weights(scores, labels):
    return (labels[:, None] > labels[None, :]).astype(float)


def lambdarank_weights(scores, labels, truncation=30, normalize=True):
    ranks = np.argsort(np.argsort(-scores, kind="stable")) + 1
    gains, discounts, top = 2.0**labels - 1, 1 / np.log2(ranks + 1), truncation or len(scores)
    ideal = (np.sort(gains)[::-1] / np.log2(np.arange(len(gains)) + 2))[:top].sum() or 1
    weights = np.subtract.outer(gains, gains).clip(0) * abs(np.subtract.outer(discounts, discounts)) / ideal
    weights *= np.minimum.outer(ranks, ranks) <= top
    if normalize:
        weights /= 0.01 + abs(np.subtract.outer(scores, scores)) if np.ptp(scores) else 1
        pull = 2 * (weights * expit(-np.subtract.outer(scores, scores))).sum()
        weights *= np.log1p(pull) / np.log(2) / pull if pull else 1
    return weights


def lambdaloss_weights(scores, labels, mu=5, truncation=30, gains=None):
    ranks = np.argsort(np.argsort(-scores, kind="stable")) + 1
    gains, top = 2.0**labels - 1 if gains is None else gains, truncation or len(scores)
    ideal = (np.sort(gains)[::-1] / np.log2(np.arange(len(gains)) + 2))[:top].sum() or 1
    discounts, apart = 1 / np.log2(1 + ranks), abs(np.subtract.outer(ranks, ranks)).clip(1)
    by_rank = abs(np.subtract.outer(discounts, discounts)) + mu * (1 / np.log2(1 + apart) - 1 / np.log2(2 + apart))
    return np.subtract.outer(gains, gains).clip(0) / ideal * by_rank * (np.minimum.outer(ranks, ranks) <= top)


def yetirank_weights(scores, labels, noise=None, discount="geometric", confusion=None):
    """`noise` has a row for each permutation."""
    n = len(scores)
    orders = np.argsort(-(scores + (np.zeros((1, n)) if noise is None else noise)), axis=1, kind="stable")
    credit = 0.15 * 0.85 ** np.arange(n - 1) if discount == "geometric" else 1 / np.arange(1, n)
    credits = np.zeros((n, n))
    np.add.at(credits, (orders[:, :-1], orders[:, 1:]), credit / len(orders))
    factor = np.subtract.outer(labels, labels)
    if confusion is not None:
        grades = range(len(confusion))
        c = [[sum(confusion[a][u] * confusion[b][v] for u in grades for v in range(u)) for b in grades] for a in grades]
        factor = np.array(c)[np.ix_(labels.astype(int), labels.astype(int))]
    return (credits + credits.T) * factor * bpr_weights(scores, labels)


def swap_weights(metric, scores, labels, neighbors=None, **options):
    order, weights = np.argsort(-scores, kind="stable"), np.zeros((len(scores), len(scores)))
    for a, b in itertools.combinations(range(len(scores)), 2):
        if b - a <= (neighbors or b) and labels[order[a]] != labels[order[b]]:
            weights[order[a], order[b]] = swap_change(metric, labels[order], a, b, **options)
    return (weights + weights.T) * bpr_weights(scores, labels)


def bce(scores, labels):
    return (np.logaddexp(0, scores) - labels * scores).sum()


def query_rmse(scores, labels):
    return len(scores) * np.var(scores - labels) / 2


def softmax(scores, labels):
    return -(labels * log_softmax(scores)).sum()


def rcr(scores, labels, alpha):
    listwise = -(labels * np.log(expit(scores) / expit(scores).sum())).sum() / labels.sum() if labels.any() else 0
    return (1 - alpha) * bce(scores, labels) + alpha * listwise


def over_queries(weights_of, scores, labels, group, **options):
    """The pair-logit gradients and Hessians of a dataset."""
    queries = zip(*(np.split(values, np.cumsum(group)[:-1]) for values in (scores, labels)), strict=True)
    return np.hstack([pair_logit(weights_of(s, y, **options), s) for s, y in queries])
