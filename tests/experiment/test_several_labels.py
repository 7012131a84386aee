"""Several labels, and a first-stage score, by config."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gbrank import Ranker
from gbrank.commands import tune
from tests.support import ndcg, toy

DATA = "data: {path: train.csv, test: test.csv, label: [click, $sale^$]}\n"


@pytest.fixture
def tested(cli):
    """Rewrites the files with two labels that follow different features."""
    for seed, name in enumerate(("train.csv", "test.csv")):
        X, _, qid, _ = toy(seed=seed)
        frame = pl.DataFrame(X, list("abcd")).with_columns(qid=qid, click=1 * (X[:, 0] > 0.5))
        (frame := frame.with_columns(pl.Series("$sale^$", 1 * (X[:, 2] > 1)))).write_csv(name)
    return frame


def by_hand(run, frame):
    scores = Ranker.load(run).predict(frame.select(list("abcd")))
    return [ndcg(scores, frame[label], frame["qid"]) for label in ("click", "$sale^$")]


def test_train_reports_each_label(cli, tested):
    printed = cli("train c.yaml --out run", DATA + "model: {label_weights: {$sale^$: 3, click: 1}, max_trees: 20}")
    results = json.loads(Path("run/results.json").read_text())
    test, held = (
        [results[f"{on} ndcg@10 of {label}"] for label in ("click", "$sale^$")] for on in ("test", "validation")
    )
    assert test == pytest.approx(by_hand("run", tested)) and "test ndcg@10 of click" in printed
    assert np.average(held, weights=[1, 3]) == pytest.approx(results["validation ndcg@10"])


def test_compare_shows_the_trade(cli, tested):
    cli(
        "compare c.yaml --out run",
        DATA + "models: [{label_weights: [1, 0], max_trees: 20}, {label_weights: [0, 1], max_trees: 20}]",
    )
    summary = pl.read_csv("run/summary.csv").drop_nulls("difference")
    gaps = dict(zip(summary["metric"], summary["difference"], strict=True))
    assert gaps["ndcg@10 of click"] < -0.2 and gaps["ndcg@10 of $sale^$"] > 0.2
    plot = re.search(
        r'alt="ndcg@10 of \$sale\^\$ against [^"]*" src="[^,]*,([^"]*)', Path("run/report.html").read_text()
    )
    assert b"lightgbm, 0 : 1" in base64.b64decode(plot[1])


def test_compare_refuses_a_model_without_weights_before_any_fit(cli, tested):
    message = cli("compare c.yaml --out run", DATA + "models: [{label_weights: [1, 1]}, {loss: bpr}]", fails=True)
    assert "label_weights" in message and not Path("run.partial").exists()


def test_tune_follows_the_weighted_mean(cli, tested, monkeypatch):
    expected, measure = [], tune.weighted_mean

    def spy(metric, model, data, threads):
        scores = model.predict(data.table)
        each = [ndcg(scores, labels, data.qid) for labels in data.targets.label_columns.values()]
        expected.append(np.average(each, weights=[1, 3]))
        return measure(metric, model, data, threads)

    monkeypatch.setattr(tune, "weighted_mean", spy)
    printed = cli("tune c.yaml --out run", DATA + "folds: 3\ntrials: 1\nmodel: {label_weights: [1, 3], max_trees: 5}")
    assert json.loads(Path("run/results.json").read_text())["search_score"] == pytest.approx(np.mean(expected))
    assert "ndcg@10 of click" in printed and "ndcg@10 of $sale^$" in printed


def test_compare_takes_a_first_stage_score(cli):
    cli("compare c.yaml --out run", "data: {path: train.csv, init_score: a}\nfolds: 3\nmodels: [{max_trees: 3}]")
    assert pl.read_csv("run/summary.csv")["value"][0] > 0.8  # Only that column can take it so high.
