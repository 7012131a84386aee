"""What the benchmarks share: synthetic shapes, and the time of a boosting round."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import gbrank

SHAPES = {"short": (4, 24), "web": (60, 180), "long": (500, 2500)}
STUMP_SHAPES = {"tiny": (2, 12)} | SHAPES
THREADS = 2
Trainer = Callable[[int], object]  # Trains this many rounds.


def shaped(shape: str, rows: int, features: int) -> gbrank.RankingData:
    low, high = STUMP_SHAPES[shape]
    return gbrank.synthetic(max(2 * rows // (low + high), 1), (low, high), features)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def round_times(trainers: dict[str, Trainer], repeats: int = 5, rounds: int | None = None) -> dict[str, float]:
    """Seconds a round: the median slope between 2 rounds and `rounds` more, or a quarter of a second's worth.

    Set-up cancels in the slope. The trainers take turns, so that a slow spell of the machine falls on all of them.
    """
    extra, slopes = {}, {name: [] for name in trainers}
    for name, train in trainers.items():
        train(2)
        extra[name] = rounds or int(min(max(1 / seconds(partial(train, 4)), 8), 400))
    for _ in range(repeats):
        for name, train in trainers.items():
            short, long = seconds(partial(train, 2)), seconds(partial(train, 2 + extra[name]))
            slopes[name].append((long - short) / extra[name])
    return {name: statistics.median(values) for name, values in slopes.items()}


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |", flush=True)
