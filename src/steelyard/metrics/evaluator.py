"""Rows in, a batch at a time; an evaluation out."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from steelyard.cells.matching import plain, positive_class
from steelyard.metrics.alignment import PREDICTED, TRUTH, Alignment
from steelyard.metrics.batch import Batch, read_abstained, read_batch, rows_add_up
from steelyard.metrics.clusters import GroupSums, group_keys
from steelyard.metrics.confusion import Values, confusion_counts
from steelyard.metrics.costs import Amounts
from steelyard.metrics.mistakes import Mistake, find_mistakes, worst
from steelyard.metrics.ranking import jobs_for
from steelyard.metrics.result import Evaluation
from steelyard.metrics.score_store import ScoreStore
from steelyard.metrics.segments import check_segment_count, segment_codes, segment_order
from steelyard.metrics.summary import Summary, constant_ranking, rank_columns
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import map_threads

# Below this, the square of a weight rounds to zero.
_NO_WEIGHT = 1e-150
_SEGMENT_SHARE = 40


class Evaluator:
    """Builds an ``Evaluation`` from batches of rows, in bounded memory.

    Counts are always exact. So are the figures of scores, up to ``max_scores`` of them; past that,
    close scores may be pooled, and the result is then marked ``approximate``. With scores, give
    ``classes`` (and ``positive``, for a lone column) unless the first batch is typical. The other
    parameters are those of ``evaluate``.
    """

    def __init__(
        self,
        *,
        classes: Iterable[Any] | None = None,
        positive: Any = None,
        threshold: float | None = None,
        max_scores: int | None = 4_000_000,
    ) -> None:
        if threshold is not None and not math.isfinite(threshold):
            raise InputError(f"The threshold must be a finite number, not {threshold}.")
        self._positive, self._threshold = positive, threshold
        self._cut = 0.5 if threshold is None else float(threshold)
        self._classes = Alignment(classes, positive)
        self._scores = ScoreStore(max_scores)
        self._max_scores = max_scores
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._sums: dict[tuple[int, int], Values] = {}
        """Confusion matrices, by the powers of a row's weight and amount that they add up."""

        self._abstained: dict[int, Values] = defaultdict(partial(np.zeros, 2))
        """By true class: the rows, and their weight."""

        self._groups = GroupSums()
        self._mistakes: list[Mistake] = []
        self._rows_add_up = True
        self._n_seen = 0
        self._segments: dict[Any, Evaluator] = {}

    def add(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        scores: Any = None,
        sample_weight: Any = None,
        amounts: Any = None,
        groups: Any = None,
        by: Any = None,
        abstained: Any = None,
    ) -> None:
        """Count a batch of rows. The arguments are those of ``evaluate``."""
        if y_pred is None and scores is None:
            raise InputError("There is nothing to evaluate. Give predictions, scores or both.")
        if hasattr(y_true, "__len__") and len(y_true) == 0:
            return
        batch, true_labels, answers = read_batch(y_true, y_pred, scores, sample_weight, amounts)
        silent = read_abstained(abstained, len(batch.truth))
        width = self._check_columns(batch)
        classes = self._classes
        if width > 1 and not classes.owners:
            names = getattr(scores, "column_names", getattr(scores, "columns", []))
            classes.assign_columns(width, plain(names), true_labels, answers)
        batch = batch._replace(truth=classes.coded(true_labels, batch.truth, TRUTH))
        if batch.predicted is not None:
            batch = batch._replace(predicted=classes.coded(answers, batch.predicted, PREDICTED))
        if width == 1 and not classes.owners:
            classes.assign_lone_column(batch.truth)

        positions: Any = range(self._n_seen, self._n_seen + len(batch.truth))
        keys = None if groups is None else group_keys(groups, len(positions), self._n_seen)
        names, segments = ([], None) if by is None else segment_codes(by, len(positions))
        self._n_seen = positions.stop
        if batch.weights is not None and batch.weights.min() < _NO_WEIGHT:
            kept = np.flatnonzero(batch.weights >= _NO_WEIGHT)
            batch, positions = batch.take(kept), kept + positions.start
            keys = None if keys is None else keys[kept]
            segments = None if segments is None else segments[kept]
            silent = None if silent is None else silent[kept]
        if silent is not None:
            self._count_abstained(batch.take(np.flatnonzero(silent)))
            for place in () if segments is None else np.unique(segments[silent]):
                own = np.flatnonzero(silent & (segments == place))
                self._segment(names[place])._count_abstained(batch.take(own))
            kept = np.flatnonzero(~silent)
            batch, positions = batch.take(kept), np.asarray(positions)[kept]
            keys = None if keys is None else keys[kept]
            segments = None if segments is None else segments[kept]
        if len(positions):
            steps = [lambda: self._rank(batch), lambda: self._count(batch, positions, keys)]
            map_threads(lambda step: step(), steps, jobs_for(width * len(positions)))
        if segments is not None:
            order, positions = np.argsort(segments, kind="stable"), np.asarray(positions)
            ends = np.cumsum(np.bincount(segments, minlength=len(names)))
            for name, rows in zip(names, np.split(order, ends[:-1]), strict=True):
                if len(rows):
                    segment, part = self._segment(name), batch.take(rows)
                    segment._rank(part)
                    segment._count(part, positions[rows], None if keys is None else keys[rows])

    def _count_abstained(self, batch: Batch) -> None:
        sums = np.column_stack([np.bincount(batch.truth), np.bincount(batch.truth, batch.weights)])
        for code in np.flatnonzero(sums[:, 0]).tolist():
            self._abstained[code] += sums[code]

    def _with_abstained(self, result: Evaluation) -> Evaluation:
        if not self._abstained:
            return result
        sums = {self._classes.labels[code]: it for code, it in sorted(self._abstained.items())}
        return result.with_unanswered(
            {label: int(rows) for label, (rows, _) in sums.items()},
            {label: float(weight) for label, (_, weight) in sums.items()},
        )

    def _segment(self, name: Any) -> "Evaluator":
        """It shares the classes, so that it knows those that it has no rows of."""
        if name not in self._segments:
            check_segment_count(len(self._segments) + 1)
            most = self._max_scores and self._max_scores // _SEGMENT_SHARE + 1
            segment = Evaluator(threshold=self._threshold, max_scores=most)
            segment._classes, segment._shapes = self._classes, self._shapes
            self._segments[name] = segment
        return self._segments[name]

    def merge(self, other: Self) -> Self:
        """Add the rows of another evaluator with the same settings, as if they came next."""
        if other._sums or other._abstained:
            self._check_shapes(other._shapes)
            places = self._classes.absorb(other._classes)
            size, cells = max(len(self._classes.labels), 2), np.ix_(places, places)
            for pair, theirs in other._sums.items():
                sums = np.zeros((size, size))
                np.add.at(sums, cells, _reordered(theirs, list(range(len(places)))))
                self._add_sums(pair, sums)
            self._scores.add({places[code]: r for code, r in other._scores.rankings().items()})
            for code, abstained in other._abstained.items():
                self._abstained[int(places[code])] += abstained
            self._groups.merge(other._groups, places)
            self._rows_add_up = self._rows_add_up and other._rows_add_up
            moved = [
                Mistake(self._n_seen + row, places[truth], places[predicted], *scores)
                for row, truth, predicted, *scores in other._mistakes
            ]
            self._mistakes = worst(self._mistakes + moved)
            for name, theirs_alone in other._segments.items():
                segment = self._segment(name)
                segment._n_seen = self._n_seen
                segment.merge(theirs_alone)
        self._n_seen += other._n_seen
        return self

    @property
    def worst_rows(self) -> list[int]:
        """The positions of the worst mistakes so far, for a caller that keeps their details."""
        return [mistake.row for mistake in self._mistakes]

    def _check_shapes(self, shapes: dict[str, tuple[int, ...]]) -> None:
        self._shapes = self._shapes or shapes
        if shapes != self._shapes:
            raise InputError("The batches differ in their columns. Give the same ones each time.")

    def _check_columns(self, batch: Batch) -> int:
        """Refuse a batch unlike the first, and say how many columns of scores there are."""
        given = {name: column for name, column in batch._asdict().items() if column is not None}
        self._check_shapes({name: column.shape[1:] for name, column in given.items()})
        width = 0 if batch.scores is None else batch.scores.shape[1]
        if self._threshold is not None and (width != 1 or batch.predicted is not None):
            raise InputError("A threshold goes with one column of scores and no predictions.")
        return int(width)

    def _rank(self, batch: Batch) -> None:
        if batch.scores is not None:
            owners = self._classes.owners
            self._scores.add(rank_columns(batch.truth, batch.scores, owners, batch.weights))

    def _count(self, batch: Batch, positions: Any, keys: Any) -> None:
        truth, predicted, scores, weights, amounts = batch
        if scores is not None:
            self._rows_add_up = self._rows_add_up and rows_add_up(scores)
            lone_owner = self._classes.owners[0] if scores.shape[1] == 1 else None
            if predicted is None and lone_owner is None:
                predicted = scores.argmax(1)
            elif predicted is None:
                flagged = scores[:, 0] >= self._cut
                predicted = (flagged if lone_owner == 1 else ~flagged).view(np.int8)
            found = find_mistakes(truth, predicted, scores, lone_owner, self._cut)
            found = [mistake._replace(row=int(positions[mistake.row])) for mistake in found]
            self._mistakes = worst(self._mistakes + found)
        assert predicted is not None
        if keys is not None:
            own = hits = (truth == predicted).astype(np.float64)
            if scores is not None:
                own = scores[np.arange(len(truth)), np.minimum(truth, scores.shape[1] - 1)]
                own = np.where(truth == lone_owner, own, -own) if scores.shape[1] == 1 else own
            self._groups.add(keys, truth, hits, own, weights)
        powers = [(0, 0)]
        powers += [] if weights is None else [(1, 0), (2, 0)]
        powers += [] if amounts is None else [(1, 1), (2, 1), (2, 2)]
        size = max(len(self._classes.labels), 2)
        for pair in powers:
            factors = [
                column**power
                for column, power in zip((weights, amounts), pair, strict=True)
                if power and column is not None
            ]
            terms = math.prod(factors[1:], start=factors[0]) if factors else None
            self._add_sums(pair, confusion_counts(truth, predicted, size, terms))

    def _add_sums(self, pair: tuple[int, int], sums: Values) -> None:
        if (earlier := self._sums.get(pair)) is not None:
            sums[: len(earlier), : len(earlier)] += earlier
        self._sums[pair] = sums

    def empty_result(self) -> Evaluation:
        """For when no row could be judged: every figure is undefined."""
        return self._empty(list(self._classes.labels))

    @staticmethod
    def _empty(labels: list[Any]) -> Evaluation:
        return Evaluation(labels, Summary(np.zeros(len(labels)), None, {}, False, None), n_rows=0)

    def result(self) -> Evaluation:
        """The evaluation of all the rows added so far."""
        if not self._sums and not self._abstained:
            raise InputError("There are no rows to evaluate, or none with a weight above zero.")
        order = self._classes.finish()
        result = self._result(order, self._positive)
        for segment in self._segments.values():
            segment._rows_add_up = result.summary.probabilities
        result.segments = {
            name: self._segments[name]._result(order, result.positive)
            for name in sorted(self._segments, key=segment_order)
        }
        return result

    def _result(self, order: list[int], named_positive: Any) -> Evaluation:
        if not self._sums:
            return self._with_abstained(self._empty([self._classes.labels[code] for code in order]))
        labels, owners = self._classes.labels, self._classes.owners
        sums = {pair: _reordered(matrix, order) for pair, matrix in self._sums.items()}
        rows = sums[0, 0].sum(1)
        counts = sums.get((1, 0), sums[0, 0])
        classes, support = [labels[code] for code in order], counts.sum(1)
        sizes = rows + [self._abstained.get(code, [0])[0] for code in order]
        positive = positive_class(classes, sizes, named_positive, or_rarer=True)
        if len(owners) == 1 and positive != order.index(owners[0]):
            raise InputError("The first batch was not typical. Name the positive class.")

        ranked = self._scores.rankings()
        probabilities = self._rows_add_up and all(r.within_unit_range for r in ranked.values())
        rankings = {
            # A class that the model does not know has no column: it is never thought likely.
            place: ranked.get(code) or constant_ranking(0.0, support, place)
            for place, code in enumerate(order)
            if code in ranked or len(ranked) > 1
        }
        cut = len(owners) == 1 and "predicted" not in self._shapes
        decided = not cut or (len(order) == 2 and (probabilities or self._threshold is not None))
        result = Evaluation(
            classes,
            Summary(support, counts if decided else None, rankings, probabilities, positive),
            n_rows=int(rows.sum()),
            squared_weights=sums.get((2, 0)),
            amounts=Amounts(sums[1, 1], sums[2, 1], sums[2, 2]) if (1, 1) in sums else None,
            effects=self._groups.effects(order),
            class_rows=rows,
            threshold=self._cut if cut and decided else None,
            mistakes=[
                mistake._replace(truth=labels[mistake.truth], predicted=labels[mistake.predicted])
                for mistake in (self._mistakes if decided else [])
            ],
        )
        return self._with_abstained(result)


def _reordered(matrix: Values, order: list[int]) -> Values:
    if len(matrix) < len(order):
        matrix = np.pad(matrix, (0, len(order) - len(matrix)))
    return matrix if order == list(range(len(matrix))) else matrix[np.ix_(order, order)]
