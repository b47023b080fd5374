"""Embeddings of the text columns, added to parsed rows. Nothing is learned, so folds share them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from steelyard.archive.state import is_fitted
from steelyard.features.parsed import Parsed
from steelyard.features.schema import Schema
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.limits import check_dense_size

if TYPE_CHECKING:
    from steelyard.embeddings.encoder import SentenceEncoder

_SAMPLE_TEXTS = 2000
_SHORT_TEXT = 400
_SMALL_CLASS = 200


def with_embeddings(parsed: Parsed, embeddings: Any, n_jobs: int | None) -> Parsed:
    """``embeddings`` is a `TextEmbedder` or its ``model``. Rows that have them are kept."""
    from steelyard.features.embedder import TextEmbedder

    present = parsed.schema.sentence_encoder
    if present and isinstance(embeddings, str) and embeddings in ("auto", present.name):
        return parsed
    if not parsed.texts:
        raise InputError(
            "Embeddings need a text column, and there is none. Give a column the role 'text', or "
            "leave embeddings out."
        )
    embedder = embeddings if isinstance(embeddings, TextEmbedder) else TextEmbedder(embeddings)
    step = len(parsed) // _SAMPLE_TEXTS + 1
    sample = [text for column in parsed.texts.values() for text in column.gather_every(step)]
    encoder = embedder.encoder_ if is_fitted(embedder) else embedder.encoder_for(sample)
    if present and present != encoder:
        raise InputError(
            f"These rows were parsed with other embeddings ({present.name}) than the classifier "
            f"asks for ({encoder.name}). Name the embeddings in one place."
        )
    jobs = n_jobs if embedder.n_jobs == -1 else embedder.n_jobs
    return parsed if present else embedded(parsed, parsed.schema.embedded_by(encoder), jobs)


def embedded(parsed: Parsed, schema: Schema, n_jobs: int | None) -> Parsed:
    """Rows that lack only the embeddings of ``schema``, with them."""
    encoder: SentenceEncoder | None = schema.sentence_encoder
    assert encoder
    check_dense_size(len(parsed), schema.dense_width)
    vectors = [encoder.embed(column.to_list(), n_jobs) for column in parsed.texts.values()]
    raw = replace(
        parsed.raw,
        dense=np.hstack([parsed.raw.dense, *vectors]),
        levels=np.pad(parsed.raw.levels, (0, schema.embedded_width)),
        vectors=schema.vector_sizes,
    )
    return replace(parsed, schema=schema, raw=raw)


def embeddings_of(estimator: Any) -> Any:
    """What an estimator, or one inside it, has as its ``embeddings``; or None."""
    named = getattr(estimator, "estimators", None) or getattr(estimator, "steps", None) or ()
    inner = [pair[-1] for pair in named if isinstance(pair, tuple | list)]
    inner += [getattr(estimator, "estimator", None)]
    found = [getattr(estimator, "embeddings", None)]
    found += [embeddings_of(each) for each in inner if getattr(each, "takes_parsed", False)]
    return next((each for each in found if each is not None), None)


def suggest_embeddings(parsed: Parsed, codes: Integers) -> None:
    """Note when they would probably help: short texts in small classes share few words."""
    if parsed.raw.vectors or not parsed.texts:
        return
    lengths = sum(column.str.len_chars().to_numpy() for column in parsed.texts.values())
    if np.median(lengths) <= _SHORT_TEXT and np.quantile(np.bincount(codes), 0.25) <= _SMALL_CLASS:
        note(
            "Short texts in small classes usually gain from a pretrained model: "
            "try --embeddings auto, with steelyard[embeddings] installed."
        )
