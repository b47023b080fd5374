"""The best split of a node among its dense features."""

from steelyard.forest.binning.bins import Binned
from steelyard.forest.growing.categories import sweep_levels
from steelyard.forest.growing.histograms import (
    fill_histograms,
    is_near_ancestor,
    list_cells,
    rank_rows,
    subtract_rows,
)
from steelyard.forest.growing.open_nodes import draw_below
from steelyard.forest.growing.sweep import is_unbeatable, sweep_with_missing
from steelyard.forest.growing.workspace import LANES, BinSpace, Growth, Search
from steelyard.forest.layout import Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import at, whole

_ROWS_PER_MEMO_CELL = 4


@lean_step
def forget_tree(space: BinSpace) -> None:
    for feature in range(len(space.features)):
        space.features[feature] = feature
        space.memo_nodes[feature].n_classes = 0


@lean_step
def search_dense(
    state: Record,
    node: Record,
    growth: Growth,
    search: Search,
    space: BinSpace,
    table: Binned,
    bins: Array,
) -> bool:
    """Try some features on the open node, and say whether any of them varies in it.

    As in scikit-learn, a constant feature uses up a draw, but draws go on until one varies.
    `space.features` holds those known to be constant, then the undrawn, then the drawn.
    """
    samples, label_bits = growth.samples[node.start : node.stop], state.label_bits
    fits = LANES * table.most_bins << label_bits <= len(space.histograms)
    by_histogram = fits and 2 * len(samples) >= table.mean_bins << label_bits
    state.undrawn_constants, state.first_drawn = node.n_constant, len(space.features)
    state.draws_left, varies = state.dense_draws, False
    while state.first_drawn > node.n_constant and (state.draws_left > 0 or not varies):
        state.draws_left, batch_end = max(state.draws_left, 1), state.first_drawn
        n_lanes = _draw_batch(state, node, space, by_histogram)
        if by_histogram and n_lanes:
            batch = space.lanes[:n_lanes]
            fill_histograms(state, samples, search.labels, bins, batch, space.histograms)
        for place in range(state.first_drawn, batch_end):
            if not by_histogram and is_unbeatable(state):
                break
            feature = space.features[at(place)]
            column, n_codes = bins[at(feature)], table.n_bins[at(feature)] << label_bits
            if not by_histogram:
                n_cells = rank_rows(state, samples, column, n_codes, growth.spare, search, space)
            elif is_near_ancestor(space.memo_nodes[at(feature)], node):
                memo, cached = space.memos[at(feature)], space.memo_nodes[at(feature)]
                subtract_rows(state, cached, node, growth.samples, search.labels, column, memo)
                n_cells = list_cells(memo, whole(1), n_codes, search.cells)
            else:
                n_lanes -= 1
                n_cells = _empty_lane(node, feature, n_lanes, n_codes, search.cells, space)
            if (search.cells[0].code ^ search.cells[at(n_cells - 1)].code) >> label_bits:
                varies = True
                if state.is_monotonic:
                    state.direction = growth.directions[at(feature)]
                _try_feature(state, feature, table.levels[at(feature)], n_cells, search, space)
            else:
                _mark_constant(state, node, space.features, place)
        if is_unbeatable(state) or growth.stop[0]:
            break
    return varies


@lean_step
def _draw_batch(state: Record, node: Record, space: BinSpace, by_histogram: bool) -> int:
    """Draw features until the lanes are full, and say how many lanes they take."""
    features, n_lanes = space.features, 0
    while state.draws_left > 0 and state.first_drawn > node.n_constant and n_lanes < LANES:
        state.draws_left -= 1
        pick = draw_below(state, state.undrawn_constants + state.first_drawn - node.n_constant)
        if pick < state.undrawn_constants:
            state.undrawn_constants -= 1
            continue
        state.first_drawn -= 1
        source, target = (
            at(node.n_constant + pick - state.undrawn_constants),
            at(state.first_drawn),
        )
        feature = features[source]
        features[source], features[target] = features[target], feature
        space.lanes[n_lanes] = feature
        n_lanes += not (by_histogram and is_near_ancestor(space.memo_nodes[at(feature)], node))
    return n_lanes


@lean_step
def _mark_constant(state: Record, node: Record, features: Array, place: int) -> None:
    feature = features[at(place)]
    features[at(place)] = features[at(state.first_drawn)]
    features[at(state.first_drawn)] = features[at(node.n_constant)]
    features[at(node.n_constant)] = feature
    node.n_constant += 1
    state.first_drawn += 1


@lean_step
def _empty_lane(
    node: Record, feature: int, lane: int, n_codes: int, cells: Array, space: BinSpace
) -> int:
    """Turn a lane's histogram into cells, and keep it as a memo if the node is large."""
    memo, cached = space.memos[at(feature)], space.memo_nodes[at(feature)]
    masses = space.histograms[lane:]
    n_cells = list_cells(masses, whole(LANES), n_codes, cells)
    if n_codes <= min(len(memo), (node.stop - node.start) // _ROWS_PER_MEMO_CELL):
        cached.start, cached.stop, cached.n_classes = node.start, node.stop, node.n_classes
        for code in range(n_codes):
            memo[code] = masses[at(code * LANES)]
    for place in range(n_cells):
        masses[at(cells[place].code * LANES)] = 0
    return n_cells


@lean_step
def _try_feature(
    state: Record, feature: int, levels: int, n_cells: int, search: Search, space: BinSpace
) -> None:
    if levels:
        if sweep_levels(state, search, space, n_cells):
            state.feature = feature
        return
    cut = sweep_with_missing(state, search, n_cells)
    if cut:
        state.feature, state.n_levels = feature, 0
        state.below = search.cells[at(cut - 1)].code >> state.label_bits
        state.above = search.cells[at(cut)].code >> state.label_bits
