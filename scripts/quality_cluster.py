"""Two Dask workers against one process on `grocery`: quality, and a worker's peak memory.

unshare --map-root-user --net python scripts/quality_cluster.py DATA_FOLDER [--seed 0]

Both hosts listen on every interface while they train, so it runs only where loopback is the only one. It needs Linux.
"""

import argparse
import fcntl
import re
import socket
import struct
import tempfile
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import psutil
from distributed import Client
from timing import print_table

import gbrank

PARTITIONS = 8


def require_loopback_only():
    if any(name != "lo" for name, state in psutil.net_if_stats().items() if state.isup):
        raise SystemExit("Run this under `unshare --map-root-user --net`, so that no port opens to the network.")
    set_interface_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))


def peak_megabytes(client):
    """The highest of the workers' peaks of resident memory so far."""
    reports = client.run(lambda: Path("/proc/self/status").read_text()).values()
    return max(int(re.search(r"VmHWM:\s*(\d+)", report)[1]) for report in reports) * 1024 / 1e6


def measure(host, seed, train, test, rows):
    features = [name for name in train if name not in ("qid", "label", "part", "time")]
    alone = gbrank.Ranker(host=host, random_state=seed).fit(train[features], train.label, train.qid, time=train.time)
    roles = {"qid": "qid", "label": "label", "time": "time", "features": features}
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        few = dd.from_pandas(train[train.qid.isin(train.qid.unique()[:100])], 2)
        gbrank.Ranker(host=host, max_trees=2).fit_distributed(few, client, **roles)  # Loads the libraries and kernels.
        idle = peak_megabytes(client)
        together = gbrank.Ranker(host=host, random_state=seed).fit_distributed(rows, client, **roles)
        peak = peak_megabytes(client)
    one, two = (ranker.score(test[features], test.label, test.qid) for ranker in (alone, together))
    same_ids = alone.chosen_["id_columns"] == together.chosen_["id_columns"]
    quality = [f"{one:.4f}", f"{two:.4f}", f"{two - one:+.4f}", f"{alone.n_trees_}, {together.n_trees_}", str(same_ids)]
    return [host, *quality, f"{idle:.0f}", f"{peak:.0f}", f"{(peak - idle) * 1e6 / (len(train) / 2):.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    require_loopback_only()
    table = pd.read_parquet(arguments.folder / "tables" / "grocery.parquet")
    table["time"] = pd.to_datetime(table.time)
    train, test = table[table.part != "test"], table[table.part == "test"]
    with tempfile.TemporaryDirectory() as rows:
        dd.from_pandas(train.sample(frac=1, random_state=0).reset_index(drop=True), PARTITIONS).to_parquet(rows)
        results = [measure(host, arguments.seed, train, test, rows) for host in ("lightgbm", "xgboost")]
    header = ["Host", "One process", "Two workers", "Gap", "Trees", "Same id columns"]
    title = f"Test NDCG@10 from {len(train):,} rows, and a worker's memory"
    print_table(title, [*header, "MB before", "MB at the peak", "Bytes a row"], results)


if __name__ == "__main__":
    main()
