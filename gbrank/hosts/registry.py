"""The hosts by name. Each library is imported when its host is first asked for."""

import os
import sys
from typing import Any, Literal, get_args

from gbrank.core.checks import check_choice, import_extra
from gbrank.hosts.base import Host
from gbrank.simd.threads import usable_threads

HostName = Literal["lightgbm", "xgboost", "catboost"]
DEFAULT_HOST: HostName = "lightgbm"
_lost_threads = False


def get_host(name: str) -> Host:
    check_choice("host", name, get_args(HostName))
    import_extra(name, name)
    if name == "lightgbm":
        from gbrank.hosts.lightgbm import booster as lightgbm

        return lightgbm
    if name == "xgboost":
        from gbrank.hosts.xgboost import booster as xgboost

        return xgboost
    from gbrank.hosts import catboost

    return catboost


def adopt(source: Any) -> tuple[str, Any, list[str]] | None:
    """The host, the booster and the features' names of a user's own booster or estimator."""
    for name in filter(sys.modules.__contains__, get_args(HostName)):
        if adopted := get_host(name).adopt(source):
            return name, *adopted
    return None


def host_threads(asked: int | None) -> int:
    """The hosts' threads do not survive a fork, and a child that asked for them would wait for ever."""
    return 1 if _lost_threads else usable_threads(asked)


def _after_fork() -> None:
    global _lost_threads
    for name in ("lightgbm", "xgboost"):
        if module := sys.modules.get(f"gbrank.hosts.{name}.booster"):
            module.use_one_thread()
            _lost_threads = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
