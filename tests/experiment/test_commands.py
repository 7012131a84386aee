import json
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import gbrank
from gbrank.experiment import cross_validation
from gbrank.experiment.config import load_config
from tests import support

SMALL = "max_trees: 30"
TRAIN = f"data: {{path: train.csv, test: test.csv}}\nmodel: {{{SMALL}}}\nmetrics: [ndcg@10, mrr]\n"
COMPARE = f"""
data: {{path: train.csv}}
folds: 3
models:
  - {{host: catboost, {SMALL}}}
  - {{objective: lambdarank, {SMALL}}}
  - {{host: xgboost, objective: "rank:ndcg", {SMALL}}}
  - {{name: "<script>alert(1)</script> [red] $\\\\x$", host: xgboost, loss: bpr, {SMALL}}}
"""


def test_train_predict_evaluate_export(cli):
    assert "test ndcg@10" in cli("train c.yaml", TRAIN)
    results, test = json.loads(Path("runs/c/results.json").read_text()), pl.read_csv("test.csv")
    assert {"model.txt", "config.yaml", "versions.json", "per_query.csv"} < {
        file.name for file in Path("runs/c").iterdir()
    }
    cli("predict runs/c test.csv --out p.csv")
    predicted = pl.read_csv("p.csv")
    np.testing.assert_allclose(predicted["score"], gbrank.Ranker.load("runs/c").predict(test))
    assert predicted["qid"].to_list() == ["'" + qid for qid in test["qid"]]
    assert predicted.select(
        ((pl.col("rank") == 1) <= (pl.col("score") == pl.col("score").max().over("qid"))).all()
    ).item()
    np.savetxt("scores.txt", predicted["score"])
    for given in ("p.csv --per-query q.csv", "test.csv --scores scores.txt", "test.csv --scores p.csv"):
        assert f"{results['test mrr']:.6f}" in cli(f"evaluate {given} -m mrr")
    test[::-1].write_csv("reversed.csv")
    assert "row for row" in cli("evaluate reversed.csv --scores p.csv", fails=True)
    assert "also an input" in cli("predict runs/c test.csv --out test.csv --overwrite", fails=True)
    assert "no .onnx file" in cli("export runs/c model.onnx", fails=True)
    assert pl.read_csv("q.csv")["mrr"].mean() == pytest.approx(results["test mrr"])
    assert "higher by" in cli("export runs/c trees.json --format elasticsearch")
    test.drop("label").rename(str.upper).select(pl.all().reverse()).write_parquet("new.parquet")
    cli("predict runs/c new.parquet --out p.parquet")
    np.testing.assert_allclose(pl.read_parquet("p.parquet")["score"], predicted["score"].reverse())


def test_the_saved_config_trains_the_same_model(cli):
    cli(
        "train c.yaml",
        "data: {path: train.csv}\nmodel: {max_trees: 9, loss: {name: yetirank, noise: null}, params: {eta: 1e-1}}",
    )
    cli("train runs/c/config.yaml --out again")
    assert Path("again/model.txt").read_text() == Path("runs/c/model.txt").read_text()


def test_a_finished_run_and_other_folders_are_safe(cli):
    cli("train c.yaml", TRAIN)
    assert "already exists" in cli("train c.yaml", fails=True)
    assert "will not be replaced" in cli("train c.yaml --out runs --overwrite", fails=True)
    assert "working directory" in cli("train c.yaml --out . --overwrite", fails=True)
    Path("runs/c/notes.txt").touch()
    assert "also holds notes.txt" in cli("train c.yaml --overwrite", fails=True)
    Path("runs/c/notes.txt").unlink()
    before = Path("runs/c/model.txt").read_text()
    cli("train c.yaml --overwrite", TRAIN.replace(SMALL, "loss: bce"), fails=True)
    assert Path("runs/c/model.txt").read_text() == before
    cli("train c.yaml --overwrite --data test.csv", "model: {max_trees: 3}")
    assert Path("runs/c/model.txt").read_text() != before and len(list(Path("runs").iterdir())) == 1


def test_a_damaged_or_newer_run_is_refused(cli):
    cli("train c.yaml", TRAIN)
    model, manifest = Path("runs/c/model.txt"), Path("runs/c/manifest.json")
    model.write_text(model.read_text()[:-500])
    assert "damaged" in cli("predict runs/c test.csv", fails=True)
    manifest.write_text(manifest.read_text().replace('"gbrank_format": 2', '"gbrank_format": 3'))
    assert "format 3" in cli("predict runs/c test.csv", fails=True)


