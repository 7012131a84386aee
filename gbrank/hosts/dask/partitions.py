"""From a Dask dataframe to arrays on the workers, with every query whole in one partition."""

import dataclasses
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl

from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.columns import Columns, Layout
from gbrank.data.readers.table import Table, from_table
from gbrank.data.schema import Schema

# Each host's Dask interface has room for one more number a row, beside the label.
CHANNELS = ("weight", "query_weight", "propensity", "sampling_probability")


@dataclass(frozen=True)
class Partitions:
    client: Any
    futures: list[Any]  # Of RankingData, each pinned to its worker.
    workers: list[str]
    rows: list[int]
    queries: list[int]
    schema: Schema
    channel: str | None

    @property
    def role(self) -> str:
        """What the channel is to a worker. A query's weight travels as that of each of its rows."""
        return "weight" if self.channel in (None, "query_weight") else str(self.channel)

    def array(self, take: Callable[..., np.ndarray], shapes: list[tuple[int, ...]], *per_part: Any) -> da.Array:
        """A Dask array of `take(partition, ...)`, made where each partition lies."""
        parts = zip(self.futures, self.workers, *per_part, strict=True)
        taken = [
            self.client.submit(take, future, *more, workers=[worker], pure=False) for future, worker, *more in parts
        ]
        kind = self.client.submit(lambda array: array.dtype, taken[0]).result()
        return da.concatenate(
            [da.from_delayed(future, shape, kind) for future, shape in zip(taken, shapes, strict=True)]
        )

    def features(self) -> da.Array:
        width = self.client.submit(lambda data: data.features.shape[1], self.futures[0]).result()
        return self.array(lambda data: data.features, [(rows, width) for rows in self.rows])

    def per_row(self, take: Callable[..., np.ndarray], *per_part: Any) -> da.Array:
        return self.array(take, [(rows,) for rows in self.rows], *per_part)

    def each(self, measure: Callable[[RankingData], Any]) -> list[Any]:
        return self.client.gather(self.client.map(measure, self.futures, pure=False))

    def channel_values(self) -> da.Array | None:
        """Weights get a mean of 1, as they do in one process."""
        if (channel := self.channel) is None:
            return None
        mean = 1.0
        if channel in ("weight", "query_weight"):
            mean = float(np.average(self.each(lambda data: data.columns[channel].mean()), weights=self.rows))
        return self.per_row(lambda data: data.columns[channel] / mean)


def partition(client: Any, source: Any, columns: Columns, prepare: Callable[[RankingData], RankingData]) -> Partitions:
    """`source` is a Dask dataframe or the path of Parquet files. `prepare` runs on each partition."""
    frame = dd.read_parquet(str(source)) if isinstance(source, str | Path) else source
    if not isinstance(frame, dd.DataFrame):
        raise ValueError(f"Expected a Dask dataframe or the path of Parquet files, got {type(source).__name__}.")
    roles, features, categorical, more_labels = Layout.of(list(frame.columns), columns)
    if more_labels:
        raise ValueError(f"A cluster trains on one label, but label names {columns.label}.")
    channel, schema = _channel(roles), _schema(frame, features, categorical)
    columns = dataclasses.replace(columns, **roles, features=features, drop=(), categorical=list(schema.categories))  # type: ignore[arg-type]
    workers = list(client.nthreads())
    if not workers:
        raise ValueError("The Dask cluster has no workers.")
    count = -(-frame.npartitions // len(workers)) * len(workers)
    frame = frame[list(dict.fromkeys([*roles.values(), *features]))].repartition(npartitions=count)
    shuffled = client.compute(frame.shuffle(on=roles["qid"]).to_delayed())
    homes = list(itertools.islice(itertools.cycle(workers), len(shuffled)))
    futures = [
        client.submit(_as_data, part, columns, schema, prepare, workers=[home], pure=False)
        for part, home in zip(shuffled, homes, strict=True)
    ]
    sizes = client.gather(client.map(lambda data: data and (len(data.labels), len(data.group)), futures))
    kept = [(future, home, *size) for future, home, size in zip(futures, homes, sizes, strict=True) if size]
    if not kept:
        raise ValueError("There are no rows.")
    futures, homes, rows, queries = map(list, zip(*kept, strict=True))
    return Partitions(client, futures, homes, rows, queries, schema, channel)


def _channel(roles: dict[str, str]) -> str | None:
    if "position" in roles:
        raise ValueError(
            "position cannot be learned on a cluster: each worker would learn its own bias. Give propensity."
        )
    if "time" in roles:
        raise ValueError("time would do nothing on a cluster, which holds out no queries. List its column in drop.")
    used = [role for role in CHANNELS if role in roles]
    if len(used) > 1:
        raise ValueError(f"A cluster can take only one of {' and '.join(used)}.")
    return used[0] if used else None


def _schema(frame: dd.DataFrame, features: list[str], categorical: list[str]) -> Schema:
    """With the categories of the whole frame, so that all workers use the same codes."""
    listed = Schema.infer(frame[features].head(0, compute=True), categorical).categories
    values = {name: frame[[name]].drop_duplicates().compute() for name in listed}
    inferred = {name: Schema.infer(column, [name]) for name, column in values.items()}
    spellings = {name: schema.spelling(name) for name, schema in inferred.items()}
    return Schema(features, {name: schema.categories[name] for name, schema in inferred.items()}, True, spellings)


def _as_data(
    part: Any, columns: Columns, schema: Schema, prepare: Callable[[RankingData], RankingData]
) -> RankingData | None:
    if len(part) == 0:
        return None
    try:
        data = from_table(Table(pl.from_pandas(part)), columns)
        return prepare(dataclasses.replace(data, features=schema.encode(data.table), schema=schema))
    except ValueError as error:
        raise ValueError(f"In a partition, whose rows are counted after shuffling: {error}") from error
