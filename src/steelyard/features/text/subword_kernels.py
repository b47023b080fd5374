"""Compiled passes that find and hash subwords. Saved models hold their buckets."""

import numpy as np
from numpy.typing import NDArray

from steelyard.features.text.kernels import (
    CODE_POINT,
    GAP,
    HAN,
    KIND_SHIFT,
    LETTER,
    UNSPACED,
    finished,
    mixed,
)
from steelyard.runtime.jit import kernel, step

_RUN, _STEM, _PAIR, _MARK = 0x3C6EF372FE94F82B, 0x510E527FADE682D1, 0x1F83D9ABFB41BD6B, 0x5BE0CD19
_OTHER, _ALPHABET, _SYLLABLES = 0, 1, 2
_SPACE = 32


@kernel
def mark_unspaced(stream: NDArray[np.uint32]) -> bool:
    """Tag the letters of Thai, Lao, Burmese, Khmer and hiragana. Returns whether there are any."""
    found = False
    for position in range(len(stream)):
        point = stream[position] & CODE_POINT
        if point < 0x0E00 or stream[position] >> KIND_SHIFT != LETTER:
            continue
        is_south_east_asian = point < 0x0F00 or 0x1000 <= point < 0x10A0 or 0x1780 <= point < 0x1800
        if is_south_east_asian or 0x3040 <= point < 0x30A0:
            stream[position] = point | UNSPACED << KIND_SHIFT
            found = True
    return found


@step
def _script(character: int) -> int:
    kind, point = character >> KIND_SHIFT, character & CODE_POINT
    is_kana_or_hangul = 0x3040 <= point < 0x3100 or 0xAC00 <= point < 0xD7B0
    if kind == HAN or (kind in (LETTER, UNSPACED) and is_kana_or_hangul):
        return _SYLLABLES
    return _ALPHABET if kind == LETTER else _OTHER


@step
def _hash(stream: NDArray[np.uint32], start: int, end: int, state: np.uint64) -> np.uint64:
    for position in range(start, end):
        state = mixed(state, stream[position] & CODE_POINT)
    return state


@kernel
def hash_subwords(
    stream: NDArray[np.uint32],
    text_ends: NDArray[np.int64],
    settings: tuple[int, int, int, int, int],
    hashes: NDArray[np.uint64],
    sizes: NDArray[np.int64],
) -> int:
    """Write each text's hashes, and their number in ``sizes``. Returns the total.

    ``settings`` are the fields of `Subwords`, whose `room` says how long ``hashes`` must be.
    """
    run_reach, shortest, longest, stem_reach, stem_length = settings
    total = position = 0
    for text, text_end in enumerate(text_ends):
        first, width, previous = total, 0, np.uint64(_PAIR)
        while position < text_end and width < stem_reach:
            start, script = position, _script(stream[position])
            position += 1
            if script == _SYLLABLES:
                state = _hash(stream, start, position, np.uint64(_STEM))
                hashes[total] = finished(state)
                total += 1
                if width < run_reach:
                    state = _hash(stream, start, position, np.uint64(_RUN))
                    hashes[total] = finished(state)
                    total += 1
                    if _script(stream[position]) == _SYLLABLES:
                        hashes[total] = finished(_hash(stream, position, position + 1, state))
                        total += 1
                width += 2
            elif script == _ALPHABET:
                while _script(stream[position]) == _ALPHABET:
                    position += 1
                stem_end = min(position, start + stem_length)
                hashes[total] = finished(_hash(stream, start, stem_end, np.uint64(_STEM)))
                total += 1
                if width < run_reach:
                    hashes[total] = finished(_hash(stream, start, position, previous))
                    previous = mixed(_hash(stream, start, position, np.uint64(_PAIR)), _SPACE)
                    total += 1
                    # The word has a space at each end. One as long as the reach is cut there.
                    for begin in range(start - 1, min(position, start + run_reach)):
                        state = np.uint64(_RUN)
                        for at in range(begin, min(begin + longest, position + 1)):
                            inside = start <= at < position
                            state = mixed(state, stream[at] & CODE_POINT if inside else _SPACE)
                            if at - begin + 1 >= shortest:
                                hashes[total] = finished(state)
                                total += 1
                width += position - start + 1
            elif stream[start] >> KIND_SHIFT == GAP and stream[start] & CODE_POINT != _SPACE:
                hashes[total] = finished(_hash(stream, start, position, np.uint64(_MARK)))
                total += 1
                width += 1
        position, sizes[text] = text_end, total - first
    return total
