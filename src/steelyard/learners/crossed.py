"""Trees on target statistics, for categories of many levels that matter alone or in pairs."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.features.parsing import parse
from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.trees import Trees
from steelyard.learners.base import Learner, by_blocks, draw_seed, mean_one
from steelyard.learners.boosted import BoostedClassifier
from steelyard.learners.members import Member
from steelyard.learners.reasons import ExplainedByParts, by_feature
from steelyard.learners.target_statistics import BASE, TargetStatistics
from steelyard.runtime.allowed import COUNT, Allowed, count_from
from steelyard.runtime.arrays import Floats, Integers, normalised_exp
from steelyard.validation.by_class import thinned
from steelyard.validation.examples import Examples

VOTE_FLOOR = 3e-3
_MOST_BOOSTED_ROWS = 50_000
_LEAST_STRENGTH = 1e-9


@dataclass(eq=False, repr=False)
class CrossedClassifier(Learner, ExplainedByParts):
    """Trees that see each category, and each pair of them, as a count and as class rates.

    They also see the margin of a linear SVM on all those levels and pairs, which sums weak
    evidence better than trees do. A training row's statistics come from other folds, which keep
    groups and copies whole, or with ``time`` from earlier rows. Numbers and terms reach the trees
    as they are. The answer is the geometric mean of a forest's and of boosted trees'.

    Parameters
    ----------
    n_estimators, min_samples_leaf : int
        Of the forest.
    n_rounds : int
        Of boosting. Fewer rounds take larger steps.
    max_pairs : int
        The pairs of categories that predict held-out rows best are kept, up to this many.
    max_rows : int, optional
        Larger classes are thinned, and weighted up, to fit on about this many rows.
    class_weight : "balanced", "sqrt" or dict, optional
    n_jobs : int
    random_state : int, optional
    """

    _own_rules: ClassVar[dict[str, Allowed]] = {
        "min_samples_leaf": COUNT,
        "n_rounds": COUNT,
        "max_pairs": count_from(0),
    }

    n_estimators: int = 100
    _: KW_ONLY
    min_samples_leaf: int = 8
    n_rounds: int = 120
    max_pairs: int = 40
    max_rows: int | None = 200_000
    class_weight: Any = None
    n_jobs: int | None = -1
    random_state: Any = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """With ``time``, a row's statistics come only from earlier rows."""
        return super().fit(Examples.of(X, y, sample_weight, groups, time, self), None)

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        given = np.ones(len(examples)) if examples.weights is None else mean_one(examples.weights)
        weights, counted = self._weigh(examples, self.class_weight), np.flatnonzero(given)
        kept, factors = thinned(examples.codes[counted], self.max_rows or len(counted), rng)
        rows = counted[kept]
        part = replace(examples.take(rows), weights=mean_one(given[rows] * factors))
        self.statistics_, held_out = TargetStatistics.learn(part, self.max_pairs, rng)
        features = self._beside_numbers(part.features, held_out)
        part = replace(part, X=parse(features), encoded=features, weights=weights[rows] * factors)
        forest = ForestClassifier(
            self.n_estimators,
            criterion="entropy",
            min_samples_leaf=self.min_samples_leaf,
            n_jobs=self.n_jobs,
            random_state=draw_seed(rng),
        )
        boosted = BoostedClassifier(
            self.n_rounds,
            learning_rate=min(6 / self.n_rounds, 0.3),
            num_leaves=16,
            min_child_samples=20,
            max_features=0.33,
            max_rows=_MOST_BOOSTED_ROWS,
            n_jobs=self.n_jobs,
            random_state=draw_seed(rng),
        )
        self.forest_, self.boosted_ = (it.fit(part, None).trees_ for it in (forest, boosted))

    @property
    def _numbers(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.encoder_.levels == 0)

    def _beside_numbers(self, features: Features, statistics: Floats) -> Features:
        dense = np.hstack([statistics, features.dense[:, self._numbers]])
        return Features(dense, np.zeros(dense.shape[1], np.int32), features.sparse, features.terms)

    def _derived(self, features: Features) -> Features:
        """What the trees split on."""
        return self._beside_numbers(features, self.statistics_(features.dense))

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        def judge(rows: slice) -> Floats:
            derived = self._derived(features.part(rows))
            votes = self.forest_.totals(derived, 1) / len(self.forest_)
            logits = np.log(votes + VOTE_FLOOR) + self.boosted_.totals(derived, 1)
            return normalised_exp(logits / 2)

        width = self.statistics_.n_columns + len(self._numbers) + len(self.classes_)
        return by_blocks(judge, len(features), width, self.n_jobs)

    def _parts(self) -> list[tuple[float, Trees | Member]]:
        return [(1.0, self.forest_), (1.0, self.boosted_)]

    def feature_gains(self) -> NDArray[np.float64]:
        statistics = self.statistics_
        moved = statistics.values[:-1, 0] * statistics.strengths(np.arange(len(statistics.keys)))
        strengths = np.bincount(statistics.keys // BASE**2, moved, len(statistics.crosses))
        gains = self._credited(sp.csr_array(super().feature_gains()[None]), strengths[None])
        return np.asarray(gains.toarray()[0])

    def class_effects(self, code: int) -> NDArray[np.float64]:
        """A category has no higher values, so it has no effect."""
        effects = np.zeros(self.encoder_.n_features)
        effects[self._plain] = super().class_effects(code)[self.statistics_.n_columns :]
        return effects

    def contributions(self, features: Features, codes: Integers) -> sp.csr_array:
        strengths = self.statistics_.strengths(self.statistics_.places(features.dense).T)
        return self._credited(super().contributions(self._derived(features), codes), strengths)

    @property
    def _plain(self) -> NDArray[np.intp]:
        """The features that reach the trees as they are."""
        terms = np.arange(len(self.encoder_.levels), self.encoder_.n_features)
        return np.append(self._numbers, terms)

    def _credited(self, table: sp.csr_array, strengths: NDArray[Any]) -> sp.csr_array:
        """From rows by the trees' features to rows by ours.

        The crosses share the margins' credit by their strengths, and a pair's two categories
        share its credit equally.
        """
        statistics, n_features = self.statistics_, self.encoder_.n_features
        sources, width = statistics.sources, statistics.n_columns
        shares = strengths + _LEAST_STRENGTH
        shares /= shares.sum(axis=1, keepdims=True)
        by_cross = by_feature(table[:, : len(sources)], sources, len(statistics.crosses)).toarray()
        by_cross += table[:, len(sources) : width].sum(axis=1)[:, None] * shares
        first, second = (by_feature(by_cross / 2, it, n_features) for it in statistics.crosses.T)
        return first + second + by_feature(table[:, width:], self._plain, n_features)

    def fitted_state(self) -> State:
        return super().fitted_state() | {
            "statistics": self.statistics_.to_state(),
            "forest": self.forest_.to_state(),
            "boosted": self.boosted_.to_state(),
        }

    def restore(self, state: Reader) -> None:
        super().restore(state)
        levels = self.encoder_.levels
        self.statistics_ = TargetStatistics.from_state(state.section("statistics"), levels)
        width = self.statistics_.n_columns + self.encoder_.n_features - np.count_nonzero(levels)
        self.forest_, self.boosted_ = (
            Trees.from_state(state.section(name), int(width), len(self.classes_))
            for name in ("forest", "boosted")
        )
