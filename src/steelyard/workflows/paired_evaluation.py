"""Two models, or two columns of predictions, compared on the rows that are fair to both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steelyard.files.source import open_source
from steelyard.metrics.paired import PairedComparison, compare_predictions
from steelyard.runtime.errors import InputError, note
from steelyard.workflows.file_evaluation import EvaluateOptions, FileEvaluation

Judge = Callable[[EvaluateOptions], FileEvaluation]


@dataclass(frozen=True)
class PairedEvaluation:
    names: Sequence[str]
    first: FileEvaluation
    second: FileEvaluation
    comparison: PairedComparison

    def to_dict(self) -> dict[str, Any]:
        """The second one's results are also where a lone model's would be."""
        both = [judged.to_dict() for judged in (self.first, self.second)]
        leaks = [leak for leak in both[0]["leaks"] if leak not in both[1]["leaks"]]
        return both[1] | {
            "leaks": both[1]["leaks"] + leaks,
            "compared": [{"name": name, **it} for name, it in zip(self.names, both, strict=True)],
            "comparison": self.comparison.to_dict(),
        }


def evaluate_pair(
    request: EvaluateOptions, names: Sequence[str], judges: Sequence[Judge], metric: str | None
) -> PairedEvaluation:
    """Weights, costs and the metric default to the second one's, which is taken as the newer."""
    if not Path(request.path).is_dir() and not Path(request.path).is_file():
        # A pipe can be read twice only once it has been copied.
        with open_source(request.path, request.options) as source:
            return evaluate_pair(replace(request, path=source.path), names, judges, metric)
    first, second = (judge(replace(request, keep_answers=True)) for judge in judges)
    for name, judged in zip(names, (first, second), strict=True):
        if not judged.evaluation.n_rows:
            raise InputError(f"{name} cannot be compared. {judged.leaks[0].message}")
    assert first.answers is not None
    assert second.answers is not None
    rows = second.answers.join(
        first.answers.select("row", first="predicted").unique("row"), "row", maintain_order="left"
    )
    if not rows.height:
        raise InputError(f"No row can be judged for both {names[0]} and {names[1]}. Use new rows.")
    if rows.height < max(first.answers.height, second.answers.height):
        note(f"The comparison is of the {rows.height:,} rows that can be judged for both.")

    def column(name: str) -> Any:
        return rows[name].to_numpy() if name in rows else None

    comparison = compare_predictions(
        *(_labels(rows[name]) for name in ("truth", "first", "predicted")),
        metric=metric or (None if second.costs is not None else second.metric),
        positive=second.evaluation.positive,
        classes=second.evaluation.classes,
        sample_weight=column("weight"),
        costs=second.costs,
        amounts=column("amount"),
        groups=column("group"),
    )
    return PairedEvaluation(names, first, second, comparison)


def _labels(column: pl.Series) -> Any:
    return column if column.dtype == pl.String else np.asarray(column)
