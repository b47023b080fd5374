"""The best split of a node among its dense features."""

from steelyard.forest.bins import Binned
from steelyard.forest.categories import sweep_levels
from steelyard.forest.cells import (
    fill_histograms,
    is_near_ancestor,
    list_cells,
    rank_rows,
    subtract_rows,
)
from steelyard.forest.drafts import draw_below
from steelyard.forest.layout import Array, Record
from steelyard.forest.primitives import at, whole
from steelyard.forest.sweep import is_unbeatable, sweep_with_missing
from steelyard.forest.workspace import LANES, BinSpace, Growth, Search
from steelyard.runtime.jit import lean_step

_ROWS_PER_MEMO_CELL = 4


@lean_step
def forget_tree(space: BinSpace) -> None:
    for feature in range(len(space.features)):
        space.features[feature] = feature
        space.memo_nodes[feature].n_classes = 0


@lean_step
def search_dense(
    state: Record, draft: Record, growth: Growth, search: Search, space: BinSpace, table: Binned
) -> bool:
    """Try some features on the open draft, and say whether any of them varies in it.

    As in scikit-learn, a constant feature uses up a draw, but draws go on until one varies.
    `space.features` holds those known to be constant, then the undrawn, then the drawn.
    """
    features, samples = space.features, growth.samples[draft.start : draft.stop]
    by_histogram = 2 * len(
        samples
    ) >= table.mean_bins << state.label_bits and LANES * table.most_bins << state.label_bits <= len(
        space.histograms
    )
    undrawn_constants, drawn = draft.n_constant, len(features)
    draws_left, varies = state.dense_draws, False
    while drawn > draft.n_constant and (draws_left > 0 or not varies):
        draws_left = max(draws_left, 1)
        batch_end, n_lanes = drawn, 0
        while draws_left > 0 and drawn > draft.n_constant and n_lanes < LANES:
            draws_left -= 1
            pick = draw_below(state, undrawn_constants + drawn - draft.n_constant)
            if pick < undrawn_constants:
                undrawn_constants -= 1
            else:
                drawn -= 1
                place = at(draft.n_constant + pick - undrawn_constants)
                features[place], features[at(drawn)] = features[at(drawn)], features[place]
                space.lanes[n_lanes] = feature = features[at(drawn)]
                n_lanes += not (
                    by_histogram and is_near_ancestor(space.memo_nodes[at(feature)], draft)
                )
        if by_histogram and n_lanes:
            batch = space.lanes[:n_lanes]
            fill_histograms(state, samples, search.labels, table.bins, batch, space.histograms)
        for place in range(drawn, batch_end):
            feature = features[at(place)]
            column, n_codes = table.bins[at(feature)], table.n_bins[at(feature)] << state.label_bits
            if by_histogram:
                is_memo = is_near_ancestor(space.memo_nodes[at(feature)], draft)
                n_lanes -= not is_memo
                lane = -1 if is_memo else n_lanes
                n_cells = _histogram_cells(
                    state, draft, feature, column, n_codes, lane, growth, search, space
                )
            elif is_unbeatable(state):
                break
            else:
                n_cells = rank_rows(state, samples, column, n_codes, growth.spare, search, space)
            if (search.cells[0].code ^ search.cells[at(n_cells - 1)].code) >> state.label_bits:
                varies = True
                _try_feature(state, feature, table.levels[at(feature)], n_cells, search, space)
            else:
                features[at(place)] = features[at(drawn)]
                features[at(drawn)] = features[at(draft.n_constant)]
                features[at(draft.n_constant)] = feature
                draft.n_constant += 1
                drawn += 1
        if is_unbeatable(state):
            break
    return varies


@lean_step
def _histogram_cells(
    state: Record,
    draft: Record,
    feature: int,
    column: Array,
    n_codes: int,
    lane: int,
    growth: Growth,
    search: Search,
    space: BinSpace,
) -> int:
    """Cells from a lane, which is emptied; or with lane -1, from the memo of an ancestor."""
    memo, node = space.memos[at(feature)], space.memo_nodes[at(feature)]
    if lane < 0:
        for start, stop in ((node.start, draft.start), (draft.stop, node.stop)):
            subtract_rows(state, growth.samples[start:stop], search.labels, column, memo)
        node.start, node.stop = draft.start, draft.stop
        return list_cells(memo, whole(1), n_codes, search.cells)
    masses = space.histograms[lane:]
    n_cells = list_cells(masses, whole(LANES), n_codes, search.cells)
    if n_codes <= min(len(memo), (draft.stop - draft.start) // _ROWS_PER_MEMO_CELL):
        node.start, node.stop, node.n_classes = draft.start, draft.stop, draft.n_classes
        for code in range(n_codes):
            memo[code] = masses[at(code * LANES)]
    for place in range(n_cells):
        masses[at(search.cells[place].code * LANES)] = 0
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
