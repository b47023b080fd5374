import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import steelyard as sy
from steelyard.auto.cross_fit import fitted_floors
from steelyard.auto.stacking import Stack
from steelyard.auto.trimming import needed_members, needed_stage, needed_trees
from steelyard.validation.examples import Examples
from steelyard.validation.held_out import HeldOut

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")


def scored(*skills, n_rows=4000):
    """Members of these skills, whose errors are independent."""
    codes = np.arange(n_rows) % 2
    noise = np.random.default_rng(0).normal(size=(len(skills), n_rows, 2))
    return HeldOut.of(softmax(noise + np.multiply.outer(skills, np.eye(2)[codes]), axis=2), codes)


def test_of_two_like_members_one_goes():
    held_out = scored(1, 1, 1)
    held_out.scores[1] = held_out.scores[0]
    kept = needed_members(held_out, np.full(3, 1e-3), np.arange(3), 0)
    assert kept.tolist() in ([0, 2], [1, 2])


def test_boosting_stops_where_the_loss_stops_falling():
    assert needed_stage(scored(0.5, 1.5, 1, 0.5), 1e-3, 0) == 1
    assert needed_stage(scored(0.5, 1, 1.5, 2), 1e-3, 0) == 3


def test_a_forest_of_little_weight_needs_fewer_trees():
    def needed(weight):
        stack = Stack(np.array([weight, 1.0]), np.full(2, 3e-3), np.zeros(2))
        return needed_trees(scored(1, 1), stack, 0, 0, np.random.default_rng(0))

    assert needed(0.1) == 24
    assert needed(1) is None


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosting_that_is_cut_back_is_the_shorter_model(n_classes):
    X, y = make_classification(300, 6, n_informative=4, n_classes=n_classes, random_state=0)
    short, long = (sy.BoostedClassifier(n, random_state=0).fit(X, y) for n in (5, 12))
    examples = Examples.of(X, y)
    staged = sy.BoostedClassifier(12, random_state=0).fit_and_judge(examples, X, [5, 12])
    np.testing.assert_allclose(staged, [short.predict_proba(X), long.predict_proba(X)], atol=1e-6)
    long.keep_rounds(5)
    np.testing.assert_array_equal(long.predict_proba(X), short.predict_proba(X))


def test_the_floor_rises_for_votes_of_few_trees_only():
    rng = np.random.default_rng(0)
    chances = softmax(rng.normal(0, 1.5, (5000, 2)), axis=1)
    codes, floors = (rng.random(5000) < chances[:, 1]).astype(int), np.array([3e-3])
    few = rng.multinomial(5, chances) / 5
    assert fitted_floors(HeldOut.of(few[None], codes), floors) > floors
    assert fitted_floors(HeldOut.of(chances[None], codes), floors) == floors


def test_very_many_classes_are_calibrated_on_a_sample(monkeypatch, tmp_path):
    limits = {"MANY_CLASSES": 200, "_MOST_TUNED_SCORES": 0, "_SAMPLED_SCORES": 60_000}
    for name, value in limits.items():
        monkeypatch.setattr(f"steelyard.auto.classifier.{name}", value)
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(300, 6)), np.arange(1500) % 300
    X, new = centres[y] + rng.normal(0, 0.4, (2, 1500, 6))
    sy.AutoClassifier(n_estimators=20).fit(X, y).save(tmp_path / "model")
    model = sy.load(tmp_path / "model")
    answers = model.decide(new)
    assert np.mean(answers.labels == y) > 0.4
    assert answers.confidence.mean() == pytest.approx(np.mean(answers.labels == y), abs=0.12)
    assert "200 held-out rows" in model.choice_lines()[-1]
    assert len(model.retune(metric="balanced_accuracy").decision_["classes"]) == 300
    with pytest.raises(sy.InputError, match="Train it again with that goal"):
        model.retune(min_recall={3: 0.9})


def test_a_large_table_gives_a_smaller_model_of_equal_quality(monkeypatch):
    X, y = make_classification(9000, 6, n_informative=4, flip_y=0.1, random_state=0)

    def size_and_loss():
        model = sy.AutoClassifier().fit(X[:5000], y[:5000])
        size = sum(len(getattr(it.model, "trees_", ())) for it in model.estimator_.members_)
        return size, log_loss(y[5000:], model.predict_proba(X[5000:]))

    size, loss = size_and_loss()
    monkeypatch.setattr("steelyard.auto.classifier._FEWEST_ROWS_TO_TRIM", 10**6)
    whole_size, whole_loss = size_and_loss()
    assert size < whole_size / 2
    assert loss < 1.02 * whole_loss
