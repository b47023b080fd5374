"""Rows in, a batch at a time; an evaluation out."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from steelyard.data.features import Floats, Integers
from steelyard.data.labels import encode_labels
from steelyard.metrics import batch
from steelyard.metrics.confusion import Values, confusion_counts
from steelyard.metrics.labels import (
    ClassList,
    conventional_pair,
    listed,
    matching,
    meaning,
    plain,
    positive_class,
)
from steelyard.metrics.mistakes import Mistake, find_mistakes, worst
from steelyard.metrics.ranking import Ranking
from steelyard.metrics.result import Evaluation
from steelyard.metrics.sorted_scores import SortedScores
from steelyard.metrics.summary import Summary, constant_ranking, rank_columns
from steelyard.runtime.errors import InputError, note

_TRUTH, _PREDICTED, _GIVEN = "true labels", "predictions", "classes"
_FEWEST_KEPT = 512


class Evaluator:
    """Builds an ``Evaluation`` from batches of rows, in bounded memory.

    Counts are always exact. So are the figures of scores, until more than ``max_scores`` distinct
    ones have been added; then neighbours are pooled, and the result is marked ``approximate``.
    With scores, give ``classes`` (and ``positive``, for a lone column) unless the first batch is
    typical. The other parameters are those of ``evaluate``.
    """

    def __init__(
        self,
        *,
        classes: Iterable[Any] | None = None,
        positive: Any = None,
        threshold: float | None = None,
        costs: Any = None,
        max_scores: int | None = 4_000_000,
    ) -> None:
        self._named_positive, self._threshold = positive, threshold
        self._costs, self._max_scores = costs, max_scores
        self._classes = ClassList()
        if classes is not None:
            self._name_classes(plain(classes))
        self._given: tuple[bool, int, bool] | None = None
        self._owners: list[int] = []
        self._probabilities = True
        self._n_seen = 0
        self._rows = np.zeros((0, 0))
        self._weights = np.zeros((0, 0))
        self._squared_weights = np.zeros((0, 0))
        self._scores: dict[int, tuple[list[SortedScores], list[SortedScores]]] = {}
        self._mistakes: list[Mistake] = []

    def add(
        self, y_true: Any, y_pred: Any = None, *, scores: Any = None, sample_weight: Any = None
    ) -> None:
        """Count a batch of rows. The arguments are those of ``evaluate``."""
        if y_pred is None and scores is None:
            raise InputError("There is nothing to evaluate. Give predictions, scores or both.")
        if len(y_true) == 0:
            return
        true_labels, truth = encode_labels(y_true)
        predicted_labels, predicted = np.array([]), None
        if y_pred is not None:
            batch.check_length(y_pred, len(truth), _PREDICTED)
            predicted_labels, predicted = _encode_predictions(y_pred)
        columns = None if scores is None else batch.score_columns(scores, len(truth))
        weights = None
        if sample_weight is not None:
            weights = batch.row_values(sample_weight, len(truth), "weights")
        width = 0 if columns is None else columns.shape[1]
        if self._given not in (None, (predicted is not None, width, weights is not None)):
            raise InputError("The batches differ in their columns. Give the same ones each time.")
        self._given = (predicted is not None, width, weights is not None)

        if width > 1 and not self._owners:
            self._assign_columns(width, true_labels, predicted_labels, scores)
        truth = self._coded(true_labels, truth, _TRUTH)
        if predicted is not None:
            predicted = self._coded(predicted_labels, predicted, _PREDICTED)
        if width == 1 and not self._owners:
            self._owners = [self._lone_owner(truth)]
        self._count(truth, predicted, columns, weights)

    def _name_classes(self, labels: list[Any]) -> None:
        if len(set(self._classes.place(labels, _GIVEN))) != len(labels):
            raise InputError(f"The classes {listed(labels)} name one twice. List each once.")

    def _coded(self, labels: Iterable[Any], codes: Integers, source: str) -> Integers:
        places = self._classes.place(labels, source)
        return (
            codes if places == list(range(len(places))) else np.array(places, np.int32).take(codes)
        )

    def _assign_columns(self, width: int, true_labels: Any, answers: Any, scores: Any) -> None:
        """Columns of scores follow ``classes``, or their own names, or the labels in order."""
        if not self._classes.used_by(_GIVEN):
            met = ClassList()
            met.place(true_labels, _TRUTH)
            met.place(answers, _PREDICTED)
            names = plain(getattr(scores, "column_names", getattr(scores, "columns", [])))
            if names and all(matching(names, label) is not None for label in met.labels):
                self._name_classes([_as_known(name, met.labels) for name in names])
            else:
                self._classes.place(conventional_pair(met.labels) or sorted(met.labels), "columns")
        if width != len(self._classes):
            raise InputError(
                f"There are {width} columns of scores, but the classes are "
                f"{listed(self._classes.labels)}. Name the class of each column with classes=."
            )
        self._owners = list(range(width))

    def _complete_pair(self) -> None:
        """Rows of a single class may still be one side of a yes-or-no question."""
        labels, named = self._classes.labels, self._named_positive
        if len(labels) == 1:
            pair = conventional_pair(labels)
            if named is not None and matching(pair or labels, named) is None:
                pair = [named]
            self._classes.place(pair or [], "positive class")

    def _lone_owner(self, truth: Integers) -> int:
        self._complete_pair()
        labels = self._classes.labels
        owner = positive_class(labels, [1] * len(labels), self._named_positive)
        if owner is None:
            owner = positive_class(labels, np.bincount(truth, minlength=len(labels)))
        if owner is None:
            raise InputError(
                f"One column of scores could belong to any of the classes {listed(labels)}. "
                "Name its class with positive= (--positive), or give one column per class."
            )
        return owner

    def _count(
        self,
        truth: Integers,
        predicted: Integers | None,
        scores: Floats | None,
        weights: Values | None,
    ) -> None:
        positions = self._n_seen
        self._n_seen += len(truth)
        kept = None
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            if not len(kept):
                return
            truth, weights = truth[kept], weights[kept]
            predicted = None if predicted is None else predicted[kept]
            scores = None if scores is None else scores[kept]
        if scores is not None:
            self._probabilities &= batch.are_probabilities(scores)
            self._keep(rank_columns(truth, scores, self._owners, weights))
            predicted = self._decide(scores) if predicted is None else predicted
            lone_owner = self._owners[0] if len(self._owners) == 1 else None
            found = find_mistakes(truth, predicted, scores, lone_owner, self._cut)
            self._mistakes = worst(
                self._mistakes
                + [
                    m._replace(row=positions + int(m.row if kept is None else kept[m.row]))
                    for m in found
                ]
            )
        assert predicted is not None
        size = max(len(self._classes), 2)
        self._rows = _padded(self._rows, size) + confusion_counts(truth, predicted, size)
        if weights is not None:
            self._weights, self._squared_weights = (
                _padded(total, size) + confusion_counts(truth, predicted, size, part)
                for total, part in ((self._weights, weights), (self._squared_weights, weights**2))
            )

    @property
    def _cut(self) -> float:
        return 0.5 if self._threshold is None else self._threshold

    def _decide(self, scores: Floats) -> Integers:
        if scores.shape[1] == 1:
            flagged = scores[:, 0] >= self._cut
            return (flagged if self._owners[0] == 1 else ~flagged).view(np.uint8)
        return np.asarray(scores.argmax(1))

    def _keep(self, rankings: dict[int, Ranking]) -> None:
        for code, ranking in rankings.items():
            own, rest = self._scores.setdefault(code, ([], []))
            own.append(ranking.own)
            rest.append(ranking.rest)
        sides = [parts for pair in self._scores.values() for parts in pair]
        if self._max_scores and sum(len(p) for parts in sides for p in parts) > self._max_scores:
            size = max(self._max_scores // (4 * len(sides)), _FEWEST_KEPT)
            for parts in sides:
                plain_parts = [part for part in parts if part.weights is None]
                merged = [part for part in parts if part.weights is not None]
                if plain_parts:
                    merged.append(SortedScores.merging(plain_parts).shrunk(size))
                parts[:] = [SortedScores.merging(merged).shrunk(size)]

    def result(self) -> Evaluation:
        """The evaluation of all the rows added so far."""
        if not self._rows.any():
            raise InputError("There are no rows to evaluate, or none with a weight above zero.")
        assert self._given is not None
        has_predictions, width, weighted = self._given
        self._complete_pair()
        self._check_labels_agree(width)
        labels, size = self._classes.labels, len(self._classes)
        ordered = self._classes.used_by(_GIVEN)
        order = sorted(ordered) + sorted(set(range(size)) - ordered, key=labels.__getitem__)
        rows, weights, squares = (
            _padded(matrix, size)[np.ix_(order, order)]
            for matrix in (self._rows, self._weights, self._squared_weights)
        )
        counts = weights if weighted else rows
        classes, support = [labels[code] for code in order], counts.sum(1)
        positive = positive_class(classes, rows.sum(1), self._named_positive, or_rarer=True)
        if width == 1 and positive != order.index(self._owners[0]):
            raise InputError("The first batch was not typical. Name the positive class.")
        rankings = {}
        for place, code in enumerate(order):
            if code in self._scores:
                rankings[place] = Ranking(*map(SortedScores.merging, self._scores[code]))
            elif width > 1:
                rankings[place] = constant_ranking(0.0, support, place)
        cut = width == 1 and not has_predictions
        decided = not cut or (size == 2 and (self._probabilities or self._threshold is not None))
        summary = Summary(
            support, counts if decided else None, rankings, self._probabilities, positive
        )
        return Evaluation(
            classes,
            summary,
            n_rows=int(rows.sum()),
            squared_weights=squares if weighted else None,
            costs=self._costs,
            threshold=self._cut if cut and decided else None,
            mistakes=[
                mistake._replace(truth=labels[mistake.truth], predicted=labels[mistake.predicted])
                for mistake in (self._mistakes if decided else [])
            ],
        )

    def _check_labels_agree(self, width: int) -> None:
        true, predicted, given = map(self._classes.used_by, (_TRUTH, _PREDICTED, _GIVEN))
        labels = self._classes.labels

        def names(places: set[int]) -> str:
            return listed(labels[place] for place in sorted(places))

        meanings = [{meaning(labels[place]) for place in side} for side in (true, predicted)]
        clash = meanings in ([{0, 1}, {-1, 1}], [{-1, 1}, {0, 1}])
        apart = not true & predicted and min(len(true), len(predicted)) > 1
        if (given and not true & given) or (not given and (clash or apart)):
            raise InputError(
                f"The true labels are {names(true)}, but the {_GIVEN if given else _PREDICTED} are "
                f"{names(given or predicted)}. Write the labels in the same way everywhere."
            )
        if width > 1 and not given and len(labels) > width:
            raise InputError("The first batch lacked a class. Name the columns with classes=.")
        if given and true - given:
            note(f"The model does not know the classes {names(true - given)}; it misses them all.")
        elif not given and predicted - true and true - predicted:
            note(
                f"{names(predicted - true)} is predicted but never true, and "
                f"{names(true - predicted)} is true but never predicted. Check their spelling."
            )


def _encode_predictions(y_pred: Any) -> tuple[Any, Integers]:
    try:
        return encode_labels(y_pred)
    except InputError as error:
        raise InputError(
            f"The predictions are not class labels (give probabilities as scores). {error}"
        ) from error


def _as_known(name: Any, labels: list[Any]) -> Any:
    place = matching(labels, name)
    if place is not None:
        return labels[place]
    return name if isinstance(labels[0], str) else type(labels[0])(meaning(name))


def _padded(matrix: Values, size: int) -> Values:
    return np.pad(matrix, (0, max(size - len(matrix), 0)))
