"""Weighted geometric means of probabilities, in one pass over each row."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.arrays import Array, Floats
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.threads import CELLS_IN_CACHE, blocks


def log_pool(
    scores: Floats | Sequence[Floats],
    weights: Floats,
    floors: Floats | Sequence[float],
    biases: Floats,
) -> NDArray[np.float64]:
    """``softmax(sum(weight * log(each + floor) for each of the scores) + biases)``."""
    pooled, step = np.empty(scores[0].shape), CELLS_IN_CACHE // len(biases) + 1
    if (len(weights), len(floors), len(biases)) != (len(scores), len(scores), pooled.shape[1]):
        raise ValueError("Each set of scores needs a weight and a floor, and each class a bias.")
    if len(pooled) > step:
        for rows in blocks(len(pooled), step):
            pooled[rows] = log_pool([each[rows] for each in scores], weights, floors, biases)
        return pooled
    logs = np.array(scores, np.float64, order="C")
    constants = np.concatenate([floors, weights, biases], dtype=np.float64)
    _lift(logs, constants)
    _pool(np.log(logs, logs), constants, pooled)
    return pooled


@lean_kernel
def _lift(scores: Array, floors: Array) -> None:
    for term in range(len(scores)):
        for row in range(scores.shape[1]):
            for code in range(scores.shape[2]):
                scores[term, row, code] += floors[term]


@lean_kernel
def _pool(logs: Array, constants: Array, out: Array) -> None:
    weights, biases = constants[len(logs) : 2 * len(logs)], constants[2 * len(logs) :]
    for row in range(len(out)):
        for code in range(len(biases)):
            total = biases[code]
            for term in range(len(weights)):
                total += weights[term] * logs[term, row, code]
            out[row, code] = total
        softmax_in_place(out[row])


def softmax_rows(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    """In place. On one row it takes a quarter of the time that NumPy does."""
    _softmax_rows(logits)
    return logits


@lean_kernel
def _softmax_rows(logits: Array) -> None:
    for row in range(len(logits)):
        softmax_in_place(logits[row])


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
