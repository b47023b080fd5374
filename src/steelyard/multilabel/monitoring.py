"""Drift, promises and the description of a model that gives several labels a row."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from steelyard.cells.matching import matching, plain
from steelyard.decisions.promises import Promise
from steelyard.decisions.thresholds import NEVER
from steelyard.metrics.confusion import Values, ratio
from steelyard.metrics.intervals import Interval
from steelyard.metrics.multilabel import TITLES, MultiLabelEvaluation
from steelyard.monitoring.alarms import Alarm, significant
from steelyard.monitoring.column_drift import DRIFTED, ColumnMonitor
from steelyard.monitoring.description import ModelDescription
from steelyard.monitoring.drift import ClassDrift, Drift, profile_of, ranked_alarms
from steelyard.monitoring.profile import HeldOutFigures
from steelyard.multilabel.thresholds import held_out_figures
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.printable import percent
from steelyard.runtime.threads import blocks

if TYPE_CHECKING:
    from steelyard.multilabel.classifier import MultiLabelClassifier

_CELLS_AT_ONCE = 2**22
# Held-out scores come from models of fewer rows, so the final model's rates differ a little anyway.
_LEAST_ODDS_RATIO = 2.0
_LEAST_RATE_CHANGE = 0.03
"""Unless a goal names the label."""


def measure_label_drift(model: "MultiLabelClassifier", batches: Iterable[Any]) -> Drift:
    """The columns, and how often each label is given. The labels' true shares are not estimated."""
    profile, labels = profile_of(model), plain(model.classes_)
    columns, given = ColumnMonitor(profile, np.ones(1)), np.zeros(len(labels))
    for X in batches:
        parsed = model.encoder_.parse(X)
        width = max(len(labels), parsed.raw.dense.shape[1], 16)
        for block in blocks(len(parsed), _CELLS_AT_ONCE // width + 1):
            columns.add(rows := parsed[block])
            given += model.labels_at(model.predict_proba(rows)).counts
    if not columns.n_rows:
        raise InputError("There are no rows to compare with the training rows. Pass some.")
    pairs, rates = model.held_out_, given / columns.n_rows
    n_held_out = pairs.total(np.ones(len(pairs.labels)))
    flagged = pairs.total(pairs.probabilities >= model.thresholds_[pairs.labels])
    # Weighted rates say nothing of new rows, which have no weights.
    expected = np.full(len(labels), np.nan) if profile.weighted else ratio(flagged, n_held_out)
    odds = np.array([expected * (1 - rates), rates * (1 - expected)])
    watched = np.isin(np.arange(len(labels)), list(model.label_goals_.named))
    changed = (
        significant(expected, n_held_out, rates, columns.n_rows, DRIFTED.risk / len(labels))
        & (odds.max(axis=0) >= _LEAST_ODDS_RATIO * odds.min(axis=0))
        & (watched | (abs(rates - expected) >= _LEAST_RATE_CHANGE))
    )
    alarms = ranked_alarms(columns.alarms(DRIFTED), model)
    alarms += [_rate_alarm(labels[it], expected[it], rates[it]) for it in np.flatnonzero(changed)]
    shares: Values = model.label_sizes_ / profile.class_rows.sum()
    by_label = {
        label: ClassDrift(share, None, None, None if np.isnan(usual) else usual, rate)
        for label, share, usual, rate in zip(
            labels, shares.tolist(), expected.tolist(), rates.tolist(), strict=True
        )
    }
    return Drift(columns.n_rows, alarms, by_label)


def _rate_alarm(label: Any, expected: float, observed: float) -> Alarm:
    message = (
        f"The model gives {quoted([label])} to {percent(observed)} of rows, "
        f"against {percent(expected)} on held-out training rows."
    )
    return Alarm(None, "answer_rate", message, float(expected), float(observed))


def with_label_facts(columns: ModelDescription, model: "MultiLabelClassifier") -> ModelDescription:
    profile, labels = profile_of(model), plain(model.classes_)
    goal = model.label_goals_.in_full(labels)
    return replace(
        columns,
        version=profile.version,
        label=", ".join(model.label_columns_) or None,
        classes=dict(zip(map(str, labels), map(int, model.label_sizes_), strict=True)),
        goal=goal,
        training=profile.held_out,
        retuned=profile.held_out is not None and profile.held_out.goal != goal,
        has_profile=True,
    )


def keep_label_figures(
    model: "MultiLabelClassifier", result: MultiLabelEvaluation, validation: str
) -> None:
    """Record in the model's profile how its method did on held-out rows."""
    figures = {
        name: [value, *map(float, ends)]
        for name in TITLES
        if (value := result.value(name)) is not None and (ends := result.interval(name))
    }
    goal = model.label_goals_.in_full(plain(model.classes_))
    profile_of(model).held_out = HeldOutFigures(validation, goal, figures)


def check_label_promises(model: "MultiLabelClassifier", result: Any) -> list[Promise]:
    """A goal that sets no bound is held to the interval that `steelyard train` measured."""
    if not isinstance(result, MultiLabelEvaluation):
        raise InputError(
            "This model gives several labels a row, and the evaluation is of one. "
            "Evaluate its answers against a list of labels for each row."
        )
    return list(_of_goals(model, result)) or list(_of_training(model, result))


def _of_goals(model: "MultiLabelClassifier", result: MultiLabelEvaluation) -> Iterator[Promise]:
    labels = plain(model.classes_)
    promised = held_out_figures(model.held_out_, model.thresholds_)["promised_recall"]
    for code, (goal, asked) in model.label_goals_.own.items():
        is_set = model.held_out_.support[code] > 0 and model.thresholds_[code] < NEVER
        if goal == "threshold" or not is_set:
            continue
        label = labels[code]
        place = matching(result.classes, label)
        judged = None if place is None else result.classes[place]
        if goal == "alerts":
            rate, interval = (None, None) if judged is None else result.answer_rate(judged)
            yield Promise(goal, label, asked, asked, None, rate, interval, coverage=1.0)
            continue
        figure, bound = goal.removeprefix("min_"), asked
        # Too few held-out rows promise less than the floor that was asked for.
        if figure == "recall" and promised[code] <= asked - 1e-3:
            bound = int(1000 * promised[code]) / 1000
        found = {} if judged is None else result.per_label[judged]
        ends = found.get(f"{figure}_interval")
        measured = found.get(figure), Interval(*ends) if ends else None
        yield Promise(goal, label, asked, bound, None, *measured, coverage=1.0)


def _of_training(model: "MultiLabelClassifier", result: MultiLabelEvaluation) -> Iterator[Promise]:
    goals, tested = model.label_goals_, profile_of(model).held_out
    name = f"{goals.metric.mean}_f1"
    if tested and tested.goal == goals.in_full(plain(model.classes_)) and name in tested.figures:
        value, low, _ = tested.figures[name]
        yield Promise(name, None, value, low, None, result.value(name), result.interval(name), 1.0)
