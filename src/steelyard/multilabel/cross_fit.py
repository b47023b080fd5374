"""The scorers, fitted on all rows and calibrated on their out-of-fold margins."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.metrics.confusion import Values
from steelyard.multilabel.calibration import LabelCalibration, pair_inputs
from steelyard.multilabel.examples import MultiLabelExamples
from steelyard.multilabel.held_out import HeldOutPairs
from steelyard.multilabel.scorers import Scorer, Training, best_cost, margins_of, scorers_for
from steelyard.runtime import progress
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.threads import blocks
from steelyard.validation.schemes import NothingToHoldOut, Validation

_FOLDS = 3
_FEWEST_TO_CALIBRATE = 10
_MOST_HELD_OUT_SCORES = 100_000_000
_CELLS_AT_ONCE = 2**22


class CrossFit(NamedTuple):
    scorers: list[Scorer]
    calibration: LabelCalibration
    held_out: HeldOutPairs


def cross_fit(
    examples: MultiLabelExamples,
    training: Training,
    validation: Validation | None,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> CrossFit:
    """``training`` holds the examples' rows as the scorers read them."""
    n_labels = training.truth.shape[1]
    kinds = scorers_for(training.features, n_labels)
    splits = _splits(examples, validation or Validation("auto"), training.weights, rng)
    scored = np.concatenate([np.empty(0, np.intp), *(test for _, test in splits)])
    margins, start = np.empty((len(kinds), len(scored), n_labels), np.float32), 0
    costs: dict[type[Scorer], float] = {}

    def fitted(kind: type[Scorer], part: Training, test: Integers) -> Scorer:
        """The first split chooses the cost."""
        if kind in costs:
            return kind.fit(part, costs[kind], rng, n_jobs)
        costs[kind], scorer = best_cost(kind, part, training.take(test), rng, n_jobs)
        return scorer

    with progress.task("Training for every label", len(splits) + 1) as advance:
        for train, test in splits:
            scorers = [fitted(kind, training.take(train), test) for kind in kinds]
            for block in blocks(len(test), _CELLS_AT_ONCE // (n_labels + 128)):
                found = margins_of(scorers, training.features.take(test[block]))
                margins[:, start + block.start : start + block.stop] = found
            start += len(test)
            advance(1)
        calibrated = _calibrate(margins, scored, training, examples.rows.groups, rng)
        del margins
        return CrossFit([fitted(kind, training, scored) for kind in kinds], *calibrated)


def _splits(
    examples: MultiLabelExamples, validation: Validation, weights: Values, rng: np.random.Generator
) -> list[tuple[Integers, Integers]]:
    if validation.method == "oob":
        raise InputError("No forest is grown for several labels. Validate by holdout or kfold.")
    if validation.method == "auto":
        validation = replace(validation, method="kfold", folds=_FOLDS)
    try:
        splits = examples.splits(validation, rng)
    except NothingToHoldOut:
        return []
    n_scores = sum(len(test) for _, test in splits) * len(examples.sets.labels)
    is_scored = (rng.random(len(weights)) < _MOST_HELD_OUT_SCORES / n_scores) & (weights > 0)
    return [(train, test[is_scored[test]]) for train, test in splits if weights[train].any()]


def _calibrate(
    margins: Floats,
    scored: NDArray[np.intp],
    training: Training,
    groups: Integers,
    rng: np.random.Generator,
) -> tuple[LabelCalibration, HeldOutPairs]:
    mean = margins[0] if len(margins) == 1 else margins.mean(axis=0)
    truth, weights = training.truth[scored], training.weights[scored]
    pairs, rows = HeldOutPairs.sample(mean, truth, weights, groups[scored], rng)
    inputs = pair_inputs(margins, mean, rows, pairs.labels)
    if min(pairs.truth.sum(), (~pairs.truth).sum()) >= _FEWEST_TO_CALIBRATE:
        calibration = LabelCalibration.fit(inputs, pairs, training.label_sizes)
    else:
        note("Too few rows can be held out to calibrate, so probabilities are rough.")
        calibration = LabelCalibration.plain(len(margins), truth.shape[1])
    return calibration, replace(pairs, probabilities=calibration.of_inputs(inputs, pairs.labels))
