"""Time `Ranker.predict` against CatBoost, LightGBM and ONNX Runtime, on one thread. Run it on an idle machine.

python scripts/benchmark_scoring.py FOLDER [equal] [defaults]

FOLDER holds the five tables as Parquet files. docs/scoring.md gives the method.
"""

import os
import platform
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import catboost
import lightgbm as lgb
import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
from onnxmltools.convert.common.data_types import FloatTensorType
from timing import print_table, seconds

import gbrank

CATBOOST_TREES = {"horses": 28, "ranklens": 409, "boatrace": 449, "london": 712, "grocery": 992}
NO_FEATURES = ["qid", "label", "part", "time", "position"]
TREES, SLATE, MANY = 400, 200, 50_000
SAMPLE = 20_000  # The training rows of every model but gbrank's default one.
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+avx,+sse4.2"}


def features(rows):
    return rows.drop(columns=NO_FEATURES, errors="ignore")


def id_columns(frame):
    return [name for name, kind in frame.dtypes.items() if kind.kind not in "biuf"]


def parts(folder, name):
    """Its training, validation and test rows. CatBoost refuses a missing category, so each is a value of its own."""
    table = pd.read_parquet(folder / f"{name}.parquet")
    table = table.fillna(dict.fromkeys(id_columns(features(table)), "none"))
    return [table[table.part == part] for part in ("train", "valid", "test")]


def slates(rows):
    """Twenty different ones, so that no cache or branch predictor learns a single slate."""
    return [rows[start : start + SLATE].copy() for start in range(0, 20 * SLATE, SLATE)]


def microseconds(predict, tables):
    """For one table: the mean over the tables in the quickest pass, of at least two and of a quarter of a second's."""
    passes, until = [], time.perf_counter() + 0.25
    while len(passes) < 2 or time.perf_counter() < until:
        passes.append(seconds(lambda: list(map(predict, tables))))
    return min(passes) / len(tables) * 1e6


def time_ranker(ranker, tables):
    return microseconds(ranker.predict, tables)


def time_with_avx2(process, ranker, tables):
    """In a process whose kernels are compiled without AVX-512."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return np.nan
    with patch.dict(os.environ, AVX2):
        return process.submit(time_ranker, ranker, tables).result()


def catboost_predict(X, labels, trees):
    ids = id_columns(X) if isinstance(X, pd.DataFrame) else None
    model = catboost.CatBoostRegressor(trees, 0.03, 6, cat_features=ids, verbose=0, allow_writing_files=False)
    return partial(model.fit(X, labels).predict, thread_count=1)


def onnx_predict(ranker):
    with tempfile.TemporaryDirectory() as folder:
        gbrank.export(ranker, path := Path(folder) / "model.txt")
        booster = lgb.Booster(model_file=path)
    inputs = [("x", FloatTensorType([None, booster.num_feature()]))]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    model = onnxmltools.convert_lightgbm(booster, initial_types=inputs).SerializeToString()
    session = onnxruntime.InferenceSession(model, options)
    return lambda matrix: session.run(None, {"x": matrix})


def cells(own, others):
    return [f"{own:,.0f}", *(f"{other:,.0f} ({other / own:.1f}×)" for other in others)]


def equal(folder, process):
    train, _, test = parts(folder, "boatrace")
    train, frame = train[-SAMPLE:], features(test[:MANY])
    ids, rows = id_columns(frame), []

    def numbers(table):
        return np.ascontiguousarray(table.drop(columns=ids), np.float32)

    inputs = [
        (numbers(features(train)), {"array": numbers(frame)}),
        (features(train), {"pandas, text": frame, "pandas, category": frame.astype(dict.fromkeys(ids, "category"))}),
    ]
    for X, tests in inputs:
        peer = catboost_predict(X, train.label, TREES)
        for depth in (5, 7):
            params = {"max_depth": depth, "num_leaves": 2**depth}
            ranker = gbrank.Ranker(params=params, max_trees=TREES, validation_fraction=0).fit(X, train.label, train.qid)
            ranker.set_params(n_jobs=1)
            hosts = [partial(ranker.booster_.predict, num_threads=1)]
            if "array" in tests:  # The other inputs have categories, which ONNX would need as codes.
                hosts.append(onnx_predict(ranker))
            for kind, whole in tests.items():
                for tables in (slates(whole), [whole]):
                    codes = [np.ascontiguousarray(ranker.model_.schema.encode(one), np.float32) for one in tables]
                    others = [microseconds(peer, tables), *(microseconds(host, codes) for host in hosts)]
                    own, avx2 = time_ranker(ranker, tables), time_with_avx2(process, ranker, tables)
                    times = [*cells(own, others), "-"][:4]
                    rows.append([str(depth), kind, f"{len(tables[0]):,}", *times, f"{avx2:,.0f}"])
    header = ["Depth", "Input", "Rows", "gbrank", "CatBoost, depth 6", "LightGBM", "ONNX Runtime", "gbrank, AVX2"]
    print_table(f"Microseconds a call, at {TREES} trees", header, sorted(rows, key=lambda row: row[0]))


def defaults(folder, process):
    rows = []
    for name, trees in CATBOOST_TREES.items():
        train, valid, test = parts(folder, name)
        stop_on = features(valid), valid.label, valid.qid
        ranker = gbrank.Ranker().fit(features(train), train.label, train.qid, eval_set=stop_on).set_params(n_jobs=1)
        sample = train.sample(SAMPLE, random_state=0)
        peer, frame = catboost_predict(features(sample), sample.label, trees), features(test)
        for kind, whole in {
            "text": frame,
            "category": frame.astype(dict.fromkeys(id_columns(frame), "category")),
        }.items():
            tables = slates(whole)
            times = cells(time_ranker(ranker, tables), [microseconds(peer, tables)])
            avx2 = time_with_avx2(process, ranker, tables)
            rows.append([name, kind, str(ranker.n_trees_), str(trees), *times, f"{avx2:,.0f}"])
    header = ["Table", "Id columns", "gbrank's trees", "CatBoost's trees", "gbrank", "CatBoost", "gbrank, AVX2"]
    print_table(f"Microseconds for a pandas slate of {SLATE} rows", header, rows)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for part in sys.argv[2:] or ("equal", "defaults"):
            {"equal": equal, "defaults": defaults}[part](Path(sys.argv[1]), pool)
