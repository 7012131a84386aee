"""A number for each value of an id column. The hosts' own categorical splits overfit such columns.

An id's number is a shrunken mean of what it has shown so far. In training, a row sees only earlier queries, so its
number is as honest as one at serving. That also makes every query a test of whether the column helps.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gbrank.core.targets import Targets
from gbrank.data.categories import FEW_VALUES
from gbrank.data.ranking_data import RankingData
from gbrank.losses import Loss
from gbrank.model.id_history import add_up_in_order, correlate

_LEAST_EVIDENCE = 2.5  # In standard errors. Random ids pass once in 160 times.
_LEAST_EVIDENCE_OF_BEST = 4  # For the best of many features.
_LEAST_TIMES = 30  # With fewer, most rows would have no history, so queries of one time take turns at random.
_SHRINKAGE = 3  # The other features explain part of what sets ids apart, so less of it is news.
_MOSTLY_CONSTANT = 0.05
LEFT_OUT = "left out"


class Statistic(NamedTuple):
    name: str
    by_code: np.ndarray  # From all the training queries.
    by_row: np.ndarray  # From those before the row's own.
    unseen: float = 0.0

    def of(self, codes: np.ndarray) -> np.ndarray:
        return np.append(self.by_code, np.float32(self.unseen))[codes]


class _Signal(NamedTuple):
    """What an id's mean is taken of. Entry i, of query `offsets[q] <= i < offsets[q + 1]`, has residuals / counts."""

    codes: np.ndarray
    residuals: np.ndarray
    counts: np.ndarray
    offsets: np.ndarray


def id_columns(data: RankingData) -> list[int]:
    many = [i for i in data.schema.categorical if len(data.schema.categories[data.feature_names[i]]) > FEW_VALUES]
    return [i for i in many if np.count_nonzero(np.bincount(codes_of(data, i) + 1)[1:]) > FEW_VALUES]


def codes_of(data: RankingData, column: int) -> np.ndarray:
    return np.fmax(data.features[:, column], -1).astype(np.int32)


class History:
    """The training queries in order, with any that are `held` out last. They and `valid` say which columns help."""

    def __init__(
        self, loss: Loss | None, data: RankingData, held: np.ndarray | None, valid: RankingData | None, seed: int
    ) -> None:
        self._own, self._valid = _Outcomes(loss, data), None if valid is None else _Outcomes(loss, valid)
        self._data, self._held = data, np.zeros(len(data.group), bool) if held is None else held
        times, turns = data.targets.query_times, np.random.default_rng(seed).permutation(len(data.group))[data.units]
        times = np.zeros(len(turns), int) if times is None else np.unique(times, return_inverse=True)[1]
        keys = times if times.max() >= _LEAST_TIMES else times * len(turns) + turns
        keys = np.where(self._held, keys.max() + 1, keys)
        self._order = np.argsort(keys, kind="stable")
        self._blocks = np.flatnonzero(np.diff(keys[self._order], prepend=-1, append=-1))

    def statistic(self, column: int) -> Statistic | None:
        """None if the column does not help."""
        data, size = self._data, len(self._data.schema.categories[self._data.feature_names[column]])
        codes, feature, least = codes_of(data, column), None, _LEAST_EVIDENCE
        constant = data.targets.varies(codes).mean() < _MOSTLY_CONSTANT
        if constant and self._own.only_ranks:  # Such as a user. It can only change what a feature is worth.
            feature, least = self._most_personal_feature(codes[data.offsets[:-1]], size), _LEAST_EVIDENCE_OF_BEST
            if feature is None:
                return None
        signal = self._own.signal(codes, constant, feature)
        taught = np.repeat(~self._held, np.diff(signal.offsets)) & (signal.codes >= 0)
        prior = _prior_weight(signal.codes[taught], signal.residuals[taught], signal.counts[taught], size)
        if prior is None:
            return None
        totals, means = np.zeros((size, 2)), np.empty(len(signal.codes), np.float32)
        totals[:, 1] = prior
        spans = signal.offsets[:-1][self._order], signal.offsets[1:][self._order]
        add_up_in_order(*signal[:3], *spans, self._blocks, totals, means)
        by_code = (totals[:, 0] / totals[:, 1]).astype(np.float32)
        agreement = np.add.reduceat(means * signal.residuals, signal.offsets[:-1])
        later = agreement[self._held].sum()
        if self._valid is not None:
            other = self._valid.signal(codes_of(self._valid.data, column), constant, feature)
            later = np.append(by_code, 0)[other.codes] @ other.residuals
        by_unit = np.bincount(data.units, agreement)
        if later < 0 or by_unit.sum() <= least * np.sqrt(by_unit @ by_unit):
            return None
        if feature is None:
            return Statistic("mean label", by_code, means)
        return Statistic(f"taste for {data.feature_names[feature]}", by_code, data.targets.per_row(means))

    def _most_personal_feature(self, codes: np.ndarray, size: int) -> int | None:
        """The feature whose correlation with the label differs most between the ids."""
        queries = np.flatnonzero(~self._held & (codes >= 0))
        members = sparse.csr_matrix((np.ones(len(queries)), (codes[queries], queries)), (size, len(codes)))
        counts, best, most = np.bincount(codes[queries], minlength=size).clip(1), None, 0.0
        for feature, correlations in self._own.correlations.items():
            between = ((members @ correlations) ** 2 / counts).sum() / (correlations[queries] ** 2).sum().clip(1e-9)
            best, most = (feature, between) if between > most else (best, most)
        return best


