"""Cells to numbers, dates, categories and labels."""

from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steelyard import InputError, Note
from steelyard.cells.dates import parse_dates
from steelyard.cells.numbers import parse_numbers
from steelyard.cells.options import DateOrder, DecimalMark, ReadOptions, SimilarLabels
from steelyard.workflows.dataset import load_dataset

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

MANY = [str(number) for number in range(20, 60, 2)]


@pytest.fixture
def load(saved):
    def dataset(columns, separator=";", steering=None, **options):
        n_rows = len(next(iter(columns.values())))
        frame = pl.DataFrame({"label": (["a", "b"] * n_rows)[:n_rows]} | columns)
        path = saved(frame.write_csv(separator=separator))
        return load_dataset(path, "label", ReadOptions(**options), **steering or {})

    return dataset


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "-2", "3,25"], [1.5, -2, 3.25]),
        (["1.234,5", "1.000", "12"], [1234.5, 1000, 12]),
        (["1,234.5", "1,000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["1\u202f234,5", "1'000", " 7 "], [1234.5, 1000, 7]),
        (["(3.5)", "4-", "−5", "１２", "1e3"], [-3.5, -4, -5, 12, 1000]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12.3%", "5 %"], [0.123, 0.05]),
        ([f"{number} kg" for number in MANY], list(map(int, MANY))),
        (["1", "NA", "n/a", "?", "-", "NULL", "#DIV/0!", "nan", "None"], [1] + [None] * 8),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["TRUE", "false", "NA"], [True, False, None]),
    ],
)
def test_numbers_in_any_style(load, cells, values):
    dataset = load({"x": cells})
    assert dataset.X["x"].to_list() == values
    assert dataset.roles == {"x": "number"}


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7", "12"],
        ["008", "250.01"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["2", "4", "more", "more"],
        ["None", "Mild", "Severe"],
        ["NA", "EU", "APAC"],
        ["1.2.10", "1.3.11"],
        ["$1", "€1"],
        ["a", "A"],
    ],
)
def test_codes_and_words_survive(load, cells):
    dataset = load({"x": cells})
    assert (dataset.X["x"].to_list(), dataset.roles) == (cells, {"x": "category"})


def test_levels_are_tidied_unless_the_role_is_given(load):
    cells = [" Zürich", "Zu\u0308rich", "ZÜRICH", "NA", "?"]
    assert load({"x": cells}).X["x"].to_list() == ["Zürich"] * 3 + [None] * 2
    kept = load({"x": cells}, roles={"X": "category"}).X["x"]
    assert kept.to_list() == ["Zürich", "Zürich", "ZÜRICH", "NA", "?"]


def test_a_word_among_numbers_is_refused_and_each_remedy_works(load):
    columns = {"age": [*MANY, "unknown"]}
    with pytest.raises(InputError, match=r"'age' .* 'unknown' in row 21.*--missing.*--role"):
        load(columns)
    assert load(columns, missing=("unknown",)).X["age"].to_list() == [*map(int, MANY), None]
    assert load(columns, roles={"age": "category"}).X["age"].to_list() == columns["age"]


def test_a_number_may_mean_missing(load):
    assert load({"x": ["1.5", "-999.0"]}, missing=("-999",)).X["x"].to_list() == [1.5, None]


def test_an_open_decimal_mark_is_settled_by_the_file_or_the_user(load):
    open_to_both = {"x": ["1,234", "5,678"]}
    with pytest.raises(InputError, match=r"'1,234'.*1234 or 1\.234.*--decimal"):
        load(open_to_both)
    assert load(open_to_both, decimal=DecimalMark.COMMA).X["x"][0] == 1.234
    assert load(open_to_both | {"y": ["0,5", "1"]}).X["x"][0] == 1.234
    assert load(open_to_both | {"y": ["0.5", "1"]}).X["x"][0] == 1234
    assert load({"x": ["1.234", "5.678"], "y": ["0,5", "1"]}).X["x"][0] == 1234
    with pytest.warns(Note, match="read as 1234"):
        assert load(open_to_both, ",").X["x"][0] == 1234
    with pytest.raises(InputError, match="one decimal mark"):
        load({"x": ["1.5", "2.5", "3,5"]})


@pytest.mark.parametrize(
    "style",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%Y年%m月%d日"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y-%m-%dT%H:%M:%S"),
        *("%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%Y-%m-%d %H:%M:%S.%f"),
    ],
)
def test_dates_in_any_style(load, style):
    days = [datetime(2024, 1, 2), datetime(2023, 12, 31)]
    dataset = load({"x": [*(day.strftime(style) for day in days), "N/A"]})
    assert (dataset.X["x"].to_list(), dataset.roles) == ([*days, None], {"x": "date"})


def test_offsets_are_honoured(load):
    column = load({"x": ["2024-01-02T08:00:00+08:00", "2024-01-02T00:00:00Z"]}).X["x"]
    assert column.to_list() == [datetime(2024, 1, 2, tzinfo=UTC)] * 2


def test_an_open_date_order_is_settled_by_the_file_or_the_user(load):
    open_to_both = {"x": ["01/02/2024", "03/04/2024"]}
    with pytest.raises(InputError, match=r"'x' .* '01/02/2024'.*--date-order"):
        load(open_to_both)
    assert load(open_to_both, date_order=DateOrder.MONTH).X["x"][0] == datetime(2024, 1, 2)
    assert load(open_to_both | {"y": ["31/01/2024"] * 2}).X["x"][0] == datetime(2024, 2, 1)
    with pytest.raises(InputError, match="year-first"):
        load({"x": ["24-01-31", "24-02-15"]})
    with pytest.raises(InputError, match="'01/31/2024' in row 3"):
        load({"x": ["31/01/2024", "30/01/2024", "01/31/2024"]})


