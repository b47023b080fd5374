"""A table of costs: a column for each predicted class, and a row for each true class."""

import re

from steelyard.data.files.options import ReadOptions
from steelyard.data.files.table import read_table
from steelyard.learners.costs import cost_at
from steelyard.runtime.errors import InputError
from steelyard.runtime.output import PathLike


def read_costs(path: PathLike) -> dict[str, dict[str, float | str]]:
    try:
        table = read_table(path, ReadOptions(header=True, skip_rows=0))
    except InputError as error:
        # The reader's remedies are options, and those apply to the data and not to this file.
        raise _refusal(path, str(error).partition(". ")[0] + ". ") from error
    rows = [
        [str("" if cell is None else cell).strip() for cell in row] for row in table.cells.rows()
    ]
    truths, answers = [row[0] for row in rows], table.cells.columns[1:]
    written = table.origin.layout.names[1:] if table.origin.layout else answers
    if len(answers) < 2 or list(filter(None, written)) != answers or len(set(truths)) < len(truths):
        raise _refusal(path)
    return {
        truth: {
            answer: _read_cell(cell, answer == truth, table.origin.separator == ";")
            for answer, cell in zip(answers, cells, strict=True)
        }
        for truth, *cells in rows
    }


def _refusal(path: PathLike, cause: str = "") -> InputError:
    return InputError(
        f"{cause}{path} must be in UTF-8, name each predicted class once in its first line, after "
        "one corner cell, and name each true class once down its first column:\n"
        ",ok,fraud\nok,0,5\nfraud,100,0"
    )


def _read_cell(cell: str, right: bool, decimal_comma: bool) -> float | str:
    if decimal_comma and not re.search(r"[1-9]\d*,\d{3}(?!\d)", cell):
        cell = cell.replace(",", ".")
    cell = cell or ("0" if right else "")
    fixed = cost_at(cell, 0)
    return cell if "amount" in cell.lower() else fixed
