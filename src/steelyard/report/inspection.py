"""An inspection of a file, for the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from steelyard.cells.roles import Role
from steelyard.report.evaluation import TONES
from steelyard.report.findings import leak_findings
from steelyard.report.terminal import table, text
from steelyard.report.wording import figure, shortened
from steelyard.runtime.errors import quoted
from steelyard.runtime.printable import percent
from steelyard.workflows.inspection import Balance, Duplicates, Inspection

_MOST_LINES = 60
_BAR_CELLS = 20
_FEW_ROWS = 10


def inspection_view(found: Inspection) -> RenderableType:
    """All but the next command, which is printed unfolded so that it can be copied."""
    summary = f"{found.data}: {found.rows:,} rows, {found.n_features:,} column(s)"
    if found.label is not None:
        summary += f" and the label {found.label!r}"
    parts: list[RenderableType] = [text(summary, "bold")]
    if found.balance:
        parts += [_class_table(found), _balance_line(found.balance)]
    if found.columns:
        parts.append(_column_table(found))
    if findings := list(_findings(found)):
        parts.append(Group(*findings))
    return Group(*(piece for part in parts for piece in (part, Text())), text("Next:", "bold"))


def _class_table(found: Inspection) -> RenderableType:
    largest = max(it.count for it in found.classes.values())
    rows: list[list[object]] = [
        [
            shortened(label),
            f"{it.count:,}",
            percent(it.share),
            f"{it.gain:+z.2g}",
            Text("#" * round(_BAR_CELLS * it.count / largest), justify="left"),
        ]
        for label, it in found.classes.items()
    ]
    if len(rows) > _MOST_LINES:
        half = _MOST_LINES // 2
        rows[half:-half] = [[f"({len(rows) - 2 * half:,} more)"]]
    return table(["Class", "Rows", "Share", "Balance gain", ""], rows)


def _balance_line(balance: Balance) -> Text:
    return text(
        f"Balance degree {figure(balance.degree)}, imbalance ratio "
        f"{balance.imbalance_ratio:,.1f}:1, entropy {balance.entropy:.3f} of "
        f"{balance.max_entropy:.3f} bits."
    )


def _column_table(found: Inspection) -> RenderableType:
    rows = [
        [
            shortened(name),
            it.role,
            shortened(" ".join((it.example or "").split()), 24),
            f"{it.distinct:,}",
            f"{it.missing:,} ({percent(it.missing / found.rows)})" if it.missing else "0",
        ]
        for name, it in list(found.columns.items())[:_MOST_LINES]
    ]
    columns = table(["Column", "Role", "Example", "Distinct", "Missing"], rows, n_names=3)
    if rest := len(found.columns) - len(rows):
        return Group(columns, text(f"{rest:,} more columns are listed by --json.", "dim"))
    return columns


def _findings(found: Inspection) -> Iterator[Text]:
    if len(found.classes) == 1:
        yield text("There is only one class, so nothing to learn. Check the label column.", "red")
    for tone, line in leak_findings([leak for leak in found.leaks if leak.kind != "copies"]):
        yield text(line, TONES[tone])
    if found.duplicates:
        yield from _duplicate_findings(found.duplicates)
    if found.synthetic_rows:
        yield text(f"{found.synthetic_rows:,} row(s) are synthetic, and are never scored.")
    if found.unlabelled_rows:
        yield text(f"{found.unlabelled_rows:,} more row(s) have no label.", "yellow")
    if tiny := [label for label, it in found.classes.items() if it.count < _FEW_ROWS]:
        yield text(f"Under {_FEW_ROWS} rows, so hard to learn or score: {quoted(tiny)}.", "yellow")
    if found.id_columns:
        yield text(f"IDs, which are not learned from: {quoted(found.id_columns)}.")
    if constant := [
        name for name, it in found.columns.items() if it.distinct + bool(it.missing) < 2
    ]:
        yield text(f"The same in every row: {quoted(constant)}.")
    if dates := [name for name, it in found.columns.items() if it.role == Role.DATE]:
        yield text(f"To test on later rows than are trained on, add --time {dates[0]}.")


def _duplicate_findings(duplicates: Duplicates) -> Iterator[Text]:
    if not duplicates.rows:
        yield text("No duplicate rows, and no conflicting labels.", "green")
        return
    yield text(f"{duplicates.rows:,} duplicate row(s) repeat an earlier one.", "yellow")
    if not duplicates.conflicting_rows:
        yield text("No conflicting labels.", "green")
        return
    example = duplicates.conflict_examples[0]
    pairs = zip(example["rows"], example["labels"], strict=True)
    twins = " and ".join(f"{row} ({shortened(label)})" for row, label in pairs)
    yield text(
        f"{duplicates.conflicting_rows:,} rows have conflicting labels for the same values, "
        f"such as rows {twins}.",
        "yellow",
    )
