"""The best split of a node among its dense features."""

from steelyard.forest.bins import Binned
from steelyard.forest.categories import sweep_levels
from steelyard.forest.drafts import class_of, draw_below, weight_of
from steelyard.forest.layout import Array, Record
from steelyard.forest.primitives import LOW_HALF, at, count_bits
from steelyard.forest.sweep import is_unbeatable, sweep_with_missing
from steelyard.forest.workspace import LANES, ONE_ROW, BinSpace, Growth, Search
from steelyard.runtime.jit import lean_step


@lean_step
def search_dense(
    state: Record, draft: Record, growth: Growth, search: Search, space: BinSpace, table: Binned
) -> bool:
    """Try some features on the open draft, and say whether any of them varies in it.

    As in scikit-learn, a constant feature uses up a draw, but draws go on until one varies.
    `space.features` holds those known to be constant, then the undrawn, then the drawn.
    """
    features, samples = space.features, growth.samples[draft.start : draft.stop]
    by_histogram = (
        2 * len(samples) >= table.mean_bins << state.label_bits
        and table.most_bins << state.label_bits <= space.histograms.shape[1]
    )
    lanes = LANES if by_histogram else 1
    undrawn_constants, drawn = draft.n_constant, len(features)
    draws_left, varies = state.dense_draws, False
    while drawn > draft.n_constant and (draws_left > 0 or not varies):
        draws_left = max(draws_left, 1)
        batch_end = drawn
        while draws_left > 0 and drawn > draft.n_constant and batch_end - drawn < lanes:
            draws_left -= 1
            pick = draw_below(state, undrawn_constants + drawn - draft.n_constant)
            if pick < undrawn_constants:
                undrawn_constants -= 1
            else:
                drawn -= 1
                place = at(draft.n_constant + pick - undrawn_constants)
                features[place], features[at(drawn)] = features[at(drawn)], features[place]
        batch_start = drawn
        if by_histogram and batch_end > batch_start:
            batch = features[batch_start:batch_end]
            _fill_histograms(state, samples, search.labels, table.bins, batch, space.histograms)
        for place in range(batch_start, batch_end):
            feature = features[at(place)]
            n_codes = table.n_bins[at(feature)] << state.label_bits
            if by_histogram:
                histogram = space.histograms[at(place - batch_start)]
                n_cells = _empty_histogram(histogram, n_codes, search.cells)
            else:
                column = table.bins[at(feature)]
                n_cells = _rank_rows(state, samples, column, n_codes, growth.spare, search, space)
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


@lean_step
def _fill_histograms(
    state: Record, samples: Array, labels: Array, bins: Array, batch: Array, histograms: Array
) -> None:
    """One pass serves up to four features, whose sums do not wait for each other."""
    lanes, class_bits, label_bits = len(batch), state.class_bits, state.label_bits
    first, second = bins[batch[0]], bins[batch[min(1, lanes - 1)]]
    third, fourth = bins[batch[min(2, lanes - 1)]], bins[batch[lanes - 1]]
    for place in range(len(samples)):
        sample = samples[place]
        row, label = at(sample & LOW_HALF), labels[at(class_of(sample, class_bits))]
        mass = ONE_ROW | weight_of(sample, class_bits)
        histograms[0, at(first[row] << label_bits | label)] += mass
        if lanes > 1:
            histograms[1, at(second[row] << label_bits | label)] += mass
        if lanes > 2:
            histograms[2, at(third[row] << label_bits | label)] += mass
        if lanes > 3:
            histograms[3, at(fourth[row] << label_bits | label)] += mass


@lean_step
def _empty_histogram(histogram: Array, n_codes: int, cells: Array) -> int:
    n_cells = 0
    for code in range(n_codes):
        cell, mass = cells[at(n_cells)], histogram[code]
        cell.code, cell.mass = code, mass
        n_cells += mass != 0
        histogram[code] = 0
    return n_cells


@lean_step
def _rank_rows(
    state: Record,
    samples: Array,
    column: Array,
    n_codes: int,
    codes: Array,
    search: Search,
    space: BinSpace,
) -> int:
    """Sorted cells for a node with fewer rows than a histogram has slots.

    Each code that occurs sets a bit, and its cell's place is the number of bits set before it.
    """
    marks, ranks, cells = space.marks, space.ranks, search.cells
    class_bits, label_bits = state.class_bits, state.label_bits
    for place in range(len(samples)):
        sample = samples[place]
        label = search.labels[at(class_of(sample, class_bits))]
        code = int(column[at(sample & LOW_HALF)] << label_bits | label)
        codes[place] = code
        marks[at(code >> 6)] |= 1 << (code & 63)
        cells[place].mass = 0
    n_words, n_cells = (n_codes + 63) >> 6, 0
    for word in range(n_words):
        ranks[word] = n_cells
        n_cells += count_bits(marks[word])
    for place in range(len(samples)):
        code = codes[place]
        word = at(code >> 6)
        cell = cells[at(ranks[word] + count_bits(marks[word] & ((1 << (code & 63)) - 1)))]
        cell.code = code
        cell.mass += ONE_ROW | weight_of(samples[place], class_bits)
    for word in range(n_words):
        marks[word] = 0
    return n_cells
