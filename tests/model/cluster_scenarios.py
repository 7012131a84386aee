"""Run by test_distributed.py, inside a network namespace of its own."""

import fcntl
import os
import signal
import socket
import struct
import threading
import time
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

from gbrank import Ranker
from gbrank.cli import main
from tests import support
from tests.doc_examples import run_page

each_host = pytest.mark.parametrize("host", support.HOSTS)
# Without sampling, which each worker would do in its own way.
PLAIN = {
    "lightgbm": {
        "extra_trees": False,
        "feature_fraction": 1,
        "min_data_in_leaf": 0,
        "min_sum_hessian_in_leaf": 20,
        "lambda_l2": 1,
    },
    "xgboost": {"subsample": 1, "colsample_bylevel": 1, "reg_lambda": 1},
}


@pytest.fixture(scope="module", autouse=True)
def loopback_only():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    set_interface_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))


def two_workers(port=0):
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_port=port, dashboard_address=None)


@pytest.fixture(scope="module")
def client():
    with two_workers(8786) as client:  # The port that the docs' examples name.
        yield client


def shuffled_frame(seed=0):
    X, y, qid, _ = support.toy(300, seed=seed)
    frame = pd.DataFrame(X.clip(-2, 2).round(), columns=list("abcd"))
    frame = frame.assign(
        shop=np.where(X[:, 0] > 0.5, "x", "y"), label=y, qid=[f"q{q}" for q in qid], seen=1 / (1 + qid % 3 + y)
    )
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


@each_host
@pytest.mark.parametrize("side", [{}, {"propensity": "seen"}])
def test_two_workers_give_the_bpr_model_of_one_process(client, host, side):
    frame, ranker = (
        shuffled_frame(),
        Ranker("bpr", host, params=PLAIN[host] | {"max_depth": 3}, max_trees=5, validation_fraction=0),
    )
    X = frame[list("abcd")]
    expected = ranker.fit(X, frame.label, frame.qid, **{role: frame[name] for role, name in side.items()}).predict(X)
    ranker.fit_distributed(dd.from_pandas(frame, 5), client, features=list("abcd"), **side)
    np.testing.assert_allclose(ranker.predict(X), expected, atol=1e-5)


@each_host
def test_yetirank_is_as_good_on_two_workers(client, host):
    frame, new, ranker = shuffled_frame(), shuffled_frame(1), Ranker(host=host, max_trees=100, validation_fraction=0)
    alone = ranker.fit(frame[[*"abcd", "shop"]], frame.label, frame.qid).score(new, new.label, new.qid)
    together = ranker.fit_distributed(dd.from_pandas(frame, 3), client, drop=["seen"]).score(new, new.label, new.qid)
    assert together == pytest.approx(alone, abs=0.015) and ranker.model_.schema.categories == {"shop": ["x", "y"]}


def test_what_cannot_work_is_refused_by_name(client):
    frame = dd.from_pandas(shuffled_frame(), 2)
    for ranker, columns, message in [
        (Ranker(), {"position": "a"}, "position cannot be learned"),
        (Ranker(), {"time": "a"}, "time would do nothing"),
        (Ranker(calibration="sigmoid"), {}, "calibration"),
        (Ranker(), {"propensity": "seen", "weight": "a"}, "weight and propensity"),
        (Ranker("bce"), {}, "from 0 to 1 for BCE"),
    ]:
        with pytest.raises(ValueError, match=message):
            ranker.fit_distributed(frame, client, **columns)


def test_a_config_trains_on_a_running_cluster(client, tmp_path):
    frame = shuffled_frame()
    dd.from_pandas(frame, 3).to_parquet(tmp_path / "rows")
    (tmp_path / "c.yaml").write_text(
        "data: {path: rows, drop: [seen]}\nmodel: {max_trees: 40}\ncluster: {address: 'tcp://127.0.0.1:8786'}"
    )
    with pytest.raises(SystemExit, match="^0$"):
        main(["train", str(tmp_path / "c.yaml"), "--out", str(tmp_path / "run")])
    assert Ranker.load(tmp_path / "run").score(frame, frame.label, frame.qid) > 0.8


def test_lightgbm_neither_warns_nor_silences_warnings(client):
    frame = dd.from_pandas(shuffled_frame(), 2)
    with warnings.catch_warnings(record=True, action="always") as said:
        Ranker(max_trees=2).fit_distributed(frame, client, drop=["seen"])
        assert "n_jobs" not in str([*warnings.filters, *(one.message for one in said)])


def test_the_docs_examples(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(support.ROOT / "docs" / "cluster.md")


@each_host
def test_a_killed_worker_is_an_error(host):
    ranker = Ranker(host=host, max_trees=10**6)
    with two_workers() as client:
        victim = min(client.run(os.getpid).values())

        def kill_once_training():
            earlier = set()
            while not earlier & (running := {key for keys in client.processing().values() for key in keys}):
                earlier = running
                time.sleep(4)  # Only the training itself runs this long.
            os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill_once_training, daemon=True).start()
        with pytest.raises(ConnectionError, match="was lost"):
            ranker.fit_distributed(dd.from_pandas(shuffled_frame(), 4), client, drop=["seen"])
    assert not hasattr(ranker, "model_")


@each_host
def test_tiny_weights_and_a_worker_with_nothing_to_learn(client, host):
    frame = shuffled_frame().assign(w=1e-6)
    ranker = Ranker("bpr", host, max_trees=20)
    ranker.fit_distributed(dd.from_pandas(frame, 2), client, features=list("abcd"), weight="w")
    assert ranker.score(frame, frame.label, frame.qid) > 0.8
    one_useful = frame.assign(label=frame.label * (frame.qid == "q0"))
    assert ranker.fit_distributed(dd.from_pandas(one_useful, 2), client, features=list("abcd")).n_trees_ == 20
    with pytest.raises(ValueError, match="nothing to learn"):
        ranker.fit_distributed(dd.from_pandas(frame.assign(label=0), 2), client, features=list("abcd"))