def test_a_kill_at_any_step_leaves_the_old_run_the_new_one_or_none(cli):
    """A child is killed at its nth file operation, for each n until one finishes."""
    cli("train c.yaml --out new", TRAIN)
    cli("train c.yaml --out old --data test.csv", "model: {max_trees: 3}")
    code = """
import itertools, os, shutil, sys
from pathlib import Path
from gbrank.model.folder import model_folder
from gbrank.model.model import Model
new = Model.load(Path("new"))
for n in itertools.count():
    shutil.copytree("old", f"killed/{n}/run")
    if os.fork() == 0:
        steps = itertools.count()
        watched = "open", "os.rename", "os.remove"
        sys.addaudithook(lambda event, _: event in watched and next(steps) == n and os.kill(os.getpid(), 9))
        with model_folder(new, Path(f"killed/{n}/run"), True):
            pass
        os._exit(0)
    status = os.wait()[1]
    print(status)
    if status == 0:
        break
"""
    assert set(support.run_python(code, env={"OMP_NUM_THREADS": "1"}, timeout=100).split()) == {
        str(int(signal.SIGKILL)),
        "0",
    }
    found = [gbrank.Ranker.load(f / "run").n_trees_ if (f / "run").exists() else None for f in Path("killed").iterdir()]
    assert set(found) == {3, 30, None} and found.count(None) == 1


def test_compare_reports_paired_differences_and_shows_text_as_text(cli):
    output = cli("compare c.yaml", COMPARE)
    assert "<script>alert(1)</script> [red]" in output and "reference" in output
    summary, per_query = pl.read_csv("runs/c/summary.csv"), pl.read_csv("runs/c/per_query.csv")
    values = per_query["ndcg@10"].to_numpy().reshape(4, 60)
    np.testing.assert_allclose(summary["value"], np.nanmean(values, axis=1))
    assert summary["value"].min() > 0.78
    interval = stats.ttest_rel(values[3], values[0], nan_policy="omit").confidence_interval(1 - 0.05 / 3)
    assert summary["difference"][3] + np.array([-1, 1]) * summary["margin"][3] == pytest.approx(interval)
    page = Path("runs/c/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;alert(1)" in page and "=&lt;script&gt;" in page
    assert page.count("data:image/svg+xml") == 2
    assert {file.name for file in Path("runs/c/fits").glob("*/model.*")} == {"model.txt", "model.json", "model.cbm"}


def test_an_interrupted_compare_continues_but_never_reuses_a_stale_fit(cli, monkeypatch):
    config, fitted, fit = (
        f"data: {{path: train.csv}}\nfolds: 3\nmodels: [{{{SMALL}}}, {{loss: bpr, {SMALL}}}]",
        [],
        cross_validation.fit,
    )

    def fit_but_fail_once(recipe, data, validation):
        fitted.append((recipe.own_loss.name, set(data.qid), set(data.query_ids[validation])))
        if len(fitted) == 5:
            raise OSError("interrupted")
        return fit(recipe, data, validation)

    monkeypatch.setattr(cross_validation, "fit", fit_but_fail_once)
    cli("compare c.yaml", config, fails=True)
    assert not Path("runs/c").exists() and fitted[0][1:] == fitted[1][1:]
    assert [(len(seen), len(stop)) for _, seen, stop in fitted] == [(40, 20)] * 5
    changed = config.replace("loss: bpr", "loss: bpr, patience: 5")
    assert "Continuing" in cli("compare c.yaml", changed)
    assert [name for name, _, _ in fitted[5:]] == ["bpr", "bpr", "yetirank", "bpr"]
    cli("compare c.yaml --out fresh")
    assert Path("fresh/per_query.csv").read_text() == Path("runs/c/per_query.csv").read_text()
    assert len(list(Path("runs/c/fits").iterdir())) == 6


def test_tune_resumes_and_keeps_its_test_queries_out_of_the_search(cli, monkeypatch):
    seen, fit = [], cross_validation.fit

    def fit_but_fail_once(recipe, data, validation):
        seen.append(set(data.qid))
        if len(seen) == 7:
            raise OSError("interrupted")
        return fit(recipe, data, validation)

    monkeypatch.setattr(cross_validation, "fit", fit_but_fail_once)
    cli(
        "tune c.yaml",
        f"data: {{path: train.csv}}\nfolds: 3\ntrials: 4\nmodel: {{{SMALL}, params: {{max_depth: 2}}}}",
        fails=True,
    )
    assert "never saw" in cli("tune c.yaml")
    assert len(seen) == 7 + 2 * 3 + 2 and len(set().union(*seen)) == 48
    assert load_config(Path("runs/c/config.yaml"))[0].model.params["max_depth"] == 2
    assert "Saved" in cli("train runs/c/config.yaml --out tuned")


def test_a_click_log_with_hints_calibration_and_values(cli):
    data = gbrank.synthetic(100, (8, 12), 3)
    log = gbrank.simulate_clicks(data, data.features[:, 1], sessions=5, size=8)
    side = {"slot": log.columns["position"], "text": log.columns["split_by"], "price": np.exp(log.features[:, 2])}
    pl.DataFrame(log.features).with_columns(qid=log.qid, click=log.labels, **side).write_csv("log.csv")
    output = cli("train c.yaml --out raw", f"data: {{path: log.csv, value: price}}\nmodel: {{{SMALL}}}")
    assert all(hint in output for hint in ("weighted BPR", "biased by position", "no probabilities"))
    assert "calibration=" in cli("predict raw log.csv --value price", fails=True)
    columns = "data: {path: log.csv, position: slot, split_by: text, value: price}\n"
    assert "offset by position" in cli("train c.yaml", f"{columns}model: {{{SMALL}, calibration: sigmoid}}")
    cli("predict runs/c log.csv")
    best = pl.read_csv("predictions.csv").with_columns(price=side["price"]).filter(rank=1)
    np.testing.assert_allclose(best["expected_value"], best["probability"] * best["price"], rtol=1e-6)
    assert "logloss" in cli("evaluate predictions.csv -m logloss,ndcg")
    pl.read_csv("log.csv").drop("slot", "text").write_csv("judged.csv")
    assert "test ndcg" in cli(
        "train c.yaml --out tested", columns.replace("}", ", test: judged.csv}") + f"model: {{{SMALL}}}"
    )
    models = f"folds: 3\nmetrics: [ndcg, logloss]\nmodels: [{{loss: bce, {SMALL}}}, {{debias: false, {SMALL}}}]"
    assert "debiased" in cli("compare c.yaml --out both", columns + models)
    assert "Reliability" in Path("both/report.html").read_text()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("modle: {}", "Unknown key 'modle'. Did you mean 'model'?"),
        ("data: {lable: y}", "data: Unknown key 'lable'. Did you mean 'label'?"),
        ("model: {max_trees: 0}", "model.max_trees"),
        ("model: {host: catboost, loss: bpr}", "'catboost' cannot run"),
        ("model: {loss: {name: sum}}", "terms"),
        ("seed: 1\nseed: 2", "line 2 repeats the key 'seed'"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("data:\n\tpath: a", "line 2"),
        ("", "must hold keys"),
        ("metrics: ndcg@x", "cut-off"),
        ("seed: 1", "--data FILE"),
        ("data: {path: nowhere.csv}", "nowhere.csv"),
        ("data: {path: train.csv, test: train.csv}", "given twice"),
    ],
)
def test_a_bad_config_gives_one_message(cli, config, message):
    assert message in cli("train c.yaml", config, fails=True)


