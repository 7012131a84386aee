"""`gbrank train`."""

from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import polars as pl

from gbrank.core.checks import import_extra
from gbrank.data.ranking_data import RankingData
from gbrank.experiment.config import CONFIG_FILE, SEARCH_KEYS, Cluster, Config
from gbrank.experiment.console import say, say_hints, say_unused
from gbrank.experiment.datasets import as_seen_by, for_judging, load_datasets
from gbrank.experiment.hints import hints
from gbrank.experiment.judging import Judge, corrections
from gbrank.experiment.tables import id_column, write_table
from gbrank.model.distributed import fit_distributed
from gbrank.model.folder import finish_run, new_run
from gbrank.model.model import Model
from gbrank.model.outputs import publish, write_json
from gbrank.model.training import Fit, Interrupted, fit

_MOST_LISTED = 200


def train(config: Config, out: Path, overwrite: bool = False) -> None:
    say_unused("train", config.changed(*SEARCH_KEYS))
    config = config.with_model(config.single_model())
    with new_run(out, overwrite) as draft:
        if config.cluster is None:
            model, finished = _train_here(config, draft)
        else:
            model, finished = _train_on_cluster(config, config.cluster, draft), True
        config.write(draft / CONFIG_FILE)
        if not finished:
            finish_run(draft)
            publish(draft, place := _vacant(out.resolve()))
            say(f"Interrupted. Saved the best {model.trees} trees so far to {place}.")
            raise KeyboardInterrupt
    say(f"Saved {model.trees} trees to {out}.")


def _vacant(out: Path) -> Path:
    """An interrupted run replaces nothing."""
    if not out.exists() or not any(out.iterdir()):
        return out
    endings = chain([""], (f"-{number}" for number in count(2)))
    return next(place for end in endings if not (place := out.with_name(f"{out.name}.interrupted{end}")).exists())


def _train_here(config: Config, draft: Path) -> tuple[Model, bool]:
    """The model, and whether its fit ran to the end."""
    chosen, (data, validation, test) = config.single_model(), load_datasets(config)
    recipe, metrics = config.recipe(chosen), config.for_labels(data.targets).chosen_metrics()
    say(f"Training {chosen.name} on {len(data.labels):,} rows in {len(data.group):,} queries.")
    _say_roles(data)
    say_hints(hints([chosen], data))
    judge = None if test is None else Judge(metrics, for_judging(test, data, config), config.threads)
    data, validation = as_seen_by(chosen, data), validation and as_seen_by(chosen, validation)
    try:
        result, finished = fit(recipe, data, validation), True
    except Interrupted as stop:
        result, finished = stop.fit, False
    model, scores, settled = result.model, {}, result.model.chosen or {}
    model.save(draft)
    _say_choices(config, result)

    def report(name: str, value: float, measured_on: RankingData) -> None:
        scores[name] = value
        say(f"{name}: {value:.4f}{corrections(measured_on)}")

    if result.curve:
        report(
            f"validation {recipe.stopping_metric()}", result.curve[settled["trees_on_held_out"] - 1], validation or data
        )
    for label, value in result.by_label.items():
        report(f"validation {recipe.stopping_metric()} of {label}", value, validation or data)
    if judge is not None:
        table = {"qid": id_column(judge.data.query_ids)}
        for metric, values in judge.per_query(judge.predict(model)).items():
            report(f"test {metric}", judge.scorers[metric].mean(values), judge.data)
            table[str(metric)] = values
        write_table(pl.DataFrame(table, nan_to_null=True), draft / "per_query.csv")
    measured = {name.split()[1] for name in scores}
    if missing := [str(metric) for metric in metrics if str(metric) not in measured and config.changed("metrics")]:
        needs = "data.test" if judge is None else "calibration, or the loss bce or rcr"
        say(f"Note: to measure {', '.join(missing)}, train needs {needs}.")
    write_json(draft / "results.json", scores | _details(result) | {"interrupted": not finished})
    if offsets := list(model.position_bias.items())[:20]:
        say("Score offset by position: " + ", ".join(f"{position}: {offset:+.2f}" for position, offset in offsets))
    return model, finished


def _say_choices(config: Config, result: Fit) -> None:
    model, settled = result.model, result.model.chosen or {}
    say(f"Training took {result.seconds:.1f} s.")
    for name, statistic in settled["id_columns"].items():
        say(f"  {name}: {statistic}")
    for name, share in settled.get("unseen_share", {}).items():
        say(f"  {name}: {share:.1%} of the rows hold a value that init_model has not seen")
    if config.gain is None and model.gain == "linear":
        say("The labels pass 10, so they count as amounts: metrics use linear gain.")


def _details(result: Fit) -> dict[str, Any]:
    settled = result.model.chosen or {}
    return {"gain": result.model.gain, "seconds": result.seconds, **settled, "validation_curve": result.curve}


def _say_roles(data: RankingData) -> None:
    """So that a column that gives the label away, or an id, is not a feature unnoticed."""
    for role, column in data.roles.items():
        say(f"  {role}: {column}")
    categorical = data.schema.categories
    numeric = [name for name in data.feature_names if name not in categorical]
    for kind, names in (("features", numeric), ("categorical features", list(categorical))):
        if not data.schema.named and names:
            say(f"  {kind}: {len(names):,}, without names")
        elif names:
            more = f", and {len(names) - _MOST_LISTED:,} more" * (len(names) > _MOST_LISTED)
            say(f"  {kind}: {', '.join(names[:_MOST_LISTED])}{more}")


def _train_on_cluster(config: Config, cluster: Cluster, draft: Path) -> Model:
    chosen, files = config.single_model(), config.data
    if cluster.address is None:
        raise ValueError(
            "gbrank starts no cluster, since LightGBM and XGBoost open ports to the whole network while they train on "
            "one. To train on this machine's cores, remove cluster: from the config. Or start Dask yourself on a "
            'private network, and give cluster: {address: "tcp://HOST:8786"}.'
        )
    if files.path is None or files.validation or files.test or not chosen.debias:
        raise ValueError(
            "A cluster needs data.path, of Parquet files, and takes no data.validation, data.test or debias."
        )
    config.refuse("threads", reason="a cluster's workers have their own threads")
    recipe = config.recipe(chosen)
    if len(config.metrics) > 1 or (config.changed("metrics") and config.chosen_metrics() != [recipe.stopping_metric()]):
        config.refuse("metrics", reason=f"a cluster measures only {recipe.stopping_metric()}, on which it stops")
    say(f"Training {chosen.name} on a cluster.")
    with import_extra("distributed", "dask").Client(cluster.address) as client:
        result = fit_distributed(recipe, client, files.path, files.columns())
    model, scores, settled = result.model, {}, result.model.chosen or {}
    model.save(draft)
    _say_choices(config, result)
    if result.curve:
        name = f"validation {replace(recipe, gain=model.gain).stopping_metric()}"
        scores[name] = result.curve[settled["trees_on_held_out"] - 1]
        say(f"{name}: {scores[name]:.4f}")
    write_json(draft / "results.json", scores | _details(result))
    return model
