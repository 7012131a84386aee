"""Position bias, calibration and several labels, on real features.

python scripts/quality_clicks.py DATA_FOLDER [simulated] [expedia] [calibration] [labels]
"""

import sys
from pathlib import Path

import lightgbm as lgb
import numpy as np
import polars as pl
import xgboost as xgb
from scipy.special import expit
from timing import THREADS, print_table

import gbrank
from gbrank.data.folds import query_folds
from gbrank.metrics.significance import paired_difference

SETS = ("mq2008", "yandex_jmll", "lgbm_example")
BIASES = {"1/position": 1.0, "1/√position": 0.5}
OUTCOMES = ["label", "click_bool", "booking_bool", "gross_bookings_usd"]
PEER_TREES = 100


def gbrank_scores(log, test, role=None, **options):
    side = {name: log.columns[name] for name in ("split_by", role) if name in log.columns}
    return gbrank.Ranker(n_jobs=THREADS, **options).fit(log.table, log.labels, log.qid, **side).predict(test.table)


def lightgbm_scores(log, test, position=None):
    dataset = lgb.Dataset(log.features, log.labels, group=log.group, position=position)
    return lgb.train({"objective": "lambdarank", "verbosity": -1, "num_threads": THREADS}, dataset, PEER_TREES).predict(
        test.features
    )


def xgboost_scores(log, test, **options):
    params = {"objective": "rank:ndcg", "learning_rate": 0.1, "nthread": THREADS} | options
    return xgb.train(
        params, xgb.QuantileDMatrix(log.features, log.labels, group=log.group), PEER_TREES
    ).inplace_predict(test.features)


def ndcg(scores, data):
    return gbrank.evaluate(scores, data.labels, data.qid).per_query["ndcg@10"]


