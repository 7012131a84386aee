"""Running a host's distributed training, and watching that its workers stay alive."""

import importlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from distributed import Client, as_completed

from gbrank.hosts.dask.partitions import Partitions


def watched(client: Client, work: Callable[[], Any]) -> Any:
    """The result of `work`, or an error once a worker is lost: the hosts would wait for it for ever."""
    workers, result = set(client.nthreads()), Future[Any]()

    def run() -> None:
        try:
            with client.as_current():
                result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while True:
        finished = wait([result], timeout=0.5).done
        if finished and result.exception() is None:
            return result.result()
        if lost := workers - set(client.nthreads()):
            raise ConnectionError(
                f"The Dask worker {min(lost)} was lost during training, so there is no model. The others may be stuck "
                "waiting for it: call client.restart() before training again."
            )
        if finished:
            return result.result()


def together(parts: Partitions, host: str, params: dict[str, Any], work: Callable[..., Any], *per_part: Any) -> Any:
    """The first result of `work(partition, params, threads, ...)`, which all the workers run at once.

    Each worker has one partition. Meanwhile the host's runs are joined, so that they grow the same trees from all rows.
    """
    network = importlib.import_module(f"gbrank.hosts.dask.{host}")
    joined, seats, threads = network.joined, network.seats(parts.client, parts.workers, params), parts.client.nthreads()

    def run(data: Any, seat: Any, worker: str, first: bool, *more: Any) -> Any:
        with joined(seat, params) as own_params:
            result = work(data, own_params, threads[worker], *more)
        return result if first else None

    futures = parts.submit(run, seats, parts.workers, [one == parts.workers[0] for one in parts.workers], *per_part)
    for future in as_completed(futures, loop=parts.client.loop):
        future.result()  # One worker's error may leave the others waiting.
    return futures[0].result()
