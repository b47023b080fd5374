"""The defaults keep their quality on public data. Each floor is just under what they score."""

import polars as pl
import pytest

import steelyard as sy

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")

MODELS = {
    "auto": lambda: sy.AutoClassifier(n_estimators=60),
    "linear": lambda: sy.LinearClassifier(class_weight="balanced", random_state=0),
    "arsa-forest": lambda: sy.ForestClassifier(60, sampler=sy.ARSABM(), random_state=0),
}


@pytest.mark.parametrize(
    ("corpus", "model", "floor"),
    [
        ("banking77", "auto", 0.815),
        ("tnews", "auto", 0.36),
        ("reuters_r52", "linear", 0.78),
        # These two fall below their floors without the SVM's term scales, or with another IDF.
        ("ohsumed", "linear", 0.66),
        ("goemotions", "linear", 0.402),
        ("ohsumed", "arsa-forest", 0.5),
    ],
)
def test_macro_f1_on_texts(real_data, corpus, model, floor):
    rows = pl.read_parquet(real_data / "text" / f"{corpus}.parquet")
    train, test = (rows.filter(split=part) for part in ("train", "test"))
    fitted = MODELS[model]().fit(train["text"].to_list(), train["label"])
    assert sy.evaluate(test["label"], fitted.predict(test["text"].to_list())).macro_f1 > floor


@pytest.mark.parametrize(
    ("table", "model", "floor"),
    [
        ("page_blocks", "auto", 0.84),
        ("car", "auto", 0.93),
        ("mammography", "auto", 0.83),
        ("sick", "arsa-forest", 0.92),
    ],
)
def test_macro_f1_on_tables(real_data, table, model, floor):
    rows = pl.read_parquet(real_data / "tables" / f"{table}.parquet")
    folds = sy.Validation("kfold", folds=3)
    result = sy.cross_validate(MODELS[model](), rows.drop("label"), rows["label"], folds)
    assert result.evaluation.macro_f1 > floor
