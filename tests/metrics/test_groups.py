import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_score

import steelyard as sy
from steelyard.runtime.errors import Note
from steelyard.validation.times import periods


def answers(n_rows, rng):
    y = rng.random(n_rows) < 0.3
    return y, 1 / (1 + np.exp(1 - rng.normal(size=n_rows) - 1.5 * y))


@pytest.mark.parametrize("name", ["macro_f1", "recall", "precision", "roc_auc", "log_loss"])
def test_copies_in_groups_say_as_much_as_the_rows_once(name):
    y, scores = answers(300, np.random.default_rng(0))
    rows = np.repeat(np.arange(300), 8)
    once = sy.evaluate(y, scores=scores).interval(name)
    assert sy.evaluate(y, scores=scores, groups=np.arange(300)).interval(name) == pytest.approx(
        once
    )
    copied = sy.evaluate(y[rows], scores=scores[rows], groups=rows.astype(str))
    assert copied.interval(name) == pytest.approx(once, abs=0.005)


def test_groups_that_do_not_matter_hardly_widen_an_interval():
    y, scores = answers(5000, np.random.default_rng(0))
    groupings = None, np.arange(5000) // 50
    widths = [np.ptp(sy.evaluate(y, scores=scores, groups=it).interval("f1")) for it in groupings]
    assert widths[0] <= widths[1] < 1.3 * widths[0]


@pytest.mark.parametrize("timed", [False, True])
def test_intervals_cover_rows_that_err_together(timed):
    rng, rows, held = np.random.default_rng(0), np.arange(600), 0
    for _ in range(200):
        y = (rng.random(60) < 0.3)[rows // 10]
        right = rng.random(600) < rng.beta(2, 0.5, 60)[rows // 10]
        groups = periods(rows, rows) if timed else rows // 10
        low, high = sy.evaluate(y, y == right, groups=groups).interval("recall")
        held += low <= 0.8 <= high
    assert held >= 0.93 * 200


@pytest.mark.parametrize("name", ["roc_auc", "balanced_accuracy"])
def test_a_shift_of_a_groups_scores_widens_an_interval_less_than_its_difficulty(name):
    rng, groups = np.random.default_rng(0), np.arange(4000) // 20
    y, noise, effect = rng.random(4000) < 0.5, rng.normal(size=4000), rng.normal(size=200)[groups]
    shifted, hard = (
        sy.evaluate(y, scores=1 / (1 + np.exp(0.7 - it - 1.4 * y)), groups=groups).interval(name)
        for it in (noise + effect, noise + effect * (2 * y - 1))
    )
    assert np.ptp(shifted) < (0.6 if name == "roc_auc" else 0.85) * np.ptp(hard)


def test_batches_and_merges_keep_the_groups():
    y, scores = answers(600, np.random.default_rng(0))
    groups, parts = np.argsort(np.argsort(scores)) // 6, [sy.Evaluator(), sy.Evaluator()]
    for number, rows in enumerate(np.split(np.arange(600), 40)):
        parts[number % 2].add(y[rows], scores=scores[rows], groups=groups[rows])
    whole = sy.evaluate(y, scores=scores, groups=groups).interval("recall")
    assert parts[0].merge(parts[1]).result().interval("recall") == pytest.approx(whole)


def test_a_prevalence_weighs_each_class():
    y, scores = answers(1000, np.random.default_rng(0))
    result = sy.evaluate(y, scores=scores, prevalence=0.01)
    weights = {"sample_weight": np.where(y, 0.01 / y.mean(), 0.99 / (1 - y.mean()))}
    assert result.precision == pytest.approx(precision_score(y, scores >= 0.5, **weights))
    assert result.average_precision == pytest.approx(average_precision_score(y, scores, **weights))
    equal = sy.evaluate(y, scores=scores, prevalence="equal")
    assert equal.accuracy == pytest.approx(result.balanced_accuracy)


def test_the_headline_is_undefined_without_the_rare_class():
    result = sy.evaluate(["ok"] * 9, ["ok"] * 9, classes=["fraud", "ok"])
    assert (result.macro_f1, result.balanced_accuracy) == (None, None)
    assert result.why_undefined("macro_f1") == "there are no rows of 'fraud'"


def test_a_class_that_is_never_found_has_no_g_mean():
    assert sy.evaluate([0] * 9 + [1], [0] * 10).macro_g_mean == 0


def test_a_cost_goal_is_judged_by_its_cost_and_a_goal_for_the_majority_is_pointed_out():
    y, scores = answers(300, np.random.default_rng(0))
    X, y = scores[:, None], (~y).astype(int)
    model = sy.AutoClassifier(costs={0: {1: 9}}, n_estimators=20, n_jobs=1).fit(X, y)
    result = model.held_out_evaluation()
    assert result.expected_cost == pytest.approx((result.confusion * [[0, 9], [1, 0]]).sum() / 300)
    assert all(y[mistake.row] == mistake.truth for mistake in result.mistakes)
    with pytest.warns(Note, match="majority"):
        model.retune(min_recall=0.8)


def test_segments_do_not_each_keep_their_simulated_tallies():
    rng = np.random.default_rng(0)
    truth, guess = rng.integers(100, size=(2, 3000))
    result = sy.evaluate(truth, guess, by=np.arange(3000) % 15)
    tracemalloc.start()
    first = [segment.interval("macro_f1") for segment in result.segments.values()]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 30e6
    assert first == [segment.interval("macro_f1") for segment in result.segments.values()]
