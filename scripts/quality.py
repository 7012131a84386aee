"""The default Ranker against CatBoost on six real sets, with a leave-one-set-out figure.

python scripts/quality.py DATA_FOLDER [--out runs/quality] [--plot docs/quality.png]

Every model trains on the same three folds and stops on a fourth. Finished fits are kept under --out, so the script can
be stopped and run again. Run it on an idle machine.
"""

import argparse
from pathlib import Path

import numpy as np
from timing import THREADS, print_table

from gbrank.experiment.config import checked_config
from gbrank.experiment.cross_validation import cross_validate
from gbrank.experiment.datasets import load_datasets
from gbrank.experiment.plots import new_axes
from gbrank.metrics.significance import paired_difference
from gbrank.model.recipe import Recipe

SETS = ("yandex_jmll", "expedia", "mq2008", "lgbm_example", "mslr", "clueweb09")
REFERENCE, DEFAULT = "CatBoost YetiRank", "gbrank, defaults"
SAME_TREES = "LightGBM lambdarank, gbrank's trees"
AS_GBRANK = {key: getattr(Recipe, key) for key in ("preset", "min_trees", "patience", "max_trees")}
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


def measure(models, repeats, folder, out):
    """For each model, its outcome on each set."""
    results = {name: [] for name in models}
    for name in SETS:
        listed = [{"name": label, **options} for label, options in models.items()]
        config = checked_config(
            {"data": {"path": folder / f"{name}.parquet"}, "models": listed, "repeats": repeats, "threads": THREADS}
        )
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


def total(outcomes, key="seconds"):
    return sum(outcome.mean(key) for outcome in outcomes)


def show(title, results):
    rows = []
    for name, outcomes in results.items():
        differences = gaps(outcomes, results[REFERENCE])
        against = [
            "{:+.4f} ± {:.4f}".format(*pooled(some)) if name != REFERENCE else ""
            for some in (differences, differences[:-1])
        ]
        means = [f"{np.nanmean(values(outcome)):.4f}" for outcome in outcomes]
        rows.append([name, *means, *against, f"{total(outcomes) / total(results[REFERENCE]):.2f}"])
    print_table(title, ["Model", *SETS, "Against CatBoost", "Without clueweb09", "Time"], rows)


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


def plot(results, path):
    axes = new_axes("Training time, as a share of CatBoost's", "NDCG@10 against CatBoost, mean of six sets", (7.5, 4))
    for name in MAIN:
        time, (gap, margin) = (
            total(results[name]) / total(results[REFERENCE]),
            pooled(gaps(results[name], results[REFERENCE])),
        )
        axes.errorbar(time, gap, margin, marker="o", capsize=3, linestyle="", label=name)
    axes.axhline(0, color="gray", linewidth=0.8)
    axes.set_xlim(0, 1.05)
    axes.legend(frameon=False, loc="lower right")
    axes.figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/quality"))
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    results = measure(MAIN | CANDIDATES, 2, given.data, given.out)
    results["gbrank, leave one set out"] = leave_one_set_out(results)
    show("NDCG@10, five folds, two repeats", results)
    loss_alone = pooled(gaps(results[DEFAULT], results[SAME_TREES]))
    print("\nYetiRank against lambdarank with the same trees: {:+.4f} ± {:.4f}".format(*loss_alone))
    rows = [
        [
            name,
            f"{total(results[name], 'trees') / 6:.0f}",
            f"{total(results[name], 'predict_seconds_per_row') / 6 * 1e6:.1f}",
        ]
        for name in MAIN
    ]
    print_table("Models, mean of the sets", ["Model", "Trees", "Prediction, µs a row"], rows)
    if given.plot:
        plot(results, given.plot)


if __name__ == "__main__":
    main()
