"""Judging answers of several labels a row. Each label is a two-class problem of its own."""

import importlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.label_sets import LabelSets, is_column, is_label_sets
from steelyard.cells.labels import distinct_labels
from steelyard.cells.matching import find_label, plain
from steelyard.metrics import confusion
from steelyard.metrics.batch import numbers
from steelyard.metrics.confusion import Tally, Values, ratio
from steelyard.metrics.intervals import Interval, between, class_intervals, share_interval
from steelyard.metrics.ranking import Ranking
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.containers import is_frame
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import blocks

_FIGURES = {"precision": confusion.precision, "recall": confusion.recall, "f1": confusion.f_beta}
_KS = (1, 3, 5)
TITLES = {
    "macro_f1": "Macro F1",
    "micro_f1": "Micro F1",
    "samples_f1": "Per-row F1",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "micro_precision": "Micro precision",
    "micro_recall": "Micro recall",
    "hamming_loss": "Hamming loss",
    "subset_accuracy": "Subset accuracy",
    **{f"precision_at_{k}": f"Precision at {k}" for k in _KS},
    "ranking_average_precision": "Ranking average precision",
}
_DRAWS = 1_000
_MOST_CLUSTERS = 1_000
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class MultiLabelEvaluation:
    """What `evaluate` gives for several labels a row.

    Each figure is an attribute, and is None where it is undefined: ``macro_f1``, ``micro_f1``,
    ``samples_f1``, macro and micro precision and recall, ``hamming_loss``, ``subset_accuracy``
    and, with scores, ``precision_at_1`` (3, 5 or any k) and ``ranking_average_precision``.
    """

    classes: list[Any]
    truth: sp.csr_array
    predicted: sp.csr_array
    scores: Floats | None
    """Rows by the first labels. Any later label ranks below all of those."""

    weights: Values
    groups: Integers

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    def __getattr__(self, name: str) -> float | None:
        if name in TITLES or name.startswith("precision_at_"):
            return self.value(name)
        raise AttributeError(f"A multi-label evaluation has no {name!r}.")

    def __repr__(self) -> str:
        figures = (f"{name}={it:.3f}" for name in TITLES if (it := self.value(name)) is not None)
        return f"MultiLabelEvaluation({', '.join(figures)})"

    def value(self, name: str) -> float | None:
        if name.startswith(("macro_", "micro_")):
            return _defined(_averaged(name, self._tally))
        values = self._by_row(name)
        return _defined(ratio(self.weights @ np.nan_to_num(values), self.weights @ (values >= 0)))

    def interval(self, name: str, level: float = 0.95) -> Interval | None:
        """A Bayesian bootstrap of the groups, with one more row imagined: wrong, and then right."""
        if not 0 < level < 1:
            raise InputError("The level of an interval must be between 0 and 1, such as 0.95.")
        if (value := self.value(name)) is None:
            return None
        clusters, draws, extra = self._resamples
        if name.startswith(("macro_", "micro_")):
            hits, actual, flagged = self._drawn_tally
            present = self._tally.actual > 0
            # A mean of k labels varies by 1 / sqrt(k), and the imagined rows shrink in step.
            power = 0.5 if name.startswith("macro") else 1
            more = np.outer(extra, present) / max(present.sum(), 1) ** power
            unlucky = _averaged(name, Tally(hits, actual + more, flagged + more))
            lucky = _averaged(name, Tally(hits + more, actual + more, flagged + more))
        else:
            values = self._by_row(name)
            total, count = (draws @ (clusters @ it) for it in (np.nan_to_num(values), values >= 0))
            unlucky, lucky = total / (count + extra), (total + extra) / (count + extra)
        low, high = between(np.nan_to_num(unlucky), np.nan_to_num(lucky), level)
        return Interval(min(low, value), max(high, value))

    def answer_rate(self, label: Any, level: float = 0.95) -> tuple[float, Interval]:
        """The share of rows that were given a label, and its interval."""
        code = find_label(self.classes, label)
        share = float(self._tally.predicted[code] / self.weights.sum())
        sizes = np.bincount(self.groups, self.weights)
        n_rows = sizes.sum() ** 2 / (sizes @ sizes)
        return share, Interval(*map(float, share_interval(share * n_rows, n_rows, level)))

    @cached_property
    def per_label(self) -> dict[Any, dict[str, Any]]:
        """By label: support, precision, recall and F1 with 95% intervals, and average precision."""
        tally, by_group = self._tally, self._summing(self.groups)
        hits, actual, flagged = (by_group @ cells for cells in self._cells)
        counts, squares = np.zeros((2, len(self.classes), 2, 2))
        for (row, column), cells in {
            (0, 0): hits,
            (0, 1): actual - hits,
            (1, 0): flagged - hits,
        }.items():
            counts[:, row, column], squares[:, row, column] = cells.sum(0), (cells * cells).sum(0)
        table = [{"support": float(size)} for size in tally.actual]
        entries: list[dict[str, Any]] = table
        for name, figure in _FIGURES.items():
            low, high = class_intervals(name, counts, squares, 0.95)
            for code, value in enumerate(map(_defined, figure(tally))):
                ends = None if value is None else [float(low[code, 0]), float(high[code, 0])]
                entries[code] |= {name: value, f"{name}_interval": ends}
        by_label = self.truth.tocsc()
        for code, entry in enumerate(entries):
            entry["average_precision"] = None
            if self.scores is not None and code < self.scores.shape[1] and tally.actual[code]:
                own = by_label[:, [code]].toarray().ravel()
                ranking = Ranking.of(self.scores[:, code], own, self.weights, 1)
                entry["average_precision"] = _defined(ranking.average_precision)
        return dict(zip(self.classes, entries, strict=True))

    def to_dict(self, intervals: bool = False) -> dict[str, Any]:
        """Every figure, as JSON values."""
        result: dict[str, Any] = {"rows": self.n_rows} | {it: self.value(it) for it in TITLES}
        if intervals:
            result["intervals"] = {it: (ends := self.interval(it)) and list(ends) for it in TITLES}
        return result | {"labels": {str(label): it for label, it in self.per_label.items()}}

    def save_report(self, path: PathLike) -> None:
        """Write a self-contained HTML report."""
        # Display lies in a higher layer.
        importlib.import_module("steelyard.report.multilabel").write_report(self, path)

    @cached_property
    def _cells(self) -> list[sp.csr_array]:
        hits = sp.csr_array(self.truth.multiply(self.predicted))
        return [cells.astype(np.float64) for cells in (hits, self.truth, self.predicted)]

    @cached_property
    def _tally(self) -> Tally:
        return Tally(*(self.weights @ cells for cells in self._cells))

    def _summing(self, groups: Integers) -> sp.csr_array:
        return sp.csr_array((self.weights, (groups, np.arange(self.n_rows))))

    @cached_property
    def _resamples(self) -> tuple[sp.csr_array, Values, Values]:
        """Groups pooled at random into clusters, draws of their weights, and an imagined row's."""
        rng = np.random.default_rng(0)
        pools = rng.permutation(int(self.groups.max()) + 1) % _MOST_CLUSTERS
        clusters = self._summing(pools[self.groups])
        row_weight = self.weights @ self.weights / self.weights.sum()
        draws = rng.exponential(size=(_DRAWS, clusters.shape[0]))
        return clusters, draws, rng.exponential(row_weight, _DRAWS)

    @cached_property
    def _drawn_tally(self) -> Tally:
        clusters, draws, _ = self._resamples
        return Tally(*(draws @ (clusters @ cells) for cells in self._cells))

    def _by_row(self, name: str) -> Values:
        """NaN for a row that has no such figure."""
        rows = Tally(*(cells.sum(axis=1) for cells in self._cells))
        wrong, k = rows.actual + rows.predicted - 2 * rows.hits, name.removeprefix("precision_at_")
        if name == "samples_f1":
            return confusion.f_beta(rows)
        if name == "hamming_loss":
            return ratio(wrong, len(self.classes))
        if name == "subset_accuracy":
            return np.asarray(wrong == 0, np.float64)
        if name != "ranking_average_precision" and not (k.isdecimal() and int(k)):
            raise InputError(f"There is no multi-label metric {name!r}. Use {', '.join(TITLES)}.")
        if self.scores is None or (k.isdecimal() and int(k) > len(self.classes)):
            return np.full(self.n_rows, np.nan)
        owners, above, reached, true_reached = self._ranks
        if k.isdecimal():
            # Tied labels share the places that they span.
            shares = ((int(k) - above) / (reached - above)).clip(0, 1)
            return np.bincount(owners, shares, self.n_rows) / int(k)
        totals = np.bincount(owners, true_reached / reached, self.n_rows)
        return np.nan_to_num(ratio(totals, rows.actual), nan=1)

    @cached_property
    def _ranks(self) -> tuple[Integers, Values, Values, Values]:
        """Per true label: its row, and the labels above it, at or above it, and true of those."""
        assert self.scores is not None
        rows, labels = self.truth.nonzero()
        found, n_unscored = np.empty((3, len(rows))), len(self.classes) - self.scores.shape[1]
        for part in blocks(len(rows), _CELLS_AT_ONCE // len(self.classes)):
            scores = np.pad(
                self.scores[rows[part]], [(0, 0), (0, n_unscored)], constant_values=-np.inf
            )
            own = np.take_along_axis(scores, labels[part, None], axis=1)
            reached, is_true = scores >= own, self.truth[rows[part]].toarray()
            found[:, part] = [it.sum(axis=1) for it in (scores > own, reached, reached & is_true)]
        return rows, found[0], found[1], found[2]


def are_label_sets(y_true: Any, y_pred: Any) -> bool:
    """Lists that all hold one label are a column of single labels."""
    return is_label_sets(y_true) and not (
        is_column(y_true) and (is_column(y_pred) or not is_label_sets(y_pred))
    )


def evaluate_label_sets(
    y_true: Any,
    y_pred: Any = None,
    scores: Any = None,
    classes: Iterable[Any] | None = None,
    sample_weight: Any = None,
    threshold: float | None = None,
    groups: Any = None,
    **refused: Any,
) -> MultiLabelEvaluation:
    """`evaluate` for several labels a row. ``refused`` are its parameters that do not apply."""
    if given := [name for name, value in refused.items() if value is not None]:
        raise InputError(
            f"With several labels a row, {quoted(given)} has no meaning. Leave it out."
        )
    if y_pred is None and scores is None:
        raise InputError("Give predicted labels, scores or both.")
    if y_pred is not None and threshold is not None:
        raise InputError("A threshold turns scores into predictions. Leave out y_pred.")
    sets = [LabelSets.of(y) for y in (y_true, y_pred) if y is not None]
    if any(it.form == "lists" for it in sets):
        sets = [LabelSets.of(y, "lists") for y in (y_true, y_pred) if y is not None]
    if classes is None and is_frame(scores):
        classes = scores.columns if any(it.is_named for it in sets) else None
    labels = _all_labels(sets) if classes is None else plain(classes)
    n_rows, n_scored = len(sets[0]), len(labels)
    if not n_rows or len(sets[-1]) != n_rows:
        raise InputError(
            f"There are {n_rows:,} rows of true labels and {len(sets[-1]):,} of predicted ones. "
            "Give some rows, and the same number of each."
        )
    if len(set(labels)) < n_scored:
        raise InputError("classes names a label twice. Name each once.")
    if scores is not None:
        scores = _checked_scores(scores, n_rows, n_scored)
    if y_pred is None:
        if threshold is None and not 0 <= scores.min() <= scores.max() <= 1:
            raise InputError("These scores are not probabilities. Give a threshold, or y_pred.")
        flagged = sp.csr_array(scores >= (0.5 if threshold is None else threshold))
        sets.append(LabelSets(np.array(labels, object), flagged))
    truth = sets[0].over(labels)
    predicted = sets[1].over(labels if not sets[1].is_named else truth.labels)
    width = max(len(truth.labels), len(predicted.labels))
    for part in (truth, predicted):
        part.matrix.resize((n_rows, width))
    return MultiLabelEvaluation(
        plain((truth if len(truth.labels) == width else predicted).labels),
        truth.matrix,
        predicted.matrix,
        scores,
        _checked_weights(sample_weight, n_rows),
        _group_codes(groups, n_rows),
    )


def _all_labels(sets: list[LabelSets]) -> list[Any]:
    """In the order of a matrix's or a frame's columns, or else sorted."""
    ordered = [it for it in sets if it.form != "lists"]
    if ordered:
        return plain(max(ordered, key=lambda it: it.is_named).labels)
    if len(sets) > 1:
        sets = [sets[1].over(sets[0].labels)]
    return sorted(plain(sets[0].labels), key=lambda label: (isinstance(label, str), label))


def _checked_scores(given: Any, n_rows: int, n_labels: int) -> Floats:
    scores = np.asarray(numbers(given, "scores"))
    if scores.shape != (n_rows, n_labels) or np.isnan(scores).any():
        raise InputError(
            f"The scores have shape {scores.shape}. Give {n_rows:,} rows by {n_labels:,} labels, "
            "with none missing, or name their columns: classes=model.classes_."
        )
    return scores if scores.dtype.kind == "f" else scores.astype(np.float64)


def _checked_weights(given: Any, n_rows: int) -> Values:
    weights = np.ones(n_rows) if given is None else np.ravel(numbers(given, "weights"))
    if (
        len(weights) != n_rows
        or not (np.isfinite(weights) & (weights >= 0)).all()
        or not weights.any()
    ):
        raise InputError("Give each row a finite weight, with none below zero and some above.")
    return weights.astype(np.float64)


def _group_codes(groups: Any, n_rows: int) -> Integers:
    codes = np.arange(n_rows) if groups is None else distinct_labels(groups)[1]
    if len(codes) != n_rows:
        raise InputError(f"There are {len(codes):,} groups for {n_rows:,} rows. Give one for each.")
    return codes


def _averaged(name: str, tally: Tally) -> Values:
    mean, _, figure = name.partition("_")
    if figure not in _FIGURES:
        raise InputError(f"There is no multi-label metric {name!r}. Use {', '.join(TITLES)}.")
    if mean == "macro":
        return confusion.macro_mean(_FIGURES[figure](tally), tally)
    return _FIGURES[figure](Tally(*(part.sum(axis=-1) for part in tally)))


def _defined(value: NDArray[Any] | float) -> float | None:
    return None if np.isnan(value) else float(value)
