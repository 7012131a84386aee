"""`gbrank explain`."""

from pathlib import Path

import numpy as np
from scipy import sparse

from gbrank.commands.predict import columns_for
from gbrank.core.checks import suggestion
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import read_features_of, recoded
from gbrank.data.schema import Matrix
from gbrank.experiment.console import say, show_table
from gbrank.experiment.plots import score_gap
from gbrank.model.explain import explain
from gbrank.model.model import Model
from gbrank.model.outputs import new_file

_PICTURES = (".svg", ".png", ".pdf")
_SHOWN = 15


def explain_pair(
    run: Path,
    path: Path,
    query: str,
    asked: tuple[str | None, str | None],
    out: Path | None,
    overwrite: bool,
    **given: str | None,
) -> None:
    """Divide the gap between two rows' scores among the features. The row with the higher score comes first."""
    if out is not None and out.suffix.lower() not in _PICTURES:
        raise ValueError(f"Cannot draw a plot in {out}. End the name in .svg, .png or .pdf.")
    model, columns = Model.load(run), columns_for(run, given).without("value")
    raw = _one_query(read_features_of(path, columns, model.schema, ("label",)), query)
    data, names = recoded(raw, model.schema, path), _row_names(raw)
    scores = model.predict(data.table, data.qid, init_score=data.columns.get("init_score"))
    order = np.argsort(-scores, kind="stable").tolist()
    first, second = pair = _chosen(asked, order, names, query)
    effects = np.subtract(*explain(model, data.table, data.qid, None, data.columns.get("init_score"))[pair, :-1])
    rows = _largest(effects, model.schema.names, *(_cells(raw, data, row) for row in pair))

    titles = [_printable(names[row] if "doc_id" in raw.columns else f"row {names[row]}") for row in pair]
    gap = scores[first] - scores[second]
    verdict = f"outranks {titles[1]} by {gap:.4g}" if gap else f"ties with {titles[1]}"
    headline = f"In query {_printable(query)}, {titles[0]} {verdict}"
    out = out or Path(f"explain_{raw.source_rows[first]}_{raw.source_rows[second]}.svg")
    labels = [f"{name}: {one} vs {other}" if one else name for name, one, other, _ in rows]
    say(f"{headline}. They rank {order.index(first) + 1} and {order.index(second) + 1} of {len(order):,} by score.")
    total = ["Score", f"{scores[first]:.4f}", f"{scores[second]:.4f}", f"{gap:+.4f}"]
    show_table(["Feature", *titles, "Effect"], [*([*row[:3], f"{row[3]:+.4f}"] for row in rows), total])
    with new_file(out, overwrite, path) as draft:
        draft.write_bytes(score_gap(headline, labels, [row[3] for row in rows], out.suffix.lower()[1:]))
    say(f"The plot is {out}.")


def _one_query(data: RankingData, query: str) -> RankingData:
    ids = list(map(str, data.query_ids.tolist()))
    if query not in ids:
        raise ValueError(f"The file has no query {query!r}. Its first ids are {ids[:5]}.")
    found = data.take(np.arange(len(ids)) == ids.index(query))
    if len(found.qid) < 2:
        raise ValueError(f"Query {query!r} has one row, so there is nothing to compare it with.")
    return found


def _row_names(data: RankingData) -> list[str]:
    return list(map(str, data.columns.get("doc_id", data.source_rows).tolist()))


def _chosen(asked: tuple[str | None, str | None], order: list[int], names: list[str], query: str) -> list[int]:
    """The rows asked for, and the best others in place of those that were not."""
    named = [name for name in asked if name is not None]
    for name in named:
        if name not in names:
            raise ValueError(
                f"Query {query!r} has no row {name!r}. Its first are {names[:5]}.{suggestion(name, names)}"
            )
        if names.count(name) > 1:
            raise ValueError(f"Query {query!r} has {names.count(name)} rows with the id {name!r}.")
        if named.count(name) > 1:
            raise ValueError(f"--row and --against both name {name!r}.")
    rows = list(dict.fromkeys([*map(names.index, named), *order]))[:2]
    return sorted(rows, key=order.index)


def _cells(raw: RankingData, data: RankingData, row: int) -> list[str]:
    """A row's values as the file has them."""
    own, coded = (np.ravel(_dense(one.features[[row]])) for one in (raw, data))
    cells = ["missing" if np.isnan(value) else str(value).removesuffix(".0") for value in coded]
    for index in raw.schema.categorical:
        if not np.isnan(own[index]):
            text = raw.schema.categories[raw.feature_names[index]][int(own[index])]
            cells[index] = _printable(text) + " (unseen)" * bool(np.isnan(coded[index]))
    return cells


def _dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _largest(
    effects: np.ndarray, names: list[str], one: list[str], other: list[str]
) -> list[tuple[str, str, str, float]]:
    """The features with the largest effects, and the rest as one."""
    order = np.argsort(-abs(effects), kind="stable")
    shown, rest = np.split(order, [_SHOWN if len(order) > _SHOWN + 1 else len(order)])
    rows = [(_printable(names[index]), one[index], other[index], float(effects[index])) for index in shown]
    return rows + [(f"{len(rest):,} other features", "", "", float(effects[rest].sum()))] * (len(rest) > 0)


def _printable(text: str) -> str:
    """Short enough for a column, and with no character that a terminal would obey."""
    shown = text if text.isprintable() else repr(text)
    return shown if len(shown) <= 40 else f"{shown[:37]}..."
