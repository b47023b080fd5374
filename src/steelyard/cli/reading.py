"""The options that say how to read a file, declared once for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from steelyard.cells.options import DateOrder, DecimalMark, Format, ReadOptions, SimilarLabels
from steelyard.runtime.errors import InputError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _read_options(
    encoding: Annotated[
        str, typer.Option(metavar="NAME", help="The text encoding, such as gb18030.")
    ] = "utf-8",
    encoding_errors: Annotated[
        str, typer.Option(metavar="HOW", help="On invalid bytes: strict, replace or ignore.")
    ] = "strict",
    role: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=ROLE",
            help="number, category, text, date, vector, or id to leave it out.",
        ),
    ] = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD", help="One more spelling of a missing value."),
    ] = None,
    decimal: Annotated[DecimalMark | None, typer.Option(help="The decimal mark.")] = None,
    date_order: Annotated[
        DateOrder | None,
        typer.Option(metavar="ORDER", help="day-first, month-first or year-first."),
    ] = None,
    similar_labels: Annotated[
        SimilarLabels | None, typer.Option(help="For labels such as Spam and spam.")
    ] = None,
    separator: Annotated[
        str | None, typer.Option(metavar="CHARACTER", help="Between cells; also tab or space.")
    ] = None,
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Whether the first row names the columns."),
    ] = None,
    skip_rows: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Lines above the table.")
    ] = None,
    pad_rows: Annotated[
        bool, typer.Option("--pad-rows", help="Fill short rows with missing values.")
    ] = False,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="A workbook's sheet.")] = None,
    file_format: Annotated[
        Format | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="The input is csv, jsonl, arff, libsvm, fasttext, parquet, excel.",
        ),
    ] = None,
) -> ReadOptions:
    return ReadOptions(
        encoding=encoding,
        encoding_errors=encoding_errors,
        format=file_format,
        sheet=sheet,
        separator=separator and _SEPARATOR_NAMES.get(separator, separator),
        header=header,
        skip_rows=skip_rows,
        pad_rows=pad_rows,
        decimal=decimal,
        date_order=date_order,
        missing=tuple(word.strip() for word in missing or ()),
        similar_labels=similar_labels,
        roles=dict(map(_column_and_role, role or ())),
    )


def _column_and_role(text: str) -> tuple[str, str]:
    column, _, role = text.rpartition("=")
    if not column:
        raise InputError(f"--role takes COLUMN=ROLE, as in --role zip=category, not {text!r}.")
    return column, role.strip().lower()


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's ``options: ReadOptions`` parameter as the options that make one."""
    added = inspect.signature(_read_options).parameters

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        options = _read_options(**{name: arguments.pop(name) for name in added})
        command(**arguments, options=options)

    own = [it for it in inspect.signature(command).parameters.values() if it.name != "options"]
    parameters = [it.replace(kind=it.KEYWORD_ONLY) for it in (*own, *added.values())]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {it.name: it.annotation for it in parameters}
    return with_options
