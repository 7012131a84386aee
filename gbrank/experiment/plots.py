"""The figures of the report and of `explain`. Each draws on one set of axes."""

import io
import warnings
from itertools import combinations
from typing import Any

import numpy as np

from gbrank.core.checks import import_extra
from gbrank.experiment.cross_validation import Comparison, Outcome
from gbrank.metrics.probability import probability_bins


def new_axes(x_label: str, y_label: str, size: tuple[float, float] = (9, 3.8)) -> Any:
    axes = import_extra("matplotlib.figure", "plot").Figure(size, layout="constrained").subplots()
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def as_svg(axes: Any) -> bytes:
    lines = axes.get_lines()
    labelled = [line for line in lines if hasattr(line, "title")]
    legend = axes.legend(
        labelled, ["x"] * len(labelled), fontsize="small", frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    for text, line in zip(legend.get_texts(), labelled, strict=True):  # As it is, even with a $ or a leading _.
        text.set(text=line.title[:60], parse_math=False)
    return _rendered(axes, "svg")


def _rendered(axes: Any, format: str) -> bytes:
    picture, metadata = io.BytesIO(), {"Date": None} if format == "svg" else None
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A name may hold a glyph that the font lacks.
        axes.figure.savefig(picture, format=format, metadata=metadata)
    return picture.getvalue()


def add_line(axes: Any, x: Any, y: Any, title: str, index: int, **style: Any) -> None:
    (line,) = axes.plot(
        x, y, color=f"C{index % 10}", linestyle=("-", "--", ":")[index // 10 % 3], linewidth=1.3, **style
    )
    line.title = title


def learning_curves(outcomes: list[Outcome], metric: str, by_seconds: bool) -> bytes:
    """Means over the fits. One that stopped sooner keeps its last value, until half of them have stopped."""
    axes, ends = new_axes("Seconds" if by_seconds else "Trees", f"{metric} on the early-stopping queries"), []
    for index, outcome in enumerate(outcomes):
        if outcome.fits[0]["curve_metric"] == metric and all(one["curve"] for one in outcome.fits):
            xs = [one["curve_seconds"] if by_seconds else np.arange(1, len(one["curve"]) + 1) for one in outcome.fits]
            grid = np.geomspace(np.median([x[0] for x in xs]), np.median([x[-1] for x in xs]), 200)
            curve = np.mean([np.interp(grid, x, one["curve"]) for x, one in zip(xs, outcome.fits, strict=True)], axis=0)
            add_line(axes, grid, curve, outcome.name, index)
            ends.append(curve)
    axes.set_xscale("log" if by_seconds else "linear")
    if ends:
        late = np.concatenate([curve[len(curve) // 3 :] for curve in ends])
        if margin := np.ptp(late) / 10:
            axes.set_ylim(late.min() - margin, late.max() + margin)
    return as_svg(axes)


def trades(comparison: Comparison) -> dict[str, bytes]:
    """For each pair of labels, a point for each model: the first ranking metric of one against that of the other."""
    scorers, figures = comparison.judge.scorers, {}
    ranking = [metric for metric in scorers if not metric.takes_probabilities]
    for pair in combinations(ranking[: len(comparison.judged.targets.label_columns or ())], 2):
        axes = new_axes(str(pair[0]), str(pair[1]))
        for index, outcome in enumerate(comparison.outcomes):
            x, y = (scorers[metric].mean(outcome.per_query[metric]) for metric in pair)
            add_line(axes, [x], [y], outcome.name, index, marker="os^"[index // 10 % 3], markersize=8)
        figures[f"{pair[1]} against {pair[0]}"] = as_svg(axes)
    return figures


def reliability(comparison: Comparison) -> bytes:
    axes, targets = new_axes("Predicted probability", "Observed rate"), comparison.judged.targets
    showings = np.ones(len(targets.labels)) if targets.propensity is None else targets.propensity
    axes.axline((0, 0), slope=1, color="gray", linewidth=0.8)
    for index, outcome in enumerate(comparison.outcomes):
        if outcome.probabilities is not None:
            bins = np.unique(probability_bins(outcome.probabilities), return_inverse=True)[1]
            predicted, observed = (
                np.bincount(bins, v) / np.bincount(bins, showings)
                for v in (outcome.probabilities * showings, targets.labels)
            )
            add_line(axes, predicted, observed, outcome.name, index, marker="o", markersize=3)
    return as_svg(axes)


def score_gap(title: str, labels: list[str], effects: list[float], format: str) -> bytes:
    """A bar for what each feature adds to the gap between two scores, the first on top."""
    axes = new_axes("Effect on the gap in score", "", (9, 1.4 + 0.3 * len(labels)))
    bars = axes.barh(range(len(labels)), effects, color=["C0" if effect > 0 else "C1" for effect in effects])
    axes.bar_label(bars, fmt="%+.3g", padding=3, fontsize="small")
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.axvline(0, color="gray", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(0.15, 0.02)
    axes.invert_yaxis()
    axes.figure.suptitle(title, parse_math=False)
    return _rendered(axes, format)
