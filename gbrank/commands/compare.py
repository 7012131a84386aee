"""`gbrank compare`."""

import shutil
from pathlib import Path

from gbrank.experiment.config import CONFIG_FILE, Config, ModelConfig
from gbrank.experiment.console import say, say_hints, say_unused, show_table
from gbrank.experiment.cross_validation import cross_validate
from gbrank.experiment.datasets import load_datasets
from gbrank.experiment.hints import hints
from gbrank.experiment.report import write_report
from gbrank.experiment.resumable import resumable
from gbrank.experiment.summary import footnote, per_query_table, printed_rows, summarize
from gbrank.experiment.tables import write_table


def compare(config: Config, out: Path, overwrite: bool = False) -> None:
    if config.models is None:
        raise ValueError("compare needs a list of models in the config, under models:.")
    _refuse_idle_keys(config, config.models)
    say_unused("compare", config.changed("trials"))
    with resumable(out, "compare", overwrite) as folder:
        datasets, models = load_datasets(config), config.models
        config = config.for_labels(datasets.main.targets)
        say_hints(hints(models, datasets.main))
        comparison = cross_validate(config, models, datasets, folder / "fits")
        used = {one["folder"] for outcome in comparison.outcomes for one in outcome.fits}
        for stale in (found for found in (folder / "fits").iterdir() if found.name not in used):
            shutil.rmtree(stale)
        reference = next((one for one in comparison.outcomes if one.name == config.reference), comparison.outcomes[0])
        summary = summarize(comparison, reference)
        config.write(folder / CONFIG_FILE)
        write_table(summary, folder / "summary.csv")
        write_table(per_query_table(comparison), folder / "per_query.csv")
        source = "Synthetic data" if config.data.path is None else (config.data.test or config.data.path).name
        write_report(folder / "report.html", source, comparison, summary, reference)
    say(f"{source}:")
    for metric in comparison.judge.scorers:
        show_table(*printed_rows(summary, metric, reference))
        say("")
    say(footnote(comparison))
    say(f"The report is {out / 'report.html'}.")


def _refuse_idle_keys(config: Config, models: list[ModelConfig]) -> None:
    if config.data.test is not None:
        config.refuse("folds", reason="data.test is tested in place of folds")
    elif config.data.validation is None:
        for model in (model for model in models if model.validation_fraction):
            model.refuse("validation_fraction", reason="a whole fold stops each model")
