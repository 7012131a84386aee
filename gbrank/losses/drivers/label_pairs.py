"""The pairs of a loss whose weights do not depend on ranks. Their layout is found once for each dataset."""

from typing import Any, NamedTuple

import numpy as np

from gbrank.core.best_order import best_order
from gbrank.core.targets import Targets
from gbrank.losses.drivers.pairs import PairScratch, Term, over_pairs, write_back
from gbrank.losses.drivers.queries import NO_VALUES, Kernel, Query, as_floats
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lanes import LANES, Vector, floats
from gbrank.simd.memory import at
from gbrank.simd.noise import scramble
from gbrank.simd.scratch import carve


class LabelOrder(NamedTuple):
    """Each query's rows by falling label, so that a row meets only those that it should beat."""

    options: Any
    order: np.ndarray
    first_loser: np.ndarray
    win_weights: np.ndarray
    blocks: int  # A row meets at most this many blocks of losers, evenly spaced from a random start.


def label_pairs(
    pair: Compiled, targets: Targets, options: Any = (), max_pairs_per_row: int | None = None, seed: int = 0
) -> Kernel:
    """Every pair with different labels. `pair(options, margin)` gives the term's two derivatives."""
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
    rows = LabelOrder(options, order, first_loser, weights, -(-int(max_pairs_per_row or 2**31) // LANES))
    return Kernel(pair, rows, PairScratch, seed=int(seed), alone=_query)


@driver
def _query(pair: Compiled, rows: LabelOrder, query: Query) -> None:
    laid_out = carve(PairScratch, query.work, query.stride)
    over_pairs(_meet, _losers, pair, rows, laid_out, query, _lay_out_by_label(rows, laid_out, query))
    write_back(laid_out, query, 1.0)


@driver
def _meet(pair: Compiled, rows: LabelOrder, laid_out: PairScratch, a: int, b: int, gap: Vector) -> Term:
    slope, curvature = pair(rows.options, gap)
    return floats(laid_out.values[a]), floats(slope), floats(curvature)


@jit
def _lay_out_by_label(rows: LabelOrder, laid_out: PairScratch, query: Query) -> int:
    """Returns the number of rows that beat some other row."""
    order, scores, weights = laid_out.ranked.order, laid_out.ranked.scores, laid_out.values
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
