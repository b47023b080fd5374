"""`train --spark`: judge a forest on held-out rows, beside an untreated one, then fit it on all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark import RDD
from pyspark.sql import SparkSession
from sklearn.base import clone

from steelyard.base.classifier import Classifier
from steelyard.cells.conventions import TrainingFile
from steelyard.cells.inference import typed_columns
from steelyard.cells.label_column import choose_label, read_labels
from steelyard.cells.matching import plain, positive_class
from steelyard.cells.options import ReadOptions
from steelyard.cells.reader import ColumnReader
from steelyard.cells.roles import Role, checked_roles
from steelyard.decisions.amounts import amount_position
from steelyard.decisions.classifier import DecidingClassifier, decide
from steelyard.decisions.tuned import TunedClassifier
from steelyard.features.parsed import Parsed
from steelyard.features.schema import Schema
from steelyard.features.tables import schema_of
from steelyard.features.text.vectorizer import TextVectorizer
from steelyard.metrics.evaluator import Evaluator
from steelyard.metrics.result import Evaluation
from steelyard.metrics.shares import class_factors
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.output import PathLike
from steelyard.sampling.provenance_columns import PROVENANCE_COLUMNS, SYNTHETIC
from steelyard.spark.background import background_of
from steelyard.spark.blocks import Block, stored_blocks
from steelyard.spark.frame_columns import Labels, on_a_sample, parse_part, serial_numbers
from steelyard.spark.groups import with_leak_groups
from steelyard.spark.growing import TASK_MEGABYTES, grow_forest
from steelyard.spark.leaks import SampleCheck
from steelyard.spark.parquet import ROW, ParquetFolder
from steelyard.spark.profile import profile_of
from steelyard.spark.resampling import real_rows
from steelyard.spark.statistics import DatasetStatistics
from steelyard.spark.tasks import merged, shipped
from steelyard.spark.votes import MOST_SCORES, out_of_bag
from steelyard.validation.leaky_columns import without_columns
from steelyard.validation.schemes import Validation
from steelyard.validation.sketch import RowSketch
from steelyard.workflows.file_evaluation import require_answers
from steelyard.workflows.file_examples import FileFacts
from steelyard.workflows.training import Judgement, TrainingRun, with_contrast

MEMORY_SETTING = "spark.steelyard.taskMegabytes"


@dataclass(frozen=True)
class TrainOptions:
    """What to learn from. Columns go by name."""

    path: PathLike
    label: str | None
    group: str | None
    weight: str | None
    options: ReadOptions
    vectorizer: TextVectorizer


def train_folder(
    spark: SparkSession, method: DecidingClassifier, request: TrainOptions, validation: Validation
) -> tuple[TrainingRun, FileFacts]:
    """``method`` wraps a forest, and ``validation`` is a hold-out."""
    assert isinstance(method, TunedClassifier)
    whole, options = ParquetFolder.open(spark, request.path), request.options
    folder = replace(whole, frame=real_rows(whole.frame))
    group, weight = (name and folder.find(name) for name in (request.group, request.weight))
    label = folder.find(request.label) if request.label else _chosen_label(folder, group, weight)
    if label in (group, weight):
        raise InputError(f"Column {label!r} is the label, and can have no other use. Name another.")
    given = checked_roles(
        {folder.find(n): role for n, role in options.roles.items()}, folder.columns
    )
    added = [name for name in folder.columns if name.startswith("steelyard_")]
    unused = {label, *added, *{group, weight}.difference(given)}
    names = [name for name in folder.columns if name not in unused]
    if not names:
        raise InputError(f"{request.path} has no column to learn from beside {label!r}.")

    def read_distinct(values: list[Any]) -> tuple[Any, NDArray[np.bool_]]:
        cells = pa.table({label: values, ROW: np.arange(len(values))})
        return read_labels(folder.as_table(cells), label, options)

    labels = Labels.of(folder.frame, label, read_distinct)
    synthetic = whole.frame.count() - folder.frame.count() if SYNTHETIC in folder.columns else 0
    for count, why in (
        (labels.unlabelled, "row(s) with no label"),
        (synthetic, "synthetic row(s)"),
    ):
        if count:
            note(f"Left out {count:,} {why}.")
    method.goal_of(labels.classes, labels.counts.astype(np.float64))
    schema, as_table = _schema(folder, names, given, label, request), folder.as_table

    def read(batch: pa.RecordBatch) -> Parsed:
        return parse_part(as_table(batch), schema, options)

    megabytes = float(spark.conf.get(MEMORY_SETTING, None) or TASK_MEGABYTES)
    with progress.task("Checking a sample for leaks"):
        check = SampleCheck.of(
            folder,
            lambda rows: parse_part(as_table(rows.select([*names, ROW])), schema, options),
            labels,
            label,
            group,
            validation.known_entities,
        )
    check.refuse_serials(given)
    for remark in check.remarks:
        note(remark)
    group = check.group_column(group, schema.having(Role.TEXT))
    with stored_blocks(folder.frame, [*names, ROW], read, labels, label, weight, group) as stored:
        with progress.task("Reading rows on Spark"):
            real = stored.map(check.applied).filter(lambda block: len(block.codes) > 0)
            blocks = with_leak_groups(real, int(labels.counts.sum()), bool(group), checked=True)
        run = _Trainer(method, labels.classes, megabytes, check).run(
            blocks, validation, bool(group)
        )
        if not check.natural:
            sketches = stored.map(lambda it: RowSketch.of(it.keys[~np.isin(it.keys, check.common)]))
            run.model.remember(merged(sketches, RowSketch.merge))
    return run, FileFacts(str(request.path), label, labels.unlabelled, synthetic, None)


def _chosen_label(folder: ParquetFolder, *steering: str | None) -> str:
    others, as_table = {*filter(None, steering), *PROVENANCE_COLUMNS}, folder.as_table
    return on_a_sample(
        folder.frame,
        folder.frame.columns,
        lambda rows: choose_label(as_table(rows), others),
    )


def _schema(
    folder: ParquetFolder,
    names: list[str],
    given: dict[str, Role],
    label: str,
    request: TrainOptions,
) -> Schema:
    """Roles and styles are settled on a sample, and then hold for every batch."""
    as_table, file = folder.as_table, TrainingFile(label, tuple(folder.columns))
    given = {name: Role(role) for name, role in serial_numbers(folder.frame, names).items()} | given

    def settle(rows: pa.Table) -> Schema:
        reader = ColumnReader(request.options)
        frame, roles = typed_columns(as_table(rows), names, given, reader)
        return schema_of(roles, reader.conventions(file), request.vectorizer, frame=frame)

    return on_a_sample(folder.frame, [*names, ROW], settle, by=names)


@dataclass(frozen=True)
class _Trainer:
    method: TunedClassifier
    classes: NDArray[Any]
    megabytes: float
    check: SampleCheck

    def run(self, blocks: RDD[Block], validation: Validation, grouped: bool) -> TrainingRun:
        statistics = DatasetStatistics.of(blocks, len(self.classes))
        if self.method.amount is not None:
            amount_position(statistics.schema, self.method.amount)
        few, seed, share = statistics.few, self.method.random_state, validation.test_size

        def side(tested: bool) -> RDD[Block]:
            parts = blocks.map(lambda it: it.take(few.tested(it.groups, share, seed) == tested))
            return parts.filter(lambda part: len(part.codes) > 0)

        train, test = side(False), side(True)
        trained = DatasetStatistics.of(train, len(self.classes))
        if trained.counts.sum() == statistics.counts.sum():
            raise InputError("No rows can be held out. Add rows, or use finer groups.")
        with progress.task("Training, and testing on held-out rows"):
            tuned = self._tuned(train, trained)
            place = positive_class(self.classes, statistics.sizes, tuned.positive_, or_rarer=True)
            positive = None if place is None else plain(self.classes)[place]
            factors = None
            if tuned.goal_.stated_shares:
                tested = np.where(
                    statistics.counts > trained.counts, statistics.sizes - trained.sizes, 0
                )
                factors = class_factors(tested, tuned.goal_.shares)
            by_group = grouped or any(it.kind != "leaky_columns" for it in self.check.leaks)
            scoring = _Scoring(positive, statistics.weighted, factors, by_group)
            evaluation = _judged(tuned, test, scoring)
            require_answers(evaluation)
        contrasts = {}
        names = self.check.columns("leaky_columns")
        if names and set(statistics.schema.needed) - set(names):

            def blanked(block: Block) -> Block:
                return replace(block, parsed=without_columns(block.parsed, names))

            with progress.task("Training without the leaky columns"):
                rest = train.map(blanked)
                blind = self._tuned(rest, DatasetStatistics.of(rest, len(self.classes)))
                result = _judged(blind, test.map(blanked), scoring)
                contrasts["without_leaky_columns"] = result.macro_f1
        with progress.task("Training an untreated forest, for contrast"):
            forest = clone(self.method.estimator).set_params(sampler=None)
            forest = grow_forest(forest, train, trained, self.classes, self.megabytes)
            untreated = _judged(forest, test, scoring)
        with progress.task("Training on all rows"):
            model = self._tuned(blocks, statistics)
            profile = profile_of(blocks, model.encoder_, statistics.counts, statistics.weighted)
            model._profile = model.estimator_._profile = profile
        unscored = plain(self.classes[trained.counts == statistics.counts])
        grouped = grouped or bool(self.check.columns("entity"))
        description = validation.describe(grouped, share=untreated.n_rows / statistics.counts.sum())
        judgement = Judgement(evaluation, description, [evaluation.macro_f1], unscored)
        leaks = [with_contrast(leak, contrasts) for leak in self.check.leaks]
        if not self.check.whole:
            leaks = [leak.adding("The check was on a sample of the rows.") for leak in leaks]
        return TrainingRun(
            model,
            statistics.counts,
            judgement,
            untreated.macro_f1,
            None,
            leaks,
            contrasts,
            untreated,
        )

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


class _Scoring(NamedTuple):
    positive: Any
    weighted: bool
    factors: NDArray[np.float64] | None
    """Per class, the weight that gives a stated prevalence."""

    by_group: bool


def _judged(local: Classifier, blocks: RDD[Block], scoring: _Scoring) -> Evaluation:
    positive, weighted, factors, by_group = scoring
    model, classes = shipped(blocks.context, local), local.classes_
    costs = local.goal_.costs if isinstance(local, TunedClassifier) else None

    def judge(own: Iterable[Block]) -> Iterator[Evaluator]:
        evaluator = Evaluator(classes=classes, positive=positive, max_scores=MOST_SCORES)
        for block in own:
            answers = decide(model.value, block.parsed)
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
                amounts=model.value.rule_.filled(model.value.amounts(block.parsed))
                if costs
                else None,
            )
        yield evaluator

    result = merged(blocks.mapPartitions(judge), Evaluator.merge).result()
    model.unpersist()
    result = result if factors is None else result.at_stated_shares()
    return result.with_costs(costs.fixed, costs.per_amount) if costs else result
