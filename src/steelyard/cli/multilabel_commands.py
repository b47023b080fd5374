"""The commands for several labels a row. Their parameters are the options that apply.

``read`` is the table in which the single-label command met several labels, if it did.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from steelyard.archive.model_file import load
from steelyard.cells.options import ReadOptions
from steelyard.cells.table import Table
from steelyard.cli.console import say, session, show, show_json
from steelyard.cli.goals import goal_parameters
from steelyard.cli.model_kind import is_multilabel_model
from steelyard.cli.options import as_list
from steelyard.cli.training_options import check_test_file, text_vectorizer, validation_of
from steelyard.files.reading import read_table
from steelyard.files.writers import check_table_output
from steelyard.multilabel.classifier import MultiLabelClassifier
from steelyard.report import multilabel as views
from steelyard.report.monitoring import model_view
from steelyard.report.page import write_sections
from steelyard.report.sections import Section
from steelyard.report.terminal import text
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.output import check_outputs
from steelyard.workflows.multilabel import evaluation, training
from steelyard.workflows.multilabel import prediction as predicting
from steelyard.workflows.multilabel.dataset import (
    LabelColumns,
    inspect_examples,
    multilabel_examples,
)

Texts = list[str] | None


def train(
    *,
    data: Path,
    label: Texts,
    label_separator: str | None,
    output: Path | None,
    report: Path | None,
    metric: str | None,
    min_recall: Texts,
    alerts: str | None,
    threshold: Texts,
    min_precision: Texts,
    test: Path | None,
    validation: str | None,
    test_size: float,
    folds: int | None,
    repeats: int,
    group: str | None,
    known_entities: bool,
    time: str | None,
    gap: str | None,
    weight: str | None,
    char_ngrams: int | None,
    dictionary: Path | None,
    embeddings: str | None,
    seed: int,
    jobs: int,
    details: bool,
    json: bool,
    quiet: bool,
    options: ReadOptions,
    read: Table | None,
) -> None:
    check_outputs([output, report], [data, test, dictionary])
    check_test_file(test, validation or folds or repeats != 1 or test_size != 0.3)
    scheme = validation_of(validation, test_size, folds, repeats, gap, known_entities, time)
    if scheme.method == "oob":
        raise InputError("No forest is grown for several labels. Validate by holdout or kfold.")
    goals = _goals(metric, threshold, min_recall, min_precision, alerts)
    method = MultiLabelClassifier(**goals, n_jobs=jobs, random_state=seed)
    with session(quiet):
        table = read or _read(data, label, options)
        columns = LabelColumns(tuple(label or ()), label_separator, group, time, weight)
        columns, vectorizer = columns.found_in(table), text_vectorizer(char_ngrams, dictionary)
        examples = multilabel_examples(table, columns, options, vectorizer, jobs, embeddings)
        run = training.run_training(method, examples, columns, options, scheme, test)
        if output:
            run.model.save(output)
        if report:
            sections = views.evaluation_sections(run.judged, output)
            sections.append(views.decision_section(run.model.decision_))
            sections.append(views.words_section(run.model.class_words(8)))
            write_sections(report, table.origin.name, views.scope(run.judged.evaluation), sections)
        if json:
            show_json(run.to_dict())
        else:
            _show_judgement(run.judged, output, details)
        note(f"Saved the model as {output}." if output else "No model was saved. Pass -o MODEL.")


def predict(
    *,
    model: Path,
    data: Path,
    output: Path | None,
    top_k: int,
    reasons: int,
    quiet: bool,
    options: ReadOptions,
) -> None:
    check_table_output(output, [model, data])
    with session(quiet):
        n_rows = predicting.predict_file(load(model), data, output, options, top_k, reasons)
    if output and str(output) != "-" and not quiet:
        say(f"Wrote {n_rows:,} rows to {output}.")


def evaluate(
    *,
    data: Path,
    label: Texts,
    label_separator: str | None,
    model: Path | list[Path] | None,
    prediction: str | Texts,
    score: Texts,
    threshold: float | None,
    weight: str | None,
    group: str | None,
    report: Path | None,
    details: bool,
    as_json: bool,
    quiet: bool,
    options: ReadOptions,
    read: Table | None,
) -> None:
    models, predictions = as_list(model), as_list(prediction)
    if bool(models) == bool(predictions or score):
        raise InputError("Say what to judge: either --model, or --prediction, --score or both.")
    if len(models + predictions) > 1:
        raise InputError("With several labels a row, evaluate one model or column at a time.")
    if threshold is not None and (prediction or not score):
        raise InputError("--threshold goes with --score, and no --prediction.")
    if read and str(data) == "-":
        raise InputError("These rows have several labels. Save them to a file, and name that.")
    check_outputs([report], [data, *models])
    columns = LabelColumns(tuple(label or ()), label_separator, group, None, weight)
    with session(quiet):
        if not models:
            table = _read(data, label, options)
            judged = evaluation.evaluate_columns(
                table, columns, options, next(iter(predictions), None), score or (), threshold
            )
        elif isinstance(classifier := load(models[0]), MultiLabelClassifier):
            judged = evaluation.evaluate_model(classifier, data, columns, options)
        else:
            raise InputError(
                f"{models[0]} gives one label a row, and these rows have several. Train a model "
                "on such rows."
            )
        saved = next(iter(models), None)
        if report:
            title = "Evaluation" if str(data) == "-" else data.name
            sections = views.evaluation_sections(judged, saved)
            write_sections(report, title, views.scope(judged.evaluation), sections)
    if as_json:
        show_json(judged.to_dict())
    else:
        _show_judgement(judged, saved, details)


def inspect(
    *,
    data: Path,
    label: Texts,
    label_separator: str | None,
    json: bool,
    quiet: bool,
    options: ReadOptions,
    read: Table | None,
) -> None:
    if is_multilabel_model(data):
        if label or label_separator or options.flags():
            raise InputError(
                f"{data} is a model. Leave out --label and the options for data files."
            )
        with session(quiet):
            model = load(data)
            description, decision = model.describe(), model.decision_
        if json:
            show_json(description.to_dict() | {"decision": decision})
        else:
            show(model_view(description), views.sections_view([views.decision_section(decision)]))
        return
    with session(quiet):
        table = read or _read(data, label, options)
        columns = LabelColumns(tuple(label or ()), label_separator).found_in(table)
        found = inspect_examples(multilabel_examples(table, columns, options))
    _show(json, found, views.inspection_sections(found))


def retune(
    *,
    model: Path,
    output: Path | None,
    metric: str | None,
    min_recall: Texts,
    alerts: str | None,
    threshold: Texts,
    min_precision: Texts,
    json: bool,
    quiet: bool,
) -> None:
    check_outputs([output], [model])
    with session(quiet):
        classifier = load(model)
        if goals := _goals(metric, threshold, min_recall, min_precision, alerts):
            classifier.retune(**goals)
        if output:
            classifier.save(output)
    decision = classifier.decision_
    _show(json, {"decision": decision}, [views.decision_section(decision)])


def _goals(
    metric: str | None, threshold: Texts, recall: Texts, precision: Texts, alerts: str | None
) -> dict[str, Any]:
    goals = goal_parameters(
        metric, min_recall=recall, alerts=alerts, min_precision=precision, threshold=threshold
    )
    label, _, share = (alerts or "").rpartition("=")
    return goals | ({"alerts": {label: share}} if label else {})


def _read(data: Path, label: Texts, options: ReadOptions) -> Table:
    return read_table(data, replace(options, expected=tuple(label or ())))


def _show_judgement(
    judged: evaluation.MultiLabelJudgement, model: Path | None, details: bool
) -> None:
    show(views.questions_view(views.evaluation_sections(judged, model, details)))
    if not details:
        show(text("--details shows every label and figure.", "dim"))


def _show(json: bool, values: dict[str, Any], sections: list[Section]) -> None:
    if json:
        show_json(values)
    else:
        show(views.sections_view(sections))
