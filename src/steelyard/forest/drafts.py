"""The life of a node in either grower: made, opened, divided or closed, and packed."""

import numpy as np

from steelyard.forest.layout import Packed, Record
from steelyard.forest.workspace import Growth, Search
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import LOW_HALF, at, random_bits, scaled_below


@lean_step
def draw_below(state: Record, limit: int) -> int:
    state.n_random += 1
    return scaled_below(random_bits(state.seed, state.n_random), limit)


@lean_step
def class_of(sample: int, class_bits: int) -> int:
    return (sample >> 32) & ((1 << class_bits) - 1)


@lean_step
def weight_of(sample: int, class_bits: int) -> int:
    return sample >> (32 + class_bits)


@lean_step
def count_classes(samples: Array, start: int, stop: int, class_bits: int, counts: Array) -> None:
    for place in range(start, stop):
        sample = samples[at(place)]
        counts[at(class_of(sample, class_bits))] += weight_of(sample, class_bits)


@lean_step
def new_draft(state: Record, drafts: Array, start: int, stop: int, depth: int) -> Record:
    draft = drafts[at(state.n_drafts)]
    state.n_drafts += 1
    draft.start, draft.stop, draft.depth = start, stop, depth
    draft.left = draft.n_classes = draft.n_constant = draft.promise = 0
    return draft


@lean_step
def add_tally(tallies: Array, draft: Record, label: int, weight: int) -> None:
    if weight > 0:
        tally = tallies[at(draft.start + draft.n_classes)]
        tally.label, tally.weight = label, weight
        draft.n_classes += 1


@lean_step
def plant(state: Record, growth: Growth, n_samples: int, seed: int) -> None:
    """Begin a tree, whose root holds all the samples. `counts` has their classes' weights."""
    state.seed = seed
    state.n_random = state.n_drafts = 0
    state.first_entry += state.n_entries
    state.n_entries = 0
    root = new_draft(state, growth.drafts, 0, n_samples, 0)
    for label in range(len(growth.counts)):
        add_tally(growth.tallies, root, label, growth.counts[label])
        growth.counts[label] = 0


@lean_step
def may_split(state: Record, draft: Record) -> bool:
    big_enough = draft.stop - draft.start >= state.min_split
    return bool((draft.n_classes > 1) & (draft.depth < state.max_depth) & big_enough)


@lean_step
def x_log_x(weight: int, logs: Array) -> float:
    return logs[at(weight)] if weight < len(logs) else weight * np.log(weight)  # type: ignore[no-any-return]


@lean_step
def open_draft(state: Record, draft: Record, tallies: Array, search: Search) -> None:
    """Make this the node whose split is sought."""
    weight, squares, logged = 0, 0, 0.0
    for label in range(draft.n_classes):
        tally = tallies[at(draft.start + label)]
        search.labels[at(tally.label)] = label
        search.totals[label] = tally.weight
        weight += tally.weight
        squares += tally.weight * tally.weight
        if state.entropy:
            logged += x_log_x(tally.weight, search.logs)
    state.n_classes = draft.n_classes
    state.label_bits = 1
    while 1 << state.label_bits < draft.n_classes:
        state.label_bits += 1
    state.mass = (draft.stop - draft.start) << 32 | weight
    state.squares = squares
    state.impurity = (
        x_log_x(weight, search.logs) - logged if state.entropy else weight - squares / weight
    )
    state.merit = -np.inf
    state.feature = -1


@lean_step
def divide(state: Record, growth: Growth, draft: Record, middle: int, first_is_left: bool) -> None:
    """Give the open draft its two children, whose samples lie either side of ``middle``."""
    draft.feature, draft.worth = state.feature, state.gain
    draft.left = state.n_drafts + 1 - first_is_left
    draft.right = state.n_drafts + first_is_left
    first = new_draft(state, growth.drafts, draft.start, middle, draft.depth + 1)
    second = new_draft(state, growth.drafts, middle, draft.stop, draft.depth + 1)
    first.n_constant = second.n_constant = draft.n_constant
    first.promise = second.promise = draft.promise

    # Only the smaller child is counted. The parent's tallies are set aside first, since the
    # children's take their place.
    count_first = middle - draft.start < draft.stop - middle
    start, stop = (draft.start, middle) if count_first else (middle, draft.stop)
    count_classes(growth.samples, start, stop, state.class_bits, growth.counts)
    for place in range(draft.n_classes):
        tally = growth.tallies[at(draft.start + place)]
        growth.spare[place] = tally.label << 32 | tally.weight
    for place in range(draft.n_classes):
        label, total = growth.spare[place] >> 32, growth.spare[place] & LOW_HALF
        counted = growth.counts[at(label)]
        growth.counts[at(label)] = 0
        in_first = counted if count_first else total - counted
        add_tally(growth.tallies, first, label, in_first)
        add_tally(growth.tallies, second, label, total - in_first)


@lean_step
def add_entry(state: Record, entries: Array, key: int, value: float, remaining: int) -> None:
    entry = entries[at(state.first_entry + state.n_entries)]
    entry.key, entry.value, entry.remaining = key, value, remaining
    state.n_entries += 1


@lean_step
def close(state: Record, draft: Record, tallies: Array, entries: Array) -> None:
    """Make the draft a leaf, which gives the shares of its classes."""
    weight = 0
    for place in range(draft.start, draft.start + draft.n_classes):
        weight += tallies[at(place)].weight
    draft.threshold, draft.feature, draft.kind, draft.worth = np.nan, 0, 0, weight
    if draft.n_classes == 1:
        draft.link = ~tallies[at(draft.start)].label
        return
    draft.link = state.n_entries
    for place in range(draft.n_classes):
        tally = tallies[at(draft.start + place)]
        add_entry(state, entries, tally.label, tally.weight / weight, draft.n_classes - 1 - place)


@lean_step
def pack(state: Record, drafts: Array, out: Packed, tree: int) -> None:
    """Write the drafts out in pre-order. A child is always drafted after its parent."""
    weight = 0.0
    for number in range(state.n_drafts - 1, -1, -1):
        # Until its parent places it, a draft's `place` is the size of its subtree.
        draft = drafts[at(number)]
        if draft.left:
            draft.place = 1 + drafts[at(draft.left)].place + drafts[at(draft.right)].place
        else:
            draft.place = 1
            weight += draft.worth
    drafts[0].place = 0
    for number in range(state.n_drafts):
        draft = drafts[number]
        skip = 0
        if draft.left:
            skip = 1 + drafts[at(draft.left)].place
            drafts[at(draft.left)].place = draft.place + 1
            drafts[at(draft.right)].place = draft.place + skip
        place = at(out.node_starts[tree] + draft.place)
        node = out.nodes[place]
        node.threshold, node.feature, node.skip = draft.threshold, draft.feature, skip
        out.kinds[place], out.links[place] = draft.kind, draft.link
        out.worth[place] = draft.worth / weight
    out.node_starts[tree + 1] = out.node_starts[tree] + state.n_drafts
    out.entry_starts[tree + 1] = state.first_entry + state.n_entries
