"""One list of classes for the true labels, the predictions and the columns of scores."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from steelyard.cells.matching import (
    classes_in_names,
    conventional_pair,
    label_key,
    matching,
    plain,
    positive_class,
)
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.limits import MAX_CLASSES, check_limit

TRUTH, PREDICTED, GIVEN = "true labels", "predictions", "classes"
_ALIKE = "Write the labels in the same way everywhere."


class Alignment:
    """The classes met so far, in the order met. Each source may spell them in its own way."""

    def __init__(self, classes: Iterable[Any] | None = None, positive: Any = None) -> None:
        self.labels: list[Any] = []
        self.owners: list[int] = []
        """The class of each column of scores."""

        self._named_positive = positive
        self._places: dict[Any, int] = {}
        self._spellings: dict[str, dict[Any, int]] = defaultdict(dict)
        if classes is not None:
            self._give(plain(classes))

    def _give(self, labels: list[Any]) -> None:
        if len(set(labels)) != len(labels):
            raise InputError(f"The classes {quoted(labels)} name one twice. List each once.")
        self._place(labels, GIVEN)

    def coded(self, labels: list[Any], codes: Integers, source: str) -> Integers:
        """From places among a batch's labels to places among the classes."""
        places = self._place(labels, source)
        return codes if places == list(range(len(places))) else np.array(places, np.int32)[codes]

    def absorb(self, other: "Alignment") -> list[int]:
        """Meet the classes that another has met, and give their places here."""
        places: dict[int, int] = {}
        for source, spellings in other._spellings.items():
            places |= dict(zip(spellings.values(), self._place([*spellings], source), strict=True))
        owners = [places[owner] for owner in other.owners]
        if self.owners not in ([], owners):
            raise InputError(
                "The parts disagree on the scores' classes. Give classes and positive."
            )
        self.owners = owners
        return [places[place] for place in range(len(other.labels))]

    def _used_by(self, source: str) -> set[int]:
        return set(self._spellings[source].values())

    def _place(self, labels: list[Any], source: str) -> list[int]:
        """A label that spells no known class becomes a new one."""
        spellings = self._spellings[source]
        spellings |= {label: self._places[label] for label in labels if label in self._places}
        if unknown := [label for label in labels if label not in spellings]:
            # Two labels that one source tells apart, such as "01" and "1", are two classes.
            free = defaultdict(list)
            for place in set(range(len(self.labels))) - self._used_by(source):
                free[label_key(self.labels[place])].append(place)
            for label in unknown:
                places = free.pop(label_key(label), []) if free else []
                spellings[label] = places[0] if len(places) == 1 else self._add(label, source)
        return [spellings[label] for label in labels]

    def _add(self, label: Any, source: str) -> int:
        if source == PREDICTED and _is_fraction(label) and not any(map(_is_fraction, self.labels)):
            raise InputError(
                f"The predictions hold {quoted([label])}, which is no class. Give probabilities "
                "as scores= (--score)."
            )
        if self.labels:
            label = _like(self.labels, label, source)
        check_limit(len(self.labels) + 1, MAX_CLASSES, "classes", "Check the columns of labels.")
        self._places[label] = len(self.labels)
        self.labels.append(label)
        return len(self.labels) - 1

    def assign_columns(
        self, width: int, names: list[Any], true_labels: list[Any], answers: list[Any]
    ) -> None:
        """Columns of scores follow the classes given, or their own names, or the sorted labels."""
        if not self._used_by(GIVEN):
            met = Alignment()
            met._place(true_labels, TRUTH)
            met._place(answers, PREDICTED)
            # pandas and Polars number the columns that were given no names.
            unnamed = names in ([], [*range(width)], [f"column_{n}" for n in range(width)])
            if named := None if unnamed else classes_in_names(names, met.labels):
                self._give([_like(met.labels, label, "columns") for label in named])
            else:
                self._place(conventional_pair(met.labels) or sorted(met.labels), "columns")
        if width != len(self.labels):
            raise InputError(
                f"There are {width} columns of scores, but the classes are {quoted(self.labels)}. "
                "Name the class of each column with classes=."
            )
        self.owners = list(range(width))

    def assign_lone_column(self, truth: Integers) -> None:
        self._complete_pair()
        labels = self.labels
        # Most owners are known without the pass over the rows that counts them.
        owner = positive_class(labels, np.ones(len(labels)), self._named_positive)
        if owner is None:
            owner = positive_class(labels, np.bincount(truth, minlength=len(labels)))
        if owner is None:
            raise InputError(
                f"One column of scores could belong to any of the classes {quoted(labels)}. "
                "Name its class with positive= (--positive), or give one column per class."
            )
        self.owners = [owner]

    def _complete_pair(self) -> None:
        """Rows of a single class may still be one side of a yes-or-no question."""
        if len(self.labels) == 1:
            pair, named = conventional_pair(self.labels), self._named_positive
            if named is not None and matching(pair or self.labels, named) is None:
                pair = plain([named])
            self._place(pair or [], "positive class")

    def finish(self) -> list[int]:
        """Check that the sources speak of the same classes, and give their order in results."""
        self._complete_pair()
        true, predicted, given = map(self._used_by, (TRUTH, PREDICTED, GIVEN))

        def names(places: set[int]) -> str:
            return quoted(self.labels[place] for place in sorted(places))

        if given and not true & given:
            raise InputError(
                f"The true labels are {names(true)}, but the classes are {names(given)}. {_ALIKE}"
            )
        if predicted - given and self._clash(true, predicted):
            raise InputError(
                f"The true labels are {names(true)}, but the predictions are {names(predicted)}. "
                + _ALIKE
            )
        if not given and 1 < len(self.owners) < len(self.labels):
            raise InputError("The first batch lacked a class. Name the columns with classes=.")
        if true - given - predicted and given:
            note(f"The model does not know {names(true - given)}, so those rows count as missed.")
        elif (strays := predicted - true - given) and true - predicted:
            note(
                f"{names(strays)} is predicted but never true, and "
                f"{names(true - predicted)} is true but never predicted. Check their spelling."
            )
        others = set(range(len(self.labels))) - given
        return sorted(given) + sorted(others, key=self.labels.__getitem__)

    def _clash(self, true: set[int], predicted: set[int]) -> bool:
        if min(len(true), len(predicted)) < 2 or true == predicted:
            return False
        # Detectors of outliers answer -1 for what the labels call 1.
        meanings = [{label_key(self.labels[place]) for place in side} for side in (true, predicted)]
        return not true & predicted or ({0, 1} in meanings and {-1, 1} in meanings)


def _is_fraction(label: Any) -> bool:
    number = label_key(label)
    return isinstance(number, Decimal) and number != number.to_integral_value()


def _like(known: list[Any], label: Any, source: str) -> Any:
    """A new label as text or as a number, whichever the known ones are."""
    if isinstance(label, str) == isinstance(known[0], str):
        return label
    number = label_key(label)
    if isinstance(number, str) or all(isinstance(label_key(other), str) for other in known):
        raise InputError(
            f"The {source} hold {quoted([label])}, but the classes are {quoted(known)}. {_ALIKE}"
        )
    if not isinstance(label, str):
        return str(label)
    return int(number) if float(number).is_integer() else float(number)
