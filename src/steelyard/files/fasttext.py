"""fastText: __label__NAME, then a text, on each line."""

from collections.abc import Iterator

import polars as pl

from steelyard.files.corpus import LABEL, TEXT
from steelyard.files.source import Source
from steelyard.runtime.errors import InputError

_LABEL = r"(?:^|\s)__label__(\S+)"


def fasttext_frames(source: Source) -> Iterator[pl.DataFrame]:
    """The label may be anywhere on its line, or absent."""
    with source.text() as stream:
        while block := source.block(stream):
            lines = pl.Series([block.replace("\r", "\n")]).str.split("\n").explode()
            lines = lines.filter(lines.str.strip_chars() != "")
            if len(several := lines.filter(lines.str.count_matches(_LABEL) > 1)):
                raise InputError(
                    f"A line of {source.name} has several fastText labels: {several[0][:60]!r}. "
                    "Keep one label a line."
                )
            texts = lines.str.replace(_LABEL, "").str.strip_chars()
            yield pl.DataFrame({LABEL: lines.str.extract(_LABEL), TEXT: texts})
