"""Any object with `fit_resample`, such as imbalanced-learn's samplers, used inside a learner."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse as sp
from sklearn.base import clone

from steelyard.features.blocks import Features
from steelyard.features.matrices import sparse_block
from steelyard.features.row_keys import row_keys
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.sampling.balance import within_budget
from steelyard.sampling.base import Sampler
from steelyard.sampling.neighbours import nearest
from steelyard.sampling.pool import Pool, Resampled
from steelyard.sampling.space import Space


def resample_with(sampler: Any, pool: Pool) -> Resampled:
    """Treat a pool with any sampler, ours or another library's."""
    return (
        sampler.resample(pool) if isinstance(sampler, Sampler) else _resample_foreign(sampler, pool)
    )


def _resample_foreign(sampler: Any, pool: Pool) -> Resampled:
    """To bound what it adds, the sampler sees the large classes cut to the budget's level."""
    if not hasattr(sampler, "fit_resample"):
        raise InputError(f"sampler must have a fit_resample method, as ARSABM() has: {sampler!r}.")
    counts = pool.counts
    even = np.where(counts > 0, counts.max(), 0)
    filled = even if pool.budget is None else within_budget(counts, even, pool.budget)
    level = filled[counts > 0].min()
    if level == counts.max() or isinstance(getattr(sampler, "sampling_strategy", None), Mapping):
        return _run(sampler, pool)
    if hasattr(sampler, "func"):
        # A function may choose its counts by the class sizes, so it must see the true ones.
        return _run(sampler, pool)
    shuffled = [pool.rng.permutation(rows) for rows in pool.members]
    shown = pool.narrowed(np.sort(np.concatenate([rows[:level] for rows in shuffled])))
    result = _run(sampler, shown)
    if not len(result.parents):
        return _run(sampler, pool)
    kept = np.sort(np.concatenate([result.kept, *(rows[level:] for rows in shuffled)]))
    added = pool.count(result.parents)
    wanted = (pool.count(result.kept) + added) * counts.max() / level
    reached = (pool.count(kept) + added).clip(1)
    shortfall = np.where((added > 0) | (counts >= level), wanted / reached, 1)
    return replace(result, kept=kept, shortfall=shortfall.clip(1))


def seeded_clone(estimator: Any, rng: np.random.Generator) -> Any:
    copy = clone(estimator, safe=False)
    names = copy.get_params() if hasattr(copy, "get_params") else []
    for name in names:
        if name.rpartition("__")[2] == "random_state":
            copy.set_params(**{name: int(rng.integers(2**31))})
    return copy


def _run(sampler: Any, pool: Pool) -> Resampled:
    real, codes = pool.features.take(pool.rows), pool.codes[pool.rows]
    X = real.dense
    if real.sparse.shape[1]:
        X = sp.csr_matrix(sp.hstack([sp.csr_array(X), real.sparse], format="csr"))
    X, labels = seeded_clone(sampler, pool.rng).fit_resample(X, pool.classes[codes])
    out, out_codes = _as_features(X, real), np.searchsorted(pool.classes, labels)
    match, first = _matching_rows(_keys(real, codes), _keys(out, out_codes))
    new, parents = out.take(np.flatnonzero(~first)), match[~first]
    if (parents < 0).any():
        categories = real.levels > 0
        new.dense[:, categories] = np.rint(new.dense[:, categories])
        parents = _nearest_real_rows(pool, real, new, out_codes[~first])
        new.dense[:, categories] = real.dense[parents][:, categories]
    kept = pool.rows[np.sort(match[first])]
    return Resampled(kept, new, pool.rows[parents], parents * 0 - 1, np.zeros(len(parents)))


def _as_features(X: Any, like: Features) -> Features:
    if X.shape[1] != like.n_features:
        raise InputError("The sampler changed the number of columns. It may only change the rows.")
    width = like.dense.shape[1]
    block = sparse_block(sp.csr_array(X[:, width:] if width else X, dtype=like.sparse.dtype))
    dense = X[:, :width].toarray() if sp.issparse(X) else np.asarray(X)[:, :width]
    return replace(like, dense=dense.astype(like.dense.dtype, copy=False), sparse=block)


def _keys(features: Features, codes: Integers) -> Integers:
    return row_keys(features, 1) + codes.astype(np.uint64)


def _matching_rows(real: Integers, out: Integers) -> tuple[Integers, Any]:
    """For each output row, an equal real row or -1; and whether it is that row and no copy."""
    order, out_order = np.argsort(real, kind="stable"), np.argsort(out, kind="stable")
    start, stop = (np.searchsorted(real[order], out, side) for side in ("left", "right"))
    repeat = np.empty(len(out), np.int64)
    repeat[out_order] = np.arange(len(out)) - np.searchsorted(out[out_order], out[out_order])
    match = np.where(stop > start, order[np.minimum(start + repeat, stop - 1)], -1)
    return match, start + repeat < stop


def _nearest_real_rows(pool: Pool, real: Features, new: Features, new_codes: Integers) -> Integers:
    """A foreign sampler names no parents, so the nearest row of the class stands for them."""
    codes = pool.codes[pool.rows]
    both = replace(pool, features=real.stacked_on([new]), codes=codes, rows=np.arange(len(real)))
    space, parents = Space.of(both), np.empty(len(new), np.int64)
    for code in np.unique(new_codes):
        rows = np.flatnonzero(new_codes == code)
        parents[rows] = nearest(space, rows + len(real), both.members[code], 1).rows[:, 0]
    return parents
