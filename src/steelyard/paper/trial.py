"""One run: treat a training set, fit the paper's forest, and measure it."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.labels import Codes
from steelyard.features.blocks import Features
from steelyard.features.encoder import Encoder
from steelyard.features.parsed import Parsed
from steelyard.forest.classifier import ForestClassifier
from steelyard.metrics import confusion
from steelyard.metrics.confusion import Tally, confusion_counts
from steelyard.paper.draws import Draw
from steelyard.paper.plan import PAPER_METHODS, Plan, Run, Treatment
from steelyard.paper.results import Figures, class_columns
from steelyard.runtime.arrays import Integers
from steelyard.sampling.arsa import ARSABM
from steelyard.sampling.balance import balance_of
from steelyard.sampling.bounded import balance_for_learner
from steelyard.sampling.over import SMOTE, RandomOverSampler
from steelyard.sampling.under import RandomUnderSampler
from steelyard.validation.groups import leak_groups

_SAMPLERS: dict[Treatment, Callable[[], Any]] = {
    Treatment.OVERSAMPLING: RandomOverSampler,
    Treatment.UNDERSAMPLING: RandomUnderSampler,
    # steelyard's own SMOTE takes the sampled step on text. As published, it takes the literal one.
    Treatment.SMOTE: partial(ARSABM, target="neighbour", sparse_step="literal"),
    Treatment.SAMPLED_SMOTE: SMOTE,
}


class Trials:
    """Runs on one corpus. Each depends only on the seed, the repeat and the run itself."""

    def __init__(
        self, parsed: Parsed, classes: NDArray[Any], codes: Codes, plan: Plan, n_jobs: int | None
    ) -> None:
        self._parsed, self._classes, self._codes = parsed, classes, codes
        self._plan, self._n_jobs = plan, n_jobs
        self._groups = leak_groups(parsed.row_keys(), codes)
        self._draws = [
            Draw.of(codes, self._groups, np.random.default_rng([plan.seed, repeat]))
            for repeat in range(plan.repeats)
        ]
        self._latest: dict[tuple[int, int, int], tuple[Features, Features]] = {}

    def measure(self, repeat: int, run: Run) -> Figures:
        started = time.perf_counter()
        draw = self._draws[repeat]
        rows = draw.rows(run.size, run.ratio)
        real, test = self._encoded(repeat, run, rows)
        real_codes, truth = self._codes[rows], self._codes[draw.test]
        rng = np.random.default_rng([self._plan.seed, repeat, run.size, run.ratio])
        seed = int(rng.integers(2**31))

        train, codes, weights, groups = self._treated(run, real, rows, rng)
        in_paper = run.method in PAPER_METHODS and run in self._plan.by_size(run.method)
        class_weight = "balanced" if run.method is Treatment.CLASS_WEIGHTS else None
        forest = self._forest(seed, oob_score=in_paper, class_weight=class_weight)
        forest.fit(train, codes, weights, groups)
        priors = np.bincount(codes) if run.method is Treatment.MOVED_THRESHOLD else 1
        fitted = (forest.predict_proba(train) / priors).argmax(axis=1)
        tested = self._tally(truth, forest.predict_proba(test) / priors)

        skew = draw.counts(run.size, self._plan.ratio if run.ratio == 1 else run.ratio)
        figures = {
            "real_rows": len(rows),
            "training_rows": len(codes),
            "balance": balance_of(np.bincount(codes, weights)),
            "terms_per_row": train.sparse.nnz / len(codes),
            "training_accuracy": float(np.mean(fitted == codes)),
            **_test_figures(tested, skew),
        }
        if in_paper:
            naive = honest = self._tally(codes, forest.oob_decision_function_)
            if sampler := _sampler(run):
                careful = self._forest(seed, oob_score=True, sampler=sampler)
                careful.fit(real, real_codes, groups=self._groups[rows])
                honest = self._tally(real_codes, careful.oob_decision_function_)
            figures["naive_oob_error"] = 1 - float(confusion.accuracy(naive))
            figures["honest_oob_error"] = _error_at(honest, tested.actual)
        figures["seconds"] = time.perf_counter() - started
        for name, values in (("f1", confusion.f_beta(tested)), ("rank", draw.ranks + 1)):
            figures |= dict(zip(class_columns(name, self._classes), values.tolist(), strict=True))
        return figures

    def _encoded(self, repeat: int, run: Run, rows: Integers) -> tuple[Features, Features]:
        """Training and test rows, with terms weighted by these training rows alone."""
        key = (repeat, run.size, run.ratio)
        if key not in self._latest:
            encoder = Encoder(self._n_jobs)
            train = encoder.fit_transform(self._parsed.take(rows))
            test = encoder.transform(self._parsed.take(self._draws[repeat].test))
            self._latest = {key: (train, test)}
        return self._latest[key]

    def _treated(
        self, run: Run, real: Features, rows: Integers, rng: np.random.Generator
    ) -> tuple[Features, Codes, NDArray[np.float64] | None, Codes]:
        """Resampled before the forest sees it, as in the paper: new rows pass for real ones.

        A balanced corpus is filled out whole. A long-tailed one could grow many times over, so
        past the size of the corpus weights stand in for rows.
        """
        codes, groups = self._codes[rows], self._groups[rows]
        sampler = _sampler(run)
        if sampler is None:
            return real, codes, None, groups
        everyone, n_classes = np.arange(len(rows)), len(self._classes)
        budget = max(run.size, 2 * n_classes)
        balanced = balance_for_learner(
            sampler, real, codes, everyone, n_classes, rng, n_jobs=self._n_jobs, budget=budget
        )
        train = real.take(balanced.kept).stacked_on([balanced.new])
        codes = np.concatenate([codes[balanced.kept], codes[balanced.parents]])
        factors = np.asarray(balanced.shortfall)
        weights = None if (factors == 1).all() else factors[codes]
        new_groups = len(self._codes) + np.arange(len(balanced.new), dtype=np.int32)
        return train, codes, weights, np.concatenate([groups[balanced.kept], new_groups])

    def _forest(self, seed: int, **parameters: Any) -> ForestClassifier:
        return ForestClassifier(
            n_estimators=self._plan.trees,
            max_depth=self._plan.max_depth,
            max_features="sqrt",
            criterion="gini",
            n_jobs=self._n_jobs,
            random_state=seed,
            **parameters,
        )

    def _tally(self, truth: Codes, votes: NDArray[np.float64]) -> Tally:
        voted = ~np.isnan(votes[:, 0])
        predicted = votes[voted].argmax(axis=1)
        return Tally.of(confusion_counts(truth[voted], predicted, len(self._classes)))


def _sampler(run: Run) -> Any:
    if run.method is Treatment.ARSA_BM:
        return ARSABM(run.threshold, target=run.target, sparse_step=run.step)
    return _SAMPLERS[run.method]() if run.method in _SAMPLERS else None


def _test_figures(tally: Tally, skew: NDArray[np.intp]) -> Figures:
    """``skew`` has the class sizes of the imbalanced training set."""
    figures = {
        "test_error": 1 - confusion.accuracy(tally),
        "macro_recall": confusion.balanced_accuracy(tally),
        "macro_precision": confusion.macro_mean(confusion.precision(tally), tally),
        "macro_f1": confusion.macro_mean(confusion.f_beta(tally), tally),
        "imbalanced_test_error": _error_at(tally, skew),
        "class_error_spread": confusion.recall(tally)[tally.actual > 0].std(),
    }
    return {name: float(value) for name, value in figures.items()}


def _error_at(tally: Tally, class_sizes: NDArray[Any]) -> float:
    """The error to expect on rows whose classes have these sizes."""
    weights = class_sizes * (tally.actual > 0)
    hits = np.nansum(confusion.recall(tally) * weights)
    return 1 - float(confusion.ratio(hits, weights.sum()))
