"""The `steelyard` command: its subcommands, and how it ends when something goes wrong."""

import io
import os
import sys
from typing import Annotated

import typer

from steelyard.cli.balance import balance
from steelyard.cli.compare import compare
from steelyard.cli.evaluate import evaluate
from steelyard.cli.export import export
from steelyard.cli.inspect import inspect
from steelyard.cli.monitor import monitor
from steelyard.cli.options import Quiet
from steelyard.cli.predict import predict
from steelyard.cli.reproduce import reproduce
from steelyard.cli.retune import retune
from steelyard.cli.review import review
from steelyard.cli.train import train
from steelyard.runtime.errors import InputError
from steelyard.runtime.output import exit_on_signals

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Plain help starts sooner, and keeps the line breaks of the examples.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

COMMANDS = (
    # One command a line.
    inspect,
    train,
    predict,
    evaluate,
    monitor,
    balance,
    compare,
    reproduce,
    retune,
    review,
    export,
)
for command in COMMANDS:
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"steelyard {version('steelyard')}")
        raise typer.Exit


@app.callback()
def steelyard(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
    quiet: Quiet = False,
) -> None:
    """Classification when the classes that matter are rare.

    \b
    Examples:
      steelyard inspect payments.csv --label fraud
      steelyard train payments.csv --label fraud -o fraud.steelyard
      steelyard predict fraud.steelyard today.csv -o scored.csv
    """
    if quiet:
        context.default_map = {command.__name__: {"quiet": True} for command in COMMANDS}


def main() -> None:
    exit_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="steelyard")
    except InputError as error:
        _refuse(str(error))
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        _refuse(f"{where}{error.strerror or error}.")
    except MemoryError:
        _refuse("There is not enough memory. Use fewer rows or trees, or a larger machine.")


def _refuse(message: str) -> None:
    from steelyard.cli.console import say

    say(f"Error: {message}")
    sys.exit(2)
