"""Losses from a user's own functions, compiled into the drivers that the built-in losses use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from gbrank.core.targets import Targets
from gbrank.losses.base import Loss
from gbrank.losses.drivers import pairs
from gbrank.losses.drivers.label_pairs import label_pairs
from gbrank.losses.drivers.pairs import PairScratch, all_below, lay_out_by_rank, over_pairs, write_back
from gbrank.losses.drivers.queries import Kernel, Query, as_floats
from gbrank.simd.jit import Compiled, jit, user_entry
from gbrank.simd.lanes import Vector, counting, floats
from gbrank.simd.memory import load
from gbrank.simd.scratch import carve

_PAIR_HELP = (
    "Pair functions get arrays of pairs. They can use arithmetic, comparisons, & and |, and NumPy's where, maximum, "
    "minimum, abs, sqrt, exp, log, log1p and tanh. Write np.where in place of `if`. A term returns (slope, curvature)."
)
_QUERY_HELP = "It must be NumPy code that Numba can compile, and return two arrays: the gradient and the Hessian."


@dataclass(frozen=True)
class PairLoss(Loss):
    """Your own pair loss: the sum of weight x term over the pairs with different labels.

    Both functions are compiled, and get arrays of pairs. They can use arithmetic, comparisons, & and |, and NumPy's
    where, maximum, minimum, abs, sqrt, exp, log, log1p and tanh.

    Parameters
    ----------
    term : callable, optional
        `term(margin)` returns the first and second derivative in the winner's score less the loser's. The default is
        BPR's.
    weight : callable, optional
        `weight(winner_label, loser_label, winner_rank, loser_rank)` returns 0 or more. Ranks count from 1, by the
        current scores. The default is 1.

    Examples
    --------
    >>> import gbrank
    >>> import numpy as np
    >>> def exponential(margin):
    ...     return -np.exp(-margin), np.exp(-margin)
    >>> loss = gbrank.PairLoss(term=exponential)
    >>> grad, hess = loss.grad_hess([0.0, 0.0], [1, 0], group=[2])
    >>> print(grad.round(3), hess.round(3))
    [-1.  1.] [1. 1.]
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
        formula = _pair_formula(self.term, self.weight)
        if self.weight is None:
            return label_pairs(formula, targets)._replace(compiler=_pair_entry)
        return Kernel(formula, as_floats(targets.labels), PairScratch, compiler=_pair_entry)


@dataclass(frozen=True)
class QueryLoss(Loss):
    """Your own loss, as a function of one query.

    Parameters
    ----------
    function : callable
        `function(scores, labels)` returns two arrays: the gradient and the Hessian of the query's rows. It must be
        NumPy code that Numba can compile.

    Examples
    --------
    >>> import gbrank
    >>> import numpy as np
    >>> def squares(scores, labels):
    ...     return scores - labels, np.ones_like(scores)
    >>> loss = gbrank.QueryLoss(squares)
    >>> grad, hess = loss.grad_hess([0.0, 0.0], [1, 0], group=[2])
    >>> print(grad.round(3), hess.round(3))
    [-1.  0.] [1. 1.]
    """

    side_data = ()

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        _check_function("function", self.function)

    @property
    def compares_rows(self) -> bool:
        return False

    def kernel(self, targets: Targets) -> Kernel:
        return Kernel(_query_formula(self.function), targets.labels, compiler=_query_entry)


def _check_function(name: str, function: Any) -> None:
    if not hasattr(function, "__code__"):
        raise TypeError(f"{name} must be a Python function, got {function!r}.")


def _compiled(function: Any, allocates: bool = False) -> Compiled:
    return jit(getattr(function, "py_func", function), allocates=allocates)


def _explained_entry(advice: str, function: Compiled) -> Compiled:
    queries = user_entry(function)

    def explained(*arguments: Any) -> bool:
        try:
            return queries(*arguments)
        except NumbaError as error:
            raise TypeError(f"The loss's function did not compile. {advice}") from error

    return explained


_pair_entry, _query_entry = partial(_explained_entry, _PAIR_HELP), partial(_explained_entry, _QUERY_HELP)


@lru_cache(maxsize=64)
def _pair_formula(user_term: Any, user_weight: Any) -> Compiled:
    term = pairs.logistic_term if user_term is None else _compiled(user_term)
    return jit(lambda options, pair: term(pair.gap)) if user_weight is None else _by_rank(term, _compiled(user_weight))


def _by_rank(term: Compiled, weight: Compiled) -> Compiled:
    @jit
    def meet(formula: None, params: None, rows: PairScratch, a: int, b: int, gap: Vector) -> pairs.Term:
        own, other = floats(rows.values[a]), load(rows.values, b)
        own_rank, other_rank = floats(a + 1), floats(counting(b + 1))
        wins = own > other
        ranks = np.where(wins, own_rank, other_rank), np.where(wins, other_rank, own_rank)
        size = floats(weight(np.maximum(own, other), np.minimum(own, other), ranks[0], ranks[1]))
        size = np.where(size >= 0.0, size, np.inf)  # Makes a negative or missing weight an error, not a reversed pair.
        slope, curvature = term(np.where(wins, gap, -gap))
        return np.where(own == other, 0.0, np.where(wins, size, -size)), floats(slope), floats(curvature)

    @jit
    def kernel(labels: np.ndarray, query: Query) -> None:
        rows = carve(PairScratch, query.work, query.stride)
        lay_out_by_rank(rows, query, labels)
        over_pairs(meet, all_below, None, None, rows, query, query.n - 1)
        write_back(rows, query, 1.0)

    return kernel


@lru_cache(maxsize=64)
def _query_formula(user_function: Any) -> Compiled:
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

    return jit(one_query, allocates=True)
