"""`steelyard train`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from steelyard.cells.options import ReadOptions
from steelyard.cli import goals
from steelyard.cli.multilabel import or_multilabel
from steelyard.cli.options import (
    Data,
    Details,
    Embeddings,
    Gap,
    Group,
    Jobs,
    Json,
    KnownEntities,
    Label,
    Quiet,
    Repeats,
    Report,
    Seed,
    Time,
    Weight,
)
from steelyard.cli.reading import reads_files
from steelyard.cli.spark import Spark, spark_method, spark_session
from steelyard.cli.training_options import check_test_file, text_vectorizer, validation_of
from steelyard.runtime.errors import InputError
from steelyard.runtime.output import check_outputs


class Scheme(StrEnum):
    HOLDOUT = "holdout"
    KFOLD = "kfold"
    OOB = "oob"


@reads_files
@or_multilabel
def train(
    data: Data,
    label: Label = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model."),
    ] = None,
    report: Report = None,
    method: Annotated[
        str,
        typer.Option(metavar="NAME", help="auto, arsa-forest, or any that `compare` lists."),
    ] = "auto",
    trees: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=100_000, help="250 in a forest.")
    ] = None,
    max_depth: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="By default, trees grow in full.")
    ] = None,
    time_budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For each fit of the method auto.")
    ] = None,
    metric: goals.Metric = None,
    positive: goals.Positive = None,
    min_recall: goals.MinRecall = None,
    min_precision: goals.MinPrecision = None,
    threshold: goals.Threshold = None,
    max_error: goals.MaxError = None,
    costs: goals.Costs = None,
    amount: goals.Amount = None,
    alerts: goals.Alerts = None,
    prevalence: goals.Prevalence = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Judge on this file's rows, and hold out none of DATA."),
    ] = None,
    validation: Annotated[
        Scheme | None,
        typer.Option(help="How rows are held out: holdout, or kfold if --folds is given."),
    ] = None,
    test_size: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of rows that holdout tests on.")
    ] = 0.3,
    folds: Annotated[int | None, typer.Option(metavar="N", help="5 for kfold.")] = None,
    repeats: Repeats = 1,
    group: Group = None,
    known_entities: KnownEntities = False,
    time: Time = None,
    gap: Gap = None,
    weight: Weight = None,
    learning_curve: Annotated[
        bool, typer.Option("--learning-curve", help="Show whether more rows would help each class.")
    ] = False,
    char_ngrams: Annotated[
        int | None,
        typer.Option(metavar="N", min=2, help="In texts, also count runs of 2 to N characters."),
    ] = None,
    dictionary: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Words to keep whole in texts, one a line, in UTF-8."),
    ] = None,
    embeddings: Embeddings = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    details: Details = False,
    json: Json = False,
    spark: Spark = None,
    quiet: Quiet = False,
    *,
    options: ReadOptions,
) -> None:
    """Train a model, judge it on held-out rows, then refit it on all rows and save it.

    \b
    Examples:
      steelyard train payments.csv --label fraud -o fraud.steelyard --report fraud.html
      steelyard train payments.csv --label fraud --time paid_at --min-recall 1=0.9
      steelyard train news/ --encoding gb18030 --method arsa-forest -o news.steelyard
      steelyard train posts.csv --label tags --label-separator ';' -o tags.steelyard
    """
    check_outputs([output, report], [data, test, costs, dictionary])
    check_test_file(test, validation or folds or repeats != 1 or test_size != 0.3 or spark)
    from steelyard.cli.console import session, show, show_json
    from steelyard.features.embedding import suggest_embeddings
    from steelyard.monitoring.description import keep_figures
    from steelyard.report.training import training_view, write_training_report
    from steelyard.runtime.errors import note
    from steelyard.selection.methods import build_method
    from steelyard.workflows.dataset import load_dataset
    from steelyard.workflows.file_examples import file_examples
    from steelyard.workflows.given_test import TestFile
    from steelyard.workflows.training import run_training
    from steelyard.workflows.training_set import LocalSet

    with session(quiet):
        scheme = validation_of(validation, test_size, folds, repeats, gap, known_entities, time)
        if spark and embeddings is not None:
            raise InputError("Train with --embeddings on one machine, then predict with --spark.")
        if spark:
            method = spark_method(method, scheme, time, learning_curve)
        classifier = build_method(
            method,
            trees=trees,
            max_depth=max_depth,
            time_budget=time_budget,
            n_jobs=jobs,
            random_state=seed,
            **goals.goal_parameters(
                metric,
                positive,
                min_recall,
                costs,
                amount,
                alerts,
                prevalence,
                min_precision,
                threshold,
                max_error,
            ),
        )
        vectorizer = text_vectorizer(char_ngrams, dictionary)
        if spark:
            with spark_session(spark) as cluster:
                from steelyard.spark.training import TrainOptions, train_folder

                request = TrainOptions(data, label, group, weight, options, vectorizer)
                run, source = train_folder(cluster, classifier, request, scheme)
        else:
            examples, source = file_examples(
                load_dataset(
                    data,
                    label,
                    options,
                    group=group,
                    time=time,
                    weight=weight,
                ),
                vectorizer,
                jobs,
                keep_cells=bool(report or test),
                embeddings=embeddings,
            )
            given = TestFile(test, source, options, group, weight) if test else None
            rows = LocalSet.of(classifier, examples, scheme, seed, given)
            run = run_training(rows)
            run = replace(run, curve=rows.learning_curve()) if learning_curve else run
            source = replace(source, table=given.table) if given else source
            suggest_embeddings(examples.X, examples.codes)
        if output:
            keep_figures(run.model, run.judged.evaluation, run.judged.description)
            run.model.save(output)
        if report:
            write_training_report(run, source, method, report, output)
        if json:
            left_out = {"unlabelled": source.unlabelled, "synthetic": source.synthetic}
            show_json({"method": method, **run.to_dict(), "left_out": left_out})
        else:
            show(training_view(run, source, method, output, details))
        note(f"Saved the model as {output}." if output else "No model was saved. Pass -o MODEL.")
