"""Labelled rows with all that travels with them into a split, and on to any classifier."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.labels import Codes, encode_labels
from steelyard.features.blocks import Features
from steelyard.features.embedding import embeddings_of
from steelyard.features.parsed import Parsed
from steelyard.features.parsing import parse
from steelyard.features.row_keys import Keys
from steelyard.features.set_aside import set_aside
from steelyard.runtime.arrays import Integers, take_rows
from steelyard.runtime.errors import InputError, note
from steelyard.validation.copies import chance_of_repeat, portable_keys
from steelyard.validation.groups import Groups, find_copies, group_numbers, joined
from steelyard.validation.held_out import HeldOut
from steelyard.validation.serials import find_serials, id_columns, serial_values, with_zeros
from steelyard.validation.sketch import RowSketch
from steelyard.validation.times import checked_times, periods

if TYPE_CHECKING:
    from steelyard.validation.leaks import Leak, LeakCheck
    from steelyard.validation.schemes import Validation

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

    identifiers: Mapping[str, Any] = field(default_factory=dict)
    """The columns that are set aside as IDs, which may name an entity."""

    written_ids: Mapping[str, Any] = field(default_factory=dict)
    """The same as a file has them, where ``identifiers`` holds their hashes."""

    check: "LeakCheck | None" = None
    """Of the rows that `checked` was given, which include the interpolated ones."""

    with_entities: "Examples | None" = None
    """Of `checked` rows: the same rows before the columns that name an entity were set aside."""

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
        given = X
        if estimator is None or takes_parsed(estimator):
            X = parse(X, n_jobs=n_jobs, embeddings=embeddings)
        else:
            from sklearn.utils import indexable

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
            identifiers=id_columns(given, X) if isinstance(X, Parsed) else {},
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
    def groups(self) -> Groups:
        """The leak groups, numbered from 0. Until `checked`, only the user's groups and copies."""
        if self.known_groups is not None:
            return group_numbers(self.known_groups, len(self))
        copies = self._copies[0]
        return copies if self.named_groups is None else joined(self.named_groups, copies)

    @cached_property
    def _parsed(self) -> Parsed | None:
        try:
            return parse(self.X)
        except (InputError, TypeError):
            note(
                "Copies of a row cannot be found in this kind of X. If there are any, pass groups."
            )
            return None

    @cached_property
    def _keys(self) -> Keys | None:
        return None if self._parsed is None else portable_keys(self._parsed)

    @cached_property
    def _copies(self) -> tuple[Groups, NDArray[np.bool_]]:
        return find_copies(self._keys, self.codes, self._parsed, self.named_groups)

    def checked(self, validation: "Validation | None" = None) -> Self:
        """The real rows, with all their leak groups. Parts of them need no check of their own.

        If X is parsed, serial numbers and the names of entities are set aside as IDs.
        """
        from steelyard.validation import identifiers
        from steelyard.validation.leaks import check_leaks

        if self.known_groups is not None or self._parsed is None:
            return self
        is_ours = self._parsed is self.X and self.encoded is None
        ids = self.identifiers if self._parsed is self.X else id_columns(self.X, self._parsed)
        serials = find_serials(self._parsed, self.codes) if self.encoded is None else []
        parsed = set_aside(self._parsed, serials)
        keys = portable_keys(parsed) if serials or self._keys is None else self._keys
        known = bool(validation and validation.known_entities)
        numbers = identifiers.as_numbers(ids) | serial_values(self._parsed, serials)
        check = check_leaks(
            parsed, keys, self.codes, self.named_groups, numbers, known, self.written_ids or ids
        )
        if serials:
            check.leaks.insert(0, identifiers.serial_leak(serials, is_ours))
        for message in check.notes:
            note(message)
        real = replace(self, X=parsed if is_ours else self.X, known_groups=check.groups)
        if check.interpolated.any():
            real = real.take(np.flatnonzero(~check.interpolated))
        real = replace(real, check=check)
        if not is_ours or not (entities := identifiers.entities_to_set_aside(parsed, check)):
            return real
        # The sketch must hold the rows as the model will read them.
        check = replace(check, keys=portable_keys(set_aside(parsed, entities)))
        return replace(real, X=set_aside(real.X, entities), check=check, with_entities=real)

    def of_known_entities(self) -> "Examples":
        """`checked` rows as they are split and learned when the same entities will come again."""
        assert self.check is not None
        records = self.check.records[self.positions]
        return replace(self.with_entities or self, known_groups=records)

    def with_blank_serials(self, estimator: Any) -> Self:
        """`checked` rows for scoring another library's estimator, which takes X as it was given."""
        names = self.check.columns("serial_numbers") if self.check else []
        if not names or isinstance(self.X, Parsed) or is_frozen(estimator):
            return self
        return replace(self, X=with_zeros(self.X, names))

    @cached_property
    def leaky_columns(self) -> dict[str, float]:
        """Of `checked` rows: the columns that give the label away, and how surely."""
        from steelyard.validation.leaky_columns import find_leaky_columns

        if self.check is None or self._parsed is None:
            return {}
        records = self.check.records[self.positions]
        return find_leaky_columns(self._parsed, self.codes, records, self.check.entities)

    @property
    def leaks(self) -> "list[Leak]":
        """All that was found in `checked` rows, the gravest first."""
        from steelyard.validation.leaky_columns import leak_of

        return leak_of(self.leaky_columns) + (self.check.leaks if self.check else [])

    @property
    def positions(self) -> NDArray[np.intp]:
        """Of these rows in the user's input."""
        return np.flatnonzero(~self.check.interpolated) if self.check else np.arange(len(self))

    def sketch(self) -> RowSketch:
        """Rows that new data will repeat too are left out, since meeting one proves nothing."""
        keys = self.check.keys if self.check else self._keys
        assert keys is not None
        assert self._parsed is not None
        if self.check or self.known_groups is None:
            keys = keys[~(self.check.natural if self.check else self._copies[1])]
        return RowSketch.of(keys, chance_of_repeat(self._parsed, keys))

    def for_judging(self, held_out: HeldOut) -> HeldOut:
        """With positions in the user's input and, if there are times, periods as the groups."""
        groups = held_out.groups
        if self.time is not None:
            groups = periods(self.time[held_out.rows], groups)
        return replace(held_out, rows=self.positions[held_out.rows], groups=groups)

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
            identifiers={},
            written_ids={},
            check=None,
            with_entities=None,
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
        encoded = replace(self, encoded=features, known_groups=known)
        vars(encoded).update({name: it for name, it in vars(self).items() if name == "_copies"})
        return encoded

    def fit(self, estimator: Any) -> Any:
        """A clone of the estimator, fitted on these rows. A frozen one stays as it is."""
        from sklearn.base import clone

        from steelyard.validation.routing import fit_arguments

        if is_frozen(estimator):
            return estimator
        model = clone(estimator)
        if takes_parsed(model):
            return model.fit(self.without_absent_classes(), None)
        groups = self.groups if self.grouped else None
        model.fit(self.X, self.y, **fit_arguments(model, self.weights, groups, self.time))
        return model

    def without_absent_classes(self) -> Self:
        present = np.bincount(self.codes, minlength=len(self.classes)) > 0
        if present.all():
            return self
        codes = (np.cumsum(present, dtype=np.int32) - np.int32(1))[self.codes]
        return replace(self, classes=self.classes[present], codes=codes)


def takes_parsed(estimator: Any) -> bool:
    return not is_frozen(estimator) and bool(getattr(estimator, "takes_parsed", False))


def is_frozen(estimator: Any) -> bool:
    """Whether it is scikit-learn's FrozenEstimator, whose clone is itself, fitted."""
    return any(kind.__name__ == "FrozenEstimator" for kind in type(estimator).__mro__)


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
