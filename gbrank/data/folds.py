"""Folds of whole queries."""

from typing import Any

import numpy as np

from gbrank.core.checks import check_count
from gbrank.core.query_ids import Grouping


def split_units(offsets: np.ndarray, split_by: Any) -> np.ndarray:
    """A code for each query, shared by the queries that must stay on one side of a split."""
    if split_by is None:
        return np.arange(len(offsets) - 1)
    keys = Grouping.of(split_by, int(offsets[-1]), "split_by")
    codes, starts = keys.codes(), offsets[:-1]
    mixed = np.flatnonzero(codes != np.repeat(codes[starts], np.diff(offsets)))
    if len(mixed):
        first, other = keys.ids[codes[[mixed[0] - 1, mixed[0]]]].tolist()
        raise ValueError(f"split_by must be the same in all rows of a query, but one holds {first!r} and {other!r}.")
    return codes[starts]


def query_folds(units: np.ndarray, n_folds: int, seed: int, useful: np.ndarray | None = None) -> np.ndarray:
    """Each query's fold. Units with a `useful` query are dealt out first, so that every fold gets its share."""
    check_count("The number of folds", n_folds, 2)
    places = _places(units, seed, useful)
    if (count := places.max() + 1) < n_folds:
        raise ValueError(f"{n_folds} folds need at least {n_folds} queries or split_by keys, but there are {count}.")
    return places % n_folds


def held_out(units: np.ndarray, fraction: float, seed: int, useful: np.ndarray) -> np.ndarray:
    """A mask of about `fraction` of the units, and of the useful ones. It holds at least one of those."""
    places = _places(units, seed, useful)
    return np.ceil((places + 1) * fraction) > np.ceil(places * fraction)


def latest(query_times: np.ndarray, fraction: float, useful: np.ndarray) -> np.ndarray | None:
    """A mask of the latest queries, with about `fraction` of the useful ones.

    Queries of one time stay together, and each side gets a useful one. None where that cannot be done.
    """
    times, earlier = _useful_times(query_times, useful)
    if len(times) < 2:
        return None
    return query_times >= times[1 + np.argmin(abs(earlier[1:] - (1 - fraction)))]


def time_blocks(query_times: np.ndarray, count: int, useful: np.ndarray) -> np.ndarray:
    """Each query's block, from the earliest on. Blocks share out the useful queries, and never part equal times."""
    times, earlier = _useful_times(query_times, useful)
    if len(times) < count:
        raise ValueError(
            f"Testing in time order needs {count} blocks of queries here, but the queries whose labels differ have "
            f"only {len(times)} distinct times. Give finer times, fewer folds or a later file as data.test."
        )
    starts = [0]
    for left in range(
        count - 1, 0, -1
    ):  # Each block takes its share of what remains, and leaves a time for the others.
        first, done = starts[-1] + 1, earlier[starts[-1]]
        starts.append(
            first + int(np.argmin(abs(earlier[first : len(times) - left + 1] - done - (1 - done) / (left + 1))))
        )
    return np.searchsorted(times[starts[1:]], query_times, side="right")


def _useful_times(query_times: np.ndarray, useful: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times of the useful queries, and the share of those queries that lies before each."""
    times, counts = np.unique(query_times[useful], return_counts=True)
    return times, (np.cumsum(counts) - counts) / max(counts.sum(), 1)


def _places(units: np.ndarray, seed: int, useful: np.ndarray | None) -> np.ndarray:
    """For each query, its unit's place in a random order that starts with the useful units."""
    _, units = np.unique(units, return_inverse=True)
    order = np.random.default_rng(seed).permutation(units.max() + 1)
    if useful is not None:
        order = order[np.argsort(np.bincount(units, useful)[order] == 0, kind="stable")]
    return np.argsort(order)[units]


def row_folds(offsets: np.ndarray, n_folds: int, split_by: Any, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """(training rows, held-out rows) for each fold."""
    folds = np.repeat(query_folds(split_units(offsets, split_by), n_folds, seed), np.diff(offsets))
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(n_folds)]
