"""Importances and reasons point at what made the labels."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse as sp
from sklearn.ensemble import RandomForestClassifier

from steelyard import ForestClassifier, InputError, Note

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
Y = np.select([X[:, 0] > 0.8, X[:, 1] > 0.5], ["first", "second"], "rest")


def posts(n_rows=300):
    rng = np.random.default_rng(1)
    topic = rng.choice(["sport", "money"], n_rows)
    filler = [f"{a}{b}word" for a in "abcdefghij" for b in "klmnopqrst"]
    own = {"sport": "goal", "money": "bank"}
    texts = [" ".join([*rng.choice(filler, 9), own[name]]) for name in topic]
    return pl.DataFrame({"size": rng.normal(size=n_rows), "body": texts}), topic


def test_impurity_importances_agree_with_scikit_learn():
    ours, theirs = (
        kind(60, random_state=0).fit(X, Y).feature_importances_
        for kind in (ForestClassifier, RandomForestClassifier)
    )
    np.testing.assert_allclose(ours, theirs, atol=0.03)


@pytest.mark.kernels
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_each_class_has_its_own_held_out_importances(container):
    forest = ForestClassifier(30, oob_importance=True, max_features=None, random_state=0)
    first, _, second = forest.fit(container(X), Y).oob_importances_
    # A row of the first class stays there only if the value that it is given is high too.
    np.testing.assert_allclose(first, [np.mean(X[:, 0] <= 0.8), 0, 0, 0], atol=0.05)
    np.testing.assert_allclose(
        second, [np.mean(X[:, 0] > 0.8), np.mean(X[:, 1] <= 0.5), 0, 0], atol=0.05
    )
    assert forest.top_oob_features(1, "second")[0].feature == "x1"


def test_a_random_row_number_ranks_last_on_held_out_rows():
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(2000, 2))
    rows = np.column_stack([flags, rng.permutation(2000)])
    labels = rng.random(2000) < 0.2 + 0.3 * flags.sum(axis=1)
    forest = ForestClassifier(30, oob_importance=True, random_state=0).fit(rows, labels)
    assert forest.feature_importances_.argmax() == 2
    assert forest.oob_importances_.mean(axis=0).argmin() == 2


def test_an_id_column_is_set_aside():
    frame = pl.DataFrame({"id": RNG.permutation(600), "signal": X[:, 0]})
    with pytest.warns(Note, match="id"):
        forest = ForestClassifier(6, random_state=0).fit(frame, Y)
    assert forest.feature_importances_.tolist() == [0, 1]


def test_words_are_named_for_classes_and_for_rows():
    frame, topic = posts()
    forest = ForestClassifier(60, oob_importance=True, random_state=0).fit(frame, topic)
    words = {label: found[0].feature for label, found in forest.class_words(3).items()}
    assert words == {"money": "body: bank", "sport": "body: goal"}
    assert {found.feature for found in forest.top_oob_features(2)} == set(words.values())
    assert forest.feature_importances_.shape == (2,)
    assert [row[0].feature for row in forest.explain(frame[:20])] == [words[t] for t in topic[:20]]


def test_one_number_is_not_drowned_by_words():
    frame, _ = posts(600)
    forest = ForestClassifier(30, oob_score=True, random_state=0).fit(frame, frame["size"] > 0)
    assert forest.oob_score_ > 0.97


def test_reasons_follow_the_class_asked_about():
    forest = ForestClassifier(30, random_state=0).fit(X, Y)
    row = np.array([[2.0, 2.0, 0.0, 0.0]])
    assert forest.explain(row, top=1)[0][0].feature == "x0"
    assert forest.explain(row, top=1, labels=["second"])[0][0].feature == "x1"
    with pytest.raises(InputError, match="third"):
        forest.explain(row, labels=["third"])


def test_words_are_not_drowned_by_useless_numbers():
    frame, topic = posts(600)
    forest = ForestClassifier(30, oob_score=True, random_state=0)
    assert forest.fit(frame.with_columns(pl.DataFrame(X)), topic).oob_score_ > 0.97
