"""Text that a spreadsheet would run as a formula is written behind an apostrophe, and read back."""

from collections.abc import Collection, Iterable

import polars as pl

from steelyard.cells.names import columns_where, picked

# Apostrophes already there are matched too, so that removing one undoes adding one exactly.
_FORMULA = r"^'*\s*[-+=@＝＋－＠]"
_HARMLESS = r"^'*\s*[-+][-\d.,\s$€£¥]*([eE][-+]?\d+|%|(?i:inf|infinity))?$"
# One quick pass with this clears nearly every column.
_NO_PLAIN_NUMBER = r"^'*\s*([=@＝＋－＠]|[-+][0-9.]*[^0-9.])"


def _is_formula(cells: pl.Expr) -> pl.Expr:
    return cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)


def guarded(frame: pl.DataFrame, plain: Collection[str] = ()) -> pl.DataFrame:
    """The ``plain`` columns are known to hold bare numbers, and are not searched."""
    cells = pl.all()
    strings = (name for name, it in frame.schema.items() if it == pl.String)
    texts = picked(frame, (name for name in strings if name not in plain))
    doubtful = columns_where(texts, cells.str.contains(_NO_PLAIN_NUMBER).any())
    marked = pl.when(_is_formula(cells)).then("'" + cells).otherwise(cells).name.keep()
    return frame.with_columns(doubtful.select(marked))


def is_our_output(header: Iterable[str]) -> bool:
    """Whether it has columns that we add. In any other file, an apostrophe is part of its cell."""
    return any(name.startswith(("probability_", "steelyard_")) for name in header)


def unguarded(frame: pl.DataFrame) -> pl.DataFrame:
    cells = pl.col(pl.String)
    marked = cells.str.starts_with("'") & _is_formula(cells)
    return frame.with_columns(pl.when(marked).then(cells.str.slice(1)).otherwise(cells))
