"""Losses from a user's own functions, compiled into the drivers that the built-in losses use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from gbrank.core.targets import Targets
from gbrank.losses.base import Loss
from gbrank.losses.drivers import pairs
from gbrank.losses.drivers.label_pairs import label_order, over_label_pairs, win_weight
from gbrank.losses.drivers.pairs import all_below, lay_out_by_rank, over_pairs, write_back
from gbrank.losses.drivers.queries import Batch, Kernel, Query, as_floats, column, over_queries
from gbrank.simd.jit import Compiled, jit, user_entry
from gbrank.simd.lanes import Vector, counting, floats
from gbrank.simd.memory import load

_PAIR_HELP = (
    "Pair functions get arrays of pairs. They can use arithmetic, comparisons, & and |, and NumPy's where, maximum, "
    "minimum, abs, sqrt, exp, log, log1p and tanh. Write np.where in place of `if`. A term returns (slope, curvature)."
)
_QUERY_HELP = "It must be NumPy code that Numba can compile, and return two arrays: the gradient and the Hessian."


@dataclass(frozen=True)
class PairLoss(Loss):
    """The sum over pairs with different labels of weight x term.

    - `term(margin)` returns the first and second derivative in margin = winner's score - loser's. The default is BPR's.
    - `weight(winner_label, loser_label, winner_rank, loser_rank)` is 0 or more, with ranks from 1 by current score.
      The default is 1.
    """

    term: Callable[..., Any] | None = None
    weight: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        for name, function in vars(self).items():
            if function is not None:
                _check_function(name, function)

    def kernel(self, targets: Targets) -> Kernel:
        if self.weight is not None and targets.propensity is not None:
            raise ValueError("A PairLoss with its own weight cannot use propensity=.")
        pairs.check_pair_count(targets, None, "Split the query, or sample its rows.")
        params = label_order(targets, None) if self.weight is None else as_floats(targets.labels)
        compiled = _pair_entry(self.term, self.weight)
        return Kernel(compiled, params, pairs.PAIR_COLUMNS, targets.longest, targets.varies(targets.labels))


@dataclass(frozen=True)
class QueryLoss(Loss):
    """`function(scores, labels)` returns the gradient and the Hessian of one query's rows."""

    side_data = ()

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        _check_function("function", self.function)

    @property
    def compares_rows(self) -> bool:
        return False

    def kernel(self, targets: Targets) -> Kernel:
        return Kernel(_query_entry(self.function), targets.labels)


def _check_function(name: str, function: Any) -> None:
    if not hasattr(function, "__code__"):
        raise TypeError(f"{name} must be a Python function, got {function!r}.")


def _compiled(function: Any, allocates: bool = False) -> Compiled:
    return jit(getattr(function, "py_func", function), allocates=allocates)


def _entry_for(kernel: Compiled, advice: str) -> Compiled:
    @user_entry
    def queries(params: Any, batch: Batch, counter: np.ndarray, work: np.ndarray) -> bool:
        return over_queries(kernel, params, batch, counter, work)

    def explained(*arguments: Any) -> bool:
        try:
            return queries(*arguments)
        except NumbaError as error:
            raise TypeError(f"The loss's function did not compile. {advice}") from error

    return explained


@lru_cache(maxsize=64)
def _pair_entry(user_term: Any, user_weight: Any) -> Compiled:
    term = pairs.logistic_term if user_term is None else _compiled(user_term)
    kernel = _by_label(term) if user_weight is None else _by_rank(term, _compiled(user_weight))
    return _entry_for(kernel, _PAIR_HELP)


def _by_label(term: Compiled) -> Compiled:
    @jit
    def pair(rows: Any, query: Query, a: int, b: int, gap: Vector) -> pairs.Term:
        slope, curvature = term(gap)
        return win_weight(query, a), floats(slope), floats(curvature)

    return jit(lambda rows, query: over_label_pairs(pair, rows, query))


def _by_rank(term: Compiled, weight: Compiled) -> Compiled:
    @jit
    def pair(labels: Any, query: Query, a: int, b: int, gap: Vector) -> pairs.Term:
        own, other, own_rank, other_rank = floats(labels[a]), load(labels, b), floats(a + 1), floats(counting(b + 1))
        wins = own > other
        ranks = np.where(wins, own_rank, other_rank), np.where(wins, other_rank, own_rank)
        size = floats(weight(np.maximum(own, other), np.minimum(own, other), ranks[0], ranks[1]))
        size = np.where(size >= 0.0, size, np.inf)  # Makes a negative or missing weight an error, not a reversed pair.
        slope, curvature = term(np.where(wins, gap, -gap))
        return np.where(own == other, 0.0, np.where(wins, size, -size)), floats(slope), floats(curvature)

    @jit
    def kernel(labels: np.ndarray, query: Query) -> None:
        lay_out_by_rank(query, labels)
        over_pairs(pair, all_below, column(query, pairs.VALUES), query, query.n - 1)
        write_back(query, 1.0)

    return kernel


@lru_cache(maxsize=64)
def _query_entry(user_function: Any) -> Compiled:
    function = _compiled(user_function, allocates=True)

    def one_query(all_labels: np.ndarray, query: Query) -> None:
        scores, labels = np.empty(query.n), np.empty(query.n)  # Copies, which the function may change freely.
        for row in range(query.n):
            scores[row], labels[row] = query.scores[row], all_labels[query.start + row]
        grad, hess = function(scores, labels)
        if len(grad) != query.n or len(hess) != query.n:
            raise ValueError("The loss's function must return a gradient and a Hessian for each row of the query.")
        for row in range(query.n):
            query.grad[row], query.hess[row] = grad[row], hess[row]

    return _entry_for(jit(one_query, allocates=True), _QUERY_HELP)
