"""Discriminant analysis with heavy tails, for classes of too few rows to draw a boundary from."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.base.explaining import ExplainingClassifier
from steelyard.features.blocks import Features
from steelyard.learners.base import Learner, by_blocks
from steelyard.learners.kernel import MOST_FEATURES, relevance_of
from steelyard.learners.linear.design import DenseDesign, densified, greatest
from steelyard.learners.linear.design_rows import RowReader, flag_values, read_row, row_reader
from steelyard.learners.linear.softmax import finite_array, inverse_root
from steelyard.learners.reasons import by_feature
from steelyard.runtime.allowed import POSITIVE, Allowed
from steelyard.runtime.arrays import Array, Floats, Integers
from steelyard.runtime.jit import lean_kernel, summing_step
from steelyard.runtime.pooling import softmax_in_place
from steelyard.runtime.primitives import at
from steelyard.validation.examples import Examples

# Real columns are not Student's t, so the full likelihood would be too sure of itself.
_TEMPERING = 0.6
_NO_ROWS = -1e9


@dataclass(eq=False, repr=False)
class CentroidClassifier(Learner, ExplainingClassifier):
    """Each class as a multivariate Student's t around its mean, with one covariance for all.

    A class is only its mean, so a few rows describe it. Numbers and categories are prepared as for
    `LinearClassifier`. Only the 256 most important features are used.

    Parameters
    ----------
    degrees_of_freedom : float
        With fewer, a row far from every class is given to none with confidence. With very many,
        this is linear discriminant analysis.
    ridge : float
        Added to the variance of each scaled column.
    max_rows : int
        Larger classes are thinned, and weighted up, to fit on about this many rows.
    class_weight : "balanced", "sqrt" or dict, optional
    n_jobs : int
    random_state : int, optional
    """

    _own_rules: ClassVar[dict[str, Allowed]] = {"degrees_of_freedom": POSITIVE, "ridge": POSITIVE}

    _: KW_ONLY
    degrees_of_freedom: float = 4.0
    ridge: float = 0.02
    max_rows: int | None = 30_000
    class_weight: Any = None
    n_jobs: int | None = -1
    random_state: Any = None

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        features, codes, weights = self._thinned(examples, self.class_weight, self.max_rows, rng)
        chosen = np.arange(features.n_features)
        if len(chosen) > MOST_FEATURES:
            chosen = greatest(relevance_of(features, codes, rng, self.n_jobs), MOST_FEATURES)
        self.design_ = DenseDesign.learn(features, chosen)
        matrix, shares = self.design_.matrix(features), weights / weights.sum()
        priors = np.bincount(codes, shares, len(self.classes_))
        places, shape = (codes, np.arange(len(codes))), (len(priors), len(codes))
        means = sp.csr_array((shares / priors[codes], places), shape) @ matrix
        residuals = (matrix - means[codes]) * np.sqrt(shares)[:, None]
        self.whitening_ = inverse_root(residuals.T @ residuals, self.ridge).astype(np.float32)
        self.centroids_ = (means @ self.whitening_).astype(np.float32)
        logs = np.log(priors, out=np.full(len(priors), _NO_ROWS), where=priors > 0)
        self.intercepts_ = logs.astype(np.float32)
        self.scale_ = float(self.degrees_of_freedom)
        self.power_ = _TEMPERING * (self.design_.n_columns + self.scale_) / 2
        self._tabled = self._tables()

    def _tables(self) -> "_Tables":
        whitening, n_numbers = self.whitening_.astype(np.float64), len(self.design_.layout.fills)
        off, on = flag_values(self.design_).astype(np.float64)
        return _Tables(
            row_reader(self.design_),
            np.ascontiguousarray(whitening[:n_numbers]),
            np.ascontiguousarray(
                np.pad((on - off)[:, None] * whitening[n_numbers:], ((1, 0), (0, 0)))
            ),
            np.ascontiguousarray(self.centroids_ - off @ whitening[n_numbers:]),
            self.intercepts_.astype(np.float64),
            self.scale_,
            self.power_,
        )

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        def judge(rows: slice) -> Floats:
            chosen = densified(features.part(rows), self.design_.chosen).dense
            out, width = np.empty((len(chosen), len(self.classes_))), chosen.shape[1]
            scratch = np.empty(width, np.float32), np.empty(width, np.int64)
            point = np.empty(self.design_.n_columns)
            _predict(self._tabled, np.array(chosen, np.float64, order="C"), *scratch, point, out)
            return out

        width = self.design_.n_columns + len(self.classes_)
        return by_blocks(judge, len(features), width, self.n_jobs)

    def _directions(self) -> Floats:
        """Columns by classes: moving along one brings a row nearer to it than to the others."""
        present = self.centroids_[self.intercepts_ > _NO_ROWS]
        return np.asarray(self.whitening_ @ (self.centroids_ - present.mean(axis=0)).T)

    def feature_gains(self) -> NDArray[np.float64]:
        return self.design_.per_feature((self._directions() ** 2).sum(axis=1), self.encoder_)

    def class_effects(self, code: int) -> NDArray[np.float64]:
        return self.design_.per_feature(self._directions()[:, code], self.encoder_)

    def contributions(self, features: Features, codes: Integers) -> sp.csr_array:
        pulls = self.design_.matrix(features) * self._directions().T[codes]
        return by_feature(pulls, self.design_.sources, features.n_features)

    def fitted_state(self) -> State:
        return super().fitted_state() | {
            "design": self.design_.to_state(),
            "whitening": self.whitening_,
            "centroids": self.centroids_,
            "intercepts": self.intercepts_,
            "scale": self.scale_,
            "power": self.power_,
        }

    def restore(self, state: Reader) -> None:
        super().restore(state)
        self.design_ = DenseDesign.from_state(state.section("design"), self.encoder_)
        n_classes, width = len(self.classes_), self.design_.n_columns
        self.whitening_ = finite_array(state, "whitening", (width, width))
        self.centroids_ = finite_array(state, "centroids", (n_classes, width))
        self.intercepts_ = finite_array(state, "intercepts", (n_classes,))
        self.scale_, self.power_ = state.value("scale", float), state.value("power", float)
        state.require(
            0 < self.scale_ < np.inf and 0 < self.power_ < np.inf, "the tails are out of range"
        )
        self._tabled = self._tables()


class _Tables(NamedTuple):
    """A whitened row is a sum of one vector for each number and one for each flag that is set."""

    reader: RowReader
    by_number: Array
    by_flag: Array
    """The first row is zeros."""
    centroids: Array
    """From the point at which the numbers are zero and no flag is set."""
    intercepts: Array
    scale: float
    power: float


@lean_kernel
def _predict(
    model: _Tables, dense: Array, values: Array, flags: Array, point: Array, out: Array
) -> None:
    for row in range(len(dense)):
        n_flags = read_row(model.reader, dense[row], values, flags)
        for axis in range(len(point)):
            point[axis] = 0
        for flag in range(n_flags):
            step = model.by_flag[at(flags[flag])]
            for axis in range(len(point)):
                point[axis] += step[axis]
        for number in range(len(model.by_number)):
            step, value = model.by_number[number], values[number]
            for axis in range(len(point)):
                point[axis] += value * step[axis]
        for code in range(out.shape[1]):
            distance = _squared_distance(point, model.centroids[code])
            out[row, code] = model.intercepts[code] - model.power * np.log1p(distance / model.scale)
        softmax_in_place(out[row])


@summing_step
def _squared_distance(first: Array, second: Array) -> float:
    total = 0.0
    for axis in range(len(first)):
        total += (first[axis] - second[axis]) ** 2
    return total
