"""Identical rows: which are copies of one record, and which are alike for want of columns."""

import hashlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.missing import is_missing_spelling
from steelyard.features.encoder import Encoder
from steelyard.features.matrices import number_features
from steelyard.features.parsed import Parsed
from steelyard.features.row_keys import Keys, row_keys
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import blocks

_SAMPLE_ROWS = 20_000
_BLOCK_CELLS = 2**19
_FEW_VALUES = 32
_WIDEST_SPARSE = 500
_COMMON_ROWS = 30
_COMMON_SHARE = 0.05


def portable_keys(parsed: Parsed) -> Keys:
    """Row keys that hold across files and batches, each of which numbers levels its own way."""
    if not parsed.levels:
        return parsed.row_keys()
    hashes = {
        position: np.array([*(text_hash(level) >> 11 for level in parsed.levels[name]), np.nan])
        for name, position in parsed.schema.category_positions.items()
    }
    keys = np.empty(len(parsed), np.uint64)
    # In blocks, since a hash needs a copy of its row in float64.
    for rows in blocks(len(parsed), _BLOCK_CELLS // parsed.raw.dense.shape[1] + 1):
        raw = parsed.raw.part(rows)
        dense = raw.dense.astype(np.float64)
        for position, spelled in hashes.items():
            places = np.fmin(dense[:, position], len(spelled) - 1).astype(np.intp)
            dense[:, position] = spelled[places]
        texts = None if parsed.text_keys is None else parsed.text_keys[rows]
        keys[rows] = replace(parsed, raw=replace(raw, dense=dense), text_keys=texts).row_keys()
    return keys


def as_learned(parsed: Parsed, encoder: Encoder) -> Parsed:
    """New rows with their levels spelled as in training, so that their keys can be compared."""
    dense, levels = parsed.raw.dense, {}
    for name, position in parsed.schema.category_positions.items():
        written = list(parsed.levels[name])
        meant = [encoder.level_meant(name, level) for level in written]
        levels[name] = [it or level for it, level in zip(meant, written, strict=True)]
        unknown = [(code, written[code].strip()) for code, it in enumerate(meant) if it is None]
        if gaps := [code for code, it in unknown if not it or is_missing_spelling(it)]:
            dense = dense.copy() if dense is parsed.raw.dense else dense
            dense[np.isin(dense[:, position], gaps), position] = np.nan
    return replace(parsed, raw=replace(parsed.raw, dense=dense), levels=levels)


def text_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def natural_repeats(distinct: Integers, codes: Integers, rows: Parsed | None) -> NDArray[np.bool_]:
    """Per row: whether new data will repeat it too, so that its twins are no leak.

    ``distinct`` numbers the distinct rows from 0. Without ``rows``, only the counts can tell.
    """
    counts = count_table(distinct, codes)
    if repeat_by_nature(counts) and (rows is None or allows_few_rows(rows, _disputed(counts))):
        return np.ones(len(codes), bool)
    # One record has one label. A row that is very frequent under several is a default value.
    sizes = np.bincount(distinct)
    frequent = sizes >= max(_COMMON_ROWS, 10 * np.median(sizes), _COMMON_SHARE * len(codes))
    common: NDArray[np.bool_] = (frequent & (np.diff(counts.indptr) > 1))[distinct]
    if rows is not None and rows.raw.terms and not rows.raw.dense.shape[1]:
        common |= np.diff(rows.raw.sparse.indptr) == 0
    return common


def repeat_by_nature(counts: sp.csr_array) -> bool:
    """Whether rows repeat as often as they would if the columns allowed few of them.

    ``counts`` is by distinct row and class. The most varied class tells: oversampling leaves it
    alone, and pasting a file several times multiplies all its counts alike. Rows that meet by
    chance also tend to differ in their labels. A join passes too, so ask `allows_few_rows`.
    """
    own = counts.data[counts.indices == np.bincount(counts.indices).argmax()]
    repeats = own.mean() / np.gcd.reduce(own)
    return bool(repeats >= 10 or (repeats >= 2 and _disputed(counts)))


def _disputed(counts: sp.csr_array) -> bool:
    """Whether most rows outside the most varied class also occur under another label."""
    others = counts.indices != np.bincount(counts.indices).argmax()
    labels = np.diff(counts.indptr)
    disputed = counts.data[np.repeat(labels > 1, labels) & others].sum()
    return bool(2 * disputed > counts.data[others].sum())


def allows_few_rows(rows: Parsed, disputed: bool = False) -> bool:
    """Whether shuffling each column by itself makes few rows that were not there already."""
    rng = np.random.default_rng(0)
    rows = rows.take(rng.permutation(len(rows))[:_SAMPLE_ROWS])
    raw, n_distinct = rows.raw, len(np.unique(rows.row_keys()))
    columns = list(raw.dense.T)
    if any(_is_measured(columns[place]) for place in np.flatnonzero(raw.levels == 0)):
        return False
    if rows.text_keys is not None:
        texts = [np.unique(keys, return_inverse=True)[1] for keys in rows.text_keys.T]
        if max(text.max() for text in texts) >= _FEW_VALUES and not disputed:
            return False
        columns += [text.astype(np.float64) for text in texts]
    elif len(used := np.unique(raw.sparse.indices)) > _WIDEST_SPARSE:
        return disputed or n_distinct <= _FEW_VALUES
    else:
        columns += list(raw.sparse[:, used].toarray().T)
    if disputed or not columns:
        return True
    shuffled = np.column_stack([rng.permutation(it) for it in _without_one_hot(columns)])
    return len(np.unique(row_keys(number_features(shuffled), 1))) <= max(2 * n_distinct, 100)


def chance_of_repeat(rows: Parsed, keys: Keys) -> float:
    """Good and Turing's estimate of how often a new row will equal one of these.

    0 where repeats must be copies: rows hold measurements or texts, or nearly all have a twin.
    """
    ordered = np.sort(keys)
    same = ordered[1:] == ordered[:-1]
    twins = np.count_nonzero(np.append(same, False) | np.append(False, same)) / max(len(keys), 1)
    if not 0 < twins < 0.9 or rows.raw.terms:
        return 0.0
    numbers = rows.raw.dense[:: len(rows) // 2000 + 1, rows.raw.levels == 0]
    return 0.0 if any(map(_is_measured, numbers.T)) else float(twins)


def _is_measured(column: Floats) -> bool:
    """Whether its values lie on a grid so fine that most of the grid is unused."""
    gaps = np.diff(np.unique(column[np.isfinite(column)]))
    return len(gaps) >= _FEW_VALUES and bool(np.median(gaps) > 4 * gaps.min())


def _without_one_hot(columns: list[Floats]) -> list[Floats]:
    """Neighbouring flags that are never set together become the one category that they encode."""
    merged: list[Floats] = []
    after_flag = False
    for place, column in enumerate(columns):
        is_flag = bool(((column == 0) | (column == 1)).all())
        values = column.astype(np.float64) * (place + 1 if is_flag else 1)
        if is_flag and after_flag and not (merged[-1] * values).any():
            merged[-1] = merged[-1] + values
        else:
            merged.append(values)
        after_flag = is_flag
    return merged


def count_table(groups: Integers, codes: Integers) -> sp.csr_array:
    return sp.csr_array((np.ones(len(codes), np.int64), (groups, codes)))
