"""Models that score every label from one design, one set of landmarks or one binning."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.features.encoder import Encoder
from steelyard.forest import importance
from steelyard.forest.trees import Trees
from steelyard.learners import boosted
from steelyard.learners.base import draw_seed, mean_one
from steelyard.learners.kernel import closeness
from steelyard.learners.lightgbm_trees import convert
from steelyard.learners.linear.classifier import is_wide_sparse
from steelyard.learners.linear.design import DenseDesign, SparseDesign, greatest
from steelyard.learners.linear.softmax import Softmax, finite_array, inverse_root
from steelyard.learners.linear.svm import fit_svm
from steelyard.learners.reasons import by_feature
from steelyard.metrics.confusion import Values
from steelyard.metrics.ranking import Ranking
from steelyard.multilabel.dense_svm import fit_dense_svm
from steelyard.multilabel.examples import rarest_labels
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import map_threads
from steelyard.validation.by_class import thinned

_BALANCING_POWER = 0.5
_LANDMARKS = 512
_PATH_STEPS = 8
_MOST_DENSE_CELLS = 30_000_000
_ROUNDS = 60
_MOST_BOOSTED_CELLS = 200_000_000
_FEWEST_BOOSTED_ROWS = 2_000
# With many labels or rows, a rare label's trees see a weighted sample of the rows that lack it.
_OTHERS_PER_ROW = 20
_OTHERS_IN_ALL = 600_000


class Training(NamedTuple):
    """Rows to fit on. Their weights average one."""

    features: Features
    truth: sp.csr_array
    weights: Values
    share: float = 1.0
    """Of all the rows. Costs are divided by it, so that a fold's margins match the final ones."""

    @property
    def label_sizes(self) -> Values:
        """Per label, its rows that have any weight."""
        return np.asarray((self.weights > 0).astype(np.float64) @ self.truth)

    def take(self, rows: Integers) -> "Training":
        share = self.share * len(rows) / len(self.weights)
        return Training(self.features.take(rows), self.truth[rows], self.weights[rows], share)

    def balanced(self) -> "Training":
        """Rows weigh more the rarer their rarest label is."""
        sizes = self.weights @ self.truth
        sizes = np.append(sizes, sizes.max()).clip(1)[rarest_labels(self.truth)]
        return self._replace(weights=mean_one(self.weights * sizes**-_BALANCING_POWER))

    def at_most(self, n_rows: int, rng: np.random.Generator) -> "Training":
        """Rows of common labels are thinned, and weighted up."""
        if len(self.weights) <= n_rows:
            return self
        rows, factors = thinned(rarest_labels(self.truth), n_rows, rng)
        return self.take(rows)._replace(weights=mean_one(self.weights[rows] * factors))


