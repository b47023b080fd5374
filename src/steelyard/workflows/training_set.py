"""Rows in memory for a training run, judged by a validation scheme or on the user's test file."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.decisions.classifier import DecidingClassifier
from steelyard.features.schema import Schema
from steelyard.forest.classifier import ForestClassifier
from steelyard.runtime import progress
from steelyard.selection.cross_validation import positive_label, validate
from steelyard.selection.learning_curve import LearningCurve, curve_of
from steelyard.validation.examples import Examples
from steelyard.validation.leaks import Leak
from steelyard.validation.leaky_columns import without_columns
from steelyard.validation.schemes import Validation
from steelyard.validation.scoring import with_seed_and_gap
from steelyard.workflows.given_test import GivenTest, TestFile
from steelyard.workflows.training import Judgement


@dataclass(frozen=True)
class LocalSet:
    method: DecidingClassifier
    examples: Examples
    validation: Validation
    seed: int
    leaks: list[Leak]
    given: GivenTest | None = None
    fitted: DecidingClassifier | None = None
    """The method on all the examples, if reading the test file needed it."""

    known: bool = False
    """Whether test rows that share an entity with a training row are scored."""

    @classmethod
    def of(
        cls,
        method: DecidingClassifier,
        examples: Examples,
        validation: Validation,
        seed: int,
        test: TestFile | None = None,
    ) -> Self:
        # A goal that cannot be met is refused before any tree is grown.
        method.goal_for(examples)
        with progress.task("Checking for leaks"):
            examples = examples.checked(validation)
            leaks = examples.leaks
        method = with_seed_and_gap(method, validation, seed)
        if not test:
            return cls(method, examples, validation, seed, leaks)
        # The test file's entities must be read, though the model will set them aside.
        whole = examples.with_entities or examples
        with progress.task("Training on all rows"):
            model = (examples if whole is examples else examples.of_known_entities()).fit(method)
            given = test.read(model, whole, validation)
            if given.only_known:
                # With no new entity in the test file, the figures cannot be for new ones.
                examples, leaks = whole, [leak for leak in leaks if leak.kind != "entity"]
            elif whole is not examples:
                model = examples.fit(method)
        return cls(method, examples, validation, seed, leaks + given.leaks, given, model)

    @property
    def schema(self) -> Schema:
        schema: Schema = self.examples.X.schema
        return schema

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.examples.codes)

    def final_model(self) -> DecidingClassifier:
        return self.examples.fit(self.method) if self.fitted is None else self.fitted

    def judge(self, untreated: ForestClassifier | None = None) -> Judgement:
        method, examples = self.method, self.examples
        positive = positive_label(method, examples, None)
        if self.given:
            model = self.final_model() if untreated is None else examples.fit(untreated)
            result = self.given.judge(model, method, positive, self.known)
        elif untreated is None:
            result = validate(method, examples, self.validation, positive, self.seed)
        else:
            result = validate(untreated, examples, self.validation, positive, self.seed)
            priced = method.with_amounts(result.held_out, examples)
            result = replace(result, held_out=priced, goal=method.goal_for(examples))
        description = self.given.description if self.given else result.description
        return Judgement(
            result.evaluation, description, result.values(), result.unscored, result.held_out
        )

    def without(self, columns: list[str]) -> Self:
        blanked = replace(self.examples, X=without_columns(self.examples.X, columns))
        return replace(self, examples=blanked, fitted=None)

    def of_known_entities(self) -> Self | None:
        if not (self.examples.check and self.examples.check.columns("entity")):
            return None
        if self.given and self.given.only_known:
            return replace(self, known=True)
        return replace(self, examples=self.examples.of_known_entities(), fitted=None, known=True)

    def learning_curve(self) -> LearningCurve:
        return curve_of(self.method, self.examples, self.validation, random_state=self.seed)
