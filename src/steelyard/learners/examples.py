"""Labelled rows with all that travels with them into a split, and on to any classifier."""

import inspect
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import indexable

from steelyard.data.classifier import Classifier, Weights, check_length, check_weights
from steelyard.data.features import Integers
from steelyard.data.labels import Codes, encode_labels
from steelyard.data.parsed import Parsed, parse
from steelyard.data.splits import leak_groups
from steelyard.data.times import checked_times
from steelyard.runtime.errors import InputError, note
from steelyard.sampling.containers import take_rows


@dataclass(frozen=True, eq=False)
class Examples:
    X: Any
    """Parsed, so that texts are tokenised once; for a foreign classifier, what the user gave."""

    classes: NDArray[Any]
    codes: Codes
    weights: Weights | None
    groups: NDArray[np.int32]
    """The user's groups, joined with copies."""

    grouped: bool
    """Whether the user named groups."""

    time: NDArray[Any] | None

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        estimator: Any = None,
    ) -> Self:
        classes, codes = encode_labels(y)
        if estimator is None or takes_parsed(estimator):
            X = parse(X, n_jobs=-1 if estimator is None else estimator._text_jobs())
            keys = X.row_keys()
        else:
            (X,) = indexable(X)
            keys = _foreign_keys(X)
        check_length("y", len(codes), X.shape[0] if hasattr(X, "shape") else len(X))
        return cls(
            X,
            classes,
            codes,
            check_weights(sample_weight, len(codes)),
            leak_groups(keys, codes, groups),
            groups is not None,
            None if time is None else checked_times(time, len(codes)),
        )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def y(self) -> NDArray[Any]:
        return self.classes.take(self.codes)

    @property
    def sizes(self) -> NDArray[np.float64]:
        """The rows of each class, or their weight."""
        return np.bincount(self.codes, self.weights, len(self.classes)).astype(np.float64)

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            X=self.X.take(rows) if isinstance(self.X, Parsed) else take_rows(self.X, rows),
            codes=self.codes[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=self.groups[rows],
            time=None if self.time is None else self.time[rows],
        )

    def fit(self, estimator: Any) -> Any:
        """A clone of the estimator, fitted on these rows."""
        model = clone(estimator)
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


def takes_parsed(estimator: Any) -> bool:
    return isinstance(estimator, Classifier) and getattr(estimator, "takes_parsed", True)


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
