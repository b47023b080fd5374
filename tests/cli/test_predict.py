import io
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file
from typer.testing import CliRunner

from steelyard import ForestClassifier, InputError, TunedClassifier
from steelyard.cells.options import ReadOptions
from steelyard.cli.app import app
from steelyard.workflows.dataset import load_dataset

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

N_ROWS = 120
RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "id": range(N_ROWS),
        "amount": RNG.uniform(-5, 5, N_ROWS).round(2),
        "zip": RNG.choice(["007", "120", "345"], N_ROWS),
        "paid": RNG.random(N_ROWS) < 0.5,
        "day": [date(2024, 1, 1) + timedelta(int(n)) for n in RNG.integers(0, 360, N_ROWS)],
    }
).with_columns(
    label=pl.when((pl.col("zip") == "007") & (pl.col("amount") > -2))
    .then(pl.lit("NA"))
    .when(pl.col("paid") & (pl.col("day").dt.month() > 6))
    .then(pl.lit("=late"))
    .otherwise(pl.lit("ok"))
)


def forest():
    return ForestClassifier(15, random_state=0)


def trained(path, model, label=None, **options):
    dataset = load_dataset(path, label, ReadOptions(**options))
    model.fit(dataset.parsed(), dataset.y).save(path.with_suffix(".steelyard"))
    return path.with_suffix(".steelyard"), model.predict_proba(dataset.X)


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, ["predict", *map(str, arguments)], stdin, catch_exceptions=False)


def predict(*arguments, stdin=None):
    return pl.read_csv(io.StringIO(run(*arguments, stdin=stdin).stdout), infer_schema=False)


def probabilities(frame):
    return frame.select(pl.col("^probability_.*$")).cast(pl.Float64).to_numpy()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "train.csv"
    FRAME.write_csv(path, date_format="%d/%m/%Y")
    return trained(path, TunedClassifier(forest(), random_state=0))


SAVED_AS = {
    "parquet": FRAME.write_parquet,
    "parquet with codes as floats": FRAME.cast({"zip": pl.Float64}).write_parquet,
    "excel": FRAME.write_excel,
    "json lines": FRAME.write_ndjson,
    "german": lambda path: FRAME.write_csv(
        path, separator=";", decimal_comma=True, date_format="%d.%m.%Y"
    ),
    "american": lambda path: FRAME.write_csv(path, date_format="%m/%d/%Y"),
    "reversed in capitals": FRAME[:, ::-1].rename(str.upper).write_csv,
    "no id or label": FRAME.drop("id", "label").write_csv,
    "no header": lambda path: FRAME.drop("label").write_csv(path, include_header=False),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_any_style_gives_the_same_answers(model, tmp_path, name):
    SAVED_AS[name](tmp_path / "new.xlsx")
    assert np.array_equal(probabilities(predict(model[0], tmp_path / "new.xlsx")), model[1])


def test_one_row_is_read_with_the_saved_types(model):
    row = FRAME.with_row_index().filter(pl.col("zip") == "007", pl.col("day").dt.day() < 13)[0]
    text = row.write_csv(date_format="%d/%m/%Y")
    assert np.array_equal(probabilities(predict(model[0], "-", stdin=text)), model[1][row["index"]])


def test_cells_are_carried_as_written_across_batches(model, tmp_path, monkeypatch):
    monkeypatch.setattr("steelyard.files.source.BLOCK_CHARACTERS", 900)
    cells = FRAME.cast(pl.String).with_columns(pl.col("amount") + "0", remark=pl.lit(" a, 1.50"))
    cells.write_csv(tmp_path / "new.csv")
    result = run(model[0], tmp_path / "new.csv", "-o", tmp_path / "out.parquet")
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert (result.stdout, written[:, :7].equals(cells)) == ("", True)
    assert np.array_equal(probabilities(written), model[1])
    assert (written["prediction"] == FRAME["label"]).mean() > 0.9


def test_a_style_cannot_change_between_batches(model, monkeypatch):
    monkeypatch.setattr("steelyard.files.source.BLOCK_CHARACTERS", 100)
    text = "amount,zip,paid,day\n" + "1,007,true,01/02/2024\n" * 20 + "1,007,true,01/31/2024\n"
    with pytest.raises(InputError, match=r"row 21.*--date-order"):
        run(model[0], "-", stdin=text)


def test_top_classes_reasons_and_abstentions(model):
    middling = float(np.quantile(model[1].max(axis=1), 0.3)) - 1e-9
    extras = ["--top-k", 2, "--reasons", 2, "--min-confidence", middling]
    frame = predict(model[0], "-", *extras, stdin=FRAME.write_csv())
    unsure = frame["confidence"].cast(pl.Float64) < middling
    assert 0 < unsure.sum() < N_ROWS
    assert frame["prediction"].is_null().equals(unsure)
    assert (frame["abstained"] == "true").equals(unsure)
    assert (frame["top_1"] == frame["prediction"]).all()
    assert (frame["top_1"] != frame["top_2"]).all()
    assert frame.filter(top_1="NA")["reasons"].str.contains("zip").mean() > 0.9
    assert "'=late" in frame["prediction"]


def test_new_columns_do_not_replace_old_ones(model):
    result = run(model[0], "-", stdin=FRAME.rename({"label": "Prediction"}).write_csv())
    assert ",Prediction,prediction_2,probability_=late_2," in result.stdout
    assert "prediction_2" in result.stderr


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.drop("zip"), "needs the column.* 'zip'"),
        (FRAME.with_columns(amount=pl.lit("lots")), "'amount' .* 'lots' in row 1"),
        (FRAME.clear(), "no rows"),
    ],
)
def test_bad_input_leaves_the_old_output(model, tmp_path, frame, message):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(InputError, match=message):
        run(model[0], "-", "-o", tmp_path / "out.csv", stdin=frame.write_csv())
    assert (tmp_path / "out.csv").read_text() == "old"


