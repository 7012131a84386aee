"""Writing a model that serves without gbrank."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from gbrank.clicks.calibration import Calibrator
from gbrank.core.checks import check_choice
from gbrank.data.schema import Schema
from gbrank.hosts.registry import adopt, get_host
from gbrank.model.model import Model
from gbrank.model.outputs import new_file, write_json
from gbrank.serving import elasticsearch, solr, vespa
from gbrank.serving.engine_form import engine_form, without_negative_leaves
from gbrank.serving.inputs import Input

Format = Literal["native", "elasticsearch", "solr", "vespa"]
_LISTED = 20
_CAVEATS = {
    "elasticsearch": "A document that a feature's query does not match is misrouted by OpenSearch 3.2 to 3.7. Older "
    "plugins read 0 for it, which is wrong where NaN is listed. For these, pass --fill-missing (fill_missing=True).",
    "solr": "This needs Solr 9.2 or later. For an older one, pass --fill-missing (fill_missing=True).",
}


@dataclass(frozen=True)
class Exported:
    """What serving must know besides the file. Exported scores are the model's plus `shift`."""

    path: Path
    features: list[str]
    categories: dict[str, list[str]]
    calibrator: Calibrator | None
    shift: float = 0.0
    inputs: list[Input] = field(default_factory=list)
    inputs_path: Path | None = None
    caveat: str = ""
    needs_init_score: bool = False

    def __str__(self) -> str:
        used = sorted((one for one in self.inputs if one.kind != "unused"), key=lambda one: one.kind == "number")
        order = " in this order" if self.inputs_path is None else ""
        lines = [f"Wrote {self.path}, which takes {len(used):,} features{order}:"]
        lines += [f"  {one}" for one in used[:_LISTED]] + [f"  and {len(used) - _LISTED:,} more"] * (
            len(used) > _LISTED
        )
        if self.inputs_path is not None:
            lines.append(f"{self.inputs_path} lists every feature in order, with any table of codes.")
        if self.shift:
            lines.append(f"Every score is higher by {self.shift:.9g}, so that none is negative.")
        if self.needs_init_score:
            lines.append("The file gives only the trees' part of a score. Add each row's init_score to it.")
        if self.calibrator is not None:
            lines.append("The file gives scores. For probabilities, apply the run's calibrator to them.")
        return "\n".join(filter(None, [*lines, self.caveat]))


def export(
    source: Any,
    path: str | Path,
    format: Format | str = "native",
    *,
    fill_missing: bool = False,
    overwrite: bool = False,
) -> Exported:
    """Write a model to a file, which serves without gbrank.

    For a search engine, or a model with categories, PATH.inputs.json beside it says what to supply for each feature.

    Parameters
    ----------
    source : Ranker, path, or a host's booster or estimator
        A fitted model, or the folder of a run.
    path : path
        The file to write.
    format : {"native", "elasticsearch", "solr", "vespa"}
        The host's own file, or a search engine's. OpenSearch takes "elasticsearch".
    fill_missing : bool
        For an engine that cannot route a missing value: give every feature a number to supply in place of one.
    overwrite : bool
        Whether to replace existing files.

    Returns
    -------
    What serving must know besides the file: the names of its `features` in order, the `inputs` that say what to supply
    for each, any `calibrator`, and the `shift` that was added to every score. In a native file, a column's codes are
    the indices of its `categories`.

    Examples
    --------
    >>> import gbrank
    >>> data = gbrank.synthetic(50, features=2)
    >>> ranker = gbrank.Ranker(max_trees=5).fit(data.table, data.labels, data.qid)
    >>> gbrank.export(ranker, "model.txt").features
    ['f1', 'f2']
    >>> print(gbrank.export(ranker, "model.json", "solr").inputs[0])
    'f1': the number in 'f1'; 0 if missing
    """
    check_choice("format", format, get_args(Format))
    path, model = Path(path), _as_model(source)
    if path.suffix.lower() in (".onnx", ".gz", ".zip", ".pkl", ".joblib"):
        raise ValueError(f"gbrank writes no {path.suffix} file. Export to .txt or .json, and convert that.")
    if model.query_features is not None:
        raise ValueError(
            f"This model needs query-relative features (query_features={model.query_features!r}), which an "
            "exported file cannot compute. Serve it with Ranker.predict or `gbrank predict`, or train without."
        )
    if fill_missing and format == "native":
        raise ValueError("fill_missing is for search engines. A native model routes missing values itself.")
    with new_file(path, overwrite) as draft:
        if format == "native":
            inputs, shift = _write_native(model, draft), 0.0
        else:
            content, inputs, shift = _for_engine(model, format, path.stem, fill_missing)
            draft.write_text(json.dumps(content, separators=(",", ":"), allow_nan=False), "utf-8")
        exported = Exported(
            path, [one.name for one in inputs], model.schema.categories, model.calibrator, shift, inputs
        )
        exported = replace(exported, needs_init_score=model.needs_init_score)
        beside = path.with_name(f"{path.name}.inputs.json")
        if format != "native" or model.schema.categories or model.needs_init_score or beside.exists():
            _write_inputs(exported, draft, beside, overwrite)
            exported = replace(exported, inputs_path=beside)
    return replace(exported, caveat="" if fill_missing else _CAVEATS.get(format, ""))


