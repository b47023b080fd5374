"""What features did in a set of trees: overall, for one class, and for one row."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.features.blocks import Features
from steelyard.features.matrices import csr_parts
from steelyard.forest.predicting.attribution import (
    RowValues,
    add_swap_losses,
    fill_means,
    list_contributions,
)
from steelyard.forest.trees import Trees
from steelyard.runtime.arrays import Array, Integers
from steelyard.runtime.threads import blocks, map_threads
from steelyard.validation.by_class import rows_by_class

_ROWS_PER_TASK = 256
_MOST_LISTED = 2**22
_DONOR_VALUES = 2**22


def split_gains(trees: Trees) -> NDArray[np.float64]:
    """Per feature, the impurity that its splits removed."""
    nodes = trees.packed.nodes
    gains = np.where(nodes["skip"] > 0, trees.packed.worth, 0)
    return np.bincount(nodes["feature"], gains, trees.n_features).astype(np.float64)


def rising_effects(trees: Trees, output: int) -> NDArray[np.float64]:
    """Per numeric feature, how much its higher values add to an output, over the training rows."""
    return _means(trees, output)[1]


def contributions(
    trees: Trees, features: Features, outputs: Integers, n_jobs: int | None = -1
) -> sp.csr_array:
    """Rows by features: how far each moved the row's total for its one output from the mean.

    Terms that a text lacks are left out: they are thousands, and no reason to give a reader.
    """
    widest = trees.n_features
    if features.terms:
        widest = features.dense.shape[1] + int(np.diff(features.sparse.indptr).max(initial=0))
    widest = max(min(widest, len(trees.packed.nodes)), 1)
    size = max(min(_ROWS_PER_TASK, _MOST_LISTED // widest), 1)

    def of_output(output: int) -> list[sp.csr_array]:
        means, members = _means(trees, output)[0], np.flatnonzero(outputs == output)

        def of_block(block: slice) -> sp.csr_array:
            rows = _rows(features, members[block])
            n_rows = len(rows.dense)
            indices, values = np.empty(n_rows * widest, np.int32), np.empty(n_rows * widest)
            out = RowValues(rows.dense, np.zeros(n_rows + 1, np.int32), indices, values)
            scratch = np.zeros((3, trees.n_features))
            list_contributions(trees.packed, means, rows, features.terms, scratch, out)
            used = values[: out.indptr[-1]].copy(), indices[: out.indptr[-1]].copy()
            return sp.csr_array((*used, out.indptr), shape=(n_rows, trees.n_features))

        return map_threads(of_block, blocks(len(members), size), n_jobs)

    parts = [part for output in np.unique(outputs).tolist() for part in of_output(output)]
    by_output = sp.vstack(parts or [sp.csr_array((0, trees.n_features))], format="csr")
    return by_output[np.argsort(np.argsort(outputs, kind="stable"))]


def permutation_losses(
    trees: Trees,
    features: Features,
    codes: Integers,
    voters: Callable[[Integers], NDArray[np.bool_]],
    rng: np.random.Generator,
    n_jobs: int | None = -1,
) -> sp.csr_array:
    """Classes by features: the probability of its own class that a held-out row loses on average,
    when the feature's value comes from another row.
    """
    per_row = features.dense.shape[1] + features.sparse.nnz // len(features) + 1
    donors = _rows(
        features, np.sort(rng.permutation(len(features))[: _DONOR_VALUES // per_row + 1])
    )
    members = rows_by_class(codes)
    tasks = [rows[block] for rows in members for block in blocks(len(rows), _ROWS_PER_TASK)]

    def of_task(task: tuple[Array, int]) -> tuple[sp.csr_array, int]:
        rows, seed = task
        held, scratch = voters(rows), np.zeros((4, trees.n_features))
        votes = held / np.maximum(held.sum(axis=0), 1)
        code = int(codes[rows[0]])
        add_swap_losses(trees.packed, _rows(features, rows), donors, votes, code, seed, scratch)
        return sp.csr_array(scratch[3:]), int(held.any(axis=0).sum())

    seeded = zip(tasks, rng.integers(2**62, size=len(tasks)).tolist(), strict=True)
    losses, n_scored = zip(*map_threads(of_task, seeded, n_jobs), strict=True)
    owners = codes[[rows[0] for rows in tasks]]
    shares = 1 / np.maximum(np.bincount(owners, n_scored), 1)[owners]
    means = sp.csr_array((shares, (owners, np.arange(len(tasks)))), (trees.n_outputs, len(tasks)))
    return means @ sp.vstack(losses, format="csr")


def _means(trees: Trees, output: int) -> tuple[Array, Array]:
    n_nodes, effects = len(trees.packed.nodes), np.zeros(trees.n_features)
    means = np.empty(n_nodes)
    fill_means(trees.packed, output, np.empty(n_nodes, np.float32), means, effects)
    return means, effects


def _rows(features: Features, rows: Integers) -> RowValues:
    taken = features.take(rows)
    indptr, indices, values = csr_parts(taken.sparse)
    dense = np.ascontiguousarray(taken.dense, np.float64)
    return RowValues(dense, indptr, indices, values.astype(np.float64))
