"""Chooses the quickest way down the trees for a batch. All ways give the very same totals."""

from collections.abc import Callable
from functools import partial

import numpy as np

from steelyard.features.blocks import Features
from steelyard.features.matrices import csr_parts
from steelyard.forest.binning.edges import by_column
from steelyard.forest.layout import BY_MASK, LIST_LEVELS, Packed
from steelyard.forest.predicting.circuit import BLOCK, Circuit, add_totals
from steelyard.forest.predicting.circuit_builder import build_circuit
from steelyard.forest.predicting.dense_predictor import ListSpace, send_dense, send_rows
from steelyard.forest.predicting.sparse_predictor import new_row_space, send_sparse
from steelyard.forest.predicting.traversal import Ballot
from steelyard.runtime.arrays import Array, Floats
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import blocks, worker_count

Plan = tuple[Callable[[slice, Ballot], None], list[slice]]
"""What sends some of the rows down the trees, and the parts to call it on."""

_BLOCK_CELLS = 2**19
_BLOCK_ROWS = 2**15
_FEW_ROWS = 16

# Costs, in steps of one row down one tree. A gate or a wire takes about one, for a whole block.
_INPUT = 500
_WORTH_A_CIRCUIT = 2**18
_BUILDING_A_NODE = 4
"""A fraction of what it takes, since a large batch is seldom the last."""
_WORTH_A_THREAD = 2**18


class Predictor:
    """The first large batch builds the trees' circuit, which later ones use too."""

    def __init__(self, forest: Packed, n_features: int, n_outputs: int) -> None:
        self.forest, self.n_features, self.n_outputs = forest, n_features, n_outputs
        self._circuit: Circuit | None = None
        self._has_tried = False
        self._splits_by_level: bool | None = None

    def plan(self, features: Features, n_jobs: int | None, is_out_of_bag: bool = False) -> Plan:
        """For totals. Out of bag, a walk takes only a third of the rows."""
        n_rows = len(features)
        if features.sparse.shape[1] or features.n_features != self.n_features:
            return self.walk(features, n_jobs)
        walking = self._steps(n_rows) // (3 if is_out_of_bag else 1)
        is_large = walking >= _WORTH_A_CIRCUIT + _BUILDING_A_NODE * len(self.forest.nodes)
        if is_large and not self._has_tried:
            self._has_tried = True
            self._circuit = build_circuit(self.forest, self.n_features, self.n_outputs)
        if (circuit := self._circuit) is None:
            return self.walk(features, n_jobs)
        n_blocks = -(-n_rows // BLOCK)
        cost = len(circuit.gates) + circuit.n_wires + _INPUT * len(circuit.inputs)
        cost = n_blocks * cost + n_rows * len(circuit.trees) // 4
        if cost > walking:
            return self.walk(features, n_jobs)
        dense = features.dense
        if not (
            dense.flags.forc and dense.flags.aligned and dense.dtype in (np.float32, np.float64)
        ):
            dense = np.array(dense, np.float64)
        size = _part_size(n_blocks, _BLOCK_ROWS // BLOCK, cost, n_jobs) * BLOCK
        return partial(add_totals, circuit, dense), blocks(n_rows, size)

    def walk(self, features: Features, n_jobs: int | None) -> Plan:
        if features.n_features != self.n_features:
            raise InputError(
                f"The trees take {self.n_features} features, not {features.n_features}."
            )
        n_rows, send = len(features), partial(self._send, features)
        if n_rows <= 1:
            return send, blocks(n_rows, 1)
        most = _BLOCK_CELLS // (features.dense.shape[1] + self.n_outputs // 4 + 1)
        most = min(max(most, _FEW_ROWS), _BLOCK_ROWS)
        return send, blocks(n_rows, _part_size(n_rows, most, self._steps(n_rows), n_jobs))

    def send_few(self, dense: Floats, ballot: Ballot) -> None:
        space = np.empty((2, len(self.forest.node_starts) - 1), np.int64)
        send_rows(self.forest, np.array(dense, np.float64, order="C"), space, ballot)

    def _steps(self, n_rows: int) -> int:
        """About how many a walk takes."""
        n_trees = len(self.forest.node_starts) - 1
        return n_rows * n_trees * (len(self.forest.nodes) // n_trees).bit_length()

    def _send(self, features: Features, rows: slice, ballot: Ballot) -> None:
        forest, n_rows = self.forest, rows.stop - rows.start
        if features.sparse.shape[1]:
            indptr, indices, values = csr_parts(features.sparse)
            sparse = indptr[rows.start : rows.stop + 1], indices, values
            columns, _ = self._columns(features.dense[rows])
            send_sparse(forest, columns, *sparse, new_row_space(self.n_features), ballot)
        elif n_rows <= _FEW_ROWS and not len(ballot.voters):
            self.send_few(features.dense[rows], ballot)
        else:
            if self._splits_by_level is None:
                self._splits_by_level = bool(forest.kinds.max() >= BY_MASK)
            columns, has_missing = self._columns(features.dense[rows])
            space = ListSpace(
                has_missing,
                not (self._splits_by_level or has_missing.any()),
                np.empty((2, n_rows), np.uint32),
                np.empty((n_rows, 4), np.int64),
                np.zeros(LIST_LEVELS + 1, np.uint8),
                np.empty((2, n_rows + 1), np.int64),
            )
            send_dense(forest, columns, space, ballot)

    def _columns(self, dense: Floats) -> tuple[Array, Array]:
        """Features by rows, and whether each has a missing value. Unused ones may be left unset."""
        width, nodes = dense.shape[1], self.forest.nodes
        if len(nodes) > width:
            columns = by_column(dense)
            return columns, np.isnan(columns.max(axis=1))
        columns, has_missing = np.empty(dense.shape[::-1]), np.zeros(width, bool)
        for feature in set(nodes["feature"].tolist()).intersection(range(width)):
            columns[feature] = dense[:, feature]
            has_missing[feature] = np.isnan(columns[feature].max())
        return columns, has_missing


def _part_size(count: int, most: int, cost: int, n_jobs: int | None) -> int:
    """Equal parts, of which each worker gets the same number."""
    workers = min(worker_count(n_jobs), cost // _WORTH_A_THREAD + 1)
    n_parts = -(-count // (most * workers)) * workers
    return -(-count // n_parts)
