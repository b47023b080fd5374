"""Held-out probabilities to a ranking of likely wrong labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.validation.held_out import HeldOut

# At 0 the list fills with the right labels of small classes; at 1 errors in them are missed.
_ALLOWANCE = 0.25
_PRIOR_ROWS = 2


@dataclass(frozen=True, eq=False)
class LabelErrors:
    """What `find_label_errors` returns. Each array is in the order of ``rows``.

    Attributes
    ----------
    rows : array
        Positions in X of all the rows that could be held out, the likeliest error first.
    labels, suggested : array
        Each row's given label, and the likeliest of the other classes.
    label_probabilities, suggested_probabilities : array
        Of those two, by models that did not train on the row.
    n_suspected : int
        How many of the first rows are worth reading: the number that a model puts in another
        class as confidently as it does that class's own rows.
    """

    rows: NDArray[np.intp]
    labels: NDArray[Any]
    suggested: NDArray[Any]
    label_probabilities: NDArray[np.float64]
    suggested_probabilities: NDArray[np.float64]
    n_suspected: int


def rank_label_errors(held_out: HeldOut, classes: NDArray[Any]) -> LabelErrors:
    """The scores must be probabilities. A row that was scored several times counts once.

    A label is judged by its probability, with an allowance for a class that is small or hard,
    whose right labels get low probabilities too.
    """
    rows, first, entries = np.unique(held_out.rows, return_index=True, return_inverse=True)
    places, codes = np.arange(len(rows)), held_out.codes[first]
    shares = 1 / np.bincount(entries)[entries]
    averaging = sp.csr_array(
        (shares, (entries, np.arange(len(entries)))), shape=(len(rows), len(entries))
    )
    probabilities = averaging @ held_out.scores
    own = probabilities[places, codes]
    sizes = np.bincount(codes, minlength=len(classes))
    prior = _PRIOR_ROWS * own.sum() / max(len(own), 1)
    usual = (np.bincount(codes, own, len(classes)) + prior) / (sizes + _PRIOR_ROWS)
    probabilities[places, codes] = -1
    others = probabilities.argmax(axis=1)
    theirs = probabilities[places, others]
    support = own / np.maximum(sizes * usual, 1e-12)[codes] ** _ALLOWANCE
    order = np.lexsort((-theirs, support))
    n_suspected = np.count_nonzero(theirs > np.maximum(usual[others], 1 / 2))
    return LabelErrors(
        rows[order].astype(np.intp),
        classes[codes[order]],
        classes[others[order]],
        own[order],
        theirs[order],
        int(n_suspected),
    )
