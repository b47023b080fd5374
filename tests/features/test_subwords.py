import itertools
import unicodedata
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse as sp

import steelyard as sy
from steelyard.archive.state import Reader
from steelyard.features.text import vectorizer
from steelyard.features.text.characters import normalise, to_stream
from steelyard.features.text.counting import TermCounter
from steelyard.features.text.subwords import Subwords
from steelyard.features.word_credit import word_credit

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

SHORT = Subwords(run_reach=6, stem_reach=14, stem_length=3)


def naive_subwords(text, reach):
    def kind(character):
        if character in "北京カ한":
            return "syllable"
        return {"L": "letter", "P": "mark"}.get(unicodedata.category(character)[0], "other")

    found, width, previous = [], 0, None
    for name, group in itertools.groupby(normalise(text), kind):
        run = "".join(group)
        for place, unit in enumerate([run] if name == "letter" else run):
            if width >= reach.stem_reach or name == "other":
                continue
            found.append(("stem", unit[: reach.stem_length]))
            if name == "syllable" and width < reach.run_reach:
                found += {("run", unit), ("run", run[place : place + 2])}
            if name == "letter" and width < reach.run_reach:
                padded, starts = f" {unit} ", range(min(len(unit), reach.run_reach) + 1)
                spans = [(at, at + size) for at in starts for size in (3, 4, 5)]
                found += [("run", padded[at:end]) for at, end in spans if end <= len(padded)]
                found.append(("pair", previous, unit))
                previous = unit
            width += {"syllable": 2, "letter": len(unit) + 1, "mark": 1}[name]
    return Counter(found)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.text("abB北京カ한 ?\0$", max_size=20), min_size=1, max_size=3))
def test_subwords_match_a_naive_reference(texts):
    stream, ends = to_stream(texts)
    hashes, sizes = SHORT.hashes(stream, ends)
    expected = [naive_subwords(text, SHORT) for text in texts]
    assert sizes.tolist() == [terms.total() for terms in expected]
    assert sorted(Counter(hashes.tolist()).values()) == sorted(sum(expected, Counter()).values())


def test_a_long_text_has_no_more_subwords_than_its_start():
    counter = sy.TextVectorizer(subwords=True).term_counter()
    text = " ".join(f"word{number}" for number in range(5000))
    counts = counter.count([text[:2000], text], 1).counts[:, counter.word_buckets :]
    assert (counts[[0]] != counts[[1]]).nnz == 0


def test_words_and_subwords_weigh_equally_and_their_buckets_never_change():
    matrix = sy.TextVectorizer(subwords=True).fit_transform(["ab 北?"])
    assert matrix[:, : 2**17].power(2).sum() == pytest.approx(0.5)
    assert matrix[:, 2**17 :].power(2).sum() == pytest.approx(0.5)
    assert matrix.indices.tolist() == [
        5525,
        99317,
        133363,
        141184,
        180344,
        183809,
        184701,
        205918,
        214179,
        223739,
    ]


def phrases(keys, fillers, joiner, n_rows=120, seed=0):
    keys, fillers, rng = keys.split(), fillers.split(), np.random.default_rng(seed)
    labels = np.arange(n_rows) % len(keys)
    rows = ([*rng.choice(fillers, 5), keys[label]] for label in labels)
    return [joiner.join(rng.permutation(row)) for row in rows], labels


ENGLISH = ("refund delivery password", "the my please help with today about", " ")
THAI = ("คืนเงิน จัดส่ง รหัสผ่าน", "ฉัน ต้องการ ช่วย วันนี้ ครับ เรื่อง หน่อย มาก", "")
JAPANESE = ("はらいもどし おとどけ パスワード", "わたし です から ください きょう について", "")


@pytest.mark.parametrize("language", [THAI, JAPANESE], ids=["Thai", "Japanese"])
def test_scripts_without_spaces_need_no_option(language):
    model = sy.LinearClassifier(random_state=0).fit(*phrases(*language))
    new, truth = phrases(*language, seed=1)
    assert model.score(new, truth) > 0.97
    assert all(
        words[0].feature in language[0].split()[label]
        for label, words in model.class_words().items()
    )


def test_misspelt_words_need_no_option():
    model = sy.AutoClassifier(n_estimators=10).fit(*phrases(*ENGLISH))
    new, truth = phrases("refnud delivry pasword", *ENGLISH[1:], seed=1)
    assert model.score(new, truth) > 0.9


