"""Faults of the commands, met as a user meets them: through the command line."""

import io
import json
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from distributed import LocalCluster

import gbrank
from gbrank.experiment import cross_validation
from gbrank.experiment.config import load_config
from gbrank.hosts.registry import get_host
from tests import support

TRAIN = "data: {path: train.csv}\nmodel: {max_trees: 5}\n"
COMPARE = "data: {path: train.csv}\nfolds: 3\nmodels: [{max_trees: 5}, {objective: lambdarank, max_trees: 5}]\n"
TESTED = COMPARE.replace("train.csv}\nfolds: 3", "train.csv, test: test.csv}")
TUNE = TRAIN + "folds: 3\ntrials: 2\n"


@pytest.fixture
def trained_on(cli, monkeypatch):
    """The query ids of each training that reaches LightGBM. Every query gets two labels, so that none is skipped."""
    ranked = pl.col("a").rank().over("qid")
    pl.read_csv("train.csv").with_columns(label=(ranked > 6).cast(int) + (ranked > 9)).write_csv("train.csv")
    host, seen = get_host("lightgbm"), []
    train = host.train

    def spy(job):
        seen.append(frozenset(job.train.qid))
        return train(job)

    monkeypatch.setattr(host, "train", spy)
    return seen


def before_call(monkeypatch, owner, name, action, number=1):
    """Do something at the moment when a function is called for the nth time."""
    function, calls = getattr(owner, name), []

    def interrupted(*arguments, **options):
        calls.append(None)
        if len(calls) == number:
            action()
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)


def interrupt():
    raise OSError("interrupted")


