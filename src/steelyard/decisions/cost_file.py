"""A table of costs: a column for each predicted class, and a row for each true class."""

import re
from itertools import dropwhile

import polars as pl

from steelyard.cells.numbers import decimal_mark_shown, parse_numbers
from steelyard.cells.options import ReadOptions
from steelyard.files.reading import read_table
from steelyard.metrics.costs import cost_at
from steelyard.runtime.errors import InputError
from steelyard.runtime.output import PathLike


def read_costs(path: PathLike) -> dict[str, dict[str, float | str]]:
    try:
        # Classes may be numbers and costs may be words, so the reader cannot find this header.
        table = read_table(path, ReadOptions(header=False, skip_rows=0, pad_rows=True))
    except InputError as error:
        # The reader's remedies are options, and those apply to the data and not to this file.
        raise _refusal(path, str(error).partition(". ")[0] + ". ") from error
    cells = table.cells.cast(pl.String).fill_null("").select(pl.all().str.strip_chars())
    # A title, or a detail such as "Exported:, 2024-01-31", has no room for two classes.
    rows = list(dropwhile(lambda row: sum(map(bool, row[1:])) < 2, cells.rows()))
    if len(rows) < 2:
        raise _refusal(path)
    answers, truths = rows[0][1:], [row[0] for row in rows[1:]]
    if any(len(set(names) - {""}) < len(names) for names in (answers, truths)):
        raise _refusal(path)
    return {
        truth: {
            answer: _read_cell(cell, answer == truth, table.origin.separator == ";")
            for answer, cell in zip(answers, costs, strict=True)
        }
        for truth, *costs in rows[1:]
    }


def _refusal(path: PathLike, cause: str = "") -> InputError:
    return InputError(
        f"{cause}{path} must be in UTF-8, name each predicted class once in its header, after "
        "one corner cell, and name each true class once down its first column:\n"
        ",ok,fraud\nok,0,5\nfraud,100,0"
    )


def _read_cell(cell: str, right: bool, decimal_comma: bool) -> float | str:
    try:
        return _read_formula(cell, right, decimal_comma)
    except InputError:
        # Such as 1,200.50. This is slow for one cell at a time, so it comes second.
        written = pl.Series([cell])
        if mark := decimal_mark_shown(written):
            return float(parse_numbers(written, mark).item())
        raise


def _read_formula(cell: str, right: bool, decimal_comma: bool) -> float | str:
    if decimal_comma:
        if re.search(r"[1-9]\d*[.,]\d{3}(?!\d)", cell):
            raise InputError(f"The mark in the cost {cell!r} may stand for thousands or decimals.")
        cell = cell.replace(",", ".")
    cell = cell or ("0" if right else "")
    fixed = cost_at(cell, 0)
    return cell if "amount" in cell.lower() else fixed
