"""Exports to search engines, held to each engine's rules. The data is synthetic unless it is named."""

import hashlib
import json
from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import gbrank
from gbrank import Ranker
from gbrank.cli import main
from gbrank.data.schema import Schema
from gbrank.hosts.registry import get_host
from gbrank.serving import solr
from gbrank.serving.engine_form import engine_form
from gbrank.serving.forest import Forest
from tests import support
from tests.engines import FORMATS, elasticsearch_scores, engine_scores, solr_rules, supplied
from tests.support import HOSTS

each_format = pytest.mark.parametrize("format", FORMATS)
SHORT = {"max_trees": 25, "validation_fraction": 0}


@pytest.fixture(scope="module", params=HOSTS)
def numeric(request):
    """A model of awkward numbers, and doubles that are missing or lie at and beside its thresholds."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 7))
    y = np.digitize(X[:, :5].sum(axis=1) + np.sin(3 * X[:, 5]), [0, 2])
    X = X * [1, 1e-6, 1e-20, 1e9, 1, 1, 1]
    X[:, 0], X[:, 3], X[:, 4] = X[:, 0].round(), X[:, 3].clip(0), X[:, 4].clip(0)
    X[rng.random(3000) < 0.2, 5] = np.nan
    X[:, 6] = np.where(rng.random(3000) < 0.1 + 0.3 * y, np.nan, 1)
    X = X.astype(np.float32)
    ranker = Ranker(host=request.param, **SHORT).fit(X, y, np.arange(3000) // 10)
    forest = get_host(ranker.host).forest(ranker.booster_)
    rows = [np.where(rng.random((300, 7)) < 0.3, np.nan, X[:300])]
    for node in np.flatnonzero((forest.feature >= 0) & (abs(forest.threshold) < 1e38)):
        at = np.float32(forest.threshold[node])
        below, above = (float(np.nextafter(at, np.float32(way))) for way in (-np.inf, np.inf))
        doubles = [forest.threshold[node], (float(at) + above) / 2]
        values = [below, at, above, 0, *doubles, *np.nextafter(doubles, np.inf), *np.nextafter(doubles, -np.inf)]
        rows.append(np.tile(X[node % 3000].astype(float), (len(values), 1)))
        rows[-1][:, forest.feature[node]] = values
    return ranker, np.vstack(rows)


@each_format
@pytest.mark.parametrize("fill", [False, True])
def test_rows_at_thresholds_and_with_gaps(numeric, format, fill, tmp_path):
    ranker, rows = numeric
    rows = rows if format == "vespa" else rows.astype(np.float32)
    exported = gbrank.export(ranker, tmp_path / "model.json", format, fill_missing=fill)
    np.testing.assert_allclose(engine_scores(format, exported, rows), ranker.predict(rows), atol=1e-5)


@pytest.mark.parametrize(
    ("format", "version"),
    [
        ("elasticsearch", {"unmatched": "is 0"}),
        ("elasticsearch", {"unmatched": "goes right"}),
        ("solr", {"before_9_2": True}),
    ],
)
def test_fill_missing_serves_engines_that_cannot_route_missing_values(numeric, format, version, tmp_path):
    ranker, rows = numeric[0], numeric[1][:300].astype(np.float32)
    default = gbrank.export(ranker, tmp_path / "default.json", format)
    assert "--fill-missing" in str(default)
    with pytest.raises(AssertionError):
        np.testing.assert_allclose(engine_scores(format, default, rows, **version), ranker.predict(rows), atol=1e-3)
    filled = gbrank.export(ranker, tmp_path / "filled.json", format, fill_missing=True)
    assert not np.isnan(list(supplied(filled, rows).values())).any()
    np.testing.assert_allclose(engine_scores(format, filled, rows, **version), ranker.predict(rows), atol=1e-5)
    with pytest.raises(ValueError, match="fill_missing is for search engines"):
        gbrank.export(ranker, tmp_path / "native.json", fill_missing=True)


def stumps(thresholds, missing_left, sets=()):
    """Tree t splits feature 0, and adds t + 1 on its left."""
    count = len(thresholds)
    at_roots = lambda values, fill: np.column_stack([values, np.full((count, 2), fill)]).ravel()  # noqa: E731
    roots, value = 3 * np.arange(count), np.outer(np.arange(count) + 1.0, [0, 1, 0]).ravel()
    splits = at_roots(np.zeros(count, int), -1), at_roots(thresholds, 0.0), at_roots(missing_left, False)
    children = at_roots(roots + 1, -1), at_roots(roots + 2, -1)
    return Forest(np.arange(count + 1) * 3, *splits, *children, value, {3 * t: s for t, s in enumerate(sets)})


@pytest.mark.parametrize("size", [1e-30, 1e-12, 1e-6, 1e-3, 1, 1e6, 1e20])
def test_solrs_slack_is_taken_off_exactly(size):
    edges = np.append(np.random.default_rng(0).normal(size=60) * size, np.nextafter(np.float32([-1, -0.25]), 0))
    edges = edges.astype(np.float32)
    values = np.concatenate([edges, np.nextafter(edges, np.float32(np.inf)), [0, -3e38, 3e38]])
    model = solr.model_json(stumps(edges, np.zeros(len(edges), bool)), ["x"], "m", True)
    expected = (values[:, None] <= edges) @ np.arange(1, len(edges) + 1)
    np.testing.assert_array_equal(solr_rules(model, {"x": values}, np.arange(len(values))), expected)


def test_solr_with_tiny_and_huge_thresholds():
    model = solr.model_json(stumps([-1e-35, 1e-35, 1e15], [False] * 3), ["x"], "m", True)
    assert solr_rules(model, {"x": np.array([-1e-30, 0, 1e-30, 2e15])}, np.arange(4)).tolist() == [6, 5, 3, 0]
    with pytest.raises(ValueError, match="cannot split 'x' both at 1e-20 and at 1e[+]30"):
        solr.model_json(stumps([1e-20, 1e30], [False] * 2), ["x"], "m", True)


@pytest.mark.parametrize("kind", ["thresholds", "nested sets", "any sets"])
def test_nested_splits_share_one_table_and_no_tree_grows(kind):
    rng, count = np.random.default_rng(0), 12 if kind == "any sets" else 3000
    # A column for each code, and the last for a missing value, which has a place in the order too.
    place = np.append(np.arange(count), 1000.5) if kind == "thresholds" else rng.permutation(count + 1)
    cuts = np.append(rng.uniform(0, count, 200), [1000.2, 1000.7, -1])
    left = place <= cuts[:, None] if kind != "any sets" else rng.random((len(cuts), count + 1)) < 0.5
    left ^= (rng.random((len(cuts), 1)) < 0.5) & (kind == "nested sets")
    forest = stumps(cuts, left[:, -1], [] if kind == "thresholds" else [np.flatnonzero(row[:-1]) for row in left])
    texts = [f"id{code}" for code in range(count)]
    form, inputs = engine_form(forest, Schema(["id"], {"id": texts}), False)
    assert len(inputs) == 1 or (kind == "any sets" and len(inputs) < len(cuts) / 2)
    assert len(form.feature) == len(forest.feature)
    features = {one.name: np.array([one.codes.get(t, one.unseen) for t in [*texts, "new"]]) for one in inputs}
    assert all(one.missing == one.unseen for one in inputs)
    model = solr.model_json(form, list(features), "m", False)
    np.testing.assert_array_equal(solr_rules(model, features, np.arange(count + 1)), np.arange(1, 204) @ left)


def test_a_lone_set_is_a_flag():
    forest = stumps([0, 0], [False, True], [np.array([1]), np.array([0, 2])])
    (flag,) = engine_form(forest, Schema(["size"], {"size": ["S", "M", "L"]}), False)[1]
    assert str(flag) == "'size_flag': 1 if 'size' is 'M'; 0 for any other value; 0 if missing"


@each_format
@pytest.mark.parametrize("host", HOSTS)
def test_a_plain_booster_with_categories_and_a_base(host, format, tmp_path):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(12, size=2000), rng.integers(3, size=2000), rng.normal(size=2000)])
    X = np.where(rng.random(X.shape) < 0.1, np.nan, X).astype(np.float32)
    y = 5 + np.nan_to_num(np.sin(3 * X), nan=0.8).sum(axis=1)
    rows = np.vstack([X[:300], [[40, 7, 0], [12, 3, np.nan]]]).astype(np.float32)
    if host == "lightgbm":
        booster = lgb.train({"verbosity": -1}, lgb.Dataset(X, y, categorical_feature=[0, 1]), 10)
    else:
        booster = xgb.train({}, xgb.DMatrix(X, y, feature_types=["c", "c", "q"], enable_categorical=True), 10)
    exported = gbrank.export(booster, tmp_path / "model.json", format)
    expected = getattr(booster, "inplace_predict", booster.predict)(rows)
    np.testing.assert_allclose(engine_scores(format, exported, rows), expected, atol=1e-5)


def shops():
    X, y, qid, _ = support.toy()
    return pd.DataFrame({"shop": np.where(y > 0, "=big", "small"), "shop_code": X[:, 0], "none": "a"}), y, qid


def test_the_command_says_and_writes_what_to_supply(tmp_path, capsys):
    frame, y, qid = shops()
    Ranker(**SHORT).fit(frame, y, qid).save(tmp_path / "run")
    with pytest.raises(SystemExit, match="^0$"):
        main(["export", str(tmp_path / "run"), str(tmp_path / "m.json"), "--format", "solr", "--fill-missing"])
    printed, beside = capsys.readouterr().out, json.loads((tmp_path / "m.json.inputs.json").read_text())
    assert "'shop_code_2': the code of 'shop' in a table of 2;" in printed
    assert "'shop_code': the number in 'shop_code'; 0 if" in printed
    assert [one["kind"] for one in beside["inputs"]][-2:] == ["number", "unused"]
    assert beside["model_sha256"] == hashlib.sha256((tmp_path / "m.json").read_bytes()).hexdigest()


def test_the_two_files_are_written_together_or_not_at_all(tmp_path):
    frame, y, qid = shops()
    ranker, path = Ranker(**SHORT).fit(frame, y, qid), tmp_path / "m.json"
    (tmp_path / "m.json.inputs.json").write_text("mine")
    with pytest.raises(FileExistsError, match="inputs.json"):
        gbrank.export(ranker, path, "vespa")
    assert [found.read_text() for found in tmp_path.iterdir()] == ["mine"]
    assert gbrank.export(ranker, path, overwrite=True).inputs[0].codes == {"=big": 0, "small": 1}
    plain = gbrank.export(Ranker(**SHORT).fit(frame[["shop_code"]], y, qid), path, overwrite=True)
    assert len(json.loads(plain.inputs_path.read_text())["inputs"]) == 1


def test_vespa_gets_rank_features_and_keeps_doubles(tmp_path):
    names = ["bm25(title)", "fieldMatch(body).completeness", "unit price", "unit-price", "max", "1) + (2", "größe"]
    frame = pd.DataFrame(1.8e9 + np.random.default_rng(0).integers(9, size=(600, 7)), columns=names)
    ranker = Ranker(**SHORT).fit(frame, frame.sum(axis=1).rank() // 200, np.arange(600) // 10)
    exported = gbrank.export(ranker, tmp_path / "m.json", "vespa")
    assert exported.features == [*names[:2], "unit_price", "unit_price_2", "feature_max", "feature_1_2", "gr_e"]
    np.testing.assert_allclose(engine_scores("vespa", exported, frame), ranker.predict(frame), atol=1e-6)
    with pytest.raises(ValueError, match="float32.*'unit price'"):
        gbrank.export(ranker, tmp_path / "solr.json", "solr")


def test_an_unmatched_code_counts_as_missing(tmp_path):
    frame, y, qid = shops()
    ranker = Ranker(**SHORT).fit(frame[["shop"]], y, qid)
    exported = gbrank.export(ranker, tmp_path / "m.json", "elasticsearch")
    score = elasticsearch_scores(exported, np.full((1, len(exported.features)), np.nan)) - exported.shift
    np.testing.assert_allclose(score, ranker.predict(pd.DataFrame({"shop": ["new"]})), atol=1e-5)


def test_a_tree_too_deep_for_json_is_refused():
    nodes = np.arange(2 * 201 + 1)
    inner = (nodes % 2 == 0) & (nodes < nodes[-1])
    chain = replace(stumps(np.zeros(135), np.zeros(135, bool)), starts=np.array([0, len(nodes)]))
    chain = replace(chain, feature=np.append(inner - 1, [-1, -1]), left=nodes + 1, right=nodes + 2)
    with pytest.raises(ValueError, match="depth up to 200"):
        solr.model_json(chain, ["x"], "m", True)


@pytest.mark.parametrize("name", ["horses", "ranklens", "boatrace", "london", "grocery"])
def test_real_tables(name, tmp_path):
    table = pd.read_parquet(support.real_data(f"tables/{name}.parquet"))
    train, test = table[table["part"] == "train"][:15_000], table[table["part"] == "test"][-1000:]
    columns = [column for column in table if column not in ("qid", "label", "part", "time", "position")]
    ranker = Ranker(max_trees=40).fit(train[columns], train["label"], train["qid"])
    for format in FORMATS:
        exported = gbrank.export(ranker, tmp_path / f"{format}.json", format)
        np.testing.assert_allclose(engine_scores(format, exported, test), ranker.predict(test[columns]), atol=1e-4)
