"""How the presets of both hosts follow the data's size. docs/quality.md tells how they were chosen."""

import math
from typing import NamedTuple

from gbrank.core.checks import check_count

_ROWS_PER_QUERY = 30  # Assumed where only rows are known.
_USUAL_QUERIES = 2000
USUAL_LENGTH = 400  # A run on few queries that outlasts this has signal to spare, and needs less randomness.


def query_count(n_rows: int | None, n_queries: int | None) -> float:
    for name, count in (("n_rows", n_rows), ("n_queries", n_queries)):
        if count is not None:
            check_count(name, count, 1, 2**63)
    return n_queries or (n_rows / _ROWS_PER_QUERY if n_rows else _USUAL_QUERIES)


def depth_for(queries: float) -> int:
    """A query's rows share much of their noise, so it is queries that pay for depth: 2 at 50 of them, 5 at 2,000."""
    return min(max(round(math.log(queries, 3.5) - 1), 2), 6 if queries < 100_000 else 7)


def is_large(queries: float) -> bool:
    """With this much data, randomised splits underfit, and a higher learning rate saves time at little cost."""
    return queries >= 4_000


class Schedule(NamedTuple):
    min_trees: int
    patience: int


GOING_ON = Schedule(20, 30)  # For trees on top of an earlier model's, which have done the slow part.


def schedule_for(queries: float) -> Schedule:
    """Few queries need many small steps, and give a noisy curve. They can afford the time."""
    return Schedule(130, 30) if is_large(queries) else Schedule(USUAL_LENGTH, 100)


def is_tiny(n_rows: int | None) -> bool:
    """Whether a host's usual limits on a leaf's size would forbid most splits."""
    return n_rows is not None and n_rows < 1000
