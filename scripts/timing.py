"""What the benchmarks share: synthetic shapes, and the time of a boosting round."""

import statistics
import time
from collections.abc import Callable

import gbrank

SHAPES = {"short": (4, 24), "web": (60, 180), "long": (500, 2500)}
THREADS = 2


def shaped(shape: str, rows: int, features: int) -> gbrank.RankingData:
    low, high = SHAPES[shape]
    return gbrank.synthetic(max(2 * rows // (low + high), 1), (low, high), features)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def round_times(
    trainers: dict[str, Callable[[int], object]], repeats: int = 5, budget: float = 0.25
) -> dict[str, float]:
    """Seconds a round: the median slope between a short and a long run, so that set-up cancels.

    The trainers take turns, so that a slow spell of the machine falls on all of them.
    """
    extra, slopes = {}, {name: [] for name in trainers}
    for name, train in trainers.items():
        train(2)
        extra[name] = int(min(max(budget / (seconds(lambda: train(4)) / 4), 8), 400))  # noqa: B023
    for _ in range(repeats):
        for name, train in trainers.items():
            short, long = (seconds(lambda: train(rounds)) for rounds in (2, 2 + extra[name]))  # noqa: B023
            slopes[name].append((long - short) / extra[name])
    return {name: statistics.median(values) for name, values in slopes.items()}


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |", flush=True)
