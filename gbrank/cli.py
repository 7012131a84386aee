"""The `gbrank` command. Each command imports what it needs, so that --help is quick."""

import io
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

app = typer.Typer(
    help="Ranking objectives for gradient boosting.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _OptionsOnce(TyperCommand):
    """Refuses a second value for an option that takes one, where the parser would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if given.count(option) > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise ValueError(f"{option.opts[0]} is given twice, but takes one value.")
        return super().parse_args(ctx, args)


command = app.command(cls=_OptionsOnce)
ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config.")]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `gbrank train` wrote.")]
DataFile = Annotated[Path | None, typer.Option(metavar="FILE", help="The data, in place of the config's data.path.")]
OutFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="The run's folder. [default: runs/CONFIG]")]
OutFile = Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]
Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column that holds it.")]
Decimal = Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark, where the file does not show it.")]


@command
def train(config: ConfigFile, data: DataFile = None, out: OutFolder = None, overwrite: Overwrite = False) -> None:
    """Train one model and save it."""
    from gbrank.commands.train import train
    from gbrank.experiment.config import load_config

    train(*load_config(config, data, out), overwrite)


@command
def compare(config: ConfigFile, data: DataFile = None, out: OutFolder = None, overwrite: Overwrite = False) -> None:
    """Compare models on the same query folds, and write a report."""
    from gbrank.commands.compare import compare
    from gbrank.experiment.config import load_config

    compare(*load_config(config, data, out), overwrite)


@command
def tune(config: ConfigFile, data: DataFile = None, out: OutFolder = None, overwrite: Overwrite = False) -> None:
    """Search loss and tree settings, and write a config for train."""
    from gbrank.commands.tune import tune
    from gbrank.experiment.config import load_config

    tune(*load_config(config, data, out), overwrite)


@command
def predict(
    run: Run,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The rows to rank.")],
    out: OutFile = Path("predictions.csv"),
    qid: Column = None,
    doc_id: Column = None,
    value: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Rank by probability times this price or bid.")
    ] = None,
    decimal: Decimal = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the scores and ranks of a file's rows, as CSV or Parquet."""
    from gbrank.commands.predict import predict

    predict(run, file, out, overwrite, qid=qid, doc_id=doc_id, value=value, decimal=decimal)


@command
def explain(
    run: Run,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The rows to rank.")],
    query: Annotated[str, typer.Option(metavar="ID", help="The query to explain.")],
    row: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="A document id or, in a file without, predict's row number. [default: the top]"
        ),
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="ID", help="The row to compare it with. [default: the best other]")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The plot: .svg, .png or .pdf. [default: explain_ROW_ROW.svg]")
    ] = None,
    qid: Column = None,
    doc_id: Column = None,
    decimal: Decimal = None,
    overwrite: Overwrite = False,
) -> None:
    """Show why one row of a query outranks another, as a table and a plot."""
    from gbrank.commands.explain import explain_pair

    explain_pair(run, file, query, (row, against), out, overwrite, qid=qid, doc_id=doc_id, decimal=decimal)


@command
def evaluate(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Rows with query ids and labels, such as predict's output, or TREC qrels."),
    ],
    scores: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE",
            help="A column, predict's output, a file of scores or a TREC run. Repeatable. [default: score]",
        ),
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option("--metric", "-m", metavar="NAME", help="Repeatable. [default: ndcg@10]")
    ] = None,
    qid: Column = None,
    label: Column = None,
    query_weight: Column = None,
    propensity: Column = None,
    decimal: Decimal = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Also measure each segment of the queries.")] = None,
    split_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Queries that share its value count as one in intervals.")
    ] = None,
    gain: Annotated[
        str | None, typer.Option(help="exponential or linear. [default: exponential; for TREC, linear]")
    ] = None,
    empty: Annotated[
        str | None,
        typer.Option(help="For queries with no relevant row: skip, zero or one. [default: skip; for TREC, zero]"),
    ] = None,
    least_relevant: Annotated[
        float | None, typer.Option(metavar="GRADE", help="The lowest relevant label. [default: any above 0]")
    ] = None,
    all_queries: Annotated[
        bool, typer.Option("--all-queries", help="Judged queries that a TREC run lacks count as 0.")
    ] = False,
    depth: Annotated[int | None, typer.Option(metavar="N", help="Keep a TREC run's top N for each query.")] = None,
    max_label: Annotated[float, typer.Option(help="The top grade, for ERR.")] = 4,
    missed: Annotated[Path | None, typer.Option(metavar="FILE", help="Judged rows that retrieval missed.")] = None,
    per_query: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write each query's values.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure a ranking, or compare several."""
    from gbrank.commands.evaluate import evaluate_file

    roles = {"qid": qid, "label": label, "query_weight": query_weight, "propensity": propensity, "decimal": decimal}
    metrics = [name for listed in metric or ["ndcg@10"] for name in listed.split(",")]
    roles |= {"by": by, "split_by": split_by}
    options = {"gain": gain, "empty": empty, "max_label": max_label, "least_relevant": least_relevant, "missed": missed}
    options |= {"all_queries": all_queries or None, "depth": depth}
    evaluate_file(file, scores or ["score"], metrics, roles, per_query, overwrite, **options)


@command
def export(
    run: Run,
    out: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
    format: Annotated[str, typer.Option(help="native, elasticsearch (also for OpenSearch), solr or vespa.")] = "native",
    fill_missing: Annotated[
        bool, typer.Option("--fill-missing", help="List a number for each missing value, for an engine that needs one.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a model that serves without gbrank."""
    from gbrank.model.export import export

    typer.echo(export(run, out, format=format, fill_missing=fill_missing, overwrite=overwrite))


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not fail a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            app(arguments, prog_name="gbrank")
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        sys.exit(f"Error: {str(error) or 'out of memory.'}")
