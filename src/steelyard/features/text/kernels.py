"""Compiled passes over term counts, and over characters that have their kind in the top byte."""

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.jit import kernel, step

KIND_SHIFT = 24
CODE_POINT = (1 << KIND_SHIFT) - 1

GAP = 1
"""Spaces, punctuation and control characters, which part words. All but punctuation are spaces."""
LETTER = 2
"""Letters, digits and marks: a run of them is a word."""
HAN = 3
"""Chinese characters: the segmenter says where their words end."""
SYMBOL = 4
"""A word by itself, such as an emoji or a currency sign."""
JOINED = 5
"""Belongs to the symbol before it: the rest of a phrase in the user's dictionary."""
UNSPACED = 6
"""With subwords, a letter of a script that has neither spaces nor a segmenter."""

Positions = NDArray[np.uint32]


@kernel
def extract_han(stream: NDArray[np.uint32], runs: NDArray[np.uint32]) -> int:
    """Copy out the runs of Chinese, each ended by a space, and return the length written."""
    length = np.uint64(0)
    in_run = False
    for character in stream:
        is_han = character >> KIND_SHIFT == HAN
        runs[length] = character & CODE_POINT if is_han else 32
        length += np.uint64(is_han | in_run)
        in_run = is_han
    return int(length)


@kernel
def find_words(
    stream: NDArray[np.uint32], han_lengths: Positions, starts: Positions, ends: Positions
) -> int:
    """Mark out the words, and return how many there are. The stream ends in a gap.

    ``han_lengths`` cuts up what ``extract_han`` wrote, with a 1 for the space after each run.
    """
    one = np.uint64(1)
    position = n_words = next_han = np.uint64(0)
    while position < np.uint64(len(stream)):
        kind = stream[position] >> KIND_SHIFT
        start = position
        position += one
        if kind == GAP:
            continue
        if kind == HAN:
            position = start + han_lengths[next_han]
            next_han += one + np.uint64(stream[position] >> KIND_SHIFT != HAN)
        else:
            follower = LETTER if kind == LETTER else JOINED
            while stream[position] >> KIND_SHIFT == follower:
                position += one
        starts[n_words] = start
        ends[n_words] = position
        n_words += one
    return int(n_words)


@step
def mixed(state: np.uint64, point: int) -> np.uint64:
    """A hash's state after one more code point."""
    state = (state ^ np.uint64(point)) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(32))


@step
def finished(state: np.uint64) -> np.uint64:
    return state * np.uint64(0xD6E8FEB86659FD93)


@kernel
def hash_spans(
    stream: NDArray[np.uint32],
    starts: Positions,
    ends: Positions,
    seed: int,
    skip_gaps: bool,
    hashes: NDArray[np.uint64],
) -> None:
    """Saved models hold the buckets that this gives, so it can never change."""
    for span in range(len(starts)):
        state = np.uint64(seed)
        for position in range(starts[span], ends[span]):
            character = stream[np.uint32(position)]
            if skip_gaps and character >> KIND_SHIFT == GAP:
                continue
            state = mixed(state, character & CODE_POINT)
        hashes[span] = finished(state)


@kernel
def add_to_table(
    table: NDArray[np.uint64],
    hashes: NDArray[np.uint64],
    amounts: NDArray[np.uint64],
    is_new: NDArray[np.bool_],
) -> None:
    """Count into rows of (hash, count), a power of two of them, with room to spare."""
    last = np.uint64(len(table) - 1)
    for item in range(len(hashes)):
        slot = (hashes[item] >> np.uint64(32)) & last
        while table[slot, 1] and table[slot, 0] != hashes[item]:
            slot = (slot + np.uint64(1)) & last
        is_new[item] = table[slot, 1] == 0
        table[slot, 0] = hashes[item]
        table[slot, 1] += amounts[item]


@kernel
def scale_rows(
    starts: NDArray[np.int32],
    buckets: NDArray[np.int32],
    values: NDArray[np.float32],
    idf: NDArray[np.float32],
    split: int,
) -> None:
    """Weight CSR rows to unit length, shared equally by the buckets before and from ``split``."""
    for row in range(len(starts) - 1):
        before = after = 0.0
        for entry in range(starts[row], starts[row + 1]):
            values[entry] *= idf[buckets[entry]]
            if buckets[entry] < split:
                before += float(values[entry]) ** 2
            else:
                after += float(values[entry]) ** 2
        parts = 2 if before and after else 1
        lengths = np.float32(np.sqrt(parts * before)), np.float32(np.sqrt(parts * after))
        for entry in range(starts[row], starts[row + 1]):
            values[entry] /= lengths[0] if buckets[entry] < split else lengths[1]
