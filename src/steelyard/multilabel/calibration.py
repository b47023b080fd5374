"""From the scorers' margins to each label's probability, by one curve that all labels share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse as sp
from scipy.special import expit

from steelyard.archive.state import Reader, State
from steelyard.metrics.confusion import Values
from steelyard.multilabel.held_out import HeldOutPairs
from steelyard.runtime.arrays import Floats, Integers

_SHARED_SPREAD = 2.0

_BIAS_SPREAD = 0.5
_SLOPE_SPREAD = 0.15
_N_CONTEXT = 2
_MOST_LABELS_SOLVED_DIRECTLY = 500


@dataclass(frozen=True, eq=False)
class LabelCalibration:
    """A logistic curve for each label, on each scorer's margin and on the row's other labels.

    Its coefficients follow the label's rarity. A label departs from that only as far as its own
    rows show, so a label of five rows gets the curve of others of its size.
    """

    slopes: Values
    """Inputs by labels: the scorers, and then the context."""

    biases: Values

    @classmethod
    def plain(cls, n_scorers: int, n_labels: int) -> Self:
        """The mean margin as a logit, for when no rows can be held out."""
        slopes = np.zeros((n_scorers + _N_CONTEXT, n_labels))
        slopes[:n_scorers] = 1 / n_scorers
        return cls(slopes, np.zeros(n_labels))

    @classmethod
    def fit(cls, inputs: Values, pairs: HeldOutPairs, sizes: Values) -> Self:
        """``inputs`` are those of the pairs, from `pair_inputs`; ``sizes`` the labels' rows."""
        from sklearn.linear_model import LogisticRegression

        n_labels, n_scorers = len(sizes), len(inputs) - _N_CONTEXT
        rarity = np.log(sizes + 1)
        rarity = (rarity - rarity.mean()) / 2
        shared = np.vstack([inputs, np.ones(inputs.shape[1])]).T
        places = np.arange(len(shared)), pairs.labels
        own = sp.csr_array((np.ones(len(shared)), places), shape=(len(shared), n_labels))
        # Each column is scaled by its prior's spread, since the penalty is the same for all.
        design = [sp.csr_array(_SHARED_SPREAD * shared)]
        design += [sp.csr_array(shared * rarity[pairs.labels, None]), _BIAS_SPREAD * own]
        design += [own * (_SLOPE_SPREAD * margins[:, None]) for margins in inputs[:n_scorers]]
        solver = "newton-cholesky" if n_labels <= _MOST_LABELS_SOLVED_DIRECTLY else "newton-cg"
        model = LogisticRegression(solver=solver, fit_intercept=False, tol=1e-6)
        model.fit(sp.hstack(design, format="csr"), pairs.truth, pairs.weights)
        common, by_rarity, rest = np.split(model.coef_[0], [len(inputs) + 1, 2 * len(inputs) + 2])
        table = _SHARED_SPREAD * common[:, None] + np.outer(by_rarity, rarity)
        table[:n_scorers] += _SLOPE_SPREAD * rest[n_labels:].reshape(n_scorers, n_labels)
        return cls(table[:-1], table[-1] + _BIAS_SPREAD * rest[:n_labels])

    def __call__(self, margins: Floats) -> Values:
        """From scorers by rows by labels, to rows by labels."""
        rows, labels = np.ogrid[: margins.shape[1], : margins.shape[2]]
        return self.of_inputs(pair_inputs(margins, margins.mean(axis=0), rows, labels), labels)

    def of_inputs(self, inputs: Values, labels: Integers) -> Values:
        logits = (inputs * self.slopes[:, labels]).sum(axis=0) + self.biases[labels]
        return np.asarray(expit(logits.clip(-30, 30)))

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Reader, n_scorers: int, n_labels: int) -> Self:
        slopes = state.array("slopes", np.float64, (n_scorers + _N_CONTEXT, n_labels))
        biases = state.array("biases", np.float64, (n_labels,))
        state.require((np.abs(np.append(slopes, biases)) < 1e6).all(), "calibration is not finite")
        return cls(slopes, biases)


def pair_inputs(margins: Floats, mean: Floats, rows: Integers, labels: Integers) -> Values:
    """For each pair: its margins, its lag behind the row's best label, and the mean's bend at 0.

    A weak margin means more in a row that no other label claims.
    """
    own = mean[rows, labels].astype(np.float64)
    context = [np.tanh((own - mean.max(axis=1)[rows]) / 2), np.logaddexp(0, own)]
    return np.concatenate([margins[:, rows, labels], context])
