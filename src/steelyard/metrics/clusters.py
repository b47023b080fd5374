"""How much less rows say when they come in groups: the design effect of survey sampling."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from steelyard.cells.labels import is_missing
from steelyard.metrics.confusion import Values, ratio
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError

_FEWEST_TO_TELL = 5
_PARTS_KEPT = 16


class DesignEffects(NamedTuple):
    """Per true class, the factor by which groups raise the variance of a figure."""

    within: Values
    """Of a class's hits, as in its recall."""

    overall: Values
    """Enough for any sum over the classes, such as a cost."""

    pooled: Values
    """Of hits and false alarms together, as in precision, F1 and accuracy."""

    ranked: Values
    """Of the order of the scores, as in the ROC curve."""

    scored: Values
    """Of figures of the scores that depend on the classes' shares, such as log loss."""

    n_groups: int

    def of(self, kind: str, free_of_shares: bool) -> Values:
        """For a figure of "costs", or of what a metric needs."""
        if kind in ("scores", "probabilities"):
            return self.ranked if free_of_shares else self.scored
        return self.within if free_of_shares else self.overall if kind == "costs" else self.pooled

    def per_repeat(self, repeats: float) -> "DesignEffects":
        """A row's repeats are in its group, so the effects count them already."""
        names = self._fields[:-1]
        return self._replace(**{it: (getattr(self, it) / repeats).clip(1) for it in names})


class GroupSums:
    """Sums by group and true class, over any number of batches."""

    def __init__(self) -> None:
        self._parts: list[tuple[NDArray[np.uint64], Integers, Values]] = []

    def add(
        self, keys: Any, truth: Integers, hits: Floats, scores: Floats, weights: Values | None
    ) -> None:
        """``scores`` holds a score for each row, which is higher the more right the row is."""
        w = np.ones(len(truth)) if weights is None else weights
        terms = [w, w * w]
        for outcome in (hits, scores):
            terms += [w * outcome, w * w * outcome, (w * outcome) ** 2]
        self._parts.append((keys, truth, np.array(terms)))
        if len(self._parts) > _PARTS_KEPT and sum(len(it[0]) for it in self._parts[1:]) > len(
            self._parts[0][0]
        ):
            self._parts = [self._summed()]

    def merge(self, other: "GroupSums", places: list[int]) -> None:
        self._parts += [(keys, np.take(places, truth), it) for keys, truth, it in other._parts]

    def _summed(self) -> tuple[NDArray[np.uint64], Integers, Values]:
        keys, truth, terms = (np.concatenate(it, axis=-1) for it in zip(*self._parts, strict=True))
        order = np.lexsort((truth, keys))
        keys, truth = keys[order], truth[order]
        starts = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]) | (truth[1:] != truth[:-1])])
        return keys[starts], truth[starts], np.add.reduceat(terms[:, order], starts, axis=1)

    def effects(self, order: list[int]) -> DesignEffects | None:
        """For the classes of these codes. None if there are no groups."""
        if not self._parts:
            return None
        keys, truth, (w, ww, *outcomes) = self._summed()
        groups = np.unique(keys, return_inverse=True)[1]
        of_group = np.bincount(groups, w)

        def by_class(terms: Any) -> Values:
            return np.bincount(truth, terms, max(order) + 1).astype(np.float64)

        support, squares, n_groups = by_class(w), by_class(ww), by_class(None)
        # If all the rows of a group were one row.
        worst = np.nan_to_num(ratio(by_class(w * of_group[groups]), squares), nan=1)
        alike = np.nan_to_num(ratio(by_class(w * w), squares), nan=1)
        shares = support / support.sum()
        apart = by_class(w * w - 2 * shares[truth] * w * of_group[groups])
        apart += shares**2 * (of_group @ of_group)
        independent = (1 - shares) ** 2 * squares + shares**2 * (squares.sum() - squares)
        of_shares = np.nan_to_num(ratio(apart, independent), nan=1)

        # Too few misses, or hits, to measure their likeness by: assume that of the labels.
        sides = by_class(outcomes[0] > 0), by_class(w - outcomes[0] > 1e-9 * w)
        least = np.where(np.minimum(*sides) < _FEWEST_TO_TELL, np.minimum(of_shares, alike), 0)
        least = np.where(n_groups < 3, alike, least)

        def measured(wx: Values, wwx: Values, wwxx: Values) -> tuple[Values, float]:
            """The effect within each class; and the factor by which classes add to or offset it."""
            means = np.nan_to_num(ratio(by_class(wx), support))[truth]
            residuals, spread = wx - means * w, wwxx - 2 * means * wwx + means**2 * ww
            spread = np.where(spread > 1e-12 * ww, spread, 0)
            # A group may be hard in several classes, or shift scores for one and against another.
            across = [
                ratio(np.square(np.bincount(groups, it)).sum(), it @ it)
                for it in (residuals, residuals / support[truth])
            ]
            own = ratio(by_class(residuals**2), by_class(spread))
            return own, float(np.nan_to_num(np.max(across), nan=1))

        def with_shares(effect: Values, part: Values | float) -> Values:
            return np.asarray(effect + part * (of_shares - effect).clip(0))

        (hit, across), (scored, across_scores) = measured(*outcomes[:3]), measured(*outcomes[3:])
        within, pooled = np.fmax(hit * max(across, 1), least), np.fmax(hit * across, least)
        ranked = np.fmax(scored * across_scores, least)
        part = _part_due_to_shares(by_class(outcomes[0]), support)
        effects = within, with_shares(within, 1), with_shares(pooled, part), ranked
        effects_of_scores = with_shares(ranked, max(part, 0.5))
        # Student's t allows for the few groups that the variance was measured on.
        freedom = np.maximum(np.nan_to_num(ratio(support**2, by_class(w * w))) - 1, 2)
        widening = (stdtrit(freedom, 0.975) / ndtri(0.975)) ** 2 * (freedom + 1) / freedom
        within, overall, pooled, ranked, scored = (
            np.minimum(effect * widening, worst).clip(1)[order]
            for effect in (*effects, effects_of_scores)
        )
        return DesignEffects(within, overall, pooled, ranked, scored, len(of_group))


