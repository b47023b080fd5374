"""The figures of a screening test for the positive class, and its decision curve."""

from functools import partial

from steelyard.metrics.result import Evaluation
from steelyard.report.sections import Cell, Part, Plot, Question, Section, Table
from steelyard.report.wording import figure, marked, shortened, span
from steelyard.runtime.errors import InputError

_FIGURES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "positive_likelihood_ratio": "Likelihood ratio, positive",
    "negative_likelihood_ratio": "Likelihood ratio, negative",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def screening_section(result: Evaluation, plotted: bool) -> Section:
    if result.positive is None:
        raise InputError("--screening is about one class. Name it with --positive.")
    rows = [
        [title, result.value(name), span(result.interval(name)) or result.why_undefined(name)]
        for name, title in _FIGURES.items()
    ]
    parts: list[Part] = [Table(["Figure", "Value", "95% interval"], rows)]
    parts += ["These figures are of the answered rows alone."] * bool(result.unanswered)
    if result.has_probabilities:
        parts += [_decision_curve(result)] if plotted else []
        curve = zip(*result.decision_curve(thresholds=_THRESHOLDS), strict=True)
        benefits = [
            [Cell(f"{cut:g}", cut), *(Cell(figure(it), it) for it in own)] for cut, *own in curve
        ]
        parts.append(Table(["Threshold", "Net benefit", "Of treating all"], benefits))
    heading = f"Screening for {marked(shortened(result.positive))}"
    return Section(Question.DETAILS, heading, parts, id="screening")


def _decision_curve(result: Evaluation) -> Plot:
    # Matplotlib is slow to import, and the terminal does without it.
    from steelyard.report.plots import draw_decision_curve
    from steelyard.report.style import svg

    about = (
        "True positives a row, less the false ones weighed by the threshold's odds. The model "
        "helps at the thresholds where its line is above the other two."
    )
    return Plot("Decision curve", svg(partial(draw_decision_curve, result), (4.4, 3)), about)
