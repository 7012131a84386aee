"""Small datasets and functions that many tests share."""

import os
import subprocess
import sys
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb

import gbrank

ROOT = Path(__file__).parent.parent
HOSTS = ["lightgbm", "xgboost"]
QUICK = {"min_trees": 30, "max_trees": 60, "patience": 10}


def real_data(name):
    path = Path(os.environ.get("GBRANK_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"{name} cannot be redistributed; set GBRANK_DATA to the folder that holds it")
    return path


def toy(queries=60, rows=10, seed=0):
    """Synthetic features, labels from 0 to 2, query ids and sizes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(queries * rows, 4))
    y = np.digitize(X[:, 0] + 0.5 * X[:, 1] + 0.7 * rng.normal(size=len(X)), [0.5, 1.5]).astype(float)
    return X, y, np.repeat(np.arange(queries), rows), np.full(queries, rows)


def random_queries(sizes, seed=0, grades=5, spread=1.0):
    rng = np.random.default_rng(seed)
    return spread * rng.normal(size=sum(sizes)), rng.integers(0, grades, sum(sizes)).astype(float), list(sizes)


def dataset(host, X, y, group, query_weights=None):
    if host == "xgboost":
        return xgb.DMatrix(X, y, group=group, weight=query_weights)
    weight = None if query_weights is None else np.repeat(query_weights, group)
    return lgb.Dataset(X, y, group=group, weight=weight, params={"verbosity": -1}, free_raw_data=False)


def objective(host, loss):
    return getattr(gbrank, f"{host}_objective")(loss)


def boost(host, loss, data, rounds=20, start=None, obj=None, **params):
    """Train under the host's preset."""
    obj = obj or objective(host, loss)
    if host == "xgboost":
        return xgb.train(gbrank.xgboost_params(loss, **params), data, rounds, obj=obj, xgb_model=start)
    return lgb.train(gbrank.lightgbm_params(loss, **params) | {"objective": obj}, data, rounds, init_model=start)


def predict(booster, X):
    return booster.predict(xgb.DMatrix(X) if isinstance(booster, xgb.Booster) else X)


def ndcg(scores, labels, qid):
    return gbrank.evaluate(scores, labels, qid)["ndcg@10"]


def run_python(code, *arguments, env=None, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
