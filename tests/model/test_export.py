import json

import lightgbm as lgb
import numpy as np
import onnxmltools
import pytest
import shap
import treelite
import xgboost as xgb
from onnxmltools.convert.common.data_types import FloatTensorType

import gbrank
from gbrank import Ranker
from tests import support
from tests.engines import FORMATS, elasticsearch_scores
from tests.support import HOSTS, QUICK

LIBRARIES = {"lightgbm": lgb, "xgboost": xgb}


def training_data():
    """Two features have missing values, and in one of them that alone tells something."""
    X, y, qid, group = support.toy(200)
    rng = np.random.default_rng(1)
    X[rng.random(len(X)) < 0.2, 0] = np.nan
    X[rng.random(len(X)) < 0.1 + 0.3 * y, 3] = np.nan
    return X.astype(np.float32), y, qid, group


def splits_of(node):
    if "leaf" not in node:
        yield node
        for child in node["children"]:
            yield from splits_of(child)


@pytest.fixture(scope="module", params=HOSTS)
def case(request, tmp_path_factory):
    """A model, its files, and rows that hold missing values or lie at and beside its thresholds."""
    X, y, qid, _ = training_data()
    ranker, folder = Ranker(host=request.param, **QUICK).fit(X, y, qid), tmp_path_factory.mktemp("export")
    exported = gbrank.export(ranker, folder / "trees.json", "elasticsearch")
    rows = [np.where(np.eye(4), np.nan, X[:4])]
    for index, split in enumerate(s for tree in json.loads(exported.path.read_text()) for s in splits_of(tree)):
        threshold, near = np.float32(split["split_condition"]), np.tile(X[index], (2, 1))
        near[:, exported.features.index(split["split"])] = threshold, np.nextafter(threshold, np.float32(-np.inf))
        rows += [near] if threshold < 1e38 else []
    rows = np.vstack(rows).astype(np.float32)
    return ranker, gbrank.export(ranker, folder / "model.json").path, exported, rows


def test_the_plugins_rules_give_the_scores_up_to_the_shift(case):
    ranker, _, exported, rows = case
    scores = elasticsearch_scores(exported, rows)
    assert scores.min() >= 0 > ranker.predict(rows).min()
    np.testing.assert_allclose(scores - exported.shift, ranker.predict(rows), atol=1e-5)


def test_the_native_file_serves_without_gbrank(case, tmp_path):
    ranker, path, _, rows = case
    np.save(tmp_path / "rows.npy", rows)
    code = f"""
import sys, numpy, {ranker.host} as host
sys.modules["gbrank"] = None
booster, rows = host.Booster(model_file=sys.argv[1]), numpy.load(sys.argv[2])
print(getattr(booster, "inplace_predict", booster.predict)(rows).tolist())
"""
    np.testing.assert_array_equal(
        json.loads(support.run_python(code, path, tmp_path / "rows.npy")), ranker.predict(rows)
    )


def test_onnx_treelite_and_shap_accept_the_native_file(case):
    ranker, path, _, rows = case
    booster, expected = LIBRARIES[ranker.host].Booster(model_file=path), ranker.predict(rows)
    compiled = getattr(treelite.frontend, f"load_{ranker.host}_model")(path)
    np.testing.assert_allclose(
        treelite.gtil.predict(compiled, rows.astype(float if ranker.host == "lightgbm" else "f4")).ravel(),
        expected,
        atol=1e-5,
    )
    explainer = shap.TreeExplainer(booster)
    np.testing.assert_allclose(explainer.shap_values(rows).sum(1) + explainer.expected_value, expected, atol=1e-4)
    model = getattr(onnxmltools, f"convert_{ranker.host}")(booster, initial_types=[("x", FloatTensorType([None, 4]))])
    onnxruntime = pytest.importorskip("onnxruntime", reason="it has no wheel for the newest Python")
    scores = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": rows})[0]
    np.testing.assert_allclose(scores.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("host", HOSTS)
def test_a_plain_booster_with_a_base_score(host, tmp_path):
    X, y, _, group = training_data()
    booster = LIBRARIES[host].train(
        {"objective": "poisson" if host == "lightgbm" else "count:poisson"}, support.dataset(host, X, y, group), 5
    )
    exported = gbrank.export(booster, tmp_path / "trees.json", "elasticsearch")
    scores = elasticsearch_scores(exported, X[:300])
    np.testing.assert_allclose(scores - exported.shift, np.log(support.predict(booster, X[:300])), atol=1e-5)
    native = LIBRARIES[host].Booster(model_file=gbrank.export(booster, tmp_path / "model.ubj").path)
    np.testing.assert_array_equal(support.predict(native, X), support.predict(booster, X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"linear_tree": True}}, "linear_tree"),
        ({"params": {"zero_as_missing": True}}, "zero_as_missing"),
    ],
)
@pytest.mark.parametrize("format", FORMATS)
def test_what_the_format_cannot_hold_is_refused(format, options, message, tmp_path):
    X, y, qid, _ = support.toy()
    with pytest.raises(ValueError, match=message):
        gbrank.export(Ranker(**options, **QUICK).fit(abs(X.round()), y, qid), tmp_path / "trees.json", format)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_unasked(case):
    ranker, path, _, _ = case
    with pytest.raises(FileExistsError):
        gbrank.export(ranker, path)
    with pytest.raises(FileExistsError, match="will not be replaced"):
        ranker.save(path.parent, overwrite=True)
    assert gbrank.export(ranker, path, overwrite=True).path.exists()


def test_a_feature_too_fine_for_float32_keeps_its_thresholds():
    _, y, qid, _ = support.toy()
    timestamps = 1.8e9 + 5 * y[:, None]
    assert Ranker(**QUICK).fit(timestamps, y, qid).score(timestamps, y, qid) == 1
