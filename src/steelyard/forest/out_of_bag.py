"""Scores of the training rows, each by the trees that held it out."""

import hashlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from steelyard.forest.growing.draws import N_FOLDS
from steelyard.forest.training import ForestTrainer
from steelyard.forest.trees import Trees
from steelyard.runtime.errors import note, quoted
from steelyard.validation.examples import Examples


def scores(
    trainer: ForestTrainer, trees: Trees, numbers: range, metric: bool | Callable[..., float]
) -> tuple[NDArray[np.float64], float]:
    """Each row's probabilities, and their accuracy or ``metric``."""
    votes, classes = trainer.oob_votes(trees, numbers), trainer.classes
    with np.errstate(invalid="ignore"):
        votes /= votes.sum(axis=1, keepdims=True)
    scored = ~np.isnan(votes[:, 0])
    if len(left := trainer.codes[~scored]):
        names = quoted([str(label) for label in classes[np.unique(left)]], 5)
        cause = "a class's only row or group always trains"
        if len(numbers) < N_FOLDS:
            cause = f"it takes {N_FOLDS} trees to hold out every row"
        note(
            f"{len(left):,} of the rows have no out-of-bag score, since {cause}. Classes: {names}."
        )
    if not scored.any():
        return votes, np.nan
    truth, guesses = trainer.codes[scored], votes[scored].argmax(axis=1)
    if callable(metric):
        return votes, metric(classes[truth], classes[guesses])
    return votes, float(np.mean(truth == guesses))


def origin(examples: Examples, trainer: ForestTrainer) -> bytes:
    """A digest of all that decides which rows a tree holds out."""
    digest = hashlib.sha256(bytes([trainer.settings.sampler is None]))
    for part in (examples.X.row_keys(), examples.codes, trainer.oob_folds):
        digest.update(part.tobytes())
    return digest.digest()
