import numpy as np
import pytest

from gbrank.core.query_ids import Grouping


class OneHash(str):
    def __hash__(self):
        return 7


POOLS = {
    "integers": np.arange(-20, 20),
    "high bits alone": np.arange(-20, 20) << 57,
    "halves that cancel": np.arange(40) * (2**32 + 1),
    "past int64": np.uint64(2**64 - 1) - np.arange(40, dtype=np.uint64),
    "floats": np.array([0.0, -0.0, 0.5, -1.0, -2.0, 1e300, np.inf]),
    "flags": np.array([True, False]),
    "dates": np.arange(40).astype("datetime64[D]"),
    "fixed-width text": np.arange(40).astype(str),
    "mixed objects": np.fromiter([1, "1", b"1", (1,), -1, -2, 2**70, 2**70 + 1], object),
    "one hash": np.fromiter(map(OneHash, range(40)), object),
}


@pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)
@pytest.mark.parametrize("rows", [1, 2, 64, 1000])
def test_queries_are_those_that_a_dict_finds(pool, rows):
    ids = np.random.default_rng(rows).choice(pool, rows)
    expected = {}
    for row, id_ in enumerate(ids.tolist()):
        expected.setdefault(id_, []).append(row)

    grouping = Grouping.of(ids)

    assert grouping.ids.tolist() == list(expected)
    found = np.split(grouping.grouped(np.arange(rows)), np.cumsum(grouping.sizes)[:-1])
    assert [query.tolist() for query in found] == list(expected.values())
