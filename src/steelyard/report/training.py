"""A training run, for the terminal and as a page."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from steelyard.base.explaining import ExplainingClassifier
from steelyard.cells.matching import plain
from steelyard.cells.roles import Role
from steelyard.report.decisions import decision_lines, decision_view, learning_curve_view
from steelyard.report.evaluation import subject_view
from steelyard.report.subject import UNSAVED, Aim, Subject, Training
from steelyard.report.terminal import table, text
from steelyard.report.wording import count, figure, shortened
from steelyard.runtime.output import PathLike
from steelyard.sampling.balance import balance_of, ratio_of
from steelyard.workflows.training import TrainingRun

if TYPE_CHECKING:
    from steelyard.workflows.file_examples import FileFacts

_COLUMNS_NAMED = 8
_CURVES_SHOWN = 6
_WORDS_TRIED = 30
_STAGES = {"before": "Rows of the training data", "after": "Weights after treatment"}
_CONTRASTS = {
    "without_leaky_columns": "without the leaky columns",
    "known_entities": "for known entities",
}


def training_view(
    run: TrainingRun,
    source: "FileFacts",
    method: str,
    saved: PathLike | None = None,
    details: bool = False,
) -> RenderableType:
    """One screen or, with ``details``, every class, figure and choice."""
    model = str(saved or UNSAVED)
    subject = Subject(run.judged.evaluation, run.leaks, model, _training(run), _aim(run))
    parts = [subject_view(subject, details)]
    if not details:
        before, after = (f"{ratio_of(sizes):,.1f}:1" for sizes in run.sizes.values())
        line = f"Imbalance ratio {before}" + f", {after} after treatment" * (after != before)
        line += f". OOB error {figure(run.oob_error)}" * (run.oob_error is not None)
        parts.append(text(f"{line}. Plain model: untreated forest.", "dim"))
    else:
        balance = [
            [when.capitalize(), figure(balance_of(sizes)), f"{ratio_of(sizes):,.1f}:1"]
            for when, sizes in run.sizes.items()
        ]
        facts = _facts(run, source, method) | _contrast(run)
        parts += [
            text(""),
            *(text(f"{name}: {fact}") for name, fact in facts.items()),
            text(""),
            table(["Treatment", "Balance", "Imbalance ratio"], balance),
            text(""),
            text("The final model, refitted on all rows", "bold"),
            *map(text, run.choice_lines),
            decision_view(run.model.decision_),
        ]
    if run.curve and (details or len(run.counts) <= _CURVES_SHOWN):
        parts += [text(""), learning_curve_view(run.curve)]
    return Group(*parts)


def _aim(run: TrainingRun) -> Aim:
    metric = getattr(run.model, "metric", None)
    return Aim(run.model.goal_, metric if isinstance(metric, str) else None)


def _training(run: TrainingRun) -> Training:
    model, threshold = run.model, run.model.threshold_
    positive = 1 if model.goal_.positive is None else model.goal_.positive
    return Training(
        int(run.counts.sum()),
        run.judged.description,
        run.untreated,
        run.curve,
        None if threshold is None else (positive, threshold),
    )


def write_training_report(
    run: TrainingRun,
    source: "FileFacts",
    method: str,
    path: PathLike,
    saved: PathLike | None = None,
) -> None:
    from steelyard.report.html import Extras, write_report
    from steelyard.report.specialists import Stage
    from steelyard.review.ranking import rank_label_errors
    from steelyard.workflows.file_evaluation import described

    cells, judged, model = source.table, run.judged, run.model
    labels = plain(model.classes_)

    def describe_rows(rows: list[int]) -> list[str]:
        assert cells is not None
        return [described(cells, row, source.label) for row in rows]

    explains = isinstance(model.estimator_, ExplainingClassifier)
    words = model.estimator_.class_words(_WORDS_TRIED) if explains else {}
    texts = [name for name, role in model.encoder_.roles.items() if role == Role.TEXT]
    prefix = f"{texts[0]}: " if len(texts) == 1 else ""
    stages = [
        Stage(_STAGES[when], dict(zip(labels, sizes, strict=True)))
        for when, sizes in run.sizes.items()
    ]
    extras = Extras(
        title=f"Training on {Path(source.name).name}",
        facts=_facts(run, source, method) | _contrast(run),
        notes=[*run.choice_lines, *decision_lines(model.decision_)],
        leaks=run.leaks,
        balance=stages[:1] if stages[0].counts == stages[1].counts else stages,
        features=model.estimator_.top_features() if explains else [],
        words={
            label: [word.removeprefix(prefix) for word, _ in best] for label, best in words.items()
        },
        describe_rows=None if cells is None else describe_rows,
        model=saved or UNSAVED,
        training=_training(run),
        aim=_aim(run),
        label_errors=rank_label_errors(judged.held_out, model.classes_)
        if judged.held_out
        else None,
    )
    write_report(judged.evaluation, path, extras)


def _facts(run: TrainingRun, source: "FileFacts", method: str) -> dict[str, str]:
    by_role = defaultdict(list)
    for name, role in run.model.encoder_.roles.items():
        by_role[f"{role.capitalize().replace('Id', 'Unused ID')} columns"].append(name)
    return {
        "Data": f"{count(int(run.counts.sum()))} rows in {len(run.counts)} classes",
        "Label": shortened(source.label),
        **{role: _some_of(names) for role, names in by_role.items()},
        "Method": method,
        "Judged on": run.judged.description,
    }


def _contrast(run: TrainingRun) -> dict[str, str]:
    facts = {
        "Macro-F1": figure(run.judged.evaluation.macro_f1),
        "Macro-F1 of an untreated forest": figure(run.untreated.macro_f1),
    }
    for name, value in run.contrasts.items():
        facts[f"Macro-F1 {_CONTRASTS[name]}"] = figure(value)
    if run.oob_error is not None:
        facts["Out-of-bag (OOB) error of the final forest"] = figure(run.oob_error)
    return facts


def _some_of(names: list[str]) -> str:
    more = len(names) - _COLUMNS_NAMED
    return ", ".join(map(shortened, names[:_COLUMNS_NAMED])) + f" and {more:,} more" * (more > 0)
