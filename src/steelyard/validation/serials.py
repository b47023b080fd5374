"""Columns that number the rows or their entities, in data whose order follows the label."""

import re
from collections.abc import Collection
from typing import Any

import narwhals as nw
import numpy as np

from steelyard.cells.roles import Role, is_named_as_id, is_named_as_order
from steelyard.features.parsed import Parsed
from steelyard.features.set_aside import dense_names
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.containers import is_frame
from steelyard.validation.groups import label_agreement

_FEWEST_ROWS = 30
_ROWS_TO_SCREEN = 64
_REGULAR = 0.3
_RISING = 0.98
_SORTED = 0.25
_IN_BLOCKS = 0.9
_MEASURE_NAME = re.compile(
    r"(?i)odo|meter|metre|mile|km|distance|reading|total|cumul|amount|balance|price|cost|income"
    r"|salary|revenue|sales|score|points|size|population|place|standing|里程|金额|排名|名次"
)


def find_serials(parsed: Parsed, codes: Integers) -> list[str]:
    """Those of the columns whose role the user left open. Some column is always left to learn."""
    dense, names = parsed.raw.dense, dense_names(parsed)
    if len(codes) < _FEWEST_ROWS or (parsed.schema.sparse_width and not parsed.roles):
        return []
    spread = np.sort(dense[np.random.default_rng(0).choice(len(dense), _ROWS_TO_SCREEN)], axis=0)
    whole = ((spread == np.floor(spread)) | np.isnan(spread)).all(axis=0)
    varied = (spread[1:] > spread[:-1]).sum(axis=0) >= min(_ROWS_TO_SCREEN, len(dense)) / 4
    # A counter may start again in each class, and still spans many numbers.
    varied &= np.fmax.reduce(spread) - spread[0] >= len(dense) / (codes.max() + 1) / 10
    named = np.array([is_named_as_id(name) for name in names], bool)
    has_names = parsed.schema.naming == "strings"
    found = [
        name
        for place in np.flatnonzero(whole & (varied | named) & (parsed.raw.levels == 0))
        if parsed.roles.get(name := names[place], Role.NUMBER) is Role.NUMBER
        and name not in parsed.stated
        and not is_named_as_measure(name)
        and (
            (varied[place] and _is_telling_serial(dense[:, place], codes, has_names))
            or (named[place] and _numbers_by_label(dense[:, place], codes))
        )
    ]
    return found if len(found) < parsed.raw.n_features else []


def serial_values(parsed: Parsed, serials: list[str]) -> dict[str, Floats]:
    """A serial number that repeats may also name an entity."""
    return {name: parsed.raw.dense[:, dense_names(parsed).index(name)] for name in serials}


def id_columns(X: Any, parsed: Parsed) -> dict[str, Any]:
    """The columns of the user's frame that were set aside as IDs."""
    names = parsed.schema.having(Role.ID)
    if not names or parsed.schema.naming != "strings" or not is_frame(X):
        return {}
    return {name: X[name] for name in names if hasattr(X, "shape")}


def is_named_as_measure(name: str) -> bool:
    """Whether it is named as a rank, a time, a distance or an amount."""
    return is_named_as_order(name) or _MEASURE_NAME.search(name) is not None


def _is_telling_serial(values: Floats, codes: Integers, is_named: bool) -> bool:
    """An odometer has irregular steps, and a rank only makes a label likelier.

    Irregular numbers that rise through classes in blocks can be told from a measurement that
    defines the classes only by their name.
    """
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) < 0.9 * len(values):
        return False
    steps = np.diff(values[rows].astype(np.float64))
    # A counter starts again where the files of the classes were joined.
    if max(np.mean(steps > 0), np.mean(steps < 0)) >= _RISING - codes.max() / len(rows):
        agreement = label_agreement(codes, rows[:-1], rows[1:])
        return agreement >= _SORTED if _are_regular(steps) else is_named and agreement >= _IN_BLOCKS
    # The rows may have been shuffled after they were numbered.
    ordered = np.sort(values[rows])
    steps = np.diff(ordered.astype(np.float64))
    if np.mean(steps > 0) < _RISING or not _are_regular(steps):
        return False
    rows = rows[np.argsort(values[rows])]
    return label_agreement(codes, rows[:-1], rows[1:]) >= _IN_BLOCKS


def _numbers_by_label(values: Floats, codes: Integers) -> bool:
    """Whether entities of several rows each were numbered in an order that follows the label."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))
    firsts = rows[np.unique(values[rows], return_index=True)[1]]
    if not _FEWEST_ROWS <= len(firsts) < _RISING * len(rows):
        return False
    luck = 4 / np.sqrt(len(firsts))
    own = codes[firsts]
    pairs = np.arange(len(own) - 1), np.arange(1, len(own))
    return label_agreement(own, *pairs) >= max(_SORTED, luck)


def _are_regular(steps: Floats) -> bool:
    """Whether one step is usual, as it still is after some rows were filtered out."""
    return bool(np.unique(steps, return_counts=True)[1].max() >= _REGULAR * len(steps))


def with_zeros(X: Any, names: Collection[str]) -> Any:
    """A copy of the user's own table or array, since another library may need every column."""
    if not is_frame(X):
        X = np.array(X, dtype=None if isinstance(X, np.ndarray) else object)
        X[:, [int(name) for name in names]] = 0
        return X
    frame = nw.from_native(X, eager_only=True)
    zeros = [(frame.get_column(it) * 0).fill_null(0) for it in frame.columns if str(it) in names]
    return frame.with_columns(zeros).to_native()
