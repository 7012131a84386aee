import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit

from gbrank.simd.lane_sort import BLOCK, network, sort_group
from gbrank.simd.lanes import LANES
from gbrank.simd.memory import at
from gbrank.simd.ranking import Ranked, rank_rows
from gbrank.simd.scratch import carve, column_stride, columns


@njit
def _rank(scores, order, ranked, scratch, stride):
    into = carve(Ranked, scratch, stride)
    rank_rows(at(scores, 0), len(scores), into)
    for rank in range(len(scores)):
        order[rank], ranked[rank] = into.order[rank], into.scores[rank]


@njit
def _sort(keys, first, stop, steps):
    sort_group(at(keys, 0), first, stop, steps)


def assert_ranks_as_numpy(scores):
    stride = column_stride(len(scores))
    order, ranked = np.empty(stride, np.int32), np.empty(stride)
    _rank(scores, order, ranked, np.empty(columns(Ranked) * stride, np.float32), stride)
    np.testing.assert_array_equal(order[: len(scores)], np.argsort(-scores, kind="stable"))
    np.testing.assert_array_equal(ranked[: len(scores)], np.sort(scores)[::-1])


@pytest.mark.parametrize("n", [1, 2, 15, 16, 17, 33, 255, 256, 257, 1000, 70_000])
@pytest.mark.parametrize("kind", ["normal", "tied", "nearly tied", "outlier", "huge", "tiny"])
def test_ranking_is_exact_and_stable(n, kind):
    draw = np.random.default_rng(n).normal(size=n)
    scores = {
        "normal": draw,
        "tied": draw.round(),
        "nearly tied": draw.round() + 1e-12 * draw,
        "outlier": np.r_[1e30, draw[1:]],
        "huge": 1.7e308 * np.tanh(draw),
        "tiny": 1e-320 * draw,
    }
    assert_ranks_as_numpy(scores[kind])


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=300))
def test_ranking_of_any_finite_floats(scores):
    assert_ranks_as_numpy(np.array(scores))


@pytest.mark.parametrize("group", [1, 2, 3, 4, 5, 6, 7, 8, 13])
def test_every_lane_is_sorted_and_keeps_its_best(group):
    for blocks in range(1, 2 * group + 1):
        keys = np.random.default_rng(blocks).integers(-(2**31), 2**31, (blocks * BLOCK, LANES), np.int32)
        expected = np.sort(keys, axis=0)[::-1]
        _sort(keys.ravel(), 0, min(blocks, group), network(group))
        if blocks > group:
            _sort(keys.ravel(), group, blocks, network(group))
        np.testing.assert_array_equal(keys[: group * BLOCK], expected[: group * BLOCK])
