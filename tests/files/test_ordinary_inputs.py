"""Inputs that look odd and are common: each is read as its author meant."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import steelyard
from steelyard import InputError, Note
from steelyard.cells.clocks import parse_clocks, written_clocks
from steelyard.cells.labels import encode_labels
from steelyard.cells.options import ReadOptions
from steelyard.files.reading import read_batches, read_table
from steelyard.workflows.balancing import balance_dataset
from steelyard.workflows.dataset import load_dataset
from steelyard.workflows.model_inputs import batches_for

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

N = 200
rng = np.random.default_rng(0)
X, LABELS = rng.normal(size=N).round(2), np.where(np.arange(N) % 5, "usual", "rare")
TAIL = np.repeat(rng.permutation(10**5)[:300], np.maximum(1, 200 // np.arange(1, 301)))


def csv(**columns):
    return pl.DataFrame(columns).write_csv()


def forest(dataset):
    return steelyard.ForestClassifier(3, random_state=0).fit(dataset.parsed(), dataset.y)


@pytest.mark.parametrize("codes", [TAIL, TAIL + 0.1, np.repeat(400.1 + 3 * np.arange(25), 8)])
def test_numbered_codes_are_classes(saved, codes):
    assert len(encode_labels(codes)[0]) == len(set(codes))
    assert len(set(load_dataset(saved(csv(x=codes * 0, label=codes))).y)) == len(set(codes))


@pytest.mark.parametrize("gaps", [0, 5000])
def test_amounts_are_refused_with_a_way_through(saved, gaps):
    amounts = np.append(rng.integers(1, 1500, 2000) * 7, [0] * gaps)
    with pytest.raises(InputError, match=r"continuous.*make them strings"):
        encode_labels(amounts)
    path = saved(csv(x=amounts % 3, label=amounts))
    with pytest.raises(InputError, match="--role label=category"):
        load_dataset(path)
    y = load_dataset(path, options=ReadOptions(roles={"label": "category"})).y
    assert len(encode_labels(y)[0]) == len(set(amounts))


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("odometer", np.cumsum(rng.integers(1, 30, N)), "number"),
        ("rank", rng.permutation(N), "number"),
        ("cycle", np.arange(N), "number"),
        ("order_id", rng.permutation(N), "id"),
        ("__index_level_0__", np.arange(N) % 7, "id"),
        ("start", [f"{n % 24}:{n % 60:02d}" for n in range(N)], "number"),
        ("opened", [f"{('Jan', 'Mar')[n % 2]}-{2000 + n % 9}" for n in range(N)], "date"),
        ("signed", [f"{13 + n % 15}/01/2024" for n in range(N)], "date"),
        ("ship_date", 45_000 + np.arange(N) % 50, "date"),
        ("orderDate", 20240101 + np.arange(N) % 28, "date"),
        ("sales_to_date", 45_000 + np.arange(N) % 50, "number"),
        ("season", [f"{2000 + n % 13}-{n % 13 + 1:02d}" for n in range(N)], "category"),
        ("seat", [f"{n % 30}A" for n in range(N)], "category"),
        ("part", [f"{n % 30}E{n % 3}" for n in range(N)], "category"),
        ("batch", [f"INV-{2000 + n % 9}" for n in range(N)], "category"),
    ],
)
def test_a_file_and_a_frame_give_a_column_one_role(saved, name, values, role):
    frame = pl.DataFrame({"x": X, name: values})
    from_file = load_dataset(saved(csv(**frame.to_dict(), label=LABELS))).parsed()
    from_frame = steelyard.parse(frame)
    assert from_file.schema.roles[name] == from_frame.schema.roles[name] == role
    assert np.array_equal(from_file.raw.dense, from_frame.raw.dense)


def test_only_a_file_loses_a_first_column_that_counts_its_rows(saved):
    assert load_dataset(saved(csv(n=range(N), x=X, label=LABELS))).roles["n"] == "id"
    assert load_dataset(saved(csv(cycle=range(N), x=X, label=LABELS))).roles["cycle"] == "number"
    assert steelyard.parse(pl.DataFrame({"n": range(N), "x": X})).schema.roles["n"] == "number"


def test_padded_amounts_are_numbers_and_padded_codes_are_not(saved):
    cents, codes = [f"{n * 977:08d}" for n in range(N)], [f"{n % 30:03d}" for n in range(N)]
    dataset = load_dataset(saved(csv(x=X, cents=cents, branch=codes, label=LABELS)))
    assert (dataset.X["cents"][2], dataset.X["branch"][2]) == (1954, "002")


def test_pandas_index_in_parquet_is_no_feature(tmp_path):
    frame = pd.DataFrame({"x": X, "label": np.sort(LABELS)})
    frame.sample(150, random_state=0).to_parquet(tmp_path / "rows.parquet")
    assert load_dataset(tmp_path / "rows.parquet").roles == {
        "x": "number",
        "__index_level_0__": "id",
    }


def test_parquet_partitions(tmp_path, small_blocks):
    root = tmp_path / "region=eu" / "table"
    parts = {
        "zip=007/year=2020": pl.Series([1], dtype=pl.Int32),
        "zip=a%2Fb/year=__HIVE_DEFAULT_PARTITION__": pl.Series([2**40]),
        "_temporary/0": pl.Series([3]),
        ".ipynb_checkpoints": pl.Series([4]),
    }
    for name, x in parts.items():
        (root / name).mkdir(parents=True)
        pl.DataFrame({"x": x, "region": ["us"]}).write_parquet(root / name / "part.parquet")
    rows = [(1, "us", "007", 2020), (2**40, "us", "a/b", None)]
    assert read_table(root).cells.rows() == rows
    assert pl.concat(batch.cells for batch in read_batches(root)).rows() == rows
    pl.DataFrame({"other": [1]}).write_parquet(root / "other.parquet")
    with pytest.raises(InputError, match="several tables"):
        read_table(root)


@pytest.mark.parametrize("array", [False, True])
def test_json_values_of_mixed_types(saved, array):
    rows = [
        {"a": (True, 2, 3)[n % 3], "b": n / 2, "c": [1] if n else "x", "label": n % 2}
        for n in range(9)
    ]
    dataset = load_dataset(saved(json.dumps(rows) if array else "\n".join(map(json.dumps, rows))))
    assert dataset.X["a", "b"].rows()[:3] == [(1, 0), (2, 0.5), (3, 1)]


def test_clock_spellings():
    cells = ["7:05", "12:30 AM", "1:05:30 pm", "36:00:00", "-0:30", "2 days 01:00:00", "PT1M2.5S"]
    seconds = [25_500, 1800, 47_130, 129_600, -1800, 176_400, 62.5]
    assert parse_clocks(pl.Series([*cells, "7:65", "P", "7"])).to_list() == seconds + [None] * 3


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1))
def test_clocks_read_back(milliseconds):
    seconds = pl.Series(milliseconds) / 1000
    assert parse_clocks(written_clocks(seconds)).to_list() == pytest.approx(seconds.to_list())


def test_times_agree_between_types_and_are_written_back(saved, tmp_path):
    times = [datetime.time(n % 24, n * 7 % 60) for n in range(N)]
    path = saved(csv(x=X, start=[f"{it:%H:%M}" for it in times], label=LABELS))
    dataset, frame = load_dataset(path), pl.DataFrame({"x": X, "start": times})
    for model in (forest(dataset), steelyard.ForestClassifier(3).fit(frame, LABELS)):
        model.save(tmp_path / "model.steelyard")
        model = steelyard.load(tmp_path / "model.steelyard")
        ((_, rows),) = batches_for(model, path, ReadOptions())
        assert np.array_equal(model.predict_proba(rows), model.predict_proba(frame))
    cells = balance_dataset(dataset, steelyard.SMOTE(random_state=0)).cells
    assert len(cells) > N
    assert cells["start"].str.contains(r"^\d\d:\d\d$").all()


def test_excel_times_durations_and_merged_cells(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("blank")
        sheet = book.add_worksheet("rows")
        clock, span, day = (book.add_format({"num_format": it}) for it in ("h:mm", "[h]:mm", 14))
        sheet.merge_range("B2:G2", "Shifts in March")
        sheet.write_row("B4", ["region", "start", "took", "born", "a", "b"])
        sheet.merge_range("B5:B7", "north")
        sheet.write("B8", "south")
        for row in range(4, 8):
            sheet.write(row, 2, row / 24, clock)
            sheet.write(row, 3, row * 20.5, span)
            sheet.write(row, 4, 1 if row == 4 else 45_000, day)
            sheet.write_row(row, 5, [row, row])
        sheet.merge_range("F6:G6", 0)
    for options in (ReadOptions(), ReadOptions(skip_rows=3)):
        cells = read_table(tmp_path / "book.xlsx", options).cells
        assert cells["region"].to_list() == ["north"] * 3 + ["south"]
        assert cells.row(0)[1:4] == ("04:00:00", "1968:00:00", "1900-01-01 00:00:00")
        assert cells["b"].to_list() == ["4", "0", "6", "7"]


def test_excel_formats_keep_leading_zeros(tmp_path):
    columns = {
        "000": ([7, 1234, 7.5, -7, "8"], ["007", "1234", "7.5", "-7", "8"]),
        r"000\-00\-0000": ([12345678, 1, None], ["012-34-5678", "000-00-0001", None]),
        "00000;@": ([2134, 0], ["02134", "00000"]),
        "0.00": ([7], ["7"]),
    }
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("B3", ["branch", "person", "zip", "amount"])
        for place, (code, (values, _)) in enumerate(columns.items()):
            sheet.write_column(3, place + 1, values, book.add_format({"num_format": code}))
    cells = read_table(tmp_path / "book.xlsx", ReadOptions(expected=("branch", "zip"))).cells
    for column, (_, shown) in zip(cells, columns.values(), strict=True):
        assert column.head(len(shown)).to_list() == shown


def test_apostrophes_and_quotes_of_other_programs_stay(saved):
    assert read_table(saved("x,label\n1,'-ve\n2,'=a'\n")).cells["label"].to_list() == [
        "'-ve",
        "'=a'",
    ]
    cells = read_table(saved('x\tlabel\n1\t"a"\n2\t5" nail\n3\ta\n')).cells
    assert cells["label"].to_list() == ['"a"', '5" nail', "a"]


ARFF = """@relation r % about
@attribute income real
@attribute day date "yy/MM/dd HH'h'"
@attribute code string
@attribute class {bed, bEd, '5% off'} % three
@data
00120,'13/02/01 09h',12,bed % first
00040\t'14/03/02 10h'\t13\tbEd
7 ? 12 '5% off'% last
{0 5 2 13 3 bEd}
"""


def test_arff_is_read_as_declared(saved):
    dataset = load_dataset(saved(ARFF))
    assert dataset.y.tolist() == ["bed", "bEd", "5% off", "bEd"]
    assert dataset.X.row(0) == (120, datetime.datetime(2013, 2, 1, 9), "12")
    assert dataset.X.row(3) == (5, None, "13")
    with pytest.raises(InputError, match=r"Line 11 .*'cot'.*'class'"):
        load_dataset(saved(ARFF + "1,?,a,cot"))


def test_the_label_is_asked_for_where_two_are_plausible(saved):
    head = "@relation r\n@attribute class {a,b}\n@attribute last KIND\n@data\n" + "a,0\nb,1\n" * 9
    assert load_dataset(saved(head.replace("KIND", "numeric"))).label == "class"
    scored = "".join(f"{x},kind{n % 35},{n % 22}\n" for n, x in enumerate(X))
    for content in (head.replace("KIND", "{0,1}"), scored):
        with pytest.raises(InputError, match="--label"):
            load_dataset(saved(content))


@pytest.mark.parametrize("first", ["1 1:2 3:1\t", "1 1:nan 3:1"])
def test_libsvm_is_recognised(saved, first):
    assert load_dataset(saved(f"{first}\n0 2:1\n")).X.shape == (2, 3)


def test_fasttext(saved):
    dataset = load_dataset(saved("__label__late came late, again\nfine __label__ok\n"))
    assert (dataset.y.tolist(), dataset.roles) == (["late", "ok"], {"text": "text"})
    assert dataset.X["text"].to_list() == ["came late, again", "fine"]
    with pytest.raises(InputError, match="several"):
        load_dataset(saved("__label__a __label__b words\n"))


def test_infinity_in_a_file_is_missing_then_and_later(saved):
    rates = ["Infinity" if label == "rare" else str(x) for x, label in zip(X, LABELS, strict=True)]
    path = saved(csv(rate=rates, unit=["INF", "CAV"] * (N // 2), label=LABELS))
    with pytest.warns(Note, match="Infinity.*'rate'"):
        model = forest(load_dataset(path))
    ((_, rows),) = batches_for(model, path, ReadOptions())
    assert rows.row(0) == (None, "INF")
    new = pl.DataFrame({"rate": [np.inf, -np.inf, None], "unit": ["INF"] * 3})
    assert len(np.unique(model.predict_proba(new), axis=0)) == 1


@pytest.mark.parametrize(
    "footer",
    [
        "\nTotal lent in plan A: 900\nTotal lent in plan B: 0\n",
        "\nExported by the loans office\n",
        "Source: the bank,,\nNote: unaudited,,\n",
        "Subtotal,9,\nTotal,9,\n",
    ],
)
def test_lines_below_the_table_are_skipped(saved, footer):
    table = csv(shop=["a"] * N, x=X, label=LABELS)
    with pytest.warns(Note, match="Skipped"):
        assert len(read_table(saved(table + footer))) == N


@pytest.mark.parametrize("rest", ["a", "\nTotal so far: 9\na,1,rare\n"])
def test_a_short_row_is_no_footer(saved, rest):
    with pytest.raises(InputError, match="1 cell"):
        read_table(saved(csv(shop=["a"] * N, x=X, label=LABELS) + rest))


def test_messages_about_frames_name_no_flag():
    with pytest.warns(Note, match="to_datetime") as notes:
        steelyard.parse(pl.DataFrame({"x": X, "day": ["01/02/2024", "03/04/2024"] * (N // 2)}))
    assert not any("--" in str(it.message) for it in notes)
