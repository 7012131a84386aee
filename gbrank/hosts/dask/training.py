"""Running a host's distributed training, and watching that its workers stay alive."""

import importlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from distributed import Client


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


def trainer(host: str) -> Callable[..., Any]:
    return importlib.import_module(f"gbrank.hosts.dask.{host}").train
