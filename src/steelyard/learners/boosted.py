"""Gradient-boosted trees, with rows reweighted by their class or by the cost of missing them."""

from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.forest.tree_shap import TreeShap
from steelyard.forest.trees import Trees
from steelyard.learners.base import Learner, draw_seed, seeded
from steelyard.learners.lightgbm_trees import convert
from steelyard.learners.linear.design import commonest_columns, greatest
from steelyard.learners.members import Member
from steelyard.learners.reasons import ExplainedByParts
from steelyard.metrics.costs import cost_matrix
from steelyard.runtime.arrays import Integers, normalised_exp
from steelyard.runtime.errors import InputError
from steelyard.runtime.pooling import softmax_rows
from steelyard.runtime.threads import map_threads, on_new_thread, worker_count
from steelyard.validation.examples import Examples

_MOST_SPARSE_COLUMNS = 5_000
_FEW_FEATURES = 16
_CELLS_WORTH_THREADS = 2**17
FIXED = {
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
    "min_data_per_group": 10,
    # Without these, a leaf of a few rare rows takes a step so large that boosting diverges.
    "lambda_l2": 1.0,
    "max_delta_step": 3.0,
}


@dataclass(eq=False, repr=False)
class BoostedClassifier(Learner, ExplainedByParts):
    """LightGBM's gradient boosting, kept as plain trees that save without pickle.

    Of a sparse block, the 5,000 commonest columns are used.

    Parameters
    ----------
    n_estimators : int
        Rounds. With more than two classes, each grows one tree per class.
    learning_rate, num_leaves, min_child_samples : as in LightGBM
    max_features : float
        The share of the features that a split chooses among.
    max_rows : int, optional
        Larger classes are thinned, and weighted up, to fit on about this many rows.
    max_terms : int, optional
        Of those columns of texts, use only this many: the ones most tied to the classes.
    class_weight : "balanced", "sqrt" or dict, optional
    costs : {true label: {predicted label: cost}}, or such a matrix, optional
        In place of ``class_weight``: a row weighs the mean cost of mistaking it.
    n_jobs : int
    random_state : int, optional
    """

    n_estimators: int = 100
    _: KW_ONLY
    learning_rate: float = 0.1
    num_leaves: int = 31
    min_child_samples: int = 5
    max_features: float = 0.6
    max_rows: int | None = None
    max_terms: int | None = None
    class_weight: Any = None
    costs: Any = None
    n_jobs: int | None = -1
    random_state: Any = None

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        def grown() -> Trees:
            booster, sparse_columns = self._boost(examples, rng)
            width = len(examples.features.levels)
            columns = np.append(np.arange(width), sparse_columns + width)
            return convert(booster, columns, self.encoder_.n_features, len(self.classes_))

        self.trees_ = on_new_thread(grown)

    def fit_and_judge(
        self, examples: Examples, unseen: Features, stages: list[int]
    ) -> list[NDArray[np.float64]]:
        """What ``predict_proba`` would give after each count of rounds. No trees are kept."""
        examples = self._begin_fit(examples)

        def scored() -> Any:
            booster, columns = self._boost(examples, seeded(self.random_state))
            matrix = table_of(self._encode(unseen), columns)
            options = {"raw_score": True, "num_threads": worker_count(self.n_jobs)}
            steps = [
                booster.predict(matrix, start, stop - start, **options)
                for start, stop in pairwise([0, *stages])
            ]
            return np.cumsum(steps, axis=0)

        return [
            normalised_exp(logits if logits.ndim == 2 else np.outer(logits, [0, 1]))
            for logits in on_new_thread(scored)
        ]

    def keep_rounds(self, count: int) -> None:
        """Become the model that stopped after this many rounds."""
        per_round = 1 if len(self.classes_) == 2 else len(self.classes_)
        kept = range(min(count * per_round, len(self.trees_)))
        self.trees_, self.n_estimators = Trees.join([self.trees_[it] for it in kept]), count

    def _boost(self, examples: Examples, rng: np.random.Generator) -> tuple[Any, Integers]:
        lightgbm = import_lightgbm()
        features, codes, weights = self._thinned(examples, self._class_weight(), self.max_rows, rng)
        n_classes = len(self.classes_)
        columns = commonest_columns(features.sparse, _MOST_SPARSE_COLUMNS)
        if features.terms and self.max_terms and len(columns) > self.max_terms:
            from sklearn.feature_selection import chi2

            ties = np.nan_to_num(chi2(features.sparse[:, columns] > 0, codes)[0])
            columns = columns[greatest(ties, self.max_terms)]
        matrix = table_of(features, columns)
        is_large = features.dense.size + features.sparse.nnz >= _CELLS_WORTH_THREADS
        parameters = FIXED | {
            "objective": "binary" if n_classes == 2 else "multiclass",
            "num_class": 1 if n_classes == 2 else n_classes,
            "learning_rate": self.learning_rate,
            "num_leaves": self.num_leaves,
            "min_data_in_leaf": self.min_child_samples,
            # Of few features, a draw per tree can leave out the one that matters for many rounds.
            "feature_fraction" + "_bynode" * (matrix.shape[1] < _FEW_FEATURES): self.max_features,
            "max_bin": 63 if len(features) < 20_000 else 255,
            "num_threads": worker_count(self.n_jobs) if is_large else 1,
            "seed": draw_seed(rng),
        }
        categories = np.flatnonzero(features.levels).tolist()
        rows = lightgbm.Dataset(
            matrix, codes, weight=weights, categorical_feature=categories, params=parameters
        )
        booster = lightgbm.Booster(parameters, rows)
        # One round at a time through map_threads, which stops a worker on Ctrl-C.
        map_threads(lambda _: booster.update(), range(self.n_estimators), 1)
        return booster, columns

    def _class_weight(self) -> Any:
        if self.costs is None:
            return self.class_weight
        if self.class_weight is not None:
            raise InputError("Give costs or class_weight, not both.")
        return weights_for_costs(cost_matrix(self.costs, self.classes_), self.classes_)

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        return softmax_rows(self.trees_.totals(features, self.n_jobs))

    def _tree_shap(self) -> TreeShap:
        return TreeShap(self.trees_, logits=True)

    def _parts(self) -> list[tuple[float, Trees | Member]]:
        return [(1.0, self.trees_)]

    def fitted_state(self) -> State:
        return super().fitted_state() | {"trees": self.trees_.to_state()}

    def restore(self, state: Reader) -> None:
        super().restore(state)
        sizes = self.encoder_.n_features, len(self.classes_)
        self.trees_ = Trees.from_state(state.section("trees"), *sizes)


def import_lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            "Boosted trees need LightGBM, which needs an OpenMP runtime. Install one: apt install "
            "libgomp1, dnf install libgomp, apk add libgomp, or brew install libomp on macOS. "
            f"Loading it failed with: {str(error).splitlines()[0]}"
        ) from error
    return lightgbm


def weights_for_costs(costs: NDArray[np.float64], classes: NDArray[Any]) -> dict[Any, float]:
    regrets = (costs - costs.diagonal()[:, None]).clip(0).sum(axis=1)
    if not regrets.any():
        raise InputError("No mistake costs more than the right answer. Check the costs.")
    return dict(zip(classes.tolist(), regrets.tolist(), strict=True))


def table_of(features: Features, sparse_columns: Integers) -> Any:
    if not features.sparse.shape[1]:
        return features.dense
    # LightGBM needs a column, even if every one is empty.
    block = features.sparse[:, sparse_columns if len(sparse_columns) else [0]]
    return sp.csr_matrix(sp.hstack([sp.csr_array(features.dense), block], format="csr"))