def _part_due_to_shares(hits: Values, support: Values) -> float:
    """The most that the classes' counts add to the variance of accuracy or of a precision."""
    misses, recalls = support - hits, np.nan_to_num(ratio(hits, support))
    accuracy = hits.sum() / support.sum()
    between = ratio(support @ (recalls - accuracy) ** 2, hits.sum() * (1 - accuracy))
    alarms = (misses.sum() - misses) / max(np.count_nonzero(support) - 1, 1)
    parts = np.append(recalls * ratio(alarms, alarms + hits), between)
    return float(np.nan_to_num(parts).max())


def group_keys(groups: Any, n_rows: int, first_row: int) -> NDArray[np.uint64]:
    """The same key for the same name in every batch. A row with no group stands alone."""
    values = np.asarray(groups)
    values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
    if values.shape != (n_rows,):
        raise InputError(f"groups has shape {values.shape}. Give one for each of {n_rows} rows.")
    if values.dtype.kind in "biu":
        return values.astype(np.uint64)
    if values.dtype.kind == "f":
        missing = np.isnan(values)
        whole = np.abs(values) < 2**63
        whole &= values == np.floor(values)
        keys = (values + 0.0).astype(np.float64).view(np.uint64)
        keys[whole] = values[whole].astype(np.int64).astype(np.uint64)
    else:
        import polars as pl

        names = pl.Series([None if is_missing(it) else str(it) for it in values], dtype=pl.String)
        missing, keys = names.is_null().to_numpy(), names.hash().to_numpy(writable=True)
    keys[missing] = (first_row + np.flatnonzero(missing)).astype(np.uint64) + np.uint64(2**63)
    return np.asarray(keys)
