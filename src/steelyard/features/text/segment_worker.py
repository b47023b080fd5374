"""Chinese word segmentation. Run as a script, this serves one parent over standard streams.

It imports nothing of steelyard, so that it starts in a few hundredths of a second.
"""

import functools
import pickle
import sys
from array import array
from typing import Any

_CHUNK = 10_000
"""Characters cut at once. So few words stay in the cache, which saves a fifth of the time."""


def word_lengths(runs: str, user_words: tuple[str, ...]) -> "array[int]":
    """Cut runs of Chinese into words. Each space between the runs counts as a word."""
    segmenter, lengths, start = _segmenter(user_words), array("I"), 0
    while start < len(runs):
        end = runs.find(" ", start + _CHUNK) + 1 or len(runs)
        lengths.fromlist(list(map(len, segmenter.cut(runs[start:end]))))
        start = end
    return lengths


@functools.lru_cache(maxsize=2)
def _segmenter(user_words: tuple[str, ...]) -> Any:
    import rjieba

    if not user_words:
        return rjieba
    segmenter = rjieba.Jieba()
    for word in user_words:
        segmenter.add_word(word, None, None)
    return segmenter


def _serve() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        pickle.dump(word_lengths(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
