"""Calibration and rules, on simulated scores whose true probabilities are known."""

import json
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binom, norm
from sklearn import metrics

from steelyard import InputError, Note
from steelyard.decisions.calibration import Calibration
from steelyard.decisions.cost_file import read_costs
from steelyard.decisions.costs import Costs
from steelyard.decisions.goals import Goal
from steelyard.decisions.thresholds import rows_needed
from steelyard.decisions.tuning import Tuning
from steelyard.decisions.weight_search import WeightSearch
from steelyard.metrics.registry import find_metric
from steelyard.validation.held_out import HeldOut


def simulate(sizes, seed=0, distance=1.5):
    """Codes, a balanced and overconfident model's scores, and the true probabilities."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(codes), len(sizes)))
    logits = distance * (noise + distance * np.eye(len(sizes))[codes])
    return codes, softmax(2 * logits, axis=1), softmax(logits + np.log(sizes), axis=1)


def tune(codes, scores, groups=None, weights=None, columns=None, **goal):
    classes = np.arange(scores.shape[1])
    sizes = np.bincount(codes, weights).astype(float)
    evidence = HeldOut.of(scores, codes, weights, groups, columns).summary()
    return Tuning.fit(classes, sizes, Goal.of(classes, sizes, **goal), evidence)


def decide(tuning, scores, amounts=None):
    return tuning.rule.decide(tuning.calibration(scores), amounts)


@pytest.mark.parametrize("sizes", [[9500, 500], [6000, 1500, 300, 100]])
def test_calibration_recovers_the_true_probabilities(sizes):
    codes, scores, truth = simulate(sizes)
    calibrated = Calibration.fit(scores, codes)(scores)
    assert np.abs(calibrated - truth).mean() < 0.01
    np.testing.assert_allclose(calibrated.sum(axis=0), sizes, rtol=0.03)


def test_calibration_keeps_the_order_of_useless_scores():
    scores = np.random.default_rng(0).dirichlet([1, 1], 300)
    calibrated = Calibration.fit(scores, (scores[:, 1] < 0.1).astype(int))(scores)
    assert (np.diff(calibrated[np.argsort(scores[:, 1]), 1]) > 0).all()


def test_a_stated_prevalence_undoes_downsampling():
    tuning = tune(*simulate([3000, 3000])[:2], prevalence={1: 0.01})
    _, scores, truth = simulate([49500, 500], seed=1)
    assert tuning.calibration(scores)[:, 1].mean() == pytest.approx(0.01, rel=0.1)
    assert tuning.calibration(scores)[:, 1] == pytest.approx(truth[:, 1], abs=0.15)


@given(st.integers(0, 999), st.sampled_from(["macro_f1", "f2", "balanced_accuracy", "mcc"]))
def test_the_search_finds_the_best_cut_off_among_ties(seed, name):
    codes, scores, _ = simulate([40, 8], seed, distance=0.7)
    votes = scores[:, 1].round(1) * 0.98 + 0.01
    oracle = {
        "macro_f1": lambda *pair: metrics.f1_score(*pair, average="macro"),
        "f2": lambda *pair: metrics.fbeta_score(*pair, beta=2),
        "balanced_accuracy": metrics.balanced_accuracy_score,
        "mcc": metrics.matthews_corrcoef,
    }[name]
    merits, metric = np.log(np.column_stack([1 - votes, votes])), find_metric(name)
    search = WeightSearch(merits, np.eye(2)[codes], codes, lambda t: metric.of_tally(t, 1))
    offsets = search.improve(np.zeros(2), np.ones(48), [1])
    best = max(oracle(codes, votes >= cut) for cut in np.unique(votes)[name == "mcc" :])
    assert oracle(codes, (merits + offsets).argmax(axis=1)) >= best - 1e-9


def test_with_many_classes_no_single_weight_can_do_better():
    codes, _, truth = simulate([60, 20, 10, 5])
    metric = find_metric("macro_f1")
    search = WeightSearch(np.log(truth), np.eye(4)[codes], codes, metric.of_tally)
    offsets = search.improve(np.zeros(4), np.ones(95), range(4))
    tried = offsets + np.linspace(-5, 5, 200)[:, None, None] * np.eye(4)
    values = [
        metric.measure(codes, None, truth * np.exp(other))
        for other in [offsets, *tried.reshape(-1, 4)]
    ]
    assert values[0] == pytest.approx(max(values))


@pytest.mark.parametrize("name", ["macro_f1", "balanced_accuracy", "macro_f2", "g_mean"])
def test_weights_for_many_classes_hold_on_new_rows(name):
    sizes, metric = np.array([1500, 300, 40, 10]), find_metric(name)
    tuning = tune(*simulate(sizes)[:2], metric=name)
    codes, scores, truth = simulate(sizes * 30, seed=1)
    best = max(metric.measure(codes, None, truth / sizes**power) for power in (0, 0.25, 0.5, 1))
    assert metric.measure(codes, decide(tuning, scores), scores) > best - 0.025


def test_equal_prevalence_favours_the_small_class():
    codes, scores, _ = simulate([2000, 100])
    plain, equal = (tune(codes, scores, prevalence=it) for it in (None, "equal"))
    flagged = [it.rule.decide(it.calibration(scores)).sum() for it in (plain, equal)]
    assert equal.goal.shares.tolist() == [0.5, 0.5]
    assert flagged[1] > 2 * flagged[0]


def test_a_recall_floor_takes_the_order_statistic_of_the_binomial_bound():
    codes, scores, _ = simulate([20000, 400], distance=1)
    allowed = np.flatnonzero(binom.cdf(np.arange(400), 400, 0.1) <= 0.05).max()
    missed = (decide(tune(codes, scores, min_recall=0.9), scores)[codes == 1] == 0).sum()
    assert allowed - 2 <= missed <= allowed


@pytest.mark.parametrize("copies", [1, 4])
def test_a_recall_floor_holds_on_new_data_95_times_in_100(copies):
    held = 0
    for seed in range(60):
        codes, scores, _ = simulate([100, 100], seed)
        rows = np.repeat(np.arange(200), copies)
        tuning = tune(codes[rows], scores[rows], groups=rows, min_recall=0.9)
        # The log-odds of a positive row are normal; this is their tenth percentile.
        tenth = norm.ppf(0.1, 2 * 1.5**2, 2 * 1.5 * 2**0.5)
        held += decide(tuning, softmax([[0, tenth]], axis=1))[0]
    assert held >= 55


def test_a_floor_of_95_needs_59_rows():
    assert rows_needed(0.95) == 59
    with pytest.warns(Note, match="needs 59 .* there are 58"):
        tune(*simulate([200, 58])[:2], min_recall=0.95)
    with warnings.catch_warnings(action="error"):
        summary = tune(*simulate([200, 59])[:2], min_recall=0.95).summary()
    assert summary["classes"][1]["promised_recall"] >= 0.95


def test_two_floors_among_three_classes():
    tuning = tune(*simulate([3000, 400, 400], distance=2.5)[:2], min_recall={1: 0.9, 2: 0.85})
    codes, scores, _ = simulate([3000, 3000, 3000], seed=1, distance=2.5)
    assert (
        metrics.recall_score(codes, decide(tuning, scores), average=None) > [0.9, 0.9, 0.85]
    ).all()


@pytest.mark.parametrize("budget", [0.02, "2%", "100/5000"])
def test_alerts_fill_their_budget_and_no_more(budget):
    codes, scores, _ = simulate([4800, 200])
    assert decide(tune(codes, scores, alerts=budget), scores).sum() == 100
    assert decide(tune(codes, scores.round(3), alerts=0.05), scores.round(3)).sum() <= 250


def test_costs_set_the_textbook_threshold():
    tuning = tune(*simulate([19000, 1000])[:2], costs={1: {0: 19}})
    assert tuning.rule.threshold(1) == pytest.approx(1 / 20, abs=0.015)


def test_costs_by_amount_beat_every_single_threshold():
    def paid(flagged):
        return np.where(flagged, 5, codes * amounts).sum()

    codes, scores, truth = simulate([9500, 500])
    amounts = np.random.default_rng(0).lognormal(3, 1.5, len(codes))
    costs = [[0, 5], ["amount", 5]]
    tuning = tune(codes, scores, columns={"price": amounts}, costs=costs, amount="price")
    codes, scores, truth = simulate([9500, 500], seed=1)
    ours = paid(decide(tuning, scores, amounts))
    assert ours < min(paid(truth[:, 1] > cut) for cut in np.linspace(0, 1, 200))
    assert ours < 1.1 * paid(truth[:, 1] * amounts > 5)


def test_the_spread_narrows_with_more_rows():
    few, many = (tune(*simulate([19 * n, n])[:2]).summary()["threshold"] for n in (10, 2000))
    assert few["spread"][0] <= few["value"] <= few["spread"][1]
    assert np.ptp(many["spread"]) < np.ptp(few["spread"]) / 2


def test_thinned_evidence_gives_the_same_rule():
    codes, scores, truth = simulate([600_000, 300])
    evidence = HeldOut.of(scores, codes).summary()
    assert len(evidence.codes) <= 40_000
    assert evidence.support.tolist() == [600_000, 300]
    assert decide(tune(codes, scores, alerts=0.001), scores).sum() == pytest.approx(600, abs=3)
    assert np.abs(tune(codes, scores).calibration(scores) - truth).mean() < 1e-4


@pytest.mark.filterwarnings("ignore::steelyard.Note")
@given(
    st.lists(st.integers(1, 12), min_size=2, max_size=5),
    st.sampled_from([0, 1, 9]),
    st.sampled_from([{}, {"metric": "mcc"}, {"min_recall": 0.9}, {"alerts": 0.1}, {"costs": {}}]),
)
def test_any_handful_of_rows_gives_a_rule_and_valid_json(sizes, digits, goal):
    codes, scores, _ = simulate(sizes)
    tuning = tune(codes, scores.round(digits), positive=1, **goal)
    assert np.isfinite(tuning.calibration(scores)).all()
    assert len(json.loads(json.dumps(tuning.summary(), allow_nan=False))["classes"]) == len(sizes)


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        ({"min_recall": {"b": 95}}, "share above 0"),
        ({"min_recall": {"z": 0.9}}, "no class 'z'"),
        ({"min_recall": dict.fromkeys("abc", 0.5)}, "give way"),
        ({"alerts": 0.1}, "Name the positive class"),
        ({"alerts": 0.1, "max_error": 0.1}, "one goal"),
        ({"metric": "recall", "positive": "b"}, "useless rule"),
        ({"metric": "expected_cost"}, "Give costs"),
        ({"prevalence": {"a": 0.6, "b": 0.5}}, "add up to 1"),
        ({"costs": {"a": {"b": "amount"}}}, "Name the column"),
        ({"costs": {"a": {"b": "lots"}}}, "'lots' is not a number"),
        ({"costs": np.ones((3, 3))}, "no answer is better"),
    ],
)
def test_goals_that_make_no_sense_are_refused(goal, words):
    with pytest.raises(InputError, match=words):
        Goal.of(np.array(["a", "b", "c"]), np.array([90.0, 8, 2]), **goal)


@pytest.mark.parametrize(
    "content",
    [
        ",fraud,ok\nok,2.5,0\nfraud,2.5,0.5*amount + 10\n",
        "\ufefftrue, predicted;ok;fraud\r\nok; ;2,5\r\n\r\nfraud;10+amount*0,5;2,5\r\n",
        "\tok\tfraud\nfraud\t1e1+.5*Amount\t2.5\nok\t0\t2.5",
        "Costs in euros\nAgreed:,2024-01-31\n\n,ok,fraud\nok,0,2.5\nfraud,amount*.5+10,2.5\n",
    ],
)
def test_a_file_of_costs(tmp_path, content):
    (tmp_path / "costs.csv").write_text(content)
    costs = Costs.of(read_costs(tmp_path / "costs.csv"), ["fraud", "ok"], by_amount=True)
    assert costs.fixed.tolist() == [[2.5, 10], [2.5, 0]]
    assert costs.per_amount.tolist() == [[0, 0.5], [0, 0]]


@pytest.mark.parametrize("cell", ['"1,200.50"', '"1.200,50"', "1200.5", '"$1,200.50"'])
def test_costs_as_spreadsheets_show_them(tmp_path, cell):
    (tmp_path / "costs.csv").write_text(f",0,1\n0,0,1\n1,{cell},0\n")
    assert read_costs(tmp_path / "costs.csv")["1"] == {"0": 1200.5, "1": 0}


@pytest.mark.parametrize("cell", ["1.200", "1,200", "amount+1.200"])
def test_a_cost_that_reads_two_ways_is_refused(tmp_path, cell):
    (tmp_path / "costs.csv").write_text(f";0;1\n0;0;1\n1;{cell};0\n")
    with pytest.raises(InputError, match="thousands or decimals"):
        read_costs(tmp_path / "costs.csv")


@given(st.text(',;\n"01a*+amount', max_size=30))
def test_any_file_of_costs_is_read_or_refused(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "costs.csv"
    path.write_text(",0,1\n0,0," + content)
    try:
        costs = Costs.of(read_costs(path), [0, 1], by_amount=True)
    except InputError:
        return
    assert np.isfinite(costs.fixed + costs.per_amount).all()
