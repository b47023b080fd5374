"""Any classifier with any sampler."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.features.parsing import parse
from steelyard.forest.tree_shap import TreeShap
from steelyard.forest.trees import Trees
from steelyard.learners.base import Learner, class_factors
from steelyard.learners.members import Member, refuse_frozen
from steelyard.learners.reasons import ExplainedByParts, member_tree_shap
from steelyard.runtime.errors import InputError
from steelyard.sampling.bounded import balance_for_learner
from steelyard.sampling.foreign import seeded_clone
from steelyard.sampling.pipeline import holds_sampler
from steelyard.validation.by_class import draw_from, rows_by_class
from steelyard.validation.examples import Examples


@dataclass(eq=False, repr=False)
class ResampledClassifier(Learner, ExplainedByParts):
    """A classifier that is trained on resampled or reweighted rows, and predicts as usual.

    New rows take the weight and the group of their parents. Their number is bounded, and class
    weights close the rest of the gap; a classifier that takes no weights gets fewer common rows.

    Parameters
    ----------
    estimator : any scikit-learn classifier
        A foreign one is given numbers, with categories as flags and texts as TF-IDF. Of a
        pipeline, the steps before the last are fitted on the real rows as they were given.
    sampler : one of ours, or any object with ``fit_resample``, optional
    class_weight : "balanced", "sqrt" or dict, optional
        Applied after the sampler.
    n_jobs : int
    random_state : int, optional
        Seeds the sampler and the estimator.
    """

    estimator: Any
    sampler: Any = None
    _: KW_ONLY
    class_weight: Any = None
    n_jobs: int | None = -1
    random_state: Any = None

    @property
    def takes_parsed(self) -> bool:
        return len(getattr(self.estimator, "steps", ())) < 2

    @property
    def estimator_(self) -> Any:
        return self.member_.model

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        if holds_sampler(self.estimator):
            raise InputError("The pipeline has a sampler. Take it out, and pass it as sampler=.")
        refuse_frozen(self.estimator)
        preparation = None if self.takes_parsed else clone(self.estimator[:-1])
        given = X
        if preparation is not None:
            X = Examples.of(preparation.fit_transform(X, y), y, sample_weight, groups)
        super().fit(X, y, sample_weight, groups)
        self._preparation = preparation
        if preparation is not None:
            self._keep_foreign_background(given, X.weights)
        return self

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        final = self.estimator.steps[-1][1] if hasattr(self.estimator, "steps") else self.estimator
        rows, self.trained_sizes_ = resampled(
            examples, self.sampler, final, rng, self.n_jobs, self.class_weight
        )
        self.member_ = Member.fit(seeded_clone(final, rng), rows)

    def _encode(self, X: Any) -> Features:
        preparation = getattr(self, "_preparation", None)
        return super()._encode(X if preparation is None else preparation.transform(X))

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        return self.member_.probabilities(features)

    def _tree_shap(self) -> TreeShap | None:
        return member_tree_shap(self.member_) if self.takes_parsed else None

    def _parts(self) -> list[tuple[float, Trees | Member]]:
        return [(1.0, self.member_)]

    def fitted_state(self) -> State:
        return super().fitted_state() | self.member_.to_state()

    def restore(self, state: Reader) -> None:
        super().restore(state)
        self.member_ = Member.from_state(state, self)


def resampled(
    examples: Examples,
    sampler: Any,
    estimator: Any,
    rng: np.random.Generator,
    n_jobs: int | None,
    class_weight: Any = None,
) -> tuple[Examples, NDArray[np.float64]]:
    """Encoded examples as the estimator is to be trained on them, and the classes' sizes."""
    features, classes = examples.features, examples.classes
    balanced = balance_for_learner(
        sampler,
        features,
        examples.codes,
        np.arange(len(examples)),
        len(classes),
        rng,
        examples.weights,
        classes=classes,
        n_jobs=n_jobs,
    )
    sources = np.concatenate([balanced.kept, balanced.parents])
    codes = examples.codes[sources]
    weights = np.ones(len(codes)) if examples.weights is None else examples.weights[sources]
    totals = np.bincount(codes, weights, len(classes))
    factors = np.asarray(balanced.shortfall)
    factors = factors * class_factors(class_weight, classes, totals * factors)
    stacked, groups = (
        features.take(balanced.kept).stacked_on([balanced.new]),
        examples.groups[sources],
    )
    rows = Examples(
        parse(stacked),
        classes,
        codes,
        None if examples.weights is None else weights,
        groups if examples.grouped or len(balanced.new) else None,
        encoded=stacked,
        known_groups=groups,
    )
    sizes = totals * factors
    if np.ptp(factors[totals > 0]) == 0:
        return rows, sizes
    if has_fit_parameter(estimator, "sample_weight"):
        scale = totals.sum() / (totals @ factors)
        return replace(rows, weights=weights * (factors * scale)[codes]), sizes
    wanted = np.ceil(
        np.bincount(codes, minlength=len(classes)) * factors / factors[totals > 0].max()
    )
    drawn = draw_from(rows_by_class(codes, len(classes)), wanted.astype(np.int64), rng)
    return rows.take(drawn), sizes