@pytest.mark.parametrize("path", sorted((support.ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_every_shipped_config_learns_in_both_hosts(path):
    config, (X, y, qid, _), (X_new, y_new, qid_new, _) = load_config(path)[0], support.toy(), support.toy(seed=1)
    for loss in {model.recipe().own_loss for model in config.models or [config.single_model()]} - {None}:
        for host in support.HOSTS:
            ranker = gbrank.Ranker(loss, host, **support.QUICK).fit(X, np.sign(y) if loss.calibrated else y, qid)
            assert ranker.score(X_new, y_new, qid_new) > 0.8


@pytest.mark.parametrize("host", support.HOSTS)
def test_constraints_are_yaml_lists_in_both_hosts(cli, host):
    params = "{monotone_constraints: [-1, 0, 0, 0], interaction_constraints: [[0], [1, 2, 3]]}"
    cli("train c.yaml", f"data: {{path: train.csv}}\nmodel: {{{SMALL}, host: {host}, params: {params}}}")
    rows = np.outer(np.linspace(-2, 2, 9), [1, 0, 0, 0])  # The labels rise with this feature.
    assert (np.diff(gbrank.Ranker.load("runs/c").predict(rows)) <= 0).all()


def test_every_trial_on_amounts_takes_linear_gain(cli):
    pl.read_csv("train.csv").with_columns(pl.col("label") * 500).write_csv("train.csv")
    cli(
        "tune c.yaml --out run", "data: {path: train.csv}\nfolds: 3\ntrials: 2\nmodel: {loss: lambdarank, max_trees: 3}"
    )
    assert Path("run/trials.log").read_text().count('"gain":"linear"') == 2
