"""The commands and their options. What does the work is imported only when one runs."""

from collections.abc import Callable
from typing import Any

import click
from click import Choice, IntRange, argument, option

from gputree import __version__

MODELS = "cart", "id3", "c45", "c50", "graph", "forest", "bagging", "boosting"
FORMATS = "sql", "onnx", "dot", "html", "png", "svg", "pdf"

type Decorator = Callable[[Any], Any]


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


_COLUMN: dict[str, Any] = {"metavar": "COLUMN"}
_data, _saved = argument("data"), argument("saved", metavar="MODEL")
_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_jobs = option("--jobs", "n_jobs", type=IntRange(1), metavar="N", help="Threads. [default: all]")
_reading = _together(
    option("--separator", metavar="CHAR", help="Between a CSV file's fields. [default: guessed]"),
    option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    option("--skip", type=IntRange(0), metavar="N", help="Lines above the table."),
    option("--encoding", default="utf-8", metavar="NAME", help="Such as cp1252. [default: utf-8]"),
    option("--decimal", metavar="CHAR", help="The decimal mark. [default: .]"),
    option("--thousands", metavar="CHAR", help="The mark between thousands."),
    option("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y."),
    option("--missing", multiple=True, metavar="TEXT", help="Marks a missing value. Repeatable."),
    option("--text", multiple=True, **_COLUMN, help="Read as categories. Repeatable."),
)
_labelled = _together(
    option("--weight", **_COLUMN, help="Has each row's weight."),
    option("--drop-missing-target", is_flag=True, help="Leave out the rows that have no target."),
)
_learning = _together(
    option(
        "-t",
        "--target",
        **_COLUMN,
        help="To predict: a name, or a number from 0. [default: the last]",
    ),
    option(
        "--model",
        type=Choice(MODELS),
        default="cart",
        metavar="KIND",
        help=f"{', '.join(MODELS)}. [default: cart]",
    ),
    option(
        "--task",
        type=Choice(["auto", "classification", "regression"]),
        default="auto",
        metavar="TASK",
        help="classification or regression. [default: by the target]",
    ),
    option("--ignore", multiple=True, **_COLUMN, help="Leave it out. Repeatable, or with commas."),
    option("--keep", multiple=True, **_COLUMN, help="Use it though it looks like an identifier."),
    _labelled,
    option("--max-depth", type=int, metavar="N", help="The most tests on the way to a leaf."),
    option("--max-leaf-nodes", type=int, metavar="N", help="The most leaves in a tree."),
    option("--min-samples-leaf", type=int, metavar="N", help="The fewest rows in a leaf."),
    option("--criterion", metavar="NAME", help="gini, entropy, gain_ratio or misclassification."),
    option("--prune", type=Choice(["cv", "1se"]), help="Prune a cart by cross-validation."),
    option("--n-estimators", type=int, metavar="N", help="An ensemble's trees, or its rounds."),
    option(
        "--set",
        "settings",
        multiple=True,
        metavar="NAME=VALUE",
        help="Any other parameter, such as cp=0.01. Repeatable.",
    ),
    option(
        "--seed",
        "random_state",
        type=int,
        default=0,
        metavar="N",
        help="For every random choice. [default: 0]",
    ),
    option("--backend", metavar="NAME", help="auto, cpu, cuda or cuda:<card>. [default: auto]"),
    _jobs,
)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    invoke_without_command=True,
)
@click.version_option(__version__, prog_name="gputree")
@click.pass_context
def gputree(context: click.Context) -> None:
    """Fit, read and ship decision trees. DATA is a CSV, TSV or Parquet file.

    \b
      gputree fit titanic.csv --target survived --prune cv -o titanic.gputree
      gputree predict titanic.gputree passengers.csv --id name -o predictions.csv

    Results go to standard output, and notices and progress to standard error.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@gputree.command()
@_data
@option("-o", "--output", metavar="FILE", help="Save the model here.")
@_together(_learning, _json, _reading)
def fit(**options: Any) -> None:
    """Fit a model to DATA, and print it.

    Text in which most values occur only once, such as names, is left out unless you --keep it.
    """
    from gputree.cli import training

    training.fit(**options)


@gputree.command()
@_together(_saved, _data)
@option("-o", "--output", metavar="FILE", help="Write here, and not to standard output.")
@option("--id", "ids", multiple=True, **_COLUMN, help="Copy it to the output. Repeatable.")
@option("--proba", is_flag=True, help="Add each class's probability.")
@_together(_jobs, _json, _reading)
def predict(**options: Any) -> None:
    """Predict each row of DATA, in order, as CSV.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    from gputree.cli import scoring

    scoring.predict(**options)


@gputree.command()
@_together(_saved, _data)
@option("-t", "--target", **_COLUMN, help="Has the truth. [default: as in training]")
@_together(_labelled, _jobs, _json, _reading)
def evaluate(**options: Any) -> None:
    """Score a model on DATA, beside a trivial baseline."""
    from gputree.cli import scoring

    scoring.evaluate(**options)


@gputree.command()
@_data
@option("-k", "--folds", type=IntRange(2), default=5, metavar="N", help="[default: 5]")
@_together(_learning, _json, _reading)
def cv(**options: Any) -> None:
    """Cross-validate on DATA, beside a trivial baseline.

    The baseline always predicts the commonest class, or the mean.
    """
    from gputree.cli import training

    training.cv(**options)


@gputree.command()
@_saved
@option("--max-depth", type=IntRange(0), metavar="N", help="Cut the tree here.")
@option("--all", "is_whole", is_flag=True, help="Show every tree, node and category.")
@option("--rules", is_flag=True, help="Show a rule for each leaf of one tree.")
@_json
def show(**options: Any) -> None:
    """Print a saved model."""
    from gputree.cli import showing

    showing.show(**options)


@gputree.command()
@_saved
@option("--to", "--format", "form", type=Choice(FORMATS), help="[default: by the output's name]")
@option("-o", "--output", metavar="FILE", help="Write here, and not to standard output.")
@option(
    "--dialect",
    type=Choice(["sqlite", "duckdb", "postgresql"]),
    default="sqlite",
    help="Of SQL. [default: sqlite]",
)
@option("--probability-of", metavar="CLASS", help="In SQL: give this in place of the prediction.")
@option("--max-depth", type=IntRange(0), metavar="N", help="Cut a picture or a page here.")
@_json
def export(**options: Any) -> None:
    """Write a saved model as SQL, ONNX, DOT, a page or a picture."""
    from gputree.cli import showing

    showing.export(**options)


@gputree.command()
@_json
def info(**options: Any) -> None:
    """List the backends, and say why CUDA is or is not usable."""
    from gputree.cli import machine

    machine.info(**options)
