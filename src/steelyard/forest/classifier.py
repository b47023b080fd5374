"""The random forest, as a scikit-learn classifier."""

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp
from sklearn.utils import check_random_state

from steelyard.archive.state import Reader, State
from steelyard.base.classifier import unchanged_on_failure
from steelyard.base.explaining import ExplainingClassifier, Reason
from steelyard.features.blocks import Features
from steelyard.features.encoder import Encoder
from steelyard.forest import importance, out_of_bag
from steelyard.forest.growing.bags import drawn_rows, with_bag
from steelyard.forest.growing.draws import Bag
from steelyard.forest.paths import decision_path
from steelyard.forest.settings import Settings
from steelyard.forest.training import ForestTrainer
from steelyard.forest.tree_shap import TreeShap
from steelyard.forest.trees import Trees
from steelyard.runtime import progress
from steelyard.runtime.allowed import COUNT, check_allowed
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.sampling.balance import balance_of
from steelyard.validation.examples import Examples

if TYPE_CHECKING:
    from steelyard.forest.single_tree import ForestTree

_OOB_RESULTS = ("oob_decision_function_", "oob_score_", "_oob_losses")


@dataclass(eq=False, repr=False)
class ForestClassifier(ExplainingClassifier):
    """A random forest for tables, sparse matrices and texts, with honest out-of-bag estimates.

    Parameters
    ----------
    n_estimators : int
        How many trees.
    criterion : "gini", "entropy" or "log_loss"
        The last two are the same.
    max_depth : int, optional
    min_samples_split, min_samples_leaf : int or float
        The fewest distinct rows in a node that splits, and in a leaf; or a fraction of all rows.
    min_weight_fraction_leaf : float
        The least share of a tree's weight in a leaf.
    max_features : "sqrt", "log2", int, float or None
        Features drawn at each node. Columns and the terms of texts are drawn separately, and
        sparse columns that are empty do not count.
    max_leaf_nodes : int, optional
        Splits are taken best first, until a tree has this many leaves.
    min_impurity_decrease : float
        The least impurity that a split must remove, per unit of the tree's weight.
    ccp_alpha : float
        The cost of a leaf in minimal cost-complexity pruning.
    monotonic_cst : array or dict, optional
        Per input column, 1 if the probability of the second class may only rise with it, -1 if it
        may only fall, and else 0. A dict names columns. For two classes and columns of numbers.
    bootstrap : bool
        Whether each tree holds a third of each class out, and draws from the rest.
    max_samples : int or float, optional
        About how many draws each tree makes, or that as a fraction of the rows.
    class_weight : "balanced", "balanced_subsample" or dict, optional
        Chances of being drawn. "balanced_subsample" draws evenly, and then weights each tree's
        rows, which does much less for the recall of full-depth trees.
    sampler : a sampler such as ``ARSABM()``, optional
        Balances the rows of each tree, after that tree's out-of-bag rows have been set aside.
    oob_score : bool or callable
        Whether to score each row by the trees that held it out. A callable takes true and
        predicted labels, and replaces accuracy. The trees are the same either way.
    oob_importance : bool
        Whether to measure what each feature is worth to each class on held-out rows.
    warm_start : bool
        Whether ``fit`` keeps the trees that there are, and adds to them.
    n_jobs : int
        Threads; -1 for every core. The result does not depend on it.
    random_state : int, optional
    verbose : int
        Above 0, progress is written to standard error.

    Attributes
    ----------
    oob_decision_function_ : array of rows by classes
        With ``oob_score``. NaN for the rows of a class that has one row or one group.
    oob_score_ : float
    oob_importances_ : array of classes by input columns
        With ``oob_importance``: the probability of its own class that a held-out row loses when
        that column's value is taken from another row.
    feature_importances_ : array of input columns
        Shares of the impurity removed. They flatter columns of many values, as in any forest.
    trained_sizes_, balance_
        The size of each class after sampling and weighting, and the balance of those sizes.
    estimators_ : list
        Each tree as a read-only scikit-learn decision tree, which predicts positions in
        ``classes_``. ``estimator_`` is an unfitted tree with the forest's parameters.
    estimators_samples_ : list of arrays
        The rows that each tree drew. Absent with a sampler, and from a loaded model.
    trees_ : steelyard.forest.trees.Trees
    """

    _trainer_type = ForestTrainer

    n_estimators: int = 250
    _: KW_ONLY
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: str | float | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    bootstrap: bool = True
    max_samples: float | None = None
    class_weight: Any = None
    sampler: Any = None
    oob_score: bool | Callable[..., float] = False
    oob_importance: bool = False
    warm_start: bool = False
    n_jobs: int | None = -1
    random_state: Any = None
    verbose: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the trees. Identical rows, and rows of one of ``groups``, leave the bag together."""
        shown = progress.shown_by(_print_progress) if self.verbose else nullcontext()
        with unchanged_on_failure(self), shown:
            if self.warm_start and hasattr(self, "trees_"):
                X = self.encoder_.parse(X)
            self._fit(Examples.of(X, y, sample_weight, groups, estimator=self))
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Rows by classes: the mean over the trees of the class shares in each row's leaf."""
        features = self._encode(X)
        totals = self.trees_.totals(features, self.n_jobs)
        totals /= len(self.trees_)
        return totals

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        features = self._encode(X)
        return self.classes_.take(self.trees_.greatest(features, self.n_jobs))

    @property
    def predicts_likeliest(self) -> bool:
        return type(self).predict is ForestClassifier.predict

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Rows by trees: the number of the leaf that each row reaches."""
        features = self._encode(X)
        return self.trees_.leaves(features, self.n_jobs)

    def decision_path(self, X: Any) -> tuple[sp.csr_array, NDArray[np.int64]]:
        """Rows by the nodes of all trees, 1 where the row passes; and where each tree starts."""
        leaves = self.apply(X)
        return decision_path(self.trees_, leaves), self.trees_.packed.node_starts.copy()

    def settings(self) -> Settings:
        """The checked parameters that decide how each tree grows."""
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    def adopt(
        self, trees: Trees, classes: NDArray[Any], encoder: Encoder, trained_sizes: NDArray[Any]
    ) -> Self:
        """Become the forest of trees that were grown elsewhere, by `ForestTrainer`."""
        self._describe_input(classes, encoder)
        self.trees_, self.trained_sizes_ = trees, trained_sizes
        return self

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def n_outputs_(self) -> int:
        self._fitted_encoder()
        return 1

    @property
    def estimator_(self) -> Any:
        from steelyard.forest.single_tree import tree_template

        self._fitted_encoder()
        return tree_template(self.settings())

    @property
    def estimators_(self) -> "list[ForestTree]":
        # Imported here, since scikit-learn's trees are slow to import.
        from steelyard.forest.single_tree import ForestTree

        parameters, forest = self.estimator_.get_params(), copy.copy(self)
        return [ForestTree.of(forest, number, parameters) for number in range(len(self.trees_))]

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        self._fitted_encoder()
        bags = getattr(self, "_bags", [])
        if sum(len(numbers) for _, numbers in bags) < len(self.trees_):
            raise AttributeError(
                "estimators_samples_ is known only for trees grown by fit without a sampler, "
                "and is not saved in a model file."
            )
        return [rows for bag, numbers in bags for rows in drawn_rows(bag, numbers)]

    @property
    def balance_(self) -> float:
        return balance_of(self.trained_sizes_)

    @property
    def oob_importances_(self) -> NDArray[np.float64]:
        return np.array([self._by_column(losses.toarray()) for losses in self._oob_losses])

    def top_oob_features(self, top: int = 20, label: Any = None) -> list[Reason]:
        """The features worth most on held-out rows: to one class, or to all on average."""
        if not hasattr(self, "_oob_losses"):
            raise InputError("Fit the forest with oob_importance=True to have these importances.")
        losses = self._oob_losses if label is None else self._oob_losses[self._codes_of([label])]
        return self._strongest(losses.mean(axis=0), top)

    def feature_gains(self) -> NDArray[np.float64]:
        return importance.split_gains(self.trees_)

    def class_effects(self, code: int) -> NDArray[np.float64]:
        return importance.rising_effects(self.trees_, code) / len(self.trees_)

    def contributions(self, features: Features, codes: Integers) -> sp.csr_array:
        found = importance.contributions(self.trees_, features, codes, self.n_jobs)
        return found / len(self.trees_)

    def _tree_shap(self) -> TreeShap:
        return TreeShap(self.trees_)

    def _fit(self, examples: Examples) -> None:
        settings = self.settings()
        check_allowed({"n_estimators": self.n_estimators}, {"n_estimators": COUNT})
        if (self.oob_score or self.oob_importance) and not settings.bootstrap:
            raise InputError("Out-of-bag estimates need bootstrap=True, which holds rows out.")
        earlier = getattr(self, "trees_", None) if self.warm_start else None
        examples = self._begin_fit(examples) if earlier is None else self._resume_fit(examples)
        if earlier is None or not hasattr(self, "_seed"):
            self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        trainer = self._trainer_type(
            examples.features,
            examples.codes,
            self.classes_,
            settings.for_features(self.encoder_, len(self.classes_)),
            self._seed,
            lambda: examples.groups,
            examples.weights,
            self.n_jobs,
        )
        n_earlier = 0 if earlier is None else len(earlier)
        if n_earlier < self.n_estimators:
            numbers = range(n_earlier, self.n_estimators)
            trees = trainer.grow(numbers)
            kept = getattr(self, "_bags", []) if n_earlier else []
            self._bags: list[tuple[Bag, range]] = with_bag(kept, trainer.bag, numbers)
            self.trees_ = trees if earlier is None else Trees.join([earlier, trees])
            self.trained_sizes_ = trainer.trained_sizes

        # Trees that a warm start kept may vote out of bag only if they held out the same rows.
        origin = out_of_bag.origin(examples, trainer) if self.warm_start else None
        if earlier is None or origin != getattr(self, "_origin", None):
            self._origin, self._first_voter = origin, n_earlier
        for name in _OOB_RESULTS:
            self.__dict__.pop(name, None)
        if self.oob_score or self.oob_importance:
            self._measure_out_of_bag(trainer)

    def _resume_fit(self, examples: Examples) -> Examples:
        """The trees that are kept go on reading columns as they were first encoded."""
        if self.n_estimators < len(self.trees_):
            raise InputError(
                f"With warm_start, n_estimators must be at least the {len(self.trees_)} trees "
                f"already grown, not {self.n_estimators}."
            )
        if not np.array_equal(examples.classes, self.classes_):
            raise InputError("With warm_start the classes must stay the same. Fit a new forest.")
        return examples.with_features(self.encoder_.transform(examples.X))

    def _measure_out_of_bag(self, trainer: ForestTrainer) -> None:
        numbers = range(self._first_voter, len(self.trees_))
        if not numbers:
            raise InputError("No tree was grown on these rows. Raise n_estimators to score them.")
        trees = Trees.join([self.trees_[n] for n in numbers]) if numbers.start else self.trees_
        if self.oob_score:
            self.oob_decision_function_, self.oob_score_ = out_of_bag.scores(
                trainer, trees, numbers, self.oob_score
            )
        if self.oob_importance:
            rows, rng = (trainer.features, trainer.codes), np.random.default_rng(self._seed)
            voters = trainer.voters(numbers)
            self._oob_losses = importance.permutation_losses(trees, *rows, voters, rng, self.n_jobs)

    def fitted_state(self) -> State:
        own = {"trees": self.trees_.to_state(), "trained_sizes": self.trained_sizes_}
        return super().fitted_state() | own

    def restore(self, state: Reader) -> None:
        super().restore(state)
        sizes = self.encoder_.n_features, len(self.classes_)
        self.trees_ = Trees.from_state(state.section("trees"), *sizes)
        self.trained_sizes_ = state.array("trained_sizes", np.float64, self.classes_.shape)
        state.require(0 < self.trained_sizes_.sum() < np.inf, "the classes must have sizes")


@contextmanager
def _print_progress(description: str, total: int | None) -> Iterator[progress.Advance]:
    counts: list[int] = []

    def advance(done: int) -> None:
        counts.append(done)
        print(f"{description}: {sum(counts)} of {total}", file=sys.stderr)

    yield advance
