"""The paper's experiment as image files, one page, and a summary for the terminal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Group, RenderableType

from steelyard.metrics.confusion import Values
from steelyard.paper.claims import TITLES, Claim, judge
from steelyard.paper.figures import Chart, further_charts, paper_charts
from steelyard.paper.plan import PAPER_METHODS, STEPS, Run, Treatment
from steelyard.paper.results import Results, mean_and_spread
from steelyard.report import terminal, wording
from steelyard.report.page import write_page
from steelyard.report.style import figure_svg, house_style
from steelyard.runtime import progress
from steelyard.runtime.output import atomic_output

PAGE_FILE = "index.html"

_DOTS_PER_INCH = 110
_TONES = {"holds": "good", "holds in part": "warning", "fails": "bad", "untested": "plain"}
_HEADLINES = (
    *("test_error", "macro_recall", "macro_precision", "macro_f1"),
    "imbalanced_test_error",
)


class Grid(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


def write_results(results: Results, corpus: str, folder: Path) -> None:
    paper, further = paper_charts(results), further_charts(results)
    with progress.task("Drawing the figures"):
        for chart in paper + further:
            with house_style(), atomic_output(folder / f"figure-{chart.name}.png") as stream:
                chart.figure(titled=True).savefig(stream, format="png", dpi=_DOTS_PER_INCH)
        write_page(
            folder / PAGE_FILE,
            "paper.html.j2",
            title=f"The ARSA-BM experiment on {corpus}",
            plan=results.plan,
            claims=judge(results),
            tones=_TONES,
            paper_plots=_plots(paper),
            further_plots=_plots(further),
            whole=_whole_corpus(results),
            classes=_classes(results),
            further_tables=_further_tables(results) if further else {},
        )


def results_view(results: Results) -> RenderableType:
    lines = [line for claim in judge(results) for line in _claim_lines(claim)]
    plan = results.plan
    heading = f"Whole corpus at {plan.ratio}:1; mean ± standard deviation of {plan.repeats} repeats"
    return Group(terminal.text(heading, "bold"), terminal.table(*_whole_corpus(results)), *lines)


def results_dict(results: Results) -> dict[str, Any]:
    """Every figure's mean at each size, and the claims."""
    plan = results.plan
    means = {
        method.value: {
            name: [None if np.isnan(x) else x for x in results.means(name, runs).tolist()]
            for name in TITLES
        }
        for method in plan.methods
        if (runs := plan.by_size(method))
    }
    claims = [claim.to_dict() for claim in judge(results)]
    return {"settings": vars(plan), "sizes": plan.sizes, "means": means, "claims": claims}


def _claim_lines(claim: Claim) -> list[RenderableType]:
    checks = [f"  {'yes' if passed else 'no '}  {evidence}" for passed, evidence in claim.checks]
    heading = terminal.text(f"{claim.statement}: {claim.verdict}", "bold")
    return ["", heading, *map(terminal.text, checks or [f"  {claim.test}"])]


def _plots(charts: list[Chart]) -> list[tuple[str, str, str]]:
    return [(it.title, figure_svg(it.figure(titled=False)), it.about) for it in charts]


def _cells(values: Values) -> list[str]:
    return [
        wording.figure(mean) + ("" if np.isnan(spread) else f" ± {spread:.3f}")
        for mean, spread in zip(*mean_and_spread(values), strict=True)
    ]


def _grid(corner: str, names: Sequence[object], columns: dict[str, list[str]]) -> Grid:
    rows = [[str(name), *cells] for name, *cells in zip(names, *columns.values(), strict=True)]
    return Grid([corner, *columns], rows)


def _counts(results: Results, name: str, runs: list[Run]) -> list[str]:
    return [f"{mean:,.0f}" for mean in results.means(name, runs)]


def _whole_corpus(results: Results) -> Grid:
    runs = [results.plan.by_size(method)[-1] for method in results.plan.methods]
    columns = {TITLES[name]: _cells(results.values(name, runs)) for name in _HEADLINES}
    rows = {"rows": _counts(results, "training_rows", runs)}
    return _grid("training set", results.plan.methods, rows | columns)


def _classes(results: Results) -> Grid:
    columns = {
        method.value: _cells(results.by_class("f1", results.plan.by_size(method)[-1]))
        for method in PAPER_METHODS
    }
    return _grid("class", [wording.shortened(label) for label in results.classes], columns)


def _further_tables(results: Results) -> dict[str, Grid]:
    plan = results.plan

    def sweep(runs: list[Run], size: str) -> dict[str, list[str]]:
        f1 = _cells(results.values("macro_f1", runs))
        return {size.replace("_", " "): _counts(results, size, runs), "macro-F1": f1}

    by_ratio = {
        f"{ratio}:1": _cells(
            results.values("macro_f1", [Run.of(plan.n_rows, ratio, method) for method in Treatment])
        )
        for ratio in plan.ratios
    }
    thresholds = plan.by_threshold()
    readings = [run for step in STEPS for run in plan.by_target(step)]
    return {
        "Macro-F1 by imbalance": _grid("training set", list(Treatment), by_ratio),
        "The balance threshold": _grid(
            "threshold", [run.threshold for run in thresholds], sweep(thresholds, "training_rows")
        ),
        "Readings of createNew": _grid(
            "step, target",
            [f"{run.step}, {run.target}" for run in readings],
            sweep(readings, "terms_per_row"),
        ),
    }