def test_reasons_are_words_of_the_text_and_never_stop_words():
    texts, labels = phrases("退款,的 delivery password,the", *ENGLISH[1:])
    model = sy.LinearClassifier(random_state=0).fit(texts, labels)
    keys, listed = ["退款", "delivery", "password"], model.class_words(50)
    assert [words[0].feature for words in listed.values()] == keys
    named = {word.feature for words in listed.values() for word in words}
    assert named <= {*keys, "please", "help", "today", "about"}
    for text, label, reasons in zip(texts, labels, model.explain(texts), strict=True):
        assert reasons[0].feature == keys[label]
        assert {reason.feature for reason in reasons} <= set(text.replace(",", " ").split()) - {
            "的",
            "the",
        }


def test_a_subword_is_shared_among_the_words_that_hold_it():
    table = pl.DataFrame({"size": [1.0, 2.0], "text": ["refund refunded", "refuse"]})
    parsed = sy.parse(table, roles={"size": "number", "text": "text"})
    encoder = sy.LinearClassifier().fit(parsed, [0, 1]).encoder_
    features = encoder.transform(parsed)
    in_all = encoder.schema.counter.subwords_of(["refund", "refunded", "refuse"]).sum(axis=0) == 3
    weights = np.append(7.0, in_all * 6 / in_all.sum())

    def named(values):
        return {encoder.feature_name(at): values[at] for at in np.flatnonzero(values)}

    credit = word_credit(encoder)
    overall = {"size": 7, "text: refund": 2, "text: refunded": 2, "text: refuse": 2}
    assert named(credit.overall(weights)) == pytest.approx(overall)
    first, second = credit.by_row(sp.csr_array([weights, weights]), features).toarray()
    assert named(first) == pytest.approx({"size": 7, "text: refund": 3, "text: refunded": 3})
    assert named(second) == pytest.approx({"size": 7, "text: refuse": 6})


@pytest.mark.parametrize("model", [sy.LinearClassifier(), sy.TextVectorizer(subwords=True)])
def test_a_saved_model_does_not_depend_on_the_defaults(model, tmp_path, monkeypatch):
    texts, labels = phrases(*ENGLISH)
    model.fit(texts, labels).save(tmp_path / "model.steelyard")
    monkeypatch.setattr(vectorizer, "Subwords", lambda: SHORT)
    method = "transform" if hasattr(model, "transform") else "predict_proba"
    saved, loaded = (
        getattr(it, method)(texts) for it in (model, sy.load(tmp_path / "model.steelyard"))
    )
    assert abs(saved - loaded).max() == 0


@pytest.mark.parametrize(
    "damage", [{"run_reach": 0}, {"run_lengths": [5, 3]}, {"stem_length": None}]
)
def test_damaged_settings_are_refused(damage):
    state = sy.TextVectorizer(subwords=True).term_counter().to_state()
    state["subwords"] |= damage
    with pytest.raises(sy.InputError, match=next(iter(damage))):
        TermCounter.from_state(Reader(state))


@pytest.mark.parametrize(
    ("given", "has_subwords"),
    [
        ({}, True),
        ({"user_words": ["c++"]}, True),
        ({"subwords": False}, False),
        ({"char_ngrams": (2, 3)}, False),
    ],
)
def test_classifiers_count_subwords_unless_told_otherwise(given, has_subwords):
    parsed = sy.parse(["some text"], vectorizer=sy.TextVectorizer(**given))
    assert (parsed.schema.counter.subwords is not None) == has_subwords


def test_many_text_columns_take_room_in_step_with_the_data(tmp_path):
    def sizes(n_columns):
        names = [f"text{number}" for number in range(n_columns)]
        table = pl.DataFrame(
            {name: phrases(*ENGLISH, seed=seed)[0] for seed, name in enumerate(names)}
        )
        model = sy.LinearClassifier().fit(
            sy.parse(table, dict.fromkeys(names, "text")), np.arange(120) % 3
        )
        model.save(tmp_path / "model.steelyard")
        return np.array([(tmp_path / "model.steelyard").stat().st_size, model.encoder_.n_features])

    assert (sizes(40) / sizes(4) <= [11, 1]).all()
