"""What a report is about: an evaluation, and what is known of the model behind it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from steelyard.metrics.confusion import Values, ratio
from steelyard.metrics.result import Evaluation
from steelyard.report import findings
from steelyard.report.wording import class_names, listed, marked
from steelyard.runtime.printable import printable
from steelyard.validation.leaks import Leak

if TYPE_CHECKING:
    from steelyard.decisions.goals import Goal
    from steelyard.decisions.promises import Promise
    from steelyard.selection.learning_curve import LearningCurve

UNSAVED = "MODEL"


@dataclass(frozen=True)
class Aim:
    """The goal of the model that gave the answers."""

    goal: "Goal"
    """Its codes are those of the evaluation's classes."""

    metric: str | None
    """None for a function of the user's, which an evaluation cannot report."""

    promises: Sequence["Promise"] = ()
    """Of a saved model, checked on the evaluation."""


@dataclass(frozen=True)
class Training:
    """What only a training run knows."""

    n_rows: int
    validation: str
    untreated: Evaluation | None = None
    curve: "LearningCurve | None" = None
    threshold: tuple[int, float] | None = None
    """Of the final model, with the code of its class."""


@dataclass(frozen=True)
class Subject:
    result: Evaluation
    leaks: Sequence[Leak] = ()
    model: str | None = None
    """The file of the model that gave the scores, for commands."""

    training: Training | None = None
    aim: Aim | None = None

    @property
    def goal(self) -> "Goal | None":
        return self.aim.goal if self.aim else None

    @property
    def abstains(self) -> bool:
        return self.goal is not None and self.goal.max_error is not None

    @property
    def accepts_mistakes(self) -> bool:
        """Whether the goal takes many mistakes of one kind to avoid another."""
        return self.result.expected_cost is not None or bool(self.goal and self.goal.gated)

    @cached_property
    def names(self) -> list[str]:
        return class_names(self.result.classes)

    def name(self, code: int) -> str:
        return marked(self.names[code])

    def listed(self, codes: Sequence[int]) -> str:
        return listed([self.name(code) for code in codes])

    @cached_property
    def weakest(self) -> list[int]:
        return findings.by_weakness(self.result)

    @cached_property
    def focus(self) -> int | None:
        """The one class whose predictions are alerts, if there is such a class."""
        if self.goal and len(self.goal.gated) == 1:
            return self.goal.gated[0]
        positive = self.result.summary.positive
        if positive is None and len(self.names) == 2:
            return int(self.result.full_support.argmin())
        return positive

    @cached_property
    def largest(self) -> int:
        """What doing nothing answers. Among equals, it raises no alert."""
        support = self.result.full_support
        return max(range(len(self.names)), key=lambda code: (support[code], code != self.focus))

    @cached_property
    def idle(self) -> Evaluation:
        """Of always answering the largest class."""
        result = self.result
        confusion = np.zeros((len(self.names),) * 2)
        confusion[:, self.largest] = support = result.full_support
        summary = replace(result.summary, support=support, confusion=confusion, rankings={})
        return Evaluation(result.classes, summary, result.n_rows)

    @cached_property
    def scale(self) -> Values:
        """Per class, from the evaluation's counts to real rows, which a stated prevalence parts."""
        if self.result.prevalence is None:
            return np.ones(len(self.names))
        result = self.result
        rows = result.class_rows + self.unanswered * (result.full_support > result.summary.support)
        return np.nan_to_num(ratio(rows, result.full_support))

    @cached_property
    def unanswered(self) -> Values:
        result = self.result
        weights = result.full_support - result.summary.support
        if result.prevalence is None and weights.any():
            return weights
        return np.array([result.unanswered.get(it, 0) for it in result.classes], float)

    @cached_property
    def sizes(self) -> Values:
        """Each class's rows, with those that have no prediction."""
        return np.round(self.result.summary.support * self.scale + self.unanswered, 9)

    def found(self, result: Evaluation | None = None) -> Values:
        """Each class's rows that the model, or a baseline, gets right."""
        if result is not None and result is self.idle:
            return np.where(np.arange(len(self.names)) == self.largest, self.sizes, 0)
        return np.round((result or self.result).summary.tally.hits * self.scale, 9)

    def confusions(self, code: int, most: int) -> list[tuple[str, float]]:
        """Where a class's missed rows went, commonest first. The sizes add up to the misses."""
        assert self.result.summary.confusion is not None
        row = np.round(self.result.summary.confusion[code] * self.scale[code], 9)
        row[code] = 0
        order = np.argsort(-row, kind="stable")[: np.count_nonzero(row)]
        named = order if len(order) <= most + 1 else order[:most]
        parts = [(self.name(other), float(row[other])) for other in named]
        if len(rest := order[len(named) :]):
            parts.append((f"{len(rest):,} other classes", float(row[rest].sum())))
        if self.unanswered[code]:
            parts.append(("no prediction", float(self.unanswered[code])))
        return parts

    def retune_around(self, code: int) -> tuple[str, str] | None:
        """The command that sets a class's threshold: the parts before and after the number."""
        if self.model is None:
            return None
        path = Path(self.model)
        new = "NEW" if self.model == UNSAVED else str(path.with_stem(f"{path.stem}-retuned"))
        setting = printable(f"{self.result.classes[code]}=0")
        words = ["steelyard", "retune", printable(self.model), "--threshold", setting]
        before, _, quote = shlex.join(words).rpartition("0")
        return before, f"{quote} -o {shlex.quote(printable(new))}"
