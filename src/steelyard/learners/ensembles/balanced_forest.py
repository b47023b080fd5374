"""The random forest whose every tree draws the classes in equal numbers."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.growing.bags import bootstrap_bag
from steelyard.forest.growing.draws import Bag
from steelyard.forest.settings import Settings, rows_meant
from steelyard.forest.training import ForestTrainer
from steelyard.forest.trees import Trees
from steelyard.learners.ensembles.base import Draws
from steelyard.runtime import progress
from steelyard.runtime.allowed import FLAG, check_allowed
from steelyard.runtime.arrays import Array, Integers
from steelyard.runtime.threads import map_threads
from steelyard.sampling.strategy import ClassCounts, lowered_counts, targeted_classes
from steelyard.sampling.under import RandomUnderSampler
from steelyard.validation.by_class import rows_by_class

_UNDERSAMPLES = 9
"""Sets the seeds of the trees' undersamples apart from the trainer's other seeds."""


@dataclass(frozen=True)
class _Undersampling(Settings):
    sampling_strategy: Any = "all"
    replacement: bool = True
    weighting: Any = None
    """The user's ``class_weight``, which acts on top of the undersampling."""
    one_draw: bool = True
    """Whether the forest's own bootstrap, at a rate for each class, is the undersampling."""


class _UndersamplingTrainer(ForestTrainer):
    settings: _Undersampling

    def grow(self, numbers: Iterable[int]) -> Trees:
        settings, codes = self.settings, self.codes
        counts = np.bincount(codes[self.weights > 0], minlength=len(self.classes))
        sizes, totals = (
            ClassCounts(self.classes, counts),
            np.bincount(codes, self.weights, len(counts)),
        )
        wanted = lowered_counts(settings.sampling_strategy, sizes)
        n_draws = int(wanted.sum())
        n_draws = rows_meant(settings.max_samples, n_draws) if settings.max_samples else n_draws
        drawn_totals = totals * wanted / counts.clip(1)
        evens_draw = settings.weighting == "balanced_subsample"
        factors = Settings(class_weight=settings.weighting).class_factors(
            self.classes, drawn_totals if evens_draw else totals
        )
        self._class_shares = factors * drawn_totals / (factors @ drawn_totals)
        if settings.one_draw:
            # A heavier class is drawn more, and no class less, so that weights cost no rows.
            per_row = self._class_shares / wanted.clip(1)
            self._n_draws = n_draws / wanted.sum() / per_row[per_row > 0].min()
            return super().grow(numbers)
        if settings.bootstrap:
            self.settings = replace(settings, max_samples=n_draws)
        replaced = targeted_classes(settings.sampling_strategy, "not minority", sizes)
        draws = Draws(wanted, replaced & settings.replacement, np.arange(len(codes)))
        self._sizes[0] = self._class_shares * len(codes)
        return self._grow_each(list(numbers), draws, self.weights * factors[codes])

    def _bag(self, codes: Integers, weights: Array, oob_folds: Array) -> tuple[Bag, Array]:
        if not self.settings.one_draw:
            return super()._bag(codes, weights, oob_folds)
        totals, shares = np.bincount(codes, weights, len(self.classes)), self._class_shares
        rates = weights * (shares * self._n_draws / np.where(totals > 0, totals, 1))[codes]
        return bootstrap_bag(self.seed, codes, rates, oob_folds), shares * totals.sum()

    def _grow_each(self, numbers: list[int], draws: Draws, weights: Array) -> Trees:
        """Each tree on an undersample of its own, which it may then bootstrap."""
        by_class = rows_by_class(self.codes, len(self.classes))
        members = [rows[self.weights[rows] > 0] for rows in by_class]

        def grow_tree(number: int) -> Trees:
            rng, is_held = self._rng(_UNDERSAMPLES, number), self.voters([number])
            rows = draws.rows(members, rng)
            copies = np.bincount(rows, minlength=len(weights))
            # Every tree needs a row of every class that it does not hold out.
            left = np.bincount(self.codes[rows[~is_held(rows)[0]]], minlength=len(members))
            for code in np.flatnonzero((left == 0) & (draws.wanted > 0)):
                copies[rng.choice(members[code][~is_held(members[code])[0]])] = 1
            tree = self.grow_weighted(number, copies * weights)
            advance(1)
            return tree

        with progress.task("Growing trees", len(numbers)) as advance:
            return Trees.join(map_threads(grow_tree, numbers, self.n_jobs))


@dataclass(eq=False, repr=False)
class BalancedRandomForestClassifier(ForestClassifier):
    """A forest in which each tree draws as few rows from a common class as from the rarest.

    Parameters
    ----------
    sampling_strategy : as for `RandomUnderSampler`
        How many rows of each class a tree draws, on average.
    replacement, bootstrap : bool
        Whether the undersample is drawn with replacement, and whether a tree then bootstraps it.
        Out-of-bag votes need one of them. With neither, each tree has all of the rarest class.
    max_samples : int or float, optional
        Scales those numbers to this total, or by this fraction.
    class_weight : "balanced", "balanced_subsample" or dict, optional
        Acts on top of the undersampling, as sample weights do. "balanced" is by the class sizes
        before it. With ``bootstrap``, "balanced_subsample" is by those after it.

    The other parameters are those of `ForestClassifier`.
    """

    _trainer_type = _UndersamplingTrainer

    n_estimators: int = 100
    _: KW_ONLY
    bootstrap: bool = False
    sampling_strategy: Any = "all"
    replacement: bool = True
    sampler: ClassVar[Any] = None  # type: ignore[misc]

    @property
    def base_sampler_(self) -> RandomUnderSampler:
        """The sampler whose draws the trees follow."""
        self._fitted_encoder()
        return RandomUnderSampler(
            sampling_strategy=self.sampling_strategy, replacement=self.replacement
        )

    def settings(self) -> Settings:
        check_allowed(vars(self), {"replacement": FLAG, "bootstrap": FLAG})
        inherited = {field.name: getattr(self, field.name) for field in fields(Settings)}
        # Drawing every class with replacement is a bootstrap, which can hold rows out.
        wants_votes = bool(self.oob_score or self.oob_importance)
        draws_all = isinstance(self.sampling_strategy, str) and self.sampling_strategy == "all"
        one_draw = self.replacement and not self.bootstrap
        one_draw &= draws_all or wants_votes or self.max_samples is not None
        weighting = Settings(class_weight=self.class_weight).class_weight
        if weighting == "balanced_subsample" and not self.bootstrap:
            weighting = "balanced"
        inherited.update(bootstrap=self.bootstrap or one_draw, class_weight=None)
        return _Undersampling(
            **inherited,
            sampling_strategy=self.sampling_strategy,
            replacement=self.replacement,
            weighting=weighting,
            one_draw=one_draw,
        )
