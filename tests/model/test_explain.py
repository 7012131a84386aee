"""Explanations, on synthetic data."""

import itertools
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from scipy import sparse

from gbrank import Ranker
from gbrank.model import explain
from tests.support import HOSTS, run_python, toy

each_host = pytest.mark.parametrize("host", HOSTS)
SHORT = {"max_trees": 20, "validation_fraction": 0}


@each_host
def test_a_sum_of_stumps_gives_each_column_its_own_effect(host):
    X, y, qid, _ = toy()
    ranker = Ranker(host=host, params={"max_depth": 1}, **SHORT).fit(X, y, qid)
    parts = ranker.explain(X[:50])
    for column in range(4):
        swapped = np.where(np.arange(4) == column, X[:50], X[0])
        expected = ranker.predict(swapped) - ranker.predict(X[:1])
        np.testing.assert_allclose(parts[:, column] - parts[0, column], expected, atol=1e-5)
    assert np.ptp(parts[:, 0]) > 0.1 and np.ptp(parts[:, -1]) == 0


@each_host
@pytest.mark.parametrize("relative", [None, "rank"])
def test_rows_add_up_with_categories_gaps_and_any_row_order(host, relative, monkeypatch):
    X, y, qid, _ = toy(200)
    rng = np.random.default_rng(0)
    ids = np.char.add("id", (10 * y + rng.integers(30, size=len(y))).astype(int).astype(str))
    frame = pd.DataFrame({"size": np.where(X[:, 1] > 0, "L", "S"), "id": ids, "flat": 1.0, "a": X[:, 0] + qid % 9})
    frame.loc[rng.random(len(y)) < 0.1, ["size", "a"]] = None
    ranker = Ranker(host=host, query_features=relative, **SHORT).fit(frame, y, qid)
    rows = rng.permutation(100)
    new = frame.iloc[rows, ::-1].replace({"id": {"id15": "new"}})
    monkeypatch.setattr(explain, "_BATCH_CELLS", 200)
    parts = ranker.explain(new, qid[rows])
    np.testing.assert_allclose(parts.sum(axis=1), ranker.predict(new, qid[rows]), atol=1e-5)
    assert parts.shape == (100, 5) and not parts[:, 2].any() and parts[:, 3].any()
    assert ranker.explain(new[:0], qid[:0]).shape == (0, 5)


@each_host
def test_sparse_rows(host):
    X, y, qid, _ = toy()
    X = np.column_stack([np.zeros(len(X)), X.clip(0)])
    ranker = Ranker(host=host, **SHORT).fit(sparse.csr_matrix(X), y, qid)
    parts = ranker.explain(sparse.csc_matrix(X))
    np.testing.assert_allclose(parts, ranker.explain(X), atol=1e-6)
    np.testing.assert_allclose(parts.sum(axis=1), ranker.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "bce"},
        {"loss": "bce", "host": "xgboost"},
        {"params": {"boosting": "dart", "skip_drop": 0}},
        {"params": {"zero_as_missing": True}},
        {"params": {"rate_drop": 0.3} | ({"booster": "dart"} if xgb.__version__ < "3.3" else {}), "host": "xgboost"},
    ],
    ids=str,
)
def test_bases_and_dropout_add_up(options):
    X, y, qid, _ = toy()
    ranker = Ranker(**options, **SHORT).fit(X.clip(0), y > 0, qid)
    np.testing.assert_allclose(ranker.explain(X.clip(0)).sum(axis=1), ranker.predict(X.clip(0)), atol=1e-5)


def test_refusals(monkeypatch):
    X, y, qid, _ = toy()
    with pytest.raises(ValueError, match="linear_tree"):
        Ranker(params={"linear_tree": True}, **SHORT).fit(X, y, qid).explain(X)
    ranker = Ranker(query_features="zscore", **SHORT).fit(X, y, qid)
    with pytest.raises(ValueError, match="needs qid"):
        ranker.explain(X)
    monkeypatch.setattr(explain, "MAX_CELLS", 1000)
    with pytest.raises(ValueError, match="600 rows of 4 features"):
        ranker.explain(X, qid)


@pytest.mark.skipif(not hasattr(os, "fork") or sys.platform == "darwin", reason="needs a usable fork")
def test_threads_and_a_forked_child():
    code = """
import os, signal, numpy as np, gbrank
from concurrent.futures import ThreadPoolExecutor
data = gbrank.synthetic(200)
for host in ("lightgbm", "xgboost"):
    ranker = gbrank.Ranker(host=host, max_trees=3).fit(data.table, data.labels, data.qid)
    expected = ranker.explain(data.table)
    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(one, expected) for one in pool.map(ranker.explain, [data.table] * 6))
    if os.fork() == 0:
        signal.alarm(40)
        os._exit(not np.array_equal(ranker.explain(data.table), expected))
    print(os.wait()[1])
"""
    assert run_python(code, timeout=150).split() == ["0", "0"]


