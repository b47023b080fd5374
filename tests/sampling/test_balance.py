from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from steelyard import ARSABM, balance_degree, balance_gain
from steelyard.sampling.balance import balanced_counts, within_budget

class_counts = st.lists(st.integers(1, 40), min_size=2, max_size=8)


def squared_variation(counts):
    """(s / m) ** 2, exactly. Balance is 1 / (1 + s / m), so it rises as this falls."""
    return Fraction(len(counts) * sum(count**2 for count in counts), sum(counts) ** 2) - 1


def literal_loop(counts, threshold):
    counts = list(counts)
    while squared_variation(counts) > (1 / threshold - 1) ** 2:
        options = [[n + (i == j) for j, n in enumerate(counts)] for i in range(len(counts))]
        counts = min(options, key=squared_variation)
    return counts


def labels(counts):
    return np.repeat(np.arange(len(counts)), counts)


def test_worked_examples():
    assert balance_degree(labels([90, 10])) == pytest.approx(5 / 9)
    assert balance_degree(labels([999, 1])) == pytest.approx(0.5005, abs=1e-5)
    assert balance_degree(["a", "b", "c"] * 7) == 1


@given(class_counts)
def test_gain_is_the_change_that_one_more_row_makes(counts):
    y = labels(counts)
    change = {c: balance_degree(np.append(y, c)) - balance_degree(y) for c in range(len(counts))}
    assert balance_gain(y) == pytest.approx(change, abs=1e-7)


def test_the_best_gain_can_be_negative():
    assert max(balance_gain(labels([5, 4, 4, 4, 4, 4])).values()) < 0


@settings(max_examples=300)
@given(class_counts, st.integers(1, 100))
@example([5, 4, 4, 4, 4, 4], 92)
@example([5, 4, 4, 4, 4, 4], 93)
@example([5, 1], 80)
def test_counts_are_those_of_the_literal_loop(counts, percent):
    expected = literal_loop(counts, Fraction(percent, 100))
    assert balanced_counts(np.array(counts), percent / 100).tolist() == expected


def test_huge_counts_take_no_loop():
    assert balanced_counts(np.array([10**9, 0, 3]), 1.0).tolist() == [10**9, 0, 10**9]


def test_the_sampler_stops_at_the_threshold():
    y = labels([60, 20, 5])
    _, balanced = ARSABM(0.8, random_state=0).fit_resample(np.arange(85.0)[:, None], y)
    assert np.bincount(balanced).tolist() == literal_loop([60, 20, 5], Fraction(4, 5))


@given(class_counts, st.integers(0, 200))
def test_a_budget_is_spent_on_the_smallest_classes(counts, budget):
    counts = np.array(counts)
    filled = within_budget(counts, np.full_like(counts, counts.max()), budget)
    assert (filled == np.maximum(counts, filled.min())).all()
    spare = budget - (filled - counts).sum()
    assert spare >= 0
    assert filled.min() == counts.max() or spare < np.count_nonzero(filled == filled.min())
