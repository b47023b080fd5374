"""Columns that, each by itself, tell the classes apart almost without fail.

Such a column was usually filled in after the label was known, and will not be there in use.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.labels import Codes
from steelyard.cells.roles import Role
from steelyard.features.parsed import Parsed
from steelyard.runtime.arrays import Floats
from steelyard.runtime.threads import blocks
from steelyard.validation.by_class import rows_by_class

_SAMPLE_ROWS = 6000
_ROWS_TO_JUDGE = 5
_NEARLY_ALWAYS = 0.97
_BLOCK_CELLS = 2**21


def find_leaky_columns(parsed: Parsed, codes: Codes, keys: NDArray[np.uint64]) -> dict[str, float]:
    """Each such column, with the share of a class's rows that it places, averaged over classes."""
    rows = _sample(codes, keys)
    codes = np.unique(codes[rows], return_inverse=True)[1].astype(np.int32)
    if not len(rows) or not codes.max():
        return {}
    raw, schema = parsed.raw.take(rows), parsed.schema
    scores: list[tuple[str, float]] = []
    for part in blocks(raw.dense.shape[1], _BLOCK_CELLS // len(rows) + 1):
        agreement = _agreement(raw.dense[:, part], raw.levels[part] > 0, codes)
        scores += zip(schema.sources[part], agreement.tolist(), strict=True)
    texts = schema.having(Role.TEXT)
    if texts:
        width = raw.sparse.shape[1] // len(texts)
        for name, part in zip(texts, blocks(raw.sparse.shape[1], width), strict=True):
            scores.append((name, _marker_words(raw.sparse[:, part], codes)))
    return {
        name: score
        for name, score in sorted(scores, key=lambda it: it[1])
        if score >= _NEARLY_ALWAYS
    }


def _sample(codes: Codes, keys: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Rows of each class that has enough, shuffled, and distinct unless few rows are."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(codes))
    by_class = [order[places] for places in rows_by_class(codes[order])]
    most = max(100, _SAMPLE_ROWS // len(by_class))
    chosen = [rows[:most] for rows in by_class if len(rows) >= _ROWS_TO_JUDGE]
    rows = rng.permutation(np.concatenate([order[:0], *chosen]))
    # A repeated row agrees with its copy in every column.
    distinct = np.sort(np.unique(keys[rows], return_index=True)[1])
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
