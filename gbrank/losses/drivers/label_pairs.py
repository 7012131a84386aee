"""The pairs of a loss whose weights do not depend on ranks. Their layout is found once for each dataset."""

from typing import Any, NamedTuple

import numpy as np

from gbrank.core.best_order import best_order
from gbrank.core.targets import Targets
from gbrank.losses.drivers.pairs import Pair, PairScratch, Row, Term, over_pairs, write_back
from gbrank.losses.drivers.queries import NO_VALUES, Kernel, Query, as_floats
from gbrank.losses.drivers.swaps import DCG
from gbrank.simd.jit import Compiled, driver, jit
from gbrank.simd.lane_math import EXP_RANGE, exp
from gbrank.simd.lanes import LANES, Vector, floats
from gbrank.simd.memory import at, load, load_until, store
from gbrank.simd.noise import scramble
from gbrank.simd.ranking import score_range
from gbrank.simd.scratch import Floats, carve


class LabelOrder(NamedTuple):
    """Each query's rows by falling label, so that a row meets only those that it should beat."""

    options: Any
    order: np.ndarray
    first_loser: np.ndarray
    win_weights: np.ndarray
    blocks: int  # A row meets at most this many blocks of losers, evenly spaced from a random start.
    with_exps: bool


class _Scratch(NamedTuple):
    rows: PairScratch
    exps: Floats


class _Layout(NamedTuple):
    order: LabelOrder
    exps: Floats
    exps_fit: bool


def label_pairs(
    pair: Compiled,
    targets: Targets,
    options: Any = (),
    max_pairs_per_row: int | None = None,
    seed: int = 0,
    with_exps: bool = False,
) -> Kernel:
    """Every pair with different labels. `pair(options, Pair)` gives the term's two derivatives.

    Row a is the winner, and rows have no gain or discount. They have exps only `with_exps`.
    """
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
    rows = LabelOrder(options, order, first_loser, weights, -(-int(max_pairs_per_row or 2**31) // LANES), with_exps)
    return Kernel(pair, rows, _Scratch, seed=int(seed), alone=_query)


@driver
def _query(pair: Compiled, rows: LabelOrder, query: Query) -> None:
    own = carve(_Scratch, query.work, query.stride)
    winners = _lay_out_by_label(rows, own.rows, query)
    exps_fit = _write_exps(own, query) if rows.with_exps else False
    over_pairs(_meet, _losers, pair, _Layout(rows, own.exps, exps_fit), own.rows, query, winners)
    write_back(own.rows, query, 1.0)


@driver
def _meet(pair: Compiled, layout: _Layout, laid_out: PairScratch, a: int, b: int, gap: Vector) -> Term:
    none = floats(0.0)
    row_a, row_b = Row(none, none, floats(layout.exps[a])), Row(none, none, load(layout.exps, b))
    slope, curvature = pair(layout.order.options, Pair(row_a, row_b, gap, layout.exps_fit, DCG))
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
def _write_exps(own: _Scratch, query: Query) -> bool:
    """Returns whether they fit float32."""
    bottom, top = score_range(query.scores, query.n)
    for place in range(0, query.n, LANES):
        store(own.exps, place, exp(floats(load_until(own.rows.ranked.scores, place, query.n, top) - top)))
    return top - bottom < EXP_RANGE


@jit
def _spacing(rows: LabelOrder, query: Query, first: int) -> int:
    blocks = (query.n - 1) // LANES - first // LANES + 1
    return 1 if blocks <= rows.blocks else (blocks - 1) // rows.blocks + 1


@jit
def _losers(layout: _Layout, query: Query, a: int) -> tuple[int, int, int]:
    first = at(layout.order.first_loser, query.start)[a]
    spacing = _spacing(layout.order, query, first)
    skipped = scramble(query.seed, a) % spacing if spacing > 1 else 0
    return first, (first & -LANES) + skipped * LANES, spacing * LANES
