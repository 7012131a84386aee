"""Time boosting rounds against the peers, on synthetic data. Run it on an idle machine.

python scripts/benchmark.py [stumps] [pairlogit] [rounds] [small] [start]
"""

import itertools
import os
import subprocess
import sys
import tempfile

import catboost
import lightgbm as lgb
import numpy as np
import xgboost as xgb
from timing import STUMP_SHAPES, THREADS, print_table, round_times, seconds, shaped

import gbrank
from gbrank.hosts.lightgbm.random_trees import mixer_for
from gbrank.losses import LOSSES

ROWS = 300_000
WHOLE_ROUNDS = 24
STUMP = {"num_leaves": 2}


def logistic(margin):
    wrong = 1 / (1 + np.exp(margin))
    return -wrong, wrong * (1 - wrong)


def in_lightgbm(data, params, labels=None, **side):
    labels = data.labels if labels is None else labels
    dataset = lgb.Dataset(data.features, labels, group=data.group, params={"verbosity": -1}).construct()
    gbrank.attach(dataset, **side)

    def train(rounds):
        # gbrank's objectives mix the preset's random trees in. Another needs a callback to get the same trees.
        mixer = None if hasattr(params["objective"], "loss") else mixer_for(params)

        def before_tree(state):
            mixer(state.model)

        before_tree.before_iteration = True
        settings = params | {"num_threads": THREADS, "verbosity": -1, "metric": "None"}
        return lgb.train(settings, dataset, rounds, callbacks=[before_tree] if mixer else [])

    return train


def in_xgboost(data, params, objective=None):
    matrix = xgb.DMatrix(data.features, data.labels, group=data.group)
    return lambda rounds: xgb.train(params | {"nthread": THREADS}, matrix, rounds, obj=objective)


def in_catboost(data, **params):
    pool = catboost.Pool(data.features, data.labels, group_id=data.qid)
    pool.quantize()
    # A long metric_period turns off its metric, as in the other hosts.
    params |= {"thread_count": THREADS, "logging_level": "Silent", "allow_writing_files": False, "metric_period": 10**6}
    return lambda rounds: catboost.train(pool, params | {"iterations": rounds})


def replayed(data, params, recorded_rounds):
    """An objective that returns YetiRank's gradients ready-made: the limit for any objective.

    For as many rounds as were recorded, it grows the very same trees.
    """
    real, recorded, replay = gbrank.lightgbm_objective("yetirank"), [], None

    def recording(*call):
        recorded.append(real(*call))
        return recorded[-1]

    recording.loss = real.loss
    in_lightgbm(data, params | {"objective": recording})(recorded_rounds)
    train = in_lightgbm(data, params | {"objective": lambda *_: next(replay)})

    def from_the_start(rounds):
        nonlocal replay
        replay = itertools.cycle(recorded)
        return train(rounds)

    return from_the_start


def stump_trainers(data, shape):
    def stump(loss, **side):
        objective = gbrank.lightgbm_objective(loss)
        return in_lightgbm(
            data, STUMP | {"objective": objective}, data.labels / 4 if objective.loss.calibrated else None, **side
        )

    position = np.arange(len(data.labels)) - np.repeat(data.offsets[:-1], data.group) + 1
    trainers = {name: stump(name) for name in LOSSES if name != "sum"}
    trainers |= {
        "yetirank + queryrmse": stump(gbrank.YetiRank() + 0.01 * gbrank.QueryRMSE()),
        "yetirank, 1/R and confusion": stump(
            gbrank.YetiRank(discount="reciprocal", confusion=gbrank.neighbor_confusion(5, 0.2))
        ),
        "yetirank, ndcg@10": stump(gbrank.YetiRank(metric="ndcg@10")),
        "yetirank, propensity": stump("yetirank", propensity=1 / position),
        "yetirank, position": stump("yetirank", position=position),
        "lambdarank, err@10": stump(gbrank.LambdaRank("err@10")),
        "bpr, 64 pairs a row": stump(gbrank.BPR(max_pairs_per_row=64)),
        "bpr as a PairLoss": stump(gbrank.PairLoss(logistic)),
        "ready-made gradients": replayed(data, STUMP, 1),
        "LightGBM lambdarank": in_lightgbm(data, STUMP | {"objective": "lambdarank"}),
        "LightGBM rank_xendcg": in_lightgbm(data, STUMP | {"objective": "rank_xendcg"}),
        "CatBoost YetiRank": in_catboost(data, loss_function="YetiRank", depth=1),
        "yetirank in XGBoost": in_xgboost(data, {"max_depth": 1}, gbrank.xgboost_objective("yetirank")),
        "lambdarank in XGBoost": in_xgboost(data, {"max_depth": 1}, gbrank.xgboost_objective("lambdarank")),
        "XGBoost rank:ndcg": in_xgboost(data, {"max_depth": 1, "objective": "rank:ndcg"}),
    }
    return trainers


