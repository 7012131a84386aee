"""LightGBM's network between a cluster's workers."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlparse

import lightgbm as lgb

_MINUTES_TO_WAIT = 120
_OF_THE_NETWORK = ("machines", "local_listen_port")


def seats(client: Any, workers: list[str], params: dict[str, Any]) -> list[tuple[list[str], int]]:
    """For each worker: everyone's address, and its own port."""
    for name in params.keys() & {"num_machines", "machine_list_filename"}:
        raise ValueError(f"{name} would do nothing: the Dask cluster's workers are the machines.")
    hosts = [urlparse(worker).hostname for worker in workers]
    if "machines" in params:
        listed = [address.split(":") for address in params["machines"].split(",")]
        offered = {host: [int(port) for name, port in listed if name == host] for host in hosts}
    elif "local_listen_port" in params:
        offered = {host: [int(params["local_listen_port"])] for host in hosts}
    else:
        one_of = dict(zip(hosts, workers, strict=True))
        offered = {host: client.run(_free_ports, hosts.count(host), workers=[one])[one] for host, one in one_of.items()}
    for host in offered:
        if len(set(offered[host])) < hosts.count(host):
            raise ValueError(f"machines or local_listen_port must give a port to each worker on {host}.")
    ports = [offered[host].pop() for host in hosts]
    return [([f"{host}:{port}" for host, port in zip(hosts, ports, strict=True)], port) for port in ports]


def _free_ports(count: int) -> list[int]:
    handles = [socket.create_server(("", 0)) for _ in range(count)]
    ports = [handle.getsockname()[1] for handle in handles]
    for handle in handles:
        handle.close()
    return ports


@contextmanager
def joined(seat: tuple[list[str], int], params: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The parameters for this thread's runs. The network outlasts them, since a closed port is slow to reopen."""
    (machines, port), minutes = seat, int(params.get("time_out", _MINUTES_TO_WAIT))
    own = {name: value for name, value in params.items() if name not in _OF_THE_NETWORK}
    lgb.basic._safe_call(lgb.basic._LIB.LGBM_NetworkInit(",".join(machines).encode(), port, minutes, len(machines)))
    try:
        yield {"tree_learner": "data"} | own | {"num_machines": len(machines), "pre_partition": True}
    finally:
        lgb.basic._LIB.LGBM_NetworkFree()
