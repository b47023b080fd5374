"""Each promise, by simulation: tune on many samples, and measure on a large population."""

import numpy as np
import pytest
from scipy.stats import binom

from steelyard import InputError, Note
from steelyard.decisions.conformal import set_members, set_thresholds
from tests.decisions.test_rules import decide, simulate, tune

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

DRAWS = 100
# With a risk of 5%, more broken promises than this come once in a hundred runs.
MOST_BROKEN = binom.ppf(0.99, DRAWS, 0.05)
CHECK_AND_LOSS = {0: {1: 5}, 1: {0: "amount", 1: 5}}


def samples(sizes, distance, draws=DRAWS):
    for seed in range(draws):
        drawn = np.random.default_rng(seed).multinomial(sum(sizes), np.divide(sizes, sum(sizes)))
        yield simulate(drawn, seed, distance)[:2]


@pytest.mark.parametrize(
    ("sizes", "population", "goal"),
    [
        ([900, 100], [27000, 3000], {"min_precision": {1: 0.8}}),
        ([500, 300, 200], [10000, 6000, 4000], {"min_precision": {2: 0.8}}),
        ([1000, 500], [57000, 3000], {"min_precision": {1: 0.6}, "prevalence": {1: 0.05}}),
    ],
)
def test_a_precision_floor_holds(sizes, population, goal):
    ((code, floor),) = goal["min_precision"].items()
    codes, scores, _ = simulate(population, 999, 2)
    broken, in_full, recalls = 0, 0, []
    for sample in samples(sizes, 2):
        tuning = tune(*sample, **goal)
        (promise,), flagged = tuning.promises(), decide(tuning, scores) == code
        assert (promise.goal, promise.label, promise.asked) == ("min_precision", code, floor)
        broken += np.mean(codes[flagged] == code) < promise.promised
        in_full += promise.as_asked
        recalls.append(flagged[codes == code].mean())
    assert broken <= MOST_BROKEN
    assert in_full >= 0.9 * DRAWS
    assert np.mean(recalls) > 0.55


def test_an_error_bound_holds_and_most_rows_are_answered():
    codes, scores, _ = simulate([15000, 4000, 1000], 999)
    broken, answered = 0, []
    for sample in samples([750, 200, 50], 1.5):
        tuning = tune(*sample, max_error=0.05)
        answers = decide(tuning, scores)
        confidence = tuning.calibration(scores)[np.arange(len(codes)), answers]
        kept = confidence >= tuning.rule.min_confidence
        broken += np.mean(answers[kept] != codes[kept]) > tuning.promises()[0].promised
        answered.append(kept.mean())
    assert broken <= MOST_BROKEN
    assert np.mean(answered) > 0.55


def test_a_model_that_is_good_enough_never_abstains():
    assert tune(*simulate([900, 100], distance=3)[:2], max_error=0.1).rule.min_confidence == 0


@pytest.mark.parametrize(
    ("sizes", "goal"), [([300, 12], {"min_precision": 0.9}), ([14, 6], {"max_error": 0.1})]
)
def test_too_few_rows_promise_less_and_say_so(sizes, goal):
    with pytest.warns(Note, match="needs 29 independent held-out rows"):
        (promise,) = tune(*simulate(sizes, distance=4)[:2], **goal).promises()
    assert not promise.as_asked
    assert "falls short" in str(promise)


def test_copies_add_nothing_to_a_promise():
    codes, scores, _ = simulate([300, 12], distance=4)
    rows = np.repeat(np.arange(len(codes)), 10)
    once, copied = (
        tune(codes[own], scores[own], groups=own, min_precision=0.9).promises()[0]
        for own in (np.arange(len(codes)), rows)
    )
    assert copied.promised == pytest.approx(once.promised, abs=1e-3)


def test_a_fixed_threshold_needs_no_held_out_rows():
    tuning = tune(np.array([0, 0, 1]), np.full((3, 2), 0.5), weights=[1, 1, 0], threshold={1: 0.2})
    assert tuning.rule.threshold(1) == 0.2
    assert tuning.promises() == []


def test_costs_spend_a_budget_on_the_rows_that_save_most():
    (codes, scores, _), (new, new_scores, truth) = (simulate([18000, 2000], s) for s in (0, 1))
    amounts, new_amounts = np.random.default_rng(2).lognormal(3, 1.5, (2, len(codes)))
    goal = {"columns": {"price": amounts}, "costs": CHECK_AND_LOSS, "amount": "price"}
    flagged = decide(tune(codes, scores, alerts=0.02, **goal), new_scores, new_amounts) == 1
    assert flagged.mean() == pytest.approx(0.02, abs=0.004)
    best = np.argsort(-truth[:, 1] * new_amounts)[: flagged.sum()]
    assert (new * new_amounts)[flagged].sum() > 0.97 * (new * new_amounts)[best].sum()
    loose, free = tune(codes, scores, alerts=0.9, **goal), tune(codes, scores, **goal)
    assert (decide(loose, new_scores, new_amounts) == decide(free, new_scores, new_amounts)).all()
    with pytest.raises(InputError, match="Train with this amount"):
        tune(codes, scores, alerts=0.02, costs=CHECK_AND_LOSS, amount="price")


