"""A sentence encoder that is complete in itself: tokenizer, weights and pooling."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from time import perf_counter
from typing import Any, Self

import numpy as np

from steelyard.archive.codec import encode
from steelyard.archive.state import Reader, State
from steelyard.embeddings.weights import BertWeights, Float32
from steelyard.runtime import progress
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.threads import blocks, map_threads

POOLINGS = ("mean", "cls")
# A batch this small keeps its activations in cache.
_TOKENS_AT_ONCE = 256
_TEXTS_AT_ONCE = 8192
_TIMED_TEXTS = 128
_SECONDS_WORTH_A_NOTE = 20
# Far more than a token spans, so that a huge text is not tokenised to its end.
_CHARACTERS_PER_TOKEN = 64


@contextmanager
def needing_extra() -> Iterator[None]:
    """Around imports of the libraries that only embeddings need."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"Embeddings need {error.name or 'a library'}, which is missing or too old. "
            "Run: pip install 'steelyard[embeddings]'"
        ) from error


@dataclass(frozen=True, eq=False, repr=False)
class SentenceEncoder:
    """Models hold and save all of this, so they predict with no hub, cache or folder."""

    name: str
    tokenizer: str
    """The text of a tokenizer.json."""

    weights: BertWeights
    pooling: str
    prefix: str
    """What the model expects before each text, such as "query: "."""

    lower_case: bool

    @property
    def width(self) -> int:
        return self.weights.width

    @property
    def max_tokens(self) -> int:
        return len(self.weights.positions)

    def embed(self, texts: Sequence[str], n_jobs: int | None = -1) -> Float32:
        """A row of unit length for each text, or of zeros for a blank one."""
        most = self.max_tokens * _CHARACTERS_PER_TOKEN
        places: dict[str, int] = {"": 0}
        order = [places.setdefault(_cleaned(text, most), len(places)) for text in texts]
        distinct = list(places)
        vectors = np.zeros((len(distinct), self.width), np.float32)
        rows = np.arange(1, len(distinct))
        # The texts that are timed come from all through the list.
        timed = rows % (len(rows) // _TIMED_TEXTS + 1) == 0
        first, rest = rows[timed], rows[~timed]
        with progress.task("Embedding texts", len(rows)) as advance:

            def fill(chosen: Integers) -> None:
                vectors[chosen] = self._vectors([distinct[row] for row in chosen], advance, n_jobs)

            # Loads the session and the tokenizer, which must not be timed.
            self._vectors([], advance, n_jobs)
            began = perf_counter()
            fill(first)
            _note_time(len(rows), (perf_counter() - began) * len(rest) / max(len(first), 1))
            for part in blocks(len(rest), _TEXTS_AT_ONCE):
                fill(rest[part])
        return vectors[order]

    def _vectors(self, texts: list[str], advance: progress.Advance, n_jobs: int | None) -> Float32:
        tokenizer, layers, weights = self._tokenizer, self._layers, self.weights
        texts = [self.prefix + text for text in texts]
        ids = [tokenizer.encode(text.lower() if self.lower_case else text).ids for text in texts]
        vectors = np.zeros((len(texts), self.width), np.float32)

        def run(rows: list[int]) -> None:
            tokens = np.array([ids[row] for row in rows])
            embedded = weights.tokens.rows(tokens) + weights.positions[: tokens.shape[1]]
            states = layers(embedded)
            pooled = states[:, 0] if self.pooling == "cls" else states.mean(axis=1)
            vectors[rows] = pooled / np.linalg.norm(pooled, axis=1, keepdims=True).clip(1e-12)
            advance(len(rows))

        map_threads(run, _batches(ids), n_jobs)
        return vectors

    @cached_property
    def _tokenizer(self) -> Any:
        with needing_extra():
            import tokenizers

        try:
            tokenizer: Any = tokenizers.Tokenizer.from_str(self.tokenizer)
            if hasattr(tokenizer, "compile"):
                tokenizer.padding = None
                tokenizer.truncation = tokenizers.Truncation(max_length=self.max_tokens)
                tokenizer = tokenizer.compile()
            else:
                # Before version 1, which transformers does not yet accept.
                tokenizer.no_padding()
                tokenizer.enable_truncation(self.max_tokens)
        # Those versions raise a bare Exception.
        except Exception as error:
            raise InputError(f"The tokenizer of {self.name} is damaged: {error!s:.120}") from error
        if tokenizer.get_vocab_size() > len(self.weights.tokens.scales):
            raise InputError(f"The tokenizer of {self.name} has more tokens than its weights do.")
        return tokenizer

    @cached_property
    def _layers(self) -> Callable[[Float32], Float32]:
        with needing_extra():
            from steelyard.embeddings.graph import bert_runner

        return bert_runner(self.weights)

    @cached_property
    def digest(self) -> str:
        """Of all that decides a vector."""
        arrays: list[Any] = []
        digest = hashlib.sha256(repr(encode(self.to_state() | {"name": ""}, arrays)).encode())
        for array in arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, SentenceEncoder) and self.digest == other.digest)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"SentenceEncoder({self.name!r})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A session cannot be pickled, and is built again on first use."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_state(self) -> State:
        return {
            "name": self.name,
            "tokenizer": np.frombuffer(self.tokenizer.encode(), np.uint8),
            "weights": self.weights.to_state(),
            "pooling": self.pooling,
            "prefix": self.prefix,
            "lower_case": self.lower_case,
        }

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        state.require(state.value("pooling", str) in POOLINGS, "the pooling is unknown")
        return cls(
            state.value("name", str),
            state.array("tokenizer", np.uint8, (None,)).tobytes().decode(),
            BertWeights.from_state(state.section("weights")),
            state.value("pooling", str),
            state.value("prefix", str),
            state.value("lower_case", bool),
        )


def _cleaned(text: str, most: int) -> str:
    """Half of a surrogate pair is a character in Python alone, and the tokenizer refuses it."""
    return text.strip()[:most].encode(errors="replace").decode()


def _note_time(n_texts: int, seconds: float) -> None:
    if seconds > _SECONDS_WORTH_A_NOTE:
        time = (
            f"{seconds / 60:,.0f} minutes" if seconds > 100 else f"{round(seconds, -1):.0f} seconds"
        )
        note(f"Embedding {n_texts:,} texts will take about {time}.")


def _batches(ids: list[list[int]]) -> list[list[int]]:
    """Texts of one length together. Lengths are mixed through the list, so progress is even."""
    by_length = defaultdict(list)
    for row, tokens in enumerate(ids):
        if tokens:
            by_length[len(tokens)].append(row)
    batches = [
        rows[part]
        for length, rows in by_length.items()
        for part in blocks(len(rows), max(_TOKENS_AT_ONCE // length, 1))
    ]
    return sorted(batches)