@pytest.mark.parametrize("cell", ["20240131", "45322"])
def test_numbers_are_dates_when_the_role_says_so(load, cell):
    assert load({"x": [cell] * 2}, roles={"x": "date"}).X["x"][0] == datetime(2024, 1, 31)


@given(st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1, max_size=5))
def test_grouped_numbers_read_as_python_wrote_them(values):
    cells = pl.Series([f"{value:,}" for value in values])
    swapped = pl.Series([cell.translate(str.maketrans(",.", ".,")) for cell in cells])
    assert parse_numbers(cells, DecimalMark.POINT).to_list() == list(map(float, values))
    assert parse_numbers(swapped, DecimalMark.COMMA).to_list() == list(map(float, values))


@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)))
def test_dates_read_as_python_wrote_them(moment):
    cell = f"{moment.month}/{moment.day}/{moment.year} {moment:%I:%M:%S %p}"
    assert parse_dates(pl.Series([cell]), DateOrder.MONTH)[0] == moment.replace(microsecond=0)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["NA", "None", "007", "7"], ["NA", "None", "007", "7"]),
        (["0", "1", " 1 "], [0, 1, 1]),
        (["+1", "-1"], ["+1", "-1"]),
        (["1", "1.0", "1", "0"], [1, 1, 1, 0]),
        (["0", "NA", "1", None], [0, 1]),
    ],
)
def test_labels_keep_their_spelling(load, cells, labels):
    dataset = load({"label": cells, "x": ["5"] * len(cells)})
    assert dataset.y.tolist() == labels
    assert dataset.unlabelled == len(cells) - len(labels)


def test_rows_with_no_label_are_reported(load):
    with pytest.warns(Note, match="2 row.* no label.* row 2"):
        dataset = load({"label": ["a", None, "b", " "], "x": ["1", "2", "3", "4"]})
    assert dataset.X["x"].to_list() == [1, 3]


def test_similar_labels_need_a_choice(load):
    columns = {"label": ["spam", "ham", "Spam", "spam"], "x": ["5"] * 4}
    with pytest.raises(InputError, match=r"'Spam' in row 3.*'spam'.*--similar-labels"):
        load(columns)
    assert set(load(columns, similar_labels=SimilarLabels.MERGE).y) == {"spam", "ham"}
    assert len(set(load(columns, similar_labels=SimilarLabels.KEEP).y)) == 3


@pytest.mark.parametrize("mark", ".,")
def test_a_price_is_no_label(load, mark):
    with pytest.raises(InputError, match="continuous"):
        load({"label": [f"{number}{mark}99" for number in MANY], "x": MANY})


def test_the_label_is_chosen_only_when_it_stands_out(saved):
    rows = "".join(f"{n}.5,{n % 2},{'abc'[n % 3]}\n" for n in range(12))
    with pytest.warns(Note, match="The label is 'Target'"):
        assert load_dataset(saved("fare,Target,port\n" + rows)).label == "Target"
    with pytest.raises(InputError, match=r"--label.*'survived'"):
        load_dataset(saved("fare,survived,port\n" + rows))
    with pytest.raises(InputError, match=r"no column 'alive'.*'survived'"):
        load_dataset(saved("fare,survived,port\n" + rows), "alive")


def test_an_unnamed_index_is_not_learned_from(saved):
    dataset = load_dataset(saved(",x,label\n0,1.5,a\n1,2.5,b\n"))
    assert dataset.roles == {"column_1": "id", "x": "number"}


def test_steering_columns_are_typed_and_are_not_features(load):
    columns = {
        "x": ["1", "2", "3", "4"],
        "who": ["a", None, "a ", None],
        "when": ["31/01/2024"] * 4,
        "w": ["0,5", "1", "2", "0"],
        "steelyard_synthetic": ["true"] * 4,
    }
    steering = {"group": "who", "time": "when", "weight": "w"}
    dataset = load(columns, steering=steering)
    assert dataset.X.columns == ["x"]
    assert dataset.groups.tolist() == [0, 1, 0, 2]
    assert dataset.time.tolist() == [datetime(2024, 1, 31)] * 4
    assert dataset.weights.tolist() == [0.5, 1, 2, 0]
    assert dataset.synthetic.tolist() == [True] * 4
    with pytest.raises(InputError, match=r"'w' .* no weight .* row 2"):
        load(columns | {"w": ["1", "-1", "1", "1"]}, steering=steering)


@pytest.mark.parametrize(
    "cell", ["31JAN2024:15:05:00", "31/Jan/2024:15:05:00", "Wed Jan 31 15:05:00 2024"]
)
def test_times_as_programs_log_them(saved, cell):
    X = load_dataset(saved(f"when,label\n{cell},a\n{cell},b\n"), "label").X
    assert str(X["when"][0]) == "2024-01-31 15:05:00"


def test_the_dash_of_accounts_is_zero(saved):
    X = load_dataset(saved("paid,label\n $12.50 ,a\n $-   ,b\n $(3.25),a\n"), "label").X
    assert X["paid"].to_list() == [12.5, 0, -3.25]
