"""Drift, and the description of a model, for the terminal and as a page."""

from rich.console import Group, RenderableType
from rich.text import Text

from steelyard.monitoring.description import ModelDescription
from steelyard.monitoring.drift import Drift
from steelyard.report.findings import Finding, Step
from steelyard.report.sections import Cell, Part, Question, Section, Table
from steelyard.report.terminal import table, text
from steelyard.report.wording import (
    UNDEFINED,
    class_names,
    figure,
    listed,
    marked,
    plural,
    shortened,
    span,
)
from steelyard.runtime.printable import percent

_MOST_LINES = 30
_SHARES = "Each class's share of the rows, estimated without labels, and of the model's answers."


def drift_view(drift: Drift) -> RenderableType:
    alarms = drift.alarms
    found = f"{len(alarms):,} alarm(s)" if alarms else "No alarm"
    parts: list[RenderableType] = [
        text(f"{found} in {drift.n_rows:,} rows.", "bold red" if alarms else "bold green")
    ]
    of_columns = [alarm for alarm in alarms if alarm.column is not None]
    for alarm in of_columns[:_MOST_LINES]:
        reliance = "" if alarm.reliance is None else f" Importance: {alarm.reliance:.0%}."
        parts.append(Text.assemble(text(alarm.message), (reliance, "dim")))
    parts += _more(len(of_columns))
    parts += [text(alarm.message) for alarm in alarms if alarm.column is None]
    rows = [
        [
            shortened(label),
            _share(it.expected_share),
            _share(it.estimated_share),
            text(" to ".join(map(percent, it.interval or ())), "dim"),
            _share(it.expected_answer_rate),
            _share(it.answer_rate),
        ]
        for label, it in sorted(drift.classes.items(), key=lambda item: -item[1].expected_share)
    ]
    headers = ["Class", "Share: expected", "estimated", "95% interval", "Answers: expected", "now"]
    parts += [Text(), table(headers, rows)]
    parts += [text(it.text, "yellow" if it.tone == "warning" else "") for it in _caveats(drift)]
    return Group(*parts)


def _caveats(drift: Drift) -> list[Finding]:
    if all(it.estimated_share is None for it in drift.classes.values()):
        return [
            Finding("plain", "This model has no held-out scores that could estimate the shares.")
        ]
    if any(alarm.column is not None for alarm in drift.alarms):
        return [Finding("warning", "Changed columns can make the estimated shares wrong.")]
    return []


def drift_sections(drift: Drift) -> list[Section]:
    """For `page.write_sections`."""
    of_columns = [alarm for alarm in drift.alarms if alarm.column is not None]
    rows = plural(drift.n_rows, "row")
    verdict = Finding("good", f"No alarm: these {rows} look like the training rows.")
    if drift.alarms:
        found = plural(len(drift.alarms), "alarm")
        verdict = Finding("bad", f"{found}: these {rows} differ from the training rows.")
    trust: list[Part] = [verdict]
    trust += [Finding("warning", it.message) for it in drift.alarms if it.column is None]
    changes = [[shortened(it.column), _share_cell(it.reliance), it.message] for it in of_columns]
    table = Table(["Column", "Importance", "Change"], changes, text_columns=(0, 2))
    about = "From the column that the model relies on most."
    return [
        Section(Question.TRUST, "", trust),
        Section(Question.TRUST, "Changed columns", [table] if changes else [], about),
        Section(Question.TRUST, "Classes", [*_caveats(drift), _class_table(drift)], _SHARES),
        Section(Question.NEXT, "", _steps(drift)),
    ]


def _class_table(drift: Drift) -> Table:
    named = zip(class_names(drift.classes), drift.classes.values(), strict=True)
    rows = [
        [
            name,
            _share_cell(it.expected_share),
            _share_cell(it.estimated_share, " to ".join(map(percent, it.interval or ()))),
            _share_cell(it.expected_answer_rate),
            _share_cell(it.answer_rate),
        ]
        for name, it in sorted(named, key=lambda item: -item[1].expected_share)
    ]
    headers = [
        "Class",
        "Expected share",
        "Estimated share (95%)",
        "Expected answers",
        "Answers now",
    ]
    return Table(headers, rows)


def _steps(drift: Drift) -> list[Step]:
    steps = []
    if columns := dict.fromkeys(it.column for it in drift.alarms if it.column is not None):
        names = listed([marked(shortened(name)) for name in columns])
        text = f"Check the source of {names}. If the change is real and no fault, retrain."
        steps.append(Step("warning", text))
    text = "Only labels can show whether the goal still holds. Label some rows, and run evaluate."
    return [*steps, Step("plain", text)]


def _share_cell(value: float | None, note: str = "") -> Cell:
    return Cell(_share(value), value, note)


def model_view(model: ModelDescription) -> RenderableType:
    members = ", ".join(f"{name} ({share:.0%})" for name, share in (model.members or {}).items())
    facts = {
        "Model": f"{model.model}: {members}" if members else model.model,
        "Trained by": f"steelyard {model.version}" if model.version else "an unrecorded version",
        "Label": model.label,
        "Positive class": model.positive,
        "Goal": model.goal,
        "Threshold": None if model.threshold is None else figure(model.threshold),
        "Columns": f"{model.n_columns:,}",
        "Monitoring": "has a profile" if model.has_profile else "no profile; retrain to monitor it",
    }
    parts: list[RenderableType] = [
        Text.assemble((f"{name}: ", "bold"), text(value))
        for name, value in facts.items()
        if value is not None
    ]
    classes = sorted(model.classes.items(), key=lambda item: -(item[1] or 0))
    sizes = [[shortened(label), UNDEFINED if n is None else f"{n:,}"] for label, n in classes]
    parts += [Text(), table(["Class", "Training rows"], sizes)]
    if model.columns:
        ranked = sorted(model.columns.items(), key=lambda item: -(item[1]["reliance"] or 0))
        rows = [[shortened(name), it["role"], _share(it["reliance"])] for name, it in ranked]
        parts += [Text(), table(["Column", "Role", "Importance"], rows[:_MOST_LINES], 2)]
        parts += _more(len(rows))
    if tested := model.training:
        rows = [
            [name, figure(value), span(ends)] for name, (value, *ends) in tested.figures.items()
        ]
        parts += [Text(), text(f"Tested on: {tested.validation}", "bold")]
        if model.retuned:
            parts.append(text(f"These figures are for an earlier goal: {tested.goal}.", "yellow"))
        parts.append(table(["Figure", "Value", "95% interval"], rows))
    return Group(*parts)


def _share(value: float | None) -> str:
    return UNDEFINED if value is None else percent(value)


def _more(count: int) -> list[Text]:
    left = count - _MOST_LINES
    return [text(f"{left:,} more are listed by --json.", "dim")] if left > 0 else []
