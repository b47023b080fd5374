"""Unlabelled rows against a model's profile: the full comparison, and the quick one of predict."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from steelyard.cells.matching import plain
from steelyard.features.parsed import Parsed
from steelyard.metrics.confusion import Values
from steelyard.monitoring.alarms import Alarm
from steelyard.monitoring.class_shares import estimate_shares
from steelyard.monitoring.column_drift import BROKEN, DRIFTED, ColumnMonitor
from steelyard.monitoring.profile import Profile
from steelyard.monitoring.score_drift import ExpectedScores, ScoreSums
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.threads import blocks
from steelyard.validation.examples import takes_parsed
from steelyard.validation.scoring import answers_of

_CELLS_AT_ONCE = 2**22
_QUICK_ROWS = 400
_COLUMNS_QUOTED = 3


@dataclass(frozen=True)
class ClassDrift:
    """Shares of the rows. Those that need held-out scores are None if the model has none."""

    expected_share: float
    estimated_share: float | None
    interval: tuple[float, float] | None
    """Of the estimate, at 95%."""

    expected_answer_rate: float | None
    answer_rate: float


@dataclass(frozen=True)
class Drift:
    """What ``drift`` returns.

    Attributes
    ----------
    alarms
        Each has ``column`` (None for scores and answers), ``kind`` and ``message``. Columns come
        first, from the one that the model relies on most.
    classes
        By label: ``expected_share``, today's ``estimated_share`` with its 95% ``interval``,
        ``expected_answer_rate`` and ``answer_rate``.
    n_rows
    """

    n_rows: int
    alarms: list[Alarm]
    classes: dict[Any, ClassDrift]

    def to_dict(self) -> dict[str, Any]:
        """As plain JSON values."""
        return {
            "rows": self.n_rows,
            "alarms": [asdict(alarm) for alarm in self.alarms],
            "classes": {str(label): asdict(it) for label, it in self.classes.items()},
        }


def profile_of(model: Any) -> Profile:
    profile: Profile | None = getattr(model, "_profile", None)
    if profile is None:
        raise InputError(
            "This model has no profile of its training rows: it was saved by an earlier steelyard, "
            "or wraps another library's estimator. It still predicts. To monitor it, retrain it "
            "as a steelyard model."
        )
    return profile


def measure_drift(model: Any, batches: Iterable[Any]) -> Drift:
    profile, classes = profile_of(model), plain(model.classes_)
    shares = _class_shares(model, profile)
    columns, sums = ColumnMonitor(profile, shares), None
    for X in batches:
        parsed = model.encoder_.parse(X)
        width = max(len(classes), parsed.raw.dense.shape[1], 16)
        for block in blocks(len(parsed), _CELLS_AT_ONCE // width + 1):
            rows = parsed if block.stop - block.start == len(parsed) else parsed[block]
            columns.add(rows)
            if takes_parsed(model) or not block.start:
                given = rows if takes_parsed(model) else X
                own = ScoreSums.of(*answers_of(model, given, model.classes_)[:2])
                sums = own if sums is None else sums + own
    if sums is None:
        raise InputError("There are no rows to compare with the training rows. Pass some.")
    alarms = ranked_alarms(columns.alarms(DRIFTED), model)
    estimates, rates = np.full((3, len(classes)), np.nan), np.full(len(classes), np.nan)
    if hasattr(model, "goal_") and (expected := ExpectedScores.of(model, shares)):
        alarms += expected.alarms(sums, classes)
        means = sums.probabilities / sums.weight
        found = estimate_shares(expected.held_out, expected.probabilities, means, columns.n_rows)
        estimates = estimates if found is None else found
        rates = expected.sums.answers / expected.sums.weight if expected.knows_answers else rates
    by_class = {
        label: ClassDrift(
            float(shares[code]),
            None if np.isnan(estimate) else estimate,
            None if np.isnan(estimate) else (low, high),
            None if np.isnan(rates[code]) else float(rates[code]),
            float(sums.answers[code] / sums.weight),
        )
        for code, (label, (estimate, low, high)) in enumerate(
            zip(classes, estimates.T.tolist(), strict=True)
        )
    }
    return Drift(columns.n_rows, alarms, by_class)


class InputCheck:
    """The columns of a sample of each batch, checked only for changes that mean a fault."""

    def __init__(self, model: Any) -> None:
        self._model, profile = model, getattr(model, "_profile", None)
        self._columns = profile and ColumnMonitor(profile, _class_shares(model, profile))

    def add(self, rows: Parsed) -> None:
        if self._columns:
            self._columns.add(rows, _QUICK_ROWS)

    def message(self) -> str | None:
        alarms = ranked_alarms(self._columns.alarms(BROKEN), self._model) if self._columns else []
        if not alarms:
            return None
        columns = list(dict.fromkeys(alarm.column for alarm in alarms))
        said = [alarm.message for alarm in alarms if alarm.column in columns[:_COLUMNS_QUOTED]]
        if (n_more := len(columns) - _COLUMNS_QUOTED) > 0:
            said.append(f"{n_more:,} more column(s) changed too.")
        return (
            f"The input looks broken, so the answers may be wrong. {' '.join(said)} "
            "For details, run `steelyard monitor` or model.drift."
        )

    def report(self) -> None:
        if message := self.message():
            note(message)


def _class_shares(model: Any, profile: Profile) -> Values:
    """What new rows are expected to have. Weights change a goal's shares, but not the rows."""
    goal = getattr(model, "goal_", None)
    if goal and (goal.stated_shares or not profile.weighted):
        return np.asarray(goal.shares)
    return np.asarray(profile.class_rows / profile.class_rows.sum())


def reliance_of(model: Any) -> dict[str, float]:
    """Each named or dense column's share of the importances. Empty if the model gives none."""
    try:
        shares = model.feature_importances_
    except (AttributeError, InputError):
        return {}
    names = model.encoder_.schema.names
    if names:
        return dict(zip(names, shares.tolist(), strict=True))
    return {f"x{place}": float(shares[place]) for place in np.flatnonzero(shares)}


def ranked_alarms(alarms: list[Alarm], model: Any) -> list[Alarm]:
    if alarms and (reliance := reliance_of(model)):
        alarms = [replace(it, reliance=reliance.get(str(it.column), 0.0)) for it in alarms]
    return sorted(alarms, key=lambda it: (-(it.reliance or 0), -abs(it.observed - it.expected)))
