"""Decision rules and learning curves, for the terminal."""

from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Group, RenderableType

from steelyard.report.terminal import table, text
from steelyard.report.wording import count, figure, marked, shortened, span

if TYPE_CHECKING:
    from steelyard.selection.learning_curve import LearningCurve

_VERDICTS = {"rising": "should help", "level": "would add little", "unclear": "too noisy to tell"}


def decision_view(decision: dict[str, Any]) -> RenderableType:
    """A model's ``decision_``."""
    parts: list[RenderableType] = [text(line) for line in decision_lines(decision)]
    if decision["threshold"] is None:
        rows = [
            [
                shortened(entry["class"]),
                count(entry["rows"]),
                f"from {figure(entry['threshold'])}"
                if "threshold" in entry
                else figure(entry["weight"]),
                span(entry["spread"]),
            ]
            for entry in sorted(decision["classes"], key=lambda entry: -entry["share"])
        ]
        parts.append(
            table(["Class", "Effective rows", "Weight or threshold", "Spread (90%)"], rows)
        )
    return Group(*parts)


def decision_lines(decision: dict[str, Any]) -> list[str]:
    lines = [f"Decisions aim at {decision['goal']}."]
    if (cut := decision["threshold"]) and not decision["abstention"]:
        spread = f" (90% spread: {span(cut['spread'])})" if cut["spread"] else ""
        name = marked(shortened(cut["class"]))
        lines.append(f"A row is {name} from a probability of {figure(cut['value'])}{spread}.")
    else:
        lines.append(decision["rule"])
    if abstention := decision["abstention"]:
        lines.append(f"That answers {abstention['answered']:.1%} of the held-out rows.")
    return lines + [promise["text"] for promise in decision["promises"]]


def learning_curve_view(curve: "LearningCurve") -> RenderableType:
    verdicts = list(curve.verdicts.values())
    rows = [
        [shortened(curve.classes[code]), *map(figure, curve.f1[:, code]), _VERDICTS[verdicts[code]]]
        for code in np.argsort(-curve.class_sizes[-1], kind="stable")
    ]
    rows.append(["macro mean", *(figure(result.macro_f1) for result in curve.evaluations), ""])
    headers = ["Class", *map(count, curve.sizes), "More rows"]
    return Group(text("F1 by the number of training rows", "bold"), table(headers, rows))
