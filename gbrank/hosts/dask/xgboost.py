"""XGBoost's network between a cluster's workers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlparse

from xgboost.collective import CommunicatorContext
from xgboost.tracker import RabitTracker


def seats(client: Any, workers: list[str], params: dict[str, Any]) -> list[dict[str, Any]]:
    """For each worker: how to reach the tracker, which runs beside the first."""
    address = client.run(_start_tracker, urlparse(workers[0]).hostname, len(workers), workers=workers[:1])[workers[0]]
    return [address | {"dmlc_task_id": f"{rank:06}"} for rank in range(len(workers))]


def _start_tracker(host: str, count: int) -> dict[str, Any]:
    tracker = RabitTracker(count, host, sortby="task")
    tracker.start()
    address = tracker.worker_args()
    threading.Thread(target=tracker.wait_for, daemon=True).start()
    return address


@contextmanager
def joined(seat: dict[str, Any], params: dict[str, Any]) -> Iterator[dict[str, Any]]:
    with CommunicatorContext(**seat):
        yield params
