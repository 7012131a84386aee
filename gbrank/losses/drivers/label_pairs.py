"""The pairs of a loss whose weights do not depend on ranks. Their layout is found once for each dataset."""

from typing import NamedTuple

import numpy as np

from gbrank.core.best_order import best_order
from gbrank.core.targets import Targets
from gbrank.losses.drivers.pairs import ORDER, SCORES, VALUES, over_pairs, write_back
from gbrank.losses.drivers.queries import NO_VALUES, Query, as_floats, column
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lanes import LANES, Vector, floats
from gbrank.simd.memory import as_doubles, as_ints, at
from gbrank.simd.noise import scramble


class LabelOrder(NamedTuple):
    """Each query's rows by falling label, so that a row meets only those that it should beat."""

    order: np.ndarray
    first_loser: np.ndarray
    win_weights: np.ndarray
    blocks: int  # A row meets at most this many blocks of losers, evenly spaced from a random start.


def label_order(targets: Targets, max_pairs_per_row: int | None) -> LabelOrder:
    starts = targets.per_row(targets.offsets[:-1])
    order = best_order(targets, targets.labels)
    labels = targets.labels[order + starts]
    closes_run = np.append(labels[1:] != labels[:-1], True)
    closes_run[targets.offsets[1:] - 1] = True
    run_ends = np.flatnonzero(closes_run) + 1
    first_loser = (np.repeat(run_ends, np.diff(run_ends, prepend=0)) - starts).astype(np.int32)
    weights = NO_VALUES
    if targets.propensity is not None:
        weights = as_floats(targets.debiased(np.ones(len(order)))[order + starts])
    return LabelOrder(order, first_loser, weights, -(-int(max_pairs_per_row or 2**31) // LANES))


@driver
def over_label_pairs(pair: Compiled, rows: LabelOrder, query: Query) -> None:
    """Every pair with different labels. Row `a` is always the winner, and `pair` weighs it by `win_weight`."""
    over_pairs(pair, _losers, rows, query, _lay_out_by_label(rows, query))
    write_back(query, 1.0)


@jit
def _lay_out_by_label(rows: LabelOrder, query: Query) -> int:
    """Returns the number of rows that beat some other row."""
    order, scores, weights = as_ints(column(query, ORDER)), as_doubles(column(query, SCORES)), column(query, VALUES)
    stored, first_loser, winners = at(rows.order, query.start), at(rows.first_loser, query.start), 0
    for place in range(query.n):
        row = order[place] = stored[place]
        scores[place] = query.scores[row]
        winners += first_loser[place] < query.n
    for a in range(winners):
        weights[a] = _spacing(rows, query, first_loser[a])
        if len(rows.win_weights):
            weights[a] *= rows.win_weights[query.start + a]
    return winners


@jit
def _spacing(rows: LabelOrder, query: Query, first: int) -> int:
    blocks = (query.n - 1) // LANES - first // LANES + 1
    return 1 if blocks <= rows.blocks else (blocks - 1) // rows.blocks + 1


@jit
def _losers(rows: LabelOrder, query: Query, a: int) -> tuple[int, int, int]:
    first = at(rows.first_loser, query.start)[a]
    spacing = _spacing(rows, query, first)
    skipped = scramble(query.seed, a) % spacing if spacing > 1 else 0
    return first, (first & -LANES) + skipped * LANES, spacing * LANES


@jit
def win_weight(query: Query, a: int) -> Vector:
    return floats(column(query, VALUES)[a])
