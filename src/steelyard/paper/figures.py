"""The figures of the paper's experiment. Lines are means; bands and bars, a standard deviation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from steelyard.metrics.confusion import Values
from steelyard.paper.claims import TITLES
from steelyard.paper.plan import (
    PAPER_METHODS,
    STEPS,
    SWEEP_RATIO,
    TARGETS,
    THRESHOLDS,
    Run,
    Treatment,
)
from steelyard.paper.results import Results, mean_and_spread
from steelyard.report import wording
from steelyard.report.style import COLOURS, INK, house_style

_BLUE, _ORANGE, *_OTHERS = COLOURS
_COLOUR = dict(zip(Treatment, (INK, _ORANGE, _BLUE, *_OTHERS), strict=False))
_SIZE = (5.4, 4.1)


class Chart(NamedTuple):
    name: str
    title: str
    about: str
    draw: Callable[[Axes], None]

    def figure(self, titled: bool) -> Figure:
        with house_style():
            figure = Figure(figsize=_SIZE, layout="constrained")
            ax = figure.add_subplot()
            self.draw(ax)
            figure.legend(loc="outside lower center", ncols=3, fontsize=8.5, columnspacing=1.2)
            if titled:
                ax.set_title(self.title, loc="left", fontsize=11, fontweight="bold")
        return figure


def paper_charts(results: Results) -> list[Chart]:
    def against_size(number: int, name: str, about: str = "") -> Chart:
        title = f"{number}. {_capital(TITLES[name])}"
        return Chart(f"{number}-{name}", title, about, partial(_by_size, results, name))

    return [
        against_size(
            1,
            "training_accuracy",
            "The paper says only “accuracy”. It is highest where test error is too, so we read it "
            "as accuracy on the rows trained on, new rows included.",
        ),
        Chart(
            "2-oob_error",
            "2. OOB error",
            "Naive: the share of training rows, new ones included, that their out-of-bag votes get "
            "wrong. Honest: real rows are held out before balancing, and the classes are weighted "
            "as in the test part.",
            partial(_oob, results),
        ),
        against_size(3, "test_error"),
        against_size(4, "macro_recall"),
        against_size(5, "macro_precision", "A class that is never predicted counts as 0."),
        against_size(6, "macro_f1"),
        Chart(
            "7-class_f1",
            "7. F1 of each class, whole corpus",
            "Classes are in their order in the imbalanced set, which each repeat draws anew.",
            partial(_by_class, results),
        ),
    ]


def further_charts(results: Results) -> list[Chart]:
    if not results.plan.extended:
        return []
    return [
        Chart("8-imbalance", "8. More imbalance, whole corpus", "", partial(_by_ratio, results)),
        Chart(
            "9-threshold",
            f"9. The balance threshold, at {SWEEP_RATIO}:1",
            "ARSA-BM stops adding rows once the balance reaches the threshold.",
            partial(_by_threshold, results),
        ),
        Chart(
            "10-create_new",
            f"10. Readings of createNew, at {SWEEP_RATIO}:1",
            f"On {results.plan.readings_size:,} documents. "
            "The literal step toward a neighbour is SMOTE.",
            partial(_by_reading, results),
        ),
    ]


def _by_size(results: Results, name: str, ax: Axes) -> None:
    plan = results.plan
    for method in plan.methods:
        _method_line(ax, plan.sizes, results.values(name, plan.by_size(method)), method)
    _size_axes(ax, plan.sizes, TITLES[name])


def _oob(results: Results, ax: Axes) -> None:
    plan = results.plan
    for method in PAPER_METHODS:
        for kind, dashes in (("naive", (0, (3, 1.5))), ("honest", "-")):
            errors = results.values(f"{kind}_oob_error", plan.by_size(method))
            _line(ax, plan.sizes, errors, f"{method}, {kind}", _COLOUR[method], linestyle=dashes)
    _size_axes(ax, plan.sizes, "OOB error")


def _by_class(results: Results, ax: Axes) -> None:
    plan = results.plan
    ranks = range(1, plan.n_classes + 1)
    for method in plan.methods:
        _method_line(ax, ranks, results.f1_by_rank(plan.by_size(method)[-1]), method)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _label(ax, "Class, from commonest to rarest", "F1")


def _by_ratio(results: Results, ax: Axes) -> None:
    plan = results.plan
    for method in plan.methods:
        _method_line(ax, plan.ratios, results.values("macro_f1", plan.by_ratio(method)), method)
    _log_ticks(ax, plan.ratios, [f"{ratio}:1" for ratio in plan.ratios])
    _label(ax, "Commonest class to rarest", "macro-F1")


def _by_threshold(results: Results, ax: Axes) -> None:
    runs = results.plan.by_threshold()
    _line(ax, THRESHOLDS, results.values("macro_f1", runs), Treatment.ARSA_BM, _BLUE)
    _baselines(results, results.plan.n_rows, ax)
    _label(ax, "Balance threshold", "macro-F1")


def _by_reading(results: Results, ax: Axes) -> None:
    places, width = np.arange(len(TARGETS)), 0.8 / len(STEPS)
    for i, (step, colour) in enumerate(zip(STEPS, (_BLUE, *_OTHERS), strict=False)):
        mean, spread = mean_and_spread(results.values("macro_f1", results.plan.by_target(step)))
        centres = places + (i - (len(STEPS) - 1) / 2) * width
        whiskers = {"elinewidth": 1, "ecolor": INK}
        ax.bar(centres, mean, width * 0.9, yerr=spread, color=colour, label=step, error_kw=whiskers)
    _baselines(results, results.plan.readings_size, ax)
    ax.set_xticks(places, TARGETS)
    ax.grid(axis="x", visible=False)
    _label(ax, "What a new row steps toward", "macro-F1")


def _baselines(results: Results, size: int, ax: Axes) -> None:
    for method in (Treatment.ORIGINAL, Treatment.IMBALANCED):
        level = results.means("macro_f1", [Run.of(size, SWEEP_RATIO, method)])[0]
        ax.axhline(level, color=_COLOUR[method], linewidth=1.2, linestyle="--", label=method)


def _method_line(ax: Axes, x: Sequence[float], values: Values, method: Treatment) -> None:
    """The paper's three sets stand out; the other remedies are thin, with no band."""
    if method in PAPER_METHODS:
        _line(ax, x, values, method, _COLOUR[method])
    else:
        mean = mean_and_spread(values)[0]
        ax.plot(x, mean, ".-", label=method, color=_COLOUR[method], linewidth=1, markersize=3)


def _line(
    ax: Axes, x: Sequence[float], values: Values, label: str, colour: str, **style: Any
) -> None:
    mean, spread = mean_and_spread(values)
    ax.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.13, linewidth=0)
    ax.plot(x, mean, label=label, color=colour, marker="o", markersize=3.2, zorder=3, **style)


def _size_axes(ax: Axes, sizes: list[int], what: str) -> None:
    _log_ticks(ax, sizes, [wording.brief(size) for size in sizes])
    _label(ax, "Documents, before the 7:3 split", what)


def _log_ticks(ax: Axes, values: list[int], labels: list[str]) -> None:
    ax.set_xscale("log")
    ax.set_xticks(values, labels)
    ax.minorticks_off()


def _label(ax: Axes, x: str, y: str) -> None:
    low, high = ax.get_ylim()
    ax.set(xlabel=x, ylabel=_capital(y), ylim=(max(low, 0), min(high, 1.01)))


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
