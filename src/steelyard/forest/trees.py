"""Fitted trees of any origin: their predictions, and their saved state.

`steelyard.forest.nodes` builds them from plain lists of nodes, and reads them out as such.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.forest.checks import check_packed
from steelyard.forest.layout import BY_LIST, Packed, empty_packed
from steelyard.forest.predicting.predictor import Predictor
from steelyard.forest.predicting.traversal import Ballot
from steelyard.runtime.arrays import Integers
from steelyard.runtime.threads import map_threads

Voters = Callable[[slice | Integers], NDArray[np.bool_]]
"""For some rows, a table of trees by rows: whether that tree is to judge that row."""

_EVERY_TREE = np.empty((0, 0), np.bool_)
_NO_TOTALS = np.empty((0, 0))
_NO_LEAVES = np.empty((0, 0), np.int32)


class Trees:
    """Trees over ``n_features`` features, whose leaves add to ``n_outputs`` totals."""

    def __init__(self, packed: Packed, n_features: int, n_outputs: int) -> None:
        self.packed, self.n_features, self.n_outputs = packed, n_features, n_outputs
        self._predictor = Predictor(packed, n_features, n_outputs)

    def __len__(self) -> int:
        return len(self.packed.node_starts) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the circuit, which is made again where it is needed."""
        return type(self), (self.packed, self.n_features, self.n_outputs)

    def totals(
        self, features: Features, n_jobs: int | None = -1, voters: Voters | None = None
    ) -> NDArray[np.float64]:
        """Rows by outputs: the sum over the trees, in their order, of each row's leaves."""
        totals = np.zeros((len(features), self.n_outputs))
        is_lone = features.dense.shape == (1, self.n_features) and not features.sparse.shape[1]
        if is_lone and voters is None:
            self._predictor.send_few(features.dense, Ballot(_EVERY_TREE, totals, _NO_LEAVES))
            return totals
        send, parts = self._predictor.plan(features, n_jobs, is_out_of_bag=voters is not None)

        def add(rows: slice) -> None:
            voting = _EVERY_TREE if voters is None else np.ascontiguousarray(voters(rows))
            send(rows, Ballot(voting, totals[rows], _NO_LEAVES))

        map_threads(add, parts, n_jobs)
        return totals

    def greatest(self, features: Features, n_jobs: int | None = -1) -> NDArray[np.intp]:
        """Each row's output of the greatest mean, found without holding all the totals."""
        greatest = np.empty(len(features), np.intp)
        send, parts = self._predictor.plan(features, n_jobs)

        def find(rows: slice) -> None:
            totals = np.zeros((rows.stop - rows.start, self.n_outputs))
            send(rows, Ballot(_EVERY_TREE, totals, _NO_LEAVES))
            totals /= len(self)
            totals.argmax(axis=1, out=greatest[rows])

        map_threads(find, parts, n_jobs)
        return greatest

    def leaves(self, features: Features, n_jobs: int | None = -1) -> NDArray[np.int32]:
        """Rows by trees: the node that each row reaches, counted from its tree's root."""
        leaves = np.empty((len(features), len(self)), np.int32)
        send, parts = self._predictor.walk(features, n_jobs)
        map_threads(
            lambda rows: send(rows, Ballot(_EVERY_TREE, _NO_TOTALS, leaves[rows])), parts, n_jobs
        )
        return leaves

    def __getitem__(self, tree: int) -> Self:
        """One tree, which shares this memory."""
        *per_node, entries, node_starts, entry_starts = self.packed
        node_range, entry_range = node_starts[tree : tree + 2], entry_starts[tree : tree + 2]
        if len(node_range) < 2:
            raise IndexError(tree)
        first, last = node_range.tolist()
        nodes, kinds, links, worth = (part[first:last] for part in per_node)
        entries = entries[entry_range[0] : entry_range[1]]
        starts = node_range - first, entry_range - entry_range[0]
        packed = Packed(nodes, kinds, links, worth, entries, *starts)
        return type(self)(packed, self.n_features, self.n_outputs)

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> Self:
        """A copy of the trees of all the parts, in order."""
        packs = [part.packed for part in parts]
        n_nodes = np.cumsum([0, *(pack.node_starts[-1] for pack in packs)]).tolist()
        n_entries = np.cumsum([0, *(pack.entry_starts[-1] for pack in packs)]).tolist()
        out = empty_packed(sum(map(len, parts)), n_nodes[-1], n_entries[-1])
        for field, ends in enumerate([n_nodes] * 4 + [n_entries]):
            # As bytes, since NumPy copies records a field at a time.
            used = [
                pack[field][: ends[place + 1] - ends[place]].view(np.uint8)
                for place, pack in enumerate(packs)
            ]
            np.concatenate(used, out=out[field].view(np.uint8))
        for field, ends in [(5, n_nodes), (6, n_entries)]:
            shifted = [pack[field][1:] + ends[place] for place, pack in enumerate(packs)]
            np.concatenate(shifted, out=out[field][1:])
        return cls(out, parts[0].n_features, parts[0].n_outputs)

    def to_state(self) -> State:
        nodes, kinds, links, worth, entries, node_starts, entry_starts = self.packed
        is_split = nodes["skip"] > 0
        return {
            "node_starts": node_starts,
            "skips": nodes["skip"],
            "worth": worth,
            "features": nodes["feature"][is_split],
            "thresholds": nodes["threshold"][is_split],
            "kinds": kinds[is_split],
            "links": links[~is_split | (kinds & BY_LIST > 0)],
            "entry_starts": entry_starts,
            "entry_keys": entries["key"],
            "entry_values": entries["value"],
            "entries_remaining": entries["remaining"],
        }

    @classmethod
    def from_state(cls, state: Reader, n_features: int, n_outputs: int) -> Self:
        """Saved trees, checked so that no kernel can leave its arrays or loop for ever."""
        node_starts = state.array("node_starts", np.int64, (None,))
        skips = state.array("skips", np.uint32, (None,))
        keys = state.array("entry_keys", np.int32, (None,))
        state.require(len(node_starts) > 1, "there must be a tree")
        out = empty_packed(len(node_starts) - 1, len(skips), len(keys))
        is_split = skips > 0
        per_split = (int(is_split.sum()),)
        out.node_starts[:] = node_starts
        out.entry_starts[:] = state.array("entry_starts", np.int64, node_starts.shape)
        out.nodes["skip"], out.nodes["feature"], out.nodes["threshold"] = skips, 0, np.nan
        out.nodes["feature"][is_split] = state.array("features", np.uint32, per_split)
        out.nodes["threshold"][is_split] = state.array("thresholds", np.float64, per_split)
        out.kinds[:] = out.links[:] = 0
        out.kinds[is_split] = state.array("kinds", np.uint8, per_split)
        is_linked = ~is_split | (out.kinds & BY_LIST > 0)
        out.links[is_linked] = state.array("links", np.int32, (int(is_linked.sum()),))
        out.worth[:] = state.array("worth", np.float32, skips.shape)
        out.entries["key"] = keys
        out.entries["value"] = state.array("entry_values", np.float64, keys.shape)
        out.entries["remaining"] = state.array("entries_remaining", np.int32, keys.shape)
        check_packed(out, n_features, n_outputs)
        return cls(out, n_features, n_outputs)
