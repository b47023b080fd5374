"""The classes' shares among unlabelled rows, from their mean probabilities."""

import numpy as np
from scipy import sparse as sp
from scipy.special import ndtri

from steelyard.metrics.confusion import Values, ratio
from steelyard.validation.held_out import HeldOut

_MOST_CLASSES = 1000
_WORST_CONDITION = 1e8
_REFIT_ERROR = 0.05
"""In each class's log odds, since the final model is not the one that scored held-out rows."""


def estimate_shares(
    held_out: HeldOut, probabilities: Values, means: Values, n_rows: int
) -> Values | None:
    """By ``[estimate, low, high]`` and class, at 95%. None if scores cannot tell classes apart.

    ``probabilities`` are those of a `HeldOut.summary`, and ``means`` those of the new rows. This is
    black-box shift estimation: it assumes that each class's rows score as they did when held out.
    The interval inverts a score test, and counts the noise of both sets of rows.
    """
    support = held_out.support
    known = np.flatnonzero(support)
    if not 1 < len(known) <= _MOST_CLASSES:
        return None
    cells = held_out.weights, (held_out.codes, np.arange(len(held_out)))
    class_means = sp.csr_array(cells, shape=(len(support), len(held_out)))[known]
    mixing = class_means @ probabilities[:, known]
    if not np.linalg.cond(mixing) < _WORST_CONDITION:
        return None
    # Unmixed, a row's probabilities have a mean of 1 for its own class and 0 for the others.
    unmixing = np.linalg.inv(mixing)
    raw = means[known] @ unmixing
    squares = class_means @ (probabilities[:, known] @ unmixing) ** 2
    own, others = squares.diagonal(), 1 - np.eye(len(known))
    mix = others * np.maximum(raw, 1 / n_rows)[:, None]
    mix /= mix.sum(axis=0)
    rest = (mix * squares).sum(axis=0)
    # One imagined row of variance 1/4, since a few held-out rows may all score alike.
    own_noise = (own - 1 + 0.25 / support[known]) / support[known]
    rest_noise = (mix**2 * squares / support[known, None]).sum(axis=0)

    refit_noise = ((_REFIT_ERROR * means[known, None] * (unmixing - raw)) ** 2).sum(axis=0)

    # At a share t the variance is (t*own + (1-t)*rest - t*t) / n + t*t*own_noise
    # + (1-t)**2 * rest_noise + refit_noise, so the ends are the roots of a quadratic.
    z2, centre = ndtri(0.975) ** 2, raw.clip(0, 1)
    a = 1 - z2 * (own_noise + rest_noise - 1 / n_rows)
    b = 2 * centre + z2 * ((own - rest) / n_rows - 2 * rest_noise)
    c = centre**2 - z2 * (rest / n_rows + rest_noise + refit_noise)
    root = np.sqrt(np.maximum(b * b - 4 * a * c, 0))
    low = np.nan_to_num(ratio(b - root, 2 * a), nan=0)
    high = np.nan_to_num(ratio(b + root, 2 * a), nan=1)
    estimate = centre / (centre.sum() or 1)
    result = np.full((3, len(support)), np.nan)
    result[:, known] = estimate, np.minimum(low, estimate), np.maximum(high, estimate)
    return result.clip(0, 1)
