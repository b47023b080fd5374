"""Sparse features by column, each sorted by value once for all the trees."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.layout import Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import as_bits, at, prefetch, random_bits

# `key` is the bits of the value's magnitude, which sort as magnitudes do; or MISSING_KEY.
# `half` is twice the column's place in the order, plus one for a negative value.
ITEM = np.dtype([("key", "i8"), ("row", "u4"), ("half", "u4")], align=True)
MISSING_KEY = np.iinfo(np.int64).max
ROW_BITS = 30
NEW_VALUE, NEW_HALF = 1, 2
SLOTS_PER_ITEM = 3
_FEW_ITEMS = 6
_MOVES_PER_ITEM = 24
_AHEAD = 16


class SortedColumns(NamedTuple):
    """Used columns in a random order, each as two *halves*: its positive and negative items.

    A half is sorted from the missing values, which both halves hold, in towards zero.
    """

    starts: Array
    items: Array
    rows: Array
    """The items' rows again, with NEW_HALF or NEW_VALUE above ROW_BITS: all that a search reads."""
    features: Array
    """Per place in the order: the feature's number."""
    prints: Array
    """Per row: a hash of its items."""
    has_missing: bool


@lean_step
def copy_item(source: Record, target: Record) -> None:
    target.key, target.row, target.half = source.key, source.row, source.half


@lean_kernel
def count_halves(indices: Array, values: Array, counts: Array) -> None:
    """Add to ``counts``, of signs by columns."""
    for entry in range(len(indices)):
        column, value = at(indices[entry]), values[entry]
        if value == value:
            counts[at(value < 0), column] += value != 0
        else:
            counts[0, column] += 1
            counts[1, column] += 1


@lean_kernel
def scatter_rows(
    indptr: Array, indices: Array, values: Array, first_row: int, cursors: Array, out: SortedColumns
) -> None:
    """Deal entries out to their halves. ``cursors`` is signs by columns; -1 drops the entry."""
    last = len(indices) - 1
    for row in range(len(indptr) - 1):
        fingerprint = 0
        for entry in range(indptr[row], indptr[row + 1]):
            prefetch(cursors, indices[at(min(entry + 2 * _AHEAD, last))])
            prefetch(out.items, cursors[0, at(indices[at(min(entry + _AHEAD, last))])])
            column, value = indices[at(entry)], float(values[at(entry)])
            key = as_bits(abs(value)) if value == value else MISSING_KEY
            for sign in range(2):
                is_here = (value < 0 if sign else value > 0) or value != value
                if is_here and cursors[sign, at(column)] >= 0:
                    item = out.items[at(cursors[sign, at(column)])]
                    cursors[sign, at(column)] += 1
                    item.key, item.row = key, first_row + row
                    fingerprint += random_bits(key, 2 * column + sign)
        out.prints[first_row + row] = fingerprint


@lean_step
def _merge(items: Array, start: int, middle: int, stop: int, out: Array) -> None:
    first, second = start, middle
    while first < middle and second < stop:
        from_second = items[at(second)].key > items[at(first)].key
        copy_item(items[at(second if from_second else first)], out[at(first + second - middle)])
        second += from_second
        first += 1 - from_second
    rest = first if first < middle else second
    for target in range(first + second - middle, stop):
        copy_item(items[at(rest)], out[at(target)])
        rest += 1


@lean_step
def _place_by_guess(items: Array, tallies: Array, out: Array) -> None:
    """Put each item about where its key lies in the range of keys. `half` holds the guess."""
    count, lowest, highest = len(items), MISSING_KEY, 0
    for place in range(count):
        key = items[place].key
        lowest, highest = min(lowest, key), max(highest, key * (key != MISSING_KEY))
    n_slots = SLOTS_PER_ITEM * count
    for slot in range(n_slots + 1):
        tallies[slot] = 0
    scale = (n_slots - 1) / (float(max(highest - lowest, 0)) + 1)
    for place in range(count):
        item = items[place]
        item.half = int(max(highest - item.key, 0) * scale)
        tallies[item.half + 1] += 1
    total = 0
    for slot in range(n_slots):
        total += tallies[slot]
        tallies[slot] = total
    for place in range(count):
        guess = items[place].half
        copy_item(items[place], out[at(tallies[guess])])
        tallies[guess] += 1


@lean_step
def _sort_by_insertion(items: Array, out: Array) -> bool:
    """Linear in time for items that are nearly in order. For others it gives up."""
    patience = _MOVES_PER_ITEM * len(out)
    for source in range(len(out)):
        key, row, place = items[source].key, items[source].row, source
        while place and out[at(place - 1)].key < key:
            copy_item(out[at(place - 1)], out[at(place)])
            place -= 1
        out[at(place)].key, out[at(place)].row = key, row
        patience -= source - place
        if patience < 0:
            _copy_items(items[source + 1 :], out[source + 1 :])
            return False
    return True


@lean_step
def _copy_items(source: Array, target: Array) -> None:
    for place in range(len(target)):
        copy_item(source[place], target[place])


@lean_kernel
def sort_halves(
    table: SortedColumns, first: int, last: int, n_sorted: Array, spare: Array, tallies: Array
) -> None:
    """Sort some halves, of which the first ``n_sorted`` items are already in order."""
    for half in range(first, last):
        begin, done = table.starts[half], n_sorted[half]
        items = table.items[begin : table.starts[half + 1]]
        added = items[done:]
        is_long = len(added) > _FEW_ITEMS
        if is_long:
            _place_by_guess(added, tallies, spare)
        if not _sort_by_insertion(spare if is_long else added, added):
            width = 1
            while width < len(added):
                for start in range(0, len(added), 2 * width):
                    middle = min(start + width, len(added))
                    _merge(added, start, middle, min(middle + width, len(added)), spare)
                _copy_items(spare, added)
                width *= 2
        if done and len(added):
            _merge(items, 0, done, len(items), spare)
            _copy_items(spare, items)
        step = NEW_HALF
        for place in range(len(items)):
            item = items[place]
            item.half, table.rows[at(begin + place)] = half, step << ROW_BITS | item.row
            step = NEW_VALUE * (item.key != items[at(min(place + 1, len(items) - 1))].key)


@lean_kernel
def copy_kept(
    table: SortedColumns, new_rows: Array, room: Array, n_kept: Array, out: SortedColumns
) -> None:
    """Copy the items of rows that have a new number, leaving ``room`` after each half."""
    target = 0
    for half in range(len(room)):
        out.starts[half] = target
        for place in range(table.starts[half], table.starts[half + 1]):
            item, copy = table.items[at(place)], out.items[at(target)]
            row = new_rows[item.row]
            copy.key, copy.row = item.key, row
            target += row >= 0
        n_kept[half] = target - out.starts[half]
        target += room[half]
    out.starts[len(room)] = target
