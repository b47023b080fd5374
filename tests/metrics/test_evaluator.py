import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from steelyard import Evaluator, InputError, evaluate
from steelyard.metrics.registry import METRIC_NAMES


def in_batches(n_batches, truth, options, **columns):
    evaluator = Evaluator(**options)
    for rows in np.array_split(np.arange(len(truth)), n_batches):
        evaluator.add(truth[rows], **{name: column[rows] for name, column in columns.items()})
    return evaluator.result()


@given(st.integers(0, 1000), st.integers(1, 90), st.booleans())
def test_batches_give_the_figures_of_the_whole(seed, n_batches, weighted):
    rng = np.random.default_rng(seed)
    classes = np.array(["c", "a", "b"])
    truth = classes[np.sort(rng.integers(0, 3, 80))]
    columns = {"scores": softmax(rng.integers(0, 4, (80, 3)), axis=1)}
    if weighted:
        columns["sample_weight"] = rng.integers(0, 4, 80)
    whole = evaluate(truth, classes=classes, **columns)
    parts = in_batches(n_batches, truth, {"classes": classes}, **columns)
    assert not parts.approximate
    assert parts.mistakes == whole.mistakes
    for name in METRIC_NAMES:
        assert parts.value(name) == pytest.approx(whole.value(name)), name


@given(st.integers(0, 1000), st.integers(0, 30), st.sampled_from([0, 1, 3]))
@pytest.mark.filterwarnings("ignore::steelyard.Note")
def test_merged_parts_give_the_figures_of_the_whole(seed, cut, n_scores):
    rng = np.random.default_rng(seed)
    truth = np.sort(rng.choice(list("abcde"), 30))[::-1]
    columns = {"y_pred": np.roll(truth, 3), "sample_weight": rng.integers(1, 4, 30)}
    options = {"classes": list("eac"), "positive": "a"} if n_scores else {}
    if n_scores:
        columns["scores"] = rng.random((30, n_scores))
    parts = Evaluator(**options), Evaluator(**options)
    for part, rows in zip(parts, (slice(cut), slice(cut, None)), strict=True):
        part.add(truth[rows], **{name: column[rows] for name, column in columns.items()})
    merged, whole = parts[0].merge(parts[1]).result(), evaluate(truth, **options, **columns)
    assert (merged.to_dict(), merged.mistakes) == (whole.to_dict(), whole.mistakes)


def test_classes_may_turn_up_late():
    truth, predicted = np.array(list("ccbba")), np.array(list("cbbaa"))
    result = in_batches(5, truth, {}, y_pred=predicted)
    assert result.to_dict() == evaluate(truth, predicted).to_dict()


@pytest.mark.parametrize("arrangement", ["shuffled", "sorted", "tied"])
def test_past_the_budget_counts_are_exact_and_areas_are_close(arrangement):
    rng = np.random.default_rng(0)
    truth = rng.random(300_000) < 0.02
    scores = expit(2 * (rng.normal(size=len(truth)) + 2 * truth) - 6)
    if arrangement == "tied":
        scores[scores < 0.02] = 0.01
    rows = np.argsort(scores) if arrangement == "sorted" else slice(None)
    whole = evaluate(truth, scores=scores)
    parts = in_batches(30, truth[rows], {"max_scores": 40_000}, scores=scores[rows])
    assert parts.approximate
    assert len(parts.curve().thresholds) <= 40_000
    assert (parts.confusion == whole.confusion).all()
    for name in ("roc_auc", "average_precision", "log_loss", "brier"):
        assert parts.value(name) == pytest.approx(whole.value(name), abs=1e-3), name


def test_few_distinct_scores_stay_exact_past_the_budget():
    rng = np.random.default_rng(0)
    truth, scores = rng.random(50_000) < 0.1, rng.integers(0, 251, 50_000) / 250
    parts = in_batches(20, truth, {"max_scores": 5000}, scores=scores)
    assert not parts.approximate
    assert parts.roc_auc == pytest.approx(evaluate(truth, scores=scores).roc_auc, abs=1e-12)


def test_a_misleading_first_batch_is_refused():
    truth = np.array(list("aaab" + "bbbb" * 3))
    with pytest.raises(InputError, match="Name the positive class"):
        in_batches(4, truth, {}, scores=np.zeros(16))
    with pytest.raises(InputError, match="classes="):
        in_batches(2, np.array(list("abcc")), {}, scores=np.full((4, 2), 0.5))


def test_batches_must_be_alike():
    evaluator = Evaluator()
    evaluator.add([0, 1], [0, 1])
    with pytest.raises(InputError, match="differ"):
        evaluator.add([0, 1], [0, 1], sample_weight=[1, 2])
