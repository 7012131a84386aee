import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gbrank.experiment import cross_validation

MODELS = "models: [{objective: lambdarank, max_trees: 5}, {loss: bpr, max_trees: 5}]\n"
ONE_MODEL = "model: {max_trees: 5}\n"


def write_log(name, days, seed=0):
    """A query for each entry of `days`, with rows in random order. The feature a holds the day too."""
    rng = np.random.default_rng(seed)
    qid = np.repeat(rng.permutation(len(days)), 4)
    day = np.repeat(days, 4)
    frame = pl.DataFrame({"qid": qid, "a": day, "b": rng.random(len(qid)), "label": np.arange(len(qid)) % 4})
    frame = frame.with_columns(day=np.datetime64("2026-01-01") + day, user=qid % 7)
    frame.sample(fraction=1, shuffle=True, seed=0).write_csv(name)
    return frame


@pytest.fixture
def fits(monkeypatch):
    """The days that each fit trained on and, if a mask chose them, stopped on."""
    seen, fit = [], cross_validation.fit

    def recording(recipe, data, validation):
        days = data.features[data.offsets[:-1], 0]
        stopping = validation if isinstance(validation, np.ndarray) else np.zeros(len(days), bool)
        seen.append((set(days[~stopping]), set(days[stopping])))
        return fit(recipe, data, validation)

    monkeypatch.setattr(cross_validation, "fit", recording)
    return seen


def windows(*ends):
    return [(set(range(end)), {end, end + 1}) for end in ends]


def test_compare_tests_each_block_after_those_before_it(cli, fits):
    log = write_log("log.csv", np.arange(100) % 10)
    config = "data: {path: log.csv, time: day, split_by: user}\nfolds: 3\nrepeats: 2\n" + MODELS
    said = " ".join(cli("compare c.yaml", config).split())
    assert fits == windows(2, 2, 4, 4, 6, 6) * 2
    assert "earliest 40 queries are never tested" in said and "same rows" in said
    assert set(pl.read_csv("runs/c/per_query.csv")["qid"]) == set(log.filter(pl.col("a") >= 4)["qid"])
    for fold, first_day in enumerate((4, 6, 8), 1):
        kept = next(Path("runs/c/fits").glob(f"gbrank-*-r1-f{fold}-*"))
        log.filter(pl.col("a").is_between(first_day, first_day + 1)).drop("day").write_csv("new.csv")
        cli(f"predict {kept} new.csv --out p.csv --overwrite")
        np.testing.assert_allclose(pl.read_csv("p.csv")["score"].sort(), np.sort(np.load(kept / "predictions.npy")[0]))


def test_tune_keeps_the_latest_queries_from_the_search(cli, fits):
    write_log("log.csv", np.append(np.arange(80) % 10, [10] * 20))
    said = cli("tune c.yaml", "data: {path: log.csv, time: day}\nfolds: 3\ntrials: 1\n" + ONE_MODEL)
    assert fits[:3] == windows(2, 4, 6) and fits[3][0] == set(range(10))
    assert "20 queries" in said and "later than" in " ".join(said.split())


def test_the_search_never_stops_on_a_later_file(cli, fits):
    for name, days in ("log.csv", np.arange(50) % 10), ("valid.csv", [10] * 10), ("later.csv", [11] * 10):
        write_log(name, days)
    data = "data: {path: log.csv, validation: valid.csv, test: later.csv, time: day}\n"
    cli("tune c.yaml", data + "folds: 3\ntrials: 1\n" + ONE_MODEL)
    assert fits[:3] == windows(2, 4, 6)


@pytest.mark.parametrize(
    ("command", "files", "message"),
    [
        ("train", "test: same_day.csv", "starts at 2026-01-04, and the last query of data.path is at 2026-01-04"),
        ("compare", "validation: same_day.csv", "data.validation starts at 2026-01-04"),
        ("compare", "validation: latest.csv, test: later.csv", "last query of data.validation is at 2026-01-10"),
        ("compare", "test: untimed.csv", "data.test needs the time column"),
        ("compare", "test: numbers.csv", "in the same way"),
        ("compare", "validation: later.csv", "later than those of data.validation"),
        ("tune", "validation: later.csv", "later than those of data.validation"),
        ("compare", "", "needs 7 blocks .* only 4 distinct times"),
    ],
)
def test_what_breaks_time_order_is_refused(cli, command, files, message):
    for name, days in {"log": [0, 1, 2, 3] * 5, "same_day": [3, 4], "latest": [9], "later": [5]}.items():
        frame = write_log(f"{name}.csv", days)
    frame.drop("day").write_csv("untimed.csv")
    frame.with_columns(day="a").write_csv("numbers.csv")
    config = f"data: {{path: log.csv, time: day, {files}}}\n" + (MODELS if command == "compare" else ONE_MODEL)
    assert re.search(message, cli(f"{command} c.yaml", config, fails=True))


def test_a_config_can_ask_for_synthetic_ids_and_times(cli):
    said = cli("compare c.yaml", "data: {synthetic: {queries: 50, items: 200, days: 5}}\nfolds: 3\n" + MODELS)
    assert "earliest 20 queries" in " ".join(said.split())
