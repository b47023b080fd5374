"""The kernel that deals groups of rows to folds."""

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.jit import kernel


@kernel
def place_groups(
    order: NDArray[np.int64],
    starts: NDArray[np.int64],
    classes: NDArray[np.int64],
    parts: NDArray[np.float64],
    shares: NDArray[np.float64],
    held: NDArray[np.float64],
    folds: NDArray[np.int32],
) -> None:
    """Put each group where it adds least to the squared excess of its classes over their shares.

    ``starts``, ``classes`` and ``parts`` are a CSR matrix of the part of each class that is in
    each group. ``held`` is the part of each class in each fold, and a last row counts groups.
    """
    for group in order:
        best, least, fewest = 0, np.inf, np.inf
        for fold in range(len(shares)):
            excess = 0.0
            for entry in range(starts[group], starts[group + 1]):
                part = parts[entry]
                excess += part * (held[classes[entry], fold] + part / 2) / shares[fold]
            size = held[-1, fold] / shares[fold]
            tied = least * (1 - 1e-10) <= excess <= least * (1 + 1e-10)
            if size < fewest if tied else excess < least:
                best, least, fewest = fold, excess, size
        folds[group] = best
        held[-1, best] += 1
        for entry in range(starts[group], starts[group + 1]):
            held[classes[entry], best] += parts[entry]