@pytest.mark.parametrize("sizes", [[1800, 200], [1500, 300, 200]])
def test_fixed_costs_keep_to_a_budget(sizes):
    codes, scores, _ = simulate(sizes)
    tuning = tune(codes, scores, costs={1: {0: 50}}, alerts=0.05, positive=1)
    flagged = decide(tuning, scores) == 1
    assert 0.048 < flagged.mean() <= 0.05
    if len(sizes) == 2:
        assert (flagged == (tuning.calibration(scores)[:, 1] >= tuning.rule.threshold(1))).all()


@pytest.mark.parametrize(
    ("costs", "alerts"),
    [
        (CHECK_AND_LOSS, None),
        (CHECK_AND_LOSS, 0.03),
        ({0: {1: 5}, 1: {0: "0.5*amount+2"}}, None),
        ({0: {1: "0.1*amount+1"}, 1: {0: 40}}, None),
        ({0: {1: 1}, 1: {0: 9}}, 0.03),
    ],
)
def test_the_rule_in_words_is_the_rule(costs, alerts):
    codes, scores, _ = simulate([1800, 200])
    price = np.random.default_rng(1).lognormal(3, 1.5, len(codes))
    tuning = tune(
        codes, scores, columns={"price": price}, costs=costs, amount="price", alerts=alerts
    )
    words = tuning.summary()["rule"].removeprefix('Flag "1" when its ').removesuffix(".")
    values = {"probability": tuning.calibration(scores)[:, 1], "price": price}
    said = eval(words.replace("times", "*").replace("exceeds", ">"), values)
    assert np.count_nonzero(said != decide(tuning, scores, price)) <= 1
    assert costs != CHECK_AND_LOSS or words.startswith("probability times price exceeds")


def inside_sets(tuning, scores, coverage):
    classes, shares = tuning.classes, tuning.goal.shares
    thresholds = set_thresholds(tuning.held_out, tuning.calibration, shares, coverage, classes)
    return tuning.calibration(scores) >= thresholds


def test_sets_cover_each_class_and_rare_ones_no_more_than_they_must():
    sizes = np.array([1000, 99, 19, 9])
    codes, scores, _ = simulate([1000] * 4, 999)
    covered = []
    for seed in range(DRAWS):
        inside = inside_sets(tune(*simulate(sizes, seed)[:2], metric="accuracy"), scores, 0.9)
        covered.append([inside[codes == code, code].mean() for code in range(4)])
    errors = np.std(covered, axis=0) / np.sqrt(DRAWS)
    excess = np.mean(covered, axis=0) - 0.9
    assert (excess > -3 * errors - 0.015).all()
    assert (excess < 3 * errors + 0.015)[1:].all()


def test_small_classes_are_pooled_or_always_in_the_set():
    codes, scores, _ = simulate([1000] * 5, 999)
    with pytest.warns(Note, match="1, 2, 3, 4. They are pooled"):
        found = [
            inside_sets(tune(*simulate([300, 7, 6, 3, 3], seed)[:2]), scores, 0.9)
            for seed in range(40)
        ]
    own = np.mean(found, axis=0)[np.arange(len(codes)), codes]
    assert np.bincount(codes, own).min() / 1000 > 0.85
    assert np.mean(found) < 0.7
    with pytest.warns(Note, match="in every set"):
        assert inside_sets(tune(*simulate([300, 5])[:2]), scores[:, :2], 0.9)[:, 1].all()


def test_sets_are_ordered_and_never_empty():
    probabilities = np.array([[0.2, 0.3, 0.5], [0.6, 0.2, 0.2], [0.95, 0.05, 0]])
    rows, codes = set_members(probabilities, np.array([0.9, 0.25, 0.3]))
    assert (rows.tolist(), codes.tolist()) == ([0, 0, 1, 2], [2, 1, 0, 0])


def test_sets_cover_when_new_votes_are_finer_than_the_held_out_ones():
    rng, codes = np.random.default_rng(0), np.repeat([0, 1], [3000, 100])

    def votes(n_trees):
        share = rng.binomial(n_trees, np.where(codes, 0.6, 0.004)) / n_trees
        return np.column_stack([1 - share, share])

    assert inside_sets(tune(codes, votes(20)), votes(60), 0.9)[codes == 0, 0].mean() >= 0.9