@dataclass(frozen=True)
class LinearScorer:
    """A linear SVM for each label."""

    name: ClassVar[str] = "linear SVM"
    # Noisy labels want the first and clean ones the second.
    costs: ClassVar[tuple[float, ...]] = (0.15, 1.0)
    design: DenseDesign
    sparse_design: SparseDesign | None
    svm: Softmax

    @classmethod
    def fit(cls, rows: Training, cost: float, rng: np.random.Generator, n_jobs: int | None) -> Self:
        wide, n_labels = is_wide_sparse(rows.features), rows.truth.shape[1]
        width = len(rows.features.levels) if wide else rows.features.n_features
        rows = rows.at_most(2 * _MOST_DENSE_CELLS // max(width, 1), rng).balanced()
        design = DenseDesign.learn(rows.features, np.arange(width))
        design = design.scaled(((2 if wide else 0.25) * (width + 1)) ** -0.5)
        sparse = SparseDesign.learn(rows.features, n_labels) if wide else None
        matrix = _matrix(design, sparse, rows.features)
        first_term = design.n_columns if rows.features.terms else matrix.shape[1]
        costs = cost / rows.share * rows.weights
        if not wide:
            return cls(design, None, fit_dense_svm(matrix.toarray(), rows.truth, costs, n_jobs))
        svm = fit_svm(matrix, rows.truth, costs, n_labels, first_term, rng, n_jobs)
        return cls(design, sparse, svm)

    def scores(self, features: Features) -> Floats:
        matrix = _matrix(self.design, self.sparse_design, features)
        return np.asarray(matrix @ self.svm.coefficients + self.svm.intercepts)

    def contributions(self, features: Features, labels: Integers) -> sp.csr_array:
        table = _matrix(self.design, self.sparse_design, features)
        table.data *= self.svm.coefficients[table.indices, labels.repeat(np.diff(table.indptr))]
        return by_feature(table, self._sources(len(features.levels)), features.n_features)

    def effects(self, label: int, encoder: Encoder) -> NDArray[np.float64]:
        sources, values = self._sources(len(encoder.levels)), self.svm.coefficients[:, label]
        return np.bincount(sources, values, encoder.n_features).astype(np.float64)

    def gains(self, encoder: Encoder) -> NDArray[np.float64]:
        """Squared before they are summed, since the effects of a column's levels cancel."""
        squares = np.einsum("ij,ij->i", self.svm.coefficients, self.svm.coefficients)
        sources = self._sources(len(encoder.levels))
        return np.bincount(sources, squares, encoder.n_features).astype(np.float64)

    def _sources(self, dense_width: int) -> NDArray[np.int32]:
        if self.sparse_design is None:
            return self.design.sources
        return np.concatenate([self.design.sources, self.sparse_design.chosen + dense_width])

    def to_state(self) -> State:
        return {
            "design": self.design.to_state(),
            "sparse_design": self.sparse_design and self.sparse_design.to_state(),
            "svm": self.svm.to_state(),
        }

    @classmethod
    def from_state(cls, state: Reader, encoder: Encoder, n_labels: int) -> Self:
        design, sparse = DenseDesign.from_state(state.section("design"), encoder), None
        if "sparse_design" in state:
            sparse = SparseDesign.from_state(state.section("sparse_design"), encoder)
        width = design.n_columns + (len(sparse.chosen) if sparse else 0)
        return cls(design, sparse, Softmax.from_state(state.section("svm"), width, n_labels))


@dataclass(frozen=True)
class KernelScorer:
    """An SVM for each label on closeness to shared landmark rows, in the dense columns."""

    name: ClassVar[str] = "kernel SVM"
    costs: ClassVar[tuple[float, ...]] = (0.5, 4.0)
    design: DenseDesign
    landmarks: NDArray[np.float32]
    svm: Softmax

    @classmethod
    def fit(cls, rows: Training, cost: float, rng: np.random.Generator, n_jobs: int | None) -> Self:
        features = rows.features
        width = len(features.levels) if is_wide_sparse(features) else features.n_features
        rows = rows.at_most(_MOST_DENSE_CELLS // max(width, _LANDMARKS), rng).balanced()
        design = DenseDesign.learn(rows.features, np.arange(width))
        matrix = design.matrix(rows.features)
        drawn = greatest(rows.weights / rng.exponential(size=len(matrix)), _LANDMARKS)
        scale = float(np.sqrt(0.5 / max(matrix[drawn].var(axis=0).sum(), 1e-9)))
        landmarks = matrix[drawn] * scale
        basis = inverse_root(closeness(landmarks, landmarks), 1e-3).astype(np.float32)
        embedded = closeness(matrix * scale, landmarks) @ basis
        svm = fit_dense_svm(embedded, rows.truth, cost / rows.share * rows.weights, n_jobs)
        svm = Softmax(basis @ svm.coefficients, svm.intercepts)
        return cls(design.scaled(scale), landmarks, svm)

    def scores(self, features: Features) -> Floats:
        # In double precision, since the order of BLAS's sums depends on the size of the batch.
        near = closeness(self.design.matrix(features).astype(np.float64), self.landmarks)
        return np.asarray(near.astype(np.float64) @ self.svm.coefficients + self.svm.intercepts)

    def contributions(self, features: Features, labels: Integers) -> sp.csr_array:
        """The slopes, summed along the line from the typical row to each row."""
        matrix, pulls = self.design.matrix(features), self.svm.coefficients.T[labels]
        slopes = np.zeros_like(matrix)
        for place in (np.arange(_PATH_STEPS, dtype=np.float32) + 0.5) / _PATH_STEPS:
            forces = 2 / _PATH_STEPS * closeness(place * matrix, self.landmarks) * pulls
            slopes += forces @ self.landmarks - forces.sum(axis=1, keepdims=True) * place * matrix
        return by_feature(slopes * matrix, self.design.sources, features.n_features)

    def to_state(self) -> State:
        design, svm = self.design.to_state(), self.svm.to_state()
        return {"design": design, "landmarks": self.landmarks, "svm": svm}

    @classmethod
    def from_state(cls, state: Reader, encoder: Encoder, n_labels: int) -> Self:
        design = DenseDesign.from_state(state.section("design"), encoder)
        landmarks = finite_array(state, "landmarks", (None, design.n_columns))
        svm = Softmax.from_state(state.section("svm"), len(landmarks), n_labels)
        return cls(design, landmarks, svm)


@dataclass(frozen=True)
class BoostedScorer:
    """Boosted trees for each label, on rows that are binned once."""

    name: ClassVar[str] = "boosted trees"
    costs: ClassVar[tuple[float, ...]] = (1.0,)
    trees: list[Trees]

    @classmethod
    def fit(cls, rows: Training, cost: float, rng: np.random.Generator, n_jobs: int | None) -> Self:
        lightgbm = boosted.import_lightgbm()
        rows = rows.at_most(_boosted_rows(rows.features, rows.truth.shape[1]), rng).balanced()
        features, by_label = rows.features, rows.truth.tocsc()
        parameters = boosted.FIXED | {
            "objective": "binary",
            "lambda_l2": rows.share / cost,
            "learning_rate": 0.15,
            "min_data_in_leaf": 5,
            "feature_fraction_bynode": 0.5,
            "feature_pre_filter": False,
            "max_bin": 63,
            "num_threads": 1,
            "seed": draw_seed(rng),
        }
        matrix = boosted.table_of(features, np.arange(features.sparse.shape[1]))
        categories = np.flatnonzero(features.levels).tolist()
        binned = lightgbm.Dataset(
            matrix, np.zeros(len(features)), categorical_feature=categories, params=parameters
        ).construct()

        draws = rng.random(len(features))
        fewest = max(_OTHERS_IN_ALL // by_label.shape[1], _FEWEST_BOOSTED_ROWS)

        def grow(label: int) -> Trees:
            truth = by_label[:, [label]].toarray().ravel() > 0
            wanted = max(_OTHERS_PER_ROW * truth.sum(), fewest)
            chances = np.where(truth, 1, min(wanted / max((~truth).sum(), 1), 1))
            kept = np.flatnonzero(draws < chances)
            own = binned.subset(kept).construct()
            own.set_label(truth[kept].astype(np.float32))
            own.set_weight((rows.weights / chances)[kept])
            leaves = {"num_leaves": int(np.clip(len(kept) ** 0.5 / 5, 8, 63))}
            booster = lightgbm.Booster(parameters | leaves, own)
            for _ in range(_ROUNDS):
                booster.update()
            return convert(booster, np.arange(features.n_features), features.n_features, 2)

        return cls(map_threads(grow, range(by_label.shape[1]), n_jobs))

    def scores(self, features: Features) -> Floats:
        logits = [np.diff(trees.totals(features, 1)) for trees in self.trees]
        # A label that no training row had starts from a logit of about -35.
        return np.asarray(np.hstack(logits).clip(-12, 12))

    def contributions(self, features: Features, labels: Integers) -> sp.csr_array:
        order = np.argsort(labels, kind="stable")
        parts = [
            importance.contributions(
                self.trees[labels[rows[0]]], features.take(rows), np.ones(len(rows), np.int32), 1
            )
            for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        ]
        return sp.vstack(parts, format="csr")[np.argsort(order)]

    def to_state(self) -> State:
        return {"trees": [trees.to_state() for trees in self.trees]}

    @classmethod
    def from_state(cls, state: Reader, encoder: Encoder, n_labels: int) -> Self:
        saved = state.sections("trees")
        state.require(len(saved) == n_labels, "each label needs trees")
        return cls([Trees.from_state(each, encoder.n_features, 2) for each in saved])


Scorer = LinearScorer | KernelScorer | BoostedScorer
SCORERS: dict[str, type[Scorer]] = {
    kind.name: kind for kind in (LinearScorer, KernelScorer, BoostedScorer)
}


def scorers_for(features: Features, n_labels: int) -> list[type[Scorer]]:
    """The linear model comes first. Trees are left out where their work would be too great."""
    if is_wide_sparse(features):
        return [LinearScorer, KernelScorer] if len(features.levels) else [LinearScorer]
    only_vectors = sum(features.vectors) == features.n_features
    if only_vectors or _boosted_rows(features, n_labels) < min(len(features), _FEWEST_BOOSTED_ROWS):
        return [LinearScorer, KernelScorer]
    return [LinearScorer, KernelScorer, BoostedScorer]


def margins_of(scorers: list[Scorer], features: Features) -> Floats:
    """Scorers by rows by labels."""
    return np.stack([scorer.scores(features) for scorer in scorers])


def best_cost(
    kind: type[Scorer],
    train: Training,
    test: Training,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[float, Scorer]:
    """The cost with the best mean average precision on the test rows, and its fitted scorer."""
    fitted = [(cost, kind.fit(train, cost, rng, n_jobs)) for cost in kind.costs]
    width = test.truth.shape[1] + _LANDMARKS
    if len(fitted) == 1 or not test.truth.nnz:
        return fitted[0]
    test = test.at_most(_MOST_DENSE_CELLS // width, rng)
    by_label = test.truth.toarray().T

    def merit(pair: tuple[float, Scorer]) -> float:
        return sum(
            Ranking.of(scores, own, test.weights, 1).average_precision
            for scores, own in zip(pair[1].scores(test.features).T, by_label, strict=True)
            if own.any()
        )

    return max(fitted, key=merit)


def holds_counts(features: Features) -> bool:
    """Whether a table is many mostly empty counts or flags, such as a bag of words."""
    if features.sparse.shape[1] or len(features.levels) <= 256 or features.levels.max() > 2:
        return False
    dense = features.dense
    return bool((dense >= 0).all() and np.count_nonzero(dense) < 0.2 * dense.size)


def as_terms(features: Features) -> Features:
    """The dense block as terms. Features keep their numbers."""
    sparse = sp.csr_array(features.dense).astype(np.float32)
    sparse.data = np.nan_to_num(sparse.data)
    dense, levels = features.dense[:, :0], features.levels[:0]
    return replace(features, dense=dense, levels=levels, sparse=sparse, terms=True, vectors=())


def _boosted_rows(features: Features, n_labels: int) -> int:
    return _MOST_BOOSTED_CELLS // (n_labels * max(features.n_features, 20))


def _matrix(design: DenseDesign, sparse: SparseDesign | None, features: Features) -> Any:
    if sparse and not design.n_columns:
        return sparse.matrix(features)
    dense = sp.csr_array(design.matrix(features))
    return sp.hstack([dense, sparse.matrix(features)], format="csr") if sparse else dense