def _as_model(source: Any) -> Model:
    if isinstance(source, str | Path):
        return Model.load(Path(source))
    if isinstance(model := getattr(source, "model_", source), Model):
        return model
    if (adopted := adopt(source)) is None:
        raise ValueError(f"Expected a fitted Ranker, a run folder, or a LightGBM or XGBoost booster, got {source!r}.")
    host, booster, names = adopted
    return Model(host, booster, 0, Schema(names))


def _write_native(model: Model, path: Path) -> list[Input]:
    host, categories = get_host(model.host), model.schema.categories
    host.check_native(model.schema)
    if model.sparse_gaps:
        raise ValueError(
            f"{model.host} reads a sparse matrix's absent entries as missing, but this model tells NaN from 0 in "
            f"{list(model.sparse_gaps)[:10]}. Train and serve on a dense array, or fill in the missing values."
        )
    host.save(model.booster, path)
    return [
        Input(name, name, "code", codes={text: code for code, text in enumerate(categories[name])})
        if name in categories
        else Input(name, name, "number")
        for name in model.schema.names
    ]


def _for_engine(model: Model, format: str, name: str, fill_missing: bool) -> tuple[Any, list[Input], float]:
    """The file's content, its inputs and its shift."""
    if (forest := get_host(model.host).forest(model.booster)) is None:
        raise ValueError(f"A {model.host} model cannot be exported in this format.")
    forest, inputs = engine_form(forest, model.schema, fill_missing)
    names = [one.name for one in inputs]
    if format == "vespa":
        names = vespa.rank_features(names)
        inputs = [replace(one, name=name) for one, name in zip(inputs, names, strict=True)]
        return vespa.model_json(forest, names), inputs, 0.0
    numbers = {one.column for one in inputs if one.kind == "number"}
    if not forest.in_float32 and (merged := sorted(numbers & set(model.too_fine))):
        raise ValueError(
            f"The engine reads features as float32, which merges the values of {merged}. Subtract a recent value from "
            "each such column, and train again."
        )
    forest, shift = without_negative_leaves(forest)
    if format == "solr":
        return solr.model_json(forest, names, name, routes_missing=not fill_missing), inputs, shift
    return elasticsearch.model_json(forest, names), inputs, shift


def _write_inputs(exported: Exported, model_file: Path, path: Path, overwrite: bool) -> None:
    """No system call replaces two files at once, so this one names its model by a digest."""
    content = {
        "model_sha256": hashlib.sha256(model_file.read_bytes()).hexdigest(),
        "shift": exported.shift,
        "needs_init_score": exported.needs_init_score,
        "calibrator": exported.calibrator and vars(exported.calibrator),
        "inputs": list(map(vars, exported.inputs)),
    }
    with new_file(path, overwrite) as draft:
        write_json(draft, content)
