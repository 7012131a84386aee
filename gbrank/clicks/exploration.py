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
    """Draw a slate for each query: fill each position with a remaining item, at odds exp(score / temperature).

    Parameters
    ----------
    scores : array
        Each candidate's score; a higher one is better.
    qid : array
        Each candidate's query id. A query may have up to 100,000 candidates, in any order.
    size : int, default 10
        The positions of a slate, up to 100.
    temperature : float, default 1.0
        Above 0. A higher one explores more.
    examination : array or callable, optional
        The chance that each of the `size` positions is looked at, or the result of `estimate_examination`. By default
        they all are.
    seed : int or numpy.random.Generator, optional
        For the draw. By default each call draws anew.

    Returns
    -------
    Slates
        For each candidate, its `position` from 1, or 0 if it is not `shown`; and its `propensity`, the chance of being
        shown and examined over all possible slates. To train on them, log every candidate, shown or not.

    Examples
    --------
    >>> import gbrank
    >>> slates = gbrank.plackett_luce([1.0, 0.0, 0.0], qid=[7, 7, 7], size=1, seed=0)
    >>> int(slates.shown.sum()), slates.propensity.round(2).tolist()
    (1, [0.58, 0.21, 0.21])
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
    """Draw a slate for each query: fill each position with the best remaining item or, by chance, with any of them.

    Parameters
    ----------
    scores : array
        Each candidate's score; a higher one is better.
    qid : array
        Each candidate's query id. A query may have up to 100,000 candidates, in any order.
    size : int, default 10
        The positions of a slate, up to 100.
    epsilon : float, default 0.1
        The chance, from 0 to 1, that a position is filled at random.
    examination : array or callable, optional
        The chance that each of the `size` positions is looked at, or the result of `estimate_examination`. By default
        they all are.
    seed : int or numpy.random.Generator, optional
        For the draw. By default each call draws anew.

    Returns
    -------
    Slates
        For each candidate, its `position` from 1, or 0 if it is not `shown`; and its `propensity`, the chance of being
        shown and examined over all possible slates. To train on them, log every candidate, shown or not.

    Examples
    --------
    >>> import gbrank
    >>> slates = gbrank.epsilon_greedy([0.2, 0.9, 0.4], qid=[7, 7, 7], size=1, epsilon=0.3, seed=0)
    >>> slates.position.tolist(), slates.propensity.round(2).tolist()
    ([0, 1, 0], [0.1, 0.8, 0.1])
    """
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
