"""The progress bar, and Ctrl-C."""

import io
import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from gbrank import Ranker
from gbrank.model import progress
from tests.model.test_ids import shop
from tests.support import HOSTS, QUICK, toy

each_host = pytest.mark.parametrize("host", HOSTS)
MODEL = "{min_trees: 30, max_trees: 30}"


@pytest.fixture
def press(monkeypatch):
    """Presses Ctrl-C in this process after these trees, counted over all runs."""
    grown = progress.FitProgress.tree_grown

    def at(*trees):
        seen = []

        def tree_grown(self, *arguments):
            seen.append(arguments)
            for _ in range(trees.count(len(seen))):
                signal.raise_signal(signal.SIGINT)
            return grown(self, *arguments)

        monkeypatch.setattr(progress.FitProgress, "tree_grown", tree_grown)
        return seen

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
    yield at
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def interrupted(ranker, *data, **side):
    with pytest.raises(KeyboardInterrupt, match="best"):
        ranker.fit(*data, **side)
    assert ranker.chosen_["interrupted"]
    return ranker


@each_host
@pytest.mark.parametrize(("pressed", "grown"), [(12, 12), (32, 30)], ids=["first run", "refit"])
def test_ctrl_c_leaves_the_best_model_without_a_refit(host, pressed, grown, press, tmp_path):
    (X, y, qid, _), options = toy(), {"host": host, "calibration": "sigmoid", "min_trees": 30}
    seen = press(pressed)
    ranker = interrupted(Ranker(max_trees=30, **options), X, y > 0, qid)
    assert len(seen) == pressed and len(ranker.validation_curve_) == grown
    assert ranker.n_trees_ == np.argmax(ranker.validation_curve_) + 1 or ranker.n_trees_ == grown == 30
    params = {name: value for name, value in ranker.chosen_["params"].items() if not name.startswith("extra_")}
    same = Ranker(max_trees=ranker.n_trees_, refit=False, params=params, **options).fit(X, y > 0, qid)
    ranker.save(tmp_path / "run")
    np.testing.assert_allclose(Ranker.load(tmp_path / "run").predict_proba(X), same.predict_proba(X), atol=1e-6)


@each_host
@pytest.mark.parametrize("pressed", [5, 25], ids=["held out", "joined"])
def test_ctrl_c_in_a_large_fit(host, pressed, press):
    X, y, qid, _ = toy(6000, 4)
    seen = press(pressed)
    ranker = interrupted(Ranker(host=host, max_trees=30), X, y, qid)
    assert len(seen) == pressed and ranker.n_trees_ == np.argmax(ranker.validation_curve_) + 1
    assert ranker.score(X, y, qid) > 0.8


@each_host
def test_ctrl_c_keeps_the_earlier_model_and_its_ids(host, press):
    options, today = {"host": host, "validation_fraction": 0}, shop(seed=1)
    earlier = Ranker(max_trees=10, **options).fit(*shop())
    expected = Ranker(max_trees=4, **options).fit(*today, init_model=earlier).predict(today[0])
    press(4)
    ranker = interrupted(Ranker(max_trees=50, **options), *today, init_model=earlier)
    np.testing.assert_array_equal(ranker.predict(today[0]), expected)


def test_a_second_ctrl_c_ends_the_fit_at_once(press):
    press(5, 5)
    with pytest.raises(KeyboardInterrupt):
        (ranker := Ranker()).fit(*toy()[:3])
    assert not hasattr(ranker, "model_")


def test_another_thread_can_fit():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(Ranker(**QUICK).fit, *toy()[:3]).result().n_trees_


def test_train_saves_an_interrupted_run_but_replaces_none(cli, press):
    def results(run):
        return json.loads(Path(run, "results.json").read_text())

    press(5)
    assert cli("train c.yaml --out run", f"data: {{path: train.csv}}\nmodel: {MODEL}", fails=True) == 130
    assert results("run")["interrupted"] and Ranker.load("run").n_trees_ <= 5
    assert "Interrupted. Saved the best" in cli("train c.yaml --out run --overwrite")
    finished = results("run")
    for place in ("run.interrupted", "run.interrupted-2"):
        press(5)
        cli("train c.yaml --out run --overwrite", fails=True)
        assert results(place)["interrupted"] and results("run") == finished and not finished["interrupted"]


@pytest.mark.parametrize("command", ["compare", "tune"])
def test_no_interrupted_fit_is_kept(command, cli, press):
    config = f"data: {{path: train.csv}}\nfolds: 3\ntrials: 1\nmodels: [{MODEL}]"
    press(35)
    cli(f"{command} c.yaml --out run", config, fails=True)
    assert not Path("run").exists() and len(list(Path().glob("run.partial/fits/*"))) == (command == "compare")
    cli(f"{command} c.yaml --out run")
    assert {len(json.loads(fit.read_text())["curve"]) for fit in Path().glob("run/fits/*/fit.json")} == {30}


@pytest.mark.parametrize(("terminal", "silence", "shown"), [(True, 0, True), (False, 0, False), (True, 1e6, False)])
def test_only_a_long_fit_in_a_terminal_shows_progress(terminal, silence, shown, monkeypatch):
    screen, update = io.StringIO(), progress.Bar.update
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_SILENT_SECONDS", silence)
    monkeypatch.setattr(progress.Bar, "update", lambda bar: (setattr(bar, "mininterval", 0), update(bar)))
    ranker = Ranker(max_trees=9).fit(*toy()[:3])
    parts = f"Tree 9, held-out ndcg@10 {ranker.validation_curve_[-1]:.4f}", "Refit, tree 1 of", " left"
    assert all(part in screen.getvalue() for part in parts) if shown else not screen.getvalue()
