"""Columns that, alone or together, tell the classes apart almost without fail.

Such a column was usually filled in after the label was known, and will not be there in use.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.labels import Codes
from steelyard.cells.roles import Role
from steelyard.features.parsed import Parsed
from steelyard.features.set_aside import dense_names
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import quoted
from steelyard.runtime.threads import blocks
from steelyard.validation.by_class import draw_from, rows_by_class, thinned
from steelyard.validation.columns import Column, columns_of
from steelyard.validation.leaks import Leak

VOCABULARY_WIDTH = 1000
_SAMPLE_ROWS = 6000
_ROWS_TO_JUDGE = 5
_NEARLY_ALWAYS = 0.97
_BLOCK_CELLS = 2**21
_WIDE = 100
_SCREENED_ROWS = 40
_MOST_FLAGS = 8
_MOST_PAIRED = 24
_FEW_LEVELS = 12
_ROWS_FOR_SETS = 20


def find_leaky_columns(
    parsed: Parsed, codes: Codes, records: Integers, entities: list[str]
) -> dict[str, float]:
    """Each such column, with the share of a class's rows that it places, averaged over classes.

    Columns that do so only together have their joint share. ``entities`` are not counted.
    """
    rows = _sample(codes, records)
    codes = np.unique(codes[rows], return_inverse=True)[1].astype(np.int32)
    if not len(rows) or not codes.max():
        return {}
    sample = parsed.take(rows)
    raw, schema, names = sample.raw, parsed.schema, dense_names(parsed)
    scores: list[tuple[str, float]] = []
    places = np.arange(raw.dense.shape[1])
    if len(places) > _WIDE:
        few = thinned(codes, _SCREENED_ROWS * (int(codes.max()) + 1), np.random.default_rng(0))[0]
        screened = _agreement(raw.dense[few], raw.levels > 0, codes[few])
        places = np.flatnonzero((screened >= 0.8) | (raw.levels > 0))
    for part in (places[it] for it in blocks(len(places), _BLOCK_CELLS // len(rows) + 1)):
        agreement = _agreement(raw.dense[:, part], raw.levels[part] > 0, codes)
        scores += zip([names[it] for it in part], agreement.tolist(), strict=True)
    texts = schema.having(Role.TEXT)
    if texts:
        width = raw.sparse.shape[1] // len(texts)
        for name, terms in zip(texts, blocks(raw.sparse.shape[1], width), strict=True):
            scores.append((name, _marker_words(raw.sparse[:, terms], codes)))
    found = {
        name: score
        for name, score in sorted(scores, key=lambda it: it[1])
        if score >= _NEARLY_ALWAYS and name not in entities
    }
    # Among as many flags as a vocabulary has words, a few that mark a class are its keywords.
    if np.bincount(codes).min() < _ROWS_FOR_SETS or raw.dense.shape[1] > VOCABULARY_WIDTH:
        return found
    others = [it for it in columns_of(sample) if it.name not in (*found, *entities)]
    return found | (_flags(others, codes) or _pair(others, codes))


def leak_of(found: dict[str, float]) -> list[Leak]:
    if not found:
        return []
    subject = "Column {} gives" if len(found) == 1 else "Columns {} give"
    message = (
        f"{subject.format(quoted(found))} the label away. A column that is filled in after the "
        "label is known must be left out, with --role COLUMN=id."
    )
    return [Leak("leaky_columns", list(found), message)]


def without_columns(parsed: Parsed, names: list[str]) -> Parsed:
    """The same rows, with nothing in these columns."""
    dense, sparse = parsed.raw.dense.copy(), parsed.raw.sparse.copy()
    dense[:, [name in names for name in dense_names(parsed)]] = 0
    if owners := parsed.schema.having(Role.TEXT) or [*map(str, range(sparse.shape[1]))]:
        sparse.data[np.isin(owners, names)[sparse.indices // (sparse.shape[1] // len(owners))]] = 0
        sparse.eliminate_zeros()
    return replace(parsed, raw=replace(parsed.raw, dense=dense, sparse=sparse))


def _flags(columns: list[Column], codes: Codes) -> dict[str, float]:
    """Columns that each leave their usual value in one class alone, and together mark all of it."""
    sizes = np.bincount(codes)
    marks: dict[int, dict[str, NDArray[np.bool_]]] = {}
    # The usual value may be that of a rare class, as an amount of 0 is for refused loans.
    least_collision = min(0.2, (0.9 * sizes.min() / len(codes)) ** 2)
    for column in columns:
        if column.collision < least_collision:
            continue
        values = np.nan_to_num(column.values, nan=np.inf)
        distinct, counts = np.unique(values, return_counts=True)
        is_set = values != distinct[counts.argmax()]
        held = np.bincount(codes[is_set], minlength=len(sizes))
        code = int(held.argmax())
        elsewhere = (held.sum() - held[code]) / (len(codes) - sizes[code])
        if held[code] >= _ROWS_TO_JUDGE and elsewhere <= 0.01 * held[code] / sizes[code]:
            marks.setdefault(code, {})[column.name] = is_set[codes == code]
    found, shares = [], []
    for code, flags in marks.items():
        marked = np.zeros(sizes[code], bool)
        chosen: list[str] = []
        while len(chosen) < min(_MOST_FLAGS, len(flags)):
            gains = {name: int((flag & ~marked).sum()) for name, flag in flags.items()}
            if not gains[best := max(gains, key=gains.__getitem__)]:
                break
            marked |= flags[best]
            chosen.append(best)
        if marked.mean() >= _NEARLY_ALWAYS:
            found += chosen
            shares.append(float(marked.mean()))
    # One class may be told by having no flag.
    enough = shares and 2 * len(shares) >= len(sizes) - 1
    return dict.fromkeys(found, float(np.mean(shares))) if enough else {}


def _pair(columns: list[Column], codes: Codes) -> dict[str, float]:
    """Two columns whose combination of few values, or whose order, fixes the class."""
    few = [it for it in columns if 0 < len(it.sample) <= _FEW_LEVELS][:_MOST_PAIRED]
    levels = {it.name: it.sample.searchsorted(it.values) for it in few}
    ordered = [it for it in columns if it.role is not Role.CATEGORY and it.name not in levels]
    sizes = np.bincount(codes)
    for first, second in (*combinations(few, 2), *combinations(ordered[:_MOST_PAIRED], 2)):
        if first.name in levels:
            cells = levels[first.name] * (_FEW_LEVELS + 1) + levels[second.name]
        else:
            cells = (first.values > second.values) + 2 * (first.values < second.values)
        table = np.bincount(cells * len(sizes) + codes, minlength=(cells.max() + 1) * len(sizes))
        # A row cannot vouch for its own cell.
        table = table.reshape(-1, len(sizes))
        share = (np.where(table > 1, table, 0) / sizes).max(axis=1).sum() / len(sizes)
        if share >= 0.99:
            return dict.fromkeys((first.name, second.name), float(share))
    return {}


def _sample(codes: Codes, records: Integers) -> NDArray[np.intp]:
    """Rows of each class that has enough, shuffled, and distinct unless few rows are."""
    rng = np.random.default_rng(0)
    by_class = rows_by_class(codes)
    most = max(100, _SAMPLE_ROWS // len(by_class))
    wanted = np.array([most if len(rows) >= _ROWS_TO_JUDGE else 0 for rows in by_class])
    rows = rng.permutation(draw_from(by_class, wanted, rng))
    # A repeated row agrees with its copy in every column.
    distinct = np.sort(np.unique(records[rows], return_index=True)[1])
    enough = (
        np.bincount(codes[rows[distinct]], minlength=len(by_class))[codes[rows]] >= _ROWS_TO_JUDGE
    )
    return rows[distinct] if enough.all() else rows


def _agreement(values: Floats, is_category: NDArray[np.bool_], codes: Codes) -> Floats:
    """How often the next row in a column's order has the same class, averaged over classes."""
    order = np.argsort(values, axis=0, kind="stable")
    classes, values = codes[order], np.take_along_axis(values, order, axis=0)
    same_class = classes[1:] == classes[:-1]
    # The order of a category's levels means nothing, so only rows of one level are compared.
    both_missing = np.isnan(values[1:]) & np.isnan(values[:-1])
    compared = ~is_category | (values[1:] == values[:-1]) | both_missing
    sizes, width = np.bincount(codes), values.shape[1]
    cells = classes[1:] * width + np.arange(width)
    hits, trials = (
        np.bincount(cells[mask], minlength=len(sizes) * width).reshape(-1, width)
        for mask in (same_class & compared, compared)
    )
    # Along numbers, a class's first row has no classmate before it.
    possible = np.where(is_category, np.maximum(trials, sizes[:, None] / 2), sizes[:, None] - 1)
    shares: Floats = (hits / possible).mean(axis=0)
    return shares


def _marker_words(counts: sp.csr_array, codes: Codes) -> float:
    """How well one word for each class marks it. One class may be told by having none."""
    sizes = np.bincount(codes)
    members = sp.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    held = (members @ (counts > 0).astype(np.float64)).tocoo()
    elsewhere = (held.sum(axis=0)[held.col] - held.data) / (len(codes) - sizes[held.row])
    best = np.zeros(len(sizes))
    np.maximum.at(best, held.row, held.data / sizes[held.row] - elsewhere)
    return float(np.sort(best)[1:].mean())
