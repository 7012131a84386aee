"""From a Dask dataframe to datasets on the workers, with every query whole in one partition."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import polars as pl

from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.columns import Columns, Layout
from gbrank.data.readers.table import Table, from_table
from gbrank.data.schema import Schema


@dataclass(frozen=True)
class Partitions:
    """A table on a cluster. Arrays with a value for each of its queries are in the order of the queries' ids."""

    client: Any
    futures: list[Any]  # Of RankingData, or of what was made from it.
    workers: list[str]  # Where each one lies.

    def submit(self, work: Callable[..., Any], *per_part: Sequence[Any]) -> list[Any]:
        """The futures of `work(partition, ...)`, run where each partition lies."""
        parts = zip(self.workers, self.futures, *per_part, strict=True)
        return [self.client.submit(work, *arguments, workers=[worker], pure=False) for worker, *arguments in parts]

    def each(self, work: Callable[..., Any], *per_part: Sequence[Any]) -> list[Any]:
        return self.client.gather(self.submit(work, *per_part))

    def on(self, index: Any, work: Callable[..., Any]) -> Any:
        return self.client.submit(work, self.futures[index], workers=[self.workers[index]], pure=False).result()

    def changed(self, work: Callable[..., Any], *per_part: Sequence[Any]) -> "Partitions":
        return Partitions(self.client, self.submit(work, *per_part), self.workers)

    def without_empty(self) -> "Partitions":
        filled = self.each(lambda data: data is not None and len(data.labels) > 0)
        futures, workers = (list(itertools.compress(one, filled)) for one in (self.futures, self.workers))
        return Partitions(self.client, futures, workers)

    def mean(self, measure: Callable[[RankingData], Any]) -> Any:
        """Over all the rows, from each partition's mean."""
        means, rows = zip(*self.each(lambda data: (measure(data), len(data.labels))), strict=True)
        return np.average(means, axis=0, weights=rows)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        ids = self.each(lambda data: data.query_ids)
        return np.argsort(np.concatenate(ids), kind="stable"), np.cumsum([len(one) for one in ids[:-1]], dtype=int)

    def in_order(self, per_part: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(per_part)[self._layout[0]]

    def per_query(self, measure: Callable[[RankingData], Any]) -> np.ndarray:
        return self.in_order(self.each(measure))

    def dealt(self, per_query: np.ndarray) -> list[np.ndarray]:
        """Each partition's own values."""
        (order, starts), values = self._layout, np.empty_like(per_query)
        values[order] = per_query
        return np.split(values, starts)

    def take(self, queries: np.ndarray) -> "Partitions":
        return self.changed(RankingData.take, self.dealt(queries)).without_empty()

    def fetch(self, queries: np.ndarray) -> RankingData:
        """A few queries, brought to this process."""
        return RankingData.joined(self.client.gather(self.take(queries).futures))

    def by_worker(self, homes: list[str]) -> "Partitions":
        """One partition for each worker, joined from those whose home it is."""
        workers = list(dict.fromkeys(homes))
        shares = [[one for one, home in zip(self.futures, homes, strict=True) if home == worker] for worker in workers]
        return Partitions(self.client, shares, workers).changed(RankingData.joined)


def partition(client: Any, source: Any, columns: Columns) -> Partitions:
    """`source` is a Dask dataframe or the path of Parquet files."""
    frame = dd.read_parquet(str(source)) if isinstance(source, str | Path) else source
    if not isinstance(frame, dd.DataFrame):
        raise ValueError(f"Expected a Dask dataframe or the path of Parquet files, got {type(source).__name__}.")
    roles, features, categorical, more_labels = Layout.of(list(frame.columns), columns)
    if more_labels:
        raise ValueError(f"A cluster trains on one label, but label names {columns.label}.")
    if "position" in roles:
        raise ValueError(
            "position cannot be learned on a cluster: each worker would learn its own bias. Give propensity."
        )
    schema = _schema(frame, features, categorical)
    columns = dataclasses.replace(columns, **roles, features=features, drop=(), categorical=list(schema.categories))  # type: ignore[arg-type]
    workers = list(client.nthreads())
    if not workers:
        raise ValueError("The Dask cluster has no workers.")
    count = -(-frame.npartitions // len(workers)) * len(workers)
    frame = frame[list(dict.fromkeys([*roles.values(), *features]))].repartition(npartitions=count)
    shuffled = client.compute(frame.shuffle(on=roles["qid"]).to_delayed())
    homes = list(itertools.islice(itertools.cycle(workers), len(shuffled)))
    parts = Partitions(client, shuffled, homes).changed(lambda part: _as_data(part, columns, schema)).without_empty()
    if not parts.futures:
        raise ValueError("There are no rows.")
    return parts


@contextmanager
def in_a_partition() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In a partition, whose rows are counted after shuffling: {error}") from error


def _schema(frame: dd.DataFrame, features: list[str], categorical: list[str]) -> Schema:
    """With the categories of the whole frame, so that all workers use the same codes."""
    listed = Schema.infer(frame[features].head(0, compute=True), categorical).categories
    values = {name: frame[[name]].drop_duplicates(split_out=1).compute() for name in listed}
    inferred = {name: Schema.infer(column, [name]) for name, column in values.items()}
    spellings = {name: schema.spelling(name) for name, schema in inferred.items()}
    return Schema(features, {name: schema.categories[name] for name, schema in inferred.items()}, True, spellings)


def _as_data(part: Any, columns: Columns, schema: Schema) -> RankingData | None:
    if len(part) == 0:
        return None
    with in_a_partition():
        data = from_table(Table(pl.from_pandas(part)), columns)
        return dataclasses.replace(data, features=schema.encode(data.table), schema=schema)
