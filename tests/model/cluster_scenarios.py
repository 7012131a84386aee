"""Run by test_distributed.py, inside a network namespace of its own."""

import fcntl
import os
import signal
import socket
import struct
import threading
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone

from gbrank import Ranker
from gbrank.cli import main
from gbrank.core.roles import ROLES
from gbrank.model.ids import History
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


def frame_with_ids(queries=400, seed=0):
    """Synthetic. Items differ, users differ in how much they like `b`, and `noise` says nothing."""
    rng, qid = np.random.default_rng(seed), np.repeat(np.arange(queries), 10)
    frame = pd.DataFrame(rng.integers(-2, 3, (len(qid), 3)).astype(float), columns=list("abc"))
    item, user = rng.integers(0, 60, len(qid)), rng.integers(0, 40, queries)[qid]
    merit = frame.a + np.where(user % 2, 1, -1) * frame.b + np.sin(item) + rng.normal(size=len(qid))
    frame = frame.assign(item=[f"i{i}" for i in item], user=[f"u{u}" for u in user], label=(merit > 1) * 1.0, qid=qid)
    frame = frame.assign(noise=[f"n{n}" for n in rng.integers(0, 60, len(qid))], day=qid // 8, key=qid // 2)
    frame = frame.assign(w=rng.uniform(1, 5, len(qid)), qw=1.0 + qid % 3, base=0.3 * frame.c, mostly=0.9 + qid % 2 / 10)
    seen = np.where(rng.random(len(qid)) < 0.02, 0.001, rng.uniform(0.1, 0.2, len(qid)))
    return frame.assign(seen=np.where(qid == 3, 1, seen))  # Only one worker holds the highest.


def fit_both(client, ranker, frame, features, init_model=None, **roles):
    """In one process, and on two workers from shuffled rows."""
    side = {ROLES[role].keyword: frame[name] for role, name in roles.items()}
    if "query_weight" in roles:
        side["query_weights"] = frame.groupby("qid")[roles["query_weight"]].first()
    alone = clone(ranker).fit(frame[features], frame.label, frame.qid, init_model=init_model, **side)
    spread = dd.from_pandas(frame.sample(frac=1, random_state=0).reset_index(drop=True), 3)
    return alone, clone(ranker).fit_distributed(spread, client, features=features, init_model=init_model, **roles)


def plain(host, loss="bpr", **options):
    return Ranker(loss, host, params=PLAIN[host] | {"max_depth": 3}, **{"max_trees": 8} | options)


@pytest.mark.parametrize(
    ("host", "options", "roles"),
    [
        ("lightgbm", {"validation_fraction": 0}, {"propensity": "seen", "weight": "w", "query_weight": "qw"}),
        *[(host, {"max_trees": 40, "min_trees": 3, "patience": 3}, {"time": "day"}) for host in support.HOSTS],
        ("lightgbm", {"refit": False, "calibration": "sigmoid"}, {"split_by": "key"}),
        ("xgboost", {"loss": "bce"}, {}),
    ],
)
def test_two_workers_give_the_model_of_one_process(client, host, options, roles):
    frame = frame_with_ids()
    alone, together = fit_both(client, plain(host, **options), frame, list("abc"), **roles)
    np.testing.assert_allclose(together.predict(frame), alone.predict(frame), atol=1e-4)
    np.testing.assert_allclose(together.validation_curve_, alone.validation_curve_, atol=1e-4)
    assert together.chosen_ | {"params": 0} == alone.chosen_ | {"params": 0}
    assert together.chosen_["params"] == pytest.approx(alone.chosen_["params"])
    if "calibration" in options or "loss" in options:
        np.testing.assert_allclose(together.predict_proba(frame), alone.predict_proba(frame), atol=1e-4)


def test_a_large_fit_goes_on_with_its_held_out_queries(client):
    frame = frame_with_ids(4500)
    alone, together = fit_both(client, plain("lightgbm", max_trees=12), frame, list("abc"))
    assert together.chosen_["trees_on_held_out"] == 8 and together.n_trees_ == 12
    np.testing.assert_allclose(together.predict(frame), alone.predict(frame), atol=1e-4)


@pytest.mark.parametrize(
    ("loss", "roles"), [("bpr", {}), ("bce", {"time": "day", "weight": "w", "propensity": "mostly"})]
)
def test_ids_get_the_statistics_of_one_process(client, loss, roles, monkeypatch):
    found, statistic = [], History.statistic
    monkeypatch.setattr(History, "statistic", lambda *call: found.append(statistic(*call)) or found[-1])
    frame, features = frame_with_ids(), ["a", "b", "item", "user", "noise"]
    alone, together = fit_both(client, plain("lightgbm", loss), frame, features, **roles)
    assert together.chosen_["id_columns"] == alone.chosen_["id_columns"]
    assert alone.chosen_["id_columns"].items() >= {"item": "mean label", "noise": "left out"}.items()
    assert loss == "bce" or alone.chosen_["id_columns"]["user"] == "taste for b"
    for one, spread in zip(found[:3], found[3:], strict=True):
        if one is not None:
            np.testing.assert_allclose(spread.by_code, one.by_code, atol=1e-6)
            by_row = np.concatenate(client.gather(spread.by_row))
            np.testing.assert_allclose(np.sort(by_row), np.sort(one.by_row), atol=1e-6)
    assert together.model_.id_memory == alone.model_.id_memory
    assert np.corrcoef(together.predict(frame), alone.predict(frame))[0, 1] > 0.98  # The hosts' bins differ.


@each_host
def test_it_goes_on_from_an_earlier_model(client, host):
    old, new, features = frame_with_ids(), frame_with_ids(seed=1), ["a", "b", "item"]
    earlier = plain(host).fit(old[features], old.label, old.qid, init_score=old.base)
    alone, together = fit_both(client, plain(host), new, features, earlier, init_score="base")
    assert together.n_trees_ == alone.n_trees_ > earlier.n_trees_
    assert together.chosen_["id_columns"] == {"item": "as in init_model"}
    scores = [one.predict(new, init_score=new.base) for one in (together, alone, earlier)]
    assert np.corrcoef(scores[0] - scores[2], scores[1] - scores[2])[0, 1] > 0.98


def test_one_large_label_sets_the_gain(client):
    frame = shuffled_frame()
    frame.loc[0, "label"] = 500
    assert Ranker("bpr", max_trees=2).fit_distributed(dd.from_pandas(frame, 2), client, drop=["seen"]).gain_ == "linear"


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
        (Ranker(), {"eval_set": ()}, "eval_set"),
        (Ranker(params={"num_machines": 3}), {}, "num_machines"),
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
    config = (tmp_path / "c.yaml").read_text()
    (tmp_path / "c.yaml").write_text(config.replace("max_trees: 40", "max_trees: 3, init_model: run"))
    with pytest.raises(SystemExit, match="^0$"):
        main(["train", str(tmp_path / "c.yaml"), "--out", str(tmp_path / "more")])
    assert Ranker.load(tmp_path / "more").n_trees_ == Ranker.load(tmp_path / "run").n_trees_ + 3


def test_the_docs_examples(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(support.ROOT / "docs" / "cluster.md")


@each_host
def test_a_killed_worker_is_an_error(host):
    ranker = Ranker(host=host, max_trees=10**6, validation_fraction=0)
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


def test_tiny_weights_and_a_worker_with_nothing_to_learn(client):
    frame = shuffled_frame().assign(w=1e-6)
    ranker = Ranker("bpr", max_trees=20)
    ranker.fit_distributed(dd.from_pandas(frame, 2), client, features=list("abcd"), weight="w")
    assert ranker.score(frame, frame.label, frame.qid) > 0.8
    one_useful = frame.assign(label=frame.label * (frame.qid == "q0"))
    assert ranker.fit_distributed(dd.from_pandas(one_useful, 2), client, features=list("abcd")).n_trees_ == 20
    with pytest.raises(ValueError, match="nothing to learn"):
        ranker.fit_distributed(dd.from_pandas(frame.assign(label=0), 2), client, features=list("abcd"))
