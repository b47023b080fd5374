"""Text that a spreadsheet would run as a formula is written behind an apostrophe, and read back."""

import polars as pl

# Apostrophes already there are matched too, so that removing one undoes adding one exactly.
_FORMULA = r"^'*\s*[-+=@＝＋－＠]"
_HARMLESS = r"^'*\s*[-+][-\d.,\s$€£¥]*([eE][-+]?\d+|%|(?i:inf|infinity))?$"


def _is_formula(cells: pl.Expr) -> pl.Expr:
    return cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)


def guarded(frame: pl.DataFrame) -> pl.DataFrame:
    cells = pl.col(pl.String)
    return frame.with_columns(
        pl.when(_is_formula(cells)).then("'" + cells).otherwise(cells).name.keep()
    )


def unguarded(frame: pl.DataFrame) -> pl.DataFrame:
    cells = pl.col(pl.String)
    marked = cells.str.starts_with("'") & _is_formula(cells)
    return frame.with_columns(pl.when(marked).then(cells.str.slice(1)).otherwise(cells))
