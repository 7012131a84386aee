"""Time and memory of whole fits, each in a process of its own. Linux only. Run it on an idle machine.

python scripts/benchmark_fits.py [growth] [memory] [busy_core DATA_FOLDER]
"""

import multiprocessing
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import print_table, seconds

import gbrank


def alone(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def peak_mb():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def fit_with_ids(rows):
    small, data = (gbrank.synthetic(n // 25, items=n // 10, days=100) for n in (200_000, rows))
    gbrank.Ranker(max_trees=3).fit(small.table, small.labels, small.qid)  # Loads the kernels.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts afresh, from the data in memory.
    ranker = gbrank.Ranker()
    took = seconds(partial(ranker.fit, data.table, data.labels, data.qid, time=data.columns["time"]))
    return took, peak_mb(), ranker.n_trees_


def growth():
    """A default fit on synthetic rows with ids and times."""
    small, large = (alone(fit_with_ids, rows) for rows in (10**6, 10**7))
    rows = [
        [name, *(f"{value:,.1f}" for value in values)] for name, values in (("1 million", small), ("10 million", large))
    ]
    rows.append(["Ratio", *(f"{more / less:.1f}×" for less, more in zip(small, large, strict=True))])
    print_table("A default fit, with an id for every ten rows", ["Rows", "Seconds", "Peak MB", "Trees"], rows)


def write_wide(folder):
    data = gbrank.synthetic(120_000, features=100)
    np.save(folder / "features.npy", data.features)
    np.savez(folder / "targets.npz", labels=data.labels, group=data.group)
    pl.DataFrame(data.features).with_columns(qid=data.qid, label=data.labels).write_parquet(folder / "rows.parquet")


def with_lightgbm(folder):
    import lightgbm as lgb

    features, targets = np.load(folder / "features.npy"), np.load(folder / "targets.npz")
    rows = lgb.Dataset(features, targets["labels"], group=targets["group"])
    lgb.train({"objective": "lambdarank", "verbosity": -1}, rows, 10)
    return [peak_mb()]


def with_gbrank(folder):
    data, peaks = gbrank.read(folder / "rows.parquet"), [peak_mb()]
    ranker = gbrank.Ranker(max_trees=10).fit(data.table, data.labels, data.qid)
    peaks.append(peak_mb())
    ranker.predict(data.table)
    return [*peaks, peak_mb()]


def memory():
    with tempfile.TemporaryDirectory() as folder:
        _, theirs, ours = (alone(step, Path(folder)) for step in (write_wide, with_lightgbm, with_gbrank))
    header = ["lgb.train on the array", "read", "and fit", "and predict", "Ratio"]
    row = [*(f"{peak:,.0f}" for peak in theirs + ours), f"{ours[-1] / theirs[0]:.2f}×"]
    print_table("Peak MB at 3 million rows of 100 features, with 10 trees", header, [row])


def busy_core(folder):
    rows = []
    for name in ("mq2008", "yandex_jmll"):
        data = gbrank.read(Path(folder) / f"{name}.parquet")
        fits = [partial(gbrank.Ranker(n_jobs=jobs).fit, data.table, data.labels, data.qid) for jobs in (None, 1, 2)]
        fits[0]()
        idle = [seconds(fit) for fit in fits]
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                busy = [seconds(fit) for fit in fits]
            finally:
                other.kill()
        rows += [[name, state, *(f"{t:.2f}" for t in times)] for state, times in (("idle", idle), ("one busy", busy))]
    print_table("Seconds for a default fit", ["Set", "Cores", "Default", "n_jobs=1", "n_jobs=2"], rows)


if __name__ == "__main__":
    words = iter(sys.argv[1:] or ["growth", "memory"])
    for word in words:
        busy_core(next(words)) if word == "busy_core" else {"growth": growth, "memory": memory}[word]()
