"""`gbrank tune`: search loss and tree settings on query folds, then score the winner on queries that it never saw."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gbrank.core.checks import import_extra
from gbrank.data.ranking_data import RankingData
from gbrank.experiment.config import CONFIG_FILE, SEARCH_KEYS, Config, ModelConfig
from gbrank.experiment.console import Steps, say, show_table
from gbrank.experiment.cross_validation import compared, cross_validate, data_fingerprint, fit_split
from gbrank.experiment.datasets import Datasets, judged_data, load_datasets, splits, with_test
from gbrank.experiment.judging import weighted_mean
from gbrank.experiment.resumable import resumable
from gbrank.experiment.summary import footnote, printed_rows, summarize
from gbrank.hosts.registry import get_host
from gbrank.model.blend import shares_of
from gbrank.model.options import as_json
from gbrank.model.outputs import write_json

_LOSS_SPACE: dict[str, dict[str, Any]] = {
    "yetirank": {"hessian": ["exact", "bound"], "noise_scale": (0.2, 4.0, True), "neighbors": (1, 4, False)},
    "lambdarank": {"truncation": (5, 100, True), "normalize": [True, False]},
    "lambdaloss": {"mu": (0.5, 20.0, True), "truncation": (5, 100, True)},
    "rcr": {"alpha": (0.1, 0.99, False)},
}


def tune(config: Config, out: Path, overwrite: bool = False) -> None:
    optuna, base = import_extra("optuna", "tune"), config.single_model()
    if not get_host(base.host).SEARCH_SPACE:
        raise ValueError(f"tune works with the hosts lightgbm and xgboost, not {base.host}.")
    metric = config.chosen_metrics()[0]
    if metric.takes_probabilities and not (base.recipe().calibrated_loss or base.calibration):
        raise ValueError(f"{metric} needs probabilities. Set calibration, or use the loss bce or rcr.")
    if metric.takes_probabilities and base.label_weights is not None:
        raise ValueError(f"{metric} needs the chance of one label, so it cannot go with label_weights.")
    with resumable(out, "tune", overwrite) as folder:
        datasets = with_test(config, load_datasets(config))
        config = config.for_labels(datasets.main.targets)
        metric = config.chosen_metrics()[0]
        study = _study(optuna, config, datasets, folder / "trials.log")
        # A validation file is later than every fold, so in time order it cannot stop the search's fits.
        searched = Datasets(datasets.main, None if datasets.in_time_order else datasets.validation, None)
        _search(optuna, study, config, searched)
        best = ModelConfig(**study.best_trial.user_attrs["model"])
        pair = [base.model_copy(update={"name": "as given"}), best.model_copy(update={"name": "tuned"})]
        comparison = cross_validate(config, pair, datasets, folder / "fits")
        summary = summarize(comparison, comparison.outcomes[0])
        config.with_model(best).write(folder / CONFIG_FILE)
        results = {"search_score": study.best_value, "unseen_queries": summary.to_dicts()}
        write_json(folder / "results.json", results | config.model_dump(include={*SEARCH_KEYS}))
    say("On queries that the search never saw:")
    for shown in comparison.judge.scorers:
        show_table(*printed_rows(summary, shown, comparison.outcomes[0]))
    say(footnote(comparison))
    shares = shares_of(base.label_weights, datasets.main.targets) or (1.0,)
    first = list(comparison.judge.scorers.items())[: len(shares)]  # The first metric, of each label.
    given, tuned = (
        np.dot(shares, [scorer.mean(one.per_query[own]) for own, scorer in first]) for one in comparison.outcomes
    )
    if not (tuned > given if metric.maximize else tuned < given):
        say("The search found nothing that beats the given settings on these queries.")
    say(f"To train the tuned model: gbrank train {out / CONFIG_FILE} --out FOLDER")


def _study(optuna: Any, config: Config, datasets: Datasets, journal: Path) -> Any:
    """The search of this config on this data, with the trials that an earlier run finished."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if journal.exists():
        _drop_broken_tail(journal)
    settings = config.model_dump_json(exclude={"trials", "out", "threads"}) + data_fingerprint(datasets)
    lock = optuna.storages.journal.JournalFileOpenLock(str(journal), grace_period=3)
    return optuna.create_study(
        storage=optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(journal), lock)),
        study_name=hashlib.sha256(settings.encode()).hexdigest(),
        direction="maximize" if config.chosen_metrics()[0].maximize else "minimize",
        load_if_exists=True,
    )


def _drop_broken_tail(journal: Path) -> None:
    """A full disk leaves half a line, and Optuna reads no journal that has one in the middle."""
    length = 0
    with suppress(ValueError):
        for line in journal.read_bytes().split(b"\n")[:-1]:
            json.loads(line)
            length += len(line) + 1
    os.truncate(journal, length)


def _search(optuna: Any, study: Any, config: Config, searched: Datasets) -> None:
    base, judged = config.single_model(), judged_data(config, searched)
    if isinstance(base.loss, str):  # On amounts, a loss that is only named takes linear gain. So must each trial's.
        base = base.model_copy(update={"loss": as_json(config.recipe(base).for_data(searched.main).loss)})
    done = len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))
    with Steps(max(config.trials - done, 0)) as steps:
        for number in range(done, config.trials):
            steps.begin(f"trial {number + 1}")
            study.sampler = optuna.samplers.TPESampler(seed=config.seed + number)
            trial = study.ask()
            model = _suggest(trial, base) if number else base  # The search must beat the given settings.
            trial.set_user_attr("model", model.model_dump(mode="json"))
            study.tell(trial, _search_score(config, compared(model), searched, judged))


def _search_score(config: Config, model: ModelConfig, searched: Datasets, judged: RankingData) -> float:
    metric, means = config.chosen_metrics()[0], []
    for split in splits(config, searched):
        fitted = fit_split(config, model, split).model
        means.append(weighted_mean(metric, fitted, judged.take(split.tested), config.threads))
    return float(np.mean(means))


def _suggest(trial: Any, base: ModelConfig) -> ModelConfig:
    """Settings that the config gives stay as they are."""
    host = get_host(base.host)
    changes: dict[str, Any] = {"params": _draw(trial, host.SEARCH_SPACE, base.recipe().given_params())}
    if base.loss is not None:
        options = {"name": base.loss} if isinstance(base.loss, str) else base.loss
        space = _LOSS_SPACE.get(options["name"].lower(), {})
        space = {key: value for key, value in space.items() if key != "noise_scale" or options.get("noise", True)}
        changes["loss"] = _draw(trial, space, options)
    return base.model_copy(update=changes)


def _draw(trial: Any, space: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
    drawn = dict(fixed)
    for name, values in space.items():
        if name in fixed:
            continue
        if isinstance(values, list):
            drawn[name] = trial.suggest_categorical(name, values)
        else:
            suggest = trial.suggest_int if isinstance(values[0], int) else trial.suggest_float
            drawn[name] = suggest(name, values[0], values[1], log=values[2])
    return drawn
