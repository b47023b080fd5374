"""The provenance columns of a balanced table. They hold in any order of the rows."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError

if TYPE_CHECKING:
    from steelyard.sampling.provenance import Provenance

SYNTHETIC = "steelyard_synthetic"
ROW = "steelyard_row"
PARTNER = "steelyard_partner"
HAS_OFFSPRING = "steelyard_has_offspring"
PROVENANCE_COLUMNS = (SYNTHETIC, ROW, PARTNER, HAS_OFFSPRING)
"""Never features: the first alone gives the label away."""


def provenance_columns(
    provenance: "Provenance", codes: Integers, numbers: Integers
) -> pl.DataFrame:
    """The provenance of a sampler's output, given each input row's class and number in its file."""
    synthetic, parent, partner = provenance.synthetic, provenance.parent, provenance.partner
    toward_centre = synthetic & (partner < 0) & (provenance.step != 0)
    has_offspring = np.isin(codes, np.unique(codes[parent[toward_centre]]))
    has_offspring[parent[synthetic]] = has_offspring[partner[partner >= 0]] = True
    return pl.DataFrame(
        {
            SYNTHETIC: synthetic,
            ROW: numbers[parent],
            PARTNER: pl.Series(numbers[partner]).set(pl.Series(partner < 0), None),
            HAS_OFFSPRING: has_offspring[parent] & ~synthetic,
        }
    )


def synthetic_rows(cells: pl.DataFrame) -> NDArray[np.bool_]:
    """An empty cell marks a real row, such as one that was added to the file later."""
    return _flags(cells[SYNTHETIC]) if SYNTHETIC in cells.columns else np.zeros(cells.height, bool)


def parent_rows(cells: pl.DataFrame) -> NDArray[np.bool_]:
    """Real rows that went into a synthetic one: as its parent, its partner, or part of a centre."""
    # With the column gone, any real row may be a parent.
    return (
        _flags(cells[HAS_OFFSPRING]) if HAS_OFFSPRING in cells.columns else ~synthetic_rows(cells)
    )


def _flags(column: pl.Series) -> NDArray[np.bool_]:
    words = column.cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("")
    true = words.is_in(["true", "1", "1.0"])
    unknown = words.filter(~true & ~words.is_in(["false", "0", "0.0", ""]))
    if len(unknown):
        raise InputError(f"Column {column.name} holds {unknown[0]!r}. It must be true or false.")
    return true.to_numpy()