def stumps():
    times = {}
    for shape in STUMP_SHAPES:
        data = shaped(shape, ROWS, 1)
        times[shape] = {
            name: t / len(data.labels) * 1e9
            for name, t in round_times(stump_trainers(data, shape), 3 if shape == "long" else 5).items()
        }
    rows = [[name, *(f"{t[name]:.1f}" for t in times.values())] for name in times["web"]]
    print_table("Stump rounds, ns a row", ["Objective", *STUMP_SHAPES], rows)
    pairs = [
        ("yetirank", "CatBoost YetiRank"),
        ("lambdarank", "LightGBM lambdarank"),
        ("lambdaloss", "LightGBM lambdarank"),
        ("lambdarank in XGBoost", "XGBoost rank:ndcg"),
        ("softmax", "LightGBM rank_xendcg"),
    ]
    rows = [[ours, peer, *(f"{t[peer] / t[ours]:.1f}×" for t in times.values())] for ours, peer in pairs]
    print_table("Stump rounds, times as fast", ["gbrank", "Peer", *STUMP_SHAPES], rows)


def pairlogit():
    """Apart from the other stumps: its set-up lists every pair, so only a long run gives a steady slope."""
    data = shaped("web", ROWS, 1)
    theirs = in_catboost(data, loss_function="PairLogit", depth=1, leaf_estimation_iterations=1)
    ours = in_lightgbm(data, STUMP | {"objective": gbrank.lightgbm_objective("bpr")})
    ours(2)
    times = [
        (seconds(lambda t=t: t(202)) - seconds(lambda t=t: t(2))) / 200 / len(data.labels) * 1e9 for t in (ours, theirs)
    ]
    print_table("Stump rounds, web shape, ns a row", ["bpr", "CatBoost PairLogit"], [[f"{t:.1f}" for t in times]])


def rounds():
    data, preset = shaped("web", ROWS, 136), gbrank.lightgbm_params("yetirank")
    trainers = {
        "gbrank YetiRank, lightgbm_params": in_lightgbm(data, preset),
        "Ready-made gradients, the same trees": replayed(data, preset, 2 + WHOLE_ROUNDS),
        "LightGBM lambdarank, the same trees": in_lightgbm(data, preset | {"objective": "lambdarank"}),
        "LightGBM lambdarank, defaults": in_lightgbm(data, {"objective": "lambdarank"}),
        "gbrank YetiRank, xgboost_params": in_xgboost(
            data, gbrank.xgboost_params("yetirank"), gbrank.xgboost_objective("yetirank")
        ),
        "XGBoost rank:ndcg, defaults": in_xgboost(data, {"objective": "rank:ndcg"}),
        "CatBoost YetiRank, defaults": in_catboost(data, loss_function="YetiRank"),
    }
    times = round_times(trainers, 9, WHOLE_ROUNDS)
    ours = next(iter(times.values()))
    rows = [[name, f"{t * 1e3:.1f}", f"{t / ours:.2f}×"] for name, t in times.items()]
    print_table("Whole rounds, web shape, 136 features", ["Training", "ms", "Against the first row"], rows)


def small():
    rows = []
    for shape in ("short", "web"):
        data = shaped(shape, 1000, 20)
        objectives = {"built-in": "lambdarank"} | {
            name: gbrank.lightgbm_objective(name) for name in ("lambdarank", "yetirank")
        }
        times = round_times(
            {name: in_lightgbm(data, {"objective": objective}) for name, objective in objectives.items()}
        )
        rows.append([shape, *(f"{t * 1e6:.0f}" for t in times.values())])
    print_table(
        "Rounds at 1,000 rows, 20 features, default trees, µs",
        ["Shape", "LightGBM lambdarank", "lambdarank", "yetirank"],
        rows,
    )


def start():
    def python(*arguments, **env):
        return seconds(
            lambda: subprocess.run(
                [sys.executable, *arguments], env=os.environ | env, check=True, stdout=subprocess.DEVNULL
            )
        )

    rows = [
        ["import gbrank", f"{python('-c', 'import gbrank'):.2f}"],
        ["gbrank --help", f"{python('-m', 'gbrank', '--help'):.2f}"],
    ]
    for loss in ("YetiRank", "LambdaRank"):
        with tempfile.TemporaryDirectory() as cache:
            code = f"import gbrank; gbrank.{loss}().grad_hess([0, 0], [1, 0], [2])"
            rows += [
                [f"First {loss} gradient, {state}", f"{python('-c', code, NUMBA_CACHE_DIR=cache):.2f}"]
                for state in ("empty cache", "cached")
            ]
    print_table("Start-up, whole process", ["What", "Seconds"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (stumps, pairlogit, rounds, small, start)}
    for name in sys.argv[1:] or parts:
        parts[name]()
