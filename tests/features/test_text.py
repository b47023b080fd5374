import itertools
import pickle
import re
import subprocess
import sys
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import rjieba
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfTransformer

from steelyard import InputError, TextVectorizer, load
from steelyard.features.text import counting, segment, segment_worker
from steelyard.features.text.characters import normalise, phrase_pattern

TEXTS = ["我们在北京大学学习自然语言处理。", "The cat sat on the mat", "", "iPhone手机 Café ☕"] * 5


def terms(text, **settings):
    counter = TextVectorizer(2**26, **settings).term_counter()
    (counts, _), vocabulary = counter.count_and_name([text], n_jobs=1)
    names = [vocabulary.words(bucket)[0] for bucket in counts.indices]
    return dict(zip(names, counts.data, strict=True))


def naive_terms(text):
    def kind(character):
        category = unicodedata.category(character)
        if "一" <= character <= "鿿":
            return "han"
        return "word" if category[0] in "LNM" else "symbol" if category in ("Sc", "So") else "gap"

    split = {"han": rjieba.cut, "word": lambda run: [run], "symbol": list, "gap": lambda run: []}
    runs = itertools.groupby(normalise(text), kind)
    return Counter(word for name, run in runs for word in split[name]("".join(run)))


@settings(max_examples=300)
@given(
    st.text("北京大学生aAeßİＡ1①.， \n\0\u0301\u200d\ud83d…℃$😀ｶﾞ\u1100\u1161\uf900", max_size=15)
)
def test_terms_match_a_naive_tokeniser(text):
    assert terms(text) == naive_terms(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ｃａｆé&nbsp;CAFE\u0301&nbspcaf&eacute;\0\0\0", {"café": 3}),
        ("iPhone手机很好", {"iphone": 1, "手机": 1, "很": 1, "好": 1}),
        ("a=1&copy=2 &#x41;&amp;nbsp;", {"a": 2, "1": 1, "copy": 1, "2": 1}),
        ("hy\xadphen", {"hyphen": 1}),
    ],
)
def test_worked_examples(text, expected):
    assert terms(text) == expected


def test_user_words_stay_whole_and_affect_no_other_vectorizer():
    words = ["长尾分布", "C++", "New York", "T恤"]
    found = terms("长尾分布 c++c++ abc++ new york 买t恤 new yorker", user_words=words)
    expected = ["长尾分布", "c++", "c++", "abc", "new york", "买", "t恤", "new", "yorker"]
    assert found == Counter(expected)
    assert "长尾分布" not in terms("长尾分布")


@given(st.sets(st.text("ab+", min_size=1, max_size=3), min_size=1), st.text("ab+ ", max_size=12))
def test_the_tree_of_phrases_matches_as_a_flat_list_does(phrases, text):
    flat = "|".join(
        "(?<![ab])" * (phrase[0] != "+") + re.escape(phrase) + "(?![ab])" * (phrase[-1] != "+")
        for phrase in sorted(phrases, key=len, reverse=True)
    )
    assert phrase_pattern(phrases).findall(text) == re.findall(flat, text)


def test_character_ngrams_stay_within_their_text():
    assert terms(" ab,  c!", char_ngrams=(3, 4)) == Counter(["ab", "c", "ab ", "b c", "ab c"])
    counter = TextVectorizer(char_ngrams=(1, 3)).term_counter()
    together = counter.count(TEXTS, 1).counts
    for row, text in enumerate(TEXTS[:4]):
        assert (together[[row]] != counter.count([text], 1).counts).nnz == 0


@pytest.mark.parametrize("sublinear", [True, False])
def test_weights_match_scikit_learn(sublinear):
    vectorizer = TextVectorizer(64, sublinear_tf=sublinear, damp_rare=False).fit(TEXTS[:6])
    counts = vectorizer.counter_.count(TEXTS, 1).counts
    expected = TfidfTransformer(sublinear_tf=sublinear).fit(counts[:6]).transform(counts)
    np.testing.assert_allclose(vectorizer.transform(TEXTS).toarray(), expected.toarray(), 1e-6)


