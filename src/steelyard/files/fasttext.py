"""fastText: __label__NAME, then a text, on each line."""

from collections.abc import Iterator

import polars as pl

from steelyard.files.corpus import LABEL, TEXT
from steelyard.files.source import Source

_LABEL = r"(?:^|\s)__label__(\S+)"


def fasttext_frames(source: Source) -> Iterator[pl.DataFrame]:
    """Labels may be anywhere on their line, or absent. Several are joined by spaces."""
    with source.text() as stream:
        while block := source.block(stream):
            lines = pl.Series([block.replace("\r", "\n")]).str.split("\n").explode()
            lines = lines.filter(lines.str.strip_chars() != "")
            texts = lines.str.replace_all(_LABEL, "").str.strip_chars()
            found = pl.element().str.extract(_LABEL)
            labels = lines.str.extract_all(_LABEL).list.eval(found).list.join(" ")
            yield pl.DataFrame({LABEL: labels.replace("", None), TEXT: texts})