ODD = "[red]$\\x$<b>"


@pytest.fixture
def slate(cli):
    """A run, and the scores of query 7 in slate.csv, whose third row has a new shop."""
    X, y, qid, _ = toy()
    frame = pl.DataFrame(X.round(2), ["a", ODD, "c", "d"]).with_columns(shop=pl.Series(np.where(y > 0, "x", "y")))
    ranker = Ranker(**SHORT).fit(frame, y, qid)
    ranker.save("run")
    frame = frame[60:80].with_columns(qid=qid[60:80], item_id=pl.Series([f"item{row}" for row in range(20)]))
    frame[12, "shop"], frame[12, "c"] = "\x1b[2Jnew", None
    frame.write_csv("slate.csv")
    frame.drop("item_id").write_csv("nameless.csv")
    return frame[10:], ranker.predict(frame[10:]), ranker.explain(frame[10:])


def test_the_command_explains_the_top_two(cli, slate):
    frame, scores, parts = slate
    first, second = np.argsort(-scores, kind="stable")[:2]
    printed = cli("explain run slate.csv --query 7")
    assert f"item{first + 10} outranks item{second + 10} by {scores[first] - scores[second]:.4g}" in printed
    line = next(line for line in printed.splitlines() if line.startswith(ODD))
    expected = [frame[ODD][int(first)], frame[ODD][int(second)], parts[first, 1] - parts[second, 1]]
    np.testing.assert_allclose(list(map(float, line.split()[1:])), expected, atol=1e-4)
    plot = Path(f"explain_{first + 10}_{second + 10}.svg")
    assert ODD in plot.read_text().replace("&lt;", "<").replace("&gt;", ">") and ElementTree.parse(plot)
    assert "already exists" in cli("explain run slate.csv --query 7", fails=True)


def test_the_command_takes_rows_by_id_or_by_number(cli, slate):
    printed = cli("explain run slate.csv --query 7 --row item12 --against item15 --out why.png")
    assert "(unseen)" in printed and "missing" in printed and "\x1b" not in printed
    assert Path("why.png").read_bytes().startswith(b"\x89PNG")
    best = next(row for row in np.argsort(-slate[1], kind="stable") + 10 if row != 12)
    assert {"12", str(best)} == set(re.findall(r"row (\d+)", cli("explain run nameless.csv --query 7 --row 12")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--query 99", "no query '99'"),
        ("--query 7 --row item1", "no row 'item1'"),
        ("--query 7 --row item11 --against item11", "both name"),
        ("--query 7 --out why.txt", "End the name in .svg"),
    ],
)
def test_the_command_refuses(cli, slate, options, message):
    assert message in cli(f"explain run slate.csv {options}", fails=True)


@pytest.mark.parametrize("host", ["catboost", "xgboost"])
def test_the_effects_of_many_features_add_up_to_the_gap(cli, host):
    config = f"data: {{path: wide.csv, categorical: [shop]}}\nmodel: {{host: {host}, max_trees: 20}}"
    X = np.random.default_rng(0).normal(size=(600, 20))
    shops = list(itertools.islice(itertools.cycle("abc"), 600))
    frame = pl.DataFrame(X).with_columns(qid=np.arange(600) // 10, label=1 * (X.sum(axis=1) > 0), shop=pl.Series(shops))
    frame.write_csv("wide.csv")
    cli("train c.yaml", config)
    printed = cli("explain runs/c wide.csv --query 3")
    *effects, gap = map(float, re.findall(r"([-+]\d\.\d{4}) *$", printed, re.MULTILINE))
    assert "6 other features" in printed and len(effects) == 16 and sum(effects) == pytest.approx(gap, abs=1e-3)


def test_compare_shows_the_scoring_time_of_a_second_call(cli, monkeypatch):
    clock, predict = [0.0], explain.Model.predict

    def slow_at_first(model, *arguments):
        clock[0] += 200 * 3e-6 if vars(model).get("warm") else 1
        vars(model)["warm"] = True
        return predict(model, *arguments)

    monkeypatch.setattr(explain.Model, "predict", slow_at_first)
    monkeypatch.setattr("gbrank.experiment.cross_validation.time", SimpleNamespace(perf_counter=lambda: clock[0]))
    printed = cli("compare c.yaml", "data: {path: train.csv}\nfolds: 3\nmodels: [{max_trees: 3}]")
    assert "Scoring" in printed and " 3.00\n" in printed
    assert "<td>3.00</td>" in Path("runs/c/report.html").read_text()
