"""Held-out votes are honest, complete, and no cause of missing classes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse as sp
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from steelyard import ARSABM, SMOTE, ForestClassifier, InputError, Note, RandomOverSampler
from steelyard.features.matrices import number_features
from steelyard.forest.growing.bags import held_out, oob_folds_of
from steelyard.forest.nodes import Leaf, read_nodes
from steelyard.forest.settings import Settings
from steelyard.forest.training import ForestTrainer
from steelyard.forest.trees import Trees


def oob_auc(X, y, seed, groups=None, **parameters):
    forest = ForestClassifier(24, oob_score=True, random_state=seed, n_jobs=1, **parameters)
    return roc_auc_score(y, forest.fit(X, y, groups=groups).oob_decision_function_[:, 1])


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("sampler", [None, ARSABM(), SMOTE(), RandomOverSampler()])
def test_pure_noise_scores_a_half(sampler, copies):
    y = np.tile(np.arange(300) < 30, copies)
    noise = (np.random.default_rng(seed).normal(size=(300, 6)) for seed in range(12))
    scores = [oob_auc(np.tile(X, (copies, 1)), y, s, sampler=sampler) for s, X in enumerate(noise)]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("sampler", [None, ARSABM()])
def test_rows_of_a_group_leave_the_bag_together(sampler):
    rng = np.random.default_rng(0)
    groups = np.arange(900) % 300
    X, y = rng.normal(size=(300, 6))[groups] + rng.normal(0, 0.01, (900, 6)), groups < 100
    assert oob_auc(X, y, 0, sampler=sampler) > 0.9
    assert oob_auc(X, y, 0, groups, sampler=sampler) < 0.65


@pytest.mark.kernels
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "parameters", [{}, {"class_weight": "balanced"}, {"max_samples": 5}, {"sampler": ARSABM()}]
)
def test_every_tree_sees_a_class_of_two_and_every_row_gets_votes(container, parameters):
    X, y = np.random.default_rng(0).normal(size=(202, 4)), np.arange(202) < 2
    forest = ForestClassifier(30, oob_score=True, random_state=0, **parameters).fit(container(X), y)
    np.testing.assert_allclose(forest.oob_decision_function_.sum(axis=1), 1)
    for tree in range(30):
        leaves = [node for node in read_nodes(forest.trees_, tree) if isinstance(node, Leaf)]
        assert {code for leaf in leaves for code in leaf.values} == {0, 1}


@pytest.mark.kernels
@given(seed=st.integers(0, 2**32), n_groups=st.integers(1, 40), n_classes=st.integers(2, 12))
def test_hold_outs_keep_groups_whole_and_classes_present(seed, n_groups, n_classes):
    rng = np.random.default_rng(seed)
    codes = np.unique(rng.geometric(0.4, 60) % n_classes, return_inverse=True)[1]
    groups = np.unique(rng.integers(n_groups, size=60), return_inverse=True)[1]
    weights = (rng.random(60) < 0.8).astype(float)
    held = held_out(oob_folds_of(codes, groups, weights, rng), seed, np.arange(30))
    for out in held:
        assert not set(groups[out]) & set(groups[~out])
        assert set(codes[~out & (weights > 0)]) == set(codes[weights > 0])
    assert set(held.reshape(10, 3, 60).sum(axis=1).ravel()) <= {0, 1}


def test_sparse_rows_stay_out_of_bag_when_the_sampler_adds_none():
    X, y = sp.random_array((600, 40), density=0.3, rng=0, format="csr"), np.arange(600) % 2
    forest = ForestClassifier(48, sampler=ARSABM(), oob_score=True, random_state=0).fit(X, y)
    assert forest.score(X, y) > 0.95
    assert abs(forest.oob_score_ - 0.5) < 0.08


def test_a_class_of_one_row_trains_and_is_reported_unscored():
    X, y = np.arange(41.0)[:, None], ["a"] * 20 + ["b"] * 20 + ["lone"]
    with pytest.warns(Note, match="lone"):
        forest = ForestClassifier(12, oob_score=True, random_state=0).fit(X, y)
    assert np.isnan(forest.oob_decision_function_[:, 0]).tolist() == [False] * 40 + [True]
    assert forest.oob_score_ > 0.9
    assert forest.predict(X[-1:]) == ["lone"]


def test_scoring_out_of_bag_leaves_the_model_alone_and_takes_any_metric():
    X = np.random.default_rng(0).normal(size=(200, 4))
    y = X[:, 0] > 1
    plain = ForestClassifier(9, random_state=0).fit(X, y)
    scored = ForestClassifier(9, random_state=0, oob_score=balanced_accuracy_score).fit(X, y)
    assert (plain.predict_proba(X) == scored.predict_proba(X)).all()
    guesses = scored.oob_decision_function_.argmax(axis=1)
    assert scored.oob_score_ == balanced_accuracy_score(y, guesses)


@pytest.mark.parametrize("sampler", [None, ARSABM()])
def test_trees_grown_apart_make_the_same_forest(sampler):
    X = np.random.default_rng(0).normal(size=(200, 4))
    features, codes = number_features(X), (X[:, 0] > 1).astype(np.int32)

    def grown(numbers):
        settings = Settings(sampler=sampler)
        trainer = ForestTrainer(features, codes, np.arange(2), settings, 5, lambda: np.arange(200))
        trees = trainer.grow(numbers)
        return trees, trainer.oob_votes(trees, numbers)

    (whole, votes), parts = grown(range(20)), [grown(range(7)), grown(range(7, 20))]
    assert (
        Trees.join([part[0] for part in parts]).leaves(features) == whole.leaves(features)
    ).all()
    np.testing.assert_allclose(parts[0][1] + parts[1][1], votes)


def test_seats_that_leave_a_tree_no_rows_are_refused():
    features, codes = number_features(np.eye(2)), np.arange(2)
    trainer = ForestTrainer(
        features, codes, codes, Settings(), 0, None, oob_folds=np.zeros(2, np.uint32)
    )
    with pytest.raises(InputError, match="no rows"):
        trainer.grow(range(3))
