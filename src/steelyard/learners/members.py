"""Any classifier, ours or foreign, as a part of one of ours."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import InputTags, get_tags

from steelyard.archive.state import Reader, State
from steelyard.base.classifier import Classifier
from steelyard.features.blocks import Features
from steelyard.features.numeric import NumericLayout
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.validation.examples import Examples, is_frozen, takes_parsed
from steelyard.validation.scoring import class_scores, over_all


@dataclass(frozen=True)
class Member:
    """A fitted classifier that takes its owner's Features, and answers for its owner's classes."""

    model: Any
    classes: NDArray[Any]
    layout: NumericLayout | None = None
    """How a foreign model is given plain numbers."""

    @classmethod
    def fit(cls, estimator: Any, examples: Examples) -> Self:
        """Fit a clone. The examples must be encoded."""
        refuse_frozen(estimator)
        if takes_parsed(estimator):
            return cls(examples.fit(estimator), examples.classes)
        if not hasattr(estimator, "fit"):
            raise InputError(f"{estimator!r:.60} is not a scikit-learn classifier.")
        tags = (
            get_tags(estimator).input_tags
            if hasattr(estimator, "__sklearn_tags__")
            else InputTags()
        )
        features = examples.features
        layout = NumericLayout.learn(features, not tags.allow_nan, tags.sparse)
        plain = replace(
            examples, X=layout.matrix(features), encoded=None, known_groups=examples.groups
        )
        return cls(plain.fit(estimator), examples.classes, layout)

    def probabilities(self, features: Features) -> NDArray[np.float64]:
        X = features if self.layout is None else self.layout.matrix(features)
        return over_all(class_scores(self.model, X), self.model.classes_, self.classes)

    def margins(self, features: Features) -> NDArray[np.float64]:
        """The model's ``decision_function``."""
        if isinstance(self.model, OnFeatures):
            return self.model.member.margins(features_among(features, self.model.features))
        if len(self.model.classes_) < len(self.classes):
            raise InputError(
                "A member never met some class, so it has no margin. Use predict_proba."
            )
        X = features if self.layout is None else self.layout.matrix(features)
        return np.asarray(self.model.decision_function(X), np.float64)

    @property
    def innermost(self) -> "Member":
        return self.model.member if isinstance(self.model, OnFeatures) else self

    def to_state(self) -> State:
        if isinstance(self.model, OnFeatures):
            raise InputError(
                "Bagging that draws features can be saved only with the default tree. Leave out "
                "estimator, or max_features and bootstrap_features."
            )
        return {"model": self.model}

    @classmethod
    def from_state(cls, state: Reader, owner: Classifier) -> Self:
        model = state.model("model", Classifier)
        same_input = np.array_equal(model.encoder_.levels, owner.encoder_.levels)
        same_input &= model.encoder_.n_features == owner.encoder_.n_features
        known = set(model.classes_.tolist()) <= set(owner.classes_.tolist())
        state.require(same_input and known, "a member must suit the model that holds it")
        return cls(model, owner.classes_)


@dataclass(frozen=True)
class OnFeatures:
    """A member that sees only some features, as the model of a member that is given all."""

    member: Member
    features: Integers

    @property
    def classes_(self) -> NDArray[Any]:
        return self.member.classes

    def predict_proba(self, features: Features) -> NDArray[np.float64]:
        return self.member.probabilities(features_among(features, self.features))


def refuse_frozen(estimator: Any) -> None:
    """It would ignore the rows drawn for it, and be given columns in another encoding."""
    if is_frozen(estimator):
        raise InputError(
            "A FrozenEstimator is never refitted, so it cannot be a part of a model that resamples "
            "or encodes its rows. Pass the estimator itself, or tune it with TunedClassifier."
        )
    if hasattr(estimator, "steps"):
        refuse_frozen(estimator.steps[-1][1])


def features_among(features: Features, chosen: Integers) -> Features:
    width = len(features.levels)
    dense, sparse = chosen[chosen < width], features.sparse[:, chosen[chosen >= width] - width]
    sparse.sort_indices()
    return Features(features.dense[:, dense], features.levels[dense], sparse, features.terms)
