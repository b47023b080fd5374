"""Labelled rows with all that travels with them into a split, and on to any classifier."""

import inspect
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import indexable

from steelyard.cells.labels import Codes, encode_labels
from steelyard.features.blocks import Features
from steelyard.features.embedding import embeddings_of
from steelyard.features.parsed import Parsed
from steelyard.features.parsing import parse
from steelyard.runtime.arrays import Integers, take_rows
from steelyard.runtime.errors import InputError, note
from steelyard.validation.held_out import HeldOut
from steelyard.validation.splits import group_numbers, leak_groups
from steelyard.validation.times import checked_times

Weights = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Examples:
    """Our classifiers take these as X, so that rows are checked, grouped and encoded once."""

    X: Any
    """Parsed, so that texts are tokenised once; for a foreign classifier, what the user gave."""

    classes: NDArray[Any]
    codes: Codes
    weights: Weights | None = None
    named_groups: NDArray[np.int32] | None = None
    """The user's groups."""

    time: NDArray[Any] | None = None
    encoded: Features | None = None
    """X through the encoder of the model that is being fitted. Its members share them."""

    known_groups: NDArray[np.int32] | None = None
    """The leak groups, if they were found on a larger set of rows."""

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        estimator: Any = None,
    ) -> "Examples":
        embeddings = embeddings_of(estimator) if takes_parsed(estimator) else None
        n_jobs = estimator._text_jobs() if takes_parsed(estimator) else -1
        if isinstance(X, Examples):
            if embeddings is None or X.encoded is not None:
                return X
            return replace(X, X=parse(X.X, n_jobs=n_jobs, embeddings=embeddings))
        classes, codes = encode_labels(y)
        if estimator is None or takes_parsed(estimator):
            X = parse(X, n_jobs=n_jobs, embeddings=embeddings)
        else:
            (X,) = indexable(X)
        check_length("y", len(codes), X.shape[0] if hasattr(X, "shape") else len(X))
        if not len(codes):
            raise InputError("There are no rows to learn from: X has 0 samples.")
        if groups is not None:
            check_length("groups", len(groups), len(codes))
        return cls(
            X,
            classes,
            codes,
            check_weights(sample_weight, len(codes)),
            None if groups is None else group_numbers(groups, len(codes)),
            None if time is None else checked_times(time, len(codes)),
        )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def y(self) -> NDArray[Any]:
        return self.classes.take(self.codes)

    @property
    def features(self) -> Features:
        assert self.encoded is not None
        return self.encoded

    @property
    def grouped(self) -> bool:
        return self.named_groups is not None

    @cached_property
    def groups(self) -> NDArray[np.int32]:
        """The leak groups, numbered from 0: the user's groups, joined with copies."""
        if self.known_groups is not None:
            return group_numbers(self.known_groups, len(self))
        keys = self.X.row_keys() if isinstance(self.X, Parsed) else _foreign_keys(self.X)
        return leak_groups(keys, self.codes, self.named_groups)

    @property
    def sizes(self) -> NDArray[np.float64]:
        """The rows of each class, or their weight."""
        return np.bincount(self.codes, self.weights, len(self.classes)).astype(np.float64)

    def take(self, rows: Integers) -> Self:
        encoded = None if self.encoded is None else self.encoded.take(rows)
        if encoded is not None:
            X = parse(encoded)
        else:
            X = self.X.take(rows) if isinstance(self.X, Parsed) else take_rows(self.X, rows)
        return replace(
            self,
            X=X,
            codes=self.codes[rows],
            weights=None if self.weights is None else self.weights[rows],
            named_groups=None if self.named_groups is None else self.named_groups[rows],
            time=None if self.time is None else self.time[rows],
            encoded=encoded,
            known_groups=self.groups[rows],
        )

    def held_out(self, splits: list[Integers], scores: NDArray[Any]) -> HeldOut:
        """Scores for the rows of each split in turn, with all that is known of those rows."""
        rows = np.concatenate(splits)
        folds = np.repeat(np.arange(len(splits)), [len(split) for split in splits])
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        return HeldOut(scores, self.codes[rows], rows, self.groups[rows], folds, weights)

    def with_features(self, features: Features) -> Self:
        """The same rows, encoded. Leak groups that have been found are kept."""
        known = self.__dict__.get("groups", self.known_groups)
        return replace(self, encoded=features, known_groups=known)

    def fit(self, estimator: Any) -> Any:
        """A clone of the estimator, fitted on these rows."""
        model = clone(estimator)
        if takes_parsed(model):
            return model.fit(self.without_absent_classes(), None)
        prefix, last = _last_step(model)
        accepted = inspect.signature(last.fit).parameters
        offered = {"groups": self.groups if self.grouped else None, "time": self.time}
        if _loses_rows(model):
            offered = {}
        extras = {
            prefix + name: values
            for name, values in offered.items()
            if values is not None and name in accepted
        }
        if self.weights is not None:
            takes_any = any(each.kind is each.VAR_KEYWORD for each in accepted.values())
            if "sample_weight" not in accepted and not takes_any:
                name = type(last).__name__
                raise InputError(f"{name} takes no sample weights. Use another classifier.")
            extras[f"{prefix}sample_weight"] = self.weights
        model.fit(self.X, self.y, **extras)
        return model

    def without_absent_classes(self) -> Self:
        present = np.bincount(self.codes, minlength=len(self.classes)) > 0
        if present.all():
            return self
        codes = (np.cumsum(present, dtype=np.int32) - np.int32(1))[self.codes]
        return replace(self, classes=self.classes[present], codes=codes)


def takes_parsed(estimator: Any) -> bool:
    return bool(getattr(estimator, "takes_parsed", False))


def _foreign_keys(X: Any) -> NDArray[np.uint64] | None:
    try:
        return parse(X).row_keys()
    except (InputError, TypeError):
        note("Copies of a row cannot be found in this kind of X. If there are any, pass groups.")
        return None


def _last_step(model: Any) -> tuple[str, Any]:
    """The classifier at the end of a pipeline, and the prefix of its arguments to ``fit``."""
    if not hasattr(model, "steps"):
        return "", model
    name, last = model.steps[-1]
    prefix, classifier = _last_step(last)
    return f"{name}__{prefix}", classifier


def _loses_rows(model: Any) -> bool:
    """Another library's pipeline does not carry a row's group or time through its samplers."""
    steps = [] if type(model).__module__.startswith("steelyard.") else getattr(model, "steps", [])
    return any(hasattr(step, "fit_resample") for _, step in steps)


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise InputError(
            f"Found inconsistent numbers of samples: X has {n_rows:,} rows, "
            f"and {name} has {length:,}. Pass one for each row."
        )


def check_weights(sample_weight: Any, n_rows: int) -> Weights | None:
    """Finite, not negative and not all zero. The result may be the user's own memory."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("Sample weights must be numbers, with none missing.") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim != 1:
        raise InputError(f"Sample weights must be 1D, one per row, not of shape {weights.shape}.")
    check_length("sample_weight", len(weights), n_rows)
    if bad := np.count_nonzero(~np.isfinite(weights) | (weights < 0)):
        raise InputError(f"{bad:,} sample weights are negative, missing or infinite. Correct them.")
    if not weights.any():
        raise InputError("Every sample weight is zero. Give some rows a weight above zero.")
    return np.ascontiguousarray(weights)
