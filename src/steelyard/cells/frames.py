"""pandas, Arrow and other tables as Polars frames, so that columns are read in one way."""

import datetime
import decimal
import json
import numbers
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.cells.labels import is_missing
from steelyard.cells.sequences import from_sequences
from steelyard.cells.zones import in_zone, offset_of
from steelyard.runtime.containers import is_arrow, is_pandas
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.forks import is_forked, require_polars

_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)
_PERIOD = "pandas.period"
# pandas counts periods from 1970. These are their lengths.
_PERIODS = {"Y-DEC": "Y", "Q-DEC": "3M", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}


class CellTypeError(InputError, TypeError):
    """A cell that is no single value. scikit-learn expects a TypeError of it."""


def column_labels(table: Any) -> list[Any]:
    """The columns as the table names them: pandas allows more than strings."""
    if isinstance(table, np.ndarray):
        return list(range(table.shape[1]))
    if is_pandas(table):
        return list(table.columns.tolist())
    return list(table.column_names if is_arrow(table) else table.columns)


def to_polars(
    table: Any, names: Sequence[str], wanted: Collection[str] | None = None
) -> pl.DataFrame:
    """The wanted columns of a frame or a 2D array, whose columns are to be called ``names``."""
    require_polars("Reading this table")
    chosen = _chosen(names, wanted)
    if isinstance(table, np.ndarray):
        return pl.DataFrame({name: from_numpy(name, table[:, i]) for i, name in chosen.items()})
    if is_pandas(table):
        columns = [column for _, column in table.items()]
        return pl.DataFrame({name: _from_pandas(name, columns[i]) for i, name in chosen.items()})
    if not isinstance(table, pl.DataFrame):
        table = (
            from_arrow(table.select(list(chosen)))
            if is_arrow(table)
            else nw.from_native(table, eager_only=True)[:, list(chosen)].to_polars()
        )
    elif len(chosen) < len(names):
        table = table[:, list(chosen)]
    frame: pl.DataFrame = table
    if frame.columns != list(chosen.values()):
        frame = frame.clone()
        frame.columns = list(chosen.values())
    return frame


def plain_columns(
    table: Any, names: Sequence[str], wanted: Collection[str]
) -> dict[str, Any] | None:
    """Those columns as arrays or lists, with no Polars query. None if some type needs one."""
    chosen = _chosen(names, wanted)
    if isinstance(table, np.ndarray):
        return {name: table[:, i] for i, name in chosen.items()}
    if is_pandas(table):
        columns = [column for _, column in table.items()]
        return {name: _pandas_cells(columns[i]) for i, name in chosen.items()}
    if not is_forked():
        return None
    if not isinstance(table, pl.DataFrame):
        if not is_arrow(table):
            return None
        return {name: _arrow_cells(table[i]) for i, name in chosen.items()}
    series = {name: table.to_series(i) for i, name in chosen.items()}
    if any(isinstance(it.dtype, pl.BaseExtension) for it in series.values()):
        return None
    return {
        name: np.array(it.to_list(), np.float32) if it.dtype == pl.Float32 else it.to_list()
        for name, it in series.items()
    }


def _pandas_cells(column: Any) -> Any:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return column.to_numpy()
    if dtype.name.startswith("period"):
        return column.dt.to_timestamp().to_numpy()
    if getattr(dtype, "numpy_dtype", None) == np.float32:
        return column.to_numpy(np.float32, na_value=np.nan)
    if dtype.name == "category":
        levels = dtype.categories.to_series()
        levels = levels.map(str) if levels.dtype.name.startswith("interval") else levels
        cells = [*_pandas_cells(levels), None]
        return [cells[code] for code in column.array.codes.tolist()]
    return column.tolist()


def _arrow_cells(column: Any) -> Any:
    return np.asarray(column) if str(column.type) == "float" else column.to_pylist()


def _chosen(names: Sequence[str], wanted: Collection[str] | None) -> dict[int, str]:
    chosen = {i: name for i, name in enumerate(names) if wanted is None or name in wanted}
    if len(set(chosen.values())) < len(chosen):
        repeated = [name for name, count in Counter(chosen.values()).items() if count > 1]
        raise InputError(f"More than one column is named {quoted(repeated)}. Rename them.")
    check_names(chosen.values())
    return chosen


def from_arrow(table: Any) -> pl.DataFrame:
    """An Arrow table or batch."""
    columns = zip(table.column_names, table.columns, strict=True)
    return pl.DataFrame({name: _from_arrow(name, column) for name, column in columns})


def _from_arrow(name: str, column: Any) -> pl.Series:
    """Types that Polars refuses, or panics on, become the nearest that it takes."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_run_end_encoded(kind):
        return _from_arrow(name, pc.run_end_decode(column))
    if pa.types.is_dictionary(kind) and kind.value_type not in (pa.string(), pa.large_string()):
        whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        return _from_arrow(name, whole.dictionary).gather(pl.Series(whole.indices))
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name != _PERIOD:
        return _from_arrow(name, column.cast(kind.storage_type))
    if pa.types.is_decimal(kind) and (kind.bit_width > 128 or kind.scale < 0):
        return pl.Series(name, column.cast(pa.float64()))
    if offset_of(getattr(kind, "tz", None) or "") is not None:
        return in_zone(pl.Series(name, column.cast(pa.timestamp(kind.unit, "UTC"))), kind.tz)
    try:
        return pl.Series(name, column)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError, TypeError):
        raise InputError(
            f"Column {name!r} holds {kind}, which cannot be read. Convert it, or leave it out."
        ) from None


def without_extension(column: pl.Series) -> pl.Series:
    """An extension type as what it is stored in, and pandas' periods as their starts."""
    dtype = column.dtype
    if not isinstance(dtype, pl.BaseExtension):
        return column
    stored = column.ext.storage()
    if dtype.ext_name() != _PERIOD:
        return stored
    length = json.loads(dtype.ext_metadata() or "{}").get("freq")
    if length not in _PERIODS:
        raise InputError(
            f"Column {column.name!r} holds periods of {length}. Convert them with to_timestamp()."
        )
    counts = stored.fill_null(np.iinfo(np.int64).min).to_numpy()
    return from_numpy(column.name, counts.view(f"M8[{_PERIODS[length]}]"))


