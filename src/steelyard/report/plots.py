"""An evaluation's plots, on Matplotlib axes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from steelyard.cells.matching import find_label
from steelyard.metrics.intervals import share_interval
from steelyard.metrics.ranking import Curve
from steelyard.metrics.result import Evaluation
from steelyard.report import findings, wording
from steelyard.report.style import COLOURS, GUIDE, INK, fonts, house_style
from steelyard.runtime.errors import InputError

if TYPE_CHECKING:
    from steelyard.selection.learning_curve import LearningCurve

_POINTS = 400
_POINTS_IN_A_MEAN = 101
_NUMBERED_CELLS = 12


class Series(NamedTuple):
    """One line of a plot: a class, or the mean of several."""

    name: str
    colour: str
    codes: list[int]


def series(result: Evaluation, label: Any = None) -> list[Series]:
    if not result.summary.rankings:
        raise InputError("This plot needs scores. Pass scores= to evaluate.")
    judged = result.summary.judged if label is None else [find_label(result.classes, label)]
    codes = [code for code in findings.by_size(result) if code in judged and result.support[code]]
    return series_of(result, codes)


def series_of(result: Evaluation, codes: list[int]) -> list[Series]:
    """A line for each class or, past the number of colours, for each third of them."""
    if len(codes) <= len(COLOURS):
        names = wording.class_names(result.classes, 28)
        groups = [(names[code], [code]) for code in codes]
    else:
        thirds = zip(findings.BANDS, np.array_split(codes, 3), strict=True)
        groups = [(f"{name}: mean of {len(part)} classes", part.tolist()) for name, part in thirds]
    return [
        Series(name, colour, members)
        for (name, members), colour in zip(groups, COLOURS, strict=False)
    ]


def _curves(result: Evaluation, line: Series) -> list[Curve]:
    return [result.summary.rankings[code].curve(_POINTS) for code in line.codes]


def draw_decision_curve(result: Evaluation, ax: Axes, label: Any = None) -> None:
    curve = result.decision_curve(label)
    ax.plot(curve.thresholds, curve.net_benefit, color=COLOURS[0], label="The model", zorder=3)
    ax.plot(curve.thresholds, curve.treat_all, color=COLOURS[1], label="Treating all")
    ax.axhline(0, label="Treating none", **GUIDE)
    # Treating all falls without bound, which would flatten the model's line.
    top = max(curve.net_benefit.max(), curve.treat_all.max(), 1e-6)
    ax.set(xlim=(0, 1), ylim=(-0.25 * top, 1.1 * top), xlabel="Threshold", ylabel="Net benefit")
    ax.legend()


def draw_roc(result: Evaluation, ax: Axes, label: Any = None) -> None:
    grid = np.linspace(0, 1, _POINTS_IN_A_MEAN) ** 2
    for line in series(result, label):
        paths = [
            (np.r_[0, c.false_positive_rate], np.r_[0, c.recall]) for c in _curves(result, line)
        ]
        if len(paths) > 1:
            paths = [(np.r_[0, grid], np.r_[0, np.mean([np.interp(grid, *p) for p in paths], 0)])]
        ax.plot(*paths[0], color=line.colour, label=line.name)
        _mark_predictions(result, ax, line, lambda get: (1 - get("specificity"), get("recall")))
    ax.plot([0, 1], [0, 1], **GUIDE)
    _unit_square(ax, "False positive rate", "Recall")


def draw_precision_recall(result: Evaluation, ax: Axes, label: Any = None) -> None:
    grid = np.linspace(0, 1, _POINTS_IN_A_MEAN)
    lines = series(result, label)
    for line in lines:
        curves = _curves(result, line)
        if len(curves) == 1:
            recall, precision = curves[0].recall, curves[0].precision
            path = np.r_[0, recall], np.r_[precision[0], precision]
        else:
            path = grid, np.mean([c.precision[np.searchsorted(c.recall, grid)] for c in curves], 0)
        # Steps, since a straight line between two points claims a precision that no threshold has.
        ax.plot(*path, color=line.colour, label=line.name, drawstyle="steps-pre")
        _mark_predictions(result, ax, line, lambda get: (get("recall"), get("precision")))
        share = result.support[line.codes].mean() / result.support.sum()
        guide = ax.axhline(share, **GUIDE)
        if len(lines) > 1:
            guide.set(color=line.colour, alpha=0.7)
    _unit_square(ax, "Recall", "Precision")


def _mark_predictions(
    result: Evaluation,
    ax: Axes,
    line: Series,
    point: Callable[[Callable[[str], float]], tuple[float, float]],
) -> None:
    if result.summary.confusion is not None and len(line.codes) == 1:
        x, y = point(lambda name: float(result.class_values(name)[line.codes[0]]))
        ax.plot(x, y, "o", color=line.colour, markeredgecolor="white", markersize=7, zorder=4)


def draw_reliability(result: Evaluation, ax: Axes, label: Any = None) -> None:
    curve = result.reliability(label)
    rows = curve.support * result.evidence.sum() / result.support.sum()
    low, high = share_interval(curve.observed * rows, rows, 0.95)
    pooled = label is None and len(result.summary.judged) > 1
    colour = INK if pooled else COLOURS[0]
    ax.vlines(curve.predicted, low, high, color=colour, alpha=0.25, linewidth=3)
    ax.plot(curve.predicted, curve.observed, "o-", color=colour, markersize=4)
    ax.plot([0, 1], [0, 1], **GUIDE)
    _unit_square(ax, "Predicted probability", "True share")


def draw_learning_curve(curve: "LearningCurve", lines: list[Series], ax: Axes) -> None:
    for line in lines:
        f1 = np.nan_to_num(curve.f1[:, line.codes]).mean(axis=1)
        ax.plot(curve.sizes, f1, "o-", color=line.colour, markersize=4)
    ax.set(xscale="log", ylim=(-0.025, 1.025), xlabel="Training rows", ylabel="F1")
    ax.set_xticks(curve.sizes, [*map(wording.count, curve.sizes)])
    ax.minorticks_off()


def _unit_square(ax: Axes, x_name: str, y_name: str) -> None:
    ticks = np.linspace(0, 1, 5), ["0", "0.25", "0.5", "0.75", "1"]
    ax.set(xlim=(-0.025, 1.025), ylim=(-0.025, 1.025), xlabel=x_name, ylabel=y_name)
    ax.set_xticks(*ticks)
    ax.set_yticks(*ticks)


def draw_balance(result: Evaluation, ax: Axes, label: Any = None) -> None:
    order = findings.by_size(result)
    bars = ax.barh(range(len(order)), result.support[order], color=COLOURS[0])
    ax.bar_label(bars, [*map(wording.count, result.support[order])], padding=3)
    ax.margins(x=0.18)
    ax.set(xlabel="Weight" if result.weighted else "Rows", ylim=(len(order) - 0.5, -0.5))
    _name_classes(result, ax.set_yticks)


def draw_classes(result: Evaluation, ax: Axes, label: Any = None) -> None:
    _need_predictions(result)
    order = findings.by_size(result)
    for place, name in enumerate(("precision", "recall", "f1")):
        heights = np.arange(len(order)) + 0.22 * (place - 1)
        values = result.class_values(name)[order]
        low, high = (end[order] + 0 * values for end in result.class_intervals(name))
        ax.hlines(heights, low, high, color=COLOURS[place], alpha=0.35, linewidth=3)
        ax.plot(
            values, heights, "o", color=COLOURS[place], markersize=4, label=findings.title(name)
        )
    ax.set(xlim=(-0.025, 1.025), ylim=(len(order) - 0.5, -0.5), xlabel="Value and 95% interval")
    _name_classes(result, ax.set_yticks)


def draw_confusion(result: Evaluation, ax: Axes, label: Any = None) -> None:
    order = findings.by_size(result)
    counts = _need_predictions(result)[np.ix_(order, order)]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), np.finfo(float).tiny)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(order) <= _NUMBERED_CELLS:
        for (row, column), cell in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else INK
            ax.text(column, row, wording.count(cell), ha="center", va="center", color=colour)
    ax.set(xlabel="Predicted", ylabel="True")
    ax.grid(False)
    _name_classes(result, ax.set_xticks, rotation=90 if len(order) > 3 else 0)
    _name_classes(result, ax.set_yticks)


def _need_predictions(result: Evaluation) -> Any:
    if result.summary.confusion is None:
        raise InputError(f"This plot needs predictions: {result.why_undefined('accuracy')}.")
    return result.confusion


def _name_classes(result: Evaluation, set_ticks: Callable[..., object], **text: Any) -> None:
    names = wording.class_names([result.classes[code] for code in findings.by_size(result)], 24)
    set_ticks(range(len(names)), names, fontfamily=fonts(), parse_math=False, **text)


_KINDS = {
    "balance": draw_balance,
    "classes": draw_classes,
    "confusion": draw_confusion,
    "roc": draw_roc,
    "precision_recall": draw_precision_recall,
    "reliability": draw_reliability,
}


def plot(result: Evaluation, kind: str, ax: Axes | None = None, label: Any = None) -> Axes:
    if kind not in _KINDS:
        raise InputError(f"There is no plot {kind!r}. The kinds are {', '.join(_KINDS)}.")
    with house_style():
        if ax is None:
            from matplotlib import pyplot

            by_class = kind in ("balance", "classes", "confusion")
            side = float(np.clip(0.2 * len(result.classes) if by_class else 0, 4.2, 20))
            size = (side + 0.6 if kind == "confusion" else 5.2, side)
            ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
        _KINDS[kind](result, ax, label)
        if named := [line for line in ax.lines if not str(line.get_label()).startswith("_child")]:
            ax.legend(named, [str(line.get_label()) for line in named])
    return ax
