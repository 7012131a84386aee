"""The default Ranker against the peers on real data.

python scripts/quality.py DATA_FOLDER [sets] [sets_time] [tables] [tables_time] [next_day] [--out runs/quality]

`sets` is the six small sets. Every model trains on the same three folds and stops on a fourth. Finished fits are kept
under --out, so it can be stopped and run again. The others are in production_tables.py. Run the parts that take times
on an idle machine.
"""

import argparse
from pathlib import Path

import numpy as np
import production_tables
from timing import THREADS, print_table

from gbrank.experiment.config import checked_config
from gbrank.experiment.cross_validation import compared, cross_validate, fit_split
from gbrank.experiment.datasets import load_datasets, splits
from gbrank.metrics.significance import paired_difference

SETS = ("yandex_jmll", "expedia", "mq2008", "lgbm_example", "mslr", "clueweb09")
REFERENCE, DEFAULT = "CatBoost YetiRank", "gbrank, defaults"
SAME_TREES = "LightGBM lambdarank, gbrank's trees"
AS_GBRANK = {"preset": True, "min_trees": 400, "patience": 100, "max_trees": 2000}
MAIN = {
    REFERENCE: {"host": "catboost"},
    "LightGBM lambdarank": {"objective": "lambdarank", "params": {"learning_rate": 0.05}},
    SAME_TREES: {"objective": "lambdarank", **AS_GBRANK},
    DEFAULT: {},
    "gbrank in XGBoost": {"host": "xgboost"},
}
CANDIDATES = {
    "gbrank, depth 3": {"params": {"max_depth": 3}},
    "gbrank, depth 6": {"params": {"max_depth": 6}},
    "gbrank, bound Hessian": {"loss": {"name": "yetirank", "hessian": "bound"}},
    "gbrank, plain early stopping": {"min_trees": 1},
}


def config_for(models, path, **keys):
    listed = [{"name": label, **options} for label, options in models.items()]
    return checked_config({"data": {"path": path}, "models": listed, **keys})


def measure(models, folder, out):
    """For each model, its outcome on each set."""
    results = {name: [] for name in models}
    for name in SETS:
        config = config_for(models, folder / f"{name}.parquet", repeats=2, threads=1)
        for outcome in cross_validate(config, config.models, load_datasets(config), out / name).outcomes:
            results[outcome.name].append(outcome)
    return results


def values(outcome):
    return next(iter(outcome.per_query.values()))


def gaps(outcomes, references):
    return [paired_difference(values(ours), values(theirs)) for ours, theirs in zip(outcomes, references, strict=True)]


def pooled(differences):
    """Sets weigh equally. The interval covers the choice of queries, not the choice of sets."""
    margin = 1.96 * np.sqrt(sum(one.standard_error**2 for one in differences)) / len(differences)
    return np.mean([one.mean for one in differences]), margin


def show(title, results):
    rows = []
    for name, outcomes in results.items():
        differences = gaps(outcomes, results[REFERENCE])
        against = [
            "{:+.4f} ± {:.4f}".format(*pooled(some)) if name != REFERENCE else ""
            for some in (differences, differences[:-1])
        ]
        rows.append([name, *(f"{np.nanmean(values(outcome)):.4f}" for outcome in outcomes), *against])
    print_table(title, ["Model", *SETS, "Against CatBoost", "Without clueweb09"], rows)


def leave_one_set_out(results):
    """Each set's outcome under the candidate that is best on the other five."""
    names = [DEFAULT, *CANDIDATES]
    means = np.array([[np.nanmean(values(outcome)) for outcome in results[name]] for name in names])
    picks = [names[pick] for pick in (means.sum(axis=1, keepdims=True) - means).argmax(axis=0)]
    outcomes = [results[pick][index] for index, pick in enumerate(picks)]
    rows = [
        [name, pick, f"{gap.mean:+.4f} ± {gap.margin():.4f}"]
        for name, pick, gap in zip(SETS, picks, gaps(outcomes, results[REFERENCE]), strict=True)
    ]
    print_table("Leave one set out", ["Set", "Picked by the other five", "Against CatBoost"], rows)
    return outcomes


def sets(folder, out):
    results = measure(MAIN | CANDIDATES, folder, out)
    results["gbrank, leave one set out"] = leave_one_set_out(results)
    show("NDCG@10, five folds, two repeats", results)
    loss_alone = pooled(gaps(results[DEFAULT], results[SAME_TREES]))
    print("\nYetiRank against lambdarank with the same trees: {:+.4f} ± {:.4f}".format(*loss_alone))


def sets_time(folder, out):
    """The first fold of each set, after a fit that loads the kernels."""
    seconds = dict.fromkeys(MAIN, 0.0)
    for index, name in enumerate((SETS[2], *SETS)):
        config = config_for(MAIN, folder / f"{name}.parquet", threads=THREADS)
        split = next(splits(config, load_datasets(config)))
        for model in config.models:
            seconds[model.name] += fit_split(config, compared(model), split).seconds * (index > 0)
    rows = [[name, f"{took:.1f}", f"{took / seconds[REFERENCE]:.2f}"] for name, took in seconds.items()]
    print_table("One fit on each of the six sets", ["Model", "Seconds", "Share of CatBoost's"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sets, sets_time, *production_tables.PARTS)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("runs/quality"))
    given = parser.parse_args()
    for name in given.parts or parts:
        parts[name](given.data, given.out)
