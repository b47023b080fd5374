"""`sampling_strategy`, read as how many rows each class should end with."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.errors import InputError, quoted
from steelyard.sampling.balance import Counts

_WORDS = ("auto", "all", "minority", "majority", "not minority", "not majority")


@dataclass(frozen=True)
class ClassCounts:
    classes: NDArray[Any]
    counts: Counts
    partial: bool = False
    """Whether these are of a part of the rows, which a stated count need not suit."""

    @property
    def minority(self) -> int:
        return int(np.where(self.counts > 0, self.counts, np.inf).argmin())

    def named(self, codes: Any) -> str:
        """Classes as a note names them."""
        labels = self.classes[codes]
        return f"{'class' if len(labels) == 1 else 'classes'} {quoted(labels, 5)}"


def raised_counts(strategy: Any, sizes: ClassCounts) -> Counts:
    """For oversampling. A ratio is a floor against the largest class."""
    counts = sizes.counts
    if isinstance(strategy, Real):
        floor = int(_ratio(strategy) * counts.max() + 1e-9)
        return np.where(counts > 0, np.maximum(counts, floor), 0)
    if isinstance(strategy, str):
        return np.where(_named_by_word(strategy, "not majority", sizes), counts.max(), counts)
    return _stated_counts(strategy, sizes, "at least")


def lowered_counts(strategy: Any, sizes: ClassCounts) -> Counts:
    """For undersampling. A ratio is a ceiling against the smallest class."""
    counts, least = sizes.counts, sizes.counts[sizes.minority]
    if isinstance(strategy, Real):
        return np.minimum(counts, int(min(least / _ratio(strategy) + 1e-9, counts.max())))
    if isinstance(strategy, str):
        return np.where(_named_by_word(strategy, "not minority", sizes), least, counts)
    return _stated_counts(strategy, sizes, "at most")


def cleaned_classes(strategy: Any, sizes: ClassCounts) -> NDArray[np.bool_]:
    """For cleaning, which cannot promise counts: whether each class may lose rows."""
    if isinstance(strategy, str):
        return _named_by_word(strategy, "not minority", sizes)
    if callable(strategy):
        strategy = list(strategy(sizes.classes.repeat(sizes.counts)))
    if not isinstance(strategy, list | tuple | np.ndarray):
        raise InputError(
            "A cleaning sampler cannot promise counts. Give sampling_strategy a list of classes "
            f"or one of {', '.join(map(repr, _WORDS))}."
        )
    return np.isin(np.arange(len(sizes.classes)), _codes_of(list(strategy), sizes))


def targeted_classes(strategy: Any, auto: str, sizes: ClassCounts) -> NDArray[np.bool_]:
    """The classes that a valid strategy speaks of, whether or not their counts change."""
    if isinstance(strategy, str | Real):
        return _named_by_word(strategy if isinstance(strategy, str) else "auto", auto, sizes)
    if callable(strategy):
        strategy = strategy(sizes.classes.repeat(sizes.counts))
    named = np.isin(np.arange(len(sizes.classes)), _codes_of(list(strategy), sizes))
    return named & (sizes.counts > 0)


def _ratio(ratio: Any) -> float:
    if not 0 < ratio <= 1:
        raise InputError(f"As a ratio, sampling_strategy must be in (0, 1], and is {ratio}.")
    return float(ratio)


def _named_by_word(word: str, auto: str, sizes: ClassCounts) -> NDArray[np.bool_]:
    if word not in _WORDS:
        raise InputError(f"sampling_strategy {word!r} is none of {', '.join(map(repr, _WORDS))}.")
    word = auto if word == "auto" else word
    present = sizes.counts > 0
    if word == "all":
        return present
    one = sizes.minority if word.endswith("minority") else sizes.counts.argmax()
    named: NDArray[np.bool_] = present & (
        (np.arange(len(present)) == one) != word.startswith("not")
    )
    return named


def _codes_of(labels: list[Any], sizes: ClassCounts) -> list[int]:
    code_of = {label: code for code, label in enumerate(sizes.classes.tolist())}
    for label in labels:
        if label not in code_of:
            raise InputError(
                f"sampling_strategy names {label!r}, but y has {sizes.named(slice(None))}."
            )
    return [code_of[label] for label in labels]


def _stated_counts(strategy: Any, sizes: ClassCounts, bound: str) -> Counts:
    if callable(strategy):
        strategy = strategy(sizes.classes.repeat(sizes.counts))
    if not isinstance(strategy, Mapping):
        raise InputError(
            "sampling_strategy must be a word, a ratio, a dict of counts by class, or a function "
            f"of y that returns such a dict. It is {strategy!r}."
        )
    wanted = sizes.counts.copy()
    for code, count in zip(_codes_of(list(strategy), sizes), strategy.values(), strict=True):
        if not isinstance(count, Integral) or not 1 <= int(count) < 2**53:
            raise InputError(
                f"sampling_strategy asks for {count!r} rows of {sizes.named([code])}. "
                "Ask for a whole number, at least 1."
            )
        wanted[code] = count
    allowed = (np.maximum if bound == "at least" else np.minimum)(wanted, sizes.counts)
    wrong = np.flatnonzero(allowed != wanted)
    # A learner treats a part of the rows, whose counts its user cannot know.
    if len(wrong) and not sizes.partial:
        raise InputError(
            f"sampling_strategy asks for {wanted[wrong[0]]} rows of {sizes.named(wrong[:1])}, "
            f"which has {sizes.counts[wrong[0]]}. With this sampler, ask for {bound} that many."
        )
    return np.where(sizes.counts > 0, allowed, 0)
