"""Rows on Spark for a training run, with a hold-out that every task draws alike."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD
from sklearn.base import clone

from steelyard.base.classifier import Classifier
from steelyard.cells.matching import plain, positive_class
from steelyard.decisions.amounts import amount_position
from steelyard.decisions.classifier import decide
from steelyard.decisions.tuned import TunedClassifier
from steelyard.features.schema import Schema
from steelyard.forest.classifier import ForestClassifier
from steelyard.metrics.evaluator import Evaluator
from steelyard.metrics.result import Evaluation
from steelyard.metrics.shares import class_factors
from steelyard.runtime.errors import InputError
from steelyard.spark.background import background_of
from steelyard.spark.blocks import Block
from steelyard.spark.growing import grow_forest
from steelyard.spark.profile import profile_of
from steelyard.spark.statistics import DatasetStatistics
from steelyard.spark.tasks import merged, shipped
from steelyard.spark.votes import MOST_SCORES, out_of_bag
from steelyard.validation.leaks import Leak
from steelyard.validation.leaky_columns import without_columns
from steelyard.validation.schemes import Validation
from steelyard.workflows.training import Judgement

_NO_GROUPS = ("leaky_columns", "serial_numbers")


@dataclass(frozen=True)
class SparkSet:
    method: TunedClassifier
    blocks: RDD[Block]
    classes: NDArray[Any]
    validation: Validation
    leaks: list[Leak]
    grouped: bool
    megabytes: float

    @property
    def schema(self) -> Schema:
        return self._statistics.schema

    @property
    def counts(self) -> NDArray[np.int64]:
        return self._statistics.counts

    def final_model(self) -> TunedClassifier:
        model = self._tuned(self.blocks, self._statistics)
        profile = profile_of(self.blocks, model.encoder_, self.counts, self._statistics.weighted)
        model._profile = model.estimator_._profile = profile
        return model

    def judge(self, untreated: ForestClassifier | None = None) -> Judgement:
        model: Classifier = self._trained
        if untreated is not None:
            rows = self._side(tested=False)
            model = grow_forest(untreated, rows, self._training, self.classes, self.megabytes)
        evaluation = self._evaluation(model)
        grouped = self.grouped or any(leak.kind == "entity" for leak in self.leaks)
        share = 1 - self._training.counts.sum() / self.counts.sum()
        description = self.validation.describe(grouped, share=share)
        unscored = plain(self.classes[self._training.counts == self.counts])
        return Judgement(evaluation, description, [evaluation.macro_f1], unscored)

    def without(self, columns: list[str]) -> Self:
        def blanked(block: Block) -> Block:
            return replace(block, parsed=without_columns(block.parsed, columns))

        return replace(self, blocks=self.blocks.map(blanked))

    def of_known_entities(self) -> None:
        """The stored blocks hold one grouping, and another would read the folder again."""

    @cached_property
    def _statistics(self) -> DatasetStatistics:
        statistics = DatasetStatistics.of(self.blocks, len(self.classes))
        if self.method.amount is not None:
            amount_position(statistics.schema, self.method.amount)
        return statistics

    @cached_property
    def _training(self) -> DatasetStatistics:
        statistics = DatasetStatistics.of(self._side(tested=False), len(self.classes))
        if statistics.counts.sum() == self.counts.sum():
            raise InputError("No rows can be held out. Add rows, or use finer groups.")
        return statistics

    @cached_property
    def _trained(self) -> TunedClassifier:
        return self._tuned(self._side(tested=False), self._training)

    def _side(self, tested: bool) -> RDD[Block]:
        few, seed, share = self._statistics.few, self.method.random_state, self.validation.test_size
        parts = self.blocks.map(lambda it: it.take(few.tested(it.groups, share, seed) == tested))
        return parts.filter(lambda part: len(part.codes) > 0)

    def _tuned(self, blocks: RDD[Block], statistics: DatasetStatistics) -> TunedClassifier:
        forest = grow_forest(
            self.method.estimator, blocks, statistics, self.classes, self.megabytes
        )
        forest.encoder_.background = background_of(blocks, forest.encoder_)
        votes, held_out = out_of_bag(forest, blocks, statistics, self.method.amount)
        if len(held_out.codes):
            forest.oob_score_ = votes.result().accuracy or 0.0
        tuned: TunedClassifier = clone(self.method)
        return tuned.adopt(forest, self.classes, statistics.sizes, held_out)

    def _evaluation(self, local: Classifier) -> Evaluation:
        tuned, classes, whole = self._trained, self.classes, self._statistics
        place = positive_class(classes, whole.sizes, tuned.positive_, or_rarer=True)
        positive = None if place is None else plain(classes)[place]
        costs, weighted, factors = tuned.goal_.costs, whole.weighted, None
        if tuned.goal_.stated_shares:
            is_tested = whole.counts > self._training.counts
            tested = np.where(is_tested, whole.sizes - self._training.sizes, 0)
            factors = class_factors(tested, tuned.goal_.shares)
        by_group = self.grouped or any(leak.kind not in _NO_GROUPS for leak in self.leaks)
        models = shipped(self.blocks.context, local), shipped(self.blocks.context, costs and tuned)

        def judge(own: Iterable[Block]) -> Iterator[Evaluator]:
            model, pricing = (it.value for it in models)
            evaluator = Evaluator(classes=classes, positive=positive, max_scores=MOST_SCORES)
            for block in own:
                answers = decide(model, block.parsed)
                weights = block.weights if weighted else None
                if factors is not None:
                    weights = block.weights * factors[block.codes]
                evaluator.add(
                    classes[block.codes],
                    answers.labels,
                    scores=answers.probabilities,
                    sample_weight=weights,
                    groups=block.groups if by_group else None,
                    abstained=answers.abstained,
                    amounts=pricing.rule_.filled(pricing.amounts(block.parsed)) if costs else None,
                )
            yield evaluator

        result = merged(self._side(tested=True).mapPartitions(judge), Evaluator.merge).result()
        for model in models:
            model.unpersist()
        result = result if factors is None else result.at_stated_shares()
        return result.with_costs(costs.fixed, costs.per_amount) if costs else result
