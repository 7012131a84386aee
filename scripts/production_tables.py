"""The parts of quality.py that use the five production tables, in DATA_FOLDER/tables.

Each table has the parts train, valid and test, in time order. NAME.peers.parquet holds the peers' scores for test.
"""

import warnings
from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
from timing import THREADS, print_table, seconds

import gbrank
from gbrank.data.categories import FEW_VALUES
from gbrank.metrics.significance import paired_difference

TABLES = ("horses", "ranklens", "boatrace", "london", "grocery")
NO_FEATURES = ["qid", "label", "part", "time", "position"]


def read_parts(folder, name):
    """Text columns become `category`, as LightGBM needs."""
    frame = pd.read_parquet(folder / "tables" / f"{name}.parquet")
    texts = [column for column in frame if column not in NO_FEATURES and frame[column].dtype.kind not in "biuf"]
    frame = frame.astype(dict.fromkeys(texts, "category") | {"time": "datetime64[us]"})
    parts = {part: frame[frame.part == part] for part in ("train", "valid", "test")}
    return parts | {"both": frame[frame.part != "test"]}


def triple(rows, without=()):
    return rows.drop(columns=[*NO_FEATURES, *without], errors="ignore"), rows.label, rows.qid


def ndcg(scores, rows):
    return gbrank.evaluate(scores, rows.label, rows.qid).per_query["ndcg@10"]


def shown(gap):
    return f"{gap.mean:+.4f} ± {gap.margin():.4f}"


def tables(folder, out):
    """Every model trains on train and stops on valid. The last one is a default fit on both, which saw more rows."""
    gaps, reference, ids_help = {}, [], []
    for name in TABLES:
        parts, peers = read_parts(folder, name), pd.read_parquet(folder / "tables" / f"{name}.peers.parquet")
        train, valid, both, test = (parts[part] for part in ("train", "valid", "both", "test"))
        ids = [column for column in train.select_dtypes("category") if train[column].nunique() > FEW_VALUES]

        def stopped(host, without=(), train=train, valid=valid, test=test):
            ranker = gbrank.Ranker(host=host).fit(
                *triple(train, without), time=train.time, eval_set=triple(valid, without)
            )
            return ndcg(ranker.predict(test), test)

        values = {"LightGBM": ndcg(peers.lightgbm, test), "gbrank": stopped("lightgbm")}
        values["gbrank in XGBoost"] = stopped("xgboost")
        values["gbrank without id columns"] = stopped("lightgbm", ids) if ids else values["gbrank"]
        values["gbrank on train and valid"] = ndcg(
            gbrank.Ranker().fit(*triple(both), time=both.time).predict(test), test
        )
        reference.append(ndcg(peers.catboost, test))
        ids_help.append(shown(paired_difference(values["gbrank"], values["gbrank without id columns"])))
        for model, own in values.items():
            gaps.setdefault(model, []).append(paired_difference(own, reference[-1]))
    rows = [["CatBoost, NDCG@10", *(f"{np.nanmean(one):.4f}" for one in reference), "", ""]]
    for model, own in gaps.items():
        rows.append(
            [model, *map(shown, own), *(f"{np.mean([gap.mean for gap in some]):+.4f}" for some in (own, own[1:]))]
        )
    print_table("NDCG@10 on test, against CatBoost", ["Model", *TABLES, "Mean", "Without horses"], rows)
    print_table("What the id columns add", list(TABLES), [ids_help])


def early_stopped_lightgbm(train, valid, threads):
    def sizes(rows):
        return rows.groupby("qid", sort=False).size()

    ranker = lgb.LGBMRanker(n_estimators=1000, learning_rate=0.05, n_jobs=threads, verbose=-1)
    stopping = {"eval_set": [valid[:2]], "eval_group": [sizes(valid[2].to_frame())], "eval_at": [10]}
    with warnings.catch_warnings(action="ignore"):
        ranker.fit(
            *train[:2], group=sizes(train[2].to_frame()), callbacks=[lgb.early_stopping(200, verbose=False)], **stopping
        )


def tables_time(folder, out):
    """A default fit on train and valid together, against LGBMRanker trained on train and stopped on valid."""
    times = {}
    for index, name in enumerate((TABLES[0], *TABLES)):  # The first pass loads the kernels.
        parts = read_parts(folder, name)
        train, valid, both = (triple(parts[part]) for part in ("train", "valid", "both"))
        for threads in (1, THREADS) if index else (1,):
            ours = seconds(partial(gbrank.Ranker(n_jobs=threads).fit, *both, time=parts["both"].time))
            if index:
                times.setdefault(threads, []).append(
                    (ours, seconds(partial(early_stopped_lightgbm, train, valid, threads)))
                )
    rows = []
    for threads, pairs in times.items():
        mean = np.exp(np.mean([np.log(ours / theirs) for ours, theirs in pairs]))
        rows.append([str(threads), *(f"{ours:.1f} / {theirs:.1f}" for ours, theirs in pairs), f"{mean:.2f}"])
    print_table(
        "Seconds for a whole fit, gbrank / LGBMRanker", ["Threads", *TABLES, "Geometric mean of the ratios"], rows
    )


def next_day(folder, out):
    """On grocery: going on from a model of train with the rows of valid, against a fresh fit on both."""
    parts = read_parts(folder, "grocery")
    earlier = gbrank.Ranker().fit(*triple(parts["train"]), time=parts["train"].time)
    fresh, later, test = gbrank.Ranker(), gbrank.Ranker(), parts["test"]
    took = {
        "A fresh fit on both": (fresh, partial(fresh.fit, *triple(parts["both"]), time=parts["both"].time)),
        "Going on with valid": (
            later,
            partial(later.fit, *triple(parts["valid"]), time=parts["valid"].time, init_model=earlier),
        ),
        "The model of train": (earlier, lambda: None),
    }
    rows = []
    for name, (ranker, work) in took.items():
        time = seconds(work)
        gap = paired_difference(*(ndcg(one.predict(test), test) for one in (ranker, fresh)))
        rows.append([name, f"{time:.1f}", str(ranker.n_trees_), "" if ranker is fresh else shown(gap)])
    print_table("The next day's model, on grocery's test", ["Model", "Seconds", "Trees", "Against the fresh fit"], rows)


PARTS = tables, tables_time, next_day
