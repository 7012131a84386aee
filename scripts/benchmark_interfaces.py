"""Time every interface at several sizes, and the reader and NDCG against their peers. All data is synthetic.

python scripts/benchmark_interfaces.py [sizes] [memory] [commands] [letor] [ndcg]      (ndcg needs ranx installed)
"""

import subprocess
import sys
import tempfile
import tracemalloc
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import lightgbm as lgb
import numpy as np
import polars as pl
import xgboost as xgb
from timing import THREADS, print_table, seconds, shaped

import gbrank
from gbrank.core.query_ids import Grouping
from gbrank.core.targets import query_of_rows

SIZES = (1_000, 300_000, 3_000_000)
FIT = {"max_trees": 20, "n_jobs": THREADS}


def mixed(rows):
    """Query sizes from 1 to 3,000, most of them small. They repeat, so ten times the rows hold ten times the pairs."""
    data, period = gbrank.synthetic(1, (rows, rows), 20), min(rows, SIZES[1])
    sizes = np.random.default_rng(0).lognormal(3, 1.3, period // 4).astype(int).clip(1, 3000)
    qid = query_of_rows(np.tile(np.bincount(query_of_rows(sizes)[:period]), rows // period))
    return gbrank.RankingData.from_rows(data.features, data.labels, Grouping.of(qid), data.schema, {})


def write_files(data, folder):
    frame = pl.DataFrame(data.features, data.feature_names).with_columns(qid=data.qid, label=data.labels)
    frame.write_csv(folder / "rows.csv", float_precision=5)
    frame.write_parquet(folder / "rows.parquet")
    frame.write_ipc(folder / "rows.arrow")
    frame.write_ndjson(folder / "rows.jsonl")
    cells = [pl.format(name[1:] + ":{}", pl.col(name).round(5)).alias(name) for name in data.feature_names]
    frame.select("label", pl.format("qid:{}", "qid").alias("qid"), *cells).write_csv(
        folder / "rows.txt", separator=" ", include_header=False
    )


@cache
def fitted_ranker():
    """One for every size, since the preset would grow deeper trees on more data."""
    data = mixed(SIZES[1])
    return gbrank.Ranker(**FIT).fit(data.features, data.labels, data.qid)


def interfaces(data, folder):
    X, y, qid, scores = data.features, data.labels, data.qid, data.features[:, 0].astype(float)
    order, position = np.random.default_rng(0).permutation(len(y)), np.arange(len(y)) % 20 + 1
    ranker, frame = fitted_ranker(), pl.DataFrame(X)
    text_ids = qid[order].astype(str).astype(object)
    dataset = lgb.Dataset(X[:, :1], y, group=data.group, params={"verbosity": -1}).construct()
    matrix = xgb.DMatrix(X[:, :1], y, group=data.group)
    objectives = gbrank.lightgbm_objective("yetirank"), gbrank.xgboost_objective("yetirank")
    metric = gbrank.lightgbm_metric()
    write_files(data, folder)
    items = pl.Series(np.random.default_rng(0).zipf(1.3, len(y)) % max(len(y) // 10, 20)).cast(pl.String)
    with_ids, goals = frame.with_columns(item=items), np.column_stack([y > 0, y > 1])
    return {
        "YetiRank.grad_hess": lambda: gbrank.YetiRank().grad_hess(scores, y, data.group),
        "LambdaRank.grad_hess": lambda: gbrank.LambdaRank().grad_hess(scores, y, data.group),
        "LambdaLoss.grad_hess": lambda: gbrank.LambdaLoss().grad_hess(scores, y, data.group),
        "BPR.grad_hess": lambda: gbrank.BPR().grad_hess(scores, y, data.group),
        "lightgbm_objective": lambda: objectives[0](scores, dataset),
        "xgboost_objective": lambda: objectives[1](X[:, 0], matrix),
        "lightgbm_metric": lambda: metric(scores, dataset),
        "evaluate, ndcg@10": lambda: gbrank.evaluate(scores, y, qid),
        "evaluate, map, err and auc": lambda: gbrank.evaluate(scores, y, qid, ["map", "err", "auc"]),
        "evaluate, shuffled text ids": lambda: gbrank.evaluate(scores, y, text_ids),
        "Ranker.fit, 20 trees": lambda: gbrank.Ranker(**FIT).fit(X, y, qid),
        "Ranker.fit, XGBoost": lambda: gbrank.Ranker(host="xgboost", **FIT).fit(X, y, qid),
        "Ranker.fit, query_features": lambda: gbrank.Ranker(query_features="zscore", **FIT).fit(X, y, qid),
        "Ranker.fit, ids and time": lambda: gbrank.Ranker(**FIT).fit(with_ids, y, qid, time=qid // 50),
        "Ranker.fit, init_model": lambda: gbrank.Ranker(**FIT).fit(X, y, qid, init_model=ranker),
        "Ranker.fit, two labels": lambda: gbrank.Ranker(**FIT).fit(X, goals, qid, label_weights=[1, 3]),
        "Ranker.predict, array": lambda: ranker.predict(X),
        "Ranker.predict, polars": lambda: ranker.predict(frame),
        "Ranker.explain, a hundredth of the rows": lambda: ranker.explain(X[: len(X) // 100]),
        "compare, two rankings": lambda: gbrank.compare({"a": scores, "b": X[:, 1]}, y, qid),
        "read, LETOR": lambda: gbrank.read(folder / "rows.txt"),
        "read, CSV": lambda: gbrank.read(folder / "rows.csv"),
        "read, Parquet": lambda: gbrank.read(folder / "rows.parquet"),
        "read, Arrow": lambda: gbrank.read(folder / "rows.arrow"),
        "read, JSON Lines": lambda: gbrank.read(folder / "rows.jsonl"),
        "plackett_luce": lambda: gbrank.plackett_luce(scores, qid),
        "epsilon_greedy": lambda: gbrank.epsilon_greedy(scores, qid),
        "estimate_examination": lambda: gbrank.estimate_examination(position, y > 0, qid),
    }


def sizes():
    """The least of three calls, or one call for those that take seconds. The first, smallest case loads the kernels."""
    cases = {f"{rows:,} rows": mixed(rows) for rows in SIZES}
    rows = []
    with ExitStack() as stack:
        calls = [interfaces(data, Path(stack.enter_context(tempfile.TemporaryDirectory()))) for data in cases.values()]
        for name in calls[0]:
            calls[0][name]()
            times = [seconds(case[name]) for case in calls]
            times = [
                t if t > 1 else min(t, seconds(case[name]), seconds(case[name]))
                for t, case in zip(times, calls, strict=True)
            ]
            shown = [f"{t * 1e3:,.1f}" if t < 0.01 else f"{t * 1e3:,.0f}" for t in times]
            rows.append([name, *shown, f"{times[2] / times[1]:.0f}×"])
    print_table("Milliseconds a call, 20 features", ["Interface", *cases, "10× the rows"], rows)


def traced(work):
    """The peak of what Python and NumPy allocate. The hosts' and polars' own memory is not seen."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def first_call(loss, scores, dataset):
    return gbrank.lightgbm_objective(loss)(scores, dataset)


def memory():
    peaks = {}
    for rows in SIZES[1:]:
        data = mixed(rows)
        with tempfile.TemporaryDirectory() as folder:
            work = interfaces(data, Path(folder))
            dataset = lgb.Dataset(data.features[:, :1], data.labels, group=data.group, params={"verbosity": -1})
            for loss in ("yetirank", "lambdarank", "bpr", "softmax"):
                work[f"a new {loss} objective"] = partial(first_call, loss, np.zeros(rows), dataset.construct())
            for name, call in work.items():
                call()
                peaks.setdefault(name, []).append(traced(call) / rows)
    rows = [[name, *(f"{peak:.0f}" for peak in both)] for name, both in peaks.items()]
    print_table("Peak bytes a row", ["Interface", *(f"{n:,}" for n in SIZES[1:])], rows)
    data = gbrank.synthetic(1, (10**6, 10**6), 5)
    for loss in ("yetirank", "lambdarank"):
        dataset = lgb.Dataset(data.features, data.labels, group=data.group)
        took = seconds(lambda loss=loss, d=dataset: lgb.train(gbrank.lightgbm_params(loss, lambda_l2=0), d, 10))
        print(f"One query of a million rows, 10 rounds of {loss}: {took:.1f} s")


def commands():
    lines = {
        "train": "train one.yaml --data rows.parquet --out run",
        "predict": "predict run rows.parquet --out scores.csv",
        "evaluate": "evaluate scores.csv",
        "export": "export run trees.json --format elasticsearch",
        "compare": "compare two.yaml --data rows.parquet",
        "tune": "tune one.yaml --data rows.parquet",
    }
    times = {name: [] for name in lines}
    for rows in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            write_files(mixed(rows), Path(folder))
            Path(folder, "one.yaml").write_text("{model: {max_trees: 20}, folds: 3, trials: 2}")
            Path(folder, "two.yaml").write_text("{models: [{max_trees: 20}, {max_trees: 20, loss: softmax}], folds: 3}")
            for name, line in lines.items():
                command = [sys.executable, "-m", "gbrank", *line.split()]
                times[name].append(
                    seconds(lambda c=command, f=folder: subprocess.run(c, cwd=f, check=True, capture_output=True))
                )
    rows = [[name, *(f"{t:.1f}" for t in ts)] for name, ts in times.items()]
    print_table("Commands, seconds, 20 trees a fit", ["Command", *(f"{n:,}" for n in SIZES)], rows)


READ_AND_REPORT = """
import pathlib, re, sys, time
{setup}
began = time.perf_counter()
matrix = {read}
took = time.perf_counter() - began
peak = re.search(r"VmHWM:\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(f"{{took:.1f}} s, peak {{int(peak) / 1e3:.0f}} MB, matrix {{matrix.data.nbytes / 1e6:.0f}} MB")
"""


def letor():
    with tempfile.TemporaryDirectory() as folder:
        write_files(shaped("web", 635_000, 136), Path(folder))
        path = Path(folder, "rows.txt")
        print(f"\nReading {path.stat().st_size / 1e9:.2f} GB of LETOR text")
        for setup, read in (
            ("from gbrank import read", "read(sys.argv[1]).features"),
            ("from sklearn.datasets import load_svmlight_file", "load_svmlight_file(sys.argv[1], query_id=True)[0]"),
        ):
            print(setup, end=": ", flush=True)
            command = [sys.executable, "-c", READ_AND_REPORT.format(setup=setup, read=read), path]
            try:
                subprocess.run(command, check=True, timeout=240)
            except subprocess.TimeoutExpired:
                print("unfinished after four minutes")


def ndcg():
    import ranx

    rows = []
    for shape in ("short", "web"):
        data = shaped(shape, 10**6, 1)
        scores, spans = data.features[:, 0].astype(float), list(zip(data.offsets[:-1], data.offsets[1:], strict=True))
        qrels = ranx.Qrels({f"q{a}": {f"d{r}": int(data.labels[r]) for r in range(a, b)} for a, b in spans})
        run = ranx.Run({f"q{a}": {f"d{r}": scores[r] for r in range(a, b)} for a, b in spans})
        dataset = lgb.Dataset(data.features, data.labels, group=data.group, init_score=scores)
        booster = lgb.Booster(
            {"objective": "lambdarank", "eval_at": 10, "num_threads": THREADS, "verbosity": -1}, dataset
        )
        metric = gbrank.lightgbm_metric()
        calls = (
            lambda d=data, s=scores: gbrank.evaluate(s, d.labels, d.qid),
            lambda q=qrels, r=run: ranx.evaluate(q, r, "ndcg_burges@10", threads=THREADS),
            lambda m=metric, s=scores, d=dataset: m(s, d),
            booster.eval_train,
        )
        rows.append([shape, *(f"{min(seconds(call) for _ in range(4)) * 1e3:.1f}" for call in calls)])
    print_table(
        "NDCG@10 of a million rows, ms", ["Shape", "evaluate", "ranx", "lightgbm_metric", "LightGBM's own"], rows
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, memory, commands, letor, ndcg)}
    for name in sys.argv[1:] or parts:
        parts[name]()
