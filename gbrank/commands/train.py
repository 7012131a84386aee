"""`gbrank train`."""

from pathlib import Path

import polars as pl

from gbrank.core.checks import import_extra
from gbrank.experiment.config import CONFIG_FILE, Cluster, Config, ModelConfig
from gbrank.experiment.console import say, say_hints
from gbrank.experiment.datasets import as_seen_by, for_judging, load_datasets
from gbrank.experiment.hints import hints
from gbrank.experiment.judging import Judge, Predictions
from gbrank.experiment.tables import id_column, write_table
from gbrank.model.distributed import fit_distributed
from gbrank.model.folder import check_destination, model_folder
from gbrank.model.outputs import write_json
from gbrank.model.training import fit


def train(config: Config, out: Path, overwrite: bool = False) -> None:
    check_destination(out, overwrite)
    chosen = config.single_model()
    config, recipe = config.with_model(chosen), config.recipe(chosen)
    if config.cluster is not None:
        _train_on_cluster(config, config.cluster, chosen, out, overwrite)
        return
    data, validation, test = load_datasets(config)
    say(f"Training {chosen.name} on {len(data.labels):,} rows in {len(data.group):,} queries.")
    say_hints(hints([chosen], data))
    judge = (
        None
        if test is None
        else Judge(config.chosen_metrics(), for_judging(test, data, config).targets, config.threads)
    )
    result = fit(recipe, as_seen_by(chosen, data), validation and as_seen_by(chosen, validation))
    model, scores = result.model, {}
    if result.curve:
        scores[f"validation {recipe.stopping_metric()}"] = result.curve[model.trees - 1]
    with model_folder(model, out, overwrite) as draft:
        config.write(draft / CONFIG_FILE)
        if test is not None and judge is not None:
            values = judge.per_query(Predictions.of(model, model.predict(test.table, test.qid, config.threads)))
            scores |= {f"test {metric}": judge.scorers[metric].mean(column) for metric, column in values.items()}
            per_query = {str(metric): column for metric, column in values.items()}
            write_table(
                pl.DataFrame({"qid": id_column(test.query_ids)} | per_query, nan_to_null=True), draft / "per_query.csv"
            )
        details = {
            "seconds": result.seconds,
            "params": result.params,
            "validation_curve": result.curve,
        }
        write_json(draft / "results.json", scores | details)
    for name, value in scores.items():
        say(f"{name}: {value:.4f}")
    if model.position_bias:
        say(
            "Score offset by position: "
            + ", ".join(f"{p}: {b:+.2f}" for p, b in list(model.position_bias.items())[:20])
        )
    say(f"Saved {model.trees} trees to {out} after {result.seconds:.1f} s.")


def _train_on_cluster(config: Config, cluster: Cluster, chosen: ModelConfig, out: Path, overwrite: bool) -> None:
    import_extra("distributed", "dask")
    from gbrank.hosts.dask.training import connect

    files = config.data
    if files.path is None or files.validation or files.test or not chosen.debias:
        raise ValueError(
            "A cluster needs data.path, of Parquet files, and takes no data.validation, data.test or debias."
        )
    say(f"Training {chosen.max_trees} trees of {chosen.name} on a cluster.")
    with connect(cluster.address, cluster.workers, config.threads) as client:
        model = fit_distributed(config.recipe(chosen), client, files.path, files.columns())
        with model_folder(model, out, overwrite) as draft:
            config.write(draft / CONFIG_FILE)
    say(f"Saved {model.trees} trees to {out}.")
