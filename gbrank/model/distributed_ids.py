"""The outcomes behind the statistics of ids, on a cluster. Rows stay on the workers."""

from operator import getitem
from typing import Any

import numpy as np

from gbrank.data.schema import Schema
from gbrank.hosts.dask.partitions import Partitions
from gbrank.losses import Loss
from gbrank.model.ids import Outcomes, Running, Signal, prior_weight


class SpreadOutcomes:
    """A `Source` whose values for rows are futures, one for each partition."""

    def __init__(
        self, loss: Loss, parts: Partitions, schema: Schema, units: np.ndarray, times: np.ndarray | None
    ) -> None:
        self.schema, self.only_ranks, self.units, self.times = schema, loss.compares_rows, units, times
        levels = parts.mean(lambda data: Outcomes(loss, data).levels())
        self._parts, self._outcomes = parts, parts.changed(lambda data: Outcomes(loss, data, levels))

    def varies(self, column: int) -> np.ndarray:
        return self._parts.in_order(self._outcomes.each(lambda part: part.varies(column)))

    def first_codes(self, column: int) -> np.ndarray:
        return self._parts.in_order(self._outcomes.each(lambda part: part.first_codes(column)))

    def correlation(self, feature: int) -> np.ndarray:
        return self._parts.in_order(self._outcomes.each(lambda part: part.correlation(feature)))

    def per_row(self, values: np.ndarray) -> list[Any]:
        return self._outcomes.submit(Outcomes.per_row, self._parts.dealt(values))

    def mean_labels(
        self, column: int, constant: bool, held: np.ndarray, turns: np.ndarray, size: int
    ) -> Running | None:
        """Each worker takes every nth id, adds up its entries in order, and sends the means back."""
        parts, signals = self._parts, self._outcomes.changed(lambda part: part.signal(column, constant))
        moments = signals.each(lambda signal, own: signal.moments(own, size), parts.dealt(held))
        totals: list[Any] = [sum(values) for values in zip(*moments, strict=True)]
        if (prior := prior_weight(*totals)) is None:
            return None
        workers = list(dict.fromkeys(parts.workers))
        count = len(workers)
        shared_out = signals.changed(lambda signal, own: _shared_out(signal, own, count), parts.dealt(turns))
        added = Partitions(parts.client, _exchanged(shared_out, count), workers).changed(
            lambda pieces: _added_up(pieces, prior, size)
        )
        returned = _exchanged(added.changed(lambda both: both[1]), len(parts.futures))
        means = signals.submit(_put_back, returned)
        by_code = np.sum(added.each(lambda both: both[0]), axis=0)
        return Running(by_code, means, parts.in_order(signals.each(Signal.agreement, means)))


def _exchanged(lists: Partitions, count: int) -> list[list[Any]]:
    """For each of `count` places, the future of every list's item at that place."""
    return [lists.submit(getitem, [place] * len(lists.futures)) for place in range(count)]


def _shared_out(signal: Signal, turns: np.ndarray, count: int) -> list[list[np.ndarray]]:
    columns, owners = (*signal[:3], np.repeat(turns, np.diff(signal.offsets))), signal.codes % count
    return [[values[owners == owner] for values in columns] for owner in range(count)]


def _added_up(pieces: list[list[np.ndarray]], prior: float, size: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """The means of these ids, with 0 for the others, and those of each piece's entries."""
    codes, residuals, counts, turns = map(np.concatenate, zip(*pieces, strict=True))
    by_code, means = Signal(codes, residuals, counts, np.arange(len(codes) + 1)).in_order(turns, prior, size)
    return by_code, np.split(means, np.cumsum([len(piece[0]) for piece in pieces[:-1]], dtype=int))


def _put_back(signal: Signal, pieces: list[np.ndarray]) -> np.ndarray:
    means = np.empty(len(signal.codes), np.float32)
    means[np.argsort(signal.codes % len(pieces), kind="stable")] = np.concatenate(pieces)
    return means