def from_numpy(name: str, values: NDArray[Any]) -> pl.Series:
    kind = values.dtype.kind
    if kind == "c":
        raise InputError(f"Complex data not supported: column {name!r}. Split it in two.")
    if kind in "OUST":
        return from_objects(name, values.tolist())
    if kind in "mM":
        values = values.astype(f"{kind}8[us]")
    elif values.dtype == np.longdouble:
        values = values.astype(np.float64)
    return pl.Series(name, values)


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Polars' own conversion needs pyarrow for most types, and refuses mixed objects."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(name, column.to_numpy())
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(name, column.array.__arrow_array__())
    if dtype.name == "category":
        levels = spelled(_from_pandas(name, dtype.categories.to_series()))
        codes = pl.Series(column.array.codes)
        return levels.gather(codes.set(codes < 0, None)).cast(pl.Categorical)
    if getattr(dtype, "tz", None) is not None:
        instants = from_numpy(name, column.dt.tz_convert(None).to_numpy())
        zone = getattr(dtype.tz, "key", None) or getattr(dtype.tz, "zone", None)
        offset = dtype.tz.utcoffset(None) or datetime.timedelta()
        return in_zone(instants, zone or str(datetime.timezone(offset)))
    if dtype.name.startswith("period"):
        return from_numpy(name, column.dt.to_timestamp().to_numpy())
    if dtype.name.startswith("interval"):
        return _from_pandas(name, column.astype("category").cat.rename_categories(str))
    if hasattr(dtype, "numpy_dtype"):
        filled = from_numpy(name, column.to_numpy(dtype.numpy_dtype, na_value=0))
        return filled.set(pl.Series(column.isna().to_numpy()), None)
    return from_numpy(name, np.asarray(column))


def from_objects(name: str, cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells))
    if kinds - {str, type(None)}:
        cells = [None if is_missing(cell) else cell for cell in cells]
        kinds = set(map(type, cells))
    kinds.discard(type(None))

    def all_are(*types: type) -> bool:
        return all(issubclass(kind, types) for kind in kinds)

    if not kinds:
        return pl.Series(name, cells, pl.Null)
    if all_are(str):
        return _strings(name, cells)
    if all_are(bool, np.bool_):
        return pl.Series(name, [cell if cell is None else bool(cell) for cell in cells])
    if all_are(numbers.Integral) and all(abs(cell or 0) < 2**127 for cell in cells):
        wide = any(abs(int(cell or 0)) >= 2**63 for cell in cells)
        whole = [cell if cell is None else int(cell) for cell in cells]
        return pl.Series(name, whole, pl.Int128 if wide else pl.Int64)
    if all_are(*_NUMBERS):
        try:
            floats = [cell if cell is None else float(cell) for cell in cells]
        except OverflowError:
            raise InputError(f"Column {name!r} has a number over 1e308. Correct it.") from None
        return pl.Series(name, floats, pl.Float32 if kinds == {np.float32} else pl.Float64)
    if all_are(datetime.date):
        zones = {getattr(cell, "tzinfo", None) for cell in cells if cell is not None}
        if len(zones) > 1 or any(type(it) is datetime.timezone for it in zones - {datetime.UTC}):
            # A Polars column has one named zone, so these keep their offsets as text.
            return _strings(name, [cell and cell.isoformat() for cell in cells])
    if all_are(datetime.date) or all_are(datetime.time) or all_are(datetime.timedelta):
        return pl.Series(name, cells, strict=False)
    if all_are(list, tuple, np.ndarray) and (lists := from_sequences(name, cells)) is not None:
        return lists
    for kind in kinds:
        if issubclass(kind, Collection) and not issubclass(kind, str | bytes):
            raise CellTypeError(
                f"Column {name!r} holds a {kind.__name__}, but each argument must be a string, "
                "a number or a date. Convert the column, or leave it out."
            )
    return _strings(name, [cell if cell is None else str(cell) for cell in cells])


def _strings(name: str, cells: list[str | None]) -> pl.Series:
    try:
        return pl.Series(name, cells, pl.String)
    except UnicodeEncodeError:
        # Half of a surrogate pair, as in a tweet cut short, is a character in Python alone.
        whole = [cell and cell.encode(errors="replace").decode() for cell in cells]
        return pl.Series(name, whole, pl.String)


def spelled(column: pl.Series) -> pl.Series:
    """Values as strings. 3 and 3.0 are spelled alike, since one gap turns integers to floats."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name.startswith("^") and name.endswith("$"):
            raise InputError(f"Rename the column {name!r}: Polars takes ^...$ for a pattern.")


def is_numpy_number(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8
