"""A number for each value of an id column. The hosts' own categorical splits overfit such columns.

An id's number is a shrunken mean of what it has shown so far. In training, a row sees only earlier queries, so its
number is as honest as one at serving. That also makes every query a test of whether the column helps.
"""

from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from gbrank.core.targets import Targets
from gbrank.data.categories import FEW_VALUES
from gbrank.data.ranking_data import RankingData
from gbrank.data.schema import Schema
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
    by_row: Any  # From those before the row's own. On a cluster, a future for each partition.
    unseen: float = 0.0

    def of(self, codes: np.ndarray) -> np.ndarray:
        return np.append(self.by_code, np.float32(self.unseen))[codes]


class Signal(NamedTuple):
    """What an id's mean is taken of. Entry i, of query `offsets[q] <= i < offsets[q + 1]`, has residuals / counts."""

    codes: np.ndarray
    residuals: np.ndarray
    counts: np.ndarray
    offsets: np.ndarray

    def moments(self, held: np.ndarray, size: int) -> tuple[Any, ...]:
        """What `prior_weight` needs. Those of a table's parts add up."""
        taught = np.repeat(~held, np.diff(self.offsets)) & (self.codes >= 0)
        codes, residuals, counts = (values[taught] for values in self[:3])
        squares = (residuals**2 / counts.clip(1e-300)).sum()
        return np.bincount(codes, residuals, size), np.bincount(codes, counts, size), squares, len(codes)

    def in_order(self, turns: np.ndarray, prior: float, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Each code's mean, and each entry's over the queries of earlier turns."""
        order = np.argsort(turns, kind="stable")
        blocks = np.flatnonzero(np.diff(turns[order], prepend=-1, append=-1))
        totals, means = np.zeros((size, 2)), np.empty(len(self.codes), np.float32)
        totals[:, 1] = prior
        add_up_in_order(*self[:3], self.offsets[:-1][order], self.offsets[1:][order], blocks, totals, means)
        return (totals[:, 0] / totals[:, 1]).astype(np.float32), means

    def agreement(self, means: np.ndarray) -> np.ndarray:
        return np.add.reduceat(means * self.residuals, self.offsets[:-1])

    def running(self, held: np.ndarray, turns: np.ndarray, size: int) -> "Running | None":
        if (prior := prior_weight(*self.moments(held, size))) is None:
            return None
        by_code, means = self.in_order(turns, prior, size)
        return Running(by_code, means, self.agreement(means))


class Running(NamedTuple):
    by_code: np.ndarray
    means: Any  # For each entry.
    agreement: np.ndarray  # For each query: of its means with its residuals.


class Source(Protocol):
    """The training queries, in one process or on a cluster. Every array has a value for each query."""

    schema: Schema
    only_ranks: bool
    times: np.ndarray | None

    @property
    def units(self) -> np.ndarray: ...
    def varies(self, column: int) -> np.ndarray: ...
    def first_codes(self, column: int) -> np.ndarray: ...
    def correlation(self, feature: int) -> np.ndarray: ...
    def per_row(self, values: np.ndarray) -> Any: ...
    def mean_labels(
        self, column: int, constant: bool, held: np.ndarray, turns: np.ndarray, size: int
    ) -> Running | None: ...


def some_codes(data: RankingData) -> dict[int, np.ndarray]:
    """For each column that may be an id, enough of the codes that it holds to tell."""
    many = [i for i in data.schema.categorical if len(data.schema.categories[data.feature_names[i]]) > FEW_VALUES]
    return {i: np.flatnonzero(np.bincount(codes_of(data, i) + 1)[1:])[: FEW_VALUES + 1] for i in many}


def id_columns(data: RankingData) -> list[int]:
    return id_columns_among([some_codes(data)])


def id_columns_among(parts: list[dict[int, np.ndarray]]) -> list[int]:
    return [i for i in parts[0] if len(np.unique(np.concatenate([codes[i] for codes in parts]))) > FEW_VALUES]


def codes_of(data: RankingData, column: int) -> np.ndarray:
    return np.fmax(data.features[:, column], -1).astype(np.int32)


class History:
    """The training queries in order, with any that are `held` out last. They and `valid` say which columns help."""

    def __init__(self, own: Source, held: np.ndarray | None, valid: "Outcomes | None", seed: int) -> None:
        self._own, self._valid, self._held = own, valid, np.zeros(len(own.units), bool) if held is None else held
        turns = np.random.default_rng(seed).permutation(len(own.units))[own.units]
        times = np.zeros(len(turns), int) if own.times is None else np.unique(own.times, return_inverse=True)[1]
        keys = times if times.max() >= _LEAST_TIMES else times * len(turns) + turns
        self._turns = np.where(self._held, keys.max() + 1, keys)

    def statistic(self, column: int) -> Statistic | None:
        """None if the column does not help."""
        own, names, feature, least = self._own, self._own.schema.names, None, _LEAST_EVIDENCE
        size, constant = len(own.schema.categories[names[column]]), own.varies(column).mean() < _MOSTLY_CONSTANT
        if constant and own.only_ranks:  # Such as a user. It can only change what a feature is worth.
            feature, least = self._most_personal_feature(own.first_codes(column), size), _LEAST_EVIDENCE_OF_BEST
            if feature is None:
                return None
            found = _taste(own, column, feature).running(self._held, self._turns, size)
        else:
            found = own.mean_labels(column, constant, self._held, self._turns, size)
        if found is None:
            return None
        later = found.agreement[self._held].sum()
        if (valid := self._valid) is not None:
            other = valid.signal(column, constant) if feature is None else _taste(valid, column, feature)
            later = np.append(found.by_code, 0)[other.codes] @ other.residuals
        by_unit = np.bincount(own.units, found.agreement)
        if later < 0 or by_unit.sum() <= least * np.sqrt(by_unit @ by_unit):
            return None
        if feature is None:
            return Statistic("mean label", found.by_code, found.means)
        return Statistic(f"taste for {names[feature]}", found.by_code, own.per_row(found.means))

    def _most_personal_feature(self, codes: np.ndarray, size: int) -> int | None:
        """The feature whose correlation with the label differs most between the ids."""
        queries, schema = np.flatnonzero(~self._held & (codes >= 0)), self._own.schema
        members = sparse.csr_matrix((np.ones(len(queries)), (codes[queries], queries)), (size, len(codes)))
        counts, best, most = np.bincount(codes[queries], minlength=size).clip(1), None, 0.0
        for feature in sorted(set(range(len(schema.names))) - set(schema.categorical)):
            correlations = _centred(self._own.correlation(feature))
            between = ((members @ correlations) ** 2 / counts).sum() / (correlations[queries] ** 2).sum().clip(1e-9)
            best, most = (feature, between) if between > most else (best, most)
        return best


def _centred(correlations: np.ndarray) -> np.ndarray:
    return (correlations - correlations.mean()).astype(np.float32)


def _taste(source: Source, column: int, feature: int) -> Signal:
    values = _centred(source.correlation(feature)).astype(np.float64)
    return Signal(source.first_codes(column), values, np.ones(len(values)), np.arange(len(values) + 1))


class Outcomes:
    """A dataset's labels, less what its queries and the rows' exposure would lead one to expect.

    For a part of a table, `levels` is the mean of `Outcomes.levels` over all the table's rows.
    """

    def __init__(self, loss: Loss | None, data: RankingData, levels: np.ndarray | None = None) -> None:
        self.data, self._calibrated, self._levels = data, loss is not None and loss.calibrated, levels
        self.only_ranks = loss is None or loss.compares_rows
        targets, weights = data.targets, data.targets.weights()
        self.schema, self.times = data.schema, targets.query_times
        self._weights = 1.0 if weights is None else weights / (weights.mean() if levels is None else levels[0])
        # As under the loss: a row that was less often seen, or more often drawn as a negative, is expected to win less.
        self._exposure = np.ones(len(data.labels)) * targets.side.get("propensity", 1)
        self._exposure /= targets.side.get("sampling_probability", 1)
        self._correlations: dict[int, np.ndarray] = {}

    @property
    def units(self) -> np.ndarray:
        return self.data.units

    def levels(self) -> np.ndarray:
        """The mean weight, exposure, weighted label and weighted exposure."""
        given = self.data.targets.weights()
        weights = np.ones(len(self._exposure)) if given is None else given.astype(np.float64)
        return np.array(
            [one.mean() for one in (weights, self._exposure, weights * self.data.labels, weights * self._exposure)]
        )

    @cached_property
    def _within_queries(self) -> tuple[np.ndarray, np.ndarray]:
        targets = self.data.targets
        counts = self._exposure / _query_means(targets, self._exposure)
        labels = targets.labels.astype(np.float64)
        return (labels - counts * _query_means(targets, labels)) * self._weights, counts * self._weights

    @cached_property
    def _across_queries(self) -> tuple[np.ndarray, np.ndarray]:
        labels, levels = self.data.labels.astype(np.float64) * self._weights, self._levels
        counts = self._exposure / (self._exposure.mean() if levels is None else levels[1]) * self._weights
        rate = labels.sum() / counts.sum() if levels is None else levels[2] / levels[3] * levels[1]
        return labels - counts * rate, counts

    def varies(self, column: int) -> np.ndarray:
        return self.data.targets.varies(codes_of(self.data, column))

    def first_codes(self, column: int) -> np.ndarray:
        return codes_of(self.data, column)[self.data.offsets[:-1]]

    def per_row(self, values: np.ndarray) -> np.ndarray:
        return self.data.targets.per_row(values)

    def correlation(self, feature: int) -> np.ndarray:
        if feature not in self._correlations:
            values = np.require(self.data.features[:, feature], np.float32, ["C", "W"])
            self._correlations[feature] = found = np.empty(len(self.data.group))
            correlate(values, self._within_queries[0], self.data.offsets, found)
        return self._correlations[feature]

    def signal(self, column: int, constant: bool) -> Signal:
        residuals, counts = self._across_queries if constant or self._calibrated else self._within_queries
        return Signal(codes_of(self.data, column), residuals, counts, self.data.offsets)

    def mean_labels(
        self, column: int, constant: bool, held: np.ndarray, turns: np.ndarray, size: int
    ) -> Running | None:
        return self.signal(column, constant).running(held, turns, size)


def _query_means(targets: Targets, values: np.ndarray) -> np.ndarray:
    return targets.per_row(targets.per_query(np.add, values) / targets.sizes)


def prior_weight(sums: np.ndarray, sizes: np.ndarray, squares: float, entries: int) -> float | None:
    """From the variance within ids over that between them. None if they differ by no more than chance."""
    ids, total = np.count_nonzero(sizes), sizes.sum()
    if not 1 < ids < entries:
        return None
    explained = (sums**2 / sizes.clip(1e-300)).sum()
    within = (squares - explained) / (entries - ids)
    between = (explained - sums.sum() ** 2 / total - (ids - 1) * within) / (total - sizes @ sizes / total)
    return _SHRINKAGE * max(within / between, 0.1) if between > 0 else None