class _Outcomes:
    """A dataset's labels, less what its queries and the rows' exposure would lead one to expect."""

    def __init__(self, loss: Loss | None, data: RankingData) -> None:
        self.data, self._calibrated = data, loss is not None and loss.calibrated
        self.only_ranks = loss is None or loss.compares_rows
        targets, weights = data.targets, data.targets.weights()
        self._weights = 1.0 if weights is None else weights / weights.mean()
        # As under the loss: a row that was less often seen, or more often drawn as a negative, is expected to win less.
        self._exposure = np.ones(len(data.labels)) * targets.side.get("propensity", 1)
        self._exposure /= targets.side.get("sampling_probability", 1)

    @cached_property
    def _within_queries(self) -> tuple[np.ndarray, np.ndarray]:
        targets = self.data.targets
        counts = self._exposure / _query_means(targets, self._exposure)
        labels = targets.labels.astype(np.float64)
        return (labels - counts * _query_means(targets, labels)) * self._weights, counts * self._weights

    @cached_property
    def _across_queries(self) -> tuple[np.ndarray, np.ndarray]:
        counts = self._exposure / self._exposure.mean() * self._weights
        labels = self.data.labels.astype(np.float64) * self._weights
        return labels - counts * (labels.sum() / counts.sum()), counts

    @cached_property
    def correlations(self) -> dict[int, np.ndarray]:
        numeric = sorted(set(range(len(self.data.feature_names))) - set(self.data.schema.categorical))
        return {feature: self._correlation(feature) for feature in numeric}

    def _correlation(self, feature: int) -> np.ndarray:
        values, found = (
            np.require(self.data.features[:, feature], np.float32, ["C", "W"]),
            np.empty(len(self.data.group)),
        )
        correlate(values, self._within_queries[0], self.data.offsets, found)
        return (found - found.mean()).astype(np.float32)

    def signal(self, codes: np.ndarray, constant: bool, feature: int | None) -> _Signal:
        offsets = self.data.offsets
        if feature is None:
            across = constant or self._calibrated
            return _Signal(codes, *(self._across_queries if across else self._within_queries), offsets)
        correlations = self._correlation(feature).astype(np.float64)
        return _Signal(codes[offsets[:-1]], correlations, np.ones(len(correlations)), np.arange(len(offsets)))


def _query_means(targets: Targets, values: np.ndarray) -> np.ndarray:
    return targets.per_row(targets.per_query(np.add, values) / targets.sizes)


def _prior_weight(codes: np.ndarray, residuals: np.ndarray, counts: np.ndarray, size: int) -> float | None:
    """From the variance within ids over that between them. None if they differ by no more than chance."""
    sums, sizes = np.bincount(codes, residuals, size), np.bincount(codes, counts, size)
    ids, total = np.count_nonzero(sizes), sizes.sum()
    if not 1 < ids < len(codes):
        return None
    explained = (sums**2 / sizes.clip(1e-300)).sum()
    within = ((residuals**2 / counts.clip(1e-300)).sum() - explained) / (len(codes) - ids)
    between = (explained - sums.sum() ** 2 / total - (ids - 1) * within) / (total - sizes @ sizes / total)
    return _SHRINKAGE * max(within / between, 0.1) if between > 0 else None
