"""The paper's claims, each put to tests that are the same for every corpus."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steelyard.metrics.confusion import Values, ratio
from steelyard.paper.plan import PAPER_METHODS, Run, Treatment
from steelyard.paper.results import Results, mean_and_spread

_TREND = 0.8
"""The least correlation, over the sizes, that counts as a shared trend."""
_CLOSE = 0.05
_STANDARD_ERRORS = 2
_LEAST_SIZES = 3
_GENERALISING_SIZE = 5000

TITLES = {
    "training_accuracy": "training accuracy",
    "naive_oob_error": "naive OOB error",
    "honest_oob_error": "honest OOB error",
    "test_error": "test error",
    "macro_recall": "macro recall",
    "macro_precision": "macro precision",
    "macro_f1": "macro-F1",
    "imbalanced_test_error": "error on imbalanced test rows",
    "class_error_spread": "spread of the classes' errors",
}


class Check(NamedTuple):
    passed: bool
    evidence: str


@dataclass(frozen=True)
class Claim:
    statement: str
    test: str
    checks: list[Check]

    @property
    def verdict(self) -> str:
        passed = [check.passed for check in self.checks]
        if not passed:
            return "untested"
        return "holds" if all(passed) else "holds in part" if any(passed) else "fails"

    def to_dict(self) -> dict[str, Any]:
        checks = [check._asdict() for check in self.checks]
        return {
            "claim": self.statement,
            "verdict": self.verdict,
            "test": self.test,
            "checks": checks,
        }


def judge(results: Results) -> list[Claim]:
    claims = (_overfitting, _oob, _below_half, _gains, _tracking, _trade)
    return [claim(results) for claim in claims]


def _overfitting(results: Results) -> Claim:
    checks = []
    for method in _with_trends(results):
        accuracy = _curve(results, "training_accuracy", method)
        trend = _correlation(np.log(results.plan.sizes), accuracy)
        evidence = f"{accuracy[0]:.3f} to {accuracy[-1]:.3f}, correlation {trend:+.2f}"
        checks.append(Check(trend <= -_TREND, f"{method}: {evidence}"))
    return Claim(
        "Training accuracy falls as size grows",
        f"Its correlation with the logarithm of size is -{_TREND} or lower. "
        f"This needs {_LEAST_SIZES} sizes.",
        checks,
    )


def _oob(results: Results) -> Claim:
    checks = []
    for method in _with_trends(results):
        test = _curve(results, "test_error", method)
        # Out-of-bag rows have the training set's class shares, so the test rows must too.
        skewed = method is Treatment.IMBALANCED
        alike = _curve(results, "imbalanced_test_error", method) if skewed else test
        naive, honest = (_curve(results, f"{it}_oob_error", method) for it in ("naive", "honest"))
        trend = _correlation(naive, alike)
        evidence = (
            f"naive {naive[-1]:.3f} against {alike[-1]:.3f}, correlation {trend:+.2f}; honest "
            f"{honest[-1]:.3f} against {test[-1]:.3f}, "
            f"correlation {_correlation(honest, test):+.2f}"
        )
        tracks = trend >= _TREND and abs(naive[-1] - alike[-1]) <= _CLOSE
        checks.append(Check(bool(tracks), f"{method}: {evidence}"))
    return Claim(
        "OOB error tracks test error",
        f"The paper's (naive) estimate has a correlation of {_TREND} or more with the error on "
        f"test rows of the same class shares, and ends within {_CLOSE} of it. "
        f"This needs {_LEAST_SIZES} sizes.",
        checks,
    )


def _below_half(results: Results) -> Claim:
    large = np.array(results.plan.sizes) > _GENERALISING_SIZE
    checks = []
    for method in PAPER_METHODS if large.any() else ():
        test, oob = (
            _curve(results, name, method)[large].max() for name in ("test_error", "naive_oob_error")
        )
        evidence = f"{method}: test error at most {test:.3f}, naive OOB error at most {oob:.3f}"
        checks.append(Check(bool(test < 0.5 and oob < 0.5), evidence))
    return Claim(
        "Errors fall below 50% past 5,000 documents",
        "Test and OOB error are under 0.5 at every size above 5,000. This needs such a size.",
        checks,
    )


def _gains(results: Results) -> Claim:
    return Claim(
        "Balancing raises macro precision, recall and F1",
        "On the whole corpus, ARSA-BM leads the imbalanced set by more than "
        f"{_STANDARD_ERRORS} standard errors of the paired difference.",
        [_change(results, name, +1) for name in ("macro_precision", "macro_recall", "macro_f1")],
    )


def _tracking(results: Results) -> Claim:
    def both(name: str) -> tuple[Values, Values]:
        return _curve(results, name, Treatment.ORIGINAL), _curve(results, name, Treatment.ARSA_BM)

    checks = []
    if _with_trends(results):
        for name in ("training_accuracy", "naive_oob_error", "honest_oob_error", "test_error"):
            trend = _correlation(*both(name))
            checks.append(Check(trend >= _TREND, f"{TITLES[name]}: correlation {trend:+.2f}"))
    original, balanced = (curve[-1] for curve in both("macro_f1"))
    evidence = f"macro-F1 on the whole corpus: {balanced:.3f} against the original's {original:.3f}"
    checks.append(Check(bool(balanced >= original - _CLOSE), evidence))
    return Claim(
        "The balanced set tracks the original",
        f"Their curves have a correlation of {_TREND} or more, and ARSA-BM's macro-F1 ends no "
        f"more than {_CLOSE} below the original's.",
        checks,
    )


def _trade(results: Results) -> Claim:
    return Claim(
        "On imbalanced test rows, balancing evens out the classes' errors and raises overall error",
        "On the whole corpus, with test rows weighted to the imbalanced set's class shares, the "
        "standard deviation of the classes' errors falls and overall error rises, each by more "
        f"than {_STANDARD_ERRORS} standard errors.",
        [_change(results, "class_error_spread", -1), _change(results, "imbalanced_test_error", +1)],
    )


def _change(results: Results, name: str, direction: int) -> Check:
    plan = results.plan
    runs = [Run.of(plan.n_rows, plan.ratio, it) for it in (Treatment.IMBALANCED, Treatment.ARSA_BM)]
    before, after = results.values(name, runs)
    change, spread = mean_and_spread(after - before)
    error = spread / np.sqrt(plan.repeats)
    evidence = f"{before.mean():.3f} to {after.mean():.3f} ({change:+.3f} ± {error:.3f})"
    return Check(bool(direction * change > _STANDARD_ERRORS * error), f"{TITLES[name]}: {evidence}")


def _with_trends(results: Results) -> tuple[Treatment, ...]:
    return PAPER_METHODS if len(results.plan.sizes) >= _LEAST_SIZES else ()


def _curve(results: Results, name: str, method: Treatment) -> Values:
    return results.means(name, results.plan.by_size(method))


def _correlation(first: Values, second: Values) -> float:
    """Pearson's, and 0 if either curve is flat."""
    first, second = first - first.mean(), second - second.mean()
    scale = np.sqrt((first @ first) * (second @ second))
    return float(np.nan_to_num(ratio(first @ second, scale)))