def test_models_saved_from_python_need_no_reading(tmp_path):
    X, y = FRAME.drop("label"), FRAME["label"]
    numbers = X.select("amount", "paid").cast(pl.Float64)
    for data, saved in [(X, X), (X.to_pandas(), X), (numbers.to_numpy(), numbers)]:
        model = forest().fit(data, y)
        model.save(tmp_path / "model")
        answers = predict(tmp_path / "model", "-", stdin=saved.write_csv())
        assert np.array_equal(probabilities(answers), model.predict_proba(data))


def test_a_folder_model_takes_a_flat_folder_or_a_table(tmp_path):
    for number in range(12):
        label, words = [("体育", "足球 比赛 goal"), ("财经", "股票 市场 bank")][number % 2]
        (tmp_path / "news" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "news" / label / f"{number}.txt").write_text(f"{words} {number}", "gb18030")
    model, _ = trained(tmp_path / "news", forest(), encoding="gb18030")
    answers = predict(model, tmp_path / "news" / "体育", "--encoding", "gb18030")
    assert answers.columns[:2] == ["file", "prediction"]
    assert answers["prediction"].to_list() == ["体育"] * 6
    assert predict(model, "-", stdin="body\n股票 市场 bank\n")["prediction"].to_list() == ["财经"]


def test_libsvm_rows_are_aligned_to_the_training_features(tmp_path):
    X = FRAME.select("amount", "paid", rare=pl.col("id") == 7).cast(pl.Float64).to_numpy()
    dump_svmlight_file(X, X[:, 0] > 0, str(tmp_path / "train.svm"), zero_based=False)
    model, expected = trained(tmp_path / "train.svm", forest())
    first = (tmp_path / "train.svm").read_text().splitlines()[0]
    for line in (first, f"{first} 99:1", first.partition(" ")[2]):
        assert np.array_equal(probabilities(predict(model, "-", stdin=line)), expected[:1])


@pytest.mark.parametrize("change", [{"columns": (1,)}, {"first_index": -5}])
def test_altered_facts_of_the_training_file_are_refused(tmp_path, change):
    FRAME.write_csv(tmp_path / "train.csv")
    dataset = load_dataset(tmp_path / "train.csv")
    altered = replace(dataset.conventions, file=replace(dataset.conventions.file, **change))
    forest().fit(replace(dataset, conventions=altered).parsed(), dataset.y).save(tmp_path / "model")
    with pytest.raises(InputError, match="damaged"):
        run(tmp_path / "model", tmp_path / "train.csv")


@pytest.mark.parametrize(
    ("amounts", "options", "written"),
    [
        (["007", "-1.50", "+1", "1E5"], [], ["007", "-1.50", "+1", "1E5"]),
        (["-1.50", "-nan"], [], ["-1.50", "'-nan"]),
        (["-1.50", "=A1"], ["--missing", "=A1"], ["-1.50", "'=A1"]),
    ],
)
def test_numbers_are_copied_as_written_and_formulas_among_them_guarded(
    model, tmp_path, amounts, options, written
):
    FRAME.head(len(amounts)).with_columns(amount=pl.Series(amounts)).write_csv(tmp_path / "new.csv")
    assert predict(model[0], tmp_path / "new.csv", *options)["amount"].to_list() == written
