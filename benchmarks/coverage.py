"""How often the 95% intervals hold the truth: python -m benchmarks.coverage [TRIALS [KIND...]]."""

import sys

import numpy as np

from steelyard import evaluate
from steelyard.validation.times import periods

KINDS = (
    *("independent", "grouped", "mixed groups", "hard groups", "copied", "weighted"),
    *("timed", "bursts", "prevalence"),
)
FIGURES = (
    *("macro_f1", "balanced_accuracy", "accuracy", "recall", "precision"),
    *("roc_auc", "average_precision", "log_loss"),
)


def drawn(kind: str, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, dict]:
    """Labels, and the other arguments of `evaluate`. A fifth of the rows are positive."""
    rows = np.arange(n_rows)
    groups = rows // 10
    y, noise, extras = rng.random(n_rows) < 0.2, rng.normal(size=n_rows), {}
    if kind in ("grouped", "mixed groups"):
        y = y[groups] if kind == "grouped" else y
        noise, extras = (noise + rng.normal(size=n_rows)[groups]) / np.sqrt(2), {"groups": groups}
    elif kind == "hard groups":
        noise = (noise + (2 * y - 1) * rng.normal(size=n_rows)[groups]) / np.sqrt(2)
        extras = {"groups": groups}
    elif kind == "bursts":
        y, extras = y[rows // 5], {"groups": periods(rows, rows)}
    elif kind == "copied":
        groups = np.repeat(rows, rng.integers(5, 20, n_rows))[:n_rows]
        y, noise, extras = y[groups], noise[groups], {"groups": groups}
    elif kind == "weighted":
        extras = {"sample_weight": rng.lognormal(size=n_rows)}
    elif kind == "timed":
        drift = np.convolve(rng.normal(size=n_rows + 19), np.ones(20), "valid") / np.sqrt(20)
        noise, extras = (noise + drift) / np.sqrt(2), {"groups": periods(rows, rows)}
    elif kind == "prevalence":
        extras = {"prevalence": 0.01}
    return y, {"scores": 1 / (1 + np.exp(1.8 - 1.5 * (noise + 1.5 * y - 0.3))), **extras}


def coverage(kind: str, trials: int, figures: tuple[str, ...] = FIGURES) -> dict[str, float]:
    rng = np.random.default_rng(0)
    y, arguments = drawn(kind, 1_000_000, rng)
    arguments.pop("groups", None)
    truth, held = evaluate(y, **arguments), dict.fromkeys(figures, 0.0)
    for _ in range(trials):
        y, arguments = drawn(kind, 1000, rng)
        result = evaluate(y, **arguments)
        for name in figures:
            low, high = result.interval(name) or (0, np.inf)
            held[name] += (low <= truth.value(name) <= high) / trials
    return held


if __name__ == "__main__":
    print("| Rows |", " | ".join(FIGURES), "|")
    for kind in sys.argv[2:] or KINDS:
        shares = coverage(kind, int(sys.argv[1]) if sys.argv[1:] else 200).values()
        print(f"| {kind} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)
