from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import gbrank
from tests.support import real_data, toy

X, Y, QID, _ = toy()
SCORES = {"old": X[:, 1], "new": X[:, 0]}
COUNTRY = np.array(["de", "fr", "us"])[QID % 3]


def test_differences_match_a_paired_t_test_in_each_segment_and_any_row_order():
    rows = np.random.default_rng(0).permutation(len(Y))
    table = gbrank.compare({k: v[rows] for k, v in SCORES.items()}, Y[rows], QID[rows], "map", by=COUNTRY[rows])
    assert table.columns == ["model", "metric", "segment", "value", "difference", "margin"] and len(table) == 6
    for row in table.filter(model="new").to_dicts():
        own = row["segment"] == COUNTRY
        old, new = (gbrank.evaluate(s[own], Y[own], QID[own], "map").per_query["map"] for s in SCORES.values())
        low, high = stats.ttest_rel(new, old, nan_policy="omit").confidence_interval()
        expected = np.nanmean(new), (low + high) / 2, (high - low) / 2
        assert (row["value"], row["difference"], row["margin"]) == pytest.approx(expected)


def test_options_reach_the_values_and_copies_under_one_key_do_not_narrow_the_margin():
    options = {"gain": "linear", "query_weights": np.arange(60.0), "propensity": np.tile(1 / np.arange(1, 11), 60)}
    value = gbrank.compare(SCORES, Y, QID, **options)["value"][1]
    assert value == pytest.approx(gbrank.evaluate(X[:, 0], Y, QID, **options)["ndcg@10"])
    twice = {name: np.tile(scores, 2) for name, scores in SCORES.items()}, np.tile(Y, 2), np.append(QID, QID + 60)
    margin = gbrank.compare(*twice, split_by=np.tile(QID, 2))["margin"][1]
    assert margin == pytest.approx(gbrank.compare(SCORES, Y, QID)["margin"][1])


def test_segments_without_a_value_and_bad_input():
    table = gbrank.compare(
        {"a": [1, 0, 1, 0], "b": [0, 1, 0, 1]}, [1, 0, 0, 0], [1, 1, 2, 2], "mrr", by=[7, 7, 8, 8], missed=([1], [3])
    )
    assert table.select("segment", "difference").rows()[1::2] == [(7, -0.5), (8, None), (None, 0)]
    with pytest.raises(ValueError, match="by must be the same in all rows of a query, but row 2 holds c"):
        gbrank.compare({"a": [1, 2, 3]}, [1, 1, 0], [1, 2, 1], by=["a", "b", "c"])
    with pytest.raises(ValueError, match="scores of 'b'"):
        gbrank.compare({"a": [1, 2], "b": [1]}, [1, 0], [1, 1])


def test_the_least_relevant_grade_leaves_graded_metrics_alone():
    given = [3, 2, 1], [1, 2, 0], [1, 1, 1], ["mrr", "recall", "ndcg", "err"]
    plain, strict = (gbrank.evaluate(*given, missed=([1, 3], [1, 1]), least_relevant=least) for least in (None, 2))
    assert plain["mrr"] == 1 and strict == plain | {"mrr": 0.5, "recall": 0.5}


def test_the_command_prints_what_compare_returns(cli):
    pl.DataFrame({"qid": QID, "label": Y, "country": COUNTRY, **SCORES}).write_ndjson("d.jsonl")
    printed = cli("evaluate d.jsonl --scores old --scores new --by country --per-query q.csv")
    for by in (None, COUNTRY):
        for row in gbrank.compare(SCORES, Y, QID, by=by).filter(model="new").to_dicts():
            assert f"{row['difference']:+.4f} ± {row['margin']:.4f}" in printed
    assert "'old' must be the same" in cli("evaluate d.jsonl --scores new --by old", fails=True)
    assert "only to TREC" in cli("evaluate d.jsonl --scores new --depth 3", fails=True)


def test_trec_rules_by_hand(cli):
    Path("qrels").write_text("1 0 a 1\n1 0 b -1\n2 0 a 0\n3 0 a 2\n")
    Path("one").write_text("1 Q0 a 1 0.5 x\n1 Q0 b 2 0.5 x\n2 Q0 a 1 1 x\n9 Q0 a 1 1 x\n")
    Path("two").write_text("3 Q0 a 1 1 y\n2 Q0 a 1 1 y\n1 Q0 a 1 1 y\n")
    assert "0.250000" in cli("evaluate qrels --scores one -m mrr")
    assert "+0.2500" in cli("evaluate qrels --scores one --scores two -m mrr")
    assert "+0.5000" in cli("evaluate qrels --scores one --scores two -m mrr --all-queries")
    assert "--by does not apply" in cli("evaluate qrels --scores one --by x", fails=True)
    assert "QRELS --scores RUN" in cli("evaluate one --scores qrels", fails=True)
    Path("commas").write_text("1,Q0,a,1,1,y")
    assert "parted by spaces or tabs" in cli("evaluate qrels --scores commas", fails=True)
    for line, problem in ("1 Q0 a 2 0 y", "line 2 repeats document 'a'"), ("1 Q0 b 2", "line 2 must hold"):
        Path("bad").write_text(f"1 Q0 a 1 1 y\n{line}")
        assert problem in cli("evaluate qrels --scores bad", fails=True)


@pytest.mark.parametrize(
    ("output", "qrels", "run", "options"),
    [
        ("", "test", "test", ""),
        ("", "test.with-comments", "test", ""),
        (".a", "test", "test", ""),
        (".aq", "test", "test", ""),
        (".aqc", "test", "trunc", "--all-queries"),
        (".aqcM", "test", "trunc", "--all-queries --depth 100"),
        (".aql", "rel_level", "test", "--least-relevant 2"),
        (".meas_params", "test", "test", ""),
    ],
)
def test_trec_evals_published_outputs(cli, output, qrels, run, options):
    folder, expected = real_data("formats/trec_eval"), {}
    whole = {"map": "map", "ndcg": "ndcg", "recip_rank": "mrr", "set_P": "precision", "set_recall": "recall"}
    cut = {"P": "precision", "recall": "recall", "ndcg_cut": "ndcg", "map_cut": "map_cut"}
    for measure, query, value in map(str.split, (folder / f"out.test{output}").read_text().splitlines()):
        stem, _, k = measure.rpartition("_")
        if name := whole.get(measure) or (stem in cut and f"{cut[stem]}@{k}"):
            expected[name, query] = float(value)
    metrics = ",".join({name.replace("_cut", "") for name, _ in expected})
    files = f"{folder}/qrels.{qrels} --scores {folder}/results.{run}"
    printed = cli(f"evaluate {files} {options} -m {metrics} --per-query q.csv")
    found = {(name, "all"): float(value) for name, value, *_ in map(str.split, printed.splitlines()[1:])}
    found |= {(name, str(query)): value for query, name, value in pl.read_csv("q.csv").unpivot(index="qid").rows()}
    assert len(expected) > 10 and {key: found[key] for key in expected} == pytest.approx(expected, abs=5.1e-5)