@contextmanager
def full_disk(file_bytes):
    """Writes fail once a file has this size, as they do on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def write_clicks():
    data = gbrank.synthetic(60, (8, 12), 3)
    log = gbrank.simulate_clicks(data, data.features[:, 1], sessions=5, size=8)
    side = {"slot": log.columns["position"], "seen": log.columns["propensity"], "shop": np.where(log.qid % 2, "a", "b")}
    frame = pl.DataFrame(log.features, ["bm25", "age", "size"]).with_columns(
        search_id=log.qid, click=log.labels, **side
    )
    frame.write_csv("log.csv")
    frame.write_csv("later.csv")


def test_12_train_prints_the_role_of_each_column(cli):
    write_clicks()
    output = cli(
        "train c.yaml", TRAIN.replace("train.csv", "log.csv, position: slot, drop: [seen], categorical: [shop]")
    )
    features = {"features: bm25, age, size", "categorical features: shop"}
    assert {"qid: search_id", "label: click", "position: slot", *features} <= set(map(str.strip, output.splitlines()))


def test_20_every_source_of_scores_is_measured(cli):
    Path("rows.csv").write_text("qid,label,own\n1,1,2\n1,0,1\n2,1,1\n2,0,2\n")
    Path("a.csv").write_text("2\n1\n2\n1\n")
    Path("b.csv").write_text("1\n2\n1\n2\n")
    output = cli("evaluate rows.csv --scores a.csv --scores b.csv --scores own -m mrr --per-query q.csv")
    assert [line.split()[:3] for line in output.splitlines()[1:]] == [
        ["a.csv", "mrr", "1.000000"],
        ["b.csv", "mrr", "0.500000"],
        ["own", "mrr", "0.750000"],
    ]
    assert pl.read_csv("q.csv").filter(qid=2).select("scores", "mrr").rows() == [
        ("a.csv", 1),
        ("b.csv", 0.5),
        ("own", 0.5),
    ]


@pytest.mark.parametrize(
    "command",
    [
        "train c.yaml --data train.csv --data=test.csv",
        "compare c.yaml --out a --out b",
        "tune c.yaml --out a --out b",
        "predict run test.csv --qid a --qid qid",
        "evaluate test.csv --scores a --gain linear --gain exponential",
        "export run m.txt --format native --format elasticsearch",
    ],
)
def test_20_a_second_value_for_any_other_option_is_refused(cli, command):
    assert f"{command.split('--')[-1].replace('=', ' ').split()[0]} is given twice" in cli(command, TRAIN, fails=True)


def test_20_missed_rows_reach_the_table_of_queries(cli):
    Path("rows.csv").write_text("qid,label,score\n1,1,2\n1,0,1\n")
    Path("missed.csv").write_text("qid,label\n2,1\n")
    cli("evaluate rows.csv --missed missed.csv -m mrr --per-query queries")  # A name without a suffix gives CSV.
    assert pl.read_csv("queries").rows() == [(1, 1), (2, 0)]


@pytest.mark.parametrize(
    ("command", "config", "key"),
    [
        ("compare", TESTED + "folds: 3", "folds"),
        ("compare", COMPARE.replace("{max", "{validation_fraction: 0.4, max"), "validation_fraction"),
        (
            "train",
            "data: {path: train.csv, validation: test.csv}\nmodel: {validation_fraction: 0.4}",
            "validation_fraction",
        ),
        (
            "train",
            "data: {path: train.csv, validation: test.csv}\nmodel: {validation_fraction: 0, max_trees: 5}",
            "validation",
        ),
        ("train", "data: {synthetic: {queries: 20}, drop: [f1]}\nmodel: {max_trees: 5}", "drop"),
    ],
)
def test_20_a_key_that_would_do_nothing_is_refused(cli, command, config, key):
    assert f"{key} would do nothing" in cli(f"{command} c.yaml", config, fails=True)


def test_20_keys_that_a_command_does_not_use_are_named(cli):
    output = cli("train c.yaml", TUNE + "metrics: [ndcg@10, mrr]")
    assert "does not use the config's folds or trials" in output and "to measure mrr, train needs data.test" in output


def test_20_defaults_that_are_spelt_out_ask_for_nothing(cli):
    """This is how the first release stored a config."""
    model = "{name: m, host: lightgbm, loss: yetirank, params: {}, preset: true, max_trees: 5, min_trees: 400, "
    model += "patience: 100, validation_fraction: 0.2, refit: true, debias: true}"
    rest = (
        "metrics: [ndcg@10]\ngain: exponential\nempty: skip\nmax_label: 4.0\nfolds: 5\nrepeats: 1\ntrials: 30\nseed: 0"
    )
    for name, files in enumerate(("synthetic: {queries: 20}", "path: train.csv, validation: test.csv")):
        config = f"data: {{{files}, drop: [], categorical: []}}\nmodel: {model}\n{rest}"
        assert "Note" not in cli(f"train c.yaml --out {name}", config)


@pytest.mark.parametrize("overwrite", ["", " --overwrite"])
@pytest.mark.parametrize(
    ("command", "config"),
    [
        ("train c.yaml --out result.txt", TRAIN),
        ("compare c.yaml --out result.txt", COMPARE),
        ("tune c.yaml --out result.txt", TUNE),
        ("predict runs/c test.csv --out result.txt", None),
        ("evaluate test.csv --scores a --per-query result.txt", None),
        ("export runs/c result.txt", None),
    ],
    ids=["train", "compare", "tune", "predict", "evaluate", "export"],
)
def test_31_a_second_writer_is_refused(cli, monkeypatch, command, config, overwrite):
    cli("train c.yaml", TRAIN)
    errors = []
    before_call(monkeypatch, sys.modules["os"], "fsync", lambda: errors.append(cli(command + overwrite, fails=True)))
    cli(command, config)
    assert "Another run is writing" in errors[0]
    assert {file.name for file in Path().iterdir()} == {"c.yaml", "train.csv", "test.csv", "runs", "result.txt"}


def test_31_saving_from_python_heeds_a_running_command(cli, monkeypatch):
    ranker = gbrank.Ranker(max_trees=2).fit(*support.toy()[:3])

    def save_too():
        for write in (ranker.save, lambda path: gbrank.export(ranker, path)):
            with pytest.raises(FileExistsError, match="Another run is writing"):
                write("runs/c")

    before_call(monkeypatch, get_host("lightgbm"), "train", save_too)
    cli("train c.yaml", TRAIN)
    assert gbrank.Ranker.load("runs/c").n_trees_ == 5


def test_31_a_file_that_appears_meanwhile_is_kept(cli, monkeypatch):
    cli("train c.yaml", TRAIN)
    before_call(monkeypatch, get_host("lightgbm"), "predict", lambda: Path("p.csv").write_text("mine"))
    assert "already exists" in cli("predict runs/c test.csv --out p.csv", fails=True)
    assert Path("p.csv").read_text() == "mine"


def test_31_a_file_is_a_runs_own_only_if_that_run_wrote_it(cli):
    cli("train c.yaml", TRAIN)
    Path("runs/c/summary.csv").write_text("mine")
    assert "also holds summary.csv" in cli("train c.yaml --overwrite", fails=True)


def test_35_tune_resumes_after_a_full_disk(cli):
    cli("tune c.yaml --out whole", TUNE)
    with full_disk(Path("whole/trials.log").stat().st_size * 2 // 3):
        assert "File too large" in cli("tune c.yaml", fails=True)
    assert "Continuing" in cli("tune c.yaml")
    assert Path("runs/c/config.yaml").read_text() == Path("whole/config.yaml").read_text()


@pytest.mark.parametrize(
    "command",
    [
        "predict runs/c test.csv --out p.parquet",
        "predict runs/c test.csv --out p.csv",
        "export runs/c m.txt",
        "train c.yaml --out again",
    ],
)
@pytest.mark.parametrize("host", support.HOSTS)
def test_35_a_full_disk_is_one_message_and_leaves_nothing(cli, command, host):
    cli("train c.yaml", TRAIN.replace("{max", f"{{host: {host}, max"))
    cli(command)  # So that nothing is left to compile and cache.
    before = set(Path().iterdir())
    with full_disk(1000):
        assert cli(command.replace(command.split()[-1], f"2{command.split()[-1]}"), fails=True).startswith("Error: ")
    assert set(Path().iterdir()) == before


def test_36_no_cluster_is_started_but_its_config_loads(cli, monkeypatch):
    monkeypatch.setattr(LocalCluster, "__init__", lambda *_, **__: pytest.fail("a cluster was started"))
    assert "remove cluster:" in cli("train c.yaml", TRAIN + "cluster: {workers: 2}", fails=True)
    assert load_config(Path("c.yaml"))[0].cluster.workers == 2


def chain(first, link, length):
    """A list in which each item uses the one before it wherever `link` has an @."""
    links = (f"&a{n + 1} " + link.replace("@", f"*a{n}") for n in range(length))
    return f"seed: [&a0 {first}, {', '.join(links)}]"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (chain("[x]", "[@, @, @, @, @, @, @, @, @]", 6), "limit of 1,000,000 characters"),
        (chain("{x: 1}", "{<<: [@, @, @, @]}", 9), "limit of 1,000,000 characters"),
        (chain("x" * 20_000, "[@, @]", 7), "limit of 1,000,000 characters"),
        (chain("[]", "[@]", 60), "limit of 50 levels"),
        ("seed: " + "[" * 5000 + "]" * 5000, "line 1 is nested deeper than the limit of 50 levels"),
        ("model: {params: {a: &a [*a]}}", "*a inside itself"),
    ],
    ids=["aliases", "merges", "long text", "deep aliases", "brackets", "cycle"],
)
def test_38_a_config_that_swells_is_refused(cli, config, message):
    assert message in cli("train c.yaml", config, fails=True)


def test_38_ordinary_aliases_work(cli):
    cli("compare c.yaml", COMPARE.replace("[{max", "[&few {max").replace("max_trees: 5}]", "<<: *few}]"))
    assert [model["max_trees"] for model in yaml.safe_load(Path("runs/c/config.yaml").read_text())["models"]] == [5, 5]


def test_44_a_debiased_figure_is_labelled(cli):
    write_clicks()
    config = "data: {path: log.csv, test: later.csv, position: slot, drop: [seen, shop]}\nmodel: {max_trees: 5}"

    def labelled(output):
        return [line.split()[0] for line in output.splitlines() if "debiased" in line]

    assert labelled(cli("train c.yaml", config)) == ["validation", "test"]
    assert labelled(cli("train c.yaml --out raw", config.replace("{max", "{debias: false, max"))) == ["test"]
    assert labelled(cli("evaluate log.csv --scores age --propensity seen")) == ["Metric"]
    assert labelled(cli("evaluate log.csv --scores age")) == []


@pytest.mark.parametrize("damaged", ["predictions.npy", "fit.json", "model.txt"])
def test_45_a_damaged_fit_of_a_resumed_run_is_made_again(cli, monkeypatch, damaged):
    before_call(monkeypatch, cross_validation, "fit", interrupt, 2)
    cli("compare c.yaml", COMPARE, fails=True)
    (fit,) = Path("runs/c.partial/fits").iterdir()
    (fit / damaged).write_bytes(b"")
    assert "Continuing" in cli("compare c.yaml")
    cli(f"predict runs/c/fits/{fit.name} test.csv")
    cli("compare c.yaml --out fresh")
    assert Path("runs/c/per_query.csv").read_text() == Path("fresh/per_query.csv").read_text()


@pytest.mark.parametrize("command", ["predict runs/c test.csv --out 结果.csv", "export runs/c 结果.txt"])
def test_45_a_name_that_the_terminal_cannot_show_is_no_failure(cli, monkeypatch, command):
    cli("train c.yaml", TRAIN)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    cli(command)
    assert Path(command.split()[-1]).exists() and b"Wrote" in printed.getvalue()


@pytest.mark.parametrize(("config", "sizes"), [(COMPARE, [20] * 6), (TESTED, [48] * 2)], ids=["folds", "test file"])
def test_47_every_model_trains_on_the_same_rows(cli, trained_on, config, sizes):
    output = cli("compare c.yaml", config)
    assert list(map(len, trained_on)) == sizes and trained_on[::2] == trained_on[1::2]
    assert "the same rows" in output


def test_47_tune_does_not_refit_but_its_config_does(cli, trained_on):
    cli("tune c.yaml", TUNE)
    assert list(map(len, trained_on)) == [16] * 6 + [38] * 2
    assert "Note" not in cli("train runs/c/config.yaml --out tuned")
    assert len(trained_on[-1]) == 60
    assert json.loads(Path("runs/c/results.json").read_text())["trials"] == 2


@pytest.mark.parametrize(
    ("config", "setting"),
    [(COMPARE, "refit: true"), (COMPARE, "validation_fraction: 0"), (TESTED, "validation_fraction: 0.4")],
    ids=["refit", "no stopping", "another share"],
)
def test_47_different_rows_are_reported(cli, trained_on, config, setting):
    output = cli("compare c.yaml", config.replace("[{max", f"[{{{setting}, max"))
    assert len(set(map(len, trained_on))) == 2
    assert "different rows" in output and "different rows" in Path("runs/c/report.html").read_text()
