"""The scorer against the hosts' own `predict`."""

import hashlib
import json
import os
import pickle
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import gbrank
from gbrank.hosts.registry import get_host
from gbrank.serving import kernel, scorer
from gbrank.serving.forest import Forest
from gbrank.serving.scorer import Scorer
from tests.support import HOSTS, run_python, toy

CODES = (4, 5)
ODD_NUMBERS = [np.nan, 0.0, -0.0, 1e-36, -1e-36, 1e-35, -1e-35, 2e-35, -2e-35, 1e-45, 1e-300, 3e38, -3e38]
ODD_CODES = [-0.5, -1, -1.5, 0.5, 2.5, 40, 3000, 2**24, 2**31, 2**32 + 1]


def trained(host, seed=0, rounds=12, leaves=31, rows=1500, bins=255, gaps=True):
    """On synthetic columns: two of reals, one with many zeros, one of whole numbers, and two of categories."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6))
    X[:, 2], X[:, 3] = X[:, 2] * (rng.random(rows) < 0.5), np.round(3 * X[:, 3])
    X[:, 4], X[:, 5] = rng.integers(0, 4, rows), 7 * rng.integers(0, 40, rows)
    y = np.sin(3 * X).sum(axis=1) + (X[:, 2] == 0) + rng.normal(size=rows)
    X[(rng.random(X.shape) < 0.1 * gaps) & (np.arange(6) != 1)] = np.nan
    if host == "xgboost":
        data = xgb.DMatrix(X, y, feature_types=list("qqqqcc"), enable_categorical=True)
        params = {"max_depth": 0, "max_leaves": leaves, "grow_policy": "lossguide", "max_bin": bins, "nthread": 1}
        return xgb.train(params, data, rounds), X
    params = {"num_leaves": leaves, "max_bin": bins, "min_data_in_leaf": 1, "min_data_per_group": 5, "verbosity": -1}
    return lgb.train(params | {"num_threads": 1}, lgb.Dataset(X, y, categorical_feature=list(CODES)), rounds), X


def hard_rows(forest, X, rows, seed=0):
    """Half of the cells lie at a threshold, a step from one in either precision, or are odd values."""
    rng = np.random.default_rng(seed)
    X = X[rng.integers(0, len(X), rows)]
    for column in range(X.shape[1]):
        at = forest.threshold[forest.numeric & (forest.feature == column)].clip(-1e38, 1e38)
        near = [np.nextafter(at.astype(kind), kind(side)) for kind in (np.float32, np.float64) for side in (-9e9, 9e9)]
        odd = ODD_NUMBERS + ODD_CODES * (column in CODES)
        pool = np.concatenate([at, at.astype(np.float32), *near, np.tile(odd, len(at) // 10 + 1)])
        X[:, column] = np.where(rng.random(rows) < 0.5, rng.choice(pool, rows), X[:, column])
    return X


def native(booster, X):
    if isinstance(booster, xgb.Booster):
        return booster.inplace_predict(X.toarray() if sparse.issparse(X) else X, predict_type="margin")
    return booster.predict(X, raw_score=True, num_threads=1)


@pytest.mark.parametrize("host", HOSTS)
@settings(max_examples=30, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    rounds=st.integers(1, 18),
    leaves=st.sampled_from([2, 5, 33, 128]),
    rows=st.sampled_from([1, 3, 63, 64, 65, 256, 257, 700]),
    gaps=st.booleans(),
)
def test_random_models_give_their_hosts_scores(host, seed, rounds, leaves, rows, gaps):
    booster, X = trained(host, seed, rounds, leaves, 500, gaps=gaps)
    forest = get_host(host).forest(booster)
    score, X = Scorer(forest, 6), hard_rows(forest, X, rows, seed)
    for matrix in (X, X.astype(np.float32), sparse.csr_matrix(X), sparse.csr_matrix(X.astype(np.float32))):
        assert_array_equal(score(matrix), native(booster, matrix))


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("leaves", [255, 256, 257, 900])
def test_large_trees_with_many_thresholds(host, leaves):
    booster, X = trained(host, rounds=9, leaves=leaves, rows=4000, bins=2000)
    forest = get_host(host).forest(booster)
    assert np.diff(forest.starts).max() == 2 * leaves - 1
    assert len(np.unique(forest.threshold[forest.feature == 0])) > 255
    X = hard_rows(forest, X, 2000)
    assert_array_equal(Scorer(forest, 6)(X), native(booster, X))


def chain(depth):
    """One tree, in which x scores the number of 0, 1, ... depth - 1 that lie below it."""
    node = np.arange(2 * depth + 1)
    split = (node % 2 == 0) & (node < 2 * depth)
    left, right = np.where(split, node + 1, -1), np.where(split, node + 2, -1)
    return Forest(np.array([0, len(node)]), split - 1, node / 2, ~split, left, right, node // 2 * 1.0, {})


@pytest.mark.parametrize("depth", [0, 125, 126, 127, 255, 3000])
def test_any_depth(depth):
    x = np.append(np.arange(-1, depth + 1, 0.5), np.nan)
    assert_array_equal(Scorer(chain(depth), 1)(x[:, None]), np.nan_to_num(np.ceil(x), nan=depth).clip(0, depth))


@pytest.mark.parametrize("host", HOSTS)
def test_layouts_threads_and_batches_change_nothing_and_share_one_version(host, monkeypatch):
    booster, X = trained(host, rounds=40, leaves=128)
    score, X = Scorer(get_host(host).forest(booster), 6), np.tile(X, (14, 1))
    expected, frozen = native(booster, X), X.copy()
    frozen.flags.writeable = False
    monkeypatch.setattr(scorer, "_BATCH_CELLS", 7000)
    for matrix in (X, frozen, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], sparse.csr_matrix(X)):
        assert_array_equal(score(matrix, 2), expected)
    assert_array_equal(score(X[::-3], 1), expected[::-3])
    assert len(kernel.score_rows.signatures) <= len(HOSTS)
    with ThreadPoolExecutor(4) as pool:
        slates = list(pool.map(lambda start: score(X[start : start + 150]), range(0, len(X), 150)))
    assert_array_equal(np.concatenate(slates), expected)


@pytest.mark.parametrize("host", HOSTS)
def test_the_kernel_stays_inside_its_memory(host):
    booster, X = trained(host, leaves=300)
    score = Scorer(get_host(host).forest(booster), 6)
    work, scores = np.full(score._floats + 4096, 7, np.float32), np.full(len(X) + 300, 7.0)

    class OneThread:
        def run(self, task, rows, floats):
            task(np.zeros(1, np.int64), work[:floats])

    score._score(X, score.features, 0.0, scores[: len(X)], OneThread())
    assert_array_equal(scores[: len(X)], native(booster, X))
    assert (work[score._floats :] == 7).all() and (scores[len(X) :] == 7).all()


def test_a_wide_sparse_matrix_costs_what_its_used_features_do():
    width, forest = 2_000_000, chain(3)
    score = Scorer(replace(forest, feature=np.where(forest.feature < 0, -1, width - 5)), width)
    # The last row's entries are out of order, and two of them add up.
    entries = [9, 1.5, 9, 1.5, 9, 1], [3, width - 5, width - 1, width - 5, 0, width - 5], [0, 2, 2, 3, 6]
    matrix = sparse.csr_matrix(entries, (4, width))
    score(matrix)
    tracemalloc.start()
    scores, (_, peak) = score(matrix), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert scores.tolist() == [2, 0, 0, 3]
    assert peak < 100_000


@pytest.mark.parametrize(
    ("field", "node", "value"),
    [
        ("left", 2, 0),
        ("left", 2, 2),
        ("left", 0, 7),
        ("left", 0, -1),
        ("right", 0, -1),
        ("right", 0, 1),
        ("feature", 0, 1),
        ("feature", 0, -2),
        ("feature", 1, 0),
        ("starts", 1, 9),
        ("threshold", 0, np.nan),
        ("value", 1, np.inf),
    ],
)
def test_a_forest_that_is_no_set_of_trees_is_refused(field, node, value):
    forest = chain(3)
    getattr(forest, field)[node] = value
    with pytest.raises(ValueError, match="damaged"):
        Scorer(forest, 1)


@pytest.mark.parametrize("sets", [{0: [-1]}, {0: [2**40]}, {1: [0]}, {99: [0]}])
def test_impossible_sets_are_refused(sets):
    with pytest.raises(ValueError, match="damaged"):
        Scorer(replace(chain(3), sets={node: np.array(codes) for node, codes in sets.items()}), 1)


def fitted(host, trees=3, **params):
    X, y, qid, _ = toy()
    X[:, 1] = np.digitize(X[:, 1], [-1, 0, 1])
    options = {"max_trees": trees, "validation_fraction": 0, "categorical": [1], "n_jobs": 1}
    return gbrank.Ranker(host=host, params=params, **options).fit(X, y, qid), X


def load_damaged_copies(host, folder, tries):
    """Change one number or line of the model's file at a time, and mend the checksum. Returns how many were refused."""
    ranker, X = fitted(host)
    ranker.save(folder)
    path, manifest = folder / get_host(host).MODEL_FILE, json.loads((folder / "manifest.json").read_text())
    text, rng, refused = path.read_text(), np.random.default_rng(0), 0
    trees = text.partition("[boosting")[0]
    spots = [*re.finditer(r"-?\d[\d.eE+-]*", trees), *re.finditer(r"[^\n,]+[\n,]", text[: len(trees) + 200])]
    for spot in rng.choice(spots, tries):
        wrong = str(rng.choice(["", "0", "1", "2", "-1", "-9", "40", "2000000000", "-2000000000", "1e99", "nan", "x"]))
        path.write_text(text[: spot.start()] + wrong + text[spot.end() :])
        manifest["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
        (folder / "manifest.json").write_text(json.dumps(manifest))
        try:
            loaded = gbrank.Ranker.load(folder)
        except ValueError:
            refused += 1
        else:
            assert np.allclose(loaded.predict(X), native(loaded.booster_, X), atol=1e-6), (spot, wrong)
    return refused


@pytest.mark.parametrize("host", HOSTS)
def test_a_damaged_file_with_a_matching_checksum_is_an_error_or_still_a_model(host, tmp_path):
    assert load_damaged_copies(host, tmp_path / "run", 300) > 100


@pytest.mark.parametrize("host", HOSTS)
def test_a_ranker_is_ready_to_score_without_its_host_but_stores_no_scorer(host, tmp_path, monkeypatch):
    ranker, X = fitted(host, 20)
    ranker.save(tmp_path / "run")
    stored, expected = pickle.dumps(ranker), native(ranker.booster_, X)
    assert b"gbrank.serving" not in stored and b"Codebook" not in stored
    rankers = [ranker, pickle.loads(stored), gbrank.Ranker.load(tmp_path / "run")]
    for name in ("gbrank.model.model.get_host", "gbrank.data.schema.Codebook"):
        monkeypatch.setattr(name, None)
    for one in rankers:
        assert_array_equal(one.predict(X), expected)


@pytest.mark.parametrize("params", [{"linear_tree": True}, {"zero_as_missing": True}])
def test_the_host_scores_what_a_forest_cannot_hold(params, tmp_path):
    ranker, X = fitted("lightgbm", 10, **params)
    X[::3, 0] = 0
    ranker.save(tmp_path / "run")
    assert_array_equal(gbrank.Ranker.load(tmp_path / "run").predict(X), native(ranker.booster_, X))


def test_trees_with_pruned_nodes(tmp_path):
    X, y, qid, _ = toy()
    params = {"tree_method": "exact", "gamma": 3}
    ranker = gbrank.Ranker(host="xgboost", params=params, max_trees=20, validation_fraction=0).fit(X, y, qid)
    assert re.search(rb'"num_deleted":"[1-9]', ranker.booster_.save_raw("json"))
    ranker.save(tmp_path / "run")
    assert_array_equal(gbrank.Ranker.load(tmp_path / "run").predict(X), native(ranker.booster_, X))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
def test_a_forked_child_scores_on_threads():
    run_python(
        """
import os, numpy as np, gbrank
data = gbrank.synthetic(100)
ranker = gbrank.Ranker(max_trees=100, validation_fraction=0).fit(data.features, data.labels, data.qid)
X = np.tile(data.features, (60, 1))
expected = ranker.predict(X)
if (child := os.fork()) == 0:
    os._exit(int((ranker.predict(X) != expected).any()))
assert os.waitpid(child, 0)[1] == 0
""",
        timeout=120,
    )
