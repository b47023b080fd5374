"""A calibration and a rule, learned together from held-out scores, and the account of them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.matching import plain
from steelyard.decisions.calibration import Calibration
from steelyard.decisions.goals import Goal
from steelyard.decisions.promises import Promise
from steelyard.decisions.rule_search import RuleSearch, plain_rule
from steelyard.decisions.rules import Rule
from steelyard.decisions.thresholds import promised_recall, rows_needed
from steelyard.decisions.wording import rule_in_words
from steelyard.metrics.confusion import ratio
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.validation.held_out import HeldOut


@dataclass(frozen=True, eq=False)
class Tuning:
    classes: NDArray[Any]
    goal: Goal
    held_out: HeldOut
    calibration: Calibration
    rule: Rule

    @classmethod
    def fit(
        cls,
        classes: NDArray[Any],
        sizes: NDArray[np.float64],
        goal: Goal,
        held_out: HeldOut,
        calibrate: bool = True,
    ) -> Self:
        """``sizes`` are the classes' real rows, or their weight."""
        learned = [code for code in goal.gated if code not in goal.thresholds]
        budgeted = goal.alerts is not None
        if budgeted and goal.amount is not None and held_out.amount(goal.amount) is None:
            raise InputError(
                f"A budget needs the held-out rows' amounts, and the model kept none of "
                f"{goal.amount!r}. Train with this amount column."
            )
        if unscored := [code for code in learned if not held_out.support[code]]:
            raise InputError(
                f"No row of {quoted(classes[unscored])} could be held out, so no threshold can be "
                "set for it. Add rows of that class, or state another goal."
            )
        shift = np.where(sizes > 0, ratio(goal.shares, sizes / sizes.sum()), 1)
        untouched = Calibration.identity(len(classes)).shifted(shift)
        if not _tunable(held_out):
            if learned or budgeted or goal.max_error is not None:
                raise InputError("A threshold needs held-out rows of two classes. Add rows.")
            note("Too few rows can be held out to calibrate or tune, so neither was done.")
            return cls(classes, goal, held_out, untouched, plain_rule(goal, held_out))
        fitted = Calibration.fit(held_out.scores, held_out.codes, held_out.weights_at(sizes))
        fitted = fitted.shifted(shift)
        beliefs = fitted(held_out.scores)
        search = RuleSearch(goal, held_out, beliefs if calibrate else untouched(held_out.scores))
        tuning = cls(
            classes, goal, held_out, fitted if calibrate else untouched, search.best(beliefs)
        )
        tuning._note_shortfalls(search)
        return tuning

    def summary(self) -> dict[str, Any]:
        """The goal, and each class's threshold or weight with its spread, as JSON values."""
        goal, rule, labels = self.goal, self.rule, plain(self.classes)
        search = RuleSearch(goal, self.held_out, self.calibration(self.held_out.scores))
        spreads = search.spreads(rule) if _tunable(self.held_out) else {}
        support = self.held_out.support
        entries = []
        for code, label in enumerate(labels):
            entry = {
                "class": label,
                "share": float(goal.shares[code]),
                "rows": round(support[code]),
            }
            if code in rule.thresholds:
                entry["threshold"] = rule.thresholds[code]
            else:
                entry["weight"] = float(rule.weights[code])
            entry["spread"] = list(spreads[code]) if code in spreads else None
            if code in goal.floors:
                entry["promised_recall"] = self._promised(search, code)
            entries.append(entry)
        return {
            "goal": goal.describe(self.classes),
            "rule": rule_in_words(rule, goal, labels),
            "promises": [promise.to_dict() for promise in self.promises()],
            "abstention": None if goal.max_error is None else self._abstention(search),
            "threshold": self._two_class_threshold(spreads),
            "classes": entries,
        }

    def promises(self) -> list[Promise]:
        """What the rule promises about new rows. A metric, costs or a threshold promise nothing."""
        goal, labels, support = self.goal, plain(self.classes), self.held_out.support
        search = RuleSearch(goal, self.held_out, self.calibration(self.held_out.scores))
        found = [
            Promise(
                "min_recall",
                labels[code],
                floor,
                self._promised(search, code),
                round(support[code]),
            )
            for code, floor in goal.floors.items()
        ]
        for code, cut in search.precision_cuts(self.rule).items():
            floor = goal.precision_floors[code]
            promised = floor if cut.promised == floor else _rounded_down(cut.promised)
            found.append(Promise("min_precision", labels[code], floor, promised, round(cut.rows)))
        if (bound := goal.max_error) is not None:
            cut = search.error_cut(self.rule)
            met = cut.promised == 1 - bound
            promised = bound if met else round(1 - _rounded_down(cut.promised), 4)
            found.append(Promise("max_error", None, bound, promised, round(cut.rows)))
        if goal.alerts is not None and goal.positive is not None:
            label, rows = labels[goal.positive], round(support.sum())
            found.append(Promise("alerts", label, goal.alerts, goal.alerts, rows))
        return found

    def _abstention(self, search: RuleSearch) -> dict[str, Any]:
        answered = search.answers(self.rule)[1] >= self.rule.min_confidence
        return {
            "min_confidence": self.rule.min_confidence,
            "answered": float(np.average(answered, weights=search.weights)),
        }

    def _two_class_threshold(
        self, spreads: dict[int, tuple[float, float]]
    ) -> dict[str, Any] | None:
        rule, positive = self.rule, 1 if self.goal.positive is None else self.goal.positive
        value = rule.threshold(positive)
        if value is None:
            return None
        varied = [
            replace(rule, thresholds={code: end})
            if rule.thresholds
            else replace(rule, weights=np.where(np.arange(2) == code, end, rule.weights))
            for code, ends in spreads.items()
            for end in ends
        ]
        spread = sorted(other.threshold(positive) or 0.0 for other in varied)
        return {"class": plain(self.classes)[positive], "value": value, "spread": spread or None}

    def _promised(self, search: RuleSearch, code: int) -> float:
        members = self.held_out.codes == code
        caught = self.rule.decide(search.probabilities[members]) == code
        recall = np.average(caught, weights=self.held_out.weights[members])
        return _rounded_down(promised_recall(float(recall), self.held_out.support[code]))

    def _note_shortfalls(self, search: RuleSearch) -> None:
        goal = self.goal
        if goal.precision_floors or goal.max_error is not None:
            for promise in self.promises():
                if not promise.as_asked:
                    self._note_unmet(promise)
        if goal.max_error is not None:
            self._note_unanswered(search)
        if goal.precision_floors or goal.thresholds:
            return
        for code in goal.gated:
            name, threshold = quoted([self.classes[code]]), self.rule.thresholds[code]
            if code in goal.floors:
                self._note_floor(name, code, self._promised(search, code))
            if threshold == 0:
                note(f"Some rows of {name} score as low as any, so its floor flags every row.")
            elif threshold > search.probabilities[:, code].max():
                note(f"The top-scored rows of {name} exceed the budget, so hardly any are flagged.")

    def _note_unmet(self, promise: Promise) -> None:
        if promise.is_floor:
            what = f"A precision of {promise.asked:g} on {quoted([promise.label])}"
            rows = self.held_out.support[plain(self.classes).index(promise.label)]
        else:
            what, rows = f"An error of at most {promise.asked:g}", self.held_out.support.sum()
        needed = rows_needed(promise.asked if promise.is_floor else 1 - promise.asked)
        cause = "too few held-out rows are answered that well at any threshold"
        if rows < needed:
            cause = f"that needs {needed} independent held-out rows, and there are {int(rows)}"
        note(
            f"{what} cannot be promised: {cause}. "
            f"The rule takes the surest threshold, which promises {promise.promised:g}."
        )

    def _note_unanswered(self, search: RuleSearch) -> None:
        """A bound on all errors can be met by never naming a rare class."""
        codes, confidence = search.answers(self.rule)
        if len(lost := np.setdiff1d(codes, codes[confidence >= self.rule.min_confidence])):
            note(
                f"Within this bound on the error, the model abstains on every held-out row that "
                f"it takes for {quoted(self.classes[lost])}."
            )

    def _note_floor(self, name: str, code: int, promised: float) -> None:
        floor, rows = self.goal.floors[code], self.held_out.support[code]
        if promised > floor - 1e-4 and rows >= rows_needed(floor):
            return
        cause = "an earlier floor takes too many of its rows"
        if rows < rows_needed(floor):
            needed = rows_needed(floor)
            cause = f"that needs {needed} independent held-out rows, and there are {int(rows)}"
        note(
            f"A recall of {floor:g} on {name} cannot be promised: {cause}. "
            f"The rule misses as few as it can, which promises {promised:g}."
        )


def _rounded_down(share: float) -> float:
    return float(np.floor(share * 1e4 + 1e-6) / 1e4)


def _tunable(held_out: HeldOut) -> bool:
    return bool(np.count_nonzero(held_out.support) > 1)
