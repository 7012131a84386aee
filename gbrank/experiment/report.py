"""A comparison as one HTML page that needs no other file and runs no script."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

import numpy as np
import polars as pl

from gbrank.experiment import plots
from gbrank.experiment.cross_validation import Comparison, Outcome
from gbrank.experiment.summary import footnote, printed_rows
from gbrank.metrics import Metric

_WORST = 15
_TIE = 1e-9
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem } p { color: #566070 } img { width: 56rem; max-width: 100% } div { overflow-x: auto }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; border-bottom: 1px solid #dde2e8; text-align: right } th { vertical-align: bottom }
td + td { white-space: pre } th:first-child, td:first-child { text-align: left; padding-left: 0 }
"""


def write_report(path: Path, source: str, comparison: Comparison, summary: pl.DataFrame, reference: Outcome) -> None:
    metrics = list(comparison.judge.scorers)
    parts = [f"<h1>{escape(source)}: {len(comparison.outcomes)} models compared</h1>"]
    parts += [_table(*printed_rows(summary, metric, reference)) for metric in metrics]
    parts += [_note(footnote(comparison)), *_figures(comparison)]
    if shared := [metric for metric in metrics if all(metric in outcome.per_query for outcome in comparison.outcomes)]:
        parts += [*_wins(comparison, shared[0], reference), *_worst(comparison, shared[0])]
    path.write_text(
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>gbrank: {escape(source)}</title><style>{_STYLE}</style>\n" + "\n".join(parts) + "\n</html>\n",
        "utf-8",
    )


def _figures(comparison: Comparison) -> list[str]:
    parts = []
    try:
        if trades := plots.trades(comparison):
            parts += ["<h2>The trade between labels</h2>", *(_image(svg, title) for title, svg in trades.items())]
        parts.append("<h2>Learning curves</h2>")
        for metric in dict.fromkeys(outcome.fits[0]["curve_metric"] for outcome in comparison.outcomes):
            for by_seconds, unit in enumerate(("trees", "seconds")):
                parts.append(
                    _image(
                        plots.learning_curves(comparison.outcomes, metric, bool(by_seconds)), f"{metric} against {unit}"
                    )
                )
        parts.append(_note("Means over the folds, of the run that finds the number of trees."))
        if any(outcome.probabilities is not None for outcome in comparison.outcomes):
            parts += ["<h2>Reliability</h2>", _image(plots.reliability(comparison), "Observed against predicted rates")]
    except ModuleNotFoundError as missing:
        parts.append(_note(str(missing)))
    return parts


def _wins(comparison: Comparison, metric: Metric, reference: Outcome) -> list[str]:
    rows = []
    for outcome in comparison.outcomes:
        if outcome is not reference:
            gaps = (outcome.per_query[metric] - reference.per_query[metric]) * (1 if metric.maximize else -1)
            counts = (gaps > _TIE, abs(gaps) <= _TIE, gaps < -_TIE)
            rows.append(
                [
                    outcome.name,
                    *(f"{count.sum():,}" for count in counts),
                    f"{np.nanmax(gaps):+.3f}",
                    f"{np.nanmin(gaps):+.3f}",
                ]
            )
    header = ["Model", "Wins", "Ties", "Losses", "Best query", "Worst query"]
    return ["<h2>Wins and losses</h2>", _note(f"Queries by {metric}, against {reference.name}."), _table(header, rows)]


def _worst(comparison: Comparison, metric: Metric) -> list[str]:
    data, values = comparison.judged, np.array([outcome.per_query[metric] for outcome in comparison.outcomes])
    order = np.argsort(values.mean(axis=0) * (1 if metric.maximize else -1), kind="stable")
    relevant = data.targets.per_query(np.add, (data.labels > 0).astype(int))
    rows = [
        [
            str(data.query_ids[query]),
            str(data.group[query]),
            str(relevant[query]),
            *(f"{v:.3f}" for v in values[:, query]),
        ]
        for query in order[: min(_WORST, np.isfinite(values[0]).sum())]
    ]
    header = ["Query", "Rows", "Relevant", *(outcome.name for outcome in comparison.outcomes)]
    return ["<h2>Worst queries</h2>", _note(f"By mean {metric} over the models."), _table(header, rows)]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return "<div><table>" + line(header, "th") + "".join(line(row, "td") for row in rows) + "</table></div>"


def _note(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _image(svg: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
