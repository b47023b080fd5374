"""Checks on trees from a file or another library, since the kernels check nothing."""

import numpy as np

from steelyard.archive.state import Reader
from steelyard.forest.layout import BY_LIST, LIST_LEVELS, MISSING_LEFT, Packed


def check_packed(packed: Packed, n_features: int, n_outputs: int) -> None:
    """Refuse arrays that are not trees over these features and outputs."""
    require = Reader.require
    for starts, count, least in [
        (packed.node_starts, len(packed.nodes), 1),
        (packed.entry_starts, len(packed.entries), 0),
    ]:
        within = (
            starts[0] == 0 and starts[-1] == count and 0 <= starts.min() <= starts.max() <= count
        )
        require(within and np.diff(starts).min() >= least, "trees must follow one another")
    require(packed.nodes["feature"].max() < n_features, "a split's feature must exist")
    require(packed.kinds.max() <= BY_LIST | MISSING_LEFT, "a split's kind must be known")
    require(np.isfinite(packed.entries["value"]).all(), "leaf values must be finite")
    require(0 <= packed.worth.min() <= packed.worth.max() < np.inf, "weights must be finite")
    _check_children(packed)
    _check_links(packed, n_outputs)


def _check_children(packed: Packed) -> None:
    skips = packed.nodes["skip"]
    splits = np.flatnonzero(skips)
    rights = splits + skips[splits]
    ends = np.repeat(packed.node_starts[1:], np.diff(splits.searchsorted(packed.node_starts)))
    Reader.require((rights < ends).all(), "a child must lie within its tree")
    children = np.concatenate([packed.node_starts[:-1], splits + 1, rights])
    parents = np.bincount(children, minlength=len(skips))
    Reader.require((parents == 1).all(), "each node must have one parent")


def _check_links(packed: Packed, n_outputs: int) -> None:
    require, keys, remaining = Reader.require, packed.entries["key"], packed.entries["remaining"]
    is_leaf = packed.nodes["skip"] == 0
    require(packed.links.min() >= -n_outputs, "a leaf's output must exist")
    for linked, limit in [
        (np.flatnonzero(is_leaf & (packed.links >= 0)), n_outputs),
        (np.flatnonzero(packed.kinds & BY_LIST), LIST_LEVELS),
    ]:
        trees = packed.node_starts.searchsorted(linked, "right") - 1
        firsts, ends = (
            packed.entry_starts[trees] + packed.links[linked],
            packed.entry_starts[trees + 1],
        )
        require(
            ((packed.links[linked] >= 0) & (firsts < ends)).all(), "a link must lead to an entry"
        )
        lasts = firsts + remaining[firsts]
        require(((firsts <= lasts) & (lasts < ends)).all(), "a run must lie within its tree")
        require((firsts.size == 0) or (lasts - firsts).sum() < len(keys), "runs must not overlap")
        n_foreign = np.append(0, np.cumsum((keys < 0) | (keys >= limit)))
        require((n_foreign[lasts + 1] == n_foreign[firsts]).all(), "an output or level must exist")