def simulate(data, seed):
    """Mean test NDCG by (method, bias). Half the queries, at most 1,000, log clicks; the others are judged."""
    rng, results = np.random.default_rng(seed), {}
    logging = rng.permutation(len(data.group)) < min(len(data.group) // 2, 1000)
    train, test = data.take(logging), data.take(~logging)
    shown_by = (train.features / (train.features.std(axis=0) + 1e-9)) @ rng.normal(size=train.features.shape[1])
    for bias in (0.0, *BIASES.values()):
        log = gbrank.simulate_clicks(train, shown_by, sessions=12, size=20, bias=bias, seed=seed)
        scores = {
            "gbrank": gbrank_scores(log, test),
            "LightGBM": lightgbm_scores(log, test),
            "XGBoost": xgboost_scores(log, test),
        }
        if bias:
            scores["gbrank propensity="] = gbrank_scores(log, test, "propensity")
            scores["gbrank position="] = gbrank_scores(log, test, "position")
            scores["LightGBM position"] = lightgbm_scores(log, test, log.columns["position"])
            scores["XGBoost lambdarank_unbiased"] = xgboost_scores(log, test, lambdarank_unbiased=True)
        results |= {(name, bias): np.nanmean(ndcg(values, test)) for name, values in scores.items()}
    return results


def simulated(folder):
    """A method's share is of its own library's loss, from unbiased feedback to raw clicks."""
    shares, reached = {}, {}
    for name in SETS:
        runs = [simulate(gbrank.read(folder / f"{name}.parquet").shuffled(seed), seed) for seed in range(2)]
        mean = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
        for (method, bias), value in mean.items():
            library = method.split()[0]
            if method != library:
                shares.setdefault(method, []).append(
                    (value - mean[library, bias]) / (mean[library, 0] - mean[library, bias])
                )
                reached.setdefault(method, []).append(value)
    rows = [
        [method, *(f"{s:.0%}" for s in (*some, np.mean(some))), f"{np.mean(reached[method]):.4f}"]
        for method, some in shares.items()
    ]
    print_table(
        "Share of the loss won back",
        ["Correction", *(f"{s}, {b}" for s in SETS for b in BIASES), "Mean", "NDCG@10"],
        rows,
    )


def read_expedia(folder, label):
    path = folder / "clicks_expedia.parquet"
    drop = [name for name in (*OUTCOMES, "date_time", "random_bool", "prop_id") if name != label]
    log = gbrank.read(path, label=label, position="position", drop=drop)
    return log, pl.read_parquet(path)["random_bool"].to_numpy()[log.source_rows][log.offsets[:-1]] == 1


def difference(values, reference):
    gap = paired_difference(values, reference)
    return "" if values is reference else f"{gap.mean:+.4f} ± {gap.margin():.4f}"


def expedia(folder):
    """Train on ordinary searches, test on random ones. A half of those is tested with the other half's examination."""
    log, at_random = read_expedia(folder, "click_bool")
    train, test = log.take(~at_random), log.take(at_random)

    def examination(data):
        return gbrank.estimate_examination(data.columns["position"], data.labels, data.qid)

    def averaged(data, role=None):
        return np.mean([ndcg(gbrank_scores(data, test, role, random_state=seed), test) for seed in range(3)], axis=0)

    half = np.arange(len(test.group)) % 2 == 0
    known = [
        averaged(train.with_columns(propensity=examination(test.take(part))(train.columns["position"])), "propensity")
        for part in (half, ~half)
    ]
    values = {
        "Raw clicks": averaged(train),
        "propensity=": np.where(half, known[1], known[0]),
        "position=": averaged(train, "position"),
    }
    rows = [[name, f"{np.nanmean(v):.4f}", difference(v, values["Raw clicks"])] for name, v in values.items()]
    print_table("Expedia clicks, tested on random searches", ["Training", "NDCG@10", "Against raw"], rows)
    positions = np.array([1, 2, 3, 4, 6, 10, 20, 30])
    rates = np.array([test.labels[test.columns["position"] == position].mean() for position in positions])
    learned = (
        gbrank.Ranker("softmax")
        .fit(train.table, train.labels, train.qid, position=train.columns["position"])
        .position_bias_
    )
    curves = {
        "Click rate, random searches": rates / rates[0],
        "estimate_examination, random searches": examination(test)(positions),
        "Learned by softmax, ordinary searches": np.exp([learned[position] for position in positions]),
    }
    print_table(
        "Examination against position 1",
        ["Position", *map(str, positions)],
        [[name, *(f"{v:.2f}" for v in c)] for name, c in curves.items()],
    )


def calibration(folder):
    data = read_expedia(folder, "booking_bool")[0].with_columns(position=None).shuffled(0)
    models = {
        "bce": {"loss": "bce"},
        "rcr": {"loss": "rcr"},
        "yetirank + 0.01 bce, sigmoid": {"loss": gbrank.YetiRank() + 0.01 * gbrank.BCE(), "calibration": "sigmoid"},
    }
    models |= {f"yetirank, {method}": {"calibration": method} for method in ("sigmoid", "isotonic")}
    models |= {loss: {"loss": loss} for loss in ("yetirank", "lambdarank", "softmax", "bpr")}
    results = {}
    for name, options in models.items():
        for seed in range(2):
            folds, scores = query_folds(np.arange(len(data.group)), 5, seed), np.empty((2, len(data.labels)))
            for fold in range(5):
                train, test = data.take(folds != fold), data.take(folds == fold)
                ranker = gbrank.Ranker(n_jobs=THREADS, **options).fit(train.table, train.labels, train.qid)
                raw, calibrator = ranker.predict(test.table), ranker.model_.calibrator
                scores[:, np.repeat(folds == fold, data.group)] = raw, (calibrator or expit)(raw)
            chances = gbrank.evaluate(scores[1], data.labels, data.qid, ["logloss", "ece"])
            results.setdefault(name, []).append((ndcg(scores[0], data), chances["logloss"], chances["ece"]))
    means = {name: [np.mean(part, axis=0) for part in zip(*runs, strict=True)] for name, runs in results.items()}
    best, rows = max((v[0] for v in means.values()), key=np.nanmean), []
    for name, (values, logloss, ece) in means.items():
        rows.append(
            [
                name,
                f"{np.nanmean(values):.4f}",
                difference(values, best),
                f"{logloss:.4f}",
                f"{logloss / means['bce'][1] - 1:+.1%}",
                f"{ece:.4f}",
            ]
        )
    print_table(
        "Expedia bookings",
        ["Model", "NDCG@10", "Against the best", "Log loss", "Against bce", "Calibration error"],
        rows,
    )


def labels(folder):
    """Clicks and bookings as two labels, against one merged grade. Every model has the same five folds."""
    path, names = folder / "clicks_expedia.parquet", ["click_bool", "booking_bool"]
    drop = ["label", "gross_bookings_usd", "date_time", "random_bool", "prop_id", "position"]
    data = gbrank.read(path, label=names, drop=drop).shuffled(0)
    both = np.column_stack([data.targets.label_columns[name] for name in names])
    models = {
        "One grade: click 1, booking 2": (both.sum(axis=1), None),
        "One grade: click 1, booking 5": (both @ [1, 4], None),
    }
    models |= {f"label_weights={weights}": (both, weights) for weights in ([1, 0], [3, 1], [1, 1], [1, 3], [0, 1])}
    folds, values = data.targets.per_row(query_folds(np.arange(len(data.group)), 5, 0)), {}
    for name, (y, weights) in models.items():
        scores = np.empty(len(folds))
        for tested in (folds == fold for fold in range(5)):
            train, test = (data.take(rows[data.offsets[:-1]]) for rows in (~tested, tested))
            ranker = gbrank.Ranker(n_jobs=THREADS).fit(train.table, y[~tested], train.qid, label_weights=weights)
            scores[tested] = ranker.predict(test.table)
        values[name] = [gbrank.evaluate(scores, label, data.qid).per_query["ndcg@10"] for label in both.T]
    merged = next(iter(values.values()))
    rows = [
        [
            name,
            *(
                cell
                for v, base in zip(own, merged, strict=True)
                for cell in (f"{np.nanmean(v):.4f}", difference(v, base))
            ),
        ]
        for name, own in values.items()
    ]
    print_table("Expedia, NDCG@10", ["Training", "Clicks", "Against one grade", "Bookings", "Against one grade"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (simulated, expedia, calibration, labels)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
