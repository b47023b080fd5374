"""Weighted geometric means of probabilities, in one pass over each row."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.arrays import Array, Floats
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.threads import CELLS_IN_CACHE


def log_pool(
    scores: Floats | Sequence[Floats],
    weights: Floats,
    floors: Floats | Sequence[float],
    biases: Floats,
) -> NDArray[np.float64]:
    """``softmax(sum(weight * log(each + floor) for each of the scores) + biases)``."""
    pooled = np.empty(scores[0].shape)
    lifts, step = np.array(floors)[:, None, None], CELLS_IN_CACHE // len(biases) + 1
    weights, biases = np.array(weights, np.float64), np.array(biases, np.float64)
    if (len(weights), len(biases)) != (len(scores), pooled.shape[1]):
        raise ValueError("Each set of scores needs a weight, and each class a bias.")
    for start in range(0, len(pooled), step):
        logs = np.array([each[start : start + step] for each in scores], np.float64, order="C")
        logs += lifts
        _pool(np.log(logs, out=logs), weights, biases, pooled[start : start + step])
    return pooled


@lean_kernel
def _pool(logs: Array, weights: Array, biases: Array, out: Array) -> None:
    for row in range(len(out)):
        for code in range(len(biases)):
            total = biases[code]
            for term in range(len(weights)):
                total += weights[term] * logs[term, row, code]
            out[row, code] = total
        softmax_in_place(out[row])


@lean_step
def softmax_in_place(logits: Array) -> None:
    top, total = logits[0], 0.0
    for code in range(len(logits)):
        top = max(top, logits[code])
    for code in range(len(logits)):
        logits[code] = np.exp(logits[code] - top)
        total += logits[code]
    for code in range(len(logits)):
        logits[code] /= total
