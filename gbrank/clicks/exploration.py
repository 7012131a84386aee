"""Drawing slates at random from scores, so that every item has some chance of being seen."""

from typing import Any, NamedTuple

import numpy as np

from gbrank.clicks.exposure import epsilon_greedy_exposure, plackett_luce_exposure
from gbrank.core.best_order import best_order
from gbrank.core.checks import as_numbers, check_count, check_positive
from gbrank.core.query_ids import Grouping
from gbrank.core.roles import as_role
from gbrank.core.targets import Targets

MAX_SLATE = 100
MAX_CANDIDATES = 100_000
_LEAST_CHANCE = 1e-12  # Plackett-Luce can show any item, and `propensity=` takes no 0.


class Slates(NamedTuple):
    """One entry for each candidate, in the caller's order.

    `position` starts at 1, and is 0 for a candidate that is not shown. `propensity` is the candidate's chance of being
    shown and examined, over all the slates that could have been drawn. To train on it, log every candidate: one that
    was not shown has no click.
    """

    position: np.ndarray
    propensity: np.ndarray

    @property
    def shown(self) -> np.ndarray:
        return self.position > 0


def plackett_luce(
    scores: Any, qid: Any, size: int = 10, *, temperature: float = 1.0, examination: Any = None, seed: Any = None
) -> Slates:
    """Fill each position with one of the remaining items, at odds exp(score / temperature).

    `examination` holds the chance that each of the `size` positions is looked at; by default they all are.
    """
    check_positive("temperature", temperature)
    grouping, targets, looks = _prepare(scores, qid, size, examination)
    logits = (targets.labels - targets.per_row(targets.per_query(np.maximum, targets.labels))) / temperature
    logits = logits.clip(-1e9)  # So that the steps of the integral still register.
    ranks = _ranks(targets, logits + np.random.default_rng(seed).gumbel(size=len(logits)))
    return _slates(
        grouping,
        np.where(ranks < size, ranks + 1, 0),
        plackett_luce_exposure(logits, targets.offsets, looks).clip(_LEAST_CHANCE),
    )


def epsilon_greedy(
    scores: Any, qid: Any, size: int = 10, *, epsilon: float = 0.1, examination: Any = None, seed: Any = None
) -> Slates:
    """Fill each position with the best remaining item or, with chance `epsilon`, with any remaining one."""
    if not 0 <= epsilon <= 1:
        raise ValueError(f"epsilon must be from 0 to 1, got {epsilon!r}.")
    grouping, targets, looks = _prepare(scores, qid, size, examination)
    rng, ranks = np.random.default_rng(seed), _ranks(targets, targets.labels)
    starts, position = targets.offsets[:-1], np.zeros(len(ranks), np.int64)
    taken = np.empty((0, len(starts)), np.int64)  # The ranks that each query has used, rising.
    by_rank = best_order(targets, targets.labels)
    for slot in range(len(looks)):
        left = targets.sizes - slot
        pick = np.where(rng.random(len(left)) < epsilon, rng.integers(left.clip(1)), 0)
        for used in taken:  # From a place among the remaining items to a rank.
            pick += pick >= used
        taken, open_starts = np.sort(np.vstack([taken, pick]), axis=0), starts[left > 0]
        position[open_starts + by_rank[open_starts + pick[left > 0]]] = slot + 1
    sizes, size_codes = np.unique(targets.sizes, return_inverse=True)
    by_size = np.array([epsilon_greedy_exposure(n, epsilon, looks) for n in sizes])
    return _slates(grouping, position, by_size[targets.per_row(size_codes), ranks.clip(0, size)])


def _prepare(scores: Any, qid: Any, size: int, examination: Any) -> tuple[Grouping, Targets, np.ndarray]:
    check_count("size", size, 1, MAX_SLATE)
    scores = as_numbers(scores, "scores").astype(np.float64)
    if callable(examination):
        examination = examination(np.arange(1, size + 1))
    looks = (
        np.ones(size) if examination is None else as_role("propensity", examination, "examination", size, "position")
    )
    grouping = Grouping.of(qid, len(scores))
    check_count("A query's number of candidates", grouping.sizes.max(), 1, MAX_CANDIDATES)
    return grouping, grouping.targets(scores), looks.astype(np.float64)


def _ranks(targets: Targets, values: np.ndarray) -> np.ndarray:
    starts, ranks = targets.per_row(targets.offsets[:-1]), np.empty(len(values), np.int64)
    ranks[starts + best_order(targets, values)] = np.arange(len(values)) - starts
    return ranks


def _slates(grouping: Grouping, position: np.ndarray, exposure: np.ndarray) -> Slates:
    return Slates(grouping.ungrouped(position), grouping.ungrouped(exposure.clip(0, 1)))
