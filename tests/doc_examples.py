"""Runs a page's examples in the working directory: its Python, and its `gbrank` commands on its YAML files."""

import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file

import gbrank
from gbrank.cli import main


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def write_sample_files():
    """Synthetic stand-ins for the files that the docs name."""
    for seed, name in enumerate(("train.txt", "valid.txt", "test.txt")):
        data = gbrank.synthetic(60, (5, 12), 4, seed)
        dump_svmlight_file(data.features, data.labels, name, query_id=data.qid, zero_based=False)
    rng, frame = np.random.default_rng(0), pl.DataFrame(data.features, ["bm25", "age", "rating", "size"])
    Path("rows").mkdir()
    frame.with_columns(qid=data.qid, label=data.labels).write_parquet("rows/0.parquet")
    shops = pl.Series(rng.choice(["a", "b"], len(frame)))
    frame.with_columns(search=data.qid, stars=data.labels, shop=shops, title=pl.lit("x")).write_csv("judgments.csv")
    log = gbrank.simulate_clicks(data, data.features[:, 1], sessions=8, size=8)
    side = {
        "query": log.columns["split_by"],
        "position": log.columns["position"],
        "price": rng.lognormal(size=len(log.qid)),
    }
    clicks = pl.DataFrame(log.features, frame.columns).with_columns(slate=log.qid, click=log.labels, **side)
    clicks.write_csv("clicks.csv")
    clicks.write_csv("random_clicks.csv")
    clicks.drop("click", "position").write_csv("candidates.csv")
    write_daily_logs()


def write_daily_logs():
    """A shop's log, and what came after it."""
    data, rng = gbrank.synthetic(200, (6, 10), 3, items=100, days=30), np.random.default_rng(0)
    log = pl.DataFrame(data.features[:, :3], ["bm25", "rating", "price"])
    position = np.arange(len(log)) - data.targets.per_row(data.offsets[:-1]) + 1
    click = rng.random(len(log)) < (data.labels + 0.5) / 4.5 / np.sqrt(position)
    log = log.with_columns(
        item=pl.Series([f"i{code:.0f}" for code in data.features[:, data.feature_names.index("item")]]),
        search=data.qid,
        shown_at=np.datetime64("2026-03-01", "ms") + data.qid.astype(int) * np.timedelta64(223, "m"),
        position=position,
        click=click.astype(int),
        purchase=(click & (rng.random(len(log)) < 0.5)).astype(int),
    )
    log[: data.offsets[160]].write_csv("month.csv")
    log[data.offsets[160] :].write_csv("next_day.csv")


def run_page(page):
    write_sample_files()
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "yaml":
            Path(code.split()[1]).write_text(code)  # Each starts with a comment that names its file.
        for command in re.findall(r"^gbrank (.*)", code, re.MULTILINE) if language == "sh" else ():
            with pytest.raises(SystemExit, match="^0$"):
                main(shlex.split(command, comments=True))
    return names
