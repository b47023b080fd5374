"""Linear models: logistic regression for tables, and an SVM for texts and wide sparse data."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.base.explaining import ExplainingClassifier
from steelyard.features.blocks import Features
from steelyard.learners.base import Learner, by_blocks
from steelyard.learners.linear.design import DenseDesign, SparseDesign
from steelyard.learners.linear.softmax import Softmax, fit_softmax
from steelyard.learners.reasons import by_feature
from steelyard.runtime.arrays import Integers
from steelyard.validation.examples import Examples

_NARROW = 256
_MOST_STEPS = 100


@dataclass(eq=False, repr=False)
class LinearClassifier(Learner, ExplainingClassifier):
    """A linear model that prepares its own columns.

    Numbers are scaled and their long tails compressed; categories become flags. A table gets
    logistic regression. Texts and wide sparse matrices get a linear SVM, in which each class
    leans on the terms that set it apart.

    Parameters
    ----------
    C : float
        Smaller is more regularised.
    max_rows : int, optional
        Larger classes are thinned, and weighted up, to fit on about this many rows.
    class_weight : "balanced", "sqrt" or dict, optional
        "sqrt" goes half the way to "balanced".
    n_jobs : int
    random_state : int, optional

    Attributes
    ----------
    coef_ : array of classes by the encoder's features, with one row for two classes
        The change in the logit for one unit of a feature. For a number, that is the slope at its
        median. For a category, it is the effect of the level that has the greatest.
    intercept_ : array
        With ``coef_``, it gives the logits of rows whose numbers are near their medians.
    """

    C: float = 1.0
    _: KW_ONLY
    max_rows: int | None = None
    class_weight: Any = None
    n_jobs: int | None = -1
    random_state: Any = None

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        features, codes, weights = self._thinned(examples, self.class_weight, self.max_rows, rng)
        n_classes = len(self.classes_)
        self.sparse_design_: SparseDesign | None = None
        if not is_wide_sparse(features):
            self.design_ = DenseDesign.learn(features, np.arange(features.n_features))
            matrix = self._matrix(features)
            self.softmax_ = fit_softmax(
                matrix, codes, weights, n_classes, self.C, _MOST_STEPS, 1e-6
            )
            return
        from steelyard.learners.linear.svm import fit_svm

        width = len(features.levels)
        # Together the columns weigh about as much as a row's terms do.
        self.design_ = DenseDesign.learn(features, np.arange(width)).scaled((2 * width + 2) ** -0.5)
        self.sparse_design_ = SparseDesign.learn(features, n_classes)
        matrix, costs = self._matrix(features), self.C * weights
        first_term = self.design_.n_columns if features.terms else matrix.shape[1]
        self.softmax_ = fit_svm(matrix, codes, costs, n_classes, first_term, rng, self.n_jobs)

    def _matrix(self, features: Features) -> Any:
        dense = self.design_.matrix(features)
        if self.sparse_design_ is None:
            return dense
        sparse = self.sparse_design_.matrix(features)
        return sp.hstack([sp.csr_array(dense), sparse], format="csr") if dense.size else sparse

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        def judge(rows: slice) -> NDArray[np.float64]:
            return self.softmax_(self._matrix(features.part(rows)))

        width = self.design_.n_columns + features.sparse.nnz // max(len(features), 1)
        return by_blocks(judge, len(features), width + len(self.classes_), self.n_jobs)

    @property
    def coef_(self) -> NDArray[np.float32]:
        slopes, sources = self._slopes(), self._sources()
        table = np.zeros((slopes.shape[1], self.encoder_.n_features), np.float32)
        is_shared = np.bincount(sources)[sources] > 1
        table[:, sources[~is_shared]] = slopes[~is_shared].T
        for feature in np.unique(sources[is_shared]):
            own = slopes[sources == feature]
            # A number's other column is the flag for its gaps.
            own = own if self.encoder_.levels[feature] else own[:1]
            table[:, feature] = own[np.abs(own).argmax(axis=0), np.arange(own.shape[1])]
        return table

    @property
    def intercept_(self) -> NDArray[np.float64]:
        n_numbers = len(self.design_.layout.fills)
        medians = self.design_.tangents()[0][:n_numbers]
        intercepts = _as_logits(self.softmax_.intercepts)
        return np.asarray(intercepts - medians @ self._slopes()[:n_numbers])

    def _slopes(self) -> NDArray[np.float64]:
        """Columns of the design by logits, in the units of the features."""
        gains = [self.design_.tangents()[1]]
        # A flag takes one whole step, so its slope is that of the chord.
        gains[0][len(self.design_.layout.fills) :] *= np.arcsinh(1)
        if self.sparse_design_ is not None:
            gains.append(self.sparse_design_.gains.astype(np.float64))
        return np.asarray(_as_logits(self.softmax_.coefficients) * np.concatenate(gains)[:, None])

    def feature_gains(self) -> NDArray[np.float64]:
        return self._per_feature((self.softmax_.centred_coefficients**2).sum(axis=1))

    def class_effects(self, code: int) -> NDArray[np.float64]:
        return self._per_feature(self.softmax_.centred_coefficients[:, code])

    def contributions(self, features: Features, codes: Integers) -> sp.csr_array:
        """Each value times its coefficient. A typical number, like an absent term, adds nothing."""
        table = sp.csr_array(self._matrix(features))
        entry_codes = np.repeat(codes, np.diff(table.indptr))
        table.data *= self.softmax_.centred_coefficients[table.indices, entry_codes]
        return by_feature(table, self._sources(), features.n_features)

    def _per_feature(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        return np.bincount(self._sources(), values, self.encoder_.n_features).astype(np.float64)

    def _sources(self) -> NDArray[np.int32]:
        """For each coefficient, the feature that it belongs to."""
        if self.sparse_design_ is None:
            return self.design_.sources
        terms = self.sparse_design_.chosen + len(self.encoder_.levels)
        return np.concatenate([self.design_.sources, terms])

    def fitted_state(self) -> State:
        return super().fitted_state() | {
            "design": self.design_.to_state(),
            "sparse_design": self.sparse_design_ and self.sparse_design_.to_state(),
            "softmax": self.softmax_.to_state(),
        }

    def restore(self, state: Reader) -> None:
        super().restore(state)
        self.design_ = DenseDesign.from_state(state.section("design"), self.encoder_)
        self.sparse_design_ = None
        if "sparse_design" in state:
            section = state.section("sparse_design")
            self.sparse_design_ = SparseDesign.from_state(section, self.encoder_)
        sizes = len(self._sources()), len(self.classes_)
        self.softmax_ = Softmax.from_state(state.section("softmax"), *sizes)


def _as_logits(by_class: NDArray[np.float32]) -> NDArray[np.float32]:
    """Two classes have one logit, that of the second, as in scikit-learn."""
    return np.diff(by_class) if by_class.shape[-1] == 2 else by_class


def is_wide_sparse(features: Features) -> bool:
    """Whether the sparse block is more than a table's numbers that happen to be stored so."""
    return features.terms or features.sparse.shape[1] > _NARROW