def test_damped_weights_match_a_worked_example():
    vectorizer = TextVectorizer().fit(["all most one", "all most", "all"])
    row = vectorizer.transform(["all most one"])
    found = {vectorizer.words(i)[0]: x for i, x in zip(row.indices, row.data, strict=True)}
    weights = np.array([1 * 3 / 4, (1 + np.log(4 / 3)) * 2 / 3, (1 + np.log(4 / 2)) / 2])
    expected = weights / np.linalg.norm(weights)
    assert [found["all"], found["most"], found["one"]] == pytest.approx(expected)


def test_a_new_text_is_weighted_as_a_training_text_like_it_was():
    texts = [f"invoice overdue ref{number}" for number in range(30)]
    vectorizer = TextVectorizer().fit(texts[1:])
    new, seen = (sorted(vectorizer.transform([text]).data) for text in texts[:2])
    assert new == pytest.approx(seen)


def test_buckets_never_change_since_saved_models_hold_them():
    assert TextVectorizer().fit_transform(["a b"]).indices.tolist() == [145849, 208735]


def test_words_spread_evenly_over_buckets():
    used = TextVectorizer(2**16).fit_transform([" ".join(map(str, range(2**16)))]).nnz
    assert used / 2**16 == pytest.approx(1 - 1 / np.e, abs=0.01)


def test_a_bucket_lists_the_words_that_matter_in_it():
    vectorizer = TextVectorizer(1).fit(["rare " + "often " * 20 + "most " * 30])
    assert vectorizer.get_feature_names_out().tolist() == ["most/often"]


@pytest.mark.parametrize("can_start", [True, False])
def test_processes_and_batches_change_nothing(monkeypatch, can_start):
    alone = TextVectorizer(user_words=["语言处理"], n_jobs=1)
    expected = alone.fit_transform(TEXTS)
    monkeypatch.setattr(counting, "_BATCH_CHARACTERS", 20)
    monkeypatch.setattr(segment, "_WORTH_A_PROCESS", 0)
    if can_start:
        monkeypatch.delattr(segment_worker, "word_lengths")
    else:
        monkeypatch.setattr(sys, "executable", "no-such-python")
    shared = TextVectorizer(user_words=["语言处理"], n_jobs=2)
    assert (shared.fit_transform(TEXTS) != expected).nnz == 0
    np.testing.assert_equal(shared.fitted_state(), alone.fitted_state())


def test_a_script_needs_no_main_guard_even_in_a_daemonic_worker(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, steelyard\n"
        "vectorizer = steelyard.TextVectorizer(n_jobs=2)\n"
        "texts = ['\u5317\u4eac ' * 1000] * 500\n"
        "print(vectorizer.fit_transform(texts).nnz, flush=True)\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    print(pool.apply(vectorizer.transform, [texts]).nnz)\n",
        encoding="utf-8",
    )
    assert subprocess.check_output([sys.executable, script], text=True).split() == ["500", "500"]


def test_saving_and_pickling_keep_everything(tmp_path):
    vectorizer = TextVectorizer(char_ngrams=(2, 3), user_words=["the cat"]).fit(TEXTS)
    expected = vectorizer.transform(TEXTS)
    vectorizer.save(tmp_path / "text.steelyard")
    for copy in (load(tmp_path / "text.steelyard"), pickle.loads(pickle.dumps(vectorizer))):
        assert (copy.transform(TEXTS) != expected).nnz == 0
        assert copy.words(expected.indices[0]) == vectorizer.words(expected.indices[0]) != []


def test_missing_texts_are_empty_rows():
    matrix = TextVectorizer().fit_transform(pd.DataFrame({"t": ["cut \ud83d", None]}, dtype=object))
    assert np.diff(matrix.indptr).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("settings", "texts", "message"),
    [
        ({}, "one text", "in a list"),
        ({}, [b"bytes"], "Decode"),
        ({}, [], "no texts"),
        ({}, ["a" * 20_000_001], "limit is 20,000,000"),
        ({"n_features": 0}, ["a"], "n_features"),
        ({"char_ngrams": (3, 2)}, ["a"], "char_ngrams"),
        ({"user_words": "words.txt"}, ["a"], "list of strings"),
    ],
)
def test_bad_input_is_refused(settings, texts, message):
    with pytest.raises(InputError, match=message):
        TextVectorizer(**settings).fit(texts)
